//! Which processes share a host. The launcher's word counts first, since a container looks like a host of its own from
//! inside. Where the launcher says nothing, the ranks' business cards tell.

use ferrule_sys::host;
use rustc_hash::FxHashMap;

use crate::{BusinessCard, Peer, Result, Runtime};

/// The fields of a business card: the host's identity, and the first rank on it if the launcher says.
const IDENTITY: &str = "host";
const FIRST_RANK: &str = "on";

impl BusinessCard {
    pub fn host(&self) -> Option<u64> {
        u64::from_str_radix(self.get(IDENTITY)?, 16).ok()
    }

    fn first_on_host(&self) -> Option<u32> {
        self.get(FIRST_RANK)?.parse().ok()
    }
}

impl Runtime {
    pub fn describe_host(&self, card: &mut BusinessCard) {
        card.add(IDENTITY, &format!("{:x}", host::identity()));
        self.job.first_on_host.inspect(|first| card.add(FIRST_RANK, &first.to_string()));
    }

    /// Whether the launcher has started `peer` in this job and on this host.
    pub fn is_launched_beside(&self, peer: Peer) -> Result<bool> {
        let (is_of_job, first) = (self.processes.name(peer).job == self.job.id, self.job.first_on_host);
        Ok(is_of_job && first.is_some() && self.business_card(peer)?.first_on_host() == first)
    }

    pub fn is_on_this_host(&self, peer: Peer) -> Result<bool> {
        let (ours, theirs) = (self.business_card(self.me())?.host(), self.business_card(peer)?.host());
        Ok(theirs == ours || theirs == Some(host::identity()) || self.is_launched_beside(peer)?)
    }

    /// A number for the host of each rank of the job. Every rank gets the same answer.
    pub fn hosts(&self) -> Result<&[u32]> {
        if let Some(hosts) = self.hosts.get() {
            return Ok(hosts);
        }
        let hosts = self.launcher.client.hosts(self.job.size).map_or_else(|| self.hosts_from_business_cards(), Ok)?;
        Ok(self.hosts.get_or_init(|| hosts))
    }

    /// The business cards are not kept, since most are never needed again.
    fn hosts_from_business_cards(&self) -> Result<Vec<u32>> {
        log::debug!("learning the layout from the ranks' business cards");
        let mut first_ranks = FxHashMap::default();
        let host_of = |rank| {
            let card = self.launcher.client.lookup(rank)?;
            Ok(*first_ranks.entry(card.first_on_host().ok_or(card.host())).or_insert(rank))
        };
        (0..self.job.size).map(host_of).collect()
    }

    /// Once the business cards have been exchanged.
    pub(crate) fn count_ranks_on_host(&mut self) -> Result<()> {
        if self.job.first_on_host.is_none() {
            let rank = self.job.rank as usize;
            let hosts = self.hosts()?;
            self.job.local_size = hosts.iter().filter(|host| **host == hosts[rank]).count() as u32;
        }
        Ok(())
    }
}
