//! Reductions on data that lies in a derived type's layout. Scattered data passes through small packed chunks, so the
//! kernels see long arrays and the gaps are never touched.

use std::mem::MaybeUninit;

use super::{Kernel, Operation, kernel};
use crate::blocks::address;
use crate::cursor::CHUNK;
use crate::tree::Element;
use crate::{Cursor, Datatype};

impl Datatype {
    /// The kernel for the one predefined type or value-index pair that this type is made of, if the pairing is legal.
    pub fn kernel(&self, operation: Operation) -> Option<Kernel> {
        match self.0.element? {
            Element::Named(predefined) => kernel(operation, predefined),
            Element::Pair(value, index) => Kernel::for_pair(operation, value, index),
        }
    }

    /// [`Kernel::apply`] for three buffers of `count` items of this type.
    ///
    /// # Safety
    /// `kernel` must come from [`Self::kernel`] of this type. The typed buffers must be readable at `left` and `right`
    /// and writable at `out`, which may be exactly one of them and must not overlap them otherwise.
    pub unsafe fn reduce(&self, kernel: Kernel, left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        let (packed, length) = (kernel.packed(), count * self.size());
        // SAFETY: each branch touches just the data of the three buffers, in whole elements.
        unsafe {
            if self.0.leaf.is_some() {
                kernel.apply(left, right, out, count);
            } else if let Some(at) = self.dense(count) {
                packed.apply(address(left, at), address(right, at), address(out, at), length / packed.stride());
            } else {
                let [mut lefts, mut rights, mut outs] = std::array::from_fn(|_| Cursor::new(self, count));
                let mut chunks = [[MaybeUninit::uninit(); CHUNK]; 2];
                let [left_chunk, right_chunk] = &mut chunks;
                while outs.remaining() > 0 {
                    let length = chunk_length(packed).min(outs.remaining());
                    let result = lefts.pack_chunk(left, left_chunk, length);
                    combine(packed, result, rights.pack_chunk(right, right_chunk, length));
                    outs.unpack(out, result);
                }
            }
        }
    }
}

impl Cursor {
    /// Like [`Self::unpack`], but stores `old op new`, where `bytes` are the packed new elements.
    ///
    /// # Safety
    /// As for [`Self::unpack`]. `kernel` must come from [`Datatype::kernel`] of this cursor's type, and both the position
    /// and `bytes` must cover whole elements of `kernel.packed().stride()` bytes.
    pub unsafe fn accumulate(&mut self, kernel: Kernel, base: *mut u8, bytes: &[u8]) {
        let packed = kernel.packed();
        let mut reader = self.clone();
        let mut chunk = [MaybeUninit::uninit(); CHUNK];
        for new in bytes.chunks(chunk_length(packed)) {
            // SAFETY: the caller vouches for these bytes of the typed buffer.
            unsafe {
                let result = reader.pack_chunk(base, &mut chunk, new.len());
                combine(packed, result, new);
                self.unpack(base, result);
            }
        }
    }
}

fn chunk_length(packed: Kernel) -> usize {
    CHUNK - CHUNK % packed.stride()
}

fn combine(packed: Kernel, left: &mut [u8], right: &[u8]) {
    let count = left.len().min(right.len()) / packed.stride();
    let left = left.as_mut_ptr();
    // SAFETY: both slices hold `count` items, and the result goes exactly over the left one.
    unsafe { packed.apply(left, right.as_ptr(), left, count) }
}
