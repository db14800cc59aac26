//! Messages on a byte stream, and the way from the threads that block on such streams into an event loop.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::event::{EventfdFlags, eventfd};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Far above the largest environment and command line that Linux takes.
const LONGEST_MESSAGE: u32 = 1 << 28;

pub fn write(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    stream.write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat())
}

pub fn read<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let (length, mut body) = (u32::from_le_bytes(length), Vec::new());
    if length <= LONGEST_MESSAGE && stream.take(length.into()).read_to_end(&mut body)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&body).map_err(|_| io::Error::other("it sent a malformed message"))
}

/// Readable while it holds something.
pub struct Mailbox<T> {
    items: Receiver<T>,
    slot: Slot<T>,
}

/// The end of a mailbox that threads post to.
pub struct Slot<T>(Sender<T>, Arc<OwnedFd>);

impl<T> Mailbox<T> {
    pub fn new() -> io::Result<Self> {
        let (sender, items) = mpsc::channel();
        Ok(Self { items, slot: Slot(sender, Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)) })
    }

    pub fn slot(&self) -> Slot<T> {
        Slot(self.slot.0.clone(), Arc::clone(&self.slot.1))
    }

    pub fn take(&self) -> Vec<T> {
        // It fails only if the count is already 0.
        let _ = rustix::io::read(self, &mut [0; 8]);
        self.items.try_iter().collect()
    }
}

impl<T> AsFd for Mailbox<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.slot.1.as_fd()
    }
}

impl<T> Slot<T> {
    pub fn post(&self, item: T) {
        // The mailbox is gone only when the process is ending.
        let _ = self.0.send(item).map(|()| rustix::io::write(&self.1, &1u64.to_ne_bytes()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::message::Report;
    use super::*;
    use crate::stdio::output::Stream;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_message_survives_and_a_cut_one_is_an_error(bytes: Vec<u8>, cut: prop::sample::Index) {
            let mut stream = Vec::new();
            write(&mut stream, &Report::Output(Stream::Stdout, bytes.clone())).unwrap();
            prop_assert!(matches!(read(&stream[..]), Ok(Report::Output(_, back)) if back == bytes));
            prop_assert!(read::<Report>(&stream[..cut.index(stream.len())]).is_err());
        }
    }
}
