//! Broadcast, gather and scatter.

use ferrule_engine::coll::{Broadcast, Direction, Place, Role, Rooted, refuse_alias};
use ferrule_engine::{Buffer, Result};

use super::launch;
use crate::arg::coll::*;
use crate::arg::*;

/// Pattern: Bcast.
#[inline(always)]
pub fn bcast(data: Deferred<RecvBuffer>, root: Root, comm: Comm, form: CollectiveForm) -> Result<()> {
    let role = Place::of(comm)?.role(root.0)?;
    launch(Broadcast { buffer: if role == Role::Idle { Buffer::EMPTY } else { data.0? }, role }, comm, form)
}

fn rooted(
    direction: Direction,
    own: RecvItems,
    all: impl BlockList,
    is_even: bool,
    root: Root,
    comm: Comm,
) -> Result<Rooted> {
    let place = Place::of(comm)?;
    let role = place.role(root.0)?;
    let all = (role == Role::Root).then(|| all.blocks(place.partners)).transpose()?;
    let has_own = match role {
        Role::Root => !place.is_inter && !own.choice().is_in_place(),
        Role::Member { .. } => true,
        Role::Idle => false,
    };
    let own = has_own.then(|| own.buffer()).transpose()?;
    if let (Some(own), Some(all)) = (&own, &all) {
        refuse_alias(own, &all.get(place.rank))?;
    }
    Ok(Rooted { direction, role, own, all, is_even })
}

/// Pattern: Gather.
pub fn gather(send: SendItems, recv: RecvItems, root: Root, comm: Comm, form: CollectiveForm) -> Result<()> {
    launch(rooted(Direction::Gather, send, recv, true, root, comm)?, comm, form)
}

/// Pattern: Gather.
pub fn gatherv(
    send: SendItems,
    recvbuf: Choice,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: Deferred<Type>,
    root: Root,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    let all = Varying(recvbuf, recvcounts, displs, recvtype);
    launch(rooted(Direction::Gather, send, all, false, root, comm)?, comm, form)
}

/// Pattern: Scatter.
pub fn scatter(send: SendItems, recv: RecvItems, root: Root, comm: Comm, form: CollectiveForm) -> Result<()> {
    launch(rooted(Direction::Scatter, recv, send, true, root, comm)?, comm, form)
}

/// Pattern: Scatter.
pub fn scatterv(
    sendbuf: ConstChoice,
    sendcounts: Array<Count>,
    displs: Array<Displacement>,
    sendtype: Deferred<Type>,
    recv: RecvItems,
    root: Root,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    let all = Varying(sendbuf, sendcounts, displs, sendtype);
    launch(rooted(Direction::Scatter, recv, all, false, root, comm)?, comm, form)
}
