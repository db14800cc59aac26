//! The launcher's one event loop. It runs a job and the jobs that it spawns, and ends them all at the first failure
//! that they cannot outlive.

mod finish;
mod launch;

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, kill_process};

use self::launch::spawner_socket;
use crate::diagnosis::{Action, Diagnosis};
use crate::environment::Environments;
use crate::failure::Failure;
use crate::host::Host;
use crate::observe::{Observer, Reaction};
use crate::options::Plan;
use crate::placement::Placement;
use crate::pmi::server::{Effect, Phase, Server};
use crate::pmi::{Member, Spawn};
use crate::process::signals::{self, Signals};
use crate::process::{Exit, groups};
use crate::rank::News;
use crate::remote::Remotes;
use crate::restart::{self, Decision, Incarnations};
use crate::singletons::Singletons;
use crate::termination::{self, Termination};
use crate::watched::wait;

/// The program that we serve but did not start.
const SPAWNER: Member = Member(0);

struct Supervisor<'a> {
    plan: &'a Plan,
    environments: Environments<'a>,
    signals: Signals,
    server: Server,
    incarnations: Incarnations,
    singletons: Singletons,
    observer: Observer,
    diagnosis: Diagnosis,
    host: Host<'a>,
    remotes: Remotes<'a>,
    /// With `--serve-fd`, true until that socket closes.
    has_spawner: bool,
    /// The singleton spawner's process, while a failure elsewhere must take it down too.
    spawner: Option<Pid>,
    /// The first fatal failure; later ones are its consequences.
    cause: Option<Failure>,
    late_failure: Option<Failure>,
    /// The exit code of the first rank that the others outlived. It counts only if none reaches its end.
    loss: Option<u8>,
    has_survivor: bool,
    time_out_at: Option<Instant>,
    stop_at: Option<Instant>,
    /// A signal or the time limit has asked us to end.
    is_terminating: bool,
}

/// Runs the plan and returns the exit code.
pub fn run(plan: &Plan) -> Result<u8, Failure> {
    let spawner = plan.serve.map(spawner_socket).transpose()?;
    let placement = Placement::new(&plan.binding)?;
    let size = plan.programs.iter().map(|program| program.count).sum::<usize>().max(1);
    let slots = plan.slots.iter().map(|slots| slots.count).sum::<usize>().min(crate::program::MAX_RANKS);
    let universe = plan.universe.unwrap_or(placement.processor_count().max(size + 1).max(slots));
    let unprepared = |error| Failure::system("prepare the job", error);
    let mut supervisor = Supervisor {
        plan,
        environments: Environments::new(plan, universe.max(size))?,
        signals: Signals::new().map_err(unprepared)?,
        server: Server::new(RandomState::new().hash_one(getpid()), universe),
        observer: Observer::new()?,
        incarnations: Incarnations::new(if restart::log_folder().is_some() { size } else { 0 }),
        singletons: Singletons::default(),
        diagnosis: Diagnosis::new(&plan.programs),
        host: Host::new(plan, placement).map_err(unprepared)?,
        remotes: Remotes::new(plan).map_err(unprepared)?,
        has_spawner: spawner.is_some(),
        spawner: None,
        cause: None,
        late_failure: None,
        loss: None,
        has_survivor: false,
        time_out_at: plan.timeout.map(|limit| Instant::now() + limit),
        stop_at: None,
        is_terminating: false,
    };
    if let Some((socket, pid)) = spawner {
        supervisor.server.add_job([1].into_iter(), Vec::new());
        supervisor.host.links.add(SPAWNER, socket, []).map_err(unprepared)?;
        supervisor.spawner = pid;
    } else if let Err(failure) = supervisor.launch(&plan.programs, Vec::new()) {
        supervisor.fail(failure, Duration::ZERO);
    }
    while !supervisor.is_over() {
        supervisor.step();
    }
    Ok(supervisor.finish())
}

