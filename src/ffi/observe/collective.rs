//! What a collective call sends to each partner and receives from each. Only the arguments that are significant at this
//! process are read.

use ferrule_engine::coll::{Place, Role, topology_of};
use ferrule_engine::handle::{CommHandle, Handle, Kind, TypeHandle};
use ferrule_engine::observe::{Collective, Items, Transfer, Work};
use ferrule_engine::{PROC_NULL, ROOT};
use ferrule_protocol::observe::{Blocks, Root};

use super::arguments::{Arguments, BUFFER, RECV, SEND};
use super::description::{Name, Pattern};

/// The names of the parameters that describe one direction's blocks.
struct Names {
    even: [Name; 3],
    counts: Name,
    displacements: Name,
    types: Name,
}

const SENT: Names =
    Names { even: SEND, counts: Name::SendCounts, displacements: Name::SDispls, types: Name::SendTypes };
const RECEIVED: Names =
    Names { even: RECV, counts: Name::RecvCounts, displacements: Name::RDispls, types: Name::RecvTypes };

/// One direction: what the partners see of it, and the memory behind that.
#[derive(Clone)]
struct Direction(Blocks<Items>, Vec<Items>);

impl Direction {
    const NONE: Self = Self(Blocks::NONE, Vec::new());

    fn same(items: Items) -> Self {
        Self(Blocks::Same(items.clone()), vec![items])
    }

    fn listed(blocks: Vec<(usize, Items)>) -> Self {
        let memory = blocks.iter().map(|(_, items)| items.clone()).collect();
        Self(Blocks::Listed(blocks), memory)
    }
}

struct Member<'a> {
    arguments: &'a Arguments<'a>,
    comm: CommHandle,
    place: Place,
}

pub(super) fn work(pattern: Pattern, arguments: &Arguments) -> Option<Work> {
    let comm = arguments.comm()?;
    let member = Member { arguments, comm, place: Place::of(comm).ok()? };
    let root = arguments.rank(Name::Root);
    let role = root.map(|root| member.place.role(root)).transpose().ok()?;
    let (Direction(sends, reads), Direction(receives, writes)) = match (pattern, role) {
        (Pattern::Barrier, _) | (_, Some(Role::Idle)) => (Direction::NONE, Direction::NONE),
        (Pattern::Bcast, Some(Role::Root)) => (member.same(BUFFER)?, Direction::NONE),
        (Pattern::Bcast, _) => (Direction::NONE, member.same(BUFFER)?),
        (Pattern::Gather, Some(role)) => member.rooted(role, SEND, &RECEIVED)?,
        (Pattern::Scatter, Some(role)) => member.rooted(role, RECV, &SENT).map(|(own, all)| (all, own))?,
        (Pattern::Allgather, _) => member.allgather()?,
        (Pattern::Alltoall, _) => {
            let sent = if arguments.is_in_place(Name::SendBuf) { &RECEIVED } else { &SENT };
            (member.to_each(sent)?, member.to_each(&RECEIVED)?)
        }
        (Pattern::Reduce | Pattern::Exscan, _) => member.reduce(pattern, role)?,
        (Pattern::ReduceScatter, _) => member.reduce_scatter()?,
        (Pattern::NeighborAllgather | Pattern::NeighborAlltoall, _) => member.with_neighbours(pattern)?,
        _ => return None,
    };
    let root = root.map(|root| match root {
        ROOT => Root::Caller,
        PROC_NULL => Root::ProcNull,
        rank => Root::Rank(rank as usize),
    });
    let op = arguments.handle(Name::Op).filter(|_| role != Some(Role::Idle));
    Some(Work { transfer: Transfer::Collective(Box::new(Collective { root, op, sends, receives })), reads, writes })
}

