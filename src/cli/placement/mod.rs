//! Which processors a rank starts on, and which it may use. The topology is read only when binding is asked for.

mod pin;

use std::cell::OnceCell;
use std::collections::BTreeMap;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

use crate::failure::Failure;
use crate::program::Image;
use crate::rank::Rank;
pub use pin::{Pin, Unit};

/// A kind of hardware object that holds processors.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Level {
    Thread,
    Core,
    Cache(u8),
    Numa,
    Package,
    Machine,
}

/// What the flags ask for.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Binding {
    /// Bind each rank to objects of this kind.
    pub bind: Option<Level>,
    /// Deal neighbouring ranks out to different objects of this kind.
    pub map: Option<Level>,
    /// How many objects each rank gets.
    pub width: Option<usize>,
    /// Each rank's processors, spelled out.
    pub explicit: Vec<Vec<usize>>,
    /// Use only these processors.
    pub within: Option<Vec<usize>>,
    pub numbering: Numbering,
    /// Cut the host's processors into runs of neighbours, one for each rank.
    pub share: Option<Share>,
}

/// In which order the ranks of a host take the objects that they are mapped to.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Numbering {
    #[default]
    InTurn,
    /// Each object has as many ranks as in turn, but they are neighbours.
    Filled,
    /// So many neighbours on each object.
    Each(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Share {
    Even,
    /// So many processors each.
    Of(usize),
}

/// Processors that a rank may be bound to.
struct Set {
    /// The number of the mapped object that holds them.
    domain: usize,
    processors: Vec<usize>,
}

/// The affinity masks that a new rank takes in turn: one to move it, and one to keep.
#[derive(Default)]
pub struct Affinity {
    pub start: Option<CpuSet>,
    pub keep: Option<CpuSet>,
}

pub struct Placement {
    allowed: Vec<usize>,
    binding: Binding,
    /// The sets that ranks are bound to in turn; empty without binding.
    bound: Vec<Set>,
    /// The processors of each core of each package.
    packages: OnceCell<Vec<Vec<Vec<usize>>>>,
    first: usize,
}

impl Level {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "hwthread" | "thread" => Self::Thread,
            "core" => Self::Core,
            "l1cache" | "l1" | "l1dcache" | "l1icache" | "l1ucache" => Self::Cache(1),
            "l2cache" | "l2" | "l2dcache" | "l2icache" | "l2ucache" => Self::Cache(2),
            "l3cache" | "l3" | "l3dcache" | "l3icache" | "l3ucache" => Self::Cache(3),
            "numa" => Self::Numa,
            "socket" | "package" => Self::Package,
            "none" | "node" | "slot" | "board" | "machine" => Self::Machine,
            _ => return None,
        })
    }

    /// A text that is equal for the processors of one object.
    fn object_of(self, cpu: usize) -> Option<String> {
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        let read = |file: &str| std::fs::read_to_string(format!("{folder}/{file}")).ok();
        match self {
            Self::Thread => Some(cpu.to_string()),
            Self::Core => read("topology/thread_siblings_list").or(Some(cpu.to_string())),
            Self::Cache(level) => (0..8)
                .find(|index| read(&format!("cache/index{index}/level")) == Some(format!("{level}\n")))
                .and_then(|index| read(&format!("cache/index{index}/shared_cpu_list"))),
            Self::Numa => (std::fs::read_dir(&folder).ok()?.flatten())
                .filter_map(|entry| entry.file_name().into_string().ok())
                .find(|name| name.starts_with("node")),
            Self::Package => read("topology/physical_package_id"),
            Self::Machine => None,
        }
    }

    /// How many objects of this kind the job may use.
    pub fn count(self, binding: &Binding) -> usize {
        group(&binding.processors().unwrap_or_default(), |cpu| self.object_of(cpu)).len().max(1)
    }
}

impl Binding {
    /// Whether anything says how to bind, even if that is not at all.
    pub fn is_chosen(&self) -> bool {
        let is_mapped = self.map.is_some_and(|map| map != Level::Machine);
        is_mapped || self.bind.is_some() || self.width.is_some() || self.share.is_some() || !self.explicit.is_empty()
    }

