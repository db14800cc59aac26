//! The identity of this host, found without asking DNS.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// 0 until they are first asked for.
static IDENTITY: AtomicU64 = AtomicU64::new(0);
static PID_SPACE: AtomicU64 = AtomicU64::new(0);

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn cached(cell: &AtomicU64, find: impl FnOnce() -> u64) -> u64 {
    if cell.load(Relaxed) == 0 {
        // Of two threads that race, the first one's counts.
        let _ = cell.compare_exchange(0, find(), Relaxed, Relaxed);
    }
    cell.load(Relaxed)
}

/// The boot of the kernel and the PID namespace, if `/proc` tells.
fn kernel_and_namespace() -> Option<u64> {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    // `/proc/self` is the first thread, which may have exited.
    Some(digest(&(boot, std::fs::metadata("/proc/thread-self/ns/pid").ok()?.ino())))
}

/// Equal only in processes to which a process id means the same.
pub fn pid_space() -> u64 {
    cached(&PID_SPACE, || kernel_and_namespace().unwrap_or_else(random))
}

/// Equal in processes that can share memory: those with the same name, boot and PID namespace, or that have adopted it.
pub fn identity() -> u64 {
    cached(&IDENTITY, || digest(&(name(), kernel_and_namespace())))
}

/// For a process in a container, which looks like a host of its own from inside.
pub fn adopt_identity(identity: u64) {
    IDENTITY.store(identity, Relaxed);
}

/// For a forked child, which may be in a new PID namespace.
pub(crate) fn forget_pid_space() {
    PID_SPACE.store(0, Relaxed);
}

/// A hash that every process running this build computes alike.
pub fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub fn random() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(std::process::id())
}
