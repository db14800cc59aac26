//! A connection's sending side, which the helper thread shares. What has been taken and not yet written goes out in
//! this order: the rest of a PUT's piece, which stays in the program's buffer, and then copies of frames.

use std::io::IoSlice;
use std::net::TcpStream;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags};

use super::stream::Head;
use crate::Payload;

/// A frame is copied, to be written later or with others, only while the copies stay within this.
const MOST_COPIED: usize = 16 << 10;

pub(super) struct Wire {
    pub(super) socket: TcpStream,
    /// Whether the helper thread is waiting for room in the socket.
    pub(super) is_attended: AtomicBool,
    outbox: Mutex<Outbox>,
}

#[derive(Default)]
struct Outbox {
    piece_head: Vec<u8>,
    /// Not really static: see [`Wire::begin_piece`].
    piece: &'static [u8],
    copies: Vec<u8>,
}

/// What became of a frame.
pub(super) enum Written {
    Whole,
    /// It was taken, and waits for [`Wire::flush`] because the socket is full.
    Begun,
    /// It was kept back as asked, and waits for [`Wire::flush`]. Says whether no other frame was waiting.
    Held(bool),
    Refused,
}

impl Outbox {
    fn len(&self) -> usize {
        self.piece_head.len() + self.piece.len() + self.copies.len()
    }

    /// Writes what waits and then `more`, of which it keeps what finds no room. Says whether nothing is left.
    fn write(&mut self, socket: &TcpStream, more: [&[u8]; 2]) -> bool {
        let mut written = write(socket, [&self.piece_head, self.piece, &self.copies, more[0], more[1]]);
        let mut share = |len: usize| {
            let share = written.min(len);
            written -= share;
            share
        };
        self.piece_head.drain(..share(self.piece_head.len()));
        self.piece = &self.piece[share(self.piece.len())..];
        self.copies.drain(..share(self.copies.len()));
        more.into_iter().for_each(|part| self.copies.extend_from_slice(&part[share(part.len())..]));
        if self.copies.is_empty() {
            self.copies.shrink_to(2 * MOST_COPIED);
        }
        self.len() == 0
    }

    fn copy(&mut self, head: &[u8], payload: &dyn Payload) {
        self.copies.extend_from_slice(head);
        let start = self.copies.len();
        self.copies.resize(start + payload.size(), 0);
        // SAFETY: the vector has just grown by the payload's size.
        unsafe { payload.write(self.copies[start..].as_mut_ptr()) };
    }
}

/// How many bytes the socket took. A broken connection takes them all; its reader reports why.
fn write(socket: &TcpStream, parts: [&[u8]; 5]) -> usize {
    let len = parts.iter().map(|part| part.len()).sum();
    let send = || match parts.iter().find(|part| part.len() == len) {
        Some([]) => Ok(0),
        Some(only) => rustix::net::send(socket, only, SendFlags::NOSIGNAL),
        None => {
            let slices = parts.map(IoSlice::new);
            rustix::net::sendmsg(socket, &slices, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)
        }
    };
    match rustix::io::retry_on_intr(send) {
        Ok(written) => written,
        Err(Errno::AGAIN | Errno::NOBUFS | Errno::NOMEM) => 0,
        Err(_) => len,
    }
}

impl Wire {
    pub(super) fn new(socket: TcpStream) -> Self {
        Self { socket, is_attended: false.into(), outbox: Mutex::default() }
    }

    fn outbox(&self) -> MutexGuard<'_, Outbox> {
        self.outbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.outbox().len() == 0
    }

    /// Says whether nothing is left.
    pub(super) fn flush(&self) -> bool {
        self.outbox().write(&self.socket, [&[]; 2])
    }

    /// `hold` asks for a short frame to be kept back. A long one that is not one run is packed in `scratch`.
    pub(super) fn send(&self, head: Head, payload: &dyn Payload, hold: bool, scratch: &mut Vec<u8>) -> Written {
        let (mut outbox, head) = (self.outbox(), bytemuck::bytes_of(&head));
        let waiting = outbox.copies.len();
        let whole = if waiting + head.len() + payload.size() <= MOST_COPIED {
            outbox.copy(head, payload);
            if hold {
                return Written::Held(waiting == 0);
            }
            outbox.write(&self.socket, [&[]; 2])
        } else if waiting <= MOST_COPIED || outbox.write(&self.socket, [&[]; 2]) {
            outbox.write(&self.socket, [head, payload.in_one_run(scratch)])
        } else {
            return Written::Refused;
        };
        if whole { Written::Whole } else { Written::Begun }
    }

    /// Adds a head that has no payload, to go out with the next write.
    pub(super) fn mark(&self, head: Head) {
        self.outbox().copies.extend_from_slice(bytemuck::bytes_of(&head));
    }

    /// Queues a piece on a wire that is flushed.
    ///
    /// # Safety
    /// The bytes must stay as they are until [`Wire::push_piece`] has said that none is left.
    pub(super) unsafe fn begin_piece(&self, head: Head, start: usize) {
        let mut outbox = self.outbox();
        assert!(outbox.len() == 0, "a piece would overtake a frame that has begun");
        outbox.piece_head.extend_from_slice(bytemuck::bytes_of(&head));
        // SAFETY: the caller keeps the bytes for as long as any is in this slice.
        outbox.piece = unsafe { std::slice::from_raw_parts(start as *const u8, head.len as usize) };
    }

    /// Writes what it can. Says whether any byte went, and whether the piece has gone.
    pub(super) fn push_piece(&self) -> (bool, bool) {
        let mut outbox = self.outbox();
        let before = outbox.len();
        outbox.write(&self.socket, [&[]; 2]);
        (outbox.len() < before, outbox.piece.is_empty())
    }
}
