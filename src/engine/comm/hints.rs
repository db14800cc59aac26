//! The hints of a communicator. The standard's assertions are kept and reported; none is needed to make matching fast.

use super::Comm;
use crate::info::Info;

const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];
pub(crate) const ASSERTED_MEMORY: &str = "mpi_assert_memory_alloc_kinds";

pub(crate) const MEMORY_KINDS: (&str, &str) = ("mpi_memory_alloc_kinds", "mpi,system");

/// Whether a kind of memory, which may have restrictors after colons, is one that we can use.
pub(crate) fn is_usable_memory(kind: &str) -> bool {
    matches!(kind.trim(), "system" | "mpi" | "mpi:alloc_mem" | "mpi:win_allocate" | "mpi:win_allocate_shared")
}

/// Takes the hints that we know and whose values make sense. Any other is ignored, as the standard asks.
pub fn apply(comm: &Comm, info: &Info) {
    for (key, value) in info.iter() {
        let value = value.trim();
        let is_assertion = ASSERTIONS.contains(&key) && matches!(value, "true" | "false");
        if is_assertion || key == ASSERTED_MEMORY && value.split(',').all(is_usable_memory) {
            comm.hints().set(key, value);
        }
    }
}

impl crate::Engine {
    /// The hints in force, with the defaults of those that were never set.
    pub fn comm_hints(&self, handle: crate::handle::CommHandle) -> crate::Result<Info> {
        let (comm, mut info) = (self.comm(handle)?, Info::default());
        ASSERTIONS.iter().for_each(|key| info.set(key, false));
        info.set(MEMORY_KINDS.0, self.memory_kinds(comm.session));
        comm.hints().iter().for_each(|(key, value)| info.set(key, value));
        Ok(info)
    }
}
