//! How many processes this host lets us have. A job that cannot fit is refused before it has used them all up.

use std::path::Path;

use rustix::process::{Resource, getrlimit, getuid};

use crate::failure::Failure;

/// A job this small finds a limit as quickly by starting.
const FEW: usize = 64;

pub fn check(ranks: usize) -> Result<(), Failure> {
    if ranks <= FEW {
        return Ok(());
    }
    let number = |file: &Path| std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let folder = |line: &str| match line.split_once(':')?.1.split_once(':')? {
        (controller @ ("" | "pids"), group) => Some(format!("/sys/fs/cgroup/{controller}{group}")),
        _ => None,
    };
    let lowest_from =
        |folder: String| Path::new(&folder).ancestors().filter_map(|at| number(&at.join("pids.max"))).min();
    let limits = [
        (number("/proc/sys/kernel/pid_max".as_ref()), "kernel.pid_max"),
        (number("/proc/sys/kernel/threads-max".as_ref()), "kernel.threads-max"),
        (getrlimit(Resource::Nproc).current.filter(|_| !getuid().is_root()), "ulimit -u"),
        (groups.lines().filter_map(folder).filter_map(lowest_from).min(), "the cgroup's pids.max"),
    ];
    match limits.into_iter().filter_map(|(limit, name)| Some((limit?, name))).min() {
        Some((limit, name)) if ranks as u64 >= limit => Err(Failure {
            code: 1,
            message: format!("{ranks} ranks are too many; the limit on processes ({name}) is {limit}"),
        }),
        _ => Ok(()),
    }
}
