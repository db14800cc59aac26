//! Making communicators with distributed graph topologies.

use bytemuck::{Pod, Zeroable};

use super::participants::{Participants, shift};
use crate::coll::{Team, doublings};
use crate::comm::hints;
use crate::comm::topology::distributed::Weights;
use crate::comm::topology::{Neighbours, Shape, Topology};
use crate::handle::CommHandle;
use crate::info::Info;
use crate::{Class, Engine, PROC_NULL, Result, wait, with};

/// Checks the ranks at both ends of some edges, and begins the call.
fn begin(engine: &mut Engine, old: CommHandle, sources: &[i32], destinations: &[i32]) -> Result<Participants> {
    let size = engine.intracomm(old, "comm_old")?.group().size() as i32;
    for (argument, ranks) in [("sources", sources), ("destinations", destinations)] {
        if let Some(at) = ranks.iter().position(|rank| *rank >= size) {
            return Err(engine.no_such_rank(old, Class::Rank, &format!("{argument}[{at}]"), ranks[at]));
        }
    }
    Participants::next(engine, old)
}

fn finish(participants: &Participants, ends: [&[i32]; 2], weights: Option<Weights>, info: &Info) -> Result<CommHandle> {
    let neighbour = |rank: &i32| (*rank != PROC_NULL).then_some(*rank as usize);
    let [sources, destinations] = ends.map(|ranks| ranks.iter().map(neighbour).collect());
    let neighbours = Neighbours { sources, destinations, cartesian: false };
    let topology = Topology { neighbours, shape: Shape::Distributed(weights) };
    let new = super::topology::create(participants, participants.group().clone(), |_| topology)?;
    with(|engine| engine.comm(new).map(|comm| hints::apply(comm, info))).map(|()| new)
}

/// Each process gives its own edges.
pub fn create_adjacent(
    old: CommHandle,
    sources: &[i32],
    destinations: &[i32],
    weights: Option<Weights>,
    info: &Info,
) -> Result<CommHandle> {
    let participants = with(|engine| begin(engine, old, sources, destinations))?;
    finish(&participants, [sources, destinations], weights, info)
}

/// One end of an edge, on its way to the process at that end.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct End {
    owner: i32,
    other: i32,
    weight: u32,
    is_outgoing: u32,
    /// The rank that gave the edge. Both ends order their edges by it, so that repeated edges pair up.
    author: u32,
}

/// Delivers each end to its owner in log P rounds, without any process seeing the whole graph.
async fn deliver(team: &Team, mut ends: Vec<End>) -> Result<Vec<End>> {
    let (rank, size) = (team.rank(), team.size());
    for distance in doublings(size) {
        let leaving: Vec<_> =
            ends.extract_if(.., |end| ((end.owner as usize + size - rank) % size) & distance != 0).collect();
        ends.extend(shift(team, (rank + distance) % size, (rank + size - distance) % size, &leaving).await?);
    }
    ends.sort_by_key(|end| end.author);
    Ok(ends)
}

/// Any process gives any edges: `degrees[i]` of `destinations` belong to `sources[i]`.
pub fn create(
    old: CommHandle,
    (sources, degrees): (&[i32], &[usize]),
    destinations: &[i32],
    weights: Option<&[usize]>,
    info: &Info,
) -> Result<CommHandle> {
    let participants = with(|engine| begin(engine, old, sources, destinations))?;
    let (team, author) = (&participants.local, participants.local.rank() as u32);
    let starts = sources.iter().zip(degrees).flat_map(|(source, degree)| std::iter::repeat_n(*source, *degree));
    let ends = starts.zip(destinations).enumerate().flat_map(|(edge, (from, &to))| {
        let weight = weights.map_or(1, |weights| weights[edge] as u32);
        [(from, to, 1), (to, from, 0)].map(|(owner, other, is_outgoing)| End {
            owner,
            other,
            weight,
            is_outgoing,
            author,
        })
    });
    let ends = wait::block_on(deliver(team, ends.collect()))?;
    let side = |is_outgoing| -> (Vec<_>, Vec<_>) {
        ends.iter().filter(|end| end.is_outgoing == is_outgoing).map(|end| (end.other, end.weight as usize)).unzip()
    };
    let (incoming, outgoing) = (side(0), side(1));
    let weights = weights.map(|_| Weights { sources: incoming.1, destinations: outgoing.1 });
    finish(&participants, [&incoming.0, &outgoing.0], weights, info)
}
