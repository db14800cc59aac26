//! What the observer does as a call begins and ends.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ferrule_pml::Context;
use ferrule_protocol::observe::{Event, Timestamp, Total};
use ferrule_sys::lock::current_thread;
use ferrule_sys::{clock, memcheck};

use super::work::{Call, Effect, Items, Outcome, Transfer, Work};
use super::{Observer, collectives};
use crate::comm::Subcontext;
use crate::handle::{CommHandle, Kind};
use crate::process::ThreadLevel;
use crate::{Engine, with};

/// A call's work. It copies what it needs of the communicator, which may be freed before the work ends.
pub(super) struct Plan {
    pub(super) function: u16,
    pub(super) work: Work,
    /// The context of its messages. `None` for a matched receive, which has no communicator.
    pub(super) context: Option<Context>,
    pub(super) label: String,
}

/// One run of a plan.
#[derive(Clone)]
pub(super) struct Started {
    pub(super) plan: Arc<Plan>,
    /// The function that started it, which is not the plan's if that is persistent.
    pub(super) function: u16,
    pub(super) request: Option<u32>,
    /// How many bytes of each buffer that it writes are filled.
    pub(super) arrived: Arc<AtomicUsize>,
}

impl Started {
    fn new(plan: Arc<Plan>, function: u16, request: Option<u32>) -> Self {
        let arrived = if matches!(plan.work.transfer, Transfer::Messages) { 0 } else { usize::MAX };
        Self { plan, function, request, arrived: Arc::new(arrived.into()) }
    }

    pub(super) fn arrived(&self) -> usize {
        self.arrived.load(Relaxed)
    }
}

/// A call that is under way. Callbacks make them nest.
pub(super) struct ActiveCall {
    pub(super) plan: Arc<Plan>,
    pub(super) effect: Effect,
    comm: Option<CommHandle>,
    given: Vec<u32>,
    began: u64,
    /// The time spent in nested calls.
    nested: u64,
    is_muted: bool,
    started: Vec<Started>,
    pub(super) to_send: VecDeque<Started>,
    pub(super) to_receive: VecDeque<Started>,
    /// Identifies the message that it has probed, or is to receive.
    pub(super) match_id: Option<u64>,
}

/// A call that has begun. Dropping it, as an exception from a callback does, ends it as a failure.
pub struct CallGuard {
    depth: Option<usize>,
    pub outcome: Outcome,
}

/// `began` is the call's start time, if that was before the observer started.
pub fn enter(call: Call, began: Option<u64>) -> CallGuard {
    let (name, base_name, comm, effect) = (call.name, call.base_name, call.comm, call.effect);
    let entered = with(|engine| engine.observing(|observer, engine| observer.enter(call, began, engine)));
    if let (Some((_, Some(plan))), Some(comm)) = (&entered, comm)
        && let Transfer::Collective(collective) = &plan.work.transfer
    {
        collectives::report(comm, name, base_name, collective, effect == Effect::Blocking);
    }
    CallGuard { depth: entered.map(|(depth, _)| depth), outcome: Outcome::default() }
}

impl Drop for CallGuard {
    fn drop(&mut self) {
        if let Some(depth) = self.depth {
            with(|engine| engine.observing(|observer, engine| observer.leave(depth, &self.outcome, engine)));
        }
    }
}

fn bytes_in(buffers: &[Items]) -> u64 {
    buffers.iter().fold(0, |sum, items| sum.saturating_add(items.bytes() as u64))
}

impl Observer {
    /// Returns the call's depth, and its plan if that is to be checked.
    fn enter(&mut self, call: Call, began: Option<u64>, engine: &mut Engine) -> (usize, Option<Arc<Plan>>) {
        let function = self.totals.number_of(&call, &mut self.outbox);
        let Call { effect, comm, work, given, .. } = call;
        let context = comm.and_then(|comm| engine.comm(comm).ok()).map(|comm| comm.context(Subcontext::PointToPoint));
        let label = comm.filter(|_| self.modes.check).map(|comm| engine.comm_label(comm)).unwrap_or_default();
        let plan = Arc::new(Plan { function, work, context, label });
        let restart =
            |request: &u32| Some(Started::new(self.persistent.get(request)?.clone(), function, Some(*request)));
        let started = match effect {
            Effect::Start => given.iter().filter_map(restart).collect(),
            Effect::Persistent => Vec::new(),
            _ if plan.work.reads.is_empty() && plan.work.writes.is_empty() => Vec::new(),
            _ => vec![Started::new(plan.clone(), function, None)],
        };
        if let (Effect::Cancel, &[request]) = (effect, &given[..]) {
            self.before_cancelling(request, &mut engine.pml().router.runtime);
        }
        let messages = |buffers: fn(&Work) -> &[Items]| {
            let has_one = |work: &Work| matches!(work.transfer, Transfer::Messages) && !buffers(work).is_empty();
            started.iter().filter(|started| has_one(&started.plan.work)).cloned().collect()
        };
        let active = ActiveCall {
            plan: plan.clone(),
            effect,
            comm,
            match_id: given.first().and_then(|message| self.messages.probed.get(message)).copied(),
            given,
            nested: 0,
            is_muted: self.modes.memcheck && self.check_memory(&started, engine),
            to_send: messages(|work| &work.reads),
            to_receive: messages(|work| &work.writes),
            started,
            began: began.unwrap_or_else(clock::nanoseconds),
        };
        self.mark(Event::Entered, function, active.began);
        let stack = &mut self.thread(current_thread()).stack;
        stack.push(active);
        (stack.len() - 1, self.modes.check.then_some(plan))
    }

