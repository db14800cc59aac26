//! How a member's memory is reached, and a place in mapped memory as a stream of packed bytes.

use std::io;
use std::sync::Arc;

use ferrule_datatype::Cursor;

use super::job::Place;
use super::queue::Neighbour;
use crate::Error;

/// How this process reaches a member's memory.
pub(super) enum Memory {
    Mapped,
    /// Through a [queue](super::queue), or by single copy from the process with this id.
    Private(u32, Arc<Neighbour>),
    /// Only by messages.
    Distant,
}

impl Memory {
    pub(super) fn is_mapped(&self) -> bool {
        matches!(self, Self::Mapped)
    }
}

pub(super) struct View {
    pub base: usize,
    /// `None` if the data is one run, which starts at the base.
    pub cursor: Option<Cursor>,
}

#[cold]
pub(super) fn unreachable(rank: usize, cause: &io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::EFAULT) => error!(RmaRange, "the access met memory that is not valid, here or at rank {rank}"),
        _ => error!(Other, "cannot reach the memory of rank {rank}: {cause}"),
    }
}

impl View {
    /// # Safety
    /// To be read or written, the place must lie in mapped memory of a window, and callers must stay within its packed
    /// length.
    pub(super) unsafe fn new(base: usize, place: &Place) -> Self {
        let base = base.wrapping_add(place.offset);
        match place.datatype.dense(place.count) {
            Some(first) => Self { base: base.wrapping_add_signed(first), cursor: None },
            None => Self { base, cursor: Some(place.cursor()) },
        }
    }

    /// The address of the packed bytes from `at` on, if they are one run.
    pub(super) fn run(&self, at: usize) -> Option<*mut u8> {
        self.cursor.is_none().then(|| (self.base + at) as *mut u8)
    }

    fn cursor_at(&mut self, at: usize) -> Option<&mut Cursor> {
        let cursor = self.cursor.as_mut()?;
        if cursor.position() != at {
            cursor.seek(at);
        }
        Some(cursor)
    }

    pub(super) fn read(&mut self, at: usize, out: &mut [u8]) {
        let base = self.base;
        // SAFETY: the maker of the view vouches for the place.
        unsafe {
            match self.cursor_at(at) {
                None => out.as_mut_ptr().copy_from((base + at) as *const u8, out.len()),
                Some(cursor) => cursor.pack(base as *const u8, out),
            }
        }
    }

    pub(super) fn write(&mut self, at: usize, bytes: &[u8]) {
        let base = self.base;
        // SAFETY: the maker of the view vouches for the place.
        unsafe {
            match self.cursor_at(at) {
                None => bytes.as_ptr().copy_to((base + at) as *mut u8, bytes.len()),
                Some(cursor) => cursor.unpack(base as *mut u8, bytes),
            }
        }
    }
}
