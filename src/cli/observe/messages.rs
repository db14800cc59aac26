//! Pairs each send with its receive. The two ranks' events may come in any order.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};

use ferrule_engine::observe::event::{End, Route};

use super::{Ranks, signature};
use crate::pmi::Member;
use crate::pmi::server::Server;
use crate::verdict::name;

pub struct Message {
    pub tag: i32,
    pub sender: (Member, End),
    pub receiver: (Member, End),
}

/// A receiver, and its number for a message that it has matched.
type Ticket = (Member, u64);

/// One of the two is always empty.
#[derive(Default)]
struct Queues {
    sent: VecDeque<(Member, End)>,
    matched: VecDeque<Ticket>,
}

#[derive(Default)]
pub struct Pairing {
    routes: HashMap<Route, Queues>,
    doubted: HashSet<Route>,
    /// For each ticket, whichever half came first.
    sends: HashMap<Ticket, (i32, (Member, End))>,
    receives: HashMap<Ticket, End>,
}

impl Pairing {
    pub fn sent(&mut self, route: Route, from: Member, end: End) -> Option<Message> {
        self.queue(route, |queues| queues.sent.push_back((from, end)))
    }

    pub fn matched(&mut self, route: Route, by: Member, number: u64) -> Option<Message> {
        self.queue(route, |queues| queues.matched.push_back((by, number)))
    }

    pub fn received(&mut self, by: Member, number: u64, end: End) -> Option<Message> {
        self.receives.insert((by, number), end);
        self.join((by, number))
    }

    pub fn doubt(&mut self, route: Route) {
        self.routes.remove(&route);
        self.doubted.insert(route);
    }

    fn queue(&mut self, route: Route, push: impl FnOnce(&mut Queues)) -> Option<Message> {
        if self.doubted.contains(&route) {
            return None;
        }
        let queues = self.routes.entry(route).or_default();
        push(queues);
        if queues.sent.is_empty() || queues.matched.is_empty() {
            return None;
        }
        let (sender, ticket) = (queues.sent.pop_front()?, queues.matched.pop_front()?);
        if queues.sent.is_empty() && queues.matched.is_empty() {
            self.routes.remove(&route);
        }
        self.sends.insert(ticket, (route.tag, sender));
        self.join(ticket)
    }

    fn join(&mut self, ticket: Ticket) -> Option<Message> {
        let Entry::Occupied(send) = self.sends.entry(ticket) else { return None };
        let (end, (tag, sender)) = (self.receives.remove(&ticket)?, send.remove());
        Some(Message { tag, sender, receiver: (ticket.0, end) })
    }
}

impl Message {
    /// If the types differ: what alike mistakes have in common, and the finding.
    pub fn disagreement(&self, ranks: &Ranks, server: &Server) -> Option<(String, String)> {
        let ((sent, label), (received, _)) = (self.sender.1.checked.as_ref()?, self.receiver.1.checked.as_ref()?);
        let clash = signature::clash(sent, received)?;
        let [(sender, send), (receiver, receive)] = [&self.sender, &self.receiver]
            .map(|(member, end)| (name(server, *member), ranks.function(*member, end.moment.function)));
        let finding = format!(
            "the datatypes differ in a message with tag {} on {label}: {sender} called {send} to send {}, but {receiver} \
             called {receive} to receive {}{}",
            self.tag,
            signature::describe(sent),
            signature::describe(received),
            clash.detail(sent, received),
        );
        Some((format!("{send} {receive} {:?} {:?}", clash.sent, clash.received), finding))
    }
}
