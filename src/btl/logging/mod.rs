//! Pessimistic, sender-based message logging, which lets a killed rank be started again and replayed.
//!
//! It stands between the PML and the transports, where it sees all that is not decided by the program: which frames a
//! poll finds, whether a frame finds room, and what the clock says. Each such question is a *tick*, and an answer other
//! than "nothing", "no" or "as before" is logged before anything can reveal it. Given the same answers, matching, tests,
//! probes, cancellations and the order of nonblocking collectives all come out the same, so none of them is logged.
//!
//! The record of a sent frame holds the frame. It serves twice: to send the frame again when its receiver is restarted,
//! and to check our own replay, which must come to the same frame at the same tick.

mod cut;
mod link;
mod links;
mod log;
mod recorder;
mod replay;
mod sent;

use ferrule_rte::{Peer, Runtime};
use ferrule_sys::tunable;

use self::links::Links;
pub use self::log::Bookmark;
use self::log::{Kind, Log, Position};
use self::recorder::Recorder;
use crate::transports::Transports;
use crate::{Full, Header, Limits, Payload, Sink};

tunable!(
    LOG_LIMIT,
    "ft_log_limit",
    tunable::Kind::Bytes { default: 16 << 30, min: 64 << 10, max: 1 << 44 },
    "The most that one rank's message log may hold. At the limit the rank warns, and the job goes on unprotected."
);
tunable!(
    COMPARE_DATA,
    "ft_replay_compares_data",
    tunable::Kind::Flag { default: true },
    "Whether a replayed message must have the same bytes as the first time, and not only the same envelope and length."
);

/// The layers above name ranks, and the transports below know only the incarnations of ranks.
pub(crate) struct Logger {
    recorder: Recorder,
    links: Links,
    /// The next record to replay, until the replay has caught up with the last incarnation.
    replay: Option<Position>,
    /// The last checkpoint's record, until the replay has skipped to it.
    cut: Option<Position>,
    /// The last value that was recorded.
    value: u64,
    packed: Vec<u8>,
}

impl Logger {
    pub(crate) fn open(runtime: &Runtime) -> Result<Self, String> {
        let log = Log::open(runtime.message_log().map_err(|error| error.0)?, LOG_LIMIT.get());
        let log = log.map_err(|error| format!("cannot open its message log: {error}"))?;
        if let Some(reason) = log.why_invalid() {
            return Err(format!("this rank cannot be replayed, because {reason}"));
        }
        let mut logger = Self {
            recorder: Recorder { log, tick: 0, is_full: false },
            links: Links::new(&runtime.job),
            replay: (runtime.job.incarnation > 1).then_some(0),
            cut: None,
            value: 0,
            packed: Vec::new(),
        };
        logger.scan_log();
        Ok(logger)
    }

    /// Once this incarnation's business card is published: tells every rank of it, unless it is the first.
    pub(crate) fn announce(&mut self, transports: &mut Transports) {
        if transports.runtime.job.incarnation > 1 {
            let others = (0..transports.runtime.job.size).filter(|rank| *rank != transports.runtime.job.rank);
            others.collect::<Vec<_>>().into_iter().for_each(|rank| self.links.find(rank, transports));
            self.serve(transports);
            self.end_replay_if_caught_up(transports);
        }
    }

    /// Whether this rank would be replayed if it were killed now.
    pub(crate) fn can_replay(&self) -> bool {
        self.recorder.log.why_invalid().is_none()
    }

    /// A replay must cut messages as before, even if their receiver is dead and cannot be asked.
    pub(crate) fn limits(transports: &Transports) -> Limits {
        transports.sm.own_limits()
    }

    /// The process that is `rank` now, as far as we know.
    pub(crate) fn incarnation_of(&self, rank: Peer) -> Option<Peer> {
        self.links.incarnation_of(rank)
    }

    #[inline]
    fn finish_tick(&mut self, transports: &mut Transports) {
        match self.replay {
            None => self.recorder.log.set_clock(self.recorder.tick),
            Some(_) => self.end_replay_if_caught_up(transports),
        }
    }

