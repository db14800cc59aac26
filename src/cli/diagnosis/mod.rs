//! What the launcher knows of where ranks wait: it proves deadlocks, answers `ferrule status`, and says where a dead
//! rank was. `ledger` keeps the ranks' reports and looks for a proof, `report` formats them, and this file has the
//! timers.

mod ledger;
mod report;
pub mod status;
mod symbols;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ferrule_protocol::diagnosis::{self, OnDeadlock, Question, WARN_TIME};
use rustix::event::PollFd;

use self::ledger::Ledger;
use self::report::Reporter;
use self::status::StatusServer;
use self::symbols::Symbols;
use crate::failure::Failure;
use crate::pmi::Member;
use crate::pmi::server::{Phase, Server};
use crate::process::Exit;
use crate::program::Program;

/// How long all ranks wait before the first question.
const FIRST_QUESTION: Duration = Duration::from_millis(250);
/// The time until a warning is counted in answered questions, so a job that is stopped gets no nearer to one.
const NEXT_QUESTION: Duration = Duration::from_secs(1);

pub enum Action {
    /// Send this line, which lacks its newline.
    Ask(Member, String),
    Warn(String),
    Fail(Failure),
}

pub struct Diagnosis {
    ledger: Ledger,
    status_server: StatusServer,
    symbols: Symbols,
    /// Of the ranks that are not on the launcher's.
    hosts: HashMap<Member, String>,
    /// When to ask next. It is `None` unless all ranks wait.
    ask_at: Option<Instant>,
    /// The ledger's count of changes when `ask_at` was set.
    changes: u64,
    /// How many questions all ranks have answered since then.
    rounds: u64,
    has_warned: bool,
    has_proved: bool,
}

impl Diagnosis {
    pub fn new(programs: &[Program]) -> Self {
        let title = |program: &Program| format!("-n {} {}", program.count, program.words[0].display());
        let title = programs.iter().map(title).collect::<Vec<_>>().join(" : ");
        let (ledger, symbols, hosts, ask_at, changes, rounds, has_warned, has_proved) = Default::default();
        Self {
            ledger,
            status_server: StatusServer::open(title),
            symbols,
            hosts,
            ask_at,
            changes,
            rounds,
            has_warned,
            has_proved,
        }
    }

    pub fn note_hosts(&mut self, first: Member, hosts: &[Option<&str>]) {
        let members = (first.0..).map(Member).zip(hosts);
        self.hosts.extend(members.filter_map(|(member, host)| Some((member, (*host)?.to_owned()))));
    }

    /// Takes a rank's line if it is one of ours, and says whether it was.
    pub fn receive(&mut self, member: Member, line: &[u8]) -> bool {
        diagnosis::decode(line).map(|status| self.ledger.receive(member, status)).is_some()
    }

    /// Must be told of every end of a process, whatever becomes of the job. Returns its last location if it ended
    /// badly.
    pub fn exited(&mut self, server: &Server, member: Member, exit: Exit) -> String {
        let is_clean = matches!(exit, Exit::Code(_)) && server.phase(member) != Phase::Initialized;
        self.ledger.exited(member, server.phase(member), is_clean);
        if is_clean { String::new() } else { self.last_location(server, member) }
    }

    /// Forgets `first` and every later rank, of a job that could not be started.
    pub fn withdraw_from(&mut self, server: &Server, first: Member) {
        (first.0..server.member_count()).for_each(|member| self.ledger.exited(Member(member), Phase::Started, true));
    }

    /// Where a rank was, to follow the message about its end. It is empty if that is not known.
    pub fn last_location(&mut self, server: &Server, member: Member) -> String {
        let reporter = Reporter { server, ledger: &self.ledger, symbols: &mut self.symbols };
        let host = self.hosts.get(&member).map(|host| format!(" (on host {host})"));
        reporter.last_location(member).map(|words| format!("; {words}")).into_iter().chain(host).collect()
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.status_server.interest()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let ask_at = self.ask_at.filter(|_| !self.ledger.is_asking());
        ask_at.into_iter().chain(self.status_server.deadline()).min()
    }

    pub fn step(&mut self, server: &Server, now: Instant) -> Vec<Action> {
        self.ledger.grow_to(server.member_count());
        if std::mem::replace(&mut self.changes, self.ledger.changes()) != self.changes {
            let is_wanted = !self.has_proved && OnDeadlock::current() != OnDeadlock::Off;
            (self.ask_at, self.rounds) = ((is_wanted && self.ledger.all_wait()).then_some(now + FIRST_QUESTION), 0);
        }
        let mut actions = Vec::from_iter(self.ledger.take_finished_round().then(|| self.decide(server)).flatten());
        if !self.ledger.is_asking() && self.ask_at.is_some_and(|at| at <= now) {
            self.ask_at = Some(now + NEXT_QUESTION);
            actions.extend(self.ask(true));
        }
        if self.status_server.admit(now) {
            actions.extend(self.ask(self.ledger.is_asking()));
        }
        if self.status_server.is_due(now, self.ledger.all_have_answered()) {
            self.status_server.reply(&Reporter { server, ledger: &self.ledger, symbols: &mut self.symbols }.ranks());
        }
        actions
    }

    fn ask(&mut self, for_proof: bool) -> Vec<Action> {
        let (number, members) = self.ledger.ask(for_proof);
        let line = diagnosis::encode(&Question { number, may_be_last: for_proof });
        members.into_iter().map(|member| Action::Ask(member, line.clone())).collect()
    }

    /// Every rank has answered, and nothing has changed since before the question.
    fn decide(&mut self, server: &Server) -> Option<Action> {
        let (seconds, doubt) = (self.rounds, self.ledger.doubt(server));
        self.rounds += 1;
        let reporter = Reporter { server, ledger: &self.ledger, symbols: &mut self.symbols };
        let Some(doubt) = doubt else {
            (self.has_proved, self.ask_at) = (true, None);
            let message =
                format!("deadlock: every rank is blocked, and no message is on its way\n{}", reporter.ranks());
            return Some(match OnDeadlock::current() {
                OnDeadlock::Abort => Action::Fail(Failure { code: 1, message }),
                _ => Action::Warn(format!("warning: {message}")),
            });
        };
        ((1..=seconds).contains(&WARN_TIME.get()) && !std::mem::replace(&mut self.has_warned, true)).then(|| {
            Action::Warn(format!(
                "warning: possible deadlock: every rank has waited for {seconds} s; the job goes on, since {doubt}\n{}",
                reporter.ranks()
            ))
        })
    }
}
