//! The state of the transport over devices, and the part of its work that needs no sink, so that a background thread
//! can do it: passing work to the devices, and collecting what has ended.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ferrule_rte::{Peer, Policy, ProcessName};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::head::HEAD_LEN;
use super::rails::{self, Rail};
use super::{Action, CLASS_MASK, Device, Event, FRAME, Port, Remote, Settings, Work};
use crate::Transfer;
use crate::network::Broken;

/// Memory for so many frames on their way out is set aside at the start, so that sends need allocate none.
const READY_FRAGMENTS: usize = 16;
/// The same for frames that come out of order.
pub(super) const REORDER_BUFFERS: usize = 4;
/// A device has no end of stream. A dead peer's last frames are given this long, and so many polls after each.
const DRAIN_TIME: Duration = Duration::from_millis(20);
const QUIET_POLLS: u64 = 64;

pub(super) struct Nic {
    device: Box<dyn Device>,
    /// Work that the device had no room for.
    waiting: VecDeque<Work>,
    pub(super) frame_bytes: u64,
    pub(super) put_bytes: u64,
}

/// What a piece of work is for.
pub(super) enum Purpose {
    /// A frame on its way to a peer. Our own kinds are not needed by a peer that has left, and may be lost.
    Fragment { buffer: Box<[u8]>, peer: Peer, is_needed: bool },
    /// A frame for a dead peer, which the device may never end.
    Lost { _buffer: Box<[u8]> },
    /// A receive for frames on the NIC with this index.
    Inbox(Box<[u8]>, usize),
    /// A part of the PUT with this index.
    Piece(usize),
}

pub(super) struct Put {
    pub(super) transfer: Transfer,
    pub(super) pieces_left: usize,
    pub(super) failed: bool,
}

pub(super) enum Arrival {
    /// The token of an inbox, which is not posted again until the frame has been read, and the frame's length.
    InInbox(usize, usize),
    /// The token of an inbox whose receive has failed.
    Nothing(usize),
    Loose(Vec<u8>),
    /// A frame that came early from this peer is now the next.
    Due(Peer),
    /// A PUT has ended.
    Transferred(Transfer),
}

#[derive(Default)]
pub(super) struct Link {
    /// The peer's, once known.
    pub(super) ports: Vec<Port>,
    /// Empty until the first send.
    pub(super) rails: Vec<Rail>,
    pub(super) remotes: Vec<Remote>,
    /// The bytes of long frames that each rail has carried.
    pub(super) loads: Vec<u64>,
    /// Whether the program has tried to send on it. A peer that is only owed credit may have left.
    pub(super) is_needed: bool,
    pub(super) sent: u64,
    pub(super) acknowledged: u64,
    pub(super) received: u64,
    /// The hub's count of polls when a frame last came.
    pub(super) heard_at: u64,
    /// Frames that overtook an earlier one, by number.
    pub(super) early: FxHashMap<u64, Vec<u8>>,
}

pub(super) struct Hub {
    /// Declared first, so that the devices close before their memory is freed.
    pub(super) nics: Vec<Nic>,
    pub(super) me: ProcessName,
    pub(super) settings: Settings,
    pub(super) ports: Vec<Port>,
    pub(super) links: FxHashMap<Peer, Link>,
    pub(super) work: Slab<Purpose>,
    pub(super) puts: Slab<Put>,
    pub(super) next_key: u32,
    pub(super) arrivals: VecDeque<Arrival>,
    pub(super) spare: Vec<Box<[u8]>>,
    /// Empty vectors with room for any frame, to keep one that came early.
    pub(super) reorder_buffers: Vec<Vec<u8>>,
    pub(super) fragments_in_use: usize,
    /// Whether a killed rank ends the job. If not, what it has sent must be with the device, and not waiting here.
    pub(super) dies_with_peers: bool,
    /// How often arrivals have been handed over.
    pub(super) polls: u64,
    pub(super) broken: Option<Broken>,
    /// The peers that no frame has reached yet, each with its deadline, the earliest first.
    pub(super) connecting: VecDeque<(Peer, Instant)>,
    /// Whether a frame has reached any peer.
    pub(super) has_connected: bool,
    /// Why the first peer could not be reached. Each other one would cost as long a wait.
    pub(super) first_failure: Option<String>,
    /// The peers that get their credit once they are joined.
    pub(super) creditors: Vec<Peer>,
    events: Vec<Event>,
}

