//! The launcher's side of `--check`, `--profile` and `--trace`. It reads the events that ranks send, and compares or
//! adds up those of different ranks.

mod collectives;
mod leaks;
mod messages;
mod profile;
mod ranks;
mod signature;
mod trace;
mod wording;

use std::collections::{BTreeMap, HashSet};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ferrule_protocol::Policy;
use ferrule_protocol::observe::{BATCH, CHECK, Event, PIECE, PROFILE, QUESTION, TRACE};
use ferrule_sys::clock;

use self::messages::Message;
use self::ranks::Ranks;
use self::trace::Trace;
use self::wording::counted;
use crate::failure::Failure;
use crate::pmi::Member;
use crate::pmi::server::Server;
use crate::termination::name;

/// What the launcher must do about a finding.
pub enum Reaction {
    Say(String),
    /// End the job.
    Fail(Failure),
}

#[derive(Default)]
pub struct Observer {
    ranks: Ranks,
    /// The pieces so far of each rank's incomplete batch.
    unfinished: BTreeMap<Member, Vec<u8>>,
    messages: messages::Pairing,
    collectives: collectives::Collectives,
    leaks: leaks::Leaks,
    profile: profile::Profile,
    trace: Option<Trace>,
    /// The kinds of wrong message that have been reported. A loop would repeat each without end.
    reported: HashSet<String>,
    reactions: Vec<Reaction>,
}

impl Observer {
    /// The tunables must have been read.
    pub fn new() -> Result<Self, Failure> {
        let path = TRACE.text();
        let flags = [("--check", CHECK.is_on()), ("--profile", PROFILE.is_on()), ("--trace", !path.is_empty())];
        if let Some((flag, _)) = flags.iter().find(|(_, is_on)| *is_on && Policy::current() == Policy::Restart) {
            let reason = "a rank that is replayed would report its calls twice";
            return Err(Failure::usage(format!("{flag} cannot be used with --on-failure restart: {reason}")));
        }
        Ok(Self { trace: (!path.is_empty()).then(|| Trace::create(path)).transpose()?, ..Self::default() })
    }

    /// Takes the line if it carries events, and returns whether it did.
    pub fn receive(&mut self, from: Member, line: &[u8], server: &mut Server) -> bool {
        let split = |command: &'static str| Some((command, line.strip_prefix(command.as_bytes())?));
        let Some((command, data)) = [BATCH, PIECE, QUESTION].into_iter().find_map(split) else { return false };
        let mut batch = self.unfinished.remove(&from).unwrap_or_default();
        let is_valid = STANDARD_NO_PAD.decode_vec(data, &mut batch).is_ok();
        if is_valid && command == PIECE {
            self.unfinished.insert(from, batch);
            return true;
        }
        let (mut rest, mut is_open) = (&batch[..], false);
        while let Ok((event, after)) = postcard::take_from_bytes(rest) {
            if let Event::Asked(comm, number) = event {
                is_open = self.collectives.is_open(comm, number);
            }
            self.take(from, event, server);
            rest = after;
        }
        if !is_valid || !rest.is_empty() {
            let message =
                format!("{} sent events that this mpiexec cannot read; is it of another version?", name(server, from));
            self.reactions.push(Reaction::Fail(Failure { code: 1, message }));
        } else if command == QUESTION {
            server.reply(from, format!("cmd=observed_result time={} open={}", clock::nanoseconds(), u8::from(is_open)));
        }
        true
    }

    pub fn take_reactions(&mut self) -> Vec<Reaction> {
        std::mem::take(&mut self.reactions)
    }

    fn take(&mut self, from: Member, event: Event, server: &Server) {
        let mut message = None;
        match event {
            Event::Joined { process, job_size } => {
                self.ranks.join(from, process, job_size);
                self.trace.iter_mut().for_each(|trace| trace.add_process(from, &name(server, from)));
            }
            Event::Function(function) => self.ranks.add_function(from, function),
            Event::Entered(timestamp) => self.trace.iter_mut().for_each(|trace| trace.enter(from, timestamp)),
            Event::Left(timestamp) => self.trace.iter_mut().for_each(|trace| trace.leave(from, timestamp, &self.ranks)),
            Event::Totals { elapsed, functions, receivers } => {
                self.profile.add(from, elapsed, &functions, &receivers, &self.ranks);
            }
            Event::Sent(key, end) => message = self.messages.sent(key, from, end),
            Event::Matched(key, match_id) => message = self.messages.matched(key, from, match_id),
            Event::Received(match_id, end) => message = self.messages.received(from, match_id, end),
            Event::MayCancel(key) => self.messages.stop_pairing(key),
            Event::Collective(call) => {
                let finding = self.collectives.take(from, *call, server);
                self.reactions.extend(finding.map(|finding| Reaction::Fail(failure(&finding))));
            }
            Event::Abandoned(comm) => self.collectives.abandon(comm),
            Event::Asked(..) => {}
            Event::Leaked(leaks) => self.leaks.add(from, leaks, &self.ranks),
        }
        if let Some(message) = message {
            self.take_message(&message, server);
        }
    }

    fn take_message(&mut self, message: &Message, server: &Server) {
        self.trace.iter_mut().for_each(|trace| trace.add_flow(message));
        if let Some((kind, finding)) = message.mismatch(&self.ranks, server)
            && self.reported.insert(kind)
        {
            self.reactions.push(Reaction::Say(failure(&finding).message));
        }
    }

    /// Returns the last lines to print, and a failure if there were errors or the trace could not be written.
    pub fn finish(&mut self, ended_well: bool, server: &Server) -> (Vec<String>, Option<Failure>) {
        let mut errors = self.leaks.describe(true, server);
        if ended_well && Policy::current() == Policy::Abort {
            errors.extend(self.collectives.unfinished(&self.ranks, server));
        }
        let mut lines = self.profile.describe(ended_well, &self.ranks, server);
        lines.extend(self.leaks.describe(false, server).iter().map(|leak| format!("check: warning: {leak}")));
        lines.extend(errors.iter().map(|error| failure(error).message));
        let unwritten = self.trace.take().and_then(|trace| trace.finish(&self.ranks).err());
        if !ended_well {
            lines.extend(unwritten.as_ref().map(|failure| failure.message.clone()));
        }
        let count = errors.len() + self.reported.len();
        (lines, unwritten.or((count > 0).then(|| failure(&format!("found {}", counted(count as u64, "error"))))))
    }
}

fn failure(finding: &str) -> Failure {
    Failure { code: 1, message: format!("check: {finding}") }
}
