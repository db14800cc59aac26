//! The `self` transport: frames that a process sends to itself.

use std::collections::VecDeque;

use ferrule_rte::{Peer, Processes};

use crate::{Btl, Flow, Frame, Full, Header, Limits, Payload, Sink};

const MAX_PAYLOAD: usize = 32 << 10;
const MAX_FRAMES: usize = 256;
const MAX_BYTES: usize = 256 << 10;

pub(crate) struct Loopback {
    me: Peer,
    frames: VecDeque<(Header, usize)>,
    /// The payloads, end to end. Emptied whenever the frames run out, so its memory is reused.
    bytes: Vec<u8>,
    delivered: usize,
}

impl Loopback {
    pub(crate) fn new(me: Peer) -> Self {
        Self { me, frames: VecDeque::new(), bytes: Vec::new(), delivered: 0 }
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }
}

impl Btl for Loopback {
    fn limits(&self, _: Peer) -> Limits {
        Limits { eager: MAX_BYTES / 4, smallest_piece: MAX_PAYLOAD, largest_piece: MAX_PAYLOAD }
    }

    fn try_send(&mut self, _: Peer, header: Header, payload: impl Payload + Copy) -> Result<(), Full> {
        let (start, len) = (self.bytes.len(), payload.size());
        if self.frames.len() == MAX_FRAMES || start + len > MAX_BYTES {
            return Err(Full);
        }
        self.bytes.reserve(len);
        // SAFETY: the room has just been reserved, and the payload fills it.
        unsafe {
            payload.write(self.bytes.as_mut_ptr().add(start));
            self.bytes.set_len(start + len);
        }
        self.frames.push_back((header, len));
        Ok(())
    }

    #[inline(never)]
    fn poll(&mut self, _: &mut Processes, sink: &mut impl Sink) -> bool {
        let any = !self.is_empty();
        while let Some((header, len)) = self.frames.pop_front() {
            let payload = &self.bytes[self.delivered..][..len];
            self.delivered += len;
            if sink.deliver(self.me, Frame { header, payload }) == Flow::Pause {
                break;
            }
        }
        if self.is_empty() {
            self.bytes.clear();
            self.delivered = 0;
        }
        any
    }

    unsafe fn pull(&mut self, _: Peer, address: u64, to: *mut u8, len: usize) -> bool {
        // SAFETY: the address is this process's own, and the caller vouches for both ranges.
        unsafe { to.copy_from(address as *const u8, len) };
        true
    }
}
