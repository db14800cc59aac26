//! Groups as they travel between jobs: a line for each member, with its name and its business card.

use std::fmt::Write;

use ferrule_rte::{BusinessCard, ProcessName};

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

    /// One word, with no blank, `=` or `;`.
    pub(crate) fn encode_process(&mut self, peer: Peer) -> Result<String> {
        let ProcessName { job, rank } = self.name_of(peer);
        let card = self.pml().router.runtime.business_card(peer)?.0;
        Ok(format!("{job:x}.{rank:x}.{card}"))
    }

    /// Registers the process that `encode_process` described.
    pub(crate) fn decode_process(&mut self, encoded: &str) -> Option<Peer> {
        let mut fields = encoded.splitn(3, '.');
        let mut number = || u64::from_str_radix(fields.next()?, 16).ok();
        let (name, card) = (ProcessName { job: number()?, rank: number()? }, fields.next()?);
        let runtime = &mut self.pml().router.runtime;
        let peer = runtime.processes.intern(name);
        if name.job != runtime.job.id {
            // A port's name may hold only part of a business card.
            if runtime.processes.business_card(peer).map_or(0, |known| known.0.len()) < card.len() {
                runtime.processes.set_business_card(peer, BusinessCard(card.to_owned()));
            }
        }
        Some(peer)
    }

    pub(crate) fn write_member_list(&mut self, group: &Group) -> Result<String> {
        let mut member_list = String::new();
        for peer in group.peers() {
            writeln!(member_list, "{}", self.encode_process(*peer)?).expect("a string takes any text");
        }
        Ok(member_list)
    }

    pub(crate) fn read_member_list(&mut self, member_list: &[u8]) -> Result<Vec<Peer>> {
        let peers: Option<_> =
            String::from_utf8_lossy(member_list).lines().map(|line| self.decode_process(line)).collect();
        peers.ok_or_else(|| error!(Intern, "the other side's list of processes cannot be read"))
    }
}
