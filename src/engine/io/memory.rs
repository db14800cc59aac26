//! The memory side of an access, as slices that system calls can use. Data with gaps passes through a staging area.

use std::ops::Range;

use super::coverage::Coverage;
use super::mapped::{Mapping, Stretch};
use crate::{Buffer, Result};

/// The first `len` bytes of `room`, which grows if it must.
pub(super) fn at_least(room: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if room.len() < len {
        *room = vec![0; len];
    }
    &mut room[..len]
}

/// `len` zeros, where the program has chosen `len`.
pub(super) fn zeros(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| error!(NoMem, "cannot allocate {len} bytes to convert the data in"))?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// What a file keeps from one access in pieces to the next, so that it need not be faulted in again.
#[derive(Default)]
pub(super) struct Workspace {
    /// For [`Memory`].
    pub stage: Vec<u8>,
    /// A stretch of the file, which is being aggregated or sieved.
    pub window: Vec<u8>,
    /// Pieces of the window, packed.
    pub packed_pieces: Vec<u8>,
    pub coverage: Coverage,
    pub mapping: Mapping,
    /// Of independent reads in pieces.
    pub read: Stretch,
}

pub(super) struct Memory<'a> {
    buffer: &'a Buffer,
    stage: &'a mut Vec<u8>,
}

impl<'a> Memory<'a> {
    pub(super) fn new(buffer: &'a Buffer, stage: &'a mut Vec<u8>) -> Self {
        Self { buffer, stage }
    }

    pub(super) fn len(&self) -> usize {
        self.buffer.len()
    }

    /// The longest range to ask for at once, if the staging area is to stay within `limit`.
    pub(super) fn step(&self, limit: usize) -> usize {
        if self.buffer.start().is_some() { usize::MAX } else { limit }
    }

    /// A range of the packed bytes.
    #[inline]
    pub(super) fn load(&mut self, range: Range<usize>) -> &[u8] {
        assert!(range.end <= self.buffer.len());
        match self.buffer.start() {
            _ if range.is_empty() => &[],
            // SAFETY: the range lies within the buffer, which is one run.
            Some(start) => unsafe { std::slice::from_raw_parts(start.add(range.start), range.len()) },
            None => {
                let stage = at_least(self.stage, range.len());
                self.buffer.read(range.start, stage);
                stage
            }
        }
    }

    /// Where to put a range of the packed bytes, before [`Self::store`].
    #[inline]
    pub(super) fn room(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.end <= self.buffer.len());
        match self.buffer.start() {
            _ if range.is_empty() => &mut [],
            // SAFETY: the range lies within the buffer, which is one run, and is writable since it is being read into.
            Some(start) => unsafe { std::slice::from_raw_parts_mut(start.add(range.start), range.len()) },
            None => at_least(self.stage, range.len()),
        }
    }

    /// Keeps the first `len` bytes of the room that began at `start`.
    #[inline]
    pub(super) fn store(&self, start: usize, len: usize) {
        if self.buffer.start().is_none() && len > 0 {
            self.buffer.write(start, &self.stage[..len]);
        }
    }
}
