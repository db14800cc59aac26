//! Groups: ordered sets of processes. Every operation takes time in proportion to the sizes of its groups, or less.

use std::cell::OnceCell;
use std::sync::Arc;

pub use ferrule_rte::Peer;
use ferrule_sys::table::Table;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::handle::{GroupHandle, Handle, Kind, SessionHandle};
use crate::{Engine, Result};

#[derive(Clone, Debug)]
pub struct Group {
    peers: Arc<[Peer]>,
    /// The session that it comes from, or null for the world model.
    pub(crate) session: SessionHandle,
}

/// From most to least alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Identical,
    Congruent,
    Similar,
    Unequal,
}

impl Group {
    #[inline(always)]
    pub fn peers(&self) -> &[Peer] {
        &self.peers
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.peers.len()
    }

    /// A search, unless the members are evenly spaced. For many processes, use [`Group::ranks`].
    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        self.rank_by_stride(peer).or_else(|| self.peers.iter().position(|member| *member == peer))
    }

    /// The rank of `peer`, if it is where the distance between the first two members predicts, as in most groups.
    #[inline]
    fn rank_by_stride(&self, peer: Peer) -> Option<usize> {
        let [first, second] = self.peers.first_chunk()?.map(|member| i64::from(member.0));
        let distance = i64::from(peer.0) - first;
        let rank = if second - first == 1 { distance } else { distance.checked_div(second - first)? } as usize;
        (self.peers.get(rank) == Some(&peer)).then_some(rank)
    }

    /// The rank of each member.
    pub fn ranks(&self) -> FxHashMap<Peer, usize> {
        self.peers.iter().copied().zip(0..).collect()
    }

    /// Another group of the same session.
    pub(crate) fn sibling(&self, peers: impl IntoIterator<Item = Peer>) -> Group {
        Group { peers: peers.into_iter().collect(), session: self.session }
    }

    /// The members with these ranks, which must be valid and distinct.
    pub(crate) fn pick(&self, ranks: impl IntoIterator<Item = usize>) -> Group {
        self.sibling(ranks.into_iter().map(|rank| self.peers[rank]))
    }

    fn filter(&self, other: &Group, shared: bool) -> Group {
        let others: FxHashSet<_> = other.peers.iter().collect();
        self.sibling(self.peers.iter().copied().filter(|peer| others.contains(peer) == shared))
    }

    pub fn intersection(&self, other: &Group) -> Group {
        self.filter(other, true)
    }

    pub fn difference(&self, other: &Group) -> Group {
        self.filter(other, false)
    }

    pub fn union(&self, other: &Group) -> Group {
        // The empty group belongs to no session.
        let origin = if self.size() == 0 { other } else { self };
        origin.sibling(self.peers.iter().chain(other.difference(self).peers()).copied())
    }

    pub fn compare(&self, other: &Group) -> Comparison {
        if self == other {
            Comparison::Identical
        } else if self.size() == other.size() && self.difference(other).size() == 0 {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    /// The ranks that the program's `argument` lists, which must be valid and distinct.
    fn rank_set(&self, ranks: &[usize], argument: &str) -> Result<FxHashSet<usize>> {
        let mut set = FxHashSet::with_capacity_and_hasher(ranks.len().min(self.size()), FxBuildHasher);
        for &rank in ranks {
            self.check_rank(rank as i64, argument)?;
            require!(set.insert(rank), Rank, "{argument} holds {rank} twice");
        }
        Ok(set)
    }

    #[inline]
    fn check_rank(&self, rank: i64, argument: &str) -> Result<()> {
        let size = self.size();
        require!((0..size as i64).contains(&rank), Rank, "{argument} holds {rank}, but the group's size is {size}");
        Ok(())
    }

    pub fn include(&self, ranks: &[usize], argument: &str) -> Result<Group> {
        self.rank_set(ranks, argument).map(|_| self.pick(ranks.iter().copied()))
    }

    pub fn exclude(&self, ranks: &[usize], argument: &str) -> Result<Group> {
        self.rank_set(ranks, argument).map(|set| self.pick((0..self.size()).filter(|rank| !set.contains(rank))))
    }

    /// The ranks in triplets of first, last and stride. It stops early once some rank must have been repeated.
    pub fn expand(&self, ranges: &[[i32; 3]]) -> Result<Vec<usize>> {
        let mut ranks = Vec::new();
        for range in ranges {
            let [first, last, stride] = range.map(i64::from);
            require!(stride != 0, Arg, "ranges holds {range:?}, but a stride must not be 0");
            require!((last - first) * stride >= 0, Arg, "ranges holds {range:?}, whose stride leads away from its end");
            let steps = (last - first) / stride;
            self.check_rank(first, "ranges")?;
            self.check_rank(first + steps * stride, "ranges")?;
            ranks.extend((0..=steps).map(|step| (first + step * stride) as usize));
            if ranks.len() > self.size() {
                break;
            }
        }
        Ok(ranks)
    }
}

impl Default for Group {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.peers, &other.peers) || self.peers == other.peers
    }
}