    /// Returns whether it has muted memcheck for the call.
    fn check_memory(&mut self, started: &[Started], engine: &Engine) -> bool {
        started.iter().for_each(|started| self.buffers.check(&started.plan.work));
        // Another thread may post a receive while this one is making progress.
        let must_mute = self.buffers.need_muting() || matches!(engine.thread_level(), Ok(ThreadLevel::Multiple));
        if must_mute {
            memcheck::mute(true);
        }
        must_mute
    }

    fn mark(&mut self, event: fn(Timestamp) -> Event, function: u16, time: u64) {
        if self.modes.trace {
            let (thread, time) = (self.thread(current_thread()).number, self.outbox.on_launchers_clock(time));
            self.outbox.push(&event(Timestamp { function, thread, time }));
        }
    }

    fn leave(&mut self, depth: usize, outcome: &Outcome, engine: &mut Engine) {
        let now = clock::nanoseconds();
        // There are deeper calls if a callback has left them with `longjmp`.
        while let stack = &mut self.thread(current_thread()).stack
            && stack.len() > depth
            && let Some(active) = stack.pop()
        {
            let (function, time, is_own) = (active.plan.function, now - active.began, stack.len() == depth);
            stack.last_mut().into_iter().for_each(|outer| outer.nested += time);
            self.totals.add(function, Total { count: 1, time: time.saturating_sub(active.nested), ..Total::default() });
            self.mark(Event::Left, function, now);
            if active.is_muted {
                memcheck::mute(false);
            }
            if is_own {
                self.count_elapsed(active.began, now, engine);
                self.track_handles(&active, outcome, engine);
                self.account_for_work(active, outcome);
            }
        }
        self.flush_if_due(now, engine);
    }

    fn track_handles(&mut self, active: &ActiveCall, outcome: &Outcome, engine: &mut Engine) {
        for &request in &active.given {
            let has_ended = |engine: &mut Engine| match active.effect {
                Effect::Inspect => !engine.is_pending_request(request),
                _ => engine.is_inactive_request(request),
            };
            if self.buffers.covers(request) && has_ended(engine) {
                self.buffers.release(request);
            }
        }
        for &handle in &outcome.freed {
            self.buffers.release(handle);
            self.handles.remove(handle);
            self.persistent.remove(&handle);
            self.messages.probed.remove(&handle);
            self.sequences.forget(CommHandle(handle));
        }
        for &handle in &outcome.made {
            if self.modes.check {
                self.handles.add(handle, active.plan.function);
            }
            match (active.effect, active.match_id) {
                (Effect::Persistent, _) => drop(self.persistent.insert(handle, active.plan.clone())),
                (Effect::MatchedProbe, Some(match_id)) => drop(self.messages.probed.insert(handle, match_id)),
                _ => {}
            }
        }
        let is_broken = !outcome.succeeded || active.effect == Effect::Revoke;
        if let Some(comm) = active.comm.filter(|_| self.modes.check && is_broken) {
            self.abandon(comm, engine);
        }
    }

    fn account_for_work(&mut self, active: ActiveCall, outcome: &Outcome) {
        let made = outcome.made.iter().copied().find(|&handle| Kind::Request.covers(handle));
        for mut started in active.started {
            let work = &started.plan.work;
            // The bytes of a message count when it is matched, and a truncated one has still arrived.
            let is_message = matches!(work.transfer, Transfer::Messages);
            if outcome.succeeded {
                let (sent, received) = (bytes_in(&work.reads), if is_message { 0 } else { bytes_in(&work.writes) });
                self.totals.add(started.function, Total { sent, received, ..Total::default() });
            }
            if self.modes.memcheck && (outcome.succeeded || is_message) {
                started.request = started.request.or(made).filter(|_| outcome.succeeded);
                self.buffers.watch(started);
            }
        }
    }
}
