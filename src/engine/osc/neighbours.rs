//! The processes whose private memory this one may reach. Each is tried and has its [arena](super::arena) mapped for the
//! first window that it shares with this one.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use bytemuck::{Pod, Zeroable};
use ferrule_sys::{exports, host, remote};
use rustc_hash::FxHashMap;
use rustix::process::{DumpableBehavior, dumpable_behavior};

use super::arena::{Arena, ArenaAddress, OwnArena};
use super::queue::Neighbour;
use crate::coll::{Team, share};
use crate::group::Peer;
use crate::{Engine, Result, with};

/// Other members read and write this, to find out whether single copy works.
static PROBE: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(super) struct Neighbours {
    all: FxHashMap<Peer, Weak<Neighbour>>,
    /// Those of this job are kept for good. Other jobs come and go, so theirs go with their last window.
    kept: Vec<Arc<Neighbour>>,
}

/// A team's members in the order of their ranks, with `None` for this process.
pub(super) type Others = Vec<Option<Arc<Neighbour>>>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Introduction {
    arena: ArenaAddress,
    probe: u64,
    pid_space: u64,
    pid: u64,
}

impl Introduction {
    fn allows_single_copy(&self) -> bool {
        // In another PID namespace the id is some other process's, and perhaps our own.
        if self.pid_space != host::pid_space() {
            return false;
        }
        let (pid, mut byte) = (self.pid as u32, 0);
        // SAFETY: the byte is ours, and the probe is there to be written.
        unsafe { remote::read(pid, self.probe, &mut byte, 1).and(remote::write(pid, self.probe, &byte, 1)) }
            .inspect_err(|error| log::debug!("no single copy with process {pid}: {error}"))
            .is_ok()
    }
}

/// The others, if all have been met, and nothing suggests that they can no longer reach this process.
pub(super) fn known(team: &Team) -> Option<Others> {
    dumpable_behavior().ok().filter(|behavior| *behavior == DumpableBehavior::Dumpable)?;
    with(|engine| {
        let find = |(rank, peer)| match rank == team.rank() {
            true => Some(None),
            false => engine.osc.neighbours.all.get(peer)?.upgrade().map(Some),
        };
        team.group().peers().iter().enumerate().map(find).collect()
    })
}

/// Collective. The others, if this process can reach them all.
pub(super) async fn meet(team: &Team, own: &OwnArena) -> Result<Option<Others>> {
    let (probe, pid) = (PROBE.as_ptr() as u64, exports::lasting_thread_id().into());
    let all =
        share::allgather(team, Introduction { arena: own.address, probe, pid_space: host::pid_space(), pid }).await?;
    let meet = |(rank, (&peer, other)): (usize, (&Peer, &Introduction))| {
        if rank == team.rank() {
            return Some(None);
        }
        other.allows_single_copy().then_some(())?;
        let known = with(|engine| engine.osc.neighbours.all.get(&peer)?.upgrade());
        let open = || {
            let arena =
                Arena::open(other.arena).inspect_err(|error| log::debug!("cannot map an arena: {error}")).ok()?;
            Some(with(|engine| engine.add_neighbour(peer, arena)))
        };
        known.or_else(open).map(Some)
    };
    Ok(team.group().peers().iter().zip(&all).enumerate().map(meet).collect())
}

impl Engine {
    fn add_neighbour(&mut self, peer: Peer, arena: Arena) -> Arc<Neighbour> {
        let (router, Neighbours { all, kept }) = (&self.main.pml().router, &mut self.osc.neighbours);
        let neighbour = Arc::new(Neighbour::new(arena, peer, router.is_oversubscribed()));
        if peer.0 < router.runtime.job.size {
            kept.push(Arc::clone(&neighbour));
        } else {
            all.retain(|_, neighbour| neighbour.strong_count() > 0);
        }
        all.insert(peer, Arc::downgrade(&neighbour));
        neighbour
    }
}
