//! Programs that wait by calling a test again and again. That proves nothing, but is worth a warning if it lasts. A program
//! that computes between its tests is told apart by the processor time that it uses.

use std::time::{Duration, Instant};

use ferrule_protocol::diagnosis::Wait;

use super::{Subject, answer_if_ready, stack};
use crate::{Engine, with};

const INTERVAL: Duration = Duration::from_millis(250);
/// A program that spends more user time than this for each poll is computing.
const MOST_PER_POLL: Duration = Duration::from_micros(20);

/// Polls that have found nothing, with no activity between them.
#[derive(Default)]
pub(super) struct Streak {
    activity: u64,
    next_sample: Option<Instant>,
    /// The time in user mode at the first sample, and the polls since then.
    spent: Option<(Duration, u64)>,
    pub(super) reported: Option<Wait>,
}

fn user_time() -> Duration {
    // SAFETY: zeros are a valid `rusage`, which the call fills.
    let time = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_utime
    };
    Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
}

/// Called after `polls` polls in a row have found nothing.
#[cold]
pub(crate) fn on_idle_polls(polls: u32) {
    let Some(is_idle) = with(|engine| engine.sample_streak(polls)) else { return };
    let place = is_idle.then(stack::here_if_polling).flatten();
    with(|engine| {
        let Some(place) = place else { return engine.end_streak() };
        if engine.diagnosis.polling.reported.is_none() {
            engine.diagnosis.polling.reported = Some(Wait { place, polls: true, needs: engine.needs(Subject::Any) });
            engine.report_waits();
        }
        engine.read_question();
    });
    answer_if_ready();
}

impl Engine {
    /// Whether the program does little but poll. `None` if it is too soon to tell.
    fn sample_streak(&mut self, polls: u32) -> Option<bool> {
        let (now, activity) = (Instant::now(), self.main.map_all(|channel| channel.activity()).sum());
        if self.diagnosis.polling.activity != activity {
            self.end_streak();
            self.diagnosis.polling.activity = activity;
        }
        let streak = &mut self.diagnosis.polling;
        streak.spent.iter_mut().for_each(|(_, count)| *count += u64::from(polls));
        if now < *streak.next_sample.get_or_insert(now + INTERVAL) {
            return None;
        }
        streak.next_sample = Some(now + INTERVAL);
        let used = user_time();
        let (before, count) = *streak.spent.get_or_insert((used, 0));
        (count > 0 && self.is_watched()).then(|| used.saturating_sub(before) <= MOST_PER_POLL.mul_f64(count as f64))
    }

    fn end_streak(&mut self) {
        if std::mem::take(&mut self.diagnosis.polling).reported.is_some() {
            self.report_waits();
        }
    }
}
