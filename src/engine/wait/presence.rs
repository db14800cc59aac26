//! What other threads can tell of a channel without its lock: whether someone attends to it, and whether work is left in it.
//! Threads that race on these cause at worst a needless look.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use ferrule_pml::CHANNELS;

use crate::channel::{ChannelId, ChannelSet};

const AWAY: u8 = 0;
/// The program has used the channel since the progress thread last looked.
const JUST_LEFT: u8 = 1;
/// It is in the wait loop, though perhaps asleep or without a core.
const WAITING: u8 = 2;

#[repr(align(128))]
pub(super) struct Signs {
    /// Counts the channel's rounds of progress, and some other uses.
    pub(super) rounds: AtomicU32,
    /// The program may have left work for the progress thread. It changes only inside the channel.
    pub(super) has_work: AtomicBool,
    program: AtomicU8,
}

static SIGNS: [Signs; CHANNELS] =
    [const { Signs { rounds: AtomicU32::new(0), has_work: AtomicBool::new(false), program: AtomicU8::new(AWAY) } };
        CHANNELS];

impl ChannelId {
    #[inline(always)]
    pub(super) fn signs(self) -> &'static Signs {
        &SIGNS[self.index()]
    }

    /// Shows other threads that the program is at work here, though it makes no progress. Only a dense run of such calls
    /// keeps the progress thread away, so a program that makes one now and then while it computes still gets its help.
    #[inline(always)]
    pub(crate) fn note_use(self) {
        const DENSE_RUN: u32 = 256;
        self.signs().count_round();
        if self.signs().rounds.load(Relaxed).is_multiple_of(DENSE_RUN) {
            self.note_presence();
        }
    }

    #[inline(always)]
    pub(crate) fn note_presence(self) {
        if self.signs().program.load(Relaxed) == AWAY {
            self.signs().program.store(JUST_LEFT, Relaxed);
        }
    }
}

impl Signs {
    #[inline(always)]
    pub(super) fn count_round(&self) {
        self.rounds.store(self.rounds.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

/// The channels that a thread of the program waits on.
#[derive(Default)]
pub(super) struct Presence(ChannelSet);

impl Presence {
    #[inline(always)]
    pub(super) fn wait_on(&mut self, channels: ChannelSet) {
        if self.0 != channels {
            self.0.iter().for_each(|id| id.signs().program.store(JUST_LEFT, Relaxed));
            channels.iter().for_each(|id| id.signs().program.store(WAITING, Relaxed));
            self.0 = channels;
        }
    }
}

impl Drop for Presence {
    #[inline]
    fn drop(&mut self) {
        self.wait_on(ChannelSet::EMPTY);
    }
}

/// Whether the program has used no channel since the last call.
pub(super) fn look_for_absence() -> bool {
    let was_away = |id: ChannelId| id.signs().program.compare_exchange(JUST_LEFT, AWAY, Relaxed, Relaxed) == Err(AWAY);
    ChannelSet::open().iter().fold(true, |all, id| was_away(id) & all)
}

pub(super) fn is_still_absent() -> bool {
    ChannelSet::open().iter().all(|id| id.signs().program.load(Relaxed) == AWAY)
}
