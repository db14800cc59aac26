//! Disconnecting jobs. The members of a communicator that spans jobs stay connected until they disconnect it, even if
//! they free it, and connected processes finalize together.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;

use ferrule_rte::ProcessName;

use crate::coll::{self, Team};
use crate::constructors::create;
use crate::handle::{CommHandle, SessionHandle};
use crate::{Engine, Result, wait, with};

/// The members of a communicator, of both its groups, in an order on which they all agree.
type ConnectedSet = BTreeSet<ProcessName>;

/// The connected sets of the freed communicators that spanned jobs, by the number of their session.
pub(super) type ConnectedSets = BTreeMap<u32, BTreeSet<ConnectedSet>>;

impl Engine {
    fn connected_set(&mut self, handle: CommHandle) -> Result<ConnectedSet> {
        let comm = self.comm(handle)?;
        let groups = [Some(comm.group().clone()), comm.remote_group().cloned()];
        Ok(groups.iter().flatten().flat_map(|group| self.names(group)).collect())
    }

    /// Notes that a communicator is about to go, and that its members must still finalize together.
    #[inline]
    pub(crate) fn stay_connected(&mut self, handle: CommHandle) {
        self.dynamic.parent.take_if(|parent| *parent == handle);
        let runtime = &self.pml().router.runtime;
        // Until this holds, no communicator can have a process of another job.
        if runtime.processes.count() > runtime.job.size
            && let (Ok(session), Ok(connected_set)) =
                (self.comm(handle).map(|comm| comm.session), self.connected_set(handle))
            && connected_set.first().map(|name| name.job) != connected_set.last().map(|name| name.job)
        {
            self.dynamic.freed.entry(session.0).or_default().insert(connected_set);
        }
    }

    /// The team of a connected set's barrier on `context`.
    fn team_of_set(&mut self, connected_set: &ConnectedSet, context: ferrule_pml::Context) -> Team {
        let runtime = &mut self.pml().router.runtime;
        let group: crate::group::Group = connected_set.iter().map(|name| runtime.processes.intern(*name)).collect();
        Team::new(context, 0, group.rank_of(runtime.me()).expect("we are in our own connected set"), group)
    }
}

/// Waits for every process of another job that is still connected through a session, or the null one's world model.
pub(crate) fn finalize_with_connected(session: SessionHandle) -> Result<()> {
    let connected_sets = with(|engine| {
        engine.comms_of(session).into_iter().for_each(|comm| engine.stay_connected(comm));
        engine.dynamic.freed.remove(&session.0).unwrap_or_default()
    });
    // Every process takes its connected sets in the same order, so none waits for another that waits for it.
    connected_sets.iter().try_for_each(|connected_set| {
        let context = Engine::meeting_context(connected_set);
        let team = with(|engine| engine.team_of_set(connected_set, context));
        let mut barrier = pin!(coll::barrier(&team));
        let met = wait::block_on(poll_fn(|waker| {
            // After a failure the members may not have the same communicators, so jobs finalize without waiting.
            with(|engine| engine.main.has_failures().then(|| engine.main.abandon_here(context, 1)));
            barrier.as_mut().poll(waker)
        }));
        met.or_else(|error| if error.is_from_failure() { Ok(()) } else { Err(error) })
    })
}

/// Frees a communicator once every member's sends on it have ended.
pub fn disconnect(handle: CommHandle) -> Result<()> {
    create::prepare_free(handle)?;
    let (team, comm) = with(|engine| {
        let (connected_set, context) =
            (engine.connected_set(handle)?, engine.comm(handle)?.context(crate::comm::Subcontext::Creation));
        let team = engine.team_of_set(&connected_set, Engine::meeting_context(&context.0));
        engine.dynamic.parent.take_if(|parent| *parent == handle);
        Result::Ok((team, engine.remove_comm(handle).expect("the handle has been checked")))
    })?;
    wait::until(|engine| (!engine.main.any_pml(|pml| pml.is_sending(|context| comm.owns(context)))).then_some(()));
    wait::block_on(coll::barrier(&team))
}
