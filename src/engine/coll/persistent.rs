//! Persistent collectives. Members may start those in different orders, so each has a ring of its own.

use std::cell::Cell;
use std::sync::Arc;

use super::form::{ended, may_use_ring, poll_now_and_then, spawn};
use super::sm::{self, Member, Stage};
use super::{Collective, Team};
use crate::Result;
use crate::handle::{CommHandle, RequestHandle};
use crate::request::{self, Persistent, Status};
use crate::wait::Owner;

struct Runs<C> {
    collective: C,
    team: Team,
    owner: Owner,
    /// `None` if it can have no ring, and while a run has it.
    member: Cell<Option<Box<Member>>>,
    count: Cell<u32>,
}

// SAFETY: only the present run uses the cells. The program must not start a request that is active, and sees it end only
// after the run has, under the channel's lock.
unsafe impl<C: Sync> Sync for Runs<C> {}

/// A run's use of the member, which goes back however that ends. It must be dropped outside the locks.
struct Loan<'a, C>(&'a Runs<C>, Option<Box<Member>>);

impl<C> Drop for Loan<'_, C> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(mut member) = self.1.take() {
            member.end_call();
            // There is only one member, so the place was empty.
            std::mem::forget(self.0.member.replace(Some(member)));
        }
    }
}

struct Request<C>(Arc<Runs<C>>);

impl<C: Collective> Persistent for Request<C> {
    fn start(&self) -> Result<RequestHandle> {
        let Runs { collective, team, owner, member, count } = &*self.0;
        let mut loan = Loan(&self.0, member.take());
        // A forked child goes on to the messages, which refuse it.
        if crate::process::fork::is_cut_off() {
            loan.1 = None;
        }
        let mut stage = None;
        if let Some(member) = &mut loan.1
            && team.require_unrevoked().is_ok()
            && let Some(ring) = member.begin_call(team.tag(), false)
        {
            match sm::begin(collective, ring) {
                Ok(outcome) => {
                    drop(loan);
                    count.set(count.get().wrapping_add(1));
                    poll_now_and_then(owner.channel, count.get());
                    return ended(|| Ok(*owner), outcome);
                }
                Err(reached) => stage = Some(reached),
            }
        }
        Ok(self.start_task(loan.1.take(), stage))
    }
}

impl<C: Collective> Request<C> {
    #[inline(never)]
    fn start_task(&self, member: Option<Box<Member>>, stage: Option<Stage>) -> RequestHandle {
        let runs = Arc::clone(&self.0);
        spawn(runs.owner, runs.collective.calls_program(), async move {
            let (Runs { collective, team, .. }, mut loan) = (&*runs, Loan(&runs, member));
            let outcome = match (loan.1.as_deref_mut(), stage) {
                (Some(member), Some(stage)) => sm::go_on(collective, member, team.tag(), stage).await,
                (member, _) => Box::pin(sm::run(collective, team, member, Stage::New, false)).await,
            };
            outcome.map(|()| Status::EMPTY)
        })
    }
}

pub fn persistent<C: Collective>(handle: CommHandle, collective: C) -> Result<RequestHandle> {
    let (comm, team) = (handle.get()?, Team::next_of(handle, true)?.of(collective.family()));
    let member = Cell::new((may_use_ring::<C>(comm) && sm::is_possible_on(comm)).then(Box::default));
    let owner = comm.owner(handle);
    Ok(request::persistent(owner, Request(Arc::new(Runs { collective, team, owner, member, count: Cell::new(0) }))))
}
