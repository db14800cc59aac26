//! PUT: a long message is written from the sender's buffer and read into the receiver's. It goes in pieces that say
//! where they belong, so they may take any connection, and frames may pass between them.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use ferrule_rte::Peer;
use slab::Slab;

use super::stream::{Head, malformed};
use super::wire::Wire;
use crate::Transfer;
use crate::network::NetworkSink;

/// One write holds the socket's lock for all of a piece, and meanwhile the peer's acknowledgements wait.
const LONGEST_PIECE: usize = 256 << 10;

struct Piece {
    head: Head,
    start: usize,
    put: usize,
}

/// The pieces that wait for one wire.
struct Queue {
    wire: Arc<Wire>,
    pieces: VecDeque<Piece>,
    /// Whether the wire has the first.
    is_begun: bool,
}

/// The sender's side.
#[derive(Default)]
pub(super) struct Puts {
    /// Each, and how many of its pieces have not gone.
    open: Slab<(Transfer, usize)>,
    queues: Vec<Queue>,
}

impl Puts {
    /// `shares` says which bytes each wire is to carry.
    ///
    /// # Safety
    /// As for `Network::put`.
    pub(super) unsafe fn start(&mut self, transfer: Transfer, key: u32, shares: Vec<(&Arc<Wire>, Range<usize>)>) {
        let put = self.open.insert((transfer, 0));
        for (wire, share) in shares {
            if !self.uses(wire) {
                self.queues.push(Queue { wire: Arc::clone(wire), pieces: VecDeque::new(), is_begun: false });
            }
            let queue = self.queues.iter_mut().find(|queue| Arc::ptr_eq(&queue.wire, wire)).expect("it has one now");
            for offset in share.clone().step_by(LONGEST_PIECE) {
                let head = Head::piece(key, offset, LONGEST_PIECE.min(share.end - offset));
                queue.pieces.push_back(Piece { head, start: transfer.start + offset, put });
                self.open[put].1 += 1;
            }
        }
    }

    /// Those that have pieces to write.
    pub(super) fn wires(&self) -> impl Iterator<Item = &Arc<Wire>> {
        self.queues.iter().map(|queue| &queue.wire)
    }

    pub(super) fn uses(&self, wire: &Arc<Wire>) -> bool {
        self.wires().any(|used| Arc::ptr_eq(used, wire))
    }

    /// Writes up to one piece on each wire, and says whether anything went.
    pub(super) fn advance(&mut self, sink: &mut dyn NetworkSink) -> bool {
        let mut any = false;
        self.queues.retain_mut(|queue| {
            let Some(&Piece { head, start, put }) = queue.pieces.front() else { return false };
            if !queue.is_begun {
                if !queue.wire.flush() {
                    return true;
                }
                // SAFETY: the sink hears of the transfer's end only when every piece has gone.
                unsafe { queue.wire.begin_piece(head, start) };
            }
            let (moved, has_gone) = queue.wire.push_piece();
            (any, queue.is_begun) = (any || moved || has_gone, !has_gone);
            if has_gone {
                queue.pieces.pop_front();
                self.open[put].1 -= 1;
                if self.open[put].1 == 0 {
                    sink.transferred(self.open.remove(put).0);
                }
            }
            !queue.pieces.is_empty()
        });
        any
    }
}

struct Exposed {
    transfer: Transfer,
    /// The bytes for which no piece has begun, and those that have not come.
    unclaimed: usize,
    missing: usize,
}

/// What is still to come of one piece.
pub(super) struct Landing {
    key: usize,
    pub(super) start: usize,
    pub(super) len: usize,
}

/// The receiver's side. A buffer stays exposed for as long as any [`Landing`] in it is unfinished.
#[derive(Default)]
pub(super) struct Landings(Slab<Exposed>);

impl Landings {
    pub(super) fn expose(&mut self, transfer: Transfer) -> u32 {
        self.0.insert(Exposed { transfer, unclaimed: transfer.len, missing: transfer.len }) as u32
    }

    pub(super) fn claim(&mut self, peer: Peer, key: usize, offset: usize, len: usize) -> io::Result<Landing> {
        let fits = |Exposed { transfer, unclaimed, .. }: &&mut Exposed| {
            transfer.peer == peer && len <= *unclaimed && offset <= transfer.len - len
        };
        let exposed = self.0.get_mut(key).filter(fits).ok_or_else(malformed)?;
        exposed.unclaimed -= len;
        Ok(Landing { key, start: exposed.transfer.start + offset, len })
    }

    /// Notes that the next `len` bytes of an unfinished piece have been stored.
    pub(super) fn advance(&mut self, landing: &mut Landing, len: usize, sink: &mut dyn NetworkSink) {
        (landing.start, landing.len) = (landing.start + len, landing.len - len);
        self.0[landing.key].missing -= len;
        if self.0[landing.key].missing == 0 {
            sink.transferred(self.0.remove(landing.key).transfer);
        }
    }
}
