//! Pairs each send with its receive. The two ranks' events may come in any order.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};

use ferrule_protocol::observe::{MatchKey, MessageEnd};

use super::ranks::Ranks;
use super::signature;
use crate::pmi::Member;
use crate::pmi::server::Server;
use crate::termination::name;

pub struct Message {
    pub tag: i32,
    pub sender: (Member, MessageEnd),
    pub receiver: (Member, MessageEnd),
}

/// A receiver, and its number for a message that it has matched.
type MatchId = (Member, u64);

/// One of the two is always empty.
#[derive(Default)]
struct Queues {
    sent: VecDeque<(Member, MessageEnd)>,
    matched: VecDeque<MatchId>,
}

#[derive(Default)]
pub struct Pairing {
    queues: HashMap<MatchKey, Queues>,
    unpaired: HashSet<MatchKey>,
    /// For each match, the send or the receive that was reported first.
    sends: HashMap<MatchId, (i32, (Member, MessageEnd))>,
    receives: HashMap<MatchId, MessageEnd>,
}

impl Pairing {
    pub fn sent(&mut self, key: MatchKey, from: Member, end: MessageEnd) -> Option<Message> {
        self.queue(key, |queues| queues.sent.push_back((from, end)))
    }

    pub fn matched(&mut self, key: MatchKey, by: Member, number: u64) -> Option<Message> {
        self.queue(key, |queues| queues.matched.push_back((by, number)))
    }

    pub fn received(&mut self, by: Member, number: u64, end: MessageEnd) -> Option<Message> {
        self.receives.insert((by, number), end);
        self.join((by, number))
    }

    pub fn stop_pairing(&mut self, key: MatchKey) {
        self.queues.remove(&key);
        self.unpaired.insert(key);
    }

    fn queue(&mut self, key: MatchKey, push: impl FnOnce(&mut Queues)) -> Option<Message> {
        if self.unpaired.contains(&key) {
            return None;
        }
        let queues = self.queues.entry(key).or_default();
        push(queues);
        if queues.sent.is_empty() || queues.matched.is_empty() {
            return None;
        }
        let (sender, match_id) = (queues.sent.pop_front()?, queues.matched.pop_front()?);
        if queues.sent.is_empty() && queues.matched.is_empty() {
            self.queues.remove(&key);
        }
        self.sends.insert(match_id, (key.tag, sender));
        self.join(match_id)
    }

    fn join(&mut self, match_id: MatchId) -> Option<Message> {
        let Entry::Occupied(send) = self.sends.entry(match_id) else { return None };
        let (end, (tag, sender)) = (self.receives.remove(&match_id)?, send.remove());
        Some(Message { tag, sender, receiver: (match_id.0, end) })
    }
}

impl Message {
    /// If the types differ: a key that is the same for repeats of the mistake, and the finding.
    pub fn mismatch(&self, ranks: &Ranks, server: &Server) -> Option<(String, String)> {
        let ((sent, label), (received, _)) = (self.sender.1.checked.as_ref()?, self.receiver.1.checked.as_ref()?);
        let mismatch = signature::mismatch(sent, received)?;
        let [(sender, send), (receiver, receive)] = [&self.sender, &self.receiver]
            .map(|(member, end)| (name(server, *member), ranks.function(*member, end.timestamp.function)));
        let finding = format!(
            "the datatypes differ in a message with tag {} on {label}: {sender} called {send} to send {}, but {receiver} \
             called {receive} to receive {}{}",
            self.tag,
            signature::describe(sent),
            signature::describe(received),
            mismatch.detail(sent, received),
        );
        Some((format!("{send} {receive} {:?} {:?}", mismatch.sent, mismatch.received), finding))
    }
}
