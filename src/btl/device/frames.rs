//! Frames over devices. Each is numbered, since devices and rails finish them in any order, and each peer may have
//! only a window of them unread, since devices would keep any number.

use ferrule_rte::{Peer, Processes};

use super::head::{CREDIT, HEAD_LEN, Head, INTRODUCTION, parse};
use super::hub::{Arrival, Hub, Purpose, REORDER_BUFFERS};
use super::{Action, FRAME, Work, rails};
use crate::network::{Broken, NetworkSink, split_kind, wire_kind};
use crate::{Flow, Frame, Full, Header, Payload};

pub(super) const WINDOW: u64 = 128;
/// Shorter frames all take the fastest rail, where they seldom overtake each other.
const WORTH_SHARING: usize = 4096;

impl Hub {
    pub(super) fn try_send(
        &mut self,
        peer: Peer,
        channel: u8,
        header: Header,
        payload: &dyn Payload,
    ) -> Result<(), Full> {
        let joined = self.join(peer).map_err(|cause| _ = self.broken.get_or_insert(Broken { peer: Some(peer), cause }));
        if joined != Ok(true) {
            return Err(Full);
        }
        let link = self.links.get_mut(&peer).expect("the peer has been joined");
        link.is_needed = true;
        let has_room = link.sent - link.acknowledged < WINDOW && self.fragments_in_use < self.settings.most_fragments;
        if !has_room || !self.dies_with_peers && self.holds_frames_for(peer) {
            return Err(Full);
        }
        self.send(peer, wire_kind(channel, header).into(), header.words, payload);
        Ok(())
    }

    pub(super) fn introduce(&mut self, peer: Peer) {
        self.send(peer, INTRODUCTION, [0; 2], &rails::encode(&self.ports).as_bytes());
    }

    /// Tells `peer` how many frames have been read. Says whether that has to wait for the connection.
    pub(super) fn owes_credit(&mut self, peer: Peer) -> bool {
        let joined = self.join(peer);
        if joined == Ok(true) {
            self.send(peer, CREDIT, [0; 2], &&[][..]);
        }
        // A peer that cannot be reached now has left, and needs no credit.
        joined == Ok(false)
    }

    fn send(&mut self, peer: Peer, kind: u64, words: [u64; 2], payload: &dyn Payload) {
        let mut buffer = self.spare.pop().unwrap_or_else(|| self.new_buffer());
        let link = self.links.get_mut(&peer).expect("the peer has been joined");
        let number = if kind == CREDIT { link.received } else { link.sent };
        link.sent += u64::from(kind != CREDIT);
        let (head, body) = buffer.split_at_mut(HEAD_LEN);
        head.copy_from_slice(bytemuck::bytes_of(&Head { sender: self.me, number, kind, words }));
        // SAFETY: the slice has the payload's size.
        unsafe { payload.write(body[..payload.size()].as_mut_ptr()) };

        let (start, len, mut rail) = (buffer.as_ptr() as usize, HEAD_LEN + payload.size(), 0);
        if len >= WORTH_SHARING {
            let time_to_finish =
                |rail: &usize| ((link.loads[*rail] + len as u64) << 16) / u64::from(link.rails[*rail].bandwidth);
            rail = (0..link.rails.len()).min_by_key(time_to_finish).expect("a joined peer has a rail");
            link.loads[rail] += len as u64;
        }
        let (nic, action) = (link.rails[rail].local, Action::Send(link.remotes[rail]));
        let token = self.work.insert(Purpose::Fragment { buffer, peer, is_needed: kind < INTRODUCTION });
        self.fragments_in_use += 1;
        self.nics[nic].frame_bytes += len as u64;
        self.submit(nic, Work { token, start, len, bits: FRAME, action });
    }

    /// Hands over what has arrived until the sink asks for a pause, and says whether there was anything.
    pub(super) fn deliver(&mut self, processes: &Processes, sink: &mut dyn NetworkSink) -> bool {
        let any = !self.arrivals.is_empty();
        self.polls += 1;
        while let Some(arrival) = self.arrivals.pop_front() {
            let flow = match arrival {
                Arrival::Transferred(transfer) => {
                    sink.transferred(transfer);
                    Flow::Continue
                }
                Arrival::Nothing(token) => {
                    self.post_inbox(token);
                    Flow::Continue
                }
                Arrival::Loose(bytes) => self.sort(&bytes, processes, sink),
                Arrival::Due(peer) => self.accept_early(peer, sink),
                Arrival::InInbox(token, len) => {
                    let Purpose::Inbox(buffer, nic) = &mut self.work[token] else {
                        unreachable!("it came in an inbox")
                    };
                    let (buffer, nic) = (std::mem::take(buffer), *nic);
                    let flow = self.sort(&buffer[..len.min(buffer.len())], processes, sink);
                    self.work[token] = Purpose::Inbox(buffer, nic);
                    self.post_inbox(token);
                    flow
                }
            };
            if flow == Flow::Pause {
                break;
            }
        }
        any
    }

    /// Delivers a frame if it is the next from its sender.
    fn sort(&mut self, bytes: &[u8], processes: &Processes, sink: &mut dyn NetworkSink) -> Flow {
        let Some((head, _)) = parse(bytes) else {
            log::warn!("dropped a malformed frame");
            return Flow::Continue;
        };
        let peer = processes.intern(head.sender);
        let link = self.links.entry(peer).or_default();
        link.heard_at = self.polls;
        match head.number.wrapping_sub(link.received) {
            _ if head.kind == CREDIT => link.acknowledged = link.acknowledged.max(head.number.min(link.sent)),
            0 => return self.accept(peer, bytes, sink),
            1..=WINDOW => {
                let mut reorder_buffer = self.reorder_buffers.pop().unwrap_or_default();
                reorder_buffer.extend_from_slice(bytes);
                link.early.insert(head.number, reorder_buffer);
            }
            _ => log::warn!("dropped a frame that is outside its sender's window"),
        }
        Flow::Continue
    }

    fn accept_early(&mut self, peer: Peer, sink: &mut dyn NetworkSink) -> Flow {
        let next = self.links.get_mut(&peer).and_then(|link| link.early.remove(&link.received));
        let mut reorder_buffer = next.expect("a frame that is due has come");
        let flow = self.accept(peer, &reorder_buffer, sink);
        if reorder_buffer.capacity() == HEAD_LEN + self.settings.longest_payload
            && self.reorder_buffers.len() < REORDER_BUFFERS
        {
            reorder_buffer.clear();
            self.reorder_buffers.push(reorder_buffer);
        }
        flow
    }

    fn accept(&mut self, peer: Peer, bytes: &[u8], sink: &mut dyn NetworkSink) -> Flow {
        let (head, payload) = parse(bytes).expect("it was parsed on arrival");
        let link = self.links.get_mut(&peer).expect("its link was made on arrival");
        let mut flow = Flow::Continue;
        match split_kind(head.kind as u32, head.words) {
            Some((channel, header)) => flow = sink.deliver(peer, channel, Frame { header, payload }),
            None => {
                link.ports = str::from_utf8(payload).ok().and_then(rails::decode).unwrap_or_default();
                link.early.reserve(2 * REORDER_BUFFERS);
            }
        }
        link.received += 1;
        if link.early.contains_key(&link.received) {
            self.arrivals.push_front(Arrival::Due(peer));
        }
        if link.received.is_multiple_of(WINDOW / 4) && self.owes_credit(peer) && !self.creditors.contains(&peer) {
            self.creditors.push(peer);
        }
        flow
    }
}
