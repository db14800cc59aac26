//! Which members of a communicator share a host. Every member must come to the same view with no message, so it rests
//! only on what the launcher and the ranks' business cards say of the whole job, and on the settings of the job's first
//! rank.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ferrule_btl::Transport;
use ferrule_rte::{Peer, Policy, Runtime};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;
use rustc_hash::FxHashMap;

use crate::coll::steps::Subteam;
use crate::coll::tree::Tree;
use crate::group::Group;
use crate::process::abort;
use crate::{Error, Result};

tunable!(
    ENABLE,
    "coll_hosts_enable",
    Kind::Flag { default: true },
    "Whether collectives may follow the layout of hosts, to cross the network less. It must be the same on all ranks."
);

/// What is known of the job's hosts. It is `None` inside if collectives are to ignore them.
#[derive(Default)]
pub(in crate::coll) struct Placement(Option<Option<Arc<JobHosts>>>);

struct JobHosts {
    runtime: Runtime,
    /// The host of each rank, or nothing.
    hosts: OnceLock<Vec<u32>>,
}

/// A communicator's layout. It is worked out when it is first used, which is outside the locks, since the launcher may
/// have to be asked.
pub(in crate::coll) struct LazyLayout {
    job: Arc<JobHosts>,
    group: Group,
    rank: usize,
    layout: OnceLock<Option<Layout>>,
}

impl Placement {
    pub(in crate::coll) fn layout(&mut self, runtime: &Runtime, group: &Group, rank: usize) -> Option<Arc<LazyLayout>> {
        let job = self.0.get_or_insert_with(|| {
            let is_wanted =
                runtime.job.local_size != runtime.job.size && ENABLE.is_on() && Policy::current() == Policy::Abort;
            is_wanted.then(|| Arc::new(JobHosts { runtime: runtime.clone(), hosts: OnceLock::new() }))
        });
        Some(Arc::new(LazyLayout { job: job.clone()?, group: group.clone(), rank, layout: OnceLock::new() }))
    }
}

impl LazyLayout {
    /// `None` unless the group has several hosts, some of them shared, and is all of this job.
    pub(in crate::coll) fn get(&self) -> Option<&Layout> {
        // The other members cannot be told that this one has another view.
        let give_up = |error: Error| abort(1, &format!("a collective operation cannot go on: {}", error.message()));
        let layout = self.layout.get_or_init(|| {
            let hosts = self.job.hosts.get_or_init(|| hosts_to_use(&self.job.runtime).unwrap_or_else(give_up));
            let hosts: Option<Vec<_>> =
                self.group.peers().iter().map(|peer| hosts.get(peer.index()).copied()).collect();
            Layout::new(&hosts?, self.rank)
        });
        layout.as_ref()
    }
}

/// There is nothing to gain if ranks do not use shared memory.
fn hosts_to_use(runtime: &Runtime) -> Result<Vec<u32>> {
    let card = runtime.business_card(Peer(0)).map_err(|error| error!(Other, "{error}"))?;
    let uses_memory = card.get(Transport::SharedMemory.name()).is_some();
    Ok(if uses_memory { runtime.hosts()?.to_vec() } else { Vec::new() })
}

/// Hosts are numbered in the order of their first ranks, which lead them.
pub(in crate::coll) struct Layout {
    rank: usize,
    host_of: Vec<usize>,
    by_host: Vec<usize>,
    /// Where each rank is in `by_host`.
    places: Vec<usize>,
    /// Where each host begins in `by_host`, and then where the last ends.
    bounds: Vec<usize>,
    width: usize,
}

