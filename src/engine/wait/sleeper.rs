//! A thread's sleep in the wait loop. It is cut into intervals, between which the loop checks its condition and makes
//! one round of progress on every channel, with no spinning. A sleep that outlasts its first interval is reported.

use std::time::{Duration, Instant};

use ferrule_btl::Sleep;

use super::Subject;
use crate::channel::{ChannelId, ChannelSet};
use crate::hooks;

pub(super) const SLEEP_INTERVAL: Duration = Duration::from_millis(250);

/// A thread's request to be woken by anything on any channel. It must look for work once more before it sleeps.
pub(super) struct Alarm {
    /// All channels share the word that is slept on.
    sleep: Option<Sleep>,
    channels: ChannelSet,
    /// Their activity when it asked.
    activity: u64,
    only_services: bool,
}

impl Alarm {
    /// `None` if there will be work soon, whether or not a frame comes.
    pub(super) fn set(only_services: bool) -> Option<Self> {
        let mut alarm = Self { sleep: None, channels: ChannelSet::EMPTY, activity: 0, only_services };
        alarm.add(ChannelId::MAIN)?;
        // A channel that opens after this look notifies the waiters of the main one.
        ChannelSet::open().without(ChannelId::MAIN).iter().try_for_each(|id| alarm.add(id))?;
        Some(alarm)
    }

    fn add(&mut self, id: ChannelId) -> Option<()> {
        id.with(|channel| {
            if channel.has_ready_tasks(self.only_services) {
                return None;
            }
            let sleep = channel.pml.as_mut()?.prepare_sleep()?;
            self.sleep.get_or_insert(sleep);
            channel.waiting.sleepers += 1;
            (self.channels, self.activity) = (self.channels.with(id), self.activity + channel.activity());
            Some(())
        })
    }

    /// Whether nothing has happened. The last look may itself have made progress, or queued frames for which no room has
    /// been asked.
    pub(super) fn is_quiet(&self) -> bool {
        self.channels.activity() == self.activity && self.sleep.as_ref().is_some_and(Sleep::is_undisturbed)
    }

    /// Says whether the time ran out, in which case the alarm is still set.
    pub(super) fn sleep_for(&self, limit: Duration) -> bool {
        self.sleep.as_ref().inspect(|sleep| sleep.sleep(limit)).is_some_and(Sleep::is_undisturbed)
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        for id in self.channels.iter() {
            id.with(|channel| {
                channel.waiting.sleepers -= 1;
                if channel.waiting.sleepers == 0 {
                    channel.pml().router.cancel_sleep();
                }
            });
        }
    }
}

pub(super) struct Sleeper {
    alarm: Alarm,
    subject: Subject,
    /// When to report the wait, or to attend to the report.
    due: Instant,
    report: hooks::LongWait,
}

impl Sleeper {
    #[cold]
    pub(super) fn prepare(subject: Subject) -> Option<Self> {
        let Some(alarm) = Alarm::set(false) else {
            std::thread::yield_now();
            return None;
        };
        Some(Self { alarm, subject, due: Instant::now() + hooks::time_to_long_wait(), report: None })
    }

    /// Sleeps for one interval. The sleeper comes back if nothing has happened, and is then still prepared.
    #[cold]
    pub(super) fn sleep(mut self) -> Option<Self> {
        hooks::going_to_sleep();
        if !self.alarm.is_quiet() {
            return None;
        }
        let now = Instant::now();
        if now >= self.due {
            // A handler that ends the wait calls MPI, so it must not interrupt the hook's long stays in the engine.
            if ferrule_sys::thread::without_signals(|| hooks::wait_grew_long(&mut self.report, self.subject)) {
                return Some(self);
            }
            self.due = now + SLEEP_INTERVAL;
        }
        self.alarm.sleep_for(SLEEP_INTERVAL.min(self.due - now)).then_some(self)
    }
}
