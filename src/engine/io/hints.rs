//! The hints that a file honours. One with a value that makes no sense is ignored, as the standard allows.

use ferrule_sys::tunable;

use crate::info::Info;

/// A hint has the same limit as the tunables.
const LARGEST_BUFFER: usize = 1 << 30;

tunable!(
    BUFFER_SIZE,
    "io_buffer_size",
    tunable::Kind::Bytes { default: 4 << 20, min: 1, max: 1 << 30 },
    "The most of a file that a rank buffers at once, to aggregate, sieve or pack. The hint `cb_buffer_size` overrides it."
);
tunable!(
    AGGREGATORS,
    "io_aggregators",
    tunable::Kind::Number { default: 16, min: 1, max: i32::MAX as u64 },
    "The most ranks that read or write for the others in a collective file access. The hint `cb_nodes` overrides it."
);
tunable!(
    pub(super) SMALL_PIECE,
    "io_small_piece",
    tunable::Kind::Bytes { default: 16 << 10, min: 0, max: 1 << 30 },
    "Pieces of a file below this size are aggregated by collective calls, and sieved by independent reads."
);

#[derive(Clone, Copy)]
pub(super) struct Hints {
    pub buffer_size: usize,
    pub aggregators: usize,
    pub collective_buffering: bool,
}

impl Hints {
    pub(super) fn new(info: &Info, ranks: usize) -> Self {
        let (buffer_size, aggregators) = (BUFFER_SIZE.get() as usize, AGGREGATORS.get() as usize);
        Self { buffer_size, aggregators, collective_buffering: true }.updated(info, ranks)
    }

    pub(super) fn updated(self, info: &Info, ranks: usize) -> Self {
        let number = |key| info.get(key)?.trim().parse().ok().filter(|number| *number > 0);
        let truth = |key| info.get(key)?.trim().parse().ok();
        Self {
            buffer_size: number("cb_buffer_size").unwrap_or(self.buffer_size).min(LARGEST_BUFFER),
            aggregators: number("cb_nodes").unwrap_or(self.aggregators).min(ranks),
            collective_buffering: truth("collective_buffering").unwrap_or(self.collective_buffering),
        }
    }

    pub(super) fn describe(self) -> Info {
        let mut info = Info::default();
        info.set("cb_buffer_size", self.buffer_size);
        info.set("cb_nodes", self.aggregators);
        info.set("collective_buffering", self.collective_buffering);
        info
    }
}

/// The permissions of a new file, before the umask.
pub(super) fn permissions(info: &Info) -> u32 {
    let given = info.get("file_perm").and_then(|octal| u32::from_str_radix(octal.trim(), 8).ok());
    given.filter(|mode| *mode <= 0o7777).unwrap_or(0o666)
}
