//! Bursts of short frames. A write costs far more than a copy, so once several frames have gone to one peer back to
//! back, the next are held, to be written together. They go at the next poll or the next frame that is not part of the
//! burst, or from the helper thread if the program has gone off to compute. A lone frame is never held.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferrule_rte::Peer;
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use super::helper::Shared;
use super::wire::Wire;

tunable!(
    GATHER_TIME,
    "btl_tcp_gather_time",
    Kind::Number { default: 100, min: 0, max: 1 << 20 },
    "How many microseconds the later messages of a burst may wait to be written together. 0 writes each at once."
);

/// So many frames of a burst go at once.
const LEADERS: u32 = 2;
/// A longer time between frames ends a burst.
const PAUSE: Duration = Duration::from_micros(5);

pub(super) struct Burst {
    delay: Duration,
    peer: Peer,
    frames: u32,
    last: Instant,
    /// Whether the helper thread's timer has been set during this burst.
    is_timed: bool,
}

impl Burst {
    pub(super) fn new(may_hold: bool) -> Self {
        let delay = Duration::from_micros(if may_hold { GATHER_TIME.get() } else { 0 });
        Self { delay, peer: Peer(0), frames: 0, last: Instant::now(), is_timed: false }
    }

    /// Whether a frame for `peer` may be held.
    pub(super) fn admits(&mut self, peer: Peer, shared: &Shared) -> bool {
        if std::mem::replace(&mut self.peer, peer) != peer || self.frames > 0 && self.last.elapsed() > PAUSE {
            self.end(shared);
        }
        self.frames >= LEADERS
    }

    /// Frames that were already waiting have the timer or a full socket to thank for their turn.
    pub(super) fn hold(&mut self, wire: &Arc<Wire>, is_first: bool, shared: &Shared) {
        if is_first {
            shared.flush_after(wire, self.delay);
            self.is_timed = true;
        }
    }

    pub(super) fn note_sent(&mut self) {
        if !self.delay.is_zero() {
            (self.frames, self.last) = (LEADERS.min(self.frames + 1), Instant::now());
        }
    }

    /// Writes what is held.
    pub(super) fn end(&mut self, shared: &Shared) {
        self.frames = 0;
        if std::mem::take(&mut self.is_timed) {
            shared.flush_timed();
        }
    }
}
