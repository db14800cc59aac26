//! Duplicating communicators, making them from groups, and freeing them.

use ferrule_pml::Context;

use super::participants::Participants;
use crate::comm::{Comm, Subcontext, hints};
use crate::group::Group;
use crate::handle::{CommHandle, Handle, RequestHandle};
use crate::info::Info;
use crate::object::attribute;
use crate::object::errhandler::Handler;
use crate::p2p::buffered::{self, Holder};
use crate::request::Status;
use crate::{Engine, Result, hooks, wait, with};

/// A duplicate of `old`, as that is now.
fn add_duplicate(
    engine: &mut Engine,
    old: CommHandle,
    context: Context,
    handler: Handler,
    info: &Info,
) -> Result<CommHandle> {
    let original = engine.comm(old)?;
    let (local, remote) = (original.group().clone(), original.remote_group().cloned());
    let mut comm = Comm::new(context, original.rank, local, remote, original.session);
    comm.topology = original.topology.clone();
    hints::apply(&comm, info);
    Ok(engine.add_comm(comm, handler))
}

/// Frees a duplicate that the program will not get.
fn discard(new: CommHandle) {
    // The first error is the one to report.
    let _ = attribute::delete_all(new);
    with(|engine| engine.remove_comm(new));
}

pub fn duplicate(old: CommHandle, info: &Info) -> Result<CommHandle> {
    let participants = with(|engine| Participants::next(engine, old))?;
    let context = wait::block_on(participants.context())?;
    let new = with(|engine| add_duplicate(engine, old, context, participants.handler, info))?;
    attribute::copy_all(old, new).map(|()| new).inspect_err(|_| discard(new))
}

/// Makes the duplicate at once, so that it shows the original as it is at the call. Until the members have agreed on its
/// context, it has one that only this process knows.
pub fn start_duplicate(old: CommHandle, info: &Info) -> Result<(CommHandle, RequestHandle)> {
    let owner = old.get()?.owner(old);
    let (new, participants) = with(|engine| {
        let participants = Participants::next(engine, old)?;
        let (context, handler) = (Context(participants.proposed_context), participants.handler.clone());
        add_duplicate(engine, old, context, handler, info).map(|new| (new, participants))
    })?;
    let agreement = async move {
        let context = participants.context().await?;
        with(|engine| engine.complete_comm(new, |comm| comm.set_context(context))).map(|()| Status::EMPTY)
    };
    if let Err(error) = attribute::copy_all(old, new) {
        // The other members' callbacks may have succeeded, and they count on this process's messages.
        wait::in_background(owner.channel, async move { agreement.await.map(drop).or(Ok(())) });
        discard(new);
        return Err(error);
    }
    Ok((new, wait::start_service(owner, agreement)))
}

/// The ranks that the members of `group` have in `whole`.
fn ranks_within(group: &Group, whole: &Group) -> Result<Vec<usize>> {
    let ranks = whole.ranks();
    let rank_of = |(rank, peer)| {
        ranks.get(peer).copied().ok_or_else(|| error!(Group, "rank {rank} of group is not a member of comm"))
    };
    group.peers().iter().enumerate().map(rank_of).collect()
}

/// Collective over `old`. Members of an intracommunicator may pass different groups, if those are disjoint.
pub fn subset(old: CommHandle, group: &Group) -> Result<CommHandle> {
    let ranks = ranks_within(group, &with(|engine| engine.comm(old).map(|comm| comm.group().clone()))?)?;
    let participants = with(|engine| Participants::next(engine, old))?;
    wait::block_on(async {
        let mut context = participants.context().await?;
        // Revocation knows a communicator by its context, so disjoint groups must not share one.
        if participants.across.is_none() && ranks.len() < participants.group().size() {
            context = crate::comm::context_of_part(context, ranks.first());
        }
        let theirs = participants.exchange_with_remote(&ranks).await?;
        let remote = participants.remote_group().zip(theirs).map(|(remote, ranks)| remote.pick(ranks));
        Ok(participants.finish(context, participants.group().pick(ranks.iter().copied()), remote))
    })
}

fn among(participants: Option<Participants>, info: &Info) -> Result<CommHandle> {
    let Some(participants) = participants else { return Ok(CommHandle::NULL) };
    let context = wait::block_on(participants.context())?;
    Ok(participants.finish_with(context, participants.group().clone(), None, |comm| hints::apply(comm, info)))
}

/// Collective over `group` alone.
pub fn subset_alone(old: CommHandle, group: &Group, tag: i32) -> Result<CommHandle> {
    let participants = with(|engine| {
        let comm = engine.intracomm(old, "comm")?;
        let (group, context) =
            (comm.group().pick(ranks_within(group, comm.group())?), comm.context(Subcontext::Creation));
        let handler = engine.object(old)?.handler.clone();
        Result::Ok(Participants::meeting(engine, group, (context.0, tag), handler))
    })?;
    among(participants, &Info::default())
}

pub fn from_group(group: Group, tag: &str, info: &Info, handler: Handler) -> Result<CommHandle> {
    with(|engine| engine.require_session())?;
    let is_empty = group.size() == 0;
    let participants = with(|engine| Participants::meeting(engine, group, tag, handler));
    require!(is_empty || participants.is_some(), Group, "group does not hold the calling process");
    among(participants, info)
}

/// The part of freeing that may run the program's code or wait for its messages.
pub(crate) fn prepare_free(handle: CommHandle) -> Result<()> {
    for (predefined, name) in [(CommHandle::WORLD, "MPI_COMM_WORLD"), (CommHandle::SELF, "MPI_COMM_SELF")] {
        require!(handle != predefined, Comm, "comm is {name}, which cannot be freed");
    }
    attribute::delete_all(handle)?;
    buffered::detach(Holder::Comm(handle)).map(drop)
}

/// Sends no message.
pub fn free(handle: CommHandle) -> Result<()> {
    prepare_free(handle)?;
    with(|engine| {
        hooks::comm_will_be_freed(engine, handle);
        engine.remove_comm(handle)
    });
    Ok(())
}
