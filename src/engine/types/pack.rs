//! Packing into the program's own buffers. The native form is the bytes of a message, with no header.

use ferrule_datatype::Datatype;
use ferrule_sys::copy;

use super::check_extent;
use crate::Result;
use crate::handle::{Handle, TypeHandle};

#[derive(Clone, Copy)]
pub enum Direction {
    Pack,
    Unpack,
}

impl Direction {
    /// The arguments that are the typed buffer, the packed buffer and its size.
    #[inline(always)]
    fn names(self) -> [&'static str; 3] {
        match self {
            Direction::Pack => ["inbuf", "outbuf", "outsize"],
            Direction::Unpack => ["outbuf", "inbuf", "insize"],
        }
    }
}

/// The typed side of a call.
pub struct Items {
    pub address: *mut u8,
    pub count: usize,
    pub datatype: TypeHandle,
}

/// The packed side of a call.
pub struct Packed {
    pub start: *mut u8,
    pub size: usize,
    pub position: usize,
}

impl Packed {
    /// The address of the next `len` bytes, which must lie within the buffer.
    #[inline(always)]
    fn claim(&self, len: usize, direction: Direction) -> Result<*mut u8> {
        let (&Self { start, size, position }, [_, buffer_name, size_name]) = (self, direction.names());
        require!(position <= size, Arg, "position is {position}, but {size_name} is only {size}");
        require!(
            len <= size - position,
            Truncate,
            "{size_name} is {size}, but the data takes {len} bytes from position {position}"
        );
        require!(len == 0 || !start.is_null(), Arg, "{buffer_name} is a null pointer, but must hold {len} bytes");
        Ok(if len == 0 { std::ptr::dangling_mut() } else { start.wrapping_add(position) })
    }
}

/// Moves the items to or from their native packed form, and gives the new position.
///
/// # Safety
/// Both buffers must be as large as they are said to be, the target must be writable, and they must not overlap.
#[inline(always)]
pub unsafe fn native(direction: Direction, Items { address, count, datatype }: Items, packed: Packed) -> Result<usize> {
    // As in a message, nothing needs no type.
    if count == 0 && datatype == TypeHandle::NULL {
        return packed.claim(0, direction).and(Ok(packed.position));
    }
    let datatype = super::committed(&datatype)?;
    check_extent(address, count, datatype, direction.names()[0])?;
    let len = count * datatype.size();
    let start = packed.claim(len, direction)?;
    // SAFETY: `claim` has kept the bytes within the caller's buffer, who vouches for the rest.
    unsafe {
        match (direction, datatype.dense(count).map(|offset| address.wrapping_offset(offset))) {
            (Direction::Pack, Some(run)) => copy::bytes(run, start, len),
            (Direction::Unpack, Some(run)) => copy::bytes(start, run, len),
            (Direction::Pack, None) => datatype.pack(address, len, 0, std::slice::from_raw_parts_mut(start, len)),
            (Direction::Unpack, None) => datatype.unpack(address, len, 0, std::slice::from_raw_parts(start, len)),
        }
    }
    Ok(packed.position + len)
}

/// The same in external32.
///
/// # Safety
/// As for [`native`].
pub unsafe fn external(direction: Direction, items: Items, packed: Packed) -> Result<usize> {
    let datatype = super::committed_datatype(items.datatype)?;
    check_extent(items.address, items.count, &datatype, direction.names()[0])?;
    let len = items.count * datatype.external32_size();
    let start = packed.claim(len, direction)?;
    // SAFETY: `claim` has kept the bytes within the caller's buffer, who vouches for the rest.
    unsafe {
        match direction {
            Direction::Pack => {
                datatype.pack_external32(items.address, items.count, std::slice::from_raw_parts_mut(start, len));
            }
            Direction::Unpack => {
                datatype.unpack_external32(items.address, items.count, std::slice::from_raw_parts(start, len));
            }
        }
    }
    Ok(packed.position + len)
}

/// The bytes that `count` items take, if one takes `size_of` its type. `None` on overflow.
pub fn size(count: usize, handle: TypeHandle, size_of: fn(&Datatype) -> usize) -> Result<Option<usize>> {
    Ok(count.checked_mul(super::measure(handle, size_of)?).filter(|size| isize::try_from(*size).is_ok()))
}