impl Member<'_> {
    fn same(&self, names: [Name; 3]) -> Option<Direction> {
        self.arguments.items(names).map(Direction::same)
    }

    fn block(&self, names: &Names, index: usize) -> Option<Items> {
        let (arguments, [address, _, datatype]) = (self.arguments, names.even);
        let Some(count) = arguments.entry(names.counts, index) else {
            let first = arguments.items(names.even)?;
            return Some(moved((index * first.count) as isize, first));
        };
        let count = usize::try_from(count).ok()?;
        let displacement =
            arguments.entry(names.displacements, index).or_else(|| arguments.entry(Name::Displs, index))?;
        let Some(types) = arguments.word(names.types) else {
            return arguments.items_with_count(address, count, datatype).map(|items| moved(displacement, items));
        };
        let datatype = arguments.handle_at(Kind::Type, types, index).map_or(TypeHandle::NULL, TypeHandle);
        arguments.items_at(address, displacement, count, datatype)
    }

    fn to_each(&self, names: &Names) -> Option<Direction> {
        if self.arguments.word(names.counts).is_some() {
            let blocks = (0..self.place.partners).map(|rank| Some((rank, self.block(names, rank)?)));
            return blocks.collect::<Option<_>>().map(Direction::listed);
        }
        let each = self.arguments.items(names.even)?;
        let all = self.arguments.items_with_count(
            names.even[0],
            each.count.checked_mul(self.place.partners)?,
            names.even[2],
        )?;
        Some(Direction(Blocks::Same(each), vec![all]))
    }

    /// Its own block, and the root's blocks.
    fn rooted(&self, role: Role, own: [Name; 3], all: &Names) -> Option<(Direction, Direction)> {
        if role != Role::Root {
            return Some((self.same(own)?, Direction::NONE));
        }
        let has_own = !self.place.is_inter && !self.arguments.is_in_place(own[0]);
        let mut all = self.to_each(all)?;
        if !has_own && !self.place.is_inter {
            all.1 = self.without_own_block(&all);
        }
        Some((if has_own { self.same(own)? } else { Direction::NONE }, all))
    }

    /// A block that stays in place is neither read nor written.
    fn without_own_block(&self, direction: &Direction) -> Vec<Items> {
        let others = (0..self.place.partners).filter(|&rank| rank != self.place.rank);
        let block = |rank: usize| match &direction.0 {
            Blocks::Same(first) => moved((rank * first.count) as isize, first.clone()),
            Blocks::Listed(blocks) => blocks[rank].1.clone(),
        };
        others.map(block).collect()
    }

    fn allgather(&self) -> Option<(Direction, Direction)> {
        let mut all = self.to_each(&RECEIVED)?;
        if !self.arguments.is_in_place(Name::SendBuf) {
            return Some((self.same(SEND)?, all));
        }
        let own = (!self.place.is_inter).then(|| self.block(&RECEIVED, self.place.rank))??;
        all.1 = self.without_own_block(&all);
        Some((Direction::same(own), all))
    }

    fn operands(&self, count: usize) -> Option<Items> {
        let address = if self.arguments.is_in_place(Name::SendBuf) { Name::RecvBuf } else { Name::SendBuf };
        self.arguments.items_with_count(address, count, Name::Datatype)
    }

    fn reduce(&self, pattern: Pattern, role: Option<Role>) -> Option<(Direction, Direction)> {
        let (count, is_root) = (self.arguments.count(Name::Count)?, role == Some(Role::Root));
        let is_first_of_exscan = pattern == Pattern::Exscan && self.place.rank == 0;
        let sends =
            if is_root && self.place.is_inter { Direction::NONE } else { Direction::same(self.operands(count)?) };
        let has_result = (is_root || role.is_none()) && !is_first_of_exscan;
        Some((
            sends,
            if has_result { self.same([Name::RecvBuf, Name::Count, Name::Datatype])? } else { Direction::NONE },
        ))
    }

    fn reduce_scatter(&self) -> Option<(Direction, Direction)> {
        let (arguments, place) = (self.arguments, self.place);
        let count = |rank| {
            arguments.count(Name::RecvCount).or_else(|| arguments.entry(Name::RecvCounts, rank)?.try_into().ok())
        };
        let counts: Vec<usize> = (0..place.size).map(count).collect::<Option<_>>()?;
        let all = self.operands(counts.iter().try_fold(0_usize, |sum, &count| sum.checked_add(count))?)?;
        let own = arguments.items_with_count(Name::RecvBuf, counts[place.rank], Name::Datatype)?;
        // Each group of an intercommunicator divides the other's vector as it likes.
        let (sends, receives) = if place.is_inter {
            (Blocks::Same(all.clone()), Blocks::Same(all.clone()))
        } else {
            let parts = counts.iter().map(|&count| Items { count, ..all.clone() });
            (Blocks::Listed(parts.enumerate().collect()), Blocks::Same(own.clone()))
        };
        Some((Direction(sends, vec![all]), Direction(receives, vec![own])))
    }

    fn with_neighbours(&self, pattern: Pattern) -> Option<(Direction, Direction)> {
        let topology = topology_of(&self.comm).ok()?;
        let neighbours = &topology.neighbours;
        let direction = |ranks: &[Option<usize>], swapped: bool, block: &dyn Fn(usize) -> Option<Items>| {
            let order = (0..ranks.len()).map(|index| index ^ usize::from(swapped));
            let blocks = order.filter_map(|index| ranks[index].map(|rank| Some((rank, block(index)?))));
            blocks.collect::<Option<_>>().map(Direction::listed)
        };
        let is_gather = pattern == Pattern::NeighborAllgather;
        let sent = |index| if is_gather { self.arguments.items(SEND) } else { self.block(&SENT, index) };
        let sends = direction(&neighbours.destinations, false, &sent)?;
        Some((sends, direction(&neighbours.sources, neighbours.cartesian, &|index| self.block(&RECEIVED, index))?))
    }
}

/// The same items, at an offset that is given in extents.
fn moved(extents: isize, items: Items) -> Items {
    Items { address: items.address.wrapping_add_signed(extents.wrapping_mul(items.datatype.extent())), ..items }
}
