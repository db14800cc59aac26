//! The receiving side of all connections: which to read, and what to do with what comes.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use ferrule_rte::Peer;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::net::RecvFlags;
use slab::Slab;

use super::put::{Landing, Landings};
use super::stream::{Item, Reader};
use super::wire::Wire;
use crate::Flow;
use crate::network::{Broken, NetworkSink};

/// With so few connections, reading each is cheaper than first asking which to read.
const FEW: usize = 2;
/// Watching a socket slows each arrival, so a few are no longer watched after this many polls with no sleep.
const POLLS_BEFORE_UNWATCHING: u32 = 256;

struct Connection {
    peer: Peer,
    wire: Arc<Wire>,
    reader: Reader,
    landing: Option<Landing>,
    /// Whether the reader holds frames that the sink did not want yet.
    is_paused: bool,
}

/// Why a connection has nothing more to give.
enum Stop {
    Empty,
    Paused,
    Ended,
    Moved,
    Resumed,
}

impl Connection {
    /// Reads once. The bytes of a piece go straight to their place.
    fn read(&mut self, landings: &mut Landings, sink: &mut dyn NetworkSink) -> io::Result<usize> {
        let Some(landing) = &mut self.landing else { return self.reader.fill(&self.wire.socket) };
        // SAFETY: a landing lies within a buffer that is exposed.
        let place = unsafe { std::slice::from_raw_parts_mut(landing.start as *mut MaybeUninit<u8>, landing.len) };
        let (_, read) = rustix::net::recv(&self.wire.socket, place, RecvFlags::empty())?;
        landings.advance(landing, read, sink);
        Ok(read)
    }

    /// Passes on what has been read.
    fn digest(&mut self, landings: &mut Landings, sink: &mut dyn NetworkSink) -> io::Result<Stop> {
        loop {
            self.landing.take_if(|landing| landing.len == 0);
            if self.landing.is_some() {
                return Ok(Stop::Empty);
            }
            match self.reader.next()? {
                None => return Ok(Stop::Empty),
                Some(Item::Moved) => return Ok(Stop::Moved),
                Some(Item::Resumed) => return Ok(Stop::Resumed),
                Some(Item::Frame(channel, frame)) => {
                    if sink.deliver(self.peer, channel, frame) == Flow::Pause && self.reader.has_more() {
                        return Ok(Stop::Paused);
                    }
                }
                Some(Item::Piece { key, offset, len }) => {
                    let landing = self.landing.insert(landings.claim(self.peer, key, offset, len)?);
                    let bytes = self.reader.take(len);
                    // SAFETY: as in `read`, and there are no more bytes than it has room for.
                    unsafe { (landing.start as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                    landings.advance(landing, bytes.len(), sink);
                }
            }
        }
    }
}

pub(super) struct Connections {
    pub(super) landings: Landings,
    /// Those that their peers have closed, for the transport to let go of.
    pub(super) ended: Vec<(Peer, Arc<Wire>)>,
    open: Slab<Connection>,
    /// Those that have said `Resumed` before their peer's other connection said `Moved`.
    parked: FxHashMap<Peer, Connection>,
    /// The peers for which it was the other way round.
    moved: FxHashSet<Peer>,
    /// Holds all the open connections if `are_watched`, and else none.
    arrivals: OwnedFd,
    are_watched: bool,
    /// `None` while a thread may be asleep.
    polls_awake: Option<u32>,
    ready: Vec<usize>,
    paused: Vec<usize>,
}

/// Readable whenever a connection is, from `prepare_sleep` to `cancel_sleep`.
impl AsFd for Connections {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }
}

impl Connections {
    pub(super) fn new() -> io::Result<Self> {
        let (landings, ended, open, parked, moved, ready, paused) = Default::default();
        let arrivals = epoll::create(CreateFlags::CLOEXEC)?;
        Ok(Self {
            landings,
            ended,
            open,
            parked,
            moved,
            arrivals,
            are_watched: false,
            polls_awake: Some(0),
            ready,
            paused,
        })
    }

    pub(super) fn add(&mut self, peer: Peer, wire: Arc<Wire>) -> io::Result<()> {
        self.insert(Connection { peer, wire, reader: Reader::new(), landing: None, is_paused: false }).map(drop)
    }

    pub(super) fn wires(&self) -> impl Iterator<Item = &Arc<Wire>> {
        self.open.iter().map(|(_, open)| open).chain(self.parked.values()).map(|connection| &connection.wire)
    }

