//! MX's tunables. They keep the names and defaults that they had in Open MPI, except that a connect does time out.

use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use crate::device::Settings;

const fn number(default: u64, min: u64) -> Kind {
    Kind::Number { default, min, max: u32::MAX as u64 }
}

const OFF: Kind = Kind::Flag { default: false };
const NETWORKS: Kind = Kind::Text { default: "", check: |list| mappers(list).map(drop) };

tunable!(pub(super) LIBRARY, "btl_mx_library", Kind::Text { default: "libmyriexpress.so", check: |_| Ok(()) }, "The MX library to load.");
tunable!(pub(super) MAX_NICS, "btl_mx_max_btls", number(8, 1), "The most MX cards to use.");
tunable!(pub(super) TIMEOUT, "btl_mx_timeout", number(3000, 0), "How many milliseconds one attempt to connect may take. 0 is for ever.");
tunable!(pub(super) RETRIES, "btl_mx_retries", number(20, 0), "How many more attempts to connect follow one that timed out.");
tunable!(pub(super) KEY, "btl_mx_filter", number(0xdead_beef, 0), "The key of the MX endpoints. A peer with another is refused.");
tunable!(pub(super) BONDING, "btl_mx_bonding", number(1, 1), "How many cards MX itself joins into one, as `MX_BONDING` tells it.");
tunable!(pub(super) USE_HANDLER, "btl_mx_register_unexp", OFF, "Whether to take frames that find no receive from MX's unexpected handler.");
tunable!(
    INCLUDE,
    "btl_mx_if_include",
    NETWORKS,
    "The MX networks to use, by the last six digits of their mappers' MACs. Empty means all."
);
tunable!(EXCLUDE, "btl_mx_if_exclude", NETWORKS, "The MX networks to leave out.");
tunable!(FOR_SELF, "btl_mx_self", OFF, "Whether a rank's messages to itself go through MX.");
tunable!(FOR_HOST, "btl_mx_shared_mem", OFF, "Whether messages within a host go through MX and not through `sm`.");
tunable!(POSTED, "btl_mx_max_posted_recv", number(16, 1), "How many receives each MX card has posted ahead.");
tunable!(FRAGMENTS, "btl_mx_free_list_max", number(1024, 1), "The most frames on their way out through MX at once.");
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

fn mappers(list: &str) -> Result<Vec<u32>, String> {
    let mapper = |entry: &str| {
        let digits = entry.replace(':', "");
        let number = u32::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 6);
        number.ok_or_else(|| format!("\"{entry}\" is not six hexadecimal digits"))
    };
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(mapper).collect()
}

/// `mapper` is the low three bytes of the mapper's MAC.
pub(super) fn is_wanted(mapper: u32) -> bool {
    let [include, exclude] =
        [&INCLUDE, &EXCLUDE].map(|list| mappers(&list.text()).expect("it was checked when it was set"));
    (include.is_empty() || include.contains(&mapper)) && !exclude.contains(&mapper)
}
