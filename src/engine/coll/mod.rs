//! Collectives. Each is one `async fn` over a [`Team`] and one algorithm in [shared memory](sm), and all three forms,
//! blocking, nonblocking and persistent, run those.
//!
//! Members that disagree on a length get an error and never hang, because who sends to whom does not depend on lengths
//! until the members have compared them: see [`steps`].

mod allgather;
mod allreduce;
mod alltoall;
mod blocks;
mod broadcast;
mod family;
mod form;
mod gather;
mod held;
mod hosts;
mod neighbours;
pub mod op;
pub(crate) mod outcome;
mod persistent;
mod place;
mod reduce;
mod reduce_scatter;
mod reducer;
mod scan;
mod scratch;
pub mod share;
mod sm;
mod steps;
mod team;
mod tree;

pub use self::allgather::Allgather;
pub use self::allreduce::Allreduce;
pub use self::alltoall::Alltoall;
pub use self::blocks::{Blocks, refuse_alias};
pub use self::broadcast::{Barrier, Broadcast, barrier, broadcast};
pub use self::family::Family;
pub use self::form::{Collective, start, start_plain};
pub use self::gather::{Direction, Rooted};
pub use self::held::{Held, Lifetime};
pub use self::neighbours::{NeighbourExchange, topology_of};
pub use self::persistent::persistent;
pub use self::place::{Place, Role};
pub use self::reduce::{Reduce, Reduction};
pub use self::reduce_scatter::ReduceScatter;
pub use self::reducer::{Reducer, reduce_local};
pub use self::scan::Scan;
pub(crate) use self::steps::doublings;
pub use self::team::Team;

#[derive(Default)]
pub(crate) struct State {
    ops: op::Ops,
    placement: hosts::Placement,
    pools: sm::Pools,
}

/// What collectives keep in each communicator.
#[derive(Default)]
pub(crate) struct PerComm {
    /// Counts the collectives that have started, so that each has a tag of its own.
    started: u32,
    /// The same for the persistent ones that have been made.
    persistent: u32,
    sm: sm::State,
    /// Worked out for its first collective.
    layout: Option<Option<std::sync::Arc<hosts::LazyLayout>>>,
}

impl PerComm {
    pub(crate) fn close_ring(&mut self) {
        self.sm = sm::State::default();
    }

    pub(crate) fn counts(&self) -> [u32; 2] {
        [self.started, self.persistent]
    }

    pub(crate) fn set_counts(&mut self, counts: [u32; 2]) {
        [self.started, self.persistent] = counts;
    }
}
