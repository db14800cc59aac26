//! Rounds of progress. A thread polls the channels that it waits on, and now and then those that no other thread attends
//! to, since a peer may need those to go on. It leaves a busy channel's lock alone.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ferrule_pml::CHANNELS;
use ferrule_rte::Policy;

use super::task;
use crate::channel::{ChannelId, ChannelSet};
use crate::hooks;

const ROUNDS_BETWEEN_VISITS: u32 = 16;
/// A channel that has had no round for this long has no thread.
const NEGLECT: Duration = Duration::from_micros(100);

/// What the threads of one channel remember from round to round.
#[derive(Default)]
pub(super) struct Rounds {
    count: u32,
    /// The other channels' counts of rounds, and when they were read.
    seen: [u32; CHANNELS],
    seen_at: Option<Instant>,
    /// Tests in a row that have found nothing, how many of those the hook has heard of, and when.
    idle_polls: u32,
    reported_polls: u32,
    reported_at: Option<Instant>,
}

/// What one round of progress did.
#[derive(Clone, Copy, Default)]
pub(super) struct Round {
    pub(super) moved: bool,
    pub(super) oversubscribed: bool,
    is_due_to_visit: bool,
}

/// One round on one channel, which runs whatever that makes ready.
#[inline(always)]
fn round_on(id: ChannelId) -> Round {
    id.signs().count_round();
    let (mut round, has_tasks, has_news) = id.with(
        #[inline(always)]
        |channel| {
            let count = &mut channel.waiting.rounds.count;
            *count = count.wrapping_add(1);
            let is_due_to_visit = count.is_multiple_of(ROUNDS_BETWEEN_VISITS);
            let Some(pml) = &mut channel.pml else {
                return (Round { oversubscribed: true, ..Round::default() }, false, false);
            };
            let round =
                Round { moved: pml.progress(), oversubscribed: pml.router.is_oversubscribed(), is_due_to_visit };
            let has_news = pml.has_records() || pml.has_pending_events() || pml.router.has_fault();
            (round, channel.has_ready_tasks(false), has_news)
        },
    );
    if has_news {
        handle_news(id);
    }
    if has_tasks || has_news {
        round.moved |= task::run_ready(id, false);
        hooks::journal_grew();
    }
    round
}

#[cold]
fn handle_news(id: ChannelId) {
    if let Some(fault) = id.with(|channel| channel.pml().router.fault().map(|fault| fault.to_owned())) {
        // A connection is most often lost because its peer has died. The launcher then ends the job with that cause.
        std::thread::sleep(Duration::from_secs(1));
        crate::process::abort(1, &fault);
    }
    crate::failure::handle_pending_events(id);
}

#[inline(always)]
pub(super) fn round(channels: ChannelSet) -> Round {
    let mut all = round_on(channels.first());
    all.moved |= hooks::serve_windows();
    let others = ChannelSet::open().without(channels.first());
    if others != ChannelSet::EMPTY && (all.is_due_to_visit || channels != channels.first().into()) {
        all.moved |= visit(channels, others, all.is_due_to_visit);
    }
    all
}

/// Goes on with a round that has been to the first of `awaited`. Says whether anything moved.
#[inline(never)]
fn visit(awaited: ChannelSet, others: ChannelSet, is_due: bool) -> bool {
    let neglected = is_due.then(|| awaited.first().with(|channel| channel.waiting.rounds.find_neglected(others)));
    let needs_me = |id: &ChannelId| {
        awaited.contains(*id) || neglected.is_some_and(|neglected| neglected.contains(*id) || id.lock().was_mine_last())
    };
    others.iter().filter(needs_me).fold(false, |moved, id| round_on(id).moved | moved)
}

impl Rounds {
    /// Counts a round that looks at nothing else, unless it is time for a whole one. Says whether it did.
    #[inline(always)]
    pub(super) fn count_unless_due(&mut self) -> bool {
        let next = self.count.wrapping_add(1);
        (!next.is_multiple_of(ROUNDS_BETWEEN_VISITS)).then(|| self.count = next).is_some()
    }