    pub(super) fn reach(&self, peer: Peer) -> bool {
        self.open.iter().any(|(_, connection)| connection.peer == peer)
    }

    fn insert(&mut self, connection: Connection) -> io::Result<usize> {
        self.set_watched(true)?;
        self.paused.reserve(1);
        self.ended.reserve(1);
        let key = self.open.insert(connection);
        self.watch(key, true).map(|()| key)
    }

    fn remove(&mut self, key: usize) -> Connection {
        if self.are_watched {
            self.watch(key, false).expect("the connection is being watched");
        }
        self.open.remove(key)
    }

    fn watch(&self, key: usize, on: bool) -> io::Result<()> {
        let socket = &self.open[key].wire.socket;
        Ok(match on {
            true => epoll::add(&self.arrivals, socket, EventData::new_u64(key as u64), EventFlags::IN),
            false => epoll::delete(&self.arrivals, socket),
        }?)
    }

    fn set_watched(&mut self, on: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.are_watched, on) != on {
            self.open.iter().try_for_each(|(key, _)| self.watch(key, on))?;
        }
        Ok(())
    }

    pub(super) fn prepare_sleep(&mut self) {
        self.polls_awake = None;
        self.set_watched(true).expect("the kernel cannot watch one more socket");
    }

    pub(super) fn cancel_sleep(&mut self) {
        self.polls_awake = Some(0);
    }

    /// Says whether anything came.
    pub(super) fn poll(&mut self, sink: &mut dyn NetworkSink) -> Result<bool, Broken> {
        if self.open.len() <= FEW {
            self.ready.extend(self.open.iter().map(|(key, _)| key));
            self.polls_awake = self.polls_awake.map(|polls| POLLS_BEFORE_UNWATCHING.min(polls + 1));
            if self.polls_awake == Some(POLLS_BEFORE_UNWATCHING) {
                self.set_watched(false).expect("the connections are being watched");
            }
        } else {
            // After a signal there are no events, which is a poll that found nothing.
            let mut events = [const { MaybeUninit::uninit() }; 64];
            if let Ok((events, _)) = epoll::wait(&self.arrivals, &mut events, Some(&Timespec::default())) {
                self.ready.extend(events.iter().map(|event| event.data.u64() as usize));
            }
        }
        self.ready.retain(|key| !self.open[*key].is_paused);
        self.ready.append(&mut self.paused);
        let mut any = false;
        while let Some(key) = self.ready.pop() {
            let peer = Some(self.open[key].peer);
            any |= self.read(key, sink).map_err(|error| Broken { peer, cause: error.to_string() })?;
        }
        Ok(any)
    }

    fn read(&mut self, key: usize, sink: &mut dyn NetworkSink) -> io::Result<bool> {
        let connection = &mut self.open[key];
        let read =
            if std::mem::take(&mut connection.is_paused) { Ok(1) } else { connection.read(&mut self.landings, sink) };
        let stop = match read {
            Ok(1..) => connection.digest(&mut self.landings, sink),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return Ok(false),
            Err(error) if error.kind() != ErrorKind::ConnectionReset => Err(error),
            Ok(0) | Err(_) => Ok(Stop::Ended),
        };
        self.go_on(key, stop, sink).map(|()| true)
    }

    fn go_on(&mut self, key: usize, stop: io::Result<Stop>, sink: &mut dyn NetworkSink) -> io::Result<()> {
        let peer = self.open[key].peer;
        let next = match stop {
            Ok(Stop::Empty) => return Ok(()),
            Ok(Stop::Paused) => {
                self.open[key].is_paused = true;
                self.paused.push(key);
                return Ok(());
            }
            Ok(Stop::Resumed) if self.moved.remove(&peer) => key,
            Ok(Stop::Resumed) => {
                let connection = self.remove(key);
                self.parked.insert(peer, connection);
                return Ok(());
            }
            Ok(Stop::Moved) => {
                self.remove(key);
                let Some(connection) = self.parked.remove(&peer) else {
                    self.moved.insert(peer);
                    return Ok(());
                };
                self.insert(connection)?
            }
            Ok(Stop::Ended) | Err(_) => {
                let wire = self.remove(key).wire;
                self.ended.push((peer, wire));
                return stop.map(drop);
            }
        };
        let stop = self.open[next].digest(&mut self.landings, sink);
        self.go_on(next, stop, sink)
    }
}
