//! How jobs part. The members of a communicator that spans jobs stay connected until they disconnect it, even if they
//! free it, and connected processes finalize together.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;

use ferrule_rte::ProcessName;

use crate::coll::{self, Team};
use crate::constructors::create;
use crate::handle::{CommHandle, SessionHandle};
use crate::{Engine, Result, wait, with};

/// The members of a communicator, of both its groups, in an order on which they all agree.
type Circle = BTreeSet<ProcessName>;

/// The circles of the freed communicators that spanned jobs, by the number of their session.
pub(super) type Circles = BTreeMap<u32, BTreeSet<Circle>>;

impl Engine {
    fn circle(&mut self, handle: CommHandle) -> Result<Circle> {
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
            && let (Ok(session), Ok(circle)) = (self.comm(handle).map(|comm| comm.session), self.circle(handle))
            && circle.first().map(|name| name.job) != circle.last().map(|name| name.job)
        {
            self.dynamic.freed.entry(session.0).or_default().insert(circle);
        }
    }

    /// The team of a circle's barrier on `context`.
    fn circle_team(&mut self, circle: &Circle, context: ferrule_pml::Context) -> Team {
        let runtime = &mut self.pml().router.runtime;
        let group: crate::group::Group = circle.iter().map(|name| runtime.processes.intern(*name)).collect();
        Team::new(context, 0, group.rank_of(runtime.me()).expect("we are in our own circle"), group)
    }
}

/// Waits for every process of another job that is still connected through a session, or the null one's world model.
pub(crate) fn take_leave(session: SessionHandle) -> Result<()> {
    let circles = with(|engine| {
        engine.comms_of(session).into_iter().for_each(|comm| engine.stay_connected(comm));
        engine.dynamic.freed.remove(&session.0).unwrap_or_default()
    });
    // Every process takes its circles in the same order, so none waits for another that waits for it.
    circles.iter().try_for_each(|circle| {
        let context = Engine::meeting_context(circle);
        let team = with(|engine| engine.circle_team(circle, context));
        let mut barrier = pin!(coll::barrier(&team));
        let met = wait::block_on(poll_fn(|waker| {
            // After a failure the members may not have the same communicators, so jobs part without waiting.
            with(|engine| engine.main.has_failures().then(|| engine.main.abandon_here(context, 1)));
            barrier.as_mut().poll(waker)
        }));
        met.or_else(|error| if error.is_from_failure() { Ok(()) } else { Err(error) })
    })
}

/// Frees a communicator once every member's sends on it have ended.
pub fn disconnect(handle: CommHandle) -> Result<()> {
    create::empty_out(handle)?;
    let (team, comm) = with(|engine| {
        let (circle, context) =
            (engine.circle(handle)?, engine.comm(handle)?.context(crate::comm::Subcontext::Creation));
        let team = engine.circle_team(&circle, Engine::meeting_context(&context.0));
        engine.dynamic.parent.take_if(|parent| *parent == handle);
        Result::Ok((team, engine.remove_comm(handle).expect("the handle has been checked")))
    })?;
    wait::until(|engine| (!engine.main.any_pml(|pml| pml.is_sending(|context| comm.owns(context)))).then_some(()));
    wait::block_on(coll::barrier(&team))
}
