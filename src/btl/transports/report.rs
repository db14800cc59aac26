//! What a rank says of its transports when asked: who it sent to through which, and what each NIC carried.

use ferrule_rte::Peer;
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use super::Transports;
use crate::Transport;

tunable!(
    WANTED,
    "btl_report",
    Kind::Flag { default: false },
    "Whether each rank says at its end which transport it used for each peer. `mpiexec --report` sets this."
);

impl Transports {
    pub(crate) fn routes_to_report(&self) -> Vec<(Peer, Transport)> {
        let is_used = |peer: &Peer| *peer == self.me || self.sm.is_connected(*peer) || self.route(*peer).is_some();
        let peers = (0..if WANTED.is_on() { self.runtime.processes.count() } else { 0 }).map(Peer).filter(is_used);
        peers.map(|peer| (self.runtime.processes.rank_of(peer), self.transport(peer))).collect()
    }

    /// The lines to show the user, if any were asked for. `used` are the routes of other channels, and `last` ends the report.
    pub(crate) fn report(&self, mut used: Vec<(Peer, Transport)>, last: Option<String>) -> Vec<String> {
        if !WANTED.is_on() {
            return Vec::new();
        }
        used.extend(self.routes_to_report());
        used.sort_by_key(|(peer, transport)| (*peer, *transport as u8));
        used.dedup();
        let mut lines: Vec<_> = routes(used, self.runtime.job.size).collect();
        self.each_network(|network| {
            lines.extend(network.report().into_iter().map(|line| format!("{}: {line}", network.transport().name())));
        });
        lines.into_iter().chain(self.finder.missing.iter().cloned()).chain(last).collect()
    }
}

/// `routes` are in order of peer, and the peers below `job_size` are this job's ranks.
fn routes(routes: Vec<(Peer, Transport)>, job_size: u32) -> impl Iterator<Item = String> {
    Transport::ALL.into_iter().filter_map(move |transport| {
        let peers = routes.iter().filter(|(_, used)| *used == transport).map(|(peer, _)| peer.0);
        let (ranks, foreign): (Vec<_>, Vec<_>) = peers.partition(|peer| *peer < job_size);
        let spans = ranks.chunk_by(|rank, next| rank + 1 == *next).map(|span| match span {
            [first, .., last] => format!("{first}-{last}"),
            _ => span[0].to_string(),
        });
        let foreign = (!foreign.is_empty()).then(|| format!("{} of other jobs", foreign.len()));
        let listed: Vec<_> = spans.chain(foreign).collect();
        (!listed.is_empty()).then(|| format!("{} to ranks {}", transport.name(), listed.join(",")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_ranks_are_folded() {
        let used = [
            (1, Transport::SharedMemory),
            (2, Transport::Tcp),
            (3, Transport::Tcp),
            (5, Transport::Tcp),
            (8, Transport::Tcp),
        ];
        let lines: Vec<_> = routes(used.map(|(peer, transport)| (Peer(peer), transport)).into(), 8).collect();
        assert_eq!(lines, ["sm to ranks 1", "tcp to ranks 2-3,5,1 of other jobs"]);
    }
}
