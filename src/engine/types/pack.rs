//! Packing into the program's own buffers. The native form is the bytes of a message, with no header.

use ferrule_datatype::Datatype;

use super::check_extent;
use crate::handle::TypeHandle;
use crate::{Buffer, Result, types};

#[derive(Clone, Copy)]
pub enum Direction {
    Pack,
    Unpack,
}

impl Direction {
    /// The arguments that are the typed buffer, the packed buffer and its size.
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
pub unsafe fn native(direction: Direction, items: Items, packed: Packed) -> Result<usize> {
    // SAFETY: passed on from the caller.
    let typed = unsafe { types::buffer(items.address, items.count, items.datatype, direction.names()[0]) }?;
    let start = packed.claim(typed.len(), direction)?;
    // SAFETY: `claim` has kept the bytes within the caller's buffer.
    let bytes = unsafe { Buffer::contiguous(start, typed.len()) };
    match direction {
        Direction::Pack => bytes.copy_from(&typed),
        Direction::Unpack => typed.copy_from(&bytes),
    }
    Ok(packed.position + typed.len())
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
    let datatype = super::datatype(handle)?;
    Ok(count.checked_mul(size_of(&datatype)).filter(|size| isize::try_from(*size).is_ok()))
}
