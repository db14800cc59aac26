//! PUT: a long message goes from the sender's buffer straight into the receiver's, shared among the rails. Devices have
//! no remote write that we can rely on, so the receiver posts receives under a fresh key and tells the sender the key.
//!
//! Each side ends on its own completions. The receiver's FIN, which the PML sends, thus follows the data by causation.

use ferrule_rte::Peer;

use super::hub::{Arrival, Hub, Purpose, Put};
use super::{Action, PUT, Work, rails};
use crate::Transfer;

/// A piece's number has one byte of the bits.
const MOST_PIECES: usize = 256;

impl Hub {
    /// Posts the receives of a PUT and returns its key, unless the message had better come in frames.
    pub(super) fn expose(&mut self, transfer: Transfer) -> Option<u32> {
        self.join(transfer.peer)
            .ok()
            .filter(|is_joined| *is_joined && transfer.len >= self.settings.shortest_put.max(1))?;
        if rails::split(&self.links[&transfer.peer].rails, transfer.len).nth(MOST_PIECES).is_some() {
            return None;
        }
        self.next_key = self.next_key.wrapping_add(1);
        self.start_pieces(transfer, self.next_key, false);
        Some(self.next_key)
    }

    pub(super) fn put(&mut self, transfer: Transfer, key: u32) {
        self.start_pieces(transfer, key, true);
    }

    fn start_pieces(&mut self, transfer @ Transfer { peer, start, len, .. }: Transfer, key: u32, sending: bool) {
        let link = &self.links[&peer];
        let piece = |(rail, range): (usize, _)| (link.rails[rail].local, link.remotes[rail], range);
        let pieces: Vec<_> = rails::split(&link.rails, len).map(piece).collect();
        let put = self.puts.insert(Put { transfer, pieces_left: pieces.len(), failed: false });
        for (number, (nic, remote, range)) in pieces.into_iter().enumerate() {
            let bits = u64::from(key) << 16 | (number as u64) << 8 | PUT;
            let action = if sending { Action::Send(remote) } else { Action::Receive { mask: u64::MAX } };
            self.nics[nic].put_bytes += if sending { range.len() as u64 } else { 0 };
            let token = self.work.insert(Purpose::Piece(put));
            self.submit(nic, Work { token, start: start + range.start, len: range.len(), bits, action });
        }
    }

    /// Returns the PUT's peer. One that lacks a piece never ends, and the job does.
    pub(super) fn end_piece(&mut self, index: usize, succeeded: bool) -> Peer {
        let put = &mut self.puts[index];
        (put.pieces_left, put.failed) = (put.pieces_left - 1, put.failed || !succeeded);
        let peer = put.transfer.peer;
        if put.pieces_left == 0 && !put.failed {
            self.arrivals.push_back(Arrival::Transferred(self.puts.remove(index).transfer));
        }
        peer
    }
}
