//! The processes of one collective operation, and the private envelope that their messages use.

use std::ops::Range;
use std::sync::Arc;

use ferrule_pml::{ANYONE, Context, Envelope};
use ferrule_rte::Policy;

use super::Family;
use super::hosts::{Layout, LazyLayout};
use crate::channel::{Channel, ChannelId};
use crate::comm::{Comm, Subcontext};
use crate::group::Group;
use crate::handle::CommHandle;
use crate::p2p::Transfer;
use crate::{Buffer, Engine, Error, Result, failure, with};

/// Checks a communicator for a collective call, which may need no message and so would never meet a revocation.
#[inline]
pub(super) fn require_usable(comm: &Comm, channel: &Channel) -> Result<()> {
    crate::process::fork::require_own(comm)?;
    channel.require_unrevoked(comm)
}

/// Holds all that it needs, so the operation goes on if the communicator is freed. Messages between two members keep
/// their order, so several steps and several collectives can follow each other on one team.
#[derive(Clone)]
pub struct Team {
    /// The source is this process's rank.
    envelope: Envelope,
    /// Whom ranks name. On an intercommunicator, the remote group.
    targets: Group,
    /// This process's own group, if the targets are another.
    local: Option<Group>,
    layout: Option<Arc<LazyLayout>>,
}

impl Team {
    pub fn new(context: Context, tag: i32, rank: usize, targets: Group) -> Self {
        Self { envelope: Envelope { context, source: rank as i32, tag }, targets, local: None, layout: None }
    }

    /// The team of the next collective on a communicator. Every member must call this, or [`Team::next_of`], once for each
    /// collective.
    pub fn next(engine: &mut Engine, handle: CommHandle) -> Result<Self> {
        let (team, has_layout) =
            engine.in_channel_of(handle, |comm, channel| Self::numbered(comm, channel, false))??;
        if has_layout { Ok(team) } else { team.with_layout(engine, handle) }
    }

    /// The same outside the locks. Members make persistent collectives in one order, but may start them in any, so one
    /// team serves all runs of each.
    #[inline]
    pub(super) fn next_of(handle: CommHandle, is_persistent: bool) -> Result<Self> {
        let comm = handle.get()?;
        failure::handle_pending_events(comm.channel());
        let (team, has_layout) = comm.channel().with(|channel| Self::numbered(comm, channel, is_persistent))?;
        if has_layout { Ok(team) } else { with(|engine| team.with_layout(engine, handle)) }
    }

    /// Also says whether the communicator's layout has been made.
    #[inline]
    fn numbered(comm: &Comm, channel: &mut Channel, is_persistent: bool) -> Result<(Self, bool)> {
        require_usable(comm, channel)?;
        let state = comm.state(channel);
        let (subcontext, counter) = match is_persistent {
            false => (Subcontext::Collective, &mut state.started),
            true => (Subcontext::PersistentCollective, &mut state.persistent),
        };
        let tag = Family::Creation.next_tag(counter);
        let team = Self {
            local: comm.local.clone(),
            layout: state.layout.clone().flatten(),
            ..Self::new(comm.context(subcontext), tag, comm.rank, comm.targets.clone())
        };
        Ok((team, state.layout.is_some() || comm.local.is_some()))
    }

    #[cold]
    fn with_layout(mut self, engine: &mut Engine, handle: CommHandle) -> Result<Self> {
        let runtime = &engine.main.pml().router.runtime;
        self.layout = engine.coll.placement.layout(runtime, &self.targets, self.rank());
        engine.in_channel_of(handle, |comm, channel| comm.state(channel).layout = Some(self.layout.clone()))?;
        Ok(self)
    }

    #[inline]
    pub(super) fn with_tag(&self, tag: i32) -> Self {
        Self { envelope: Envelope { tag, ..self.envelope }, ..self.clone() }
    }

    /// The members on this host, or all if there is no layout, with the tag of another family.
    pub(super) fn on_this_host(&self, family: Family) -> Self {
        let (rank, members) = match self.layout() {
            Some(layout) => (layout.position_on_host(), self.targets.pick(layout.own_host().iter().copied())),
            None => (self.rank(), self.targets.clone()),
        };
        Self::new(self.context(), family.retag(self.tag()), rank, members)
    }

    pub(super) fn has_two_groups(&self) -> bool {
        self.local.is_some()
    }

