//! Tells the launcher about long waits, so that it can prove a deadlock, show a job's status and say where a dead rank
//! was. Nothing here runs until a thread has waited for a while, and nothing here sends a frame or makes progress.
//!
//! The proof rests on two promises. A wait is reported only after a round of the wait loop has found nothing, and its end
//! is reported before its thread does anything else. A question is answered only when every waiting thread has made a
//! whole round since it was read, and has not been woken.

mod alone;
mod polling;
mod signals;
mod stack;
mod threads;
mod wording;

use std::time::Duration;

use ferrule_protocol::diagnosis::{Evidence, OnDeadlock, Question, StatusMessage, Wait};
use ferrule_rte::{Peer, Pmi, Policy};

pub(crate) use self::polling::on_idle_polls;
#[doc(hidden)]
pub use self::stack::{CALL_NAMERS, linkme};
use crate::state::with_unless_stuck;
use crate::wait::Subject;
use crate::{Engine, with};

#[derive(Default)]
pub(crate) struct State {
    sleepers: Vec<Reported>,
    next_id: u64,
    polling: polling::Streak,
    /// The question that is being answered, and how things stood when it was read.
    inquiry: Option<(Question, Evidence)>,
    alone: alone::State,
}

struct Reported {
    id: u64,
    wait: Wait,
    stage: Stage,
}

/// How far a thread has come with the inquiry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unaware,
    Looking,
    FoundNothing,
}

/// A thread's long wait, which is reported for as long as this lives.
pub(crate) struct WaitReport(u64);

impl WaitReport {
    /// `None` if no one listens.
    pub(crate) fn begin(subject: Subject) -> Option<Self> {
        let place = with(Engine::is_watched).then(stack::here)?;
        with(|engine| {
            let wait = Wait { place, polls: false, needs: engine.needs(subject) };
            let state = &mut engine.diagnosis;
            state.next_id += 1;
            state.sleepers.push(Reported { id: state.next_id, wait, stage: Stage::Unaware });
            state.polling = Default::default();
            engine.report_waits();
            Some(Self(engine.diagnosis.next_id))
        })
    }

    /// Follows a round of the wait loop that found nothing. Says whether another round should come at once.
    pub(crate) fn update(&self) -> bool {
        let must_look = with(|engine| {
            engine.read_question();
            let State { sleepers, inquiry, .. } = &mut engine.diagnosis;
            sleepers.iter_mut().find(|sleeper| sleeper.id == self.0 && inquiry.is_some()).is_some_and(|own| {
                own.stage = if own.stage == Stage::Unaware { Stage::Looking } else { Stage::FoundNothing };
                own.stage == Stage::Looking
            })
        });
        answer_if_ready();
        must_look
    }
}

impl Drop for WaitReport {
    fn drop(&mut self) {
        with(|engine| {
            engine.diagnosis.sleepers.retain(|sleeper| sleeper.id != self.0);
            engine.report_waits();
        });
    }
}

fn answer_if_ready() {
    let ready = with(|engine| {
        let State { sleepers, inquiry, .. } = &mut engine.diagnosis;
        inquiry.take_if(|_| sleepers.iter().all(|sleeper| sleeper.stage == Stage::FoundNothing))
    });
    let Some((question, evidence)) = ready else { return };
    // Without a doubt there is no other thread, which might hold a stream's lock for ever.
    if question.may_be_last && evidence.doubt.is_none() {
        crate::process::flush_c_streams();
    }
    if with(|engine| engine.watcher().is_some()) {
        with(|engine| engine.notify(&StatusMessage::Answer(question.number, evidence)));
    } else {
        alone::check_for_deadlock(&evidence);
    }
}

/// Tells the launcher where this thread is, as the process is about to end badly.
pub(crate) fn report_dying() {
    if !crate::process::fork::is_owner() {
        return;
    }
    let mut is_heard = false;
    with_unless_stuck(|engine| is_heard = engine.watcher().is_some());
    if is_heard {
        let place = stack::here();
        with_unless_stuck(|engine| engine.notify(&StatusMessage::Dying(place)));
    }
}

impl Engine {
    /// How long a wait lasts before it is reported. The launcher of a large job must not be flooded.
    pub(crate) fn time_to_report(&mut self) -> Duration {
        let for_each_rank = Duration::from_micros(100) * self.pml().router.runtime.job.size;
        for_each_rank.clamp(Duration::from_millis(50), Duration::from_millis(750))
    }

    fn watcher(&mut self) -> Option<&Pmi> {
        let runtime = &self.main.pml.as_ref()?.router.runtime;
        let is_wanted = runtime.job.own_launcher && OnDeadlock::current() != OnDeadlock::Off;
        runtime.launcher.pmi().filter(|pmi| is_wanted && pmi.takes_status_messages())
    }

    fn is_watched(&mut self) -> bool {
        self.watcher().is_some() || self.detects_own_deadlock()
    }

    fn notify(&mut self, status: &StatusMessage) {
        if let Some(launcher) = self.watcher() {
            launcher.notify(status);
        }
    }

    fn waits(&self) -> Vec<Wait> {
        let State { sleepers, polling, .. } = &self.diagnosis;
        sleepers.iter().map(|sleeper| &sleeper.wait).chain(&polling.reported).cloned().collect()
    }

    /// The first report, of no waits, shows the launcher that this rank makes them.
    pub(crate) fn report_waits(&mut self) {
        self.diagnosis.inquiry = None;
        self.diagnosis.alone.start_over();
        self.notify(&StatusMessage::Waits(self.waits()));
    }

    /// Leaves the counts of frames with the launcher, since the process may exit while some are on their way.
    pub(crate) fn report_finalizing(&mut self) {
        let traffic = self.pml().router.traffic();
        if !traffic.is_empty() {
            self.notify(&StatusMessage::Finalizing(traffic));
        }
    }

    fn read_question(&mut self) {
        let question = match self.watcher() {
            Some(launcher) => launcher.take_question(),
            None => self.own_question(),
        };
        if let Some(question) = question {
            self.diagnosis.inquiry = Some((question, self.evidence()));
            self.diagnosis.sleepers.iter_mut().for_each(|sleeper| sleeper.stage = Stage::Unaware);
        }
    }

    /// It is taken before the threads look again, so whatever a network or a thread has just finished is still seen.
    fn evidence(&mut self) -> Evidence {
        let (doubt, held, router) = (self.doubt(), self.near_misses(), &self.pml().router);
        let (processes, size) = (&router.runtime.processes, router.runtime.job.size);
        let mut jobs: Vec<_> = (size..processes.count()).map(|peer| processes.name(Peer(peer)).job).collect();
        jobs.sort_unstable();
        jobs.dedup();
        Evidence { doubt, jobs, traffic: router.traffic(), held }
    }

    fn doubt(&mut self) -> Option<String> {
        let reason = match threads::count_of_program() {
            _ if self.diagnosis.polling.reported.is_some() => "polls, and may stop that by itself",
            None => "cannot count its threads",
            Some(threads) if threads != self.diagnosis.sleepers.len() => "has threads that are not waiting in MPI",
            _ if self.dynamic.has_open_port() => "has an open port",
            _ if self.main.any_pml(|pml| pml.awaits_network()) => "has data on its way through a network",
            _ => signals::doubt(self.main.requests.has_unfinished_generalized(), Policy::current() != Policy::Abort)?,
        };
        Some(reason.into())
    }
}
