//! Sizes, bounds and addresses.

use ferrule_engine::Result;

use crate::arg::datatype::*;
use crate::arg::*;

pub fn type_size(datatype: KnownType, size: Out<MaybeCount>) -> Result<()> {
    size.set(Some(datatype.datatype().size()))
}

pub fn type_size_x(datatype: KnownType, size: Out<MaybeLarge>) -> Result<()> {
    type_size(datatype, size)
}

pub fn type_get_extent(datatype: KnownType, lb: Out<Extent>, extent: Out<Extent>) -> Result<()> {
    lb.set(datatype.datatype().lb() as i64)?;
    type_extent(datatype, extent)
}

pub fn type_get_extent_x(datatype: KnownType, lb: Out<Large>, extent: Out<Large>) -> Result<()> {
    type_get_extent(datatype, lb, extent)
}

pub fn type_get_true_extent(datatype: KnownType, true_lb: Out<Extent>, true_extent: Out<Extent>) -> Result<()> {
    true_lb.set(datatype.datatype().true_lb() as i64)?;
    true_extent.set(datatype.datatype().true_extent() as i64)
}

pub fn type_get_true_extent_x(datatype: KnownType, true_lb: Out<Large>, true_extent: Out<Large>) -> Result<()> {
    type_get_true_extent(datatype, true_lb, true_extent)
}

/// Removed in MPI-3, like the next two.
pub fn type_extent(datatype: KnownType, extent: Out<Aint>) -> Result<()> {
    extent.set(datatype.datatype().extent() as i64)
}

pub fn type_lb(datatype: KnownType, displacement: Out<Aint>) -> Result<()> {
    displacement.set(datatype.datatype().lb() as i64)
}

pub fn type_ub(datatype: KnownType, displacement: Out<Aint>) -> Result<()> {
    displacement.set(datatype.datatype().ub() as i64)
}

/// Also: MPI_Address.
pub fn get_address(location: Location, address: Out<Aint>) -> Result<()> {
    address.set(location.0 as i64)
}

pub fn aint_add(base: Aint, disp: Aint) -> Aint {
    base.wrapping_add(disp)
}

pub fn aint_diff(addr1: Aint, addr2: Aint) -> Aint {
    addr1.wrapping_sub(addr2)
}
