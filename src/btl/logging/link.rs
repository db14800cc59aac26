//! The numbered frames between this rank and another, across the incarnations of both.
//!
//! To the transports each incarnation of a rank is a process of its own. When two incarnations connect, unless both are
//! first ones, each says which frame it wants next, and the other sends from there out of its log. So no frame is lost
//! or doubled, and frames cross the wire without numbers.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ferrule_rte::Peer;

use super::log::{Log, Position};
use super::sent;
use crate::transports::Transports;
use crate::{Frame, Full, Header};

/// How far a sender may run ahead of a rank that replays, in bytes.
const WINDOW: i64 = 8 << 20;
const UNLIMITED: i64 = i64::MAX;
/// How long the launcher may take to notice that a rank which cannot be reached has died.
const FAILURE_REPORT_DELAY: Duration = Duration::from_secs(5);
/// Bounds one round of resending, so that every peer is served.
const RECORDS_PER_ROUND: usize = 4096;

/// The kinds of our own frames lie above all of the PML's.
const WANT: u8 = 0xf0;
const ANSWER: u8 = 0xf1;
const CREDIT: u8 = 0xf2;

fn cost_of(payload: &[u8]) -> i64 {
    payload.len() as i64 + 64
}

#[derive(Default)]
enum Way {
    #[default]
    Unknown,
    Open(Peer),
    /// Its incarnation has probably ended, and then its next one will call us.
    Broken {
        since: Instant,
        cause: String,
    },
}

#[derive(Default)]
pub(super) struct Link {
    /// The rank's latest incarnation that we know of, or 0.
    pub(super) incarnation: u32,
    way: Way,
    /// A connection to that incarnation has been made, or has failed.
    pub(super) is_connected: bool,

    /// How many frames all our incarnations have sent.
    pub(super) sent: u64,
    /// The number of the frame that its incarnation wants next, once it has said so.
    wanted: Option<u64>,
    /// That frame is not in the log before this.
    cursor: Position,
    credit: i64,
    /// The request that we have yet to answer.
    asked: Option<u64>,

    /// How many frames the PML has taken.
    pub(super) received: u64,
    /// The frames after those, while a replay is not ready for them.
    early: VecDeque<(Header, Vec<u8>)>,
    /// Counts our requests. Frames count only after the answer to the last.
    request: u64,
    owes_request: bool,
    answered: bool,
    owed_credit: i64,
}

impl Link {
    /// Switches to a later incarnation of the rank.
    pub(super) fn switch_to(&mut self, peer: Peer, incarnation: u32, own_incarnation: u32) {
        let both_first = incarnation == 1 && own_incarnation == 1;
        (self.incarnation, self.way, self.is_connected, self.asked) = (incarnation, Way::Open(peer), false, None);
        (self.wanted, self.credit, self.answered) = (both_first.then_some(0), UNLIMITED, both_first);
        if !both_first {
            self.request_frames();
        }
    }

    fn request_frames(&mut self) {
        (self.request, self.owes_request, self.answered) = (self.request + 1, true, false);
    }

    /// Skips to the frame numbered `received`, as at a checkpoint.
    pub(super) fn seek(&mut self, received: u64) {
        self.received = received;
        self.early.clear();
        self.request_frames();
    }

    /// The replay is over, so frames may come as fast as they like.
    pub(super) fn go_live(&mut self) {
        self.owed_credit = UNLIMITED;
    }

    pub(super) fn peer(&self) -> Option<Peer> {
        if let Way::Open(peer) = self.way { Some(peer) } else { None }
    }

    /// The process to send a new frame to, if it has had all the earlier ones.
    #[inline]
    pub(super) fn ready(&self) -> Option<Peer> {
        self.peer().filter(|_| self.is_delivered() && self.credit > 0 && self.asked.is_none())
    }

    #[inline]
    pub(super) fn is_delivered(&self) -> bool {
        self.wanted == Some(self.sent)
    }

    #[inline]
    pub(super) fn count_sent(&mut self, payload: &[u8]) {
        self.sent += 1;
        self.wanted = Some(self.sent);
        self.credit -= cost_of(payload);
    }

    /// Takes a frame from its latest incarnation, and says whether that is one for the PML.
    #[inline]
    pub(super) fn receive_header(&mut self, header: Header) -> bool {
        let [first, second] = header.words;
        match header.kind {
            ..WANT => return self.answered,
            WANT => (self.asked, self.wanted, self.cursor, self.credit) = (Some(first), Some(second), 0, 0),
            ANSWER => self.answered = first == self.request,
            _ => self.credit = self.credit.max(0).saturating_add(first as i64),
        }
        false
    }

