//! Releasing those who wait on a context: when the program revokes a communicator, and when a member gives up a
//! collective because a process that it needed has failed.
//!
//! Under `continue` the launcher relays the edict, so it reaches all or none whenever its author dies. Under other
//! policies no one dies, and the author tells each member itself.

use ferrule_pml::{Ban, Context, Ending, Envelope};

use crate::comm::{Channel, Comm, FIRST_SHARED_CONTEXT};
use crate::handle::CommHandle;
use crate::{Engine, Error, Result, wait, with};

/// A ban on a run of contexts, which goes from process to process.
#[derive(Clone, Copy)]
pub(super) struct Edict {
    first: u64,
    count: u64,
    ban: Ban,
    /// The job, if the contexts are predefined and so mean something else in every other; or else 0.
    job: u64,
}

impl Edict {
    fn encode(self) -> [u64; 5] {
        [self.first, self.count, self.ban.first_tag as u64, (self.ban.ending == Ending::Revoked).into(), self.job]
    }

    pub(super) fn decode(words: &[u64]) -> Self {
        let [first, count, first_tag, revoked, job] = words.try_into().expect("an edict has five words");
        let ending = if revoked != 0 { Ending::Revoked } else { Ending::Abandoned };
        Self { first, count, ban: Ban { first_tag: first_tag as i32, ending }, job }
    }
}

#[cold]
pub(crate) fn revoked() -> Error {
    error!(Revoked, "the communicator has been revoked")
}

impl Engine {
    fn edict(&mut self, first: u64, count: u64, first_tag: i32, ending: Ending) -> Edict {
        let job = if first < FIRST_SHARED_CONTEXT { self.pml().router.runtime.job.id } else { 0 };
        Edict { first, count, ban: Ban { first_tag, ending }, job }
    }

    pub(super) fn hear_edict(&mut self, Edict { first, count, ban, job }: Edict) {
        let pml = self.pml();
        if job == 0 || job == pml.router.runtime.job.id {
            pml.ban((first..first + count).map(Context), ban);
            let is_hit = |comm: &Comm| ban.ending == Ending::Revoked && comm.owns(Context(first));
            self.comms.table.iter_mut().for_each(|(_, comm)| comm.close_shortcuts_if(is_hit(comm)));
        }
    }

    /// Revokes the communicator with this first context, in this process alone.
    pub(crate) fn revoke_here(&mut self, context: Context) -> [u64; 5] {
        let edict = self.edict(context.0, Channel::Parting as u64, i32::MIN, Ending::Revoked);
        self.hear_edict(edict);
        edict.encode()
    }

    /// Ends the operations on `count` contexts for want of a failed process, in this process alone.
    pub(crate) fn abandon_here(&mut self, first: Context, count: u64) {
        let ban = Ban { first_tag: i32::MIN, ending: Ending::Abandoned };
        self.pml().ban((first.0..first.0 + count).map(Context), ban);
    }

    /// Gives up the collective that a message with `envelope` belongs to, and all later ones, in every member. Earlier
    /// ones may still succeed.
    pub(crate) fn abandon(&mut self, Envelope { context, tag, .. }: Envelope) {
        if self.pml().ban_on(context).is_some_and(|ban| ban.first_tag <= tag) {
            return;
        }
        let edict = match Channel::of(context) {
            // Only the two ends wait for these.
            Channel::Creation | Channel::Partitioned | Channel::Parting => return,
            Channel::Collective | Channel::PersistentCollective => self.edict(context.0, 2, tag, Ending::Abandoned),
            Channel::LocalCollective | Channel::LocalPersistentCollective => {
                self.edict(context.0 - 1, 2, tag, Ending::Abandoned)
            }
            // A file's, or a meeting's. One call there may use several tags.
            Channel::PointToPoint => self.edict(context.0, 1, i32::MIN, Ending::Abandoned),
        };
        self.hear_edict(edict);
        // A process that has lost its launcher is about to be killed.
        let _ = self.pml().router.runtime.relay(&edict.encode());
    }

    /// Whether the communicator that has this context is revoked.
    #[inline(always)]
    pub(crate) fn is_revoked(&self, context: Context) -> bool {
        let pml = self.pml.as_ref().filter(|pml| pml.has_obstacles());
        pml.is_some_and(|pml| pml.ban_on(context).is_some_and(|ban| ban.ending == Ending::Revoked))
    }

    #[inline]
    pub(crate) fn require_unrevoked(&self, comm: &Comm) -> Result<()> {
        if self.is_revoked(comm.context(Channel::PointToPoint)) { Err(revoked()) } else { Ok(()) }
    }

    /// Checks a communicator for a collective call, which may need no message and so would never meet a ban.
    #[inline]
    pub(crate) fn require_collective(&mut self, handle: CommHandle) -> Result<()> {
        let comm = self.comm(handle)?;
        crate::world::fork::require_own(comm)?;
        let context = comm.context(Channel::PointToPoint);
        self.heed_tidings();
        if self.is_revoked(context) { Err(revoked()) } else { Ok(()) }
    }

    /// Passes a communicator's revocation on to a context that serves it.
    pub(crate) fn inherit_revocation(&mut self, from: Context, to: Context) {
        if self.is_revoked(from) {
            self.pml().ban([to].into_iter(), Ban { first_tag: i32::MIN, ending: Ending::Revoked });
        }
    }

    /// For a communicator that has just got its context or members, of which there may be news already.
    pub(crate) fn catch_up(&mut self, handle: CommHandle) {
        let is_hit = |comm| self.require_unrevoked(comm).is_err() || self.failed_members(comm).next().is_some();
        let is_hit = self.comm(handle).is_ok_and(is_hit);
        self.comms.table.get_mut(handle.0).into_iter().for_each(|comm| comm.close_shortcuts_if(is_hit));
    }
}

pub fn revoke(handle: CommHandle) -> Result<()> {
    with(|engine| {
        let comm = engine.comm(handle)?;
        let (context, mut others) = (comm.context(Channel::PointToPoint), comm.members().collect::<Vec<_>>());
        // One that is revoked already has been told to everyone.
        if engine.is_revoked(context) {
            return Ok(());
        }
        let (words, pml) = (engine.revoke_here(context), engine.pml());
        let (me, runtime) = (pml.me(), &mut pml.router.runtime);
        others.retain(|peer| *peer != me);
        if super::is_on() && !others.is_empty() {
            runtime.relay(&words)?;
            // Another job may have another launcher.
            others.retain(|peer| runtime.processes.name(*peer).job != runtime.job.id);
        }
        for peer in others {
            // A member that cannot be reached has left, and waits for nothing.
            let _ = pml.send_notice(peer, &[&[super::EDICT], &words[..]].concat());
        }
        Ok(())
    })
}

pub fn is_revoked(handle: CommHandle) -> Result<bool> {
    wait::poll();
    with(|engine| engine.comm(handle).map(|comm| engine.require_unrevoked(comm).is_err()))
}