    /// The processors that the job may use; empty on a machine too large for a `CpuSet`.
    fn processors(&self) -> Result<Vec<usize>, Failure> {
        let allowed = sched_getaffinity(None).map_or(Vec::new(), |mask| members(&mask));
        match self.within.iter().chain(&self.explicit).flatten().find(|cpu| !allowed.contains(cpu)) {
            Some(cpu) => Err(Failure::usage(format!("cannot bind to processor {cpu}: we may use only {allowed:?}"))),
            None => Ok(self.within.clone().unwrap_or(allowed)),
        }
    }

    fn sets(&self, cpus: &[usize], object_of: impl Fn(Level, usize) -> Option<String>) -> Vec<Set> {
        let plain = |sets: Vec<Vec<usize>>| sets.into_iter().map(|processors| Set { domain: 0, processors }).collect();
        let bind = self.bind.or(self.width.map(|_| Level::Core)).or(self.map).unwrap_or(Level::Machine);
        if !self.explicit.is_empty() || bind == Level::Machine {
            return plain(self.explicit.clone());
        }
        let objects = group(cpus, |cpu| object_of(bind, cpu));
        let mapped = group(cpus, |cpu| object_of(self.map?, cpu));
        if mapped.len() > objects.len() && self.width.is_none() {
            // Each rank is bound to the larger object around its own.
            let around = |own: &Vec<usize>| objects.iter().find(|object| object.contains(&own[0])).cloned();
            return mapped
                .iter()
                .filter_map(around)
                .zip(0..)
                .map(|(processors, domain)| Set { domain, processors })
                .collect();
        }
        let domains = group(&objects, |object| object_of(self.map?, object[0]));
        let width = self.width.unwrap_or(1);
        if domains.iter().any(|domain| domain.len() < width) {
            return plain(objects.chunks(width).map(<[_]>::concat).collect());
        }
        let set = |round, (objects, domain): (&Vec<Vec<usize>>, usize)| {
            Some(Set { domain, processors: objects.chunks_exact(width).nth(round)?.concat() })
        };
        (0..objects.len())
            .flat_map(|round| domains.iter().zip(0..).filter_map(move |domain| set(round, domain)))
            .collect()
    }
}

impl Numbering {
    /// The set of the `index`th of a host's `size` ranks.
    fn choose(self, sets: &[Set], index: usize, size: usize) -> Option<&Set> {
        match self {
            Self::InTurn => sets.get(index.checked_rem(sets.len())?),
            Self::Filled => {
                let mut taken: Vec<_> = sets.iter().cycle().take(size).collect();
                taken.sort_by_key(|set| set.domain);
                taken.get(index % size).copied()
            }
            Self::Each(ranks) => {
                let domains = sets.iter().map(|set| set.domain).max()? + 1;
                let (round, domain) = (index / ranks / domains, index / ranks % domains);
                sets.iter().filter(|set| set.domain == domain).cycle().nth(round * ranks + index % ranks)
            }
        }
    }
}

impl Share {
    /// The processors of the `index`th of a host's `size` ranks.
    fn of(self, cores: &[Vec<usize>], index: usize, size: usize) -> Vec<usize> {
        let threads = cores.concat();
        let run = |objects: usize, parts: usize| index % parts * objects / parts..(index % parts + 1) * objects / parts;
        let mut share = match self {
            Self::Even if size <= cores.len() => cores[run(cores.len(), size)].concat(),
            Self::Even => threads[run(threads.len(), size.min(threads.len()))].into(),
            Self::Of(width) => {
                threads.chunks_exact(width.min(threads.len())).cycle().nth(index).unwrap_or_default().into()
            }
        };
        share.sort_unstable();
        share
    }
}

