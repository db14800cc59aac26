//! The log, as the present tick writes to it.

use super::log::{Kind, Log};

pub(super) struct Recorder {
    pub(super) log: Log,
    pub(super) tick: u64,
    /// A record has found no room, so no later one may follow.
    pub(super) is_full: bool,
}

impl Recorder {
    #[inline]
    pub(super) fn record(&mut self, kind: Kind, rank: u32, len: usize, fill: impl FnOnce(&mut [u8])) -> Option<&[u8]> {
        if self.is_full {
            return None;
        }
        match self.log.append((kind, self.tick, rank), len, fill).map(std::ptr::from_ref) {
            // SAFETY: it is the slice that `append` returned, which the borrow checker would tie to both arms.
            Ok(body) => Some(unsafe { &*body }),
            Err(reason) => {
                self.is_full = true;
                self.disable_replay(&reason);
                None
            }
        }
    }

    #[cold]
    pub(super) fn disable_replay(&mut self, reason: &str) {
        if self.log.why_invalid().is_none() {
            self.log.invalidate(reason);
            ferrule_rte::warn(&format!("warning: this rank can no longer be restarted, because {reason}"));
        }
    }
}
