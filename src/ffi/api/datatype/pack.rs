//! Packing and unpacking, in the native representation and in external32.

use ferrule_datatype::Datatype;
use ferrule_engine::types::pack::{self, Direction, Items, Packed};
use ferrule_engine::{Result, error};

use crate::arg::coll::{Choice, ConstChoice};
use crate::arg::datatype::*;
use crate::arg::*;

type Representation = unsafe fn(Direction, Items, Packed) -> Result<usize>;

#[inline(always)]
fn transfer(
    representation: Representation,
    direction: Direction,
    (typed, count, datatype): (Choice, Count, Type),
    (packed, size, position): (Choice, usize, InOut<usize>),
) -> Result<()> {
    let items = Items { address: typed.address_of(count.0, datatype)?.cast_mut(), count: count.0, datatype };
    let packed = Packed { start: packed.address(|| size == 0)?.cast_mut(), size, position: position.value };
    // SAFETY: the program passed both buffers with these sizes, and MPI forbids that they overlap.
    position.set(unsafe { representation(direction, items, packed) }?)
}

/// Every process has the same representation, so the communicator need only exist.
#[inline(always)]
fn check(comm: Comm) -> Result<()> {
    comm.get().map(drop)
}

#[inline(always)]
pub fn pack(
    inbuf: ConstChoice,
    incount: Count,
    datatype: Type,
    outbuf: Choice,
    outsize: Count,
    position: InOut<WideNatural>,
    comm: Comm,
) -> Result<()> {
    check(comm)?;
    transfer(pack::native, Direction::Pack, (inbuf, incount, datatype), (outbuf, outsize.0, position))
}

#[inline(always)]
pub fn unpack(
    inbuf: ConstChoice,
    insize: Count,
    position: InOut<WideNatural>,
    outbuf: Choice,
    outcount: Count,
    datatype: Type,
    comm: Comm,
) -> Result<()> {
    check(comm)?;
    transfer(pack::native, Direction::Unpack, (outbuf, outcount, datatype), (inbuf, insize.0, position))
}

pub fn pack_size(incount: Count, datatype: Type, comm: Comm, size: Out<MaybeCount>) -> Result<()> {
    check(comm)?;
    size.set(pack::size(incount.0, datatype, Datatype::size)?)
}

pub fn pack_external(
    _datarep: External32,
    inbuf: ConstChoice,
    incount: Count,
    datatype: Type,
    outbuf: Choice,
    outsize: ExternalSize,
    position: InOut<ExternalSize>,
) -> Result<()> {
    transfer(pack::external, Direction::Pack, (inbuf, incount, datatype), (outbuf, outsize, position))
}

pub fn unpack_external(
    _datarep: External32,
    inbuf: ConstChoice,
    insize: ExternalSize,
    position: InOut<ExternalSize>,
    outbuf: Choice,
    outcount: Count,
    datatype: Type,
) -> Result<()> {
    transfer(pack::external, Direction::Unpack, (outbuf, outcount, datatype), (inbuf, insize, position))
}

pub fn pack_external_size(_datarep: External32, incount: Count, datatype: Type, size: Out<ExternalSize>) -> Result<()> {
    let bytes = pack::size(incount.0, datatype, Datatype::external32_size)?;
    size.set(bytes.ok_or_else(|| error!(Count, "incount is {}, which is more than memory can hold", incount.0))?)
}
