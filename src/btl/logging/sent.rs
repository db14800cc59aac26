//! The body of the record of a frame that was sent: the frame's number among those to its rank, then the frame.

use bytemuck::{Pod, Zeroable};

use super::log::{Kind, Record};
use crate::{Frame, Header, Payload};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Start {
    /// The number, above the 8 bits of the frame's kind.
    identity: u64,
    words: [u64; 2],
}

pub(super) const OVERHEAD: usize = size_of::<Start>();

/// `body` is `OVERHEAD` longer than the payload.
#[inline]
pub(super) fn write(body: &mut [u8], number: u64, header: Header, payload: &dyn Payload) {
    let (start, rest) = body.split_at_mut(OVERHEAD);
    *bytemuck::from_bytes_mut(start) = Start { identity: number << 8 | u64::from(header.kind), words: header.words };
    assert!(rest.len() == payload.size());
    // SAFETY: the room has just been checked.
    unsafe { payload.write(rest.as_mut_ptr()) };
}

/// The number and the frame, if the record is of this kind.
pub(super) fn of(record: Record<'_>) -> Option<(u64, Frame<'_>)> {
    let (start, payload) = record.body.split_at_checked(OVERHEAD).filter(|_| record.kind == Kind::Sent)?;
    let Start { identity, words } = *bytemuck::from_bytes(start);
    Some((identity >> 8, Frame { header: Header { kind: identity as u8, words }, payload }))
}
