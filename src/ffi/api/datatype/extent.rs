//! Sizes, bounds and addresses.

use ferrule_datatype::Datatype;
use ferrule_engine::Result;
use ferrule_engine::types::measure;

use crate::arg::datatype::*;
use crate::arg::*;

/// Shortcut: query::type_size.
pub fn type_size(datatype: Type, size: Out<MaybeCount>) -> Result<()> {
    size.set(Some(measure(datatype, Datatype::size)?))
}

pub fn type_size_x(datatype: Type, size: Out<MaybeLarge>) -> Result<()> {
    type_size(datatype, size)
}

/// Shortcut: query::type_get_extent.
pub fn type_get_extent(datatype: Type, lb: Out<Extent>, extent: Out<Extent>) -> Result<()> {
    let bounds = measure(datatype, |datatype| (datatype.lb(), datatype.extent()))?;
    lb.set(bounds.0 as i64).and(extent.set(bounds.1 as i64))
}

pub fn type_get_extent_x(datatype: Type, lb: Out<Large>, extent: Out<Large>) -> Result<()> {
    type_get_extent(datatype, lb, extent)
}

pub fn type_get_true_extent(datatype: Type, true_lb: Out<Extent>, true_extent: Out<Extent>) -> Result<()> {
    true_lb.set(measure(datatype, Datatype::true_lb)? as i64)?;
    true_extent.set(measure(datatype, Datatype::true_extent)? as i64)
}

pub fn type_get_true_extent_x(datatype: Type, true_lb: Out<Large>, true_extent: Out<Large>) -> Result<()> {
    type_get_true_extent(datatype, true_lb, true_extent)
}

/// Removed in MPI-3, like the next two.
#[inline]
pub fn type_extent(datatype: Type, extent: Out<Aint>) -> Result<()> {
    extent.set(measure(datatype, Datatype::extent)? as i64)
}

pub fn type_lb(datatype: Type, displacement: Out<Aint>) -> Result<()> {
    displacement.set(measure(datatype, Datatype::lb)? as i64)
}

pub fn type_ub(datatype: Type, displacement: Out<Aint>) -> Result<()> {
    displacement.set(measure(datatype, Datatype::ub)? as i64)
}

/// Also: MPI_Address.
/// Shortcut: query::get_address.
pub fn get_address(location: Location, address: Out<Aint>) -> Result<()> {
    address.set(location.0 as i64)
}

pub fn aint_add(base: Aint, disp: Aint) -> Aint {
    base.wrapping_add(disp)
}

pub fn aint_diff(addr1: Aint, addr2: Aint) -> Aint {
    addr1.wrapping_sub(addr2)
}