    pub(crate) fn try_send(
        &mut self,
        transports: &mut Transports,
        Peer(rank): Peer,
        header: Header,
        payload: &dyn Payload,
    ) -> Result<(), Full> {
        self.recorder.tick += 1;
        let outcome = match self.replay {
            None => self.send_live(transports, rank, header, payload),
            Some(_) => self.replay_send(transports, rank, header, payload),
        };
        self.finish_tick(transports);
        outcome
    }

    #[inline]
    fn send_live(
        &mut self,
        transports: &mut Transports,
        rank: u32,
        header: Header,
        payload: &dyn Payload,
    ) -> Result<(), Full> {
        let (peer, link) = self.links.way_to(rank, transports).ok_or(Full)?;
        let start = self.recorder.log.end();
        let fill = |body: &mut [u8]| sent::write(body, link.sent, header, payload);
        let bytes = match self.recorder.record(Kind::Sent, rank, sent::OVERHEAD + payload.size(), fill) {
            Some(body) => &body[sent::OVERHEAD..],
            None => payload.in_one_run(&mut self.packed),
        };
        let outcome = transports.try_send(peer, header, bytes).map(|()| link.count_sent(bytes));
        outcome.inspect_err(|Full| self.recorder.log.retract(start))
    }

    #[inline(never)]
    pub(crate) fn poll(&mut self, transports: &mut Transports, sink: &mut dyn Sink) -> bool {
        self.recorder.tick += 1;
        let moved = match self.replay {
            None => self.links.exchange(transports, &mut self.recorder, true, Some(sink)),
            Some(_) => self.replay_poll(transports, sink),
        };
        self.finish_tick(transports);
        moved
    }

    /// Serves the other ranks, and keeps their frames for later. It is no tick.
    pub(crate) fn serve(&mut self, transports: &mut Transports) -> bool {
        self.links.exchange(transports, &mut self.recorder, self.replay.is_none(), None)
    }

    /// Serves the other ranks until `is_done`.
    fn serve_until(&mut self, transports: &mut Transports, is_done: impl Fn(&Self, &Transports) -> bool) {
        const YIELDS: u32 = 200;
        let mut idle = 0u32;
        while !is_done(self, transports) && transports.fault().is_none() {
            idle = if self.serve(transports) { 0 } else { idle + 1 };
            match idle.checked_sub(YIELDS) {
                _ if idle == 0 => {}
                None => std::thread::yield_now(),
                Some(sleeps) => {
                    std::thread::sleep(std::time::Duration::from_micros((50 + u64::from(sleeps)).min(5000)))
                }
            }
        }
    }

    /// `value`, or what it was the first time.
    pub(crate) fn recorded(&mut self, transports: &mut Transports, value: u64) -> u64 {
        self.recorder.tick += 1;
        if self.replay.is_some() {
            self.replay_value(transports);
        } else if std::mem::replace(&mut self.value, value) != value {
            self.recorder.record(Kind::Value, 0, size_of::<u64>(), |body| body.copy_from_slice(&value.to_ne_bytes()));
        }
        self.finish_tick(transports);
        self.value
    }

    /// Logs how a call has ended that a replay must not make again.
    pub(crate) fn log_outcome(&mut self, transports: &mut Transports, outcome: &[u8]) {
        self.recorder.tick += 1;
        self.recorder.record(Kind::Outcome, 0, outcome.len(), |body| body.copy_from_slice(outcome));
        self.finish_tick(transports);
    }

    /// The incarnations toward which this rank waits for room, given the ranks that the PML waits for.
    pub(crate) fn blocked_incarnations(&self, ranks: impl Iterator<Item = Peer>) -> impl Iterator<Item = Peer> {
        ranks.chain(self.links.unserved()).filter_map(|rank| self.links.incarnation_of(rank))
    }

    /// Returns once every frame has left, with a line for the user about the log.
    pub(crate) fn rest(&mut self, transports: &mut Transports) -> String {
        self.serve_until(transports, |logger, transports| logger.links.is_delivered() && transports.is_drained());
        let log = &self.recorder.log;
        format!("message log: {} bytes, and at most {}", log.len(), log.largest.max(log.len()))
    }
}
