//! The contract of a transport that reaches other hosts. Its costs dwarf a virtual call, so it is held as `dyn`.

use std::net::TcpStream;
use std::ops::Range;
use std::time::Duration;

use ferrule_rte::{BusinessCard, Peer, ProcessName, Processes};

use crate::{CHANNELS, Flow, Frame, Full, Header, Limits, Payload, Transfer, Transport};

/// Returns once frames can be sent, or with the reason why not. It must not need the peer to be in an MPI call.
pub(crate) type Dial = Box<dyn FnOnce() -> Dialled>;
/// The new socket, if the network uses them.
pub(crate) type Dialled = Result<Option<TcpStream>, String>;

/// Like a [`Sink`](crate::Sink), for all channels at once.
pub(crate) trait NetworkSink {
    fn deliver(&mut self, from: Peer, channel: u8, frame: Frame<'_>) -> Flow;

    fn transferred(&mut self, transfer: Transfer);
}

/// On the wire a frame's kind has its channel above it. A network's own kinds begin here.
pub(crate) const FIRST_OWN_KIND: u32 = (CHANNELS as u32) << u8::BITS;

pub(crate) fn wire_kind(channel: u8, header: Header) -> u32 {
    u32::from(channel) << u8::BITS | u32::from(header.kind)
}

/// The channel and the header of a frame, unless its kind is one of the network's own.
pub(crate) fn split_kind(kind: u32, words: [u64; 2]) -> Option<(u8, Header)> {
    (kind < FIRST_OWN_KIND).then_some(((kind >> u8::BITS) as u8, Header { kind: kind as u8, words }))
}

/// Carries frames to a peer reliably and in order.
pub(crate) trait Network: Send {
    fn transport(&self) -> Transport;

    fn limits(&self) -> Limits;

    /// Adds this process's addresses to its business card.
    fn describe(&self, card: &mut BusinessCard);

    /// Whether the user wants it even for the peers that `nearer`, which is `self` or `sm`, reaches.
    fn goes_before(&self, _nearer: Transport) -> bool {
        false
    }

    /// Also true of a peer that has connected to us.
    fn is_connected(&self, peer: Peer) -> bool;

    /// Gives the part of connecting that waits. A peer is dialled by one thread at a time.
    fn begin_dial(&mut self, peer: Peer, card: &BusinessCard) -> Result<Dial, String>;

    /// Follows every [`Network::begin_dial`], with the first error or else what the dial gave.
    fn end_dial(&mut self, _peer: Peer, outcome: Dialled) -> Result<(), String> {
        outcome.map(drop)
    }

    /// Copies the frame out before it returns, and delivers it with no further call.
    fn try_send(&mut self, peer: Peer, channel: u8, header: Header, payload: &dyn Payload) -> Result<(), Full>;

    /// Makes ready to receive a transfer, and returns the key to `put` it with. `None` means that it should be framed.
    ///
    /// # Safety
    /// The memory must be writable, and left alone, until the sink hears that the transfer has ended.
    unsafe fn expose(&mut self, _transfer: Transfer) -> Option<u32> {
        None
    }

    /// Whether [`Network::widen`] is due before a PUT to this connected peer.
    fn may_widen(&self, _peer: Peer) -> bool {
        false
    }

    /// Looks for more links to a peer. A process of another job may have no business card here.
    fn widen(&mut self, _peer: Peer, _card: Option<&BusinessCard>) {}

    /// Sends a transfer of the length that the peer exposed.
    ///
    /// # Safety
    /// The memory must stay as it is until either side's sink hears that the transfer has ended.
    unsafe fn put(&mut self, _transfer: Transfer, _key: u32) {
        unreachable!("a network that exposes nothing is given no key");
    }

    /// Hands a bounded number of frames to `sink`, and says whether there were any.
    fn poll(&mut self, processes: &Processes, sink: &mut dyn NetworkSink) -> Result<bool, Broken>;

    /// Whether the frames that were sent would still arrive if this process exited now.
    fn is_drained(&self) -> bool;

    /// Makes the next arrival wake this process. Room for a frame that was refused always does.
    fn prepare_sleep(&mut self);

    /// Says that no thread sleeps or is about to.
    fn cancel_sleep(&mut self) {}

    /// Whether polling may still bring frames from a process that has been dead for so long.
    fn may_hear_from(&self, peer: Peer, name: ProcessName, dead_for: Duration) -> bool;

    /// Gives up the frames for a dead peer.
    fn forget(&mut self, _peer: Peer) {}

    /// Says that no session is open, and the process may exit. The next poll takes that back.
    fn rest(&mut self) {}

    /// A line for the user on each of its NICs or links.
    fn report(&self) -> Vec<String>;
}

impl dyn Payload + '_ {
    /// The bytes, packed into `scratch` unless they already lie in one run.
    pub(crate) fn in_one_run<'a>(&'a self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if let Some(bytes) = self.as_slice() {
            return bytes;
        }
        scratch.resize(self.size(), 0);
        // SAFETY: the vector has just been given the payload's size.
        unsafe { self.write(scratch.as_mut_ptr()) };
        scratch
    }
}

/// Cuts `0..len` in proportion to the bandwidths, which are not all 0.
pub(crate) fn shares_by_bandwidth(
    bandwidths: impl Iterator<Item = u32> + Clone,
    len: usize,
) -> impl Iterator<Item = Range<usize>> {
    let total: u128 = bandwidths.clone().map(u128::from).sum();
    let mut before = 0;
    bandwidths.map(move |bandwidth| {
        let start = (len as u128 * before / total) as usize;
        before += u128::from(bandwidth);
        start..(len as u128 * before / total) as usize
    })
}

/// A connection has failed in a way that loses frames. A peer that merely exits is the launcher's business.
pub(crate) struct Broken {
    /// `None` if it cannot be told whose frames they are.
    pub(crate) peer: Option<Peer>,
    pub(crate) cause: String,
}
