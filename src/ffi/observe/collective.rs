//! What a collective call gives to each partner and takes from each. Only the arguments that count for this process's
//! part in it are looked at.

use ferrule_engine::coll::{Place, Role, topology_of};
use ferrule_engine::handle::{CommHandle, Handle, Kind, TypeHandle};
use ferrule_engine::observe::event::Blocks;
use ferrule_engine::observe::{Items, Nature, Terms, Work};

use super::arguments::Arguments;
use super::work::{BUFFER, RECV, SEND};

/// These take a turn among the collectives of their first communicator, and move none of the program's data.
const WITHOUT_DATA: &str = "barrier comm_dup comm_dup_with_info comm_idup comm_idup_with_info comm_create comm_split \
    comm_split_type cart_create cart_sub graph_create dist_graph_create dist_graph_create_adjacent intercomm_create \
    intercomm_merge comm_spawn comm_spawn_multiple comm_accept comm_connect file_open win_create win_create_dynamic \
    win_allocate win_allocate_shared";

/// The names of the parameters that describe one direction's blocks.
struct Names {
    even: [&'static str; 3],
    counts: &'static str,
    displacements: &'static str,
    types: &'static str,
}

const SENT: Names = Names { even: SEND, counts: "sendcounts", displacements: "sdispls", types: "sendtypes" };
const RECEIVED: Names = Names { even: RECV, counts: "recvcounts", displacements: "rdispls", types: "recvtypes" };

/// One direction: what the partners see of it, and the memory behind that.
#[derive(Clone)]
struct Flow(Blocks<Items>, Vec<Items>);

impl Flow {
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

pub(super) fn work(arguments: &Arguments) -> Option<Work> {
    let (comm, operation) = (arguments.comm()?, arguments.site.operation);
    let member = Member { arguments, comm, place: Place::of(comm).ok()? };
    let root = arguments.rank("root");
    let role = root.map(|root| member.place.role(root)).transpose().ok()?;
    let (Flow(gives, reads), Flow(takes, writes)) = match (operation, role) {
        (_, Some(Role::Idle)) => (Flow::NONE, Flow::NONE),
        ("bcast", Some(Role::Root)) => (member.same(BUFFER)?, Flow::NONE),
        ("bcast", _) => (Flow::NONE, member.same(BUFFER)?),
        ("gather" | "gatherv", Some(role)) => member.rooted(role, SEND, &RECEIVED)?,
        ("scatter" | "scatterv", Some(role)) => member.rooted(role, RECV, &SENT).map(|(own, all)| (all, own))?,
        ("allgather" | "allgatherv", _) => member.allgather()?,
        ("alltoall" | "alltoallv" | "alltoallw", _) => {
            let sent = if arguments.is_in_place("sendbuf") { &RECEIVED } else { &SENT };
            (member.to_each(sent)?, member.to_each(&RECEIVED)?)
        }
        ("reduce" | "allreduce" | "scan" | "exscan", _) => member.reduce(role)?,
        ("reduce_scatter" | "reduce_scatter_block", _) => member.reduce_scatter()?,
        _ if operation.starts_with("neighbor_") => member.with_neighbours()?,
        _ => WITHOUT_DATA.split(' ').any(|name| name == operation).then_some((Flow::NONE, Flow::NONE))?,
    };
    let op = arguments.handle("op").filter(|_| role != Some(Role::Idle));
    Some(Work { nature: Nature::Collective(Box::new(Terms { root, op, gives, takes })), reads, writes })
}

impl Member<'_> {
    fn same(&self, names: [&str; 3]) -> Option<Flow> {
        self.arguments.items(names).map(Flow::same)
    }

    fn block(&self, names: &Names, index: usize) -> Option<Items> {
        let (arguments, [address, _, datatype]) = (self.arguments, names.even);
        let Some(count) = arguments.entry(names.counts, index) else {
            let first = arguments.items(names.even)?;
            return Some(moved((index * first.count) as isize, first));
        };
        let count = usize::try_from(count).ok()?;
        let displacement = arguments.entry(names.displacements, index).or_else(|| arguments.entry("displs", index))?;
        let Some(types) = arguments.word(names.types) else {
            return arguments.so_many(address, count, datatype).map(|items| moved(displacement, items));
        };
        let datatype = arguments.handle_at(Kind::Type, types, index).map_or(TypeHandle::NULL, TypeHandle);
        arguments.items_at(address, displacement, count, datatype)
    }

    fn to_each(&self, names: &Names) -> Option<Flow> {
        if self.arguments.word(names.counts).is_some() {
            let blocks = (0..self.place.partners).map(|rank| Some((rank, self.block(names, rank)?)));
            return blocks.collect::<Option<_>>().map(Flow::listed);
        }
        let each = self.arguments.items(names.even)?;
        let all = self.arguments.so_many(names.even[0], each.count.checked_mul(self.place.partners)?, names.even[2])?;
        Some(Flow(Blocks::Same(each), vec![all]))
    }

