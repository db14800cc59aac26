//! What every transport and its callers agree on: frames, their payloads, and who takes them.

use ferrule_rte::{Peer, Processes};

pub const FORKED: &str = "a process that a rank has forked cannot communicate in the rank's place";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl From<ferrule_rte::Error> for Error {
    fn from(error: ferrule_rte::Error) -> Self {
        Self(error.0)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// The fixed part of a frame. Its meaning is the sender's business.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub kind: u8,
    pub words: [u64; 2],
}

/// A frame that has arrived. The payload lies in the transport's memory, and is valid only during the call it is
/// passed to.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub header: Header,
    pub payload: &'a [u8],
}

/// The body of a frame being sent. It writes itself into the transport's memory, so packing needs no copy between.
pub trait Payload {
    fn size(&self) -> usize;

    /// The size of the message that this is a piece of.
    fn whole_size(&self) -> usize {
        self.size()
    }

    /// Whether that message starts with it.
    fn is_first(&self) -> bool {
        true
    }

    /// # Safety
    /// `to` must be writable for `size()` bytes.
    unsafe fn write(&self, to: *mut u8);

    /// The bytes, if they lie in one run, for a transport that has its own way to copy them.
    fn as_slice(&self) -> Option<&[u8]> {
        None
    }
}

impl Payload for &[u8] {
    #[inline(always)]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    unsafe fn write(&self, to: *mut u8) {
        // SAFETY: the caller gives room for the slice.
        unsafe { ferrule_sys::copy::bytes(self.as_ptr(), to, self.len()) }
    }

    #[inline(always)]
    fn as_slice(&self) -> Option<&[u8]> {
        Some(self)
    }
}

/// The sizes that suit the way to a peer.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The longest message to send without waiting for its receive.
    pub eager: usize,
    /// A message is not worth cutting into pieces shorter than this.
    pub smallest_piece: usize,
    /// No payload may be longer.
    pub largest_piece: usize,
}

/// There is no room for a frame, or no connection yet. Nothing was taken: keep the frame and try again later.
#[derive(Debug, PartialEq, Eq)]
pub struct Full;

/// Whether a sink wants more frames from the same peer in this poll.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Pause,
}

/// Takes arriving frames. It cannot refuse one, and cannot send while it runs.
pub trait Sink {
    fn deliver(&mut self, from: Peer, frame: Frame<'_>) -> Flow;

    /// A [`Transfer`] with this token has ended on this side.
    fn transferred(&mut self, token: u32);
}

/// One side of a long message that a network moves from buffer to buffer, with no frames.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub peer: Peer,
    pub start: usize,
    pub len: usize,
    /// That of the router that it is given to.
    pub channel: u8,
    pub token: u32,
}

/// Carries frames to a peer on this host reliably and in order. `network::Network` is the same for other hosts.
pub(crate) trait Btl {
    fn limits(&self, peer: Peer) -> Limits;

    /// Copies the frame out before it returns.
    fn try_send(&mut self, peer: Peer, header: Header, payload: impl Payload + Copy) -> std::result::Result<(), Full>;

    /// Hands a bounded number of frames to `sink`, and says whether there were any. Senders that are new to this
    /// process are added to `processes`.
    fn poll(&mut self, processes: &Processes, sink: &mut impl Sink) -> bool;

    /// Copies from the peer's memory without its help. `false` means that this is not possible, and that `to` may
    /// hold a part of the data.
    ///
    /// # Safety
    /// `to` must be writable for `len` bytes, and the peer must have announced that many at `address`.
    unsafe fn pull(&mut self, peer: Peer, address: u64, to: *mut u8, len: usize) -> bool;
}

/// The entry at `index` of a table that is indexed by peer, growing the table to hold it.
pub(crate) fn entry<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if table.len() <= index {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}

/// How hard [`Router::take_next`] tries.
#[derive(Clone, Copy)]
pub enum Effort {
    /// Only a short frame that has come, and not always that.
    Least,
    /// Any frame, after spinning up to so many times for it.
    Spins(u32),
}
