//! Broadcast, gather and scatter.

use ferrule_engine::coll::{Broadcast, Direction, Place, Role, Rooted, refuse_alias};
use ferrule_engine::{Buffer, Result, Run};

use super::launch;
use crate::arg::coll::*;
use crate::arg::*;

/// Pattern: Bcast.
#[inline(always)]
pub fn bcast(data: Deferred<RecvBuffer>, root: Root, comm: Comm, form: CollectiveForm) -> Result<()> {
    plain_bcast(&data, root.0, comm, &form).unwrap_or_else(|| any_bcast(data, root, comm, form))
}

#[inline(always)]
fn plain_bcast(data: &Deferred<RecvBuffer>, root: i32, comm: Comm, form: &CollectiveForm) -> Option<Result<()>> {
    let run = data.0.as_ref().ok()?.run()?;
    match Place::within(comm)?.plain_role(root)? {
        Role::Member { root } => plain!(comm, form, |_| Broadcast { buffer: run.into(), role: Role::Member { root } }),
        _ => plain!(comm, form, |_| Broadcast { buffer: run.into(), role: Role::Root }),
    }
}

#[inline(never)]
fn any_bcast(data: Deferred<RecvBuffer>, root: Root, comm: Comm, form: CollectiveForm) -> Result<()> {
    let role = Place::of(comm)?.role(root.0)?;
    launch(Broadcast { buffer: if role == Role::Idle { Buffer::EMPTY } else { data.0? }, role }, comm, form)
}

#[inline(always)]
fn rooted<const GATHERS: bool, B: BlockList>(
    own: RecvItems,
    all: B,
    is_even: bool,
    root: Root,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    match plain_rooted::<GATHERS, B>(&own, &all, is_even, root.0, comm, &form) {
        Some(outcome) => outcome,
        None => any_rooted(direction(GATHERS), own, all, is_even, root, comm, form),
    }
}

#[inline(always)]
const fn direction(gathers: bool) -> Direction {
    if gathers { Direction::Gather } else { Direction::Scatter }
}

#[inline(always)]
fn plain_rooted<const GATHERS: bool, B: BlockList>(
    own: &RecvItems,
    all: &B,
    is_even: bool,
    root: i32,
    comm: Comm,
    form: &CollectiveForm,
) -> Option<Result<()>> {
    let (place, own, mut room) = (Place::within(comm)?, own.run()?, Room::empty());
    if let Role::Member { root } = place.plain_role(root)? {
        return plain_member::<GATHERS>(own, is_even, root, comm, form);
    }
    let all = all.plain(place.size, &mut room).filter(|all| all.address(place.rank) != own.address(0))?;
    plain!(comm, form, |lifetime| {
        let (own, all) = (Some(own.into()), Some(all.blocks(lifetime)));
        Rooted { direction: direction(GATHERS), role: Role::Root, own, all, is_even }
    })
}

#[inline(always)]
fn plain_member<const GATHERS: bool>(
    own: Run,
    is_even: bool,
    root: usize,
    comm: Comm,
    form: &CollectiveForm,
) -> Option<Result<()>> {
    plain!(comm, form, |_| {
        Rooted { direction: direction(GATHERS), role: Role::Member { root }, own: Some(own.into()), all: None, is_even }
    })
}

#[inline(never)]
fn any_rooted(
    direction: Direction,
    own: RecvItems,
    all: impl BlockList,
    is_even: bool,
    root: Root,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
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
    launch(Rooted { direction, role, own, all, is_even }, comm, form)
}

/// Pattern: Gather.
#[inline(always)]
pub fn gather(send: SendItems, recv: RecvItems, root: Root, comm: Comm, form: CollectiveForm) -> Result<()> {
    rooted::<true, _>(send, recv, true, root, comm, form)
}

/// Pattern: Gather.
#[inline(always)]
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
    rooted::<true, _>(send, all, false, root, comm, form)
}

/// Pattern: Scatter.
#[inline(always)]
pub fn scatter(send: SendItems, recv: RecvItems, root: Root, comm: Comm, form: CollectiveForm) -> Result<()> {
    rooted::<false, _>(recv, send, true, root, comm, form)
}

/// Pattern: Scatter.
#[inline(always)]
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
    rooted::<false, _>(recv, all, false, root, comm, form)
}
