//! Follows the program's own messages through the PML's journal. A call lists the sends and receives that it is about
//! to start. The next operations that its thread starts in the same context are taken to be those.

use std::sync::atomic::Ordering::Relaxed;

use ferrule_pml::{Context, Event as Step, Record};
use ferrule_protocol::observe::{Event, MatchKey, MessageEnd, Timestamp, Total};
use ferrule_rte::Runtime;
use rustc_hash::FxHashMap;

use super::work::Items;
use super::{Effect, Observer, Started};

#[derive(Default)]
pub(super) struct Messages {
    /// Unfinished operations, by their ids.
    receives: FxHashMap<u32, (Started, Option<u64>)>,
    sends: FxHashMap<u32, (MatchKey, Option<u32>)>,
    /// The match ids of the messages that matched probes have taken, by their handles.
    pub(super) probed: FxHashMap<u32, u64>,
    last_match_id: u64,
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
        let Some(active) = self.thread(record.thread).stack.last_mut() else { return };
        let queue = if record.outgoing { &mut active.to_send } else { &mut active.to_receive };
        let is_it = |context: Context| context == record.envelope.context;
        let Some(started) = queue.pop_front_if(|next| next.plan.context.is_none_or(is_it)) else { return };
        if !record.outgoing {
            let match_id = active.match_id;
            self.messages.receives.insert(id, (started, match_id));
            return;
        }
        let key = key_of(record, runtime);
        self.totals.add_message(key.receiver, record.len);
        if self.pairs_messages() {
            self.messages.sends.insert(id, (key, started.request));
            let end = self.end(&started, &started.plan.work.reads[0], record);
            self.outbox.push(&Event::Sent(key, end));
        }
    }

    fn match_receive(&mut self, id: u32, record: &Record, runtime: &Runtime) {
        let Some((started, match_id)) = self.messages.receives.remove(&id) else { return };
        let bytes = record.len.min(started.plan.work.writes[0].bytes());
        started.arrived.store(bytes, Relaxed);
        self.totals.add(started.function, Total { received: bytes as u64, ..Total::default() });
        if self.pairs_messages() {
            let match_id = match_id.unwrap_or_else(|| self.report_match(record, runtime));
            self.messages.receives.insert(id, (started, Some(match_id)));
        }
    }

    /// A message is matched by its probe, however late it is received.
    fn match_probe(&mut self, record: &Record, runtime: &Runtime) {
        let probes = self.thread(record.thread).stack.last().is_some_and(|active| {
            active.effect == Effect::MatchedProbe && active.plan.context == Some(record.envelope.context)
        });
        if probes && self.pairs_messages() {
            let match_id = self.report_match(record, runtime);
            self.thread(record.thread).stack.last_mut().expect("the thread is in a probe").match_id = Some(match_id);
        }
    }

    fn report_match(&mut self, record: &Record, runtime: &Runtime) -> u64 {
        self.messages.last_match_id += 1;
        self.outbox.push(&Event::Matched(key_of(record, runtime), self.messages.last_match_id));
        self.messages.last_match_id
    }

    fn collect_receive(&mut self, id: u32, record: &Record) {
        if let Some((started, Some(match_id))) = self.messages.receives.remove(&id) {
            let end = self.end(&started, &started.plan.work.writes[0], record);
            self.outbox.push(&Event::Received(match_id, end));
        }
    }

    fn end(&mut self, started: &Started, items: &Items, record: &Record) -> MessageEnd {
        let (thread, time) = (self.thread(record.thread).number, self.outbox.on_launchers_clock(record.time));
        MessageEnd {
            timestamp: Timestamp { function: started.plan.function, thread, time },
            bytes: record.len as u64,
            checked: self.modes.check.then(|| (items.signature(), started.plan.label.clone())),
        }
    }

    /// The launcher must know of a cancellation before the receiver can match a later message in its place.
    pub(super) fn before_cancelling(&mut self, request: u32, runtime: &mut Runtime) {
        let sends = &self.messages.sends;
        let persistent = || sends.values().find(|(_, persistent)| *persistent == Some(request));
        if let Some(&(key, _)) = sends.get(&request).or_else(persistent) {
            self.outbox.push(&Event::MayCancel(key));
            self.outbox.ask(runtime);
        }
    }
}

fn key_of(record: &Record, runtime: &Runtime) -> MatchKey {
    let (receiver, envelope) = (if record.outgoing { record.peer } else { runtime.me() }, record.envelope);
    MatchKey {
        receiver: runtime.processes.name(receiver),
        context: envelope.context.0,
        source: envelope.source,
        tag: envelope.tag,
    }
}
