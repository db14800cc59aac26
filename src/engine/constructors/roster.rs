//! Groups as they travel between processes: a line for each member, with its name and, across jobs, its card.

use std::fmt::Write;

use ferrule_rte::{Card, ProcessName};

use crate::group::{Group, Peer};
use crate::{Engine, Result};

impl Engine {
    pub(crate) fn name_of(&mut self, peer: Peer) -> ProcessName {
        self.pml().router.runtime.processes.name(peer)
    }

    pub(crate) fn names(&mut self, group: &Group) -> Vec<ProcessName> {
        group.peers().iter().map(|peer| self.name_of(*peer)).collect()
    }

    /// The job that every member belongs to, if there is one.
    pub(crate) fn sole_job(&mut self, group: &Group) -> Option<u64> {
        let job = self.name_of(*group.peers().first()?).job;
        group.peers().iter().all(|peer| self.name_of(*peer).job == job).then_some(job)
    }

    /// One word, with no blank, `=` or `;`. A reader in the same job needs no card.
    pub(crate) fn introduce(&mut self, peer: Peer, with_card: bool) -> Result<String> {
        let ProcessName { job, rank } = self.name_of(peer);
        let card = if with_card { self.pml().router.runtime.card(peer)?.0 } else { String::new() };
        Ok(format!("{job:x}.{rank:x}.{card}"))
    }

    /// Learns the process that `introduce` described.
    pub(crate) fn meet(&mut self, introduction: &str) -> Option<Peer> {
        let mut fields = introduction.splitn(3, '.');
        let mut number = || u64::from_str_radix(fields.next()?, 16).ok();
        let (name, card) = (ProcessName { job: number()?, rank: number()? }, fields.next()?);
        let runtime = &mut self.pml().router.runtime;
        let peer = runtime.processes.intern(name);
        if name.job != runtime.job.id {
            // A port's name may hold only part of a card.
            if runtime.processes.card(peer).map_or(0, |known| known.0.len()) < card.len() {
                runtime.processes.set_card(peer, Card(card.to_owned()));
            }
        }
        Some(peer)
    }

    pub(crate) fn write_roster(&mut self, group: &Group, with_cards: bool) -> Result<String> {
        let mut roster = String::new();
        for peer in group.peers() {
            writeln!(roster, "{}", self.introduce(*peer, with_cards)?).expect("a string takes any text");
        }
        Ok(roster)
    }

    pub(crate) fn read_roster(&mut self, roster: &[u8]) -> Result<Vec<Peer>> {
        let peers: Option<_> = String::from_utf8_lossy(roster).lines().map(|line| self.meet(line)).collect();
        peers.ok_or_else(|| error!(Intern, "the other side's list of processes cannot be read"))
    }
}
