//! The first microseconds of a wait for a message, which are spent inside the channel with nothing to do but poll. Whenever
//! anything else may need attention, the wait loop takes over.

use crate::channel::Channel;
use crate::hooks;

const POLLS: u32 = 200;

impl Channel {
    /// Makes progress until `check` gives a value, or gives up. Unless it `may_spin`, that is after one look.
    #[inline(always)]
    pub(crate) fn spin_for<T>(
        &mut self,
        may_spin: bool,
        mut check: impl FnMut(&mut Channel) -> Option<T>,
    ) -> Option<T> {
        let mut polls = POLLS;
        loop {
            let found = check(self);
            if found.is_some() || !may_spin {
                return found;
            }
            polls = self.poll_until_moved(polls)?;
        }
    }

    /// Returns how many of the polls are left.
    #[inline(never)]
    fn poll_until_moved(&mut self, polls: u32) -> Option<u32> {
        let (id, is_alone) = (self.id, !self.has_ready_tasks(false) && !hooks::windows_are_busy());
        let pml = self.pml.as_mut().filter(|pml| {
            let has_news = pml.keeps_journal() || pml.has_pending_events() || pml.router.has_fault();
            is_alone && !has_news && !pml.router.is_oversubscribed() && !pml.router.is_logging()
        })?;
        self.waiting.rounds.count_unless_due().then_some(())?;
        id.note_presence();
        id.signs().count_round();
        // Another thread that wants the channel takes the bias away, and then waits for this one to leave.
        (0..polls).rev().take_while(|_| id.lock().is_biased_to_me()).find(|_| {
            let moved = pml.progress();
            if !moved {
                std::hint::spin_loop();
            }
            moved
        })
    }
}
