//! Runs [`Consensus`] under seeded schedules. Messages between two processes keep their order and are otherwise late by
//! any time; a process that dies loses any tail of what it has sent to each other; everyone hears of an end at a time
//! of its own; and a process that has decided may exit.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashSet;

use super::consensus::{Consensus, Message, StepContext};
use super::vote::Vote;
use crate::group::Peer;

#[derive(Default)]
struct Process {
    consensus: Consensus,
    joined: bool,
    ended: bool,
    killed: bool,
    gone: FxHashSet<Peer>,
}

#[derive(Clone, Copy)]
enum Step {
    Join(usize),
    Deliver(usize, usize),
    /// The second hears that the first has ended.
    Report(usize, usize),
}

struct World {
    seed: u64,
    processes: Vec<Process>,
    wires: BTreeMap<(usize, usize), VecDeque<Vec<u64>>>,
}

impl World {
    fn below(&mut self, bound: usize) -> usize {
        self.seed = ferrule_sys::host::digest(&self.seed);
        (self.seed % bound as u64) as usize
    }

    fn possible_steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for (to, process) in self.processes.iter().enumerate().filter(|(_, process)| !process.ended) {
            steps.extend((!process.joined).then_some(Step::Join(to)));
            for (from, other) in self.processes.iter().enumerate() {
                steps.extend(self.wires.get(&(from, to)).and_then(VecDeque::front).map(|_| Step::Deliver(from, to)));
                let is_news = other.ended && !process.gone.contains(&Peer(from as u32));
                steps.extend(is_news.then_some(Step::Report(from, to)));
            }
        }
        steps
    }

    /// Returns the process that took it.
    fn take(&mut self, step: Step) -> usize {
        let (Step::Join(me) | Step::Deliver(_, me) | Step::Report(_, me)) = step;
        let (members, mut outbox) = ((0..self.processes.len() as u32).map(Peer).collect(), Vec::new());
        let process = &mut self.processes[me];
        if let Step::Report(from, _) = step {
            process.gone.insert(Peer(from as u32));
        }
        let around = &mut StepContext { me: Peer(me as u32), gone: &process.gone, outbox: &mut outbox };
        match step {
            Step::Join(_) => {
                process.joined = true;
                let failed = process.gone.iter().map(|peer| peer.0.into()).collect();
                process.consensus.join(members, Vote { flags: [!(1 << me), 0], failed, ..Vote::blank() }, around);
            }
            Step::Deliver(from, _) => {
                let words = self.wires.get_mut(&(from, me)).and_then(VecDeque::pop_front).unwrap();
                process.consensus.receive(Peer(from as u32), Message::decode(&words).unwrap(), around);
            }
            Step::Report(..) => process.consensus.advance(around),
        }
        for (to, message) in outbox {
            self.wires.entry((me, to.index())).or_default().push_back(message.encode());
        }
        me
    }

    fn kill(&mut self, victim: usize) {
        (self.processes[victim].ended, self.processes[victim].killed) = (true, true);
        for to in 0..self.processes.len() {
            let kept = self.below(3);
            self.wires.entry((victim, to)).or_default().truncate(kept);
        }
    }

    fn run(seed: u64) -> Self {
        let mut world = Self { seed, processes: Vec::new(), wires: BTreeMap::new() };
        let (size, calm) = (1 + world.below(7), 2 + world.below(20));
        world.processes.resize_with(size, Process::default);
        while let steps @ [_, ..] = &world.possible_steps()[..] {
            let step = steps[world.below(steps.len())];
            let actor = world.take(step);
            let coordinator = world.processes.iter().position(|process| !process.ended).unwrap();
            if world.below(if actor == coordinator { calm } else { 4 * calm }) == 0 {
                world.kill(actor);
            } else if world.processes[actor].consensus.decision().is_some() && world.below(3) == 0 {
                world.processes[actor].ended = true;
            }
        }
        world
    }
}

#[test]
fn all_who_decide_agree_and_every_survivor_decides() {
    let (mut dead_deciders, mut takeovers) = (0, 0);
    for seed in 0..20_000 {
        let processes = World::run(seed).processes;
        let decided = |process: &Process| process.consensus.decision().cloned();
        assert!(processes.iter().all(|process| process.killed || decided(process).is_some()), "seed {seed}: a hang");
        let Some(decision) = processes.iter().find_map(decided) else { continue };
        assert!(processes.iter().filter_map(decided).all(|other| other == decision), "seed {seed}: a disagreement");

        let uncounted: BTreeSet<_> =
            (0..processes.len() as u64).filter(|at| decision.flags[0] >> at & 1 != 0).collect();
        assert_eq!(uncounted, decision.failed, "seed {seed}: a vote counts unless its member is named as failed");
        assert!(decision.failed.iter().all(|at| processes[*at as usize].killed), "seed {seed}: a survivor is named");
        dead_deciders += processes.iter().filter(|process| process.killed && decided(process).is_some()).count();
        takeovers +=
            usize::from(processes[0].killed && decided(&processes[0]).is_none() && !decision.failed.contains(&0));
    }
    assert!(dead_deciders > 1000 && takeovers > 500, "too few hard cases: {dead_deciders} and {takeovers}");
}