    /// The two groups as one, in an order on which they agree if they are of one job, and the remote group's ranks in it.
    pub(super) fn both_groups(&self) -> (Self, Range<usize>) {
        let (local, remote) = (self.local.as_ref().map_or(&[][..], Group::peers), self.targets.peers());
        let (first, second, own_start, remote_start) = match local.first().map(|peer| peer.0) < Some(remote[0].0) {
            true => (local, remote, 0, local.len()),
            false => (remote, local, remote.len(), 0),
        };
        let both = self.targets.sibling(first.iter().chain(second).copied());
        (
            Self::new(self.context(), self.tag(), own_start + self.rank(), both),
            remote_start..remote_start + remote.len(),
        )
    }

    /// Any member may send it, so all of them name the first as its source.
    pub(super) fn send_wakeup(&self, to: usize) -> Transfer {
        self.send_as(Envelope { source: 0, ..self.envelope }, to, Buffer::EMPTY)
    }

    pub(super) fn receive_wakeup(&self) -> Transfer {
        Transfer::receive(ANYONE, Envelope { source: 0, ..self.envelope }, Buffer::EMPTY)
    }

    #[inline]
    pub(super) fn context(&self) -> Context {
        self.envelope.context
    }

    #[inline]
    pub(super) fn tag(&self) -> i32 {
        self.envelope.tag
    }

    pub(super) fn is_persistent(&self) -> bool {
        Subcontext::of(self.context()) == Subcontext::PersistentCollective
    }

    #[inline]
    pub(super) fn require_unrevoked(&self) -> Result<()> {
        if self.channel().with(|channel| channel.is_revoked(self.context())) { Err(failure::revoked()) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn channel(&self) -> ChannelId {
        ChannelId::of(self.envelope.context)
    }

    /// How the members lie on hosts, if the algorithms are to use that.
    #[inline]
    pub(super) fn layout(&self) -> Option<&Layout> {
        self.layout.as_deref()?.get()
    }

    /// For a team from `next` or `next_of`, which is otherwise of [`Family::Creation`].
    #[inline(always)]
    pub(crate) fn of(mut self, family: Family) -> Self {
        self.envelope.tag |= family as i32;
        self
    }

    /// For a team from `next` on an intercommunicator whose local group is `local`: the team of this side alone.
    pub fn local_side(&self, local: Group) -> Self {
        let context = Context(self.envelope.context.0 + 1);
        Self { envelope: Envelope { context, ..self.envelope }, targets: local, local: None, layout: None }
    }

    /// The team of this side alone, if this team spans two groups.
    #[inline]
    pub(super) fn own_side(&self) -> Option<Self> {
        self.local.clone().map(|local| self.local_side(local))
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.envelope.source as usize
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.targets.size()
    }

    pub fn group(&self) -> &Group {
        &self.targets
    }

    /// Starts a send at once; await the result to finish it.
    #[inline]
    pub fn send(&self, to: usize, buffer: Buffer) -> Transfer {
        self.send_as(self.envelope, to, buffer)
    }

    #[inline]
    fn send_as(&self, envelope: Envelope, to: usize, buffer: Buffer) -> Transfer {
        let transfer = Transfer::send(self.targets.peers()[to], envelope, buffer);
        if let Some(error) = transfer.refusal() {
            self.on_unreachable(error);
        }
        transfer
    }

    /// The members that wait for a message that cannot be sent cannot be told so either. A team of one process of
    /// another job has no such members, and under the other policies the launcher tells them of a rank that has died.
    #[cold]
    fn on_unreachable(&self, error: &Error) {
        if (self.size() > 1 || self.local.is_some()) && Policy::current() == Policy::Abort {
            crate::process::abort(1, &format!("a collective operation cannot go on: {}", error.message()));
        }
    }

    /// Starts a receive at once; await the result to finish it.
    #[inline]
    pub fn receive(&self, from: usize, buffer: Buffer) -> Transfer {
        Transfer::receive(self.targets.peers()[from], Envelope { source: from as i32, ..self.envelope }, buffer)
    }

    /// Receives a message of any length.
    pub async fn receive_vec(&self, from: usize) -> Result<Vec<u8>> {
        Ok(crate::p2p::receive_vec(self.targets.peers()[from], Envelope { source: from as i32, ..self.envelope })
            .await?
            .1)
    }

    pub async fn send_slice(&self, to: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the slice outlives the transfer, which ends before it is dropped.
        self.send(to, unsafe { Buffer::contiguous(bytes.as_ptr(), bytes.len()) }).await.map(drop)
    }
}
