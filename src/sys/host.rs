//! The identity of this host, found without asking DNS.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Equal in processes that can share memory: the same name, the same boot of the kernel and the same process ids.
pub fn identity() -> u64 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let process_ids = std::fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino());
    digest(&(name(), boot, process_ids))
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