/// Whether OpenMP will pin a program's threads, starting at the first processor that it may use.
fn pins_its_threads(image: &Image) -> bool {
    let [policy, places, list] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"]
        .map(|name| image.variable(name).map(<[u8]>::trim_ascii).filter(|value| !value.is_empty()));
    let names_processors = list.is_some() || places.is_some_and(|places| !places[0].is_ascii_alphabetic());
    !names_processors && policy.map_or(places.is_some(), |policy| !policy.eq_ignore_ascii_case(b"false"))
}

impl Placement {
    pub fn new(binding: &Binding) -> Result<Self, Failure> {
        let allowed = binding.processors()?;
        // Rank 0 starts beside the launcher's processor, not on it, and so runs while the others are being started.
        let here = sched_getcpu();
        let first = allowed.iter().position(|&cpu| cpu > here).unwrap_or(0);
        let bound = binding.sets(&allowed, Level::object_of);
        Ok(Self { allowed, binding: binding.clone(), bound, packages: OnceCell::new(), first })
    }

    pub fn processor_count(&self) -> usize {
        self.allowed.len()
    }

    fn packages(&self) -> &[Vec<Vec<usize>>] {
        self.packages.get_or_init(|| pin::packages(&self.allowed, Level::object_of))
    }

    /// Fails if a rankfile gives the rank something that this host lacks.
    pub fn check(&self, rank: &Rank) -> Result<(), Failure> {
        let found = rank.pin.as_ref().map(|pin| pin.processors(self.packages())).transpose();
        found
            .map(drop)
            .map_err(|why| Failure::usage(format!("cannot bind rank {} as the rankfile says: {why}", rank.rank)))
    }

    /// The processors that the launcher's `index`th process is bound to, if it is.
    fn bound_to(&self, rank: &Rank, image: &Image, index: usize) -> Option<Vec<usize>> {
        if let Some(pin) = &rank.pin {
            return pin.processors(self.packages()).ok();
        }
        // Left unbound, every rank would pin its first thread to the same core.
        let would_collide = !self.binding.is_chosen() && rank.local_size > 1 && pins_its_threads(image);
        match self.binding.share.or(would_collide.then_some(Share::Even)).filter(|_| !self.allowed.is_empty()) {
            Some(share) => Some(share.of(&self.packages().concat(), index, rank.local_size)),
            None => {
                self.binding.numbering.choose(&self.bound, index, rank.local_size).map(|set| set.processors.clone())
            }
        }
    }

    /// The processors that it may use.
    pub fn processors(&self, rank: &Rank, image: &Image, index: usize) -> Vec<usize> {
        self.bound_to(rank, image, index).unwrap_or_else(|| self.allowed.clone())
    }

    pub fn affinity(&self, rank: &Rank, image: &Image, index: usize) -> Affinity {
        if self.allowed.is_empty() {
            return Affinity::default();
        }
        let start = self.allowed[(self.first + index) % self.allowed.len()];
        let bound = self.bound_to(rank, image, index);
        Affinity {
            start: bound.is_none().then(|| mask(&[start])),
            keep: Some(mask(bound.as_ref().unwrap_or(&self.allowed))),
        }
    }
}

/// Reads a list such as `0,2-4`.
pub fn parse_processors(list: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in list.split([',', '+']) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        cpus.extend((first <= last && last < CpuSet::MAX_CPU).then_some(first..=last)?);
    }
    Some(cpus)
}

/// Gathers the items with equal keys, in order of first appearance.
fn group<T: Clone, K: Ord>(items: &[T], key: impl Fn(T) -> K) -> Vec<Vec<T>> {
    let mut positions = BTreeMap::new();
    let mut groups = Vec::new();
    for item in items {
        let position = *positions.entry(key(item.clone())).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[position].push(item.clone());
    }
    groups
}

fn mask(cpus: &[usize]) -> CpuSet {
    let mut mask = CpuSet::new();
    cpus.iter().for_each(|&cpu| mask.set(cpu));
    mask
}

