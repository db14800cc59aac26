//! After the event loop: nothing is left running, no output is lost, and the cause of a failure is the last line.

use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Signal, kill_process};

use super::{SPAWNER, Supervisor};
use crate::failure::Failure;
use crate::pmi::server::Phase;
use crate::rank::News;
use crate::termination;
use crate::watched::wait;

/// How long a job that was told to end waits for the reader of its output.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

impl Supervisor<'_> {
    /// Kills what is left, writes out all that the ranks wrote, and then says what went wrong.
    pub(super) fn finish(mut self) -> u8 {
        if self.cause.is_some() || self.host.output.has_writers() {
            self.host.kill_all();
        }
        self.remotes.end();
        self.pump_while(|supervisor| supervisor.remotes.are_open());
        self.host.output.close_pipes();
        self.flush();
        self.finish_observing();
        let no_survivor = |code| Failure { code, message: "no rank survived".into() };
        let failure = self
            .cause
            .take()
            .or(self.late_failure.take())
            .or(self.loss.filter(|_| !self.has_survivor).map(no_survivor));
        if let Some(failure) = &failure {
            self.host.output.say(&failure.message);
        }
        self.flush();
        if let Some(spawner) = self.spawner.filter(|_| self.server.phase(SPAWNER) == Phase::Initialized) {
            // It would wait for ever for the ranks that we have killed. It may be gone already.
            let _ = kill_process(spawner, Signal::KILL);
        }
        failure.map_or(0, |failure| failure.code)
    }

    /// Hears the last events of ranks that were killed, and reports what has been observed.
    fn finish_observing(&mut self) {
        for member in self.host.links.ready() {
            self.host.links.receive(member, |line| _ = self.observer.receive(member, line, &mut self.server));
        }
        self.react_to_findings();
        let (lines, late_failure) = self.observer.finish(self.cause.is_none(), &self.server);
        lines.iter().for_each(|line| self.host.output.say(line));
        self.late_failure = self.late_failure.take().or(late_failure);
    }

    /// Waits for the reader of our output.
    fn flush(&mut self) {
        self.pump_while(|supervisor| supervisor.host.output.has_backlog());
    }

    /// Moves output for as long as it takes, unless we are told to end.
    fn pump_while(&mut self, is_needed: fn(&Self) -> bool) {
        let mut give_up_at = if self.is_terminating { Some(Instant::now() + LAST_OUTPUT) } else { None };
        loop {
            let now = Instant::now();
            self.pump_output(now);
            // The job is over, so all that matters of the helpers is whether they have ended, and what they observed.
            for news in self.remotes.news() {
                if let News::Pmi(member, line) = news {
                    self.observer.receive(member, &line, &mut self.server);
                }
            }
            if !is_needed(self) {
                return;
            }
            if self.time_out_at.take_if(|at| *at <= now).is_some() {
                self.terminate(Signal::TERM, termination::of_time_out(self.plan));
                give_up_at = give_up_at.or(Some(now + LAST_OUTPUT));
            }
            // What can be moved without waiting is not given up.
            let next = self.host.output.deadline(now);
            if give_up_at.is_some_and(|at| at <= now) && next.is_none_or(|at| at > now) {
                return;
            }
            let deadline = [give_up_at, next, self.time_out_at].into_iter().flatten().min();
            let ours = [PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&self.remotes, PollFlags::IN)];
            wait(ours.into_iter().chain(self.host.output.interests()).collect(), deadline);
            if let Some(signal) = self.signals.take() {
                self.signalled(signal);
                give_up_at = give_up_at.or(self.is_terminating.then_some(now));
            }
        }
    }
}
