//! MX's tunables. They keep the names and defaults that they had in Open MPI, except that a connect does time out.

use ferrule_protocol::networks::mx_mappers;
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use crate::device::Settings;

tunable!(
    pub(super) LIBRARY,
    "btl_mx_library",
    Kind::Text { default: "libmyriexpress.so", check: |_| Ok(()) },
    "The MX library to load."
);
tunable!(
    pub(super) MAX_NICS,
    "btl_mx_max_btls",
    Kind::Number { default: 8, min: 1, max: u32::MAX as u64 },
    "The most MX cards to use."
);
tunable!(
    pub(super) TIMEOUT,
    "btl_mx_timeout",
    Kind::Number { default: 3000, min: 0, max: u32::MAX as u64 },
    "How many milliseconds one attempt to connect may take. 0 is for ever."
);
tunable!(
    pub(super) RETRIES,
    "btl_mx_retries",
    Kind::Number { default: 20, min: 0, max: u32::MAX as u64 },
    "How many more attempts to connect follow one that timed out."
);
tunable!(
    pub(super) KEY,
    "btl_mx_filter",
    Kind::Number { default: 0xdead_beef, min: 0, max: u32::MAX as u64 },
    "The key of the MX endpoints. A peer with another is refused."
);
tunable!(
    pub(super) BONDING,
    "btl_mx_bonding",
    Kind::Number { default: 1, min: 1, max: u32::MAX as u64 },
    "How many cards MX itself joins into one, as `MX_BONDING` tells it."
);
tunable!(
    pub(super) USE_HANDLER,
    "btl_mx_register_unexp",
    Kind::Flag { default: false },
    "Whether to take frames that find no receive from MX's unexpected handler."
);
tunable!(
    INCLUDE,
    "btl_mx_if_include",
    Kind::Text { default: "", check: |list| ferrule_protocol::networks::mx_mappers(list).map(drop) },
    "The MX networks to use, by the last six digits of their mappers' MACs. Empty means all."
);
tunable!(
    EXCLUDE,
    "btl_mx_if_exclude",
    Kind::Text { default: "", check: |list| ferrule_protocol::networks::mx_mappers(list).map(drop) },
    "The MX networks to leave out."
);
tunable!(FOR_SELF, "btl_mx_self", Kind::Flag { default: false }, "Whether a rank's messages to itself go through MX.");
tunable!(
    FOR_HOST,
    "btl_mx_shared_mem",
    Kind::Flag { default: false },
    "Whether messages within a host go through MX and not through `sm`."
);
tunable!(
    POSTED,
    "btl_mx_max_posted_recv",
    Kind::Number { default: 16, min: 1, max: u32::MAX as u64 },
    "How many receives each MX card has posted ahead."
);
tunable!(
    FRAGMENTS,
    "btl_mx_free_list_max",
    Kind::Number { default: 1024, min: 1, max: u32::MAX as u64 },
    "The most frames on their way out through MX at once."
);
tunable!(
    EAGER_LIMIT,
    "btl_mx_eager_limit",
    Kind::Bytes { default: 4 << 10, min: 0, max: 1 << 30 },
    "The longest message sent over MX without waiting for its receive."
);

/// MX copies a message of up to 32 KiB and sends it at once, and this leaves room for our head.
const LONGEST_PAYLOAD: usize = (32 << 10) - 64;

pub(super) fn transport_settings() -> Settings {
    Settings {
        connect_timeout: None,
        eager_limit: EAGER_LIMIT.get() as usize,
        longest_payload: LONGEST_PAYLOAD,
        shortest_put: LONGEST_PAYLOAD + 1,
        posted_receives: POSTED.get() as usize,
        most_fragments: FRAGMENTS.get() as usize,
        for_self: FOR_SELF.is_on(),
        for_host: FOR_HOST.is_on(),
    }
}

/// `mapper` is the low three bytes of the mapper's MAC.
pub(super) fn is_wanted(mapper: u32) -> bool {
    let [include, exclude] =
        [&INCLUDE, &EXCLUDE].map(|list| mx_mappers(&list.text()).expect("it was checked when it was set"));
    (include.is_empty() || include.contains(&mapper)) && !exclude.contains(&mapper)
}