    pub(super) fn keep(&mut self, frame: Frame<'_>) {
        self.early.push_back((frame.header, frame.payload.to_vec()));
    }

    #[inline]
    pub(super) fn has_early(&self) -> bool {
        !self.early.is_empty()
    }

    pub(super) fn take_early(&mut self) -> Option<(Header, Vec<u8>)> {
        let frame = self.early.pop_front()?;
        self.owed_credit = self.owed_credit.saturating_add(cost_of(&frame.1));
        Some(frame)
    }

    /// Whether `serve` has anything to do, now or once there is room.
    pub(super) fn needs_serving(&self) -> bool {
        let has_backlog = self.wanted.is_some_and(|wanted| wanted < self.sent);
        let owes = self.owes_request || self.asked.is_some() || self.owed_credit >= WINDOW / 4 || has_backlog;
        matches!(self.way, Way::Broken { .. }) || self.peer().is_some() && owes
    }

    /// Goes on connecting, or notes that it cannot.
    pub(super) fn connect(&mut self, transports: &mut Transports) {
        let Some(peer) = self.peer().filter(|_| !self.is_connected) else { return };
        let outcome = transports.connect(peer);
        if matches!(outcome, Ok(false)) {
            return;
        }
        self.is_connected = true;
        if let Err(error) = outcome {
            log::debug!("{error}");
            self.way = Way::Broken { since: Instant::now(), cause: error.0 };
        } else if transports.limits(peer).largest_piece < transports.sm.own_limits().largest_piece {
            let peer = transports.runtime.describe(peer);
            transports
                .fail(format!("{peer} has smaller buffers than this rank, which --on-failure restart does not allow"));
        }
    }

    /// Sends what we owe `rank`, and says whether anything went. An error means that the job cannot go on.
    pub(super) fn serve(
        &mut self,
        rank: u32,
        transports: &mut Transports,
        log: &Log,
        live: bool,
    ) -> Result<bool, String> {
        self.connect(transports);
        match &mut self.way {
            Way::Broken { since, cause } if since.elapsed() > FAILURE_REPORT_DELAY => {
                *since = Instant::now();
                let incarnation = transports.runtime.incarnation_of(rank).map_err(|error| error.0)?;
                if incarnation == self.incarnation { Err(cause.clone()) } else { Ok(false) }
            }
            &mut Way::Open(peer) if self.is_connected => {
                let (mut any, cursor) = (false, self.cursor);
                let mut send = |header, payload: &[u8]| transports.try_send(peer, header, payload).map(|()| any = true);
                let is_lost = self.send_own(&mut send, live).and_then(|()| self.resend(rank, log, send)) == Ok(false);
                match is_lost.then(|| log.why_invalid()).flatten() {
                    Some(reason) => Err(format!("cannot send again what rank {rank} needs to restart: {reason}")),
                    None => Ok(any || self.cursor != cursor),
                }
            }
            Way::Open(_) | Way::Broken { .. } | Way::Unknown => Ok(false),
        }
    }

    fn send_own(&mut self, mut send: impl FnMut(Header, &[u8]) -> Result<(), Full>, live: bool) -> Result<(), Full> {
        if self.owes_request {
            send(Header { kind: WANT, words: [self.request, self.received + self.early.len() as u64] }, &[])?;
            (self.owes_request, self.owed_credit) = (false, if live { UNLIMITED } else { WINDOW });
        }
        if self.owed_credit >= WINDOW / 4 {
            send(Header { kind: CREDIT, words: [self.owed_credit as u64, 0] }, &[])?;
            self.owed_credit = 0;
        }
        if let Some(request) = self.asked {
            send(Header { kind: ANSWER, words: [request, 0] }, &[])?;
            self.asked = None;
        }
        Ok(())
    }

    /// `false` means that the log was full before the wanted frame.
    fn resend(
        &mut self,
        rank: u32,
        log: &Log,
        mut send: impl FnMut(Header, &[u8]) -> Result<(), Full>,
    ) -> Result<bool, Full> {
        for _ in 0..RECORDS_PER_ROUND {
            let Some(wanted) = self.wanted.filter(|wanted| *wanted < self.sent && self.credit > 0) else { break };
            let Some(record) = log.read(self.cursor) else { return Ok(false) };
            match sent::of(record).filter(|_| record.rank == rank) {
                // It has been trimmed. The rank is replaying its prologue, and will skip to its checkpoint.
                Some((number, _)) if number > wanted => break,
                Some((number, frame)) if number == wanted => {
                    send(frame.header, frame.payload)?;
                    (self.wanted, self.credit) = (Some(wanted + 1), self.credit - cost_of(frame.payload));
                }
                _ => {}
            }
            self.cursor = record.after;
        }
        Ok(true)
    }
}
