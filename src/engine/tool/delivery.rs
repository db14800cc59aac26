//! From the journal to the tools. Records are absorbed inside the engine, into the totals and a queue of callbacks.
//! One thread at a time runs that queue outside the engine, so callbacks keep their order and never nest.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::event::{DroppedFunction, EventFunction, FreeFunction, Instance};
use super::{Item, State, ToolHandle};
use crate::{Engine, hooks, with};

/// Events pile up while a callback itself communicates or dawdles. Past this many they are dropped.
const MOST_WAITING: usize = 1 << 16;

/// A copy of whether the journal is open, which spares an idle process a visit to the engine.
static LISTENING: AtomicBool = AtomicBool::new(false);

enum Call {
    Event(EventFunction, Instance),
    Dropped(DroppedFunction, u64, usize),
    Free(FreeFunction),
}

#[derive(Default)]
pub(super) struct Queue {
    /// The registrations that have lost events since the queue was last empty.
    overrun: Vec<ToolHandle>,
    waiting: VecDeque<(ToolHandle, Call)>,
    running: bool,
}

impl Engine {
    /// Keeps the journal open exactly while a counter is started, an event has a callback, or calls are observed.
    pub(crate) fn refresh_journal(&mut self) {
        self.absorb_records();
        let open = self.tool.counting > 0 || hooks::has_observer(self) || !self.tool.listeners.is_empty();
        LISTENING.store(open, Relaxed);
        self.main.each_pml(|pml| pml.keep_journal(open));
    }

    pub(crate) fn absorb_records(&mut self) {
        let mut records = Vec::new();
        self.main.each_pml(|pml| {
            for record in pml.take_records() {
                self.tool.totals.count(record.event, record.len, || pml.router.transport(record.peer));
                records.push(record);
            }
        });
        for record in records {
            hooks::record_taken(self, &record);
            let (tool, context) = (&mut self.tool, record.envelope.context);
            let keys = tool.listeners.range((context, 0)..=(context, u32::MAX)).map(|(_, key)| *key);
            for key in keys.collect::<SmallVec<[_; 16]>>() {
                tool.raise(ToolHandle(key), &record);
            }
        }
    }
}

impl State {
    fn raise(&mut self, handle: ToolHandle, record: &ferrule_pml::Record) {
        let is_full = self.delivery.running && self.delivery.waiting.len() >= MOST_WAITING;
        let Ok(registration) = self.registration(handle) else { return };
        let (Some(instance), Some(callback)) = (registration.instance(record), registration.callback()) else { return };
        if is_full {
            registration.dropped += 1;
            if registration.dropped == 1 {
                self.delivery.overrun.push(handle);
            }
        } else {
            let call = Call::Event(callback.function.clone(), instance);
            self.report_dropped(handle);
            self.delivery.waiting.push_back((handle, call));
        }
    }

    /// Queues word of the events that were dropped since the registration's last one.
    fn report_dropped(&mut self, handle: ToolHandle) {
        let Ok(registration) = self.registration(handle) else { return };
        let count = std::mem::take(&mut registration.dropped);
        if let Some(handler) = registration.on_dropped.as_ref().filter(|_| count > 0).cloned() {
            let user_data = registration.callback().map_or(0, |callback| callback.user_data);
            self.delivery.waiting.push_back((handle, Call::Dropped(handler, count, user_data)));
        }
    }

    /// Ends a registration, behind all that is queued for it.
    pub(super) fn retire(&mut self, handle: ToolHandle, on_free: Option<FreeFunction>) {
        self.report_dropped(handle);
        self.items.remove(handle.0);
        self.delivery.waiting.extend(on_free.map(|function| (handle, Call::Free(function))));
    }

    fn next_call(&mut self) -> Option<(ToolHandle, Call)> {
        if self.delivery.waiting.is_empty() {
            for handle in std::mem::take(&mut self.delivery.overrun) {
                self.report_dropped(handle);
            }
        }
        self.delivery.waiting.pop_front()
    }
}

/// Takes the records of the PML's journal, and runs the callbacks for them. Runs outside the engine.
#[inline(always)]
pub(crate) fn deliver_events() {
    if LISTENING.load(Relaxed) {
        run_callbacks();
    }
}

/// The right to run one callback, with the handle of its instance. It is given up even if the callback unwinds.
struct Turn(ToolHandle);

impl Drop for Turn {
    fn drop(&mut self) {
        with(|engine| {
            engine.tool.items.remove(self.0.0);
            engine.tool.delivery.running = false;
        });
    }
}

/// Empties the queue, unless a callback is running: its caller then does that.
#[cold]
pub(super) fn run_callbacks() {
    let take_turn = |engine: &mut Engine| {
        engine.absorb_records();
        let tool = &mut engine.tool;
        let (registration, call) = if tool.delivery.running { None } else { tool.next_call() }?;
        tool.delivery.running = true;
        let instance =
            if let Call::Event(_, instance) = call { tool.add(Item::Instance(instance)) } else { ToolHandle::NULL };
        Some((registration, call, Turn(instance)))
    };
    while let Some((registration, call, turn)) = with(take_turn) {
        match call {
            Call::Event(function, _) => function(registration, turn.0),
            Call::Dropped(function, count, user_data) => function(registration, count, user_data),
            Call::Free(function) => function(registration),
        }
    }
}
