//! The hints that a file honours: the standard's, and ROMIO's usual ones. One with a value that makes no sense is ignored,
//! as the standard allows.

use bytemuck::{Pod, Zeroable};
use ferrule_sys::tunable;
use rustc_hash::FxHashSet;

use crate::group::Group;
use crate::info::Info;
use crate::with;

/// A hint has the same limit as the tunables.
const LARGEST_BUFFER: usize = 1 << 30;

tunable!(
    BUFFER_SIZE,
    "io_buffer_size",
    tunable::Kind::Bytes { default: 4 << 20, min: 1, max: 1 << 30 },
    "The most of a file that a rank buffers at once, to aggregate, sieve or pack, unless a hint says otherwise."
);
tunable!(
    AGGREGATORS,
    "io_aggregators",
    tunable::Kind::Number { default: 16, min: 1, max: i32::MAX as u64 },
    "The most ranks that read or write for the others in a collective file access, unless hints or stripes ask for more."
);
tunable!(
    pub(super) SMALL_PIECE,
    "io_small_piece",
    tunable::Kind::Bytes { default: 16 << 10, min: 0, max: 1 << 30 },
    "Pieces of a file below this size are aggregated by collective calls, and mapped or sieved by independent ones."
);

// The keys of reads and of writes.
const AGGREGATION: [&str; 2] = ["romio_cb_read", "romio_cb_write"];
const SIEVING: [&str; 2] = ["romio_ds_read", "romio_ds_write"];
const OWN_BUFFER_SIZE: [&str; 2] = ["ind_rd_buffer_size", "ind_wr_buffer_size"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    Automatic,
    Enable,
    Disable,
}

impl Choice {
    fn name(self) -> &'static str {
        ["automatic", "enable", "disable"][self as usize]
    }

    fn given(info: &Info, key: &str) -> Option<Self> {
        let value = info.get(key)?.trim();
        [Self::Automatic, Self::Enable, Self::Disable]
            .into_iter()
            .find(|choice| choice.name().eq_ignore_ascii_case(value))
    }
}

/// A file is dealt out to `factor` servers in turn, `unit` bytes at a time. Zero is unknown.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Stripes {
    pub unit: usize,
    pub factor: usize,
}

impl Stripes {
    pub(super) fn given(info: &Info) -> Self {
        let unit = number(info, "striping_unit").filter(|unit| *unit <= LARGEST_BUFFER);
        Self { unit: unit.unwrap_or(0), factor: number(info, "striping_factor").unwrap_or(0) }
    }
}

/// The arrays are indexed by direction.
#[derive(Clone, Copy)]
pub(super) struct Hints {
    pub buffer_size: usize,
    pub aggregators: usize,
    pub aggregation: [Choice; 2],
    /// Whether an independent access may take many pieces at once.
    pub sieving: [Choice; 2],
    pub own_buffer_size: [usize; 2],
    pub stripes: Stripes,
}

fn number(info: &Info, key: &str) -> Option<usize> {
    info.get(key)?.trim().parse().ok().filter(|number| *number > 0)
}

fn truth(info: &Info, key: &str) -> Option<bool> {
    info.get(key)?.trim().to_ascii_lowercase().parse().ok()
}

impl Hints {
    pub(super) fn new(info: &Info, group: &Group, stripes: Stripes) -> Self {
        let buffer_size = BUFFER_SIZE.get() as usize;
        let defaults = Self {
            buffer_size: buffer_size.max(stripes.unit),
            aggregators: (AGGREGATORS.get() as usize).max(stripes.factor),
            aggregation: [Choice::Automatic; 2],
            sieving: [Choice::Automatic; 2],
            own_buffer_size: [buffer_size; 2],
            stripes,
        };
        defaults.updated(info, group)
    }

    pub(super) fn updated(self, info: &Info, group: &Group) -> Self {
        let size = |key, old| number(info, key).unwrap_or(old).min(LARGEST_BUFFER);
        let aggregators = number(info, "cb_nodes").into_iter().chain(aggregators_by_host(info, group)).min();
        let implied = match (truth(info, "collective_buffering"), truth(info, "romio_no_indep_rw")) {
            (Some(false), _) => Some(Choice::Disable),
            (_, Some(true)) => Some(Choice::Enable),
            (Some(true), _) => Some(Choice::Automatic),
            (None, _) => None,
        };
        Self {
            buffer_size: size("cb_buffer_size", self.buffer_size),
            aggregators: aggregators.unwrap_or(self.aggregators).min(group.size()),
            aggregation: [0, 1]
                .map(|way| Choice::given(info, AGGREGATION[way]).or(implied).unwrap_or(self.aggregation[way])),
            sieving: [0, 1].map(|way| Choice::given(info, SIEVING[way]).unwrap_or(self.sieving[way])),
            own_buffer_size: [0, 1].map(|way| size(OWN_BUFFER_SIZE[way], self.own_buffer_size[way])),
            stripes: self.stripes,
        }
    }

    pub(super) fn describe(self) -> Info {
        let mut info = Info::default();
        info.set("cb_buffer_size", self.buffer_size);
        info.set("cb_nodes", self.aggregators);
        info.set("collective_buffering", self.aggregation != [Choice::Disable; 2]);
        for way in 0..2 {
            info.set(AGGREGATION[way], self.aggregation[way].name());
            info.set(SIEVING[way], self.sieving[way].name());
            info.set(OWN_BUFFER_SIZE[way], self.own_buffer_size[way]);
        }
        for (key, value) in [("striping_unit", self.stripes.unit), ("striping_factor", self.stripes.factor)] {
            if value > 0 {
                info.set(key, value);
            }
        }
        info
    }
}

/// What `cb_config_list` asks for in its usual form: `*:N` is N on each host, and `*:*` every rank.
fn aggregators_by_host(info: &Info, group: &Group) -> Option<usize> {
    let each = match info.get("cb_config_list")?.trim().strip_prefix("*:")? {
        "*" => return Some(group.size()),
        each => each.parse::<usize>().ok().filter(|each| *each > 0)?,
    };
    with(|engine| {
        let hosts = engine.pml().router.runtime.hosts().ok()?;
        let used: FxHashSet<_> = group.peers().iter().map(|peer| hosts.get(peer.index())).collect();
        Some(each.saturating_mul(used.len()))
    })
}

/// The server that is to hold a new file's first stripe.
pub(super) fn first_server(info: &Info) -> Option<u16> {
    ["romio_lustre_start_iodevice", "start_iodevice"].into_iter().find_map(|key| info.get(key)?.trim().parse().ok())
}

/// The permissions of a new file, before the umask.
pub(super) fn permissions(info: &Info) -> u32 {
    let given = info.get("file_perm").and_then(|octal| u32::from_str_radix(octal.trim(), 8).ok());
    given.filter(|mode| *mode <= 0o7777).unwrap_or(0o666)
}
