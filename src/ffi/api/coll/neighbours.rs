//! Neighbourhood collectives.

use ferrule_engine::Result;
use ferrule_engine::coll::{Blocks, NeighbourExchange, refuse_alias, topology_of};

use super::launch;
use crate::arg::coll::*;
use crate::arg::*;

/// `send` makes the outgoing blocks, given their number.
fn with_neighbours(
    send: impl FnOnce(usize) -> Result<Blocks>,
    recv: impl BlockList,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    let topology = topology_of(comm)?;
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
pub fn neighbor_allgather(send: SendItems, recv: RecvItems, comm: Comm, form: CollectiveForm) -> Result<()> {
    with_neighbours(to_each(send), recv, comm, form)
}

/// Pattern: NeighborAllgather.
pub fn neighbor_allgatherv(
    send: SendItems,
    recvbuf: Choice,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: Deferred<Type>,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    with_neighbours(to_each(send), Varying(recvbuf, recvcounts, displs, recvtype), comm, form)
}

/// Pattern: NeighborAlltoall.
pub fn neighbor_alltoall(send: SendItems, recv: RecvItems, comm: Comm, form: CollectiveForm) -> Result<()> {
    with_neighbours(|count| send.blocks(count), recv, comm, form)
}

/// Pattern: NeighborAlltoall.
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
    with_neighbours(|count| send.blocks(count), Varying(recvbuf, recvcounts, rdispls, recvtype), comm, form)
}

/// Pattern: NeighborAlltoall.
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
    with_neighbours(|count| send.blocks(count), Mixed(recvbuf, recvcounts, rdispls, recvtypes), comm, form)
}