    fn find_neglected(&mut self, others: ChannelSet) -> ChannelSet {
        let now = Instant::now();
        if self.seen_at.is_some_and(|then| now - then < NEGLECT) {
            return ChannelSet::EMPTY;
        }
        self.seen_at = Some(now);
        let is_neglected = |id: &ChannelId| {
            let rounds = id.signs().rounds.load(Relaxed);
            std::mem::replace(&mut self.seen[id.index()], rounds) == rounds
        };
        others.iter().filter(is_neglected).fold(ChannelSet::EMPTY, ChannelSet::with)
    }
}

/// One round of progress on the main channel, for calls that test and return.
pub fn poll() {
    poll_on(ChannelSet::MAIN);
}

/// One round of progress, for calls that test and return. A program that spins on these yields its core now and then,
/// so look first whether there is anything to wait for. Says whether to look again.
pub(crate) fn poll_on(channels: ChannelSet) -> bool {
    let home = channels.first();
    home.note_presence();
    // The program may test only once in a long while, so its other channels cannot wait for their turn.
    let own = ChannelSet::open().without(channels).iter().filter(|id| id.lock().was_mine_last());
    let round = round(own.fold(channels, ChannelSet::with));
    let idle_polls = home.with(|channel| {
        let rounds = &mut channel.waiting.rounds;
        if round.moved {
            (rounds.idle_polls, rounds.reported_polls) = (0, 0);
        } else {
            rounds.idle_polls = rounds.idle_polls.wrapping_add(1);
        }
        rounds.idle_polls
    });
    if idle_polls > 1 && (round.oversubscribed || idle_polls.is_multiple_of(POLLS_BETWEEN_LOOKS)) {
        pause_polling(home, idle_polls, round.oversubscribed);
    }
    // Every round of a replay says that it has moved, and the first run must look again as often.
    round.moved || Policy::current() == Policy::Restart
}

const POLLS_BETWEEN_LOOKS: u32 = 128;

#[cold]
fn pause_polling(home: ChannelId, idle_polls: u32, oversubscribed: bool) {
    const POLLS_BETWEEN_YIELDS: u32 = 4096;
    const POLLS_BETWEEN_SIGNALS: u32 = 32;
    if idle_polls.is_multiple_of(POLLS_BETWEEN_LOOKS)
        && let Some(polls) = home.with(|channel| channel.waiting.rounds.take_unreported())
    {
        hooks::on_idle_polls(polls);
    }
    if oversubscribed || idle_polls.is_multiple_of(POLLS_BETWEEN_YIELDS) {
        if idle_polls.is_multiple_of(POLLS_BETWEEN_SIGNALS) {
            home.with(|channel| channel.pml.iter_mut().for_each(|pml| pml.wake_awaited()));
        }
        std::thread::yield_now();
    }
}

impl Rounds {
    /// The hook takes every channel's lock, so it hears of polls only now and then.
    fn take_unreported(&mut self) -> Option<u32> {
        const INTERVAL: Duration = Duration::from_millis(10);
        let now = Instant::now();
        self.reported_at.is_none_or(|then| now - then >= INTERVAL).then(|| {
            self.reported_at = Some(now);
            self.idle_polls.wrapping_sub(std::mem::replace(&mut self.reported_polls, self.idle_polls))
        })
    }
}

/// Makes progress for as long as frames keep coming, before a look at `count` requests. A call that looked after every
/// few frames would make a long list cost the square of its length. The time wasted is at most that of a few looks.
pub(crate) fn drain(channels: ChannelSet, count: usize) {
    /// How many idle rounds each one that moves is worth.
    const IDLE_ROUNDS_PER_BUSY: usize = 512;
    // Every round of a replay says that it has moved, so the number of rounds must not depend on that.
    if Policy::current() == Policy::Restart {
        round(channels);
        return;
    }
    let (mut busy, mut idle) = (0, 0);
    while busy < count && idle <= (busy * IDLE_ROUNDS_PER_BUSY).min(count / 2) {
        match round(channels) {
            Round { moved: true, .. } => (busy, idle) = (busy + 1, 0),
            Round { oversubscribed, .. } => {
                idle += 1;
                if oversubscribed && idle.is_multiple_of(IDLE_ROUNDS_PER_BUSY / 8) {
                    std::thread::yield_now();
                }
            }
        }
    }
}
