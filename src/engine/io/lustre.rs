//! How a file on Lustre is striped over the servers. The numbers are those of the kernel's interface, `lustre_user.h`.

use std::ffi::c_long;
use std::fs::OpenOptions;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable};

use super::descriptor::Descriptor;
use super::hints::Stripes;
use crate::Result;

/// `O_LOV_DELAY_CREATE`: a new file gets no layout yet.
const DELAY_LAYOUT: libc::c_int = libc::O_NOCTTY | libc::O_ASYNC;
/// `LL_IOC_LOV_SETSTRIPE`.
const SET_LAYOUT: rustix::ioctl::Opcode = rustix::ioctl::opcode::write::<c_long>(b'f', 154);
/// The first kind of plain layout, and the one that also names a pool.
const PLAIN: [u32; 2] = [0x0bd1_0bd0, 0x0bd3_0bd0];
const LEAST_UNIT: usize = 64 << 10;
const MOST_STRIPES: usize = 2000;
/// No extended attribute is longer.
const LONGEST_LAYOUT: usize = 64 << 10;

/// `struct lov_user_md_v1`, without the list of objects that follows. A zero asks for the default.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: u32,
    pattern: u32,
    object: [u32; 4],
    unit: u32,
    factor: u16,
    /// All ones leave it to the server.
    first_server: u16,
}

/// Opens a file with `options`, which create it. One that is new gets the `wanted` stripes, or else its folder's.
pub(super) fn create(path: &Path, options: &OpenOptions, wanted: Stripes, first: Option<u16>) -> Result<Descriptor> {
    let descriptor = Descriptor::open(path, options.clone().custom_flags(DELAY_LAYOUT))?;
    let header = Header {
        magic: PLAIN[0],
        unit: wanted.unit.next_multiple_of(LEAST_UNIT) as u32,
        factor: wanted.factor.min(MOST_STRIPES) as u16,
        first_server: first.unwrap_or(u16::MAX),
        ..Header::zeroed()
    };
    let mut room = vec![0u8; LONGEST_LAYOUT];
    room[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
    // SAFETY: the call reads a header, and may write the whole layout back.
    if unsafe { libc::ioctl(descriptor.as_raw_fd(), SET_LAYOUT as _, room.as_mut_ptr()) } == 0 {
        return Ok(descriptor);
    }
    log::debug!("{path:?} does not take the hints on striping: {}", std::io::Error::last_os_error());
    // A file with no layout cannot be written until a plain open gives it one.
    Descriptor::open(path, options.clone().create_new(false))
}

/// `None` for a layout that changes along the file.
pub(super) fn stripes_of(descriptor: &Descriptor) -> Option<Stripes> {
    let mut room = vec![0u8; LONGEST_LAYOUT];
    // SAFETY: the name is a string, and the room has that length.
    let len = unsafe {
        libc::fgetxattr(descriptor.as_raw_fd(), c"lustre.lov".as_ptr(), room.as_mut_ptr().cast(), room.len())
    };
    let header: Header = bytemuck::pod_read_unaligned(room[..usize::try_from(len).ok()?].get(..size_of::<Header>())?);
    let (unit, factor) = (u32::from_le(header.unit) as usize, usize::from(u16::from_le(header.factor)));
    (PLAIN.contains(&u32::from_le(header.magic)) && factor <= MOST_STRIPES).then_some(Stripes { unit, factor })
}