    /// Its own block, and the root's blocks.
    fn rooted(&self, role: Role, own: [&str; 3], all: &Names) -> Option<(Flow, Flow)> {
        if role != Role::Root {
            return Some((self.same(own)?, Flow::NONE));
        }
        let has_own = !self.place.is_inter && !self.arguments.is_in_place(own[0]);
        let mut all = self.to_each(all)?;
        if !has_own && !self.place.is_inter {
            all.1 = self.without_own_block(&all);
        }
        Some((if has_own { self.same(own)? } else { Flow::NONE }, all))
    }

    /// A block that stays in place is neither read nor written.
    fn without_own_block(&self, flow: &Flow) -> Vec<Items> {
        let others = (0..self.place.partners).filter(|&rank| rank != self.place.rank);
        let block = |rank: usize| match &flow.0 {
            Blocks::Same(first) => moved((rank * first.count) as isize, first.clone()),
            Blocks::Listed(blocks) => blocks[rank].1.clone(),
        };
        others.map(block).collect()
    }

    fn allgather(&self) -> Option<(Flow, Flow)> {
        let mut all = self.to_each(&RECEIVED)?;
        if !self.arguments.is_in_place("sendbuf") {
            return Some((self.same(SEND)?, all));
        }
        let own = (!self.place.is_inter).then(|| self.block(&RECEIVED, self.place.rank))??;
        all.1 = self.without_own_block(&all);
        Some((Flow::same(own), all))
    }

    fn operands(&self, count: usize) -> Option<Items> {
        let address = if self.arguments.is_in_place("sendbuf") { "recvbuf" } else { "sendbuf" };
        self.arguments.so_many(address, count, "datatype")
    }

    fn reduce(&self, role: Option<Role>) -> Option<(Flow, Flow)> {
        let (count, is_root) = (self.arguments.count("count")?, role == Some(Role::Root));
        let is_first_of_exscan = self.arguments.site.operation == "exscan" && self.place.rank == 0;
        let gives = if is_root && self.place.is_inter { Flow::NONE } else { Flow::same(self.operands(count)?) };
        let has_result = (is_root || role.is_none()) && !is_first_of_exscan;
        Some((gives, if has_result { self.same(["recvbuf", "count", "datatype"])? } else { Flow::NONE }))
    }

    fn reduce_scatter(&self) -> Option<(Flow, Flow)> {
        let (arguments, place) = (self.arguments, self.place);
        let count =
            |rank| arguments.count("recvcount").or_else(|| arguments.entry("recvcounts", rank)?.try_into().ok());
        let counts: Vec<usize> = (0..place.size).map(count).collect::<Option<_>>()?;
        let all = self.operands(counts.iter().try_fold(0_usize, |sum, &count| sum.checked_add(count))?)?;
        let own = arguments.so_many("recvbuf", counts[place.rank], "datatype")?;
        // Each group of an intercommunicator divides the other's vector as it likes.
        let (gives, takes) = if place.is_inter {
            (Blocks::Same(all.clone()), Blocks::Same(all.clone()))
        } else {
            let parts = counts.iter().map(|&count| Items { count, ..all.clone() });
            (Blocks::Listed(parts.enumerate().collect()), Blocks::Same(own.clone()))
        };
        Some((Flow(gives, vec![all]), Flow(takes, vec![own])))
    }

    fn with_neighbours(&self) -> Option<(Flow, Flow)> {
        let topology = topology_of(self.comm).ok()?;
        let neighbours = &topology.neighbours;
        let flow = |ranks: &[Option<usize>], swapped: bool, block: &dyn Fn(usize) -> Option<Items>| {
            let order = (0..ranks.len()).map(|index| index ^ usize::from(swapped));
            let blocks = order.filter_map(|index| ranks[index].map(|rank| Some((rank, block(index)?))));
            blocks.collect::<Option<_>>().map(Flow::listed)
        };
        let is_gather = self.arguments.site.operation.contains("allgather");
        let sent = |index| if is_gather { self.arguments.items(SEND) } else { self.block(&SENT, index) };
        let gives = flow(&neighbours.destinations, false, &sent)?;
        Some((gives, flow(&neighbours.sources, neighbours.cartesian, &|index| self.block(&RECEIVED, index))?))
    }
}

/// The same items, so many extents further on.
fn moved(extents: isize, items: Items) -> Items {
    Items { address: items.address.wrapping_add_signed(extents.wrapping_mul(items.datatype.extent())), ..items }
}