impl Hub {
    pub(super) fn new(me: ProcessName, devices: Vec<Box<dyn Device>>, settings: Settings) -> Self {
        let ports = devices.iter().map(|device| device.port()).collect();
        let nic = |device| Nic { device, waiting: VecDeque::new(), frame_bytes: 0, put_bytes: 0 };
        let (links, work, puts, arrivals, spare, events) = Default::default();
        let nics = devices.into_iter().map(nic).collect();
        let reorder_buffers =
            (0..REORDER_BUFFERS).map(|_| Vec::with_capacity(HEAD_LEN + settings.longest_payload)).collect();
        let mut hub = Self {
            reorder_buffers,
            nics,
            me,
            settings,
            ports,
            links,
            work,
            puts,
            next_key: 0,
            arrivals,
            spare,
            fragments_in_use: 0,
            dies_with_peers: Policy::current() == Policy::Abort,
            polls: 0,
            broken: None,
            connecting: VecDeque::new(),
            has_connected: false,
            first_failure: None,
            creditors: Vec::new(),
            events,
        };
        for nic in 0..hub.nics.len() {
            for _ in 0..hub.settings.posted_receives {
                let buffer = hub.new_buffer();
                let token = hub.work.insert(Purpose::Inbox(buffer, nic));
                hub.post_inbox(token);
            }
        }
        hub.spare = (0..READY_FRAGMENTS).map(|_| hub.new_buffer()).collect();
        hub.work.reserve(READY_FRAGMENTS);
        hub.events.reserve(hub.work.capacity());
        hub.arrivals.reserve(hub.work.capacity());
        hub
    }

    pub(super) fn new_buffer(&mut self) -> Box<[u8]> {
        let buffer = vec![0; HEAD_LEN + self.settings.longest_payload].into_boxed_slice();
        self.nics.iter_mut().for_each(|nic| nic.device.expect_reuse(&buffer));
        buffer
    }

    pub(super) fn post_inbox(&mut self, token: usize) {
        let Purpose::Inbox(buffer, nic) = &mut self.work[token] else { unreachable!("the token is an inbox's") };
        let (start, len, nic) = (buffer.as_mut_ptr() as usize, buffer.len(), *nic);
        self.submit(nic, Work { token, start, len, bits: FRAME, action: Action::Receive { mask: CLASS_MASK } });
    }

    /// The work's memory must be held by its purpose, or by the PML until its PUT ends.
    pub(super) fn submit(&mut self, nic: usize, work: Work) {
        self.nics[nic].waiting.push_back(work);
        self.nics[nic].start_waiting(&mut self.events);
    }

    /// Goes on connecting the rails to a peer whose ports are known, and says whether all are connected.
    pub(super) fn join(&mut self, peer: Peer) -> Result<bool, String> {
        let link = self.links.entry(peer).or_default();
        if !link.rails.is_empty() {
            return Ok(true);
        }
        let rails = rails::pair(&self.ports, &link.ports);
        if rails.is_empty() {
            let networks = |ports: &[Port]| {
                ports.iter().map(|port| format!("{:08x}", port.network)).collect::<Vec<_>>().join(", ")
            };
            return Err(format!(
                "it is on the networks {}, and we are on {}",
                networks(&link.ports),
                networks(&self.ports)
            ));
        }
        while let Some(rail) = rails.get(link.remotes.len()) {
            let Some(remote) = self.nics[rail.local].device.connect(&link.ports[rail.remote].address)? else {
                return Ok(false);
            };
            link.remotes.push(remote);
        }
        (link.loads, link.rails) = (vec![0; rails.len()], rails);
        let deadline = self.settings.connect_timeout.map(|seconds| Instant::now() + Duration::from_secs(seconds.get()));
        self.connecting.extend(deadline.map(|deadline| (peer, deadline)));
        self.introduce(peer);
        Ok(true)
    }

    /// Drives the devices, and says whether anything ended.
    pub(super) fn pump(&mut self) -> bool {
        for nic in &mut self.nics {
            nic.device.poll(&mut self.events);
            nic.start_waiting(&mut self.events);
        }
        let mut events = std::mem::take(&mut self.events);
        let any = !events.is_empty();
        for event in events.drain(..) {
            match event {
                Event::Answered => {}
                Event::Unexpected(bytes) => self.arrivals.push_back(Arrival::Loose(bytes)),
                Event::Ended { token, outcome } => self.on_ended(token, outcome),
            }
        }
        self.events = events;
        if !self.creditors.is_empty() {
            self.creditors =
                std::mem::take(&mut self.creditors).into_iter().filter(|peer| self.owes_credit(*peer)).collect();
        }
        any
    }

