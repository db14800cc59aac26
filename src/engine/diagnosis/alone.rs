//! A job of one process that has no launcher of ours detects its own deadlocks.

use std::time::{Duration, Instant};

use ferrule_protocol::diagnosis::{Evidence, OnDeadlock, Phrase, Question, WARN_TIME};

use crate::{Engine, process, with};

/// The time before each question.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct State {
    last_question: Option<Instant>,
    /// How many have been asked about the present waits.
    questions: u64,
    has_warned: bool,
}

impl State {
    pub(super) fn start_over(&mut self) {
        (self.last_question, self.questions) = (None, 0);
    }
}

impl Engine {
    pub(super) fn detects_own_deadlock(&self) -> bool {
        let knows_no_one = self.main.pml.as_ref().is_some_and(|pml| pml.router.runtime.processes.count() == 1);
        knows_no_one && OnDeadlock::current() != OnDeadlock::Off && !self.diagnosis.alone.has_warned
    }

    pub(super) fn own_question(&mut self) -> Option<Question> {
        let (is_alone, state) = (self.detects_own_deadlock(), &mut self.diagnosis.alone);
        (is_alone && state.last_question.get_or_insert_with(Instant::now).elapsed() >= INTERVAL).then(|| {
            (state.last_question, state.questions) = (Some(Instant::now()), state.questions + 1);
            Question { number: state.questions, may_be_last: true }
        })
    }
}

pub(super) fn check_for_deadlock(evidence: &Evidence) {
    let (waits, questions) = with(|engine| (engine.waits(), engine.diagnosis.alone.questions));
    let mut report = match &evidence.doubt {
        None => "deadlock: the only rank is blocked".to_owned(),
        Some(doubt) if (1..=questions).contains(&WARN_TIME.get()) => {
            format!("warning: possible deadlock: the only rank has waited for {questions} s, but {doubt}")
        }
        Some(_) => return,
    };
    let words = |Phrase { before, peer, after }: &Phrase| format!("{before}{}{after}", peer.map_or("", |_| "rank 0"));
    for wait in waits {
        report += &format!("\n  in {}", wait.place.call.as_deref().unwrap_or("MPI"));
        report.extend(wait.needs.first().map(|need| format!(", waiting for {}", words(need))));
        report.extend(wait.place.stack.first().map(|site| format!(", at {site}")));
    }
    report.extend(evidence.held.iter().map(|message| format!("\n  it holds {}", words(message))));
    if evidence.doubt.is_none() && OnDeadlock::current() == OnDeadlock::Abort {
        process::abort(1, &report);
    }
    with(|engine| engine.diagnosis.alone.has_warned = true);
    process::warn(&report);
}
