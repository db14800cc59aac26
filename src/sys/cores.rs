//! How many cores the ranks of this host can count on, and how much cache.

use std::fs::read_to_string;
use std::sync::LazyLock;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

/// The cores in the affinity masks of this process and its launcher, capped by the cgroup's quota. The launcher's mask
/// counts because a rank that is bound to one core does not share it with the other ranks.
pub fn usable(launcher: Option<Pid>) -> usize {
    let masks: Vec<CpuSet> = [None, launcher].into_iter().filter_map(|pid| sched_getaffinity(pid).ok()).collect();
    let allowed = (0..CpuSet::MAX_CPU).filter(|&core| masks.iter().any(|mask| mask.is_set(core))).count();
    allowed.min(quota().unwrap_or(usize::MAX)).max(1)
}

/// The bytes in the largest cache of a core, which it may share with others.
pub fn largest_cache() -> Option<usize> {
    static BYTES: LazyLock<Option<usize>> = LazyLock::new(|| {
        let size = |index| read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok();
        (0..)
            .map_while(size)
            .filter_map(|size| size.trim().strip_suffix('K')?.parse().ok())
            .max()
            .map(|kib: usize| kib << 10)
    });
    *BYTES
}

fn quota() -> Option<usize> {
    if let Ok(groups) = read_to_string("/proc/self/cgroup")
        && let Some(group) = groups.lines().find_map(|line| line.strip_prefix("0::"))
        && let Ok(limit) = read_to_string(format!("/sys/fs/cgroup{group}/cpu.max"))
    {
        let (time, period) = limit.split_once(' ')?;
        return cores_in(time, period);
    }
    let time = read_to_string("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").ok()?;
    cores_in(&time, &read_to_string("/sys/fs/cgroup/cpu/cpu.cfs_period_us").ok()?)
}

/// `None` for no quota, which the two cgroup versions spell `max` and `-1`.
fn cores_in(time: &str, period: &str) -> Option<usize> {
    Some(time.trim().parse::<usize>().ok()?.div_ceil(period.trim().parse::<usize>().ok()?.max(1)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quota_rounds_up_to_whole_cores() {
        assert_eq!(super::cores_in("150000", "100000\n"), Some(2));
        assert_eq!(super::cores_in("max", "100000"), None);
        assert_eq!(super::cores_in("-1\n", "100000"), None);
    }
}
