//! Follows the program's own messages through the PML's journal. A call lists the sends and receives that it is about
//! to start, and the operations that its thread then starts in their contexts are these.

use std::sync::atomic::Ordering::Relaxed;

use ferrule_pml::{Context, Event as Step, Record};
use ferrule_rte::Runtime;
use rustc_hash::FxHashMap;

use super::event::{End, Event, Moment, Route, Total};
use super::work::Items;
use super::{Observer, Role, Started, process_of};

#[derive(Default)]
pub(super) struct Messages {
    /// Unfinished operations, by their ids.
    receives: FxHashMap<u32, (Started, Option<u64>)>,
    sends: FxHashMap<u32, (Route, Option<u32>)>,
    /// The tickets of the messages that matched probes have taken, by their handles.
    pub(super) probed: FxHashMap<u32, u64>,
    tickets: u64,
}

impl Observer {
    pub(crate) fn absorb(&mut self, record: &Record, runtime: &Runtime) {
        let id = record.operation.map_or(0, |id| id.0);
        match record.event {
            Step::RequestActivated => self.activate(id, record, runtime),
            Step::MessageMatchedPosted | Step::RequestMatchedUnexpected => self.match_receive(id, record, runtime),
            Step::RemovedFromUnexpected => self.match_probe(record, runtime),
            Step::RequestCollected if !record.outgoing => self.collect_receive(id, record),
            Step::RequestCompleted if record.outgoing => drop(self.messages.sends.remove(&id)),
            _ => {}
        }
    }

    fn activate(&mut self, id: u32, record: &Record, runtime: &Runtime) {
        let Some(frame) = self.thread(record.thread).frames.last_mut() else { return };
        let queue = if record.outgoing { &mut frame.to_send } else { &mut frame.to_receive };
        let is_it = |context: Context| context == record.envelope.context;
        let Some(started) = queue.pop_front_if(|next| next.plan.context.is_none_or(is_it)) else { return };
        if !record.outgoing {
            let ticket = frame.ticket;
            self.messages.receives.insert(id, (started, ticket));
            return;
        }
        let route = route_of(record, runtime);
        self.totals.add_message(route.receiver, record.len);
        if self.pairs_messages() {
            self.messages.sends.insert(id, (route, started.request));
            let end = self.end(&started, &started.plan.work.reads[0], record);
            self.outbox.push(&Event::Sent(route, end));
        }
    }

    fn match_receive(&mut self, id: u32, record: &Record, runtime: &Runtime) {
        let Some((started, ticket)) = self.messages.receives.remove(&id) else { return };
        let bytes = record.len.min(started.plan.work.writes[0].bytes());
        started.arrived.store(bytes, Relaxed);
        self.totals.add(started.function, Total { received: bytes as u64, ..Total::default() });
        if self.pairs_messages() {
            let ticket = ticket.unwrap_or_else(|| self.issue_ticket(record, runtime));
            self.messages.receives.insert(id, (started, Some(ticket)));
        }
    }

    /// A matched probe takes its message's place in the order, however late it is received.
    fn match_probe(&mut self, record: &Record, runtime: &Runtime) {
        let probes = self.thread(record.thread).frames.last().is_some_and(|frame| {
            frame.role == Role::MatchedProbe && frame.plan.context == Some(record.envelope.context)
        });
        if probes && self.pairs_messages() {
            let ticket = self.issue_ticket(record, runtime);
            self.thread(record.thread).frames.last_mut().expect("the thread is in a probe").ticket = Some(ticket);
        }
    }

    fn issue_ticket(&mut self, record: &Record, runtime: &Runtime) -> u64 {
        self.messages.tickets += 1;
        self.outbox.push(&Event::Matched(route_of(record, runtime), self.messages.tickets));
        self.messages.tickets
    }

    fn collect_receive(&mut self, id: u32, record: &Record) {
        if let Some((started, Some(ticket))) = self.messages.receives.remove(&id) {
            let end = self.end(&started, &started.plan.work.writes[0], record);
            self.outbox.push(&Event::Received(ticket, end));
        }
    }

    fn end(&mut self, started: &Started, items: &Items, record: &Record) -> End {
        let (thread, time) = (self.thread(record.thread).number, self.outbox.on_launchers_clock(record.time));
        End {
            moment: Moment { function: started.plan.function, thread, time },
            bytes: record.len as u64,
            checked: self.modes.check.then(|| (items.typed(), started.plan.label.clone())),
        }
    }

    /// The launcher must know of a cancellation before the receiver can match a later message in its place.
    pub(super) fn before_cancelling(&mut self, request: u32, runtime: &mut Runtime) {
        let sends = &self.messages.sends;
        let persistent = || sends.values().find(|(_, persistent)| *persistent == Some(request));
        if let Some(&(route, _)) = sends.get(&request).or_else(persistent) {
            self.outbox.push(&Event::Doubted(route));
            self.outbox.ask(runtime);
        }
    }
}

fn route_of(record: &Record, runtime: &Runtime) -> Route {
    let (receiver, envelope) = (if record.outgoing { record.peer } else { runtime.me() }, record.envelope);
    Route {
        receiver: process_of(runtime, receiver),
        context: envelope.context.0,
        source: envelope.source,
        tag: envelope.tag,
    }
}
