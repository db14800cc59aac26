//! Describes each collective call to the launcher, which compares the members' descriptions.
//!
//! The first blocking calls of each function then wait for the verdict, so that a wrong one does no harm. They wait only
//! for so long, since many programs count on a root that runs ahead. Waiting or not, a disagreement is found when the
//! second side comes.

use std::time::{Duration, Instant};

use ferrule_datatype::Operation;
use rustc_hash::FxHashMap;

use super::event::{Blocks, CommName, Event, Turn, Typed};
use super::work::{Items, Terms};
use super::{Observer, process_of};
use crate::coll::op;
use crate::comm::Channel;
use crate::group::Group;
use crate::handle::{CommHandle, OpHandle};
use crate::{Engine, wait, with};

/// Waiting costs many times what a short collective does.
const CALLS_THAT_WAIT: u64 = 100;
const PATIENCE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Sequences {
    by_comm: FxHashMap<CommHandle, Sequence>,
    calls: FxHashMap<&'static str, u64>,
}

/// This member's collectives on one communicator.
struct Sequence {
    name: CommName,
    side: Option<bool>,
    spans_jobs: bool,
    turns: u64,
    is_abandoned: bool,
    /// Its patience ran out, and it has not come last to a collective since.
    runs_ahead: bool,
}

impl Sequences {
    pub(super) fn forget(&mut self, comm: CommHandle) {
        self.by_comm.remove(&comm);
    }

    fn of(&mut self, handle: CommHandle, engine: &Engine) -> Option<&mut Sequence> {
        let (comm, runtime) = (engine.comm(handle).ok()?, &engine.pml.as_ref()?.router.runtime);
        Some(self.by_comm.entry(handle).or_insert_with(|| {
            let first = |group: &Group| process_of(runtime, group.peers()[0]);
            let (own, leader) = (first(comm.group()), first(comm.group()).min(first(&comm.targets)));
            let mut members = comm.group().peers().iter().chain(comm.targets.peers());
            Sequence {
                name: CommName { context: comm.context(Channel::PointToPoint).0, leader },
                side: comm.remote_group().map(|_| own == leader),
                spans_jobs: members.any(|peer| peer.0 >= runtime.job.size),
                turns: 0,
                is_abandoned: false,
                runs_ahead: false,
            }
        }))
    }
}

impl Observer {
    pub(super) fn abandon(&mut self, comm: CommHandle, engine: &Engine) {
        if let Some(sequence) = self.sequences.of(comm, engine).filter(|sequence| !sequence.is_abandoned) {
            sequence.is_abandoned = true;
            self.outbox.push(&Event::Abandoned(sequence.name));
        }
    }

    fn take_turn(&mut self, handle: CommHandle, engine: &Engine, call: &str, terms: &Terms, op: Option<String>) {
        let (Ok(comm), Some(sequence)) = (engine.comm(handle), self.sequences.of(handle, engine)) else { return };
        if sequence.is_abandoned {
            return;
        }
        sequence.turns += 1;
        self.outbox.push(&Event::Collective(Box::new(Turn {
            comm: sequence.name,
            label: engine.comm_label(handle),
            number: sequence.turns,
            members: comm.group().size() + comm.remote_group().map_or(0, Group::size),
            spans_jobs: sequence.spans_jobs,
            side: sequence.side,
            rank: comm.rank,
            call: call.trim_end_matches("_c").into(),
            root: terms.root,
            op,
            gives: signatures(&terms.gives),
            takes: signatures(&terms.takes),
        })));
    }

    /// Asks whether this member's last collective on `comm` is open, and says whether to go on waiting for it.
    fn must_wait(&mut self, comm: CommHandle, engine: &mut Engine, is_patient: bool) -> bool {
        let Some(sequence) = self.sequences.by_comm.get_mut(&comm).filter(|it| !it.is_abandoned) else { return false };
        self.outbox.push(&Event::Asked(sequence.name, sequence.turns));
        let reply = self.outbox.ask(&mut engine.pml().router.runtime);
        let is_open = reply.is_some_and(|reply| reply.get("open") == Some("1"));
        sequence.runs_ahead = is_open && (sequence.runs_ahead || !is_patient);
        is_open && !sequence.runs_ahead
    }
}

impl Engine {
    pub(super) fn comm_label(&self, comm: CommHandle) -> String {
        self.label(comm, "an unnamed communicator")
    }
}

fn signatures(blocks: &Blocks<Items>) -> Blocks<Typed> {
    match blocks {
        Blocks::Same(items) => Blocks::Same(items.typed()),
        Blocks::Listed(blocks) => {
            let mut blocks: Vec<_> = blocks.iter().map(|(rank, items)| (*rank, items.typed())).collect();
            blocks.sort_by_key(|(rank, _)| *rank);
            Blocks::Listed(blocks)
        }
    }
}

/// The program's functions cannot be compared between processes.
fn op_name(handle: OpHandle) -> Option<String> {
    let own = |commutes| if commutes { "a commutative user function" } else { "a noncommutative user function" };
    Operation::from_code(handle.0).map(Operation::name).or_else(|| op::commutes(handle).ok().map(own)).map(Into::into)
}

/// Runs outside the engine, before the call.
pub(super) fn announce(comm: CommHandle, call: &'static str, terms: &Terms, is_blocking: bool) {
    let op = terms.op.and_then(op_name);
    let tell = |observer: &mut Observer, engine: &mut Engine| {
        observer.take_turn(comm, engine, call, terms, op);
        *observer.sequences.calls.entry(call).and_modify(|calls| *calls += 1).or_insert(1) <= CALLS_THAT_WAIT
    };
    match with(|engine| engine.observing(tell)) {
        Some(true) if is_blocking => await_verdict(comm),
        // The launcher must hear of this side before its messages can make another rank fail.
        Some(true) => with(super::flush),
        _ => {}
    }
}

fn await_verdict(comm: CommHandle) {
    let (start, mut next_question) = (Instant::now(), Duration::ZERO);
    loop {
        let waited = start.elapsed();
        if waited >= next_question {
            let ask =
                |observer: &mut Observer, engine: &mut Engine| observer.must_wait(comm, engine, waited < PATIENCE);
            if with(|engine| engine.observing(ask)) != Some(true) {
                return;
            }
            next_question = waited + waited / 4;
        }
        // The others may need this process in order to get here.
        let before = with(|engine| engine.pml().activity());
        wait::poll();
        if with(|engine| engine.pml().activity()) == before {
            std::thread::sleep((waited / 8).clamp(PAUSE, LONGEST_PAUSE));
        }
    }
}
