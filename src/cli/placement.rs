//! Which processors a rank starts on, and which it may use. The topology is read only when binding is asked for.

use std::collections::BTreeMap;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

use crate::failure::Failure;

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
}

/// The affinity masks that a new rank takes in turn: one to move it, and one to keep.
#[derive(Default)]
pub struct Affinity {
    pub start: Option<CpuSet>,
    pub keep: Option<CpuSet>,
}

pub struct Placement {
    allowed: Vec<usize>,
    /// The sets that ranks are bound to in turn; empty without binding.
    bound: Vec<Vec<usize>>,
    first: usize,
}

impl Level {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "hwthread" | "thread" => Self::Thread,
            "core" => Self::Core,
            "l1cache" | "l1" => Self::Cache(1),
            "l2cache" | "l2" => Self::Cache(2),
            "l3cache" | "l3" => Self::Cache(3),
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
    /// The processors that the job may use; empty on a machine too large for a `CpuSet`.
    fn processors(&self) -> Result<Vec<usize>, Failure> {
        let allowed = sched_getaffinity(None).map_or(Vec::new(), |mask| members(&mask));
        match self.within.iter().chain(&self.explicit).flatten().find(|cpu| !allowed.contains(cpu)) {
            Some(cpu) => Err(Failure::usage(format!("cannot bind to processor {cpu}: we may use only {allowed:?}"))),
            None => Ok(self.within.clone().unwrap_or(allowed)),
        }
    }

    fn sets(&self, cpus: &[usize], object_of: impl Fn(Level, usize) -> Option<String>) -> Vec<Vec<usize>> {
        let bind = self.bind.or(self.width.map(|_| Level::Core)).or(self.map).unwrap_or(Level::Machine);
        if !self.explicit.is_empty() || bind == Level::Machine {
            return self.explicit.clone();
        }
        let objects = group(cpus, |cpu| object_of(bind, cpu));
        let domains = group(&objects, |object| object_of(self.map?, object[0]));
        let width = self.width.unwrap_or(1);
        if domains.iter().any(|domain| domain.len() < width) {
            return objects.chunks(width).map(<[_]>::concat).collect();
        }
        let rounds = 0..objects.len();
        let turn = |round| domains.iter().filter_map(move |domain| domain.chunks_exact(width).nth(round));
        rounds.flat_map(turn).map(<[_]>::concat).collect()
    }
}

impl Placement {
    pub fn new(binding: &Binding) -> Result<Self, Failure> {
        let allowed = binding.processors()?;
        // Rank 0 starts beside the launcher's processor, not on it, and so runs while the others are being started.
        let here = sched_getcpu();
        let first = allowed.iter().position(|&cpu| cpu > here).unwrap_or(0);
        Ok(Self { bound: binding.sets(&allowed, Level::object_of), allowed, first })
    }

    pub fn processor_count(&self) -> usize {
        self.allowed.len()
    }

    /// The processors that the launcher's `index`th process may use.
    pub fn processors(&self, index: usize) -> &[usize] {
        if self.bound.is_empty() { &self.allowed } else { &self.bound[index % self.bound.len()] }
    }

    pub fn affinity(&self, index: usize) -> Affinity {
        if self.allowed.is_empty() {
            return Affinity::default();
        }
        let start = self.allowed[(self.first + index) % self.allowed.len()];
        Affinity { start: self.bound.is_empty().then(|| mask(&[start])), keep: Some(mask(self.processors(index))) }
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
    fn sets(bind: Option<Level>, map: Option<Level>, width: Option<usize>) -> Vec<Vec<usize>> {
        let object_of = |level, cpu: usize| match level {
            Thread => Some(cpu.to_string()),
            Core => Some((cpu % 4).to_string()),
            Package => Some((cpu % 4 / 2).to_string()),
            _ => None,
        };
        Binding { bind, map, width, ..Binding::default() }.sets(&[0, 1, 2, 3, 4, 5, 6, 7], object_of)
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