impl Layout {
    fn new(hosts: &[u32], rank: usize) -> Option<Self> {
        let mut numbers = FxHashMap::default();
        let number = |host| {
            let next = numbers.len();
            *numbers.entry(host).or_insert(next)
        };
        let (host_of, size): (Vec<_>, _) = (hosts.iter().map(number).collect(), hosts.len());
        let count = Some(numbers.len()).filter(|count| (2..size).contains(count))?;
        let (mut by_host, mut places) = (Vec::from_iter(0..size), vec![0; size]);
        by_host.sort_by_key(|&rank| host_of[rank]);
        by_host.iter().enumerate().for_each(|(place, &rank)| places[rank] = place);
        let bounds = (0..=count).map(|host| by_host.partition_point(|&rank| host_of[rank] < host)).collect();

        let tree = Tree::new(size);
        let on_one_host = |ranks: Range<usize>| host_of[ranks.clone()].iter().all(|host| *host == host_of[ranks.start]);
        let fits = |&width: &usize| (0..tree.leaves).step_by(width).all(|leaf| on_one_host(tree.ranks_of(leaf, width)));
        let widest = (0..tree.leaves.ilog2()).map(|power| 1 << power).take_while(fits).last();
        let width = widest.filter(|width| tree.leaves / width <= 2 * count).unwrap_or(tree.leaves);
        Some(Self { rank, host_of, by_host, places, bounds, width })
    }

    /// How many leaves are in the widest nodes of the reduction tree that all lie within hosts, if there are few such
    /// nodes for each host. Else it is all the leaves.
    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// Whether the lower levels of the reduction tree lie within hosts, and the upper ones between them.
    pub(in crate::coll) fn suits_tree(&self) -> bool {
        self.width < Tree::new(self.host_of.len()).leaves
    }

    pub(super) fn host_of(&self, rank: usize) -> usize {
        self.host_of[rank]
    }

    /// All ranks, host by host.
    pub(super) fn by_host(&self) -> &[usize] {
        &self.by_host
    }

    pub(super) fn place_of(&self, rank: usize) -> usize {
        self.places[rank]
    }

    fn members(&self, host: usize) -> &[usize] {
        &self.by_host[self.bounds[host]..self.bounds[host + 1]]
    }

    pub(super) fn hosts(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        (0..self.bounds.len() - 1).map(|host| self.members(host))
    }

    pub(in crate::coll) fn own_host(&self) -> &[usize] {
        self.members(self.host_of[self.rank])
    }

    pub(super) fn is_leader(&self) -> bool {
        self.own_host()[0] == self.rank
    }

    pub(in crate::coll) fn position_on_host(&self) -> usize {
        self.places[self.rank] - self.bounds[self.host_of[self.rank]]
    }

    pub(super) fn neighbours(&self) -> Subteam<impl Fn(usize) -> usize> {
        let members = self.own_host();
        Subteam { position: self.position_on_host(), size: members.len(), rank_at: |position| members[position] }
    }

    /// For a leader. `root` stands in for that of its host.
    pub(super) fn leaders(&self, root: usize) -> Subteam<impl Fn(usize) -> usize> {
        let rank_at = move |host| if host == self.host_of[root] { root } else { self.members(host)[0] };
        Subteam { position: self.host_of[self.rank], size: self.hosts().len(), rank_at }
    }

    /// The longest ranges of ranks that are each on one host.
    pub(in crate::coll) fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.host_of.chunk_by(usize::eq).scan(0, |end, run| {
            *end += run.len();
            Some(*end - run.len()..*end)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_host_or_a_host_for_each_rank_is_no_layout() {
        assert!(Layout::new(&[4, 4, 4], 0).is_none() && Layout::new(&[2, 0, 1], 0).is_none());
    }

    #[test]
    fn the_width_is_that_of_the_nodes_within_hosts() {
        let width = |hosts: &[u32]| Layout::new(hosts, 0).map(|layout| (layout.width(), layout.suits_tree()));
        assert_eq!(width(&[7, 7, 7, 7, 3, 3, 3, 3]), Some((4, true)));
        assert_eq!(width(&[0, 0, 1, 1, 2, 2]), Some((1, true)));
        assert_eq!(width(&[0, 1, 0, 1, 0, 1, 0, 1]), Some((8, false)));
        assert_eq!(width(&[0, 0, 0, 1, 1, 1]), Some((4, false)));
    }
}
