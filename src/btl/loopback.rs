//! The `self` transport: frames that a process sends to itself.

use ferrule_rte::{Peer, Processes};

use crate::{Btl, Flow, Frame, Full, Header, Limits, Payload, Sink};

const MAX_PAYLOAD: usize = 32 << 10;
const MAX_FRAMES: usize = 256;
const MAX_BYTES: usize = 256 << 10;
/// A frame begins with its length above its kind, and then its header's two words.
const HEAD_WORDS: usize = 3;
const MAX_WORDS: usize = MAX_BYTES / size_of::<u64>() + MAX_FRAMES * HEAD_WORDS;
/// Room that keeps another channel's frames out of these cache lines.
const SPARE_WORDS: usize = 64;

pub(crate) struct Loopback {
    me: Peer,
    /// The frames, end to end. Emptied whenever they run out, so its memory is reused.
    words: Vec<u64>,
    /// Where the next frame to deliver begins.
    next: usize,
    frames: usize,
}

#[inline(always)]
fn words_of_frame(len: usize) -> usize {
    HEAD_WORDS + len.div_ceil(size_of::<u64>())
}

impl Loopback {
    pub(crate) fn new(me: Peer) -> Self {
        Self { me, words: Vec::new(), next: 0, frames: 0 }
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.frames == 0
    }

    /// Shows the next frame to `take`, and consumes it if that returns something.
    #[inline(always)]
    pub(crate) fn take_next<R>(&mut self, take: impl FnOnce(Frame<'_>) -> Option<R>) -> Option<R> {
        let (&[len_and_kind, first, second], rest) = self.words.get(self.next..)?.split_first_chunk()?;
        let (len, header) = ((len_and_kind >> 8) as usize, Header { kind: len_and_kind as u8, words: [first, second] });
        let result = take(Frame { header, payload: bytemuck::cast_slice(rest).get(..len)? })?;
        (self.next, self.frames) = (self.next + words_of_frame(len), self.frames - 1);
        if self.is_empty() {
            self.words.clear();
            self.next = 0;
        }
        Some(result)
    }
}

impl Btl for Loopback {
    fn limits(&self, _: Peer) -> Limits {
        Limits { eager: MAX_BYTES / 4, smallest_piece: MAX_PAYLOAD, largest_piece: MAX_PAYLOAD }
    }

    #[inline(always)]
    fn try_send(&mut self, _: Peer, header: Header, payload: impl Payload + Copy) -> Result<(), Full> {
        let (start, len) = (self.words.len(), payload.size());
        let room = words_of_frame(len);
        if self.frames == MAX_FRAMES || start + room > MAX_WORDS {
            return Err(Full);
        }
        self.words.reserve(room.max(SPARE_WORDS));
        // SAFETY: the room has just been reserved. The head and the payload fill it, but for a part of the last word.
        unsafe {
            let frame = self.words.as_mut_ptr().add(start);
            frame.add(room - 1).write(0);
            frame.write((len as u64) << 8 | u64::from(header.kind));
            frame.add(1).write(header.words[0]);
            frame.add(2).write(header.words[1]);
            payload.write(frame.add(HEAD_WORDS).cast());
            self.words.set_len(start + room);
        }
        self.frames += 1;
        Ok(())
    }

    #[inline(never)]
    fn poll(&mut self, _: &Processes, sink: &mut impl Sink) -> bool {
        let (any, me) = (!self.is_empty(), self.me);
        while self.take_next(|frame| Some(sink.deliver(me, frame))) == Some(Flow::Continue) {}
        any
    }

    unsafe fn pull(&mut self, _: Peer, address: u64, to: *mut u8, len: usize) -> bool {
        // SAFETY: the address is this process's own, and the caller vouches for both ranges.
        unsafe { to.copy_from(address as *const u8, len) };
        true
    }
}