    /// Reports a peer whose deadline has passed while frames wait for it, and says whether there was one.
    pub(super) fn check_deadlines(&mut self) -> bool {
        let Some((peer, _)) = self.connecting.pop_front_if(|(_, deadline)| *deadline < Instant::now()) else {
            return false;
        };
        let is_missed = self.links.get(&peer).is_some_and(|link| link.is_needed);
        if is_missed {
            let cause = self.silence();
            self.broken.get_or_insert(Broken { peer: Some(peer), cause });
        }
        is_missed
    }

    pub(super) fn silence(&self) -> String {
        let limit = self.settings.connect_timeout.map(|limit| format!(" in {} s ({})", limit.get(), limit.name));
        format!("no answer{}", limit.unwrap_or_default())
    }

    /// Whether the first frame to a peer that has been joined has yet to arrive, and still has time.
    pub(super) fn is_connecting(&self, peer: Peer) -> bool {
        self.connecting.iter().any(|(other, deadline)| *other == peer && Instant::now() < *deadline)
    }

    fn on_ended(&mut self, token: usize, outcome: Result<usize, String>) {
        let peer = match (&self.work[token], &outcome) {
            (Purpose::Inbox(..), Ok(len)) => return self.arrivals.push_back(Arrival::InInbox(token, *len)),
            // Its sender may have died halfway, and the job may go on.
            (Purpose::Inbox(..), Err(_)) => {
                self.arrivals.push_back(Arrival::Nothing(token));
                None
            }
            _ => match self.work.remove(token) {
                Purpose::Piece(put) => Some(self.end_piece(put, outcome.is_ok())),
                Purpose::Fragment { buffer, peer, is_needed } => {
                    self.spare.push(buffer);
                    self.fragments_in_use -= 1;
                    self.connecting.retain(|(other, _)| *other != peer);
                    self.has_connected |= outcome.is_ok();
                    if !is_needed {
                        return;
                    }
                    Some(peer)
                }
                Purpose::Lost { .. } | Purpose::Inbox(..) => return,
            },
        };
        if let Err(cause) = outcome {
            self.broken.get_or_insert(Broken { peer, cause });
        }
    }

    /// Whether a device has yet to take some frame for `peer`, as while it is connecting.
    pub(super) fn holds_frames_for(&self, peer: Peer) -> bool {
        let mut waiting = self.nics.iter().flat_map(|nic| &nic.waiting);
        waiting.any(|work| matches!(self.work[work.token], Purpose::Fragment { peer: to, .. } if to == peer))
    }

    pub(super) fn may_hear_from(&self, peer: Peer, dead_for: Duration) -> bool {
        let was_just_heard = self.links.get(&peer).is_some_and(|link| self.polls - link.heard_at < QUIET_POLLS);
        dead_for < DRAIN_TIME || was_just_heard || !self.arrivals.is_empty()
    }

    /// Stops counting, and stops trying to start, the frames for a dead peer.
    pub(super) fn forget(&mut self, peer: Peer) {
        self.creditors.retain(|other| *other != peer);
        self.connecting.retain(|(other, _)| *other != peer);
        for (_, purpose) in &mut self.work {
            if let Purpose::Fragment { buffer, peer: to, .. } = purpose
                && *to == peer
            {
                *purpose = Purpose::Lost { _buffer: std::mem::take(buffer) };
                self.fragments_in_use -= 1;
            }
        }
        for nic in &mut self.nics {
            nic.waiting.retain(|work| !matches!(self.work[work.token], Purpose::Lost { .. }));
        }
    }

    pub(super) fn is_drained(&self) -> bool {
        self.puts.is_empty()
            && !self.work.iter().any(|(_, purpose)| matches!(purpose, Purpose::Fragment { is_needed: true, .. }))
    }
}

impl Nic {
    /// A device that is still connecting to one peer refuses only the work for that peer, so all the work is tried.
    fn start_waiting(&mut self, events: &mut Vec<Event>) {
        // SAFETY: `submit` requires the memory to be held until the work ends.
        self.waiting.retain(|work| match unsafe { self.device.post(work) } {
            Ok(started) => !started,
            Err(cause) => {
                events.push(Event::Ended { token: work.token, outcome: Err(cause) });
                false
            }
        });
    }
}
