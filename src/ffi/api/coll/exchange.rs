//! Allgather and all-to-all.

use ferrule_engine::Result;
use ferrule_engine::coll::{Allgather, Alltoall, Place, refuse_alias};

use super::launch;
use crate::arg::coll::*;
use crate::arg::*;

/// What `decode` makes of a send buffer, unless that is in place.
#[inline(always)]
fn unless_in_place<B: BlockList, T>(send: B, place: Place, decode: impl FnOnce(B) -> Result<T>) -> Result<Option<T>> {
    match send.choice() {
        choice if choice.is_in_place() => place.allow_in_place(choice.name).map(|()| None),
        _ => decode(send).map(Some),
    }
}

#[inline(always)]
fn gather_to_all(send: SendItems, recv: impl BlockList, comm: Comm, form: CollectiveForm) -> Result<()> {
    match plain_allgather(&send, &recv, comm, &form) {
        Some(outcome) => outcome,
        None => any_allgather(send, recv, comm, form),
    }
}

#[inline(always)]
fn plain_allgather(send: &SendItems, recv: &impl BlockList, comm: Comm, form: &CollectiveForm) -> Option<Result<()>> {
    let (place, own, mut room) = (Place::within(comm)?, send.run()?, Room::empty());
    let all = recv.plain(place.size, &mut room).filter(|all| all.address(place.rank) != own.address(0))?;
    plain!(comm, form, |lifetime| Allgather { own: Some(own.into()), all: all.blocks(lifetime) })
}

#[inline(never)]
fn any_allgather(send: SendItems, recv: impl BlockList, comm: Comm, form: CollectiveForm) -> Result<()> {
    let place = Place::of(comm)?;
    let (own, all) = (unless_in_place(send, place, SendItems::buffer)?, recv.blocks(place.partners)?);
    if let Some(own) = own.as_ref().filter(|_| !place.is_inter) {
        refuse_alias(own, &all.get(place.rank))?;
    }
    launch(Allgather { own, all }, comm, form)
}

/// Pattern: Allgather.
#[inline(always)]
pub fn allgather(send: SendItems, recv: RecvItems, comm: Comm, form: CollectiveForm) -> Result<()> {
    gather_to_all(send, recv, comm, form)
}

/// Pattern: Allgather.
#[inline(always)]
pub fn allgatherv(
    send: SendItems,
    recvbuf: Choice,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: Deferred<Type>,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    gather_to_all(send, Varying(recvbuf, recvcounts, displs, recvtype), comm, form)
}

#[inline(always)]
fn all_to_all<B: BlockList>(send: B, recv: B, comm: Comm, form: CollectiveForm) -> Result<()> {
    match plain_alltoall(&send, &recv, comm, &form) {
        Some(outcome) => outcome,
        None => any_alltoall(send, recv, comm, form),
    }
}

#[inline(always)]
fn plain_alltoall<B: BlockList>(send: &B, recv: &B, comm: Comm, form: &CollectiveForm) -> Option<Result<()>> {
    let (Place { rank, size, .. }, mut room, mut other_room) = (Place::within(comm)?, Room::empty(), Room::empty());
    let (outgoing, incoming) = (send.plain(size, &mut room)?, recv.plain(size, &mut other_room)?);
    if outgoing.address(0) == incoming.address(0) || outgoing.address(rank) == incoming.address(rank) {
        return None;
    }
    plain!(comm, form, |lifetime| {
        Alltoall { outgoing: Some(outgoing.blocks(lifetime)), incoming: incoming.blocks(lifetime) }
    })
}

#[inline(never)]
fn any_alltoall<B: BlockList>(send: B, recv: B, comm: Comm, form: CollectiveForm) -> Result<()> {
    let place = Place::of(comm)?;
    let outgoing = unless_in_place(send, place, |send| send.blocks(place.partners))?;
    let incoming = recv.blocks(place.partners)?;
    if let Some(outgoing) = &outgoing {
        [0, place.rank % place.partners]
            .into_iter()
            .try_for_each(|index| refuse_alias(&outgoing.get(index), &incoming.get(index)))?;
    }
    launch(Alltoall { outgoing, incoming }, comm, form)
}

/// Pattern: Alltoall.
#[inline(always)]
pub fn alltoall(send: SendItems, recv: RecvItems, comm: Comm, form: CollectiveForm) -> Result<()> {
    all_to_all(send, recv, comm, form)
}

/// Pattern: Alltoall.
#[inline(always)]
pub fn alltoallv(
    sendbuf: ConstChoice,
    sendcounts: Array<Count>,
    sdispls: Array<Displacement>,
    sendtype: Deferred<Type>,
    recvbuf: Choice,
    recvcounts: Array<Count>,
    rdispls: Array<Displacement>,
    recvtype: Deferred<Type>,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    all_to_all(
        Varying(sendbuf, sendcounts, sdispls, sendtype),
        Varying(recvbuf, recvcounts, rdispls, recvtype),
        comm,
        form,
    )
}

/// Pattern: Alltoall.
#[inline(always)]
pub fn alltoallw(
    sendbuf: ConstChoice,
    sendcounts: Array<Count>,
    sdispls: Array<Displacement>,
    sendtypes: Array<Deferred<Type>>,
    recvbuf: Choice,
    recvcounts: Array<Count>,
    rdispls: Array<Displacement>,
    recvtypes: Array<Deferred<Type>>,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    all_to_all(
        Mixed(sendbuf, sendcounts, sdispls, sendtypes),
        Mixed(recvbuf, recvcounts, rdispls, recvtypes),
        comm,
        form,
    )
}
