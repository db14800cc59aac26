//! The processes that make a communicator together, and the few exchanges from which every constructor is built.

use bytemuck::Pod;
use ferrule_pml::Context;

use crate::coll::{Team, share};
use crate::comm::Comm;
use crate::group::Group;
use crate::handle::{CommHandle, Handle};
use crate::object::errhandler::Handler;
use crate::{Buffer, Engine, Result, with};

/// One collective call on a communicator. It holds all that the new one inherits, so the old may be freed meanwhile.
pub(crate) struct Participants {
    pub(crate) local: Team,
    /// Reaches the remote group of an intercommunicator.
    pub(crate) across: Option<Team>,
    pub(crate) handler: Handler,
    /// The context that this process proposes.
    pub(crate) proposed_context: u64,
}

impl Participants {
    /// Counts as the next collective on the communicator, so check the arguments first.
    pub(crate) fn next(engine: &mut Engine, handle: CommHandle) -> Result<Self> {
        let (team, handler) = (Team::next(engine, handle)?, engine.object(handle)?.handler.clone());
        let (local, across) = match engine.comm(handle)?.local.clone() {
            Some(group) => (team.local_side(group), Some(team)),
            None => (team, None),
        };
        let members = across.iter().chain([&local]).flat_map(|team| team.group().peers()).copied();
        Ok(Self { proposed_context: engine.allocate_comm_context(members).0, local, across, handler })
    }

    /// The members of `group`, who meet on a context made from its members and `key`. `None` if we are not one.
    pub(crate) fn meeting(
        engine: &mut Engine,
        group: Group,
        key: impl std::hash::Hash,
        handler: Handler,
    ) -> Option<Self> {
        let rank = group.rank_of(engine.main.pml.as_ref()?.me())?;
        let context = Engine::meeting_context(&(key, engine.names(&group)));
        let proposed_context = engine.allocate_comm_context(group.peers().iter().copied()).0;
        Some(Self { local: Team::new(context, 0, rank, group), across: None, handler, proposed_context })
    }

    pub(crate) fn group(&self) -> &Group {
        self.local.group()
    }

    pub(crate) fn remote_group(&self) -> Option<&Group> {
        self.across.as_ref().map(Team::group)
    }

    /// The new context: one small message for each process.
    pub(crate) async fn context(&self) -> Result<Context> {
        let mut context = self.proposed_context;
        if let Some(across) = self.across.as_ref().filter(|_| self.local.rank() == 0) {
            context = context.min(Box::pin(swap(across, 0, &[context])).await?[0]);
        }
        share::broadcast(&self.local, context, 0).await.map(Context)
    }

    /// Gives every member the items of the other side's first rank. `None` on an intracommunicator.
    pub(crate) async fn exchange_with_remote<T: Pod + Send + Sync>(&self, items: &[T]) -> Result<Option<Vec<T>>> {
        let Some(across) = &self.across else { return Ok(None) };
        let theirs = if self.local.rank() == 0 { swap(across, 0, items).await? } else { Vec::new() };
        share::broadcast_vec(&self.local, theirs, 0).await.map(Some)
    }

    /// The communicator of these groups, or the null one if we are not in `local` or `remote` is empty.
    pub(crate) fn finish(&self, context: Context, local: Group, remote: Option<Group>) -> CommHandle {
        self.finish_with(context, local, remote, |_| {})
    }

    pub(crate) fn finish_with(
        &self,
        context: Context,
        local: Group,
        remote: Option<Group>,
        adorn: impl FnOnce(&mut Comm),
    ) -> CommHandle {
        let rank = local.rank_of(self.group().peers()[self.local.rank()]);
        let Some(rank) = rank.filter(|_| remote.as_ref().is_none_or(|remote| remote.size() > 0)) else {
            return CommHandle::NULL;
        };
        let mut comm = Comm::new(context, rank, local, remote, self.group().session);
        adorn(&mut comm);
        with(|engine| engine.add_comm(comm, self.handler.clone()))
    }
}

/// Sends `items` to one member while receiving any number from another.
pub(crate) async fn shift<T: Pod + Sync>(team: &Team, to: usize, from: usize, items: &[T]) -> Result<Vec<T>> {
    // SAFETY: the slice outlives the transfer, which ends before it is dropped.
    let sending = team.send(to, unsafe { Buffer::contiguous(items.as_ptr().cast(), size_of_val(items)) });
    let received = sending.alongside(team.receive_vec(from)).await?;
    Ok(received.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
}

pub(crate) async fn swap<T: Pod + Sync>(team: &Team, partner: usize, items: &[T]) -> Result<Vec<T>> {
    shift(team, partner, partner, items).await
}

impl crate::p2p::Transfer {
    /// Waits for this send and for `receiving`. A send that has failed at once is not followed by a wait for an answer.
    async fn alongside<T>(mut self, receiving: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some(sent) = self.outcome() {
            sent?;
            return receiving.await;
        }
        let received = receiving.await?;
        self.await.map(|_| received)
    }
}
