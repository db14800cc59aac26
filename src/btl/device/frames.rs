//! Frames over devices. Each is numbered, since devices and rails finish them in any order, and each peer may have
//! only a window of them unread, since devices would keep any number.

use bytemuck::{Pod, Zeroable};
use ferrule_rte::{Peer, ProcessName, Processes};

use super::hub::{Arrival, Hub, Purpose};
use super::{Action, FRAME, Work, rails};
use crate::network::Broken;
use crate::{Frame, Full, Header, Payload, Sink};

pub(super) const HEAD_LEN: usize = size_of::<Head>();
const WINDOW: u64 = 128;
/// Shorter frames all take the fastest rail, where they seldom overtake each other.
const WORTH_SHARING: usize = 4096;

/// Kinds of our own, above those of a [`Header`]. The first frame to a peer holds our ports, so that it can answer.
const INTRODUCTION: u64 = 256;
/// Its number is how many frames its sender has read. It has no place in the order.
const CREDIT: u64 = 257;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    sender: ProcessName,
    number: u64,
    kind: u64,
    words: [u64; 2],
}

fn parse(bytes: &[u8]) -> Option<(Head, &[u8])> {
    let (head, payload) = bytes.split_at_checked(HEAD_LEN)?;
    Some((bytemuck::pod_read_unaligned::<Head>(head), payload)).filter(|(head, _)| head.kind <= CREDIT)
}

impl Hub {
    pub(super) fn try_send(&mut self, peer: Peer, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        if let Err(cause) = self.join(peer) {
            self.broken.get_or_insert(Broken { peer: Some(peer), cause });
            return Err(Full);
        }
        let link = &self.links[&peer];
        if link.sent - link.acknowledged >= WINDOW || self.fragments_in_use >= self.settings.most_fragments {
            return Err(Full);
        }
        self.send(peer, header.kind.into(), header.words, payload);
        Ok(())
    }

    pub(super) fn introduce(&mut self, peer: Peer) {
        self.send(peer, INTRODUCTION, [0; 2], &rails::encode(&self.ports).as_bytes());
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
        let token = self.work.insert(Purpose::Fragment(buffer, (kind < INTRODUCTION).then_some(peer)));
        self.fragments_in_use += 1;
        self.nics[nic].frame_bytes += len as u64;
        self.submit(nic, Work { token, start, len, bits: FRAME, action });
    }

    /// Hands over all that has arrived, and says whether there was anything.
    pub(super) fn deliver(&mut self, processes: &mut Processes, sink: &mut dyn Sink) -> bool {
        let any = !self.arrivals.is_empty();
        while let Some(arrival) = self.arrivals.pop_front() {
            match arrival {
                Arrival::Transferred(token) => sink.transferred(token),
                Arrival::Loose(bytes) => self.sort(&bytes, processes, sink),
                Arrival::InInbox(token, len) => {
                    let Purpose::Inbox(buffer, nic) = &mut self.work[token] else {
                        unreachable!("it came in an inbox")
                    };
                    let (buffer, nic) = (std::mem::take(buffer), *nic);
                    self.sort(&buffer[..len.min(buffer.len())], processes, sink);
                    self.work[token] = Purpose::Inbox(buffer, nic);
                    self.post_inbox(token);
                }
            }
        }
        any
    }

    /// Delivers a frame if it is the next from its sender, and then those that waited for it.
    fn sort(&mut self, bytes: &[u8], processes: &mut Processes, sink: &mut dyn Sink) {
        let Some((head, _)) = parse(bytes) else { return log::warn!("dropped a malformed frame") };
        let peer = processes.intern(head.sender);
        let link = self.links.entry(peer).or_default();
        match head.number.wrapping_sub(link.received) {
            _ if head.kind == CREDIT => link.acknowledged = link.acknowledged.max(head.number.min(link.sent)),
            0 => {
                self.accept(peer, bytes, sink);
                while let Some(bytes) = self.links.get_mut(&peer).and_then(|link| link.early.remove(&link.received)) {
                    self.accept(peer, &bytes, sink);
                }
            }
            1..=WINDOW => drop(link.early.insert(head.number, bytes.to_vec())),
            _ => log::warn!("dropped a frame that is outside its sender's window"),
        }
    }

    fn accept(&mut self, peer: Peer, bytes: &[u8], sink: &mut dyn Sink) {
        let (head, payload) = parse(bytes).expect("it was parsed on arrival");
        let link = self.links.get_mut(&peer).expect("its link was made on arrival");
        match u8::try_from(head.kind) {
            Ok(kind) => _ = sink.deliver(peer, Frame { header: Header { kind, words: head.words }, payload }),
            Err(_) => link.ports = str::from_utf8(payload).ok().and_then(rails::decode).unwrap_or_default(),
        }
        link.received += 1;
        // A peer that cannot be reached now has left, and needs no credit.
        if link.received.is_multiple_of(WINDOW / 4) && self.join(peer).is_ok() {
            self.send(peer, CREDIT, [0; 2], &&[][..]);
        }
    }
}
