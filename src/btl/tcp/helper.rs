//! The TCP helper thread does what cannot wait for the program's next MPI call: it answers callers, finishes frames
//! that a full socket cut short or that a burst left behind, and wakes the process when a frame comes while it sleeps.
//! It otherwise sleeps itself.

use std::collections::BTreeMap;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossbeam_queue::SegQueue;
use ferrule_rte::{Peer, ProcessName};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::handshake::{Key, PendingCaller, Purpose};
use super::wire::Wire;
use crate::sm::Waker;

const LISTENER: u64 = 0;
const ARRIVALS: u64 = 1;
const STALLED: u64 = 2;
const TIMER: u64 = 3;
/// Pending callers are numbered from here, in order of arrival.
const FIRST_PENDING_CALLER: u64 = 4;
/// Beyond this the oldest is closed, so that unauthenticated callers who send nothing cannot use up our descriptors.
const MOST_PENDING_CALLERS: usize = 512;

/// A connection that has been established away from the program's threads.
pub(super) enum Admitted {
    Caller(ProcessName, Purpose),
    /// A stripe of ours, with its bandwidth.
    Stripe(Peer, u32),
}

/// What the transport and its helper thread share.
pub(super) struct Shared {
    events: OwnedFd,
    pub(super) admitted: SegQueue<(Admitted, TcpStream)>,
    /// Callers that have not proved themselves yet. One moves to `admitted` under this lock.
    pending_callers: Mutex<BTreeMap<u64, PendingCaller>>,
    stalled: SegQueue<Arc<Wire>>,
    timer: OwnedFd,
    /// The wire to flush when the timer ends.
    timed: Mutex<Option<Arc<Wire>>>,
}

impl Shared {
    /// Starts the helper thread. `arrivals` is readable whenever a connection is.
    pub(super) fn open(listener: TcpListener, key: Key, arrivals: impl AsFd, waker: Waker) -> io::Result<Arc<Self>> {
        let events = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(&events, &listener, EventData::new_u64(LISTENER), EventFlags::IN)?;
        epoll::add(&events, arrivals, EventData::new_u64(ARRIVALS), EventFlags::ONESHOT)?;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        epoll::add(&events, &timer, EventData::new_u64(TIMER), EventFlags::IN)?;
        let (admitted, pending_callers, stalled, timed) = Default::default();
        let shared = Arc::new(Self { events, admitted, pending_callers, stalled, timer, timed });
        let helper =
            Helper { shared: Arc::clone(&shared), listener, key, waker, next_pending_caller: FIRST_PENDING_CALLER };
        ferrule_sys::thread::spawn_quiet("ferrule-tcp", move || helper.run())?;
        Ok(shared)
    }

    fn pending_callers(&self) -> MutexGuard<'_, BTreeMap<u64, PendingCaller>> {
        self.pending_callers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the process may have sent frames on a connection that has yet to be admitted.
    pub(super) fn is_in_handshake(&self, name: ProcessName) -> bool {
        self.pending_callers().values().any(|pending_caller| pending_caller.claimed_name() == Some(name))
    }

    pub(super) fn wake_on(&self, arrivals: impl AsFd) {
        let once = EventFlags::IN | EventFlags::ONESHOT;
        epoll::modify(&self.events, arrivals, EventData::new_u64(ARRIVALS), once).expect("it was added at the start");
    }

    /// Has the helper thread flush a wire when its socket has room.
    pub(super) fn finish(&self, wire: &Arc<Wire>) {
        if wire.is_attended.swap(true, SeqCst) {
            return;
        }
        let (data, once) = (EventData::new_u64(STALLED), EventFlags::OUT | EventFlags::ONESHOT);
        // The wire is queued before its event can fire.
        self.stalled.push(Arc::clone(wire));
        epoll::modify(&self.events, &wire.socket, data, once)
            .or_else(|_| epoll::add(&self.events, &wire.socket, data, once))
            .expect("the kernel cannot watch one more socket");
    }

    /// Has the helper thread flush a wire after `delay`, which is not zero, in place of any earlier such request.
    pub(super) fn flush_after(&self, wire: &Arc<Wire>, delay: Duration) {
        self.replace_timed(Some(Arc::clone(wire)));
        self.set_timer(delay);
    }

    /// Does that at once.
    pub(super) fn flush_timed(&self) {
        // This also clears a timer that has ended.
        self.set_timer(Duration::ZERO);
        if let Some(wire) = self.replace_timed(None).filter(|wire| !wire.flush()) {
            self.finish(&wire);
        }
    }

    fn replace_timed(&self, wire: Option<Arc<Wire>>) -> Option<Arc<Wire>> {
        std::mem::replace(&mut self.timed.lock().unwrap_or_else(PoisonError::into_inner), wire)
    }

    fn set_timer(&self, delay: Duration) {
        let it_value = Timespec::try_from(delay).expect("the delay is short");
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting).expect("the timer is open");
    }
}

struct Helper {
    shared: Arc<Shared>,
    listener: TcpListener,
    key: Key,
    waker: Waker,
    next_pending_caller: u64,
}

impl Helper {
    fn run(mut self) {
        let mut events = Vec::with_capacity(64);
        loop {
            // A debugger interrupts the wait, which then reports nothing.
            let _ = epoll::wait(&self.shared.events, spare_capacity(&mut events), None);
            for event in events.drain(..) {
                match event.data.u64() {
                    LISTENER => self.accept(),
                    ARRIVALS => self.waker.wake(),
                    STALLED => self.flush(),
                    TIMER => self.shared.flush_timed(),
                    pending_caller => self.continue_handshake(pending_caller),
                }
            }
        }
    }

    fn accept(&mut self) {
        let accepted = self.listener.accept().and_then(|(socket, _)| {
            socket.set_nonblocking(true)?;
            ferrule_sys::fork::close_in_children(socket.as_fd());
            epoll::add(&self.shared.events, &socket, EventData::new_u64(self.next_pending_caller), EventFlags::IN)?;
            Ok(socket)
        });
        match accepted {
            Ok(socket) => {
                drop(self.shared.pending_callers().insert(self.next_pending_caller, PendingCaller::new(socket)))
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // Most likely there are no descriptors left. The caller will time out and say so.
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                self.shared.pending_callers().pop_first();
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        self.next_pending_caller += 1;
        if self.shared.pending_callers().len() > MOST_PENDING_CALLERS {
            self.shared.pending_callers().pop_first();
        }
    }

    fn continue_handshake(&mut self, number: u64) {
        let mut pending_callers = self.shared.pending_callers();
        let Some(outcome) =
            pending_callers.get_mut(&number).and_then(|pending_caller| pending_caller.advance(&self.key).transpose())
        else {
            return;
        };
        let pending_caller = pending_callers.remove(&number).expect("it has just been read from");
        epoll::delete(&self.shared.events, pending_caller.socket()).expect("a pending caller is being watched");
        match outcome {
            Ok((name, purpose)) => {
                self.shared.admitted.push((Admitted::Caller(name, purpose), pending_caller.into_socket()));
                self.waker.wake();
            }
            Err(error) => log::debug!("turned a caller away: {error}"),
        }
    }

    fn flush(&self) {
        let stalled: Vec<_> = std::iter::from_fn(|| self.shared.stalled.pop()).collect();
        stalled.iter().for_each(|wire| wire.is_attended.store(false, SeqCst));
        stalled.iter().filter(|wire| !wire.flush()).for_each(|wire| self.shared.finish(wire));
        self.waker.wake();
    }
}
