//! The parts of the machine that this process is confined to, from its affinity mask and sysfs.

use std::fs;

use ferrule_sys::host;
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::info::Info;

pub const RESOURCE_KEY: &str = "mpi_hw_resource_type";

/// Named as in hwloc, since those are the names that programs ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Machine,
    Package,
    NumaNode,
    L3Cache,
    L2Cache,
    L1Cache,
    Core,
    Thread,
}

impl Resource {
    /// From large to small.
    pub(super) const ALL: [Resource; 8] = [
        Self::Machine,
        Self::Package,
        Self::NumaNode,
        Self::L3Cache,
        Self::L2Cache,
        Self::L1Cache,
        Self::Core,
        Self::Thread,
    ];

    /// Its own name comes first.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Machine => &["Machine", "mpi_shared_memory", "node", "host"],
            Self::Package => &["Package", "socket"],
            Self::NumaNode => &["NUMANode", "numa"],
            Self::L3Cache => &["L3Cache"],
            Self::L2Cache => &["L2Cache"],
            Self::L1Cache => &["L1Cache"],
            Self::Core => &["Core"],
            Self::Thread => &["PU", "hwthread"],
        }
    }

    pub fn uri(self) -> String {
        format!("hwloc://{}", self.names()[0])
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        let name = name.trim().trim_start_matches("hwloc://");
        Self::ALL.into_iter().find(|resource| resource.names().iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// The CPUs of the instance that holds `cpu`, as a list like `0-3,8`. `None` if the machine shows none.
    fn cpus_around(self, cpu: usize) -> Option<String> {
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        let read = |path: &str| fs::read_to_string(format!("{folder}/{path}")).ok();
        let cache = |level: &str| {
            let levels = (0..).map_while(|index| Some((index, read(&format!("cache/index{index}/level"))?)));
            let (index, _) = levels.into_iter().find(|(_, found)| found.trim() == level)?;
            read(&format!("cache/index{index}/shared_cpu_list"))
        };
        match self {
            Self::Machine => Some(format!("0-{}", usize::MAX)),
            Self::Package => read("topology/core_siblings_list"),
            Self::NumaNode => {
                let mut names =
                    fs::read_dir(&folder).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
                read(&format!("{}/cpulist", names.find(|name| name.starts_with("node"))?))
            }
            Self::L3Cache => cache("3"),
            Self::L2Cache => cache("2"),
            Self::L1Cache => cache("1"),
            Self::Core => read("topology/thread_siblings_list"),
            Self::Thread => Some(cpu.to_string()),
        }
    }

    /// The CPUs of the instance in which this thread may first run, and whether it may run only there.
    fn confinement(self) -> Option<(String, bool)> {
        let mask = sched_getaffinity(None).ok()?;
        let mut allowed = (0..CpuSet::MAX_CPU).filter(|cpu| mask.is_set(*cpu)).peekable();
        let list = self.cpus_around(*allowed.peek()?)?;
        let confined = allowed.all(|cpu| holds(&list, cpu));
        Some((list, confined))
    }
}

fn holds(list: &str, cpu: usize) -> bool {
    list.trim().split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().is_ok_and(|first: usize| first <= cpu) && last.parse().is_ok_and(|last: usize| cpu <= last)
    })
}

/// A number that is equal in the processes that are confined to the same instance, if this one is confined to any.
pub(super) fn instance(resource: Resource) -> Option<u64> {
    if resource == Resource::Machine {
        return Some(host::identity());
    }
    let (list, confined) = resource.confinement()?;
    confined.then(|| host::digest(&(host::identity(), list)))
}

/// Says, for each resource that the machine has, whether this process is confined to one instance.
pub fn describe() -> Info {
    let mut info = Info::default();
    for resource in Resource::ALL {
        resource.confinement().inspect(|(_, confined)| info.set(&resource.uri(), confined));
    }
    info
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_holds_its_ranges_and_single_cpus() {
        let held: Vec<_> = (0..12).filter(|cpu| super::holds("0-2,5,8-9\n", *cpu)).collect();
        assert_eq!(held, [0, 1, 2, 5, 8, 9]);
    }
}
