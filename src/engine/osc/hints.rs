//! A window's hints. They are kept and reported, but every window gives the strongest guarantees whatever they say.

use crate::comm::hints::{ASSERTED_MEMORY, MEMORY_KINDS, is_usable_memory};
use crate::handle::{SessionHandle, WinHandle};
use crate::info::Info;
use crate::{Engine, Result};

pub(super) const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

type Check = fn(&str) -> bool;

/// Each key with its default, and the test of a value.
const KNOWN: [(&str, &str, Check); 7] = [
    ("no_locks", "false", is_truth),
    ("accumulate_ordering", "rar,raw,war,waw", is_ordering),
    ("accumulate_ops", "same_op_no_op", |value| ["same_op", "same_op_no_op"].contains(&value)),
    ("mpi_accumulate_granularity", "0", |value| value.parse::<usize>().is_ok()),
    ("same_size", "false", is_truth),
    ("same_disp_unit", "false", is_truth),
    (NONCONTIGUOUS, "false", is_truth),
];

fn is_truth(value: &str) -> bool {
    ["true", "false"].contains(&value)
}

fn is_ordering(value: &str) -> bool {
    value == "none" || value.split(',').all(|order| ["rar", "raw", "war", "waw"].contains(&order.trim()))
}

/// Takes the good values of known keys from `given`, and fills in defaults.
fn update(hints: &mut Info, given: &Info) {
    for (key, default, check) in KNOWN {
        let value = given.get(key).map(str::trim).filter(|value| check(value));
        let value = value.or(hints.get(key)).unwrap_or(default).to_owned();
        hints.set(key, value);
    }
    if let Some(kinds) = given.get(ASSERTED_MEMORY).filter(|kinds| kinds.split(',').all(is_usable_memory)) {
        hints.set(ASSERTED_MEMORY, kinds.trim());
    }
}

impl Engine {
    /// The hints of a new window in `session`.
    pub(super) fn first_window_hints(&self, session: SessionHandle, given: &Info) -> Info {
        let mut hints = Info::default();
        update(&mut hints, given);
        hints.set(MEMORY_KINDS.0, self.memory_kinds(session));
        hints
    }

    pub fn window_hints(&mut self, handle: WinHandle) -> Result<Info> {
        Ok(self.win(handle)?.hints.clone())
    }

    pub fn set_window_hints(&mut self, handle: WinHandle, mut given: Info) -> Result<()> {
        // The layout cannot change any more.
        given.remove(NONCONTIGUOUS);
        update(&mut self.win(handle)?.hints, &given);
        Ok(())
    }
}
