//! All of a rank's links: which incarnation a frame is from, and which links have something to send.

use ferrule_rte::{Job, Peer};

use super::link::Link;
use super::log::Kind;
use super::recorder::Recorder;
use crate::transports::Transports;
use crate::{Flow, Frame, Header, Sink, entry};

pub(super) struct Links {
    own_incarnation: u32,
    /// By rank.
    pub(super) by_rank: Vec<Link>,
    /// The rank and the incarnation of each process that we have heard from, by peer.
    incarnations: Vec<Option<(u32, u32)>>,
    /// Frames from processes that are not in `incarnations` yet.
    strays: Vec<(Peer, Header, Vec<u8>)>,
    /// The ranks whose links may need serving, or hold frames that a replay was not ready for.
    busy: Vec<u32>,
}

/// Takes frames from the transports.
struct Intake<'a, 'b> {
    links: &'a mut Links,
    recorder: &'a mut Recorder,
    /// Without it, frames are kept.
    sink: Option<&'a mut (dyn Sink + 'b)>,
}

impl Sink for Intake<'_, '_> {
    #[inline]
    fn deliver(&mut self, from: Peer, frame: Frame<'_>) -> Flow {
        let Some(&Some((rank, incarnation))) = self.links.incarnations.get(from.index()) else {
            self.links.strays.push((from, frame.header, frame.payload.to_vec()));
            return Flow::Continue;
        };
        let link = &mut self.links.by_rank[rank as usize];
        if incarnation == link.incarnation && link.receive_header(frame.header) {
            if self.sink.is_some() && !link.has_early() {
                return self.pass_on(rank, frame);
            }
            link.keep(frame);
        }
        self.links.mark_busy(rank);
        Flow::Continue
    }

    fn transferred(&mut self, _: u32) {
        unreachable!("a rank that logs exposes no memory");
    }
}

impl Intake<'_, '_> {
    #[inline]
    fn pass_on(&mut self, rank: u32, frame: Frame<'_>) -> Flow {
        self.recorder.record(Kind::Arrived, rank, 0, |_| ());
        self.links.by_rank[rank as usize].received += 1;
        self.sink.as_mut().expect("the caller has looked").deliver(Peer(rank), frame)
    }
}

impl Links {
    pub(super) fn new(job: &Job) -> Self {
        let by_rank = (0..job.size).map(|_| Link::default()).collect();
        Self {
            own_incarnation: job.incarnation,
            by_rank,
            incarnations: Vec::new(),
            strays: Vec::new(),
            busy: Vec::new(),
        }
    }

    pub(super) fn incarnation_of(&self, rank: Peer) -> Option<Peer> {
        self.by_rank.get(rank.index())?.peer()
    }

    pub(super) fn mark_busy(&mut self, rank: u32) {
        if !self.busy.contains(&rank) {
            self.busy.push(rank);
        }
    }

    pub(super) fn change_all(&mut self, mut change: impl FnMut(usize, &mut Link)) {
        self.by_rank.iter_mut().enumerate().for_each(|(rank, link)| change(rank, link));
        self.busy = (0..).zip(&self.by_rank).filter(|(_, link)| link.incarnation > 0).map(|(rank, _)| rank).collect();
    }

    pub(super) fn unserved(&self) -> impl Iterator<Item = Peer> {
        self.busy.iter().copied().map(Peer)
    }

    pub(super) fn is_delivered(&self) -> bool {
        self.by_rank.iter().all(|link| link.sent == 0 || link.is_delivered())
    }

    fn switch_to(&mut self, peer: Peer, transports: &mut Transports) {
        let (rank, incarnation) = transports.runtime.processes.name(peer).rank_and_incarnation();
        *entry(&mut self.incarnations, peer.index()) = Some((rank, incarnation));
        let link = &mut self.by_rank[rank as usize];
        if incarnation > link.incarnation {
            link.switch_to(peer, incarnation, self.own_incarnation);
            self.mark_busy(rank);
        }
    }

    /// Asks the launcher where `rank` is now.
    pub(super) fn find(&mut self, rank: u32, transports: &mut Transports) {
        match transports.runtime.latest_incarnation(rank) {
            Ok(peer) => self.switch_to(peer, transports),
            Err(error) => transports.fail(error.0),
        }
    }

    /// The process to send a new frame for `rank` to, unless that has to wait.
    #[inline]
    pub(super) fn way_to(&mut self, rank: u32, transports: &mut Transports) -> Option<(Peer, &mut Link)> {
        if !self.by_rank[rank as usize].is_connected {
            if self.by_rank[rank as usize].incarnation == 0 {
                self.find(rank, transports);
            }
            self.by_rank[rank as usize].connect(transports);
            self.mark_busy(rank);
        }
        let link = &mut self.by_rank[rank as usize];
        link.ready().filter(|_| link.is_connected).map(|peer| (peer, link))
    }

    /// One round of taking frames and of sending what other ranks are owed. Says whether anything moved.
    #[inline]
    pub(super) fn exchange(
        &mut self,
        transports: &mut Transports,
        recorder: &mut Recorder,
        live: bool,
        sink: Option<&mut dyn Sink>,
    ) -> bool {
        let mut intake = Intake { links: self, recorder, sink };
        let moved = transports.poll_peers(&mut intake);
        if intake.links.strays.is_empty() && intake.links.busy.is_empty() {
            return moved;
        }
        for (peer, header, payload) in std::mem::take(&mut intake.links.strays) {
            intake.links.switch_to(peer, transports);
            intake.deliver(peer, Frame { header, payload: &payload });
        }
        std::mem::take(&mut intake.links.busy).into_iter().fold(moved, |moved, rank| {
            let (any, link) = (intake.catch_up(rank), &mut intake.links.by_rank[rank as usize]);
            let served = link.needs_serving().then(|| link.serve(rank, transports, &intake.recorder.log, live));
            if link.needs_serving() || link.has_early() {
                intake.links.busy.push(rank);
            }
            served.unwrap_or(Ok(false)).map_err(|cause| transports.fail(cause)).unwrap_or(true) || any || moved
        })
    }
}

impl Intake<'_, '_> {
    /// Passes on the frames that were kept, and says whether there were any.
    fn catch_up(&mut self, rank: u32) -> bool {
        let any = self.sink.is_some() && self.links.by_rank[rank as usize].has_early();
        while let Some((header, payload)) = any.then(|| self.links.by_rank[rank as usize].take_early()).flatten() {
            self.pass_on(rank, Frame { header, payload: &payload });
        }
        any
    }
}
