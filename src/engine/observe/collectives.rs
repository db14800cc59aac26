//! Describes each collective call to the launcher, which compares the members' descriptions.
//!
//! The first blocking calls of each function then wait for the result, so that a wrong call does no harm. The wait has
//! a time limit, since many programs rely on a root that returns before the others call. Either way, the launcher finds
//! a mismatch as soon as it has both descriptions.

use std::time::{Duration, Instant};

use ferrule_datatype::Operation;
use ferrule_protocol::observe::{Blocks, CollectiveCall, CommName, Event, Signature};
use rustc_hash::FxHashMap;

use super::Observer;
use super::work::{Collective, Items};
use crate::coll::op;
use crate::comm::Subcontext;
use crate::group::Group;
use crate::handle::{CommHandle, OpHandle};
use crate::{Engine, wait, with};

/// Waiting costs many times what a short collective does.
const CALLS_THAT_WAIT: u64 = 100;
const TIMEOUT: Duration = Duration::from_secs(1);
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
    count: u64,
    is_abandoned: bool,
    /// A wait has timed out, and this member has not been the last to call a collective since.
    runs_ahead: bool,
}

impl Sequences {
    pub(super) fn forget(&mut self, comm: CommHandle) {
        self.by_comm.remove(&comm);
    }

    fn of(&mut self, handle: CommHandle, engine: &Engine) -> Option<&mut Sequence> {
        let (comm, runtime) = (engine.comm(handle).ok()?, &engine.main.pml.as_ref()?.router.runtime);
        Some(self.by_comm.entry(handle).or_insert_with(|| {
            let first = |group: &Group| runtime.processes.name(group.peers()[0]);
            let (own, leader) = (first(comm.group()), first(comm.group()).min(first(&comm.targets)));
            let mut members = comm.group().peers().iter().chain(comm.targets.peers());
            Sequence {
                name: CommName { context: comm.context(Subcontext::PointToPoint).0, leader },
                side: comm.remote_group().map(|_| own == leader),
                spans_jobs: members.any(|peer| peer.0 >= runtime.job.size),
                count: 0,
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

    fn describe_collective(
        &mut self,
        handle: CommHandle,
        engine: &Engine,
        name: &str,
        collective: &Collective,
        op: Option<String>,
    ) {
        let (Ok(comm), Some(sequence)) = (engine.comm(handle), self.sequences.of(handle, engine)) else { return };
        if sequence.is_abandoned {
            return;
        }
        sequence.count += 1;
        self.outbox.push(&Event::Collective(Box::new(CollectiveCall {
            comm: sequence.name,
            label: engine.comm_label(handle),
            number: sequence.count,
            members: comm.group().size() + comm.remote_group().map_or(0, Group::size),
            spans_jobs: sequence.spans_jobs,
            side: sequence.side,
            rank: comm.rank,
            function: name.into(),
            root: collective.root,
            op,
            sends: signatures(&collective.sends),
            receives: signatures(&collective.receives),
        })));
    }

    /// Asks whether this member's last collective on `comm` is open, and returns whether to go on waiting for it.
    fn must_wait(&mut self, comm: CommHandle, engine: &mut Engine, has_time: bool) -> bool {
        let Some(sequence) = self.sequences.by_comm.get_mut(&comm).filter(|it| !it.is_abandoned) else { return false };
        self.outbox.push(&Event::Asked(sequence.name, sequence.count));
        let reply = self.outbox.ask(&mut engine.pml().router.runtime);
        let is_open = reply.is_some_and(|reply| reply.get("open") == Some("1"));
        sequence.runs_ahead = is_open && (sequence.runs_ahead || !has_time);
        is_open && !sequence.runs_ahead
    }
}

impl Engine {
    pub(super) fn comm_label(&self, comm: CommHandle) -> String {
        self.label(comm, "an unnamed communicator")
    }
}

fn signatures(blocks: &Blocks<Items>) -> Blocks<Signature> {
    match blocks {
        Blocks::Same(items) => Blocks::Same(items.signature()),
        Blocks::Listed(blocks) => {
            let mut blocks: Vec<_> = blocks.iter().map(|(rank, items)| (*rank, items.signature())).collect();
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
pub(super) fn report(
    comm: CommHandle,
    name: &'static str,
    base_name: &str,
    collective: &Collective,
    is_blocking: bool,
) {
    let op = collective.op.and_then(op_name);
    let describe = |observer: &mut Observer, engine: &mut Engine| {
        observer.describe_collective(comm, engine, base_name, collective, op);
        *observer.sequences.calls.entry(name).and_modify(|calls| *calls += 1).or_insert(1) <= CALLS_THAT_WAIT
    };
    match with(|engine| engine.observing(describe)) {
        Some(true) if is_blocking => await_result(comm),
        // The launcher must get this description before its messages can make another rank fail.
        Some(true) => with(super::flush),
        _ => {}
    }
}

fn await_result(comm: CommHandle) {
    let (start, mut next_question) = (Instant::now(), Duration::ZERO);
    loop {
        let waited = start.elapsed();
        if waited >= next_question {
            let ask = |observer: &mut Observer, engine: &mut Engine| observer.must_wait(comm, engine, waited < TIMEOUT);
            if with(|engine| engine.observing(ask)) != Some(true) {
                return;
            }
            next_question = waited + waited / 4;
        }
        // The other members may need this process to make progress before they can call.
        let before = with(|engine| engine.pml().activity());
        wait::poll();
        if with(|engine| engine.pml().activity()) == before {
            std::thread::sleep((waited / 8).clamp(PAUSE, LONGEST_PAUSE));
        }
    }
}
