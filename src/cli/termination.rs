//! What a rank's end means for the job: the exit code, the sentence that names the cause, and how soon to stop.

use std::time::Duration;

use rustix::process::Signal;

use crate::failure::Failure;
use crate::options::Plan;
use crate::pmi::Member;
use crate::pmi::server::{Phase, Server};
use crate::process::{Exit, signals};

/// When one rank fails before `MPI_Init` the others are often about to, and get this long to say why.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

/// The exit code after a time-out, as from `timeout`.
const TIMED_OUT: u8 = 124;

pub enum Termination {
    Normal,
    /// The job has failed, but its other ranks may finish.
    Failed(Failure),
    /// The job has failed, and ends after this long.
    Fatal(Failure, Duration),
}

impl Termination {
    pub fn adding(mut self, words: &str) -> Self {
        if let Self::Failed(failure) | Self::Fatal(failure, _) = &mut self {
            failure.message.push_str(words);
        }
        self
    }

    pub fn message(self) -> String {
        if let Self::Failed(failure) | Self::Fatal(failure, _) = self { failure.message } else { String::new() }
    }
}

pub fn name(server: &Server, member: Member) -> String {
    match server.place(member) {
        (0, rank) => format!("rank {rank}"),
        (job, rank) => format!("rank {rank} of spawned job {job}"),
    }
}

pub fn of_exit(server: &Server, member: Member, exit: Exit) -> Termination {
    let who = name(server, member);
    let code = match exit {
        Exit::Code(code) => code,
        Exit::Signal(signal) => {
            let message = format!("{who} was killed by {}", signals::describe(signal));
            return Termination::Fatal(Failure::signal(signal, message), Duration::ZERO);
        }
    };
    let failure = |rest| Failure { code: code.max(1), message: format!("{who} exited with code {code}{rest}") };
    match server.phase(member) {
        Phase::Initialized => Termination::Fatal(failure(" without calling MPI_Finalize"), Duration::ZERO),
        _ if code == 0 => Termination::Normal,
        Phase::Started => Termination::Fatal(failure(""), GRACE_PERIOD),
        Phase::Finalized => Termination::Failed(failure("")),
    }
}

/// For a program that we serve but did not start, of whose end we see only a closed socket.
pub fn of_hangup(server: &Server, member: Member) -> Termination {
    if server.phase(member) == Phase::Finalized {
        return Termination::Normal;
    }
    let message = format!("{} ended without calling MPI_Finalize", name(server, member));
    Termination::Fatal(Failure { code: 1, message }, Duration::ZERO)
}

/// For a signal to the launcher.
pub fn of_signal(signal: Signal) -> Failure {
    Failure::signal(signal.as_raw(), format!("the job was ended by {}", signals::describe(signal.as_raw())))
}

pub fn of_time_out(plan: &Plan) -> Failure {
    let seconds = plan.timeout.unwrap_or_default().as_secs_f64();
    Failure { code: TIMED_OUT, message: format!("the job timed out after {seconds} s") }
}

pub fn of_abort(server: &Server, member: Member, code: i64) -> Failure {
    let message = format!("{} aborted the job with code {code}", name(server, member));
    // An exit code has eight bits, and 256 must not read as success.
    Failure { code: (code as u8).max(u8::from(code != 0)), message }
}

pub fn of_violation(server: &Server, member: Member, fault: &str) -> Failure {
    Failure { code: 1, message: format!("{} sent a bad PMI request: {fault}", name(server, member)) }
}

pub fn of_stuck_barrier(server: &Server, absent: Member, waiting: Member) -> Failure {
    let how = if server.phase(absent) == Phase::Started { "without calling MPI_Init" } else { "after MPI_Finalize" };
    let message = format!("{} exited {how}, while {} waits for it", name(server, absent), name(server, waiting));
    Failure { code: 1, message }
}
