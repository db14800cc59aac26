//! Neighbourhood collectives.

use ferrule_engine::Result;
use ferrule_engine::coll::{Blocks, Held, NeighbourExchange, refuse_alias, topology_of};

use super::launch;
use crate::arg::coll::*;
use crate::arg::*;

#[inline(always)]
fn gather_from_neighbours(send: SendItems, recv: impl BlockList, comm: Comm, form: CollectiveForm) -> Result<()> {
    match plain_exchange(|_| send.run(), &recv, comm, &form) {
        Some(outcome) => outcome,
        None => any_exchange(to_each(send), recv, comm, form),
    }
}

#[inline(always)]
fn exchange<B: BlockList>(send: B, recv: B, comm: Comm, form: CollectiveForm) -> Result<()> {
    let (room, list) = (&mut Room::empty(), &send);
    let outcome = plain_exchange(
        #[inline(always)]
        move |count| {
            let room = room;
            list.plain(count, room)
        },
        &recv,
        comm,
        &form,
    );
    match outcome {
        Some(outcome) => outcome,
        None => any_exchange(|count| send.blocks(count), recv, comm, form),
    }
}

/// `send` makes the outgoing blocks, given their number.
#[inline(always)]
fn plain_exchange<P: PlainBlocks>(
    send: impl FnOnce(usize) -> Option<P>,
    recv: &impl BlockList,
    comm: Comm,
    form: &CollectiveForm,
) -> Option<Result<()>> {
    let (topology, mut room) = (topology_of(&comm).ok()?, Room::empty());
    let (destinations, sources) = (topology.neighbours.destinations.len(), topology.neighbours.sources.len());
    let (outgoing, incoming) = (send(destinations)?, recv.plain(sources, &mut room)?);
    if destinations > 0 && sources > 0 && outgoing.address(0) == incoming.address(0) {
        return None;
    }
    plain!(comm, form, |lifetime| NeighbourExchange {
        // SAFETY: an attempt ends before the call does.
        topology: unsafe { Held::share(topology, lifetime) },
        outgoing: outgoing.blocks(lifetime),
        incoming: incoming.blocks(lifetime),
    })
}

#[inline(never)]
fn any_exchange(
    send: impl FnOnce(usize) -> Result<Blocks>,
    recv: impl BlockList,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    let topology = Held::Shared(topology_of(&comm)?.clone());
    let (destinations, sources) = (topology.neighbours.destinations.len(), topology.neighbours.sources.len());
    let (outgoing, incoming) = (send(destinations)?, recv.blocks(sources)?);
    if let (Some(Some(_)), Some(Some(_))) =
        (topology.neighbours.destinations.first(), topology.neighbours.sources.first())
    {
        refuse_alias(&outgoing.get(0), &incoming.get(0))?;
    }
    launch(NeighbourExchange { topology, outgoing, incoming }, comm, form)
}

/// A process with no destinations needs no send buffer.
fn to_each(send: SendItems) -> impl FnOnce(usize) -> Result<Blocks> {
    |destinations| if destinations == 0 { send.blocks(0) } else { send.buffer().map(Blocks::same) }
}

/// Pattern: NeighborAllgather.
#[inline(always)]
pub fn neighbor_allgather(send: SendItems, recv: RecvItems, comm: Comm, form: CollectiveForm) -> Result<()> {
    gather_from_neighbours(send, recv, comm, form)
}

/// Pattern: NeighborAllgather.
#[inline(always)]
pub fn neighbor_allgatherv(
    send: SendItems,
    recvbuf: Choice,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: Deferred<Type>,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    gather_from_neighbours(send, Varying(recvbuf, recvcounts, displs, recvtype), comm, form)
}

/// Pattern: NeighborAlltoall.
#[inline(always)]
pub fn neighbor_alltoall(send: SendItems, recv: RecvItems, comm: Comm, form: CollectiveForm) -> Result<()> {
    exchange(send, recv, comm, form)
}

/// Pattern: NeighborAlltoall.
#[inline(always)]
pub fn neighbor_alltoallv(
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
    let send = Varying(sendbuf, sendcounts, sdispls, sendtype);
    exchange(send, Varying(recvbuf, recvcounts, rdispls, recvtype), comm, form)
}

/// Pattern: NeighborAlltoall.
#[inline(always)]
pub fn neighbor_alltoallw(
    sendbuf: ConstChoice,
    sendcounts: Array<Count>,
    sdispls: Array<Aint>,
    sendtypes: Array<Deferred<Type>>,
    recvbuf: Choice,
    recvcounts: Array<Count>,
    rdispls: Array<Aint>,
    recvtypes: Array<Deferred<Type>>,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    let send = Mixed(sendbuf, sendcounts, sdispls, sendtypes);
    exchange(send, Mixed(recvbuf, recvcounts, rdispls, recvtypes), comm, form)
}