impl Supervisor<'_> {
    fn is_idle(&self) -> bool {
        self.host.is_idle() && self.remotes.is_idle() && !self.has_spawner
    }

    fn is_over(&self) -> bool {
        let done = self.is_idle() && !self.host.output.has_writers();
        done || self.stop_at.is_some_and(|at| at <= Instant::now())
    }

    fn step(&mut self) {
        let mut interests = vec![PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&self.remotes, PollFlags::IN)];
        interests.extend(self.host.interests());
        let diagnosis = Some(&self.diagnosis).filter(|_| self.cause.is_none());
        interests.extend(diagnosis.and_then(Diagnosis::interest));
        let deadlines = [self.host.deadline(), self.time_out_at, self.stop_at, diagnosis.and_then(Diagnosis::deadline)];
        // Exits come first: when a rank dies and another aborts on noticing, the death is the cause.
        if wait(interests, deadlines.into_iter().flatten().min()) {
            while let Some(signal) = self.signals.take() {
                self.signalled(signal);
            }
        }
        self.host.links.ready().for_each(|member| self.serve(member));
        self.host.kept.pump().into_iter().chain(self.remotes.news()).for_each(|news| self.handle_news(news));
        if self.has_spawner && !self.host.links.is_open(SPAWNER) {
            (self.has_spawner, self.spawner) = (false, None);
            self.handle_termination(SPAWNER, termination::of_hangup(&self.server, SPAWNER));
        }
        let now = Instant::now();
        if self.cause.is_none() {
            self.diagnose(now);
        }
        self.pump_output(now);
        self.host.input.iter_mut().for_each(|input| input.pump(now));
        if self.time_out_at.take_if(|at| *at <= now).is_some() {
            self.terminate(Signal::TERM, termination::of_time_out(self.plan));
        }
        if self.is_idle() {
            self.remotes.end();
            // Only a process that a rank left behind can still be writing.
            self.stop_within(self.plan.grace);
        }
    }

    fn diagnose(&mut self, now: Instant) {
        for action in self.diagnosis.step(&self.server, now) {
            match action {
                Action::Ask(member, line) => self.server.reply(member, line),
                Action::Warn(message) => self.host.output.say(&message),
                Action::Fail(failure) => self.fail(failure, Duration::ZERO),
            }
        }
        self.apply_effects();
    }

    fn handle_news(&mut self, news: News) {
        match news {
            News::Pmi(member, line) => self.take_lines(member, [line]),
            News::Exited(member, exit) => self.exited(member, exit),
            News::Failed(failure) => self.fail(failure, Duration::ZERO),
        }
    }

    fn signal_ranks(&self, signal: Signal) {
        groups::signal_all(signal);
        self.remotes.signal(signal);
    }

    fn pump_output(&mut self, now: Instant) {
        let failure = match self.host.pump_output(now) {
            Ok(()) => return,
            Err(Errno::PIPE) => Failure::signal(libc::SIGPIPE, "the job's output pipe was closed".into()),
            Err(error) => Failure::system("write the job's output", error),
        };
        self.fail(failure, Duration::ZERO);
    }

    fn signalled(&mut self, signal: Signal) {
        if signal == Signal::CHILD {
            for (member, status) in self.host.exits() {
                // It may have sent `abort` and left without waiting.
                self.serve(member);
                self.host.links.close(member);
                self.exited(member, status);
            }
        } else if signals::ENDING.contains(&signal) {
            self.spawner = None;
            self.terminate(signal, termination::of_signal(signal));
        } else {
            self.signal_ranks(signal);
            if signal == Signal::TSTP {
                // A process may always signal itself.
                let _ = kill_process(getpid(), Signal::STOP);
            }
        }
    }

    /// Asks the ranks to end; asked a second time, it does not wait for them.
    fn terminate(&mut self, signal: Signal, failure: Failure) {
        self.signal_ranks(signal);
        self.signal_ranks(Signal::CONT);
        let again = std::mem::replace(&mut self.is_terminating, true);
        self.fail(failure, if again && signal == Signal::INT { Duration::ZERO } else { self.plan.grace });
    }

    fn exited(&mut self, member: Member, exit: Exit) {
        let last_location = self.diagnosis.exited(&self.server, member, exit);
        match self.incarnations.decide(member, exit, self.cause.is_some(), &mut self.server) {
            Decision::Restart(how) => {
                self.host.output.say(
                    &termination::of_exit(&self.server, member, exit).adding(&how).adding(&last_location).message(),
                );
                if !self.remotes.restart(member) {
                    self.host.restart(member).unwrap_or_else(|failure| self.fail(failure, Duration::ZERO));
                }
            }
            Decision::Diverged(message) => self.fail(Failure { code: 1, message }, Duration::ZERO),
            Decision::Ended(exit, why) => {
                self.host.retire(member);
                let ending = termination::of_exit(&self.server, member, exit).adding(&why).adding(&last_location);
                let ending = self.singletons.review(&self.server, member, exit, ending);
                self.handle_termination(member, ending);
            }
        }
    }

    fn handle_termination(&mut self, member: Member, ending: Termination) {
        let failed = matches!(ending, Termination::Fatal(..));
        self.has_survivor |= !failed;
        // A rank that crashes on its way out has not failed in a way that the others could make up for.
        let is_late_crash = |failure: &Failure| {
            self.server.phase(member) == Phase::Finalized && i32::from(failure.code) != 128 + libc::SIGKILL
        };
        match ending {
            Termination::Fatal(failure, _) if self.server.can_lose(member) && is_late_crash(&failure) => {
                self.late_failure.get_or_insert(failure);
            }
            Termination::Fatal(failure, _) if self.cause.is_none() && self.server.can_lose(member) => {
                self.loss.get_or_insert(failure.code);
                self.host.output.say(&format!("{}; the job goes on without it", failure.message));
            }
            Termination::Normal => {}
            Termination::Failed(failure) => _ = self.late_failure.get_or_insert(failure),
            // Ranks that were asked to end keep their time to do so when one of them has.
            Termination::Fatal(..) if self.is_terminating => {}
            Termination::Fatal(failure, delay) => self.fail(failure, delay),
        }
        if self.cause.is_none() {
            self.server.announce_end(member, failed);
        }
        self.server.exited(member);
        self.apply_effects();
    }

    fn serve(&mut self, member: Member) {
        let mut lines = Vec::new();
        self.host.receive(member, |line| lines.push(line.to_vec()));
        self.take_lines(member, lines);
    }

    /// Each line from a rank, on any host, goes to the first of these that knows its kind.
    fn take_lines(&mut self, member: Member, lines: impl IntoIterator<Item = Vec<u8>>) {
        for line in lines {
            if !self.diagnosis.receive(member, &line) && !self.observer.receive(member, &line, &mut self.server) {
                self.incarnations.receive(member, &line, &mut self.server);
            }
        }
        self.apply_effects();
    }

    fn react_to_findings(&mut self) {
        for reaction in self.observer.take_reactions() {
            match reaction {
                Reaction::Say(finding) => self.host.output.say(&finding),
                // The mistake may have made a rank fail before we heard of its other side.
                Reaction::Fail(failure) if self.cause.is_some() => self.host.output.say(&failure.message),
                Reaction::Fail(failure) => self.fail(failure, Duration::ZERO),
            }
        }
    }

    fn apply_effects(&mut self) {
        self.react_to_findings();
        while let Some(effect) = self.server.next_effect() {
            let failure = match effect {
                Effect::Reply(member, line) => {
                    if !self.remotes.send_line(member, &line) {
                        self.host.send_line(member, &line);
                    }
                    continue;
                }
                Effect::Spawn(parent, Spawn { programs, preput }) => {
                    let result = self.launch(&programs, preput);
                    self.server.spawned(parent, result.map_err(|failure| failure.message));
                    continue;
                }
                Effect::Abort(member, code) => {
                    // A singleton spawner that aborts exits by itself, with its own code.
                    self.spawner.take_if(|_| member == SPAWNER);
                    let mut failure = termination::of_abort(&self.server, member, code);
                    failure.message += &self.diagnosis.last_location(&self.server, member);
                    failure
                }
                Effect::Violation(member, fault) => termination::of_violation(&self.server, member, &fault),
                Effect::BarrierStuck { absent, waiting } => {
                    termination::of_stuck_barrier(&self.server, absent, waiting)
                }
            };
            self.fail(failure, Duration::ZERO);
        }
    }

    fn fail(&mut self, failure: Failure, delay: Duration) {
        self.cause.get_or_insert(failure);
        self.stop_within(delay);
    }

    fn stop_within(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        self.stop_at = Some(self.stop_at.map_or(at, |earlier| earlier.min(at)));
    }
}
