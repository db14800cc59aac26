//! How a process learns which rings have frames without polling them all, and how it sleeps until one has.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use ferrule_sys::sync::{AtomicU32, AtomicU64, fence, wait, wake_all};

const CHANNELS: usize = if cfg!(loom) { 2 } else { crate::CHANNELS };
pub(super) const MAX_INBOXES: u32 = if cfg!(loom) { 64 } else { 16_384 };
const WORDS: usize = MAX_INBOXES as usize / 64;

/// One bit of a doorbell. The channels have separate bells, and share the numbers of the inboxes.
#[derive(Clone, Copy)]
pub(super) struct Bell(u32);

impl Bell {
    pub(super) fn of(channel: u8, inbox: u32) -> Self {
        Self(u32::from(channel) * MAX_INBOXES + inbox)
    }
}

/// They lie apart from the words that all channels read.
#[cfg_attr(loom, derive(Default))]
#[repr(C, align(128))]
struct Bells([AtomicU64; CHANNELS * WORDS]);

/// All zeros is a process that is awake and has no senders.
#[cfg_attr(loom, derive(Default))]
#[repr(C)]
pub(super) struct Doorbell {
    /// Odd while a thread sleeps or is about to. Waking counts it up, so a late sleeper sees that it has changed.
    epoch: AtomicU32,
    claimed: AtomicU32,
    bells: Bells,
}

impl Doorbell {
    /// Gives a new sender an inbox number of its own.
    pub(super) fn claim(&self) -> u32 {
        self.claimed.fetch_add(1, Relaxed)
    }

    /// Announces frames in an inbox.
    #[inline(never)]
    pub(super) fn ring(&self, Bell(bit): Bell) {
        self.bells.0[bit as usize / 64].fetch_or(1 << (bit % 64), Release);
        self.wake();
    }

    /// Wakes the owner's threads, if they sleep, to look at what the caller has stored.
    pub(super) fn wake(&self) {
        fence(SeqCst);
        if self.disarm() {
            wake_all(&self.epoch);
        }
    }

    /// Says whether it was armed.
    pub(super) fn disarm(&self) -> bool {
        let epoch = self.epoch.load(Relaxed);
        epoch % 2 == 1 && self.epoch.compare_exchange(epoch, epoch.wrapping_add(1), Release, Relaxed).is_ok()
    }

    #[inline(always)]
    fn words(&self, channel: u8) -> &[AtomicU64] {
        &self.bells.0[usize::from(channel) % CHANNELS * WORDS..]
            [..(self.claimed.load(Relaxed).div_ceil(64) as usize).min(WORDS)]
    }

    #[inline(always)]
    pub(super) fn has_rung(&self, channel: u8) -> bool {
        self.words(channel).iter().any(|word| word.load(Relaxed) != 0)
    }

    /// Clears a channel's bits, and passes on the number of each inbox whose bit was set.
    pub(super) fn take_rung(&self, channel: u8, mut each: impl FnMut(u32)) {
        for (index, word) in self.words(channel).iter().enumerate().filter(|(_, word)| word.load(Relaxed) != 0) {
            let mut bits = word.swap(0, Acquire);
            while bits != 0 {
                each(index as u32 * 64 + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
    }

    /// From here on, `wake` ends or prevents the sleep with the returned ticket.
    pub(super) fn arm(&self) -> u32 {
        let ticket = self.epoch.fetch_or(1, Acquire) | 1;
        fence(SeqCst);
        ticket
    }

    pub(super) fn sleep(&self, ticket: u32, limit: Duration) {
        wait(&self.epoch, ticket, limit);
    }

    /// Whether nothing has woken the holder of `ticket`.
    pub(super) fn is_armed(&self, ticket: u32) -> bool {
        self.epoch.load(Acquire) == ticket
    }
}
