//! Barriers, posts and completions on the direct path, which are counts in [shared memory](super::control), and how a
//! member waits for those and for locks.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::control::Control;
use super::{Window, queue};
use crate::channel::{ChannelId, ChannelSet};
use crate::wait::{self, Subject};
use crate::{Result, with};

/// How long a member with a core of its own looks only at the window: a few microseconds.
const SPINS: u32 = 200;

impl Window {
    /// Waits for another member's store. If this thread comes to sleep, it is counted in its slot and in `sleepers`, so
    /// that member must [`wake`](Self::wake) it. All these stores and loads must be sequentially consistent.
    #[inline(always)]
    pub(super) fn await_store(
        &self,
        control: &Control,
        subject: Subject,
        sleepers: Option<&AtomicU32>,
        holds: impl Fn() -> bool,
    ) {
        ChannelId::MAIN.note_use();
        let mut spins = 0..if self.is_oversubscribed { 0 } else { SPINS };
        while !holds() {
            if spins.next().is_none() {
                return await_longer([Some(&control.own().sleepers), sleepers], subject, &holds);
            }
            if !queue::serve() {
                std::hint::spin_loop();
            }
        }
    }

    /// Wakes a member if it sleeps.
    #[inline(always)]
    pub(super) fn wake(&self, control: &Control, rank: usize) -> Result<()> {
        if control.slots()[rank].sleepers.load(SeqCst) > 0 { self.wake_sleeper(rank) } else { Ok(()) }
    }

    #[cold]
    pub(super) fn wake_all(&self, control: &Control) -> Result<()> {
        (0..self.members.len()).try_for_each(|rank| self.wake(control, rank))
    }

    #[cold]
    fn wake_sleeper(&self, rank: usize) -> Result<()> {
        let peer = self.group.peers()[rank];
        wait::until(|engine| {
            let router = &mut engine.pml().router;
            router.connect(peer).map(|is_connected| is_connected.then(|| router.wake(peer))).transpose()
        })?;
        Ok(())
    }

    /// A barrier, before which this member may have left commands in queues. Those are run before anyone goes on who
    /// could notice.
    #[inline]
    pub(super) fn shared_barrier(&self, control: &Control, has_left_commands: bool) -> Result<()> {
        let (barrier, size) = (control.barrier(), self.members.len() as u64);
        if has_left_commands {
            // This member has not arrived, so the count is still short of the end of this barrier.
            barrier.left_commands.store((barrier.arrivals.load(Relaxed) / size + 1) * size, Relaxed);
        }
        let end = self.arrive_and_wait(control)?;
        let left_commands = barrier.left_commands.load(Relaxed);
        // An origin's later accesses follow its own commands, so only a third member could overtake them. Without one,
        // the origin may have come to the next barrier already.
        if size <= 2 && left_commands >= end {
            queue::drain();
        } else if left_commands == end {
            queue::drain();
            self.arrive_and_wait(control)?;
        }
        Ok(())
    }

    /// Returns the count of arrivals at which this barrier ended.
    #[inline(always)]
    fn arrive_and_wait(&self, control: &Control) -> Result<u64> {
        let barrier = control.barrier();
        let arrived = barrier.arrivals.fetch_add(1, SeqCst) + 1;
        let end = arrived.next_multiple_of(self.members.len() as u64);
        if arrived < end {
            let is_over = || barrier.arrivals.load(SeqCst) >= end;
            self.await_store(control, Subject::Window(self.context), Some(&barrier.sleepers), is_over);
        } else if barrier.sleepers.load(SeqCst) > 0 {
            self.wake_all(control)?;
        }
        Ok(end)
    }

    pub(super) fn signal_post(&self, control: &Control, origin: usize) -> Result<()> {
        control.posts(origin, self.rank).fetch_add(1, SeqCst);
        self.wake(control, origin)
    }

    /// `count` is how many epochs this member has started on the target, modulo 256.
    pub(super) fn await_post(&self, control: &Control, target: usize, count: u8) {
        let posts = control.posts(self.rank, target);
        self.await_store(control, Subject::Window(self.context), None, || posts.load(SeqCst) == count);
    }

    pub(super) fn signal_completion(&self, control: &Control, target: usize) -> Result<()> {
        control.completions(target).fetch_add(1, SeqCst);
        self.wake(control, target)
    }
}

#[inline(never)]
fn await_longer(counts: [Option<&AtomicU32>; 2], subject: Subject, holds: &dyn Fn() -> bool) {
    let mut is_counted = false;
    wait::drive_for(subject, || {
        if !is_counted && with(|engine| engine.main.waiting.has_sleepers()) {
            counts.iter().flatten().for_each(|count| _ = count.fetch_add(1, SeqCst));
            is_counted = true;
        }
        holds().then_some(()).ok_or(ChannelSet::MAIN)
    });
    if is_counted {
        counts.iter().flatten().for_each(|count| _ = count.fetch_sub(1, SeqCst));
    }
}
