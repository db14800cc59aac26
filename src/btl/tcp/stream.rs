//! Frames on a byte stream: a fixed head, then the payload.

use std::io::{self, IoSlice};
use std::net::TcpStream;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, Zeroable};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags};

use crate::{Frame, Header};

pub(super) const MAX_PAYLOAD: usize = 128 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    len: u32,
    kind: u32,
    words: [u64; 2],
}

/// A connection's sending side, which the attendant shares.
pub(super) struct Wire {
    pub(super) socket: TcpStream,
    /// What the socket had no room for, of the last frame.
    tail: Mutex<Vec<u8>>,
}

/// What became of a frame.
pub(super) enum Written {
    Whole,
    /// It was taken, and part of it waits for [`Wire::flush`].
    Begun,
    Refused,
}

impl Wire {
    pub(super) fn new(socket: TcpStream) -> Self {
        Self { socket, tail: Mutex::default() }
    }

    fn tail(&self) -> MutexGuard<'_, Vec<u8>> {
        self.tail.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.tail().is_empty()
    }

    /// How many bytes the socket took. A broken connection takes them all; its reader reports why.
    fn write(&self, parts: [&[u8]; 2]) -> usize {
        let slices = parts.map(IoSlice::new);
        let send =
            || rustix::net::sendmsg(&self.socket, &slices, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL);
        match rustix::io::retry_on_intr(send) {
            Ok(written) => written,
            Err(Errno::AGAIN | Errno::NOBUFS | Errno::NOMEM) => 0,
            Err(_) => parts[0].len() + parts[1].len(),
        }
    }

    /// Says whether nothing is left.
    pub(super) fn flush(&self) -> bool {
        let mut tail = self.tail();
        if !tail.is_empty() {
            let written = self.write([&tail, &[]]);
            tail.drain(..written);
        }
        tail.is_empty()
    }

    /// `payload` is asked for only if the frame is taken. Only one thread may send at a time.
    pub(super) fn send<'a>(&self, header: Header, payload: impl FnOnce() -> &'a [u8]) -> Written {
        if !self.flush() {
            return Written::Refused;
        }
        let payload = payload();
        let head = Head { len: payload.len() as u32, kind: header.kind.into(), words: header.words };
        let head = bytemuck::bytes_of(&head);
        let written = self.write([head, payload]);
        if written == head.len() + payload.len() {
            return Written::Whole;
        }
        *self.tail() = [&head[written.min(head.len())..], &payload[written.saturating_sub(head.len())..]].concat();
        Written::Begun
    }
}

/// A connection's receiving side. Its buffer starts small, and grows when a long frame comes.
pub(super) struct Reader {
    buffer: Vec<u8>,
    filled: usize,
}

impl Reader {
    pub(super) fn new() -> Self {
        Self { buffer: vec![0; 8 << 10], filled: 0 }
    }

    /// Reads once, and delivers the frames that are then whole. Returns the bytes read, which are 0 at the stream's end.
    pub(super) fn read(&mut self, mut source: impl io::Read, mut deliver: impl FnMut(Frame<'_>)) -> io::Result<usize> {
        // Stopping at the end of a long frame leaves nothing to be moved to the front of the buffer.
        let first_len = self.head_at(0)?.map(|head| size_of::<Head>() + head.len as usize);
        let end = match first_len.filter(|len| *len > self.buffer.len().min(16 << 10)) {
            Some(len) => len + size_of::<Head>(),
            None => self.buffer.len().min(32 << 10),
        };
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        let read = source.read(&mut self.buffer[self.filled..end])?;
        self.filled += read;

        let mut start = 0;
        while let Some(head) = self.head_at(start)? {
            let Some(payload) = self.buffer[start + size_of::<Head>()..self.filled].get(..head.len as usize) else {
                break;
            };
            deliver(Frame { header: Header { kind: head.kind as u8, words: head.words }, payload });
            start += size_of::<Head>() + payload.len();
        }
        if start > 0 {
            self.buffer.copy_within(start..self.filled, 0);
            self.filled -= start;
        }
        Ok(read)
    }

    fn head_at(&self, start: usize) -> io::Result<Option<Head>> {
        let head = self.buffer[start..self.filled].get(..size_of::<Head>()).map(bytemuck::pod_read_unaligned::<Head>);
        match head {
            Some(head) if head.len as usize > MAX_PAYLOAD || head.kind > u8::MAX.into() => {
                Err(io::Error::other("it sent a malformed frame"))
            }
            head => Ok(head),
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The frames in `bytes`, read at most `step` bytes at a time.
    fn read_all(mut bytes: &[u8], step: u64) -> io::Result<Vec<(Header, Vec<u8>)>> {
        let (mut reader, mut frames) = (Reader::new(), Vec::new());
        while reader
            .read(io::Read::take(&mut bytes, step), |frame| frames.push((frame.header, frame.payload.to_vec())))?
            > 0
        {}
        assert!(bytes.is_empty());
        Ok(frames)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

        #[test]
        fn frames_come_out_whole_however_the_stream_is_cut(
            lengths in prop::collection::vec(prop_oneof![0..100usize, 8000..40_000usize, Just(MAX_PAYLOAD)], 0..8),
            step in prop_oneof![7..100u64, 100..200_000u64],
        ) {
            let frame = |(kind, len): (u8, usize)| {
                (Header { kind, words: [len as u64, 9] }, (0..len).map(|index| (index % 251) as u8 ^ kind).collect::<Vec<_>>())
            };
            let frames: Vec<_> = (0..).zip(lengths).map(frame).collect();
            let encode = |(header, payload): &(Header, Vec<u8>)| {
                [bytemuck::bytes_of(&Head { len: payload.len() as u32, kind: header.kind.into(), words: header.words }), payload].concat()
            };
            prop_assert!(read_all(&frames.iter().flat_map(encode).collect::<Vec<_>>(), step).unwrap() == frames);
        }

        #[test]
        fn noise_gives_an_error_or_frames_that_fit_in_it(noise in prop::collection::vec(prop_oneof![4 => Just(0), 1 => any::<u8>()], 0..4000)) {
            match read_all(&noise, 100) {
                Ok(frames) => prop_assert!(frames.iter().map(|(_, payload)| size_of::<Head>() + payload.len()).sum::<usize>() <= noise.len()),
                Err(error) => prop_assert_eq!(error.to_string(), "it sent a malformed frame"),
            }
        }
    }
}
