//! Tells a rank from a program that a rank has started. Both have the launcher's variables, but the second is a world of one.
//!
//! A process that joins a job leaves two marks, each of which names its place in that job. One is a variable, which reaches
//! children in containers and those that outlive it. The other is a mapping that shows in `/proc`, for children that are
//! given an older copy of the environment. Neither reaches the next program of a script, which may join in its turn.

use std::hash::Hash;

use ferrule_protocol::contact::CONTACT_VARIABLE;
use ferrule_sys::host;
use ferrule_sys::shared::SharedFile;
use rustix::process::Pid;

pub(crate) const JOINED_VARIABLE: &str = "MPIEXEC_JOINED";
const LABEL_PREFIX: &str = "mpi-rank-";

/// A launcher that a rank starts gives its own ranks other values.
fn place() -> impl Hash {
    [CONTACT_VARIABLE, "PMI_FD", "PMI_RANK", "PMI_SIZE", "PMIX_NAMESPACE", "PMIX_RANK", "SLURM_STEP_ID"]
        .map(std::env::var_os)
}

fn label() -> String {
    format!("{LABEL_PREFIX}{:016x}", host::digest(&place()))
}

/// A rank that replaces itself with `exec` is still the rank.
fn own_mark() -> String {
    format!("{}.{:x}.{}", label(), host::digest(&(host::pid_space(), std::process::id())), step())
}

/// These show a launcher that has come between even though it offers no way to join.
fn step() -> String {
    format!("{:016x}", host::digest(&["SLURM_JOB_ID", "SLURM_STEP_ID", "PMI_PORT"].map(std::env::var_os)))
}

/// For a process that is offered no job: whether it comes from a rank, which has removed some of the launcher's variables.
pub(crate) fn has_mark_of_any_place() -> bool {
    std::env::var(JOINED_VARIABLE).is_ok_and(|mark| mark.ends_with(&step()))
}

pub(crate) fn mark_as_joined() {
    // If this fails, so will the transports, which can say why.
    std::mem::forget(SharedFile::create(&label(), 1).and_then(|file| file.map(0, 1)));
    // SAFETY: as with other MPIs, no thread may use the environment during `MPI_Init`.
    unsafe { std::env::set_var(JOINED_VARIABLE, own_mark()) };
}

/// Whether the environment comes from a process that had joined in this place.
pub(crate) fn has_inherited_mark() -> bool {
    std::env::var(JOINED_VARIABLE).is_ok_and(|mark| mark.starts_with(&label()) && mark != own_mark())
}

/// Whether a process between this one and its launcher has joined in this place.
pub(crate) fn has_joined_ancestor(launcher: Option<Pid>) -> bool {
    if launcher.is_some() && launcher == rustix::process::getppid() {
        return false;
    }
    let label = label();
    let mut between = ancestors().take_while(|ancestor| Some(*ancestor) != launcher);
    between.any(|ancestor| read(ancestor, "maps").is_some_and(|maps| maps.contains(&label)))
}

/// Whether a process has joined any job.
pub(crate) fn has_joined(process: impl std::fmt::Display) -> bool {
    let is_mark = |line: &str| line.contains("/memfd:") && line.contains(LABEL_PREFIX);
    read(process, "maps").is_some_and(|maps| maps.lines().any(is_mark))
}

pub(crate) fn read(process: impl std::fmt::Display, file: &str) -> Option<String> {
    std::fs::read(format!("/proc/{process}/{file}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn parent_of(process: impl std::fmt::Display) -> Option<Pid> {
    Pid::from_raw(read(process, "status")?.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?)
}

/// From the parent up, by their ids in `/proc`. Those are the ids for system calls only if [`proc_is_ours`].
pub(crate) fn ancestors() -> impl Iterator<Item = Pid> {
    std::iter::successors(parent_of("self"), |child| parent_of(child))
}

/// A container may show the `/proc` of the PID namespace around it.
pub(crate) fn proc_is_ours() -> bool {
    let ids =
        |status: String| Some(status.lines().find(|line| line.starts_with("NSpid:"))?.split_whitespace().count() - 1);
    read("self", "status").is_some_and(|status| ids(status).is_none_or(|ids| ids == 1))
}