impl Eq for Group {}

impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        Self { peers: peers.into_iter().collect(), session: SessionHandle::NULL }
    }
}

struct Entry {
    group: Group,
    /// Made on the first search, since programs translate ranks one at a time.
    ranks: OnceCell<FxHashMap<Peer, usize>>,
}

impl Entry {
    #[inline(always)]
    fn rank_of(&self, peer: Peer) -> Option<usize> {
        self.group.rank_by_stride(peer).or_else(|| self.search(peer))
    }

    #[inline(never)]
    fn search(&self, peer: Peer) -> Option<usize> {
        self.ranks.get_or_init(|| self.group.ranks()).get(&peer).copied()
    }
}

pub(crate) struct Groups {
    table: Table<Box<Entry>>,
    empty: Entry,
    /// The last that were freed. Libraries ask for a communicator's group, translate a rank and free the group, over and over.
    spares: [Option<Box<Entry>>; 2],
}

impl Default for Groups {
    fn default() -> Self {
        let empty = Entry { group: Group::default(), ranks: OnceCell::new() };
        Self { table: Kind::Group.table(), empty, spares: Default::default() }
    }
}

impl Engine {
    #[inline]
    fn group_entry(&self, handle: GroupHandle) -> Result<&Entry> {
        match handle {
            GroupHandle::EMPTY => Ok(&self.groups.empty),
            _ => self.groups.table.get(handle.0).map(Box::as_ref).ok_or_else(|| handle.invalid()),
        }
    }

    pub fn group(&self, handle: GroupHandle) -> Result<Group> {
        self.group_entry(handle).map(|entry| entry.group.clone())
    }

    #[inline]
    pub fn group_size(&self, handle: GroupHandle) -> Result<usize> {
        self.group_entry(handle).map(|entry| entry.group.size())
    }

    /// This process's rank in a group.
    pub fn group_rank(&self, handle: GroupHandle) -> Result<Option<usize>> {
        let entry = self.group_entry(handle)?;
        Ok(self.main.pml.as_ref().and_then(|pml| entry.rank_of(pml.me())))
    }

    /// Gives the rank in `to` of a member of `from`. [`PROC_NULL`](crate::PROC_NULL) stands for itself.
    #[inline(always)]
    pub fn translation(&self, from: GroupHandle, to: GroupHandle) -> Result<impl Fn(i32) -> Result<Option<i32>>> {
        let (from, to) = (&self.group_entry(from)?.group, self.group_entry(to)?);
        Ok(
            #[inline(always)]
            move |rank: i32| {
                if rank == crate::PROC_NULL {
                    return Ok(Some(rank));
                }
                from.check_rank(rank.into(), "ranks1")?;
                Ok(to.rank_of(from.peers[rank as usize]).map(|rank| rank as i32))
            },
        )
    }

    #[inline]
    pub fn add_group(&mut self, group: Group) -> GroupHandle {
        match group.size() {
            0 => GroupHandle::EMPTY,
            _ => GroupHandle(self.groups.table.insert(Box::new(Entry { group, ranks: OnceCell::new() }))),
        }
    }

    /// Like [`Engine::add_group`], for one that is not empty and that something else keeps.
    #[inline(always)]
    pub fn add_group_like(&mut self, group: &Group) -> GroupHandle {
        let is_same = |spare: &mut Box<Entry>| {
            Arc::ptr_eq(&spare.group.peers, &group.peers) && spare.group.session == group.session
        };
        match self.groups.spares.iter_mut().find_map(|spare| spare.take_if(is_same)) {
            Some(spare) => GroupHandle(self.groups.table.insert(spare)),
            None => self.add_group(group.clone()),
        }
    }

    #[inline(always)]
    pub fn free_group(&mut self, handle: GroupHandle) -> Result<()> {
        let Groups { table, spares, .. } = &mut self.groups;
        let Some(entry) = table.remove(handle.0) else {
            return if handle == GroupHandle::EMPTY { Ok(()) } else { Err(handle.invalid()) };
        };
        if spares[0].is_some() {
            spares.swap(0, 1);
        }
        spares[0] = Some(entry);
        Ok(())
    }
}
