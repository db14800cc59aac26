//! The monotonic clock, which all the processes of a host share, and the origin that `MPI_Wtime` counts from.
//!
//! The origin is recent, because programs keep times in a `float`. Our launcher gives one to all the ranks of a host.

use std::sync::LazyLock;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

/// Holds the launcher's origin, as readings of the monotonic clock outside any time namespace, and of the date.
pub const ORIGIN_VARIABLE: &str = "MPIEXEC_CLOCK_ORIGIN";

/// If the two clocks have drifted further apart than this, the process has a time namespace that `/proc` does not show.
const MOST_DRIFT: u64 = 10_000_000_000;

struct Origin {
    /// It wraps, if it lies before the start of a time namespace.
    nanoseconds: u64,
    is_shared: bool,
}

static ORIGIN: LazyLock<Origin> = LazyLock::new(|| {
    let now = nanoseconds();
    let Some((monotonic, date)) = std::env::var(ORIGIN_VARIABLE).ok().and_then(|text| {
        let (monotonic, date) = text.split_once(':')?;
        Some((monotonic.parse::<u64>().ok()?.wrapping_add(namespace_offset()), date.parse().ok()?))
    }) else {
        return Origin { nanoseconds: now, is_shared: false };
    };
    let age = read(ClockId::Realtime).saturating_sub(date);
    let agrees = now.wrapping_sub(monotonic).abs_diff(age) < MOST_DRIFT;
    Origin { nanoseconds: if agrees { monotonic } else { now.wrapping_sub(age) }, is_shared: true }
});

/// How many nanoseconds this process's time namespace adds to the monotonic clock. It wraps if it is negative.
fn namespace_offset() -> u64 {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    let parts = line.split_whitespace().filter_map(|part| part.parse::<i64>().ok());
    parts.zip([1_000_000_000, 1]).map(|(count, unit)| count.wrapping_mul(unit)).sum::<i64>() as u64
}

fn read(clock: ClockId) -> u64 {
    let Timespec { tv_sec, tv_nsec } = clock_gettime(clock);
    tv_sec as u64 * 1_000_000_000 + tv_nsec as u64
}

pub fn nanoseconds() -> u64 {
    read(ClockId::Monotonic)
}

/// The nanoseconds from the origin to a reading of [`nanoseconds`].
pub fn since_origin(reading: u64) -> i64 {
    reading.wrapping_sub(ORIGIN.nanoseconds) as i64
}

/// Seconds since the origin.
pub fn now() -> f64 {
    // The first reading may be the one that fixes the origin.
    since_origin(nanoseconds()).max(0) as f64 * 1e-9
}

pub fn resolution() -> f64 {
    let Timespec { tv_sec, tv_nsec } = clock_getres(ClockId::Monotonic);
    tv_sec as f64 + tv_nsec as f64 * 1e-9
}

/// Whether the origin is the launcher's. If there is none yet, it is now.
pub fn has_shared_origin() -> bool {
    ORIGIN.is_shared
}

/// The value of [`ORIGIN_VARIABLE`] for all the ranks that this process starts.
pub fn origin_for_ranks() -> &'static str {
    static TEXT: LazyLock<String> = LazyLock::new(|| {
        let offset = namespace_offset();
        format!("{}:{}", nanoseconds().wrapping_sub(offset), read(ClockId::Realtime))
    });
    &TEXT
}
