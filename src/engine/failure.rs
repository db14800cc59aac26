//! What a failed process or a revoked communicator does to operations: the errors, and the release of those who would
//! wait for ever. Hearing of failures, and recovering from them, is the business of `ft`.

use ferrule_pml::{Context, Ending, Envelope, OperationId, RevokedTags};
use ferrule_rte::Policy;

use crate::channel::{Channel, ChannelId};
use crate::comm::{Comm, FIRST_SHARED_CONTEXT, Subcontext};
use crate::group::{Group, Peer};
use crate::handle::CommHandle;
use crate::object::errhandler::Handler;
use crate::{Class, Code, Engine, Error, Result, hooks, with};

/// Whether the job outlives its ranks, with errors for those that are left.
#[inline(always)]
pub(crate) fn is_survivable() -> bool {
    Policy::current() == Policy::Continue
}

/// Acts on what the launcher and other engines have said, before an operation starts on a channel.
#[inline(always)]
pub(crate) fn handle_pending_events(channel: ChannelId) {
    if channel.with(|channel| channel.pml().has_pending_events()) {
        hooks::events_pending();
    }
}

/// For a thread that has waited long, perhaps for the answer to a send whose connection has failed in the background.
/// That ends the job, unless the program has asked to handle such errors, and so hears of it when it completes the send.
pub(crate) fn end_job_for_unreached_sends() {
    let cause = with(|engine| {
        let mut unreached = Vec::new();
        engine.main.each_pml(|pml| unreached.extend(pml.take_unreached()));
        let mut is_handled = |owner| {
            let comm = engine.object(CommHandle(owner));
            comm.is_ok_and(|comm| matches!(comm.handler, Handler::Return | Handler::User(..)))
        };
        unreached.into_iter().find(|(owner, _)| !is_handled(*owner))
    });
    if let Some((_, cause)) = cause {
        crate::process::abort(1, &cause);
    }
}

/// Ends the operations on a run of contexts. It goes from process to process.
#[derive(Clone, Copy)]
pub(crate) struct Revocation {
    first: u64,
    count: u64,
    tags: RevokedTags,
    /// The job, if the contexts are predefined and so mean something else in every other; or else 0.
    job: u64,
}

impl Revocation {
    pub(crate) fn encode(self) -> [u64; 5] {
        [self.first, self.count, self.tags.first_tag as u64, (self.tags.ending == Ending::Revoked).into(), self.job]
    }

    pub(crate) fn decode(words: &[u64]) -> Self {
        let [first, count, first_tag, revoked, job] = words.try_into().expect("a revocation has five words");
        let ending = if revoked != 0 { Ending::Revoked } else { Ending::Abandoned };
        Self { first, count, tags: RevokedTags { first_tag: first_tag as i32, ending }, job }
    }
}

impl Error {
    /// Whether it comes of a failed process or a revoked communicator.
    pub(crate) fn is_from_failure(&self) -> bool {
        matches!(self.code(), Code::Class(Class::ProcFailed | Class::Revoked))
    }
}

#[cold]
pub(crate) fn revoked() -> Error {
    error!(Revoked, "the communicator has been revoked")
}

/// The error of a receive or probe from any source, while a failure is not acknowledged.
#[cold]
pub(crate) fn unacknowledged(class: Class) -> Error {
    let advice = "acknowledge that with MPIX_Comm_ack_failed";
    Error::new(class, format_args!("source is MPI_ANY_SOURCE, and a process that could send has failed; {advice}"))
}

/// Failed processes.
impl Channel {
    pub(crate) fn has_failures(&self) -> bool {
        !self.failed.is_empty()
    }

    pub(crate) fn has_lost_a_member(&self, group: &Group) -> bool {
        self.failed.iter().any(|peer| group.peers().contains(peer))
    }

    /// The failed members of both groups. Later failures are added at the end.
    pub(crate) fn failed_members<'a>(&'a self, comm: &'a Comm) -> impl Iterator<Item = Peer> + 'a {
        self.failed.iter().copied().filter(|peer| comm.holds(*peer))
    }

    /// Whether a receive from any source on the communicator may be waiting for a process whose failure the program
    /// has not acknowledged.
    pub(crate) fn has_unacknowledged_source(&self, handle: CommHandle) -> bool {
        self.has_failures()
            && handle.find().is_some_and(|comm| {
                self.failed_members(comm).skip(comm.acknowledged()).any(|peer| comm.targets.rank_of(peer).is_some())
            })
    }

    /// The communicator of an operation that is such a receive.
    #[inline(always)]
    pub(crate) fn stalling_comm(&mut self, id: OperationId) -> Option<CommHandle> {
        if self.has_failures() { self.find_stalling_comm(id) } else { None }
    }

    #[cold]
    fn find_stalling_comm(&mut self, id: OperationId) -> Option<CommHandle> {
        let comm = CommHandle(self.pml().owner(id)?);
        if !self.pml().awaits_anyone(id) || !self.has_unacknowledged_source(comm) {
            return None;
        }
        // A program that waits again and again must still get a message that comes.
        self.pml().progress();
        self.pml().awaits_anyone(id).then_some(comm)
    }

