//! The receiving end of one channel's ring from one peer.

use std::sync::{Arc, OnceLock};

use ferrule_rte::Peer;
use ferrule_sys::shared::SharedFile;

use super::cells::Cells;
use super::ring::Consumer;
use super::segment::{Front, Inbox};
use crate::{Flow, Sink};

/// Bounds one poll, so that a fast sender cannot starve the others.
const FRAMES_PER_POLL: u32 = 64;

/// It is aligned so that two channels share no cache line.
#[repr(align(128))]
pub(super) struct Inbound {
    pub(super) consumer: Consumer,
    pub(super) state: Attention,
    pub(super) inbox: Inbox,
    /// The sender's doorbell, mapped when it first has to be woken.
    front: Option<Arc<OnceLock<Front>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attention {
    /// Not polled.
    Quiet,
    /// Polled until it is found empty.
    Rung,
    Watched,
}

impl Inbound {
    /// # Safety
    /// The inbox must have no other consumer.
    pub(super) unsafe fn new(inbox: Inbox) -> Self {
        // SAFETY: the inbox is kept beside the consumer.
        Self { consumer: Consumer::new(unsafe { inbox.ring() }), state: Attention::Quiet, inbox, front: None }
    }

    /// Says whether a frame came.
    #[inline(never)]
    pub(super) fn spin(&self, spins: u32) -> bool {
        // An unwatched ring is left to `poll`, which will start watching it.
        self.state == Attention::Watched
            && (0..spins).any(|_| {
                std::hint::spin_loop();
                self.consumer.has_frame()
            })
    }

    #[inline(always)]
    pub(super) fn return_room(&mut self) {
        if self.consumer.return_room() {
            self.wake_sender();
        }
    }

    /// A sender that is not woken looks again by itself, a few times a second.
    #[cold]
    fn wake_sender(&mut self) {
        if let Some(front) = &self.front {
            front.get().inspect(|front| front.doorbell().wake());
            return;
        }
        let (front, segment) = (Arc::clone(self.front.insert(Arc::default())), self.inbox.sender().locator);
        let complain = |error| log::warn!("cannot wake a sender, which may have ended: {error}");
        let map_and_wake = move |file: std::io::Result<SharedFile>| match file.and_then(|file| Front::map(&file)) {
            Ok(mapped) => front.get_or_init(|| mapped).doorbell().wake(),
            Err(error) => complain(error),
        };
        match SharedFile::open_unaided(segment) {
            Some(file) => map_and_wake(Ok(file)),
            // The sender has to pass the file, and may be stopped.
            None => {
                ferrule_sys::thread::spawn_quiet("ferrule-connect", move || map_and_wake(SharedFile::open(segment)))
                    .unwrap_or_else(complain)
            }
        }
    }

    #[inline(never)]
    pub(super) fn drain(&mut self, peer: Peer, cells: &mut Cells, sink: &mut impl Sink) -> Flow {
        for _ in 0..FRAMES_PER_POLL {
            let flow = self.consumer.take(
                || &mut *cells,
                #[inline(always)]
                |frame| Some(sink.deliver(peer, frame)),
            );
            self.return_room();
            if flow != Some(Flow::Continue) {
                return flow.unwrap_or(Flow::Continue);
            }
        }
        Flow::Continue
    }
}
