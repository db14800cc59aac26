//! What a connection carries, and how it is read: a fixed head, then the payload.

use std::io;

use bytemuck::{Pod, Zeroable};

use crate::network::{FIRST_OWN_KIND, split_kind, wire_kind};
use crate::{Frame, Header};

pub(super) const MAX_PAYLOAD: usize = 128 << 10;

/// Kinds of our own, above those of a [`Header`].
const PIECE: u32 = FIRST_OWN_KIND;
const MOVED: u32 = FIRST_OWN_KIND + 1;
const RESUMED: u32 = FIRST_OWN_KIND + 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Head {
    pub(super) len: u32,
    kind: u32,
    words: [u64; 2],
}

impl Head {
    pub(super) const MOVED: Self = Self { len: 0, kind: MOVED, words: [0; 2] };
    pub(super) const RESUMED: Self = Self { len: 0, kind: RESUMED, words: [0; 2] };

    pub(super) fn frame(channel: u8, header: Header, len: usize) -> Self {
        Self { len: len as u32, kind: wire_kind(channel, header), words: header.words }
    }

    pub(super) fn piece(key: u32, offset: usize, len: usize) -> Self {
        Self { len: len as u32, kind: PIECE, words: [key.into(), offset as u64] }
    }
}

pub(super) enum Item<'a> {
    /// With its channel.
    Frame(u8, Frame<'a>),
    /// The next `len` bytes of the stream belong at `offset` in the buffer that was exposed as `key`.
    Piece { key: usize, offset: usize, len: usize },
    /// The sender's frames go on in another connection.
    Moved,
    /// What follows comes after the connection that says `Moved`.
    Resumed,
}

pub(super) fn malformed() -> io::Error {
    io::Error::other("it sent a malformed frame")
}

/// A connection's receiving side. Its buffer starts small, and grows when a long frame comes.
pub(super) struct Reader {
    buffer: Vec<u8>,
    /// The bytes from `start` to `filled` have been read, and not yet taken.
    start: usize,
    filled: usize,
}

impl Reader {
    pub(super) fn new() -> Self {
        Self { buffer: vec![0; 8 << 10], start: 0, filled: 0 }
    }

    /// Reads once, when [`Reader::next`] has no more. Returns the bytes read, which are 0 at the stream's end.
    pub(super) fn fill(&mut self, mut source: impl io::Read) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.filled, 0);
            (self.start, self.filled) = (0, self.filled - self.start);
        }
        // Stopping at the end of a long frame leaves nothing to be moved to the front of the buffer.
        let first_len = self.head().map(|head| size_of::<Head>() + head.len as usize);
        let end = match first_len.filter(|len| *len > self.buffer.len().min(16 << 10)) {
            Some(len) => len + size_of::<Head>(),
            None => self.buffer.len().min(32 << 10),
        };
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        let read = source.read(&mut self.buffer[self.filled..end])?;
        self.filled += read;
        Ok(read)
    }

    /// The next item, if it has come. The bytes of a piece are left for [`Reader::take`].
    pub(super) fn next(&mut self) -> io::Result<Option<Item<'_>>> {
        let Some(Head { len, kind, words }) = self.head() else { return Ok(None) };
        let (len, body) = (len as usize, self.start + size_of::<Head>());
        let item = match (split_kind(kind, words), kind, len) {
            (Some((channel, header)), _, ..=MAX_PAYLOAD) => {
                let Some(payload) = self.buffer[body..self.filled].get(..len) else { return Ok(None) };
                self.start += len;
                Item::Frame(channel, Frame { header, payload })
            }
            (_, PIECE, 1..) => Item::Piece { key: words[0] as usize, offset: words[1] as usize, len },
            (_, MOVED, 0) => Item::Moved,
            (_, RESUMED, 0) => Item::Resumed,
            _ => return Err(malformed()),
        };
        self.start += size_of::<Head>();
        Ok(Some(item))
    }

    pub(super) fn has_more(&self) -> bool {
        self.start < self.filled
    }

    /// Up to `most` of the bytes that have been read.
    pub(super) fn take(&mut self, most: usize) -> &[u8] {
        let from = self.start;
        self.start += most.min(self.filled - from);
        &self.buffer[from..self.start]
    }

    fn head(&self) -> Option<Head> {
        self.buffer[self.start..self.filled].get(..size_of::<Head>()).map(bytemuck::pod_read_unaligned)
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
        while reader.fill(io::Read::take(&mut bytes, step))? > 0 {
            while let Some(item) = reader.next()? {
                if let Item::Frame(_, frame) = item {
                    frames.push((frame.header, frame.payload.to_vec()));
                }
            }
        }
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
                [bytemuck::bytes_of(&Head::frame(0, *header, payload.len())), payload].concat()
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
