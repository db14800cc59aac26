//! The thread that does for TCP what cannot wait for the program's next MPI call: it answers callers, finishes frames
//! that a full socket cut short, and wakes the process when a frame comes while it sleeps. It otherwise sleeps itself.

use std::collections::BTreeMap;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use crossbeam_queue::SegQueue;
use ferrule_rte::ProcessName;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use super::greeting::{Key, Visitor};
use super::stream::Wire;
use crate::sm::Waker;

const LISTENER: u64 = 0;
const ARRIVALS: u64 = 1;
const STALLED: u64 = 2;
/// Visitors are numbered from here, in order of arrival.
const FIRST_VISITOR: u64 = 3;
/// Beyond this the oldest is turned away, so that strangers who say nothing cannot use up our descriptors.
const MOST_VISITORS: usize = 512;

/// What the transport and its attendant share.
pub(super) struct Desk {
    events: OwnedFd,
    /// Callers that have proved themselves.
    pub(super) admitted: SegQueue<(ProcessName, TcpStream)>,
    stalled: SegQueue<Arc<Wire>>,
}

impl Desk {
    /// Starts the attendant. `arrivals` is readable whenever a connection is.
    pub(super) fn open(listener: TcpListener, key: Key, arrivals: impl AsFd, waker: Waker) -> io::Result<Arc<Self>> {
        let events = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(&events, &listener, EventData::new_u64(LISTENER), EventFlags::IN)?;
        epoll::add(&events, arrivals, EventData::new_u64(ARRIVALS), EventFlags::ONESHOT)?;
        let desk = Arc::new(Self { events, admitted: SegQueue::new(), stalled: SegQueue::new() });
        let (visitors, next_visitor) = (BTreeMap::new(), FIRST_VISITOR);
        let attendant = Attendant { desk: Arc::clone(&desk), listener, key, waker, visitors, next_visitor };
        ferrule_sys::thread::spawn_quiet("ferrule-tcp", move || attendant.run())?;
        Ok(desk)
    }

    pub(super) fn wake_on(&self, arrivals: impl AsFd) {
        let once = EventFlags::IN | EventFlags::ONESHOT;
        epoll::modify(&self.events, arrivals, EventData::new_u64(ARRIVALS), once).expect("it was added at the start");
    }

    /// Has the attendant flush a wire when its socket has room.
    pub(super) fn finish(&self, wire: Arc<Wire>) {
        let (data, once) = (EventData::new_u64(STALLED), EventFlags::OUT | EventFlags::ONESHOT);
        // The wire is queued before its event can fire.
        self.stalled.push(Arc::clone(&wire));
        epoll::modify(&self.events, &wire.socket, data, once)
            .or_else(|_| epoll::add(&self.events, &wire.socket, data, once))
            .expect("the kernel cannot watch one more socket");
    }
}

struct Attendant {
    desk: Arc<Desk>,
    listener: TcpListener,
    key: Key,
    waker: Waker,
    visitors: BTreeMap<u64, Visitor>,
    next_visitor: u64,
}

impl Attendant {
    fn run(mut self) {
        let mut events = Vec::with_capacity(64);
        loop {
            // A debugger interrupts the wait, which then reports nothing.
            let _ = epoll::wait(&self.desk.events, spare_capacity(&mut events), None);
            for event in events.drain(..) {
                match event.data.u64() {
                    LISTENER => self.accept(),
                    ARRIVALS => self.waker.wake(),
                    STALLED => self.flush(),
                    visitor => self.hear(visitor),
                }
            }
        }
    }

    fn accept(&mut self) {
        let accepted = self.listener.accept().and_then(|(socket, _)| {
            socket.set_nonblocking(true)?;
            epoll::add(&self.desk.events, &socket, EventData::new_u64(self.next_visitor), EventFlags::IN)?;
            Ok(socket)
        });
        match accepted {
            Ok(socket) => drop(self.visitors.insert(self.next_visitor, Visitor::new(socket))),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // Most likely there are no descriptors left. The caller will time out and say so.
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                self.visitors.pop_first();
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
        self.next_visitor += 1;
        if self.visitors.len() > MOST_VISITORS {
            self.visitors.pop_first();
        }
    }

    fn hear(&mut self, number: u64) {
        let Some(outcome) = self.visitors.get_mut(&number).and_then(|visitor| visitor.advance(&self.key).transpose())
        else {
            return;
        };
        let visitor = self.visitors.remove(&number).expect("it has just been heard");
        epoll::delete(&self.desk.events, visitor.socket()).expect("a visitor is being watched");
        match outcome {
            Ok(name) => {
                self.desk.admitted.push((name, visitor.into_socket()));
                self.waker.wake();
            }
            Err(error) => log::debug!("turned a caller away: {error}"),
        }
    }

    fn flush(&self) {
        let stalled: Vec<_> = std::iter::from_fn(|| self.desk.stalled.pop()).collect();
        stalled.into_iter().filter(|wire| !wire.flush()).for_each(|wire| self.desk.finish(wire));
        self.waker.wake();
    }
}