fn members(mask: &CpuSet) -> Vec<usize> {
    (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect()
}

#[cfg(test)]
mod tests {
    use super::Level::*;
    use super::*;

    /// Two packages of two cores, where processors `n` and `n + 4` share a core.
    fn numbered_sets(bind: Option<Level>, map: Option<Level>, width: Option<usize>) -> Vec<Set> {
        let object_of = |level, cpu: usize| match level {
            Thread => Some(cpu.to_string()),
            Core => Some((cpu % 4).to_string()),
            Package => Some((cpu % 4 / 2).to_string()),
            _ => None,
        };
        Binding { bind, map, width, ..Binding::default() }.sets(&[0, 1, 2, 3, 4, 5, 6, 7], object_of)
    }

    fn sets(bind: Option<Level>, map: Option<Level>, width: Option<usize>) -> Vec<Vec<usize>> {
        numbered_sets(bind, map, width).into_iter().map(|set| set.processors).collect()
    }

    #[test]
    fn neighbours_share_an_object_when_it_is_filled_or_has_a_count() {
        let first_processors = |bind, numbering: Numbering, size| {
            let sets = numbered_sets(Some(bind), Some(Package), None);
            Vec::from_iter((0..size).map(|index| numbering.choose(&sets, index, size).unwrap().processors[0]))
        };
        assert_eq!(first_processors(Core, Numbering::InTurn, 3), [0, 2, 1]);
        assert_eq!(first_processors(Core, Numbering::Filled, 3), [0, 1, 2]);
        assert_eq!(first_processors(Core, Numbering::Filled, 2), [0, 2]);
        assert_eq!(first_processors(Core, Numbering::Each(2), 2), [0, 1]);
        assert_eq!(first_processors(Package, Numbering::Each(2), 4), [0, 0, 2, 2]);
    }

    #[test]
    fn a_rank_may_be_bound_to_the_object_around_its_own() {
        let (first, second) = ([0, 1, 4, 5], [2, 3, 6, 7]);
        assert_eq!(sets(Some(Package), Some(Core), None), [first, first, second, second]);
    }

    #[test]
    fn shares_split_a_core_only_when_they_must() {
        let cores = [vec![0, 3], vec![1, 4], vec![2, 5]];
        let shares = |share: Share, size| Vec::from_iter((0..size).map(|index| share.of(&cores, index, size)));
        assert_eq!(shares(Share::Even, 2), [&[0, 3][..], &[1, 2, 4, 5]]);
        assert_eq!(shares(Share::Even, 7), [[0], [3], [1], [4], [2], [5], [0]]);
        assert_eq!(shares(Share::Of(2), 2), [[0, 3], [1, 4]]);
        assert_eq!(shares(Share::Of(9), 1), [[0, 1, 2, 3, 4, 5]]);
    }

    #[test]
    fn nothing_is_bound_unless_asked() {
        assert!(sets(None, None, None).is_empty());
        assert!(sets(None, Some(Machine), None).is_empty());
        assert!(sets(Some(Machine), Some(Core), Some(2)).is_empty());
    }

    #[test]
    fn ranks_are_dealt_over_the_mapped_objects() {
        assert_eq!(sets(Some(Core), None, None), [[0, 4], [1, 5], [2, 6], [3, 7]]);
        assert_eq!(sets(Some(Core), Some(Package), None), [[0, 4], [2, 6], [1, 5], [3, 7]]);
        assert_eq!(sets(None, Some(Package), None), [[0, 1, 4, 5], [2, 3, 6, 7]]);
        assert_eq!(sets(None, Some(Machine), Some(2)), [[0, 4, 1, 5], [2, 6, 3, 7]]);
        assert_eq!(sets(None, Some(Core), Some(2)), [[0, 4, 1, 5], [2, 6, 3, 7]]);
    }

    #[test]
    fn processor_lists_take_ranges() {
        assert_eq!(parse_processors("0, 2-4"), Some(vec![0, 2, 3, 4]));
        for bad in ["", "3-1", "a", "0-99999999999"] {
            assert_eq!(parse_processors(bad), None);
        }
    }
}