    /// Fails if an operation with `peer` and `envelope` could not succeed.
    #[inline]
    pub(crate) fn require_way(&mut self, peer: Peer, envelope: Envelope) -> Result<()> {
        match self.pml().failure_for(peer, envelope) {
            Some(ending) => Err(self.error_of_ending(ending, peer)),
            None => Ok(()),
        }
    }

    /// The same for a message of a collective, which cannot go on without it.
    pub(crate) fn require_way_or_abandon(&mut self, peer: Peer, envelope: Envelope) -> Result<()> {
        self.require_way(peer, envelope).inspect_err(|_| self.abandon(envelope))
    }

    /// The error of an operation that a failure or a revocation has ended.
    #[cold]
    pub(crate) fn error_of_ending(&mut self, ending: Ending, peer: Peer) -> Error {
        match ending {
            Ending::Revoked => revoked(),
            Ending::PeerFailed => error!(ProcFailed, "{} has failed", self.pml().router.runtime.describe(peer)),
            _ => error!(ProcFailed, "a process that takes part has failed"),
        }
    }
}

/// Revocations.
impl Channel {
    fn revocation(&mut self, first: u64, count: u64, first_tag: i32, ending: Ending) -> Revocation {
        let job = if first < FIRST_SHARED_CONTEXT { self.pml().router.runtime.job.id } else { 0 };
        Revocation { first, count, tags: RevokedTags { first_tag, ending }, job }
    }

    fn enforce(&mut self, Revocation { first, count, tags, .. }: Revocation) {
        self.pml().revoke_contexts((first..first + count).map(Context), tags);
    }

    /// Ends the operations on `count` contexts for want of a failed process, in this process alone.
    pub(crate) fn abandon_here(&mut self, first: Context, count: u64) {
        let revocation = self.revocation(first.0, count, i32::MIN, Ending::Abandoned);
        self.enforce(revocation);
    }

    /// Gives up the collective that a message with `envelope` belongs to, and all later ones, in every member. Earlier
    /// ones may still succeed.
    pub(crate) fn abandon(&mut self, Envelope { context, tag, .. }: Envelope) {
        if self.pml().revoked_tags(context).is_some_and(|tags| tags.first_tag <= tag) {
            return;
        }
        let (first, count, first_tag) = match Subcontext::of(context) {
            // Only the two ends wait for these.
            Subcontext::Creation | Subcontext::Partitioned | Subcontext::Finalize => return,
            Subcontext::Collective | Subcontext::PersistentCollective => (context.0, 2, tag),
            Subcontext::LocalCollective | Subcontext::LocalPersistentCollective => (context.0 - 1, 2, tag),
            // A file's, or a meeting's. One call there may use several tags.
            Subcontext::PointToPoint => (context.0, 1, i32::MIN),
        };
        let revocation = self.revocation(first, count, first_tag, Ending::Abandoned);
        self.enforce(revocation);
        // A process that has lost its launcher is about to be killed.
        let _ = self.pml().router.runtime.relay(&revocation.encode());
    }

    /// Whether the communicator that has this context is revoked.
    #[inline(always)]
    pub(crate) fn is_revoked(&self, context: Context) -> bool {
        let pml = self.pml.as_ref().filter(|pml| pml.has_failures_or_revocations());
        pml.is_some_and(|pml| pml.revoked_tags(context).is_some_and(|tags| tags.ending == Ending::Revoked))
    }

    #[inline]
    pub(crate) fn require_unrevoked(&self, comm: &Comm) -> Result<()> {
        if self.is_revoked(comm.context(Subcontext::PointToPoint)) { Err(revoked()) } else { Ok(()) }
    }

    /// Passes a communicator's revocation on to a context that serves it.
    pub(crate) fn inherit_revocation(&mut self, from: Context, to: Context) {
        if self.is_revoked(from) {
            self.pml().revoke_contexts([to].into_iter(), RevokedTags { first_tag: i32::MIN, ending: Ending::Revoked });
        }
    }
}

impl Engine {
    pub(crate) fn on_revocation(&mut self, revocation: Revocation) {
        let (first, id) = (Context(revocation.first), ChannelId::of(Context(revocation.first)));
        if ![0, self.pml().router.runtime.job.id].contains(&revocation.job) {
            return;
        }
        // The shortcuts close first, so that no receive is posted after the others have been ended.
        if revocation.tags.ending == Ending::Revoked {
            self.close_comms(|comm| comm.owns(first));
        }
        self.main.open(id);
        self.main.on(id, |channel| channel.enforce(revocation));
    }

    /// Revokes the communicator with this first context, in this process alone.
    pub(crate) fn revoke_here(&mut self, context: Context) -> Revocation {
        let revocation = self.main.revocation(context.0, Subcontext::Finalize as u64, i32::MIN, Ending::Revoked);
        self.on_revocation(revocation);
        revocation
    }

    pub(crate) fn is_revoked(&mut self, context: Context) -> bool {
        self.main.on(ChannelId::of(context), |channel| channel.is_revoked(context))
    }
}
