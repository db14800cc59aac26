//! Counts the threads that are the program's, since any of them could yet make an MPI call.

use std::fs;

/// `None` if `/proc` does not tell. Only a caller inside the engine can rely on it, since ours are started there.
pub(super) fn count_of_program() -> Option<usize> {
    // This figure is read in one step, unlike a listing, which can miss a thread that starts as another ends.
    let status = fs::read("/proc/self/status").ok()?;
    let all =
        String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("Threads:")?.trim().parse().ok());
    // Threads inherit the program's name, whatever that is.
    let program = fs::read("/proc/self/comm").ok()?;
    let names = fs::read_dir("/proc/self/task").ok()?.flatten().flat_map(|task| fs::read(task.path().join("comm")));
    usize::checked_sub(all?, names.filter(|name| name.starts_with(b"ferrule-") && *name != program).count())
}
