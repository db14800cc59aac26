//! All of a rank's channels: which life a frame is from, and which channels have something to send.

use ferrule_rte::{Job, Peer};

use super::Recorder;
use super::channel::Channel;
use super::log::Kind;
use crate::{Flow, Frame, Header, Router, Sink, entry};

pub(super) struct Traffic {
    own_life: u32,
    /// By rank.
    pub(super) channels: Vec<Channel>,
    /// The rank and the life of each process that we have heard from, by peer.
    lives: Vec<Option<(u32, u32)>>,
    /// Frames from processes that are not in `lives` yet.
    strays: Vec<(Peer, Header, Vec<u8>)>,
    /// The ranks whose channels may need serving, or hold frames that a replay was not ready for.
    busy: Vec<u32>,
}

/// Takes frames from the transports.
struct Intake<'a, 'b> {
    traffic: &'a mut Traffic,
    recorder: &'a mut Recorder,
    /// Without it, frames are kept.
    sink: Option<&'a mut (dyn Sink + 'b)>,
}

impl Sink for Intake<'_, '_> {
    #[inline]
    fn deliver(&mut self, from: Peer, frame: Frame<'_>) -> Flow {
        let Some(&Some((rank, life))) = self.traffic.lives.get(from.index()) else {
            self.traffic.strays.push((from, frame.header, frame.payload.to_vec()));
            return Flow::Continue;
        };
        let channel = &mut self.traffic.channels[rank as usize];
        if life == channel.life && channel.hear(frame.header) {
            if self.sink.is_some() && !channel.has_early() {
                return self.pass_on(rank, frame);
            }
            channel.keep(frame);
        }
        self.traffic.attend_to(rank);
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
        self.traffic.channels[rank as usize].received += 1;
        self.sink.as_mut().expect("the caller has looked").deliver(Peer(rank), frame)
    }
}

impl Traffic {
    pub(super) fn new(job: &Job) -> Self {
        let channels = (0..job.size).map(|_| Channel::default()).collect();
        Self { own_life: job.life, channels, lives: Vec::new(), strays: Vec::new(), busy: Vec::new() }
    }

    pub(super) fn life_of(&self, rank: Peer) -> Option<Peer> {
        self.channels.get(rank.index())?.peer()
    }

    pub(super) fn attend_to(&mut self, rank: u32) {
        if !self.busy.contains(&rank) {
            self.busy.push(rank);
        }
    }

    pub(super) fn change_all(&mut self, mut change: impl FnMut(usize, &mut Channel)) {
        self.channels.iter_mut().enumerate().for_each(|(rank, channel)| change(rank, channel));
        self.busy = (0..).zip(&self.channels).filter(|(_, channel)| channel.life > 0).map(|(rank, _)| rank).collect();
    }

    pub(super) fn unserved(&self) -> impl Iterator<Item = Peer> {
        self.busy.iter().copied().map(Peer)
    }

    pub(super) fn is_delivered(&self) -> bool {
        self.channels.iter().all(|channel| channel.sent == 0 || channel.is_delivered())
    }

    fn meet(&mut self, peer: Peer, router: &mut Router) {
        let (rank, life) = router.runtime.processes.name(peer).rank_and_life();
        *entry(&mut self.lives, peer.index()) = Some((rank, life));
        let channel = &mut self.channels[rank as usize];
        if life > channel.life {
            channel.meet(peer, life, self.own_life);
            self.attend_to(rank);
        }
    }

    /// Asks the launcher where `rank` is now.
    pub(super) fn find(&mut self, rank: u32, router: &mut Router) {
        match router.runtime.latest_life(rank) {
            Ok(peer) => self.meet(peer, router),
            Err(error) => router.fail(error.0),
        }
    }

    /// The process to send a new frame for `rank` to, unless that has to wait.
    #[inline]
    pub(super) fn way_to(&mut self, rank: u32, router: &mut Router) -> Option<(Peer, &mut Channel)> {
        if !self.channels[rank as usize].is_connected {
            if self.channels[rank as usize].life == 0 {
                self.find(rank, router);
            }
            self.channels[rank as usize].connect(router);
            self.attend_to(rank);
        }
        let channel = &mut self.channels[rank as usize];
        channel.ready().map(|peer| (peer, channel))
    }

    /// One round of taking frames and of sending what other ranks are owed. Says whether anything moved.
    #[inline]
    pub(super) fn exchange(
        &mut self,
        router: &mut Router,
        recorder: &mut Recorder,
        live: bool,
        sink: Option<&mut dyn Sink>,
    ) -> bool {
        let mut intake = Intake { traffic: self, recorder, sink };
        let moved = router.poll_others(&mut intake);
        if intake.traffic.strays.is_empty() && intake.traffic.busy.is_empty() {
            return moved;
        }
        for (peer, header, payload) in std::mem::take(&mut intake.traffic.strays) {
            intake.traffic.meet(peer, router);
            intake.deliver(peer, Frame { header, payload: &payload });
        }
        std::mem::take(&mut intake.traffic.busy).into_iter().fold(moved, |moved, rank| {
            let (any, channel) = (intake.catch_up(rank), &mut intake.traffic.channels[rank as usize]);
            let served = channel.needs_serving().then(|| channel.serve(rank, router, &intake.recorder.log, live));
            if channel.needs_serving() || channel.has_early() {
                intake.traffic.busy.push(rank);
            }
            served.unwrap_or(Ok(false)).map_err(|cause| router.fail(cause)).unwrap_or(true) || any || moved
        })
    }
}

impl Intake<'_, '_> {
    /// Passes on the frames that were kept, and says whether there were any.
    fn catch_up(&mut self, rank: u32) -> bool {
        let any = self.sink.is_some() && self.traffic.channels[rank as usize].has_early();
        while let Some((header, payload)) = any.then(|| self.traffic.channels[rank as usize].take_early()).flatten() {
            self.pass_on(rank, Frame { header, payload: &payload });
        }
        any
    }
}
