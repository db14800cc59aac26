//! Channels, which let threads communicate without sharing a lock. Each has a PML, requests and tasks of its own, under
//! its own lock, and a context says which channel it belongs to.
//!
//! The first is the *main* channel. It carries the predefined communicators, windows, files and all that passes between
//! jobs, and its lock also guards the rest of the [`Engine`](crate::Engine). The others are opened for the communicators
//! of programs with `MPI_THREAD_MULTIPLE`. A thread may enter one of those from inside the main channel, and never the
//! other way round.

use std::cell::RefCell;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::{Acquire, Release};

use ferrule_pml::{CHANNELS, Context, Message, Pml};
use ferrule_sys::lock::{BiasedLock, Guarded};
use ferrule_sys::table::Table;

use crate::group::Peer;
use crate::handle::{CommHandle, MessageHandle};
use crate::{hooks, request, state, wait};

macro_rules! locks {
    ($($number:literal)*) => { [$(BiasedLock::new($number)),*] };
}
static LOCKS: [BiasedLock<Channel>; CHANNELS] = locks!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
static OPEN: AtomicU16 = AtomicU16::new(ChannelSet::MAIN.0);

pub struct Channel {
    pub(crate) id: ChannelId,
    /// The first session starts the main channel's, and it is kept for later ones.
    pub(crate) pml: Option<Box<Pml>>,
    pub(crate) waiting: wait::State,
    pub(crate) requests: request::Requests,
    /// Messages that a matched probe has taken, with their communicators.
    pub(crate) probed: Table<(Message, CommHandle)>,
    /// The processes that have failed, in the order in which that was settled. Only the main channel has any.
    pub(crate) failed: Vec<Peer>,
}

impl Guarded for Channel {
    fn make(number: usize) -> Self {
        let id = ChannelId(number as u8);
        if id == ChannelId::MAIN {
            state::make_engine();
        }
        Self::new(id)
    }

    fn change_thread(&mut self) {
        if self.id == ChannelId::MAIN {
            state::with_engine_of(self, hooks::thread_changed);
        }
    }
}

impl Channel {
    pub(crate) fn new(id: ChannelId) -> Self {
        let (requests, probed) = (request::Requests::new(id), MessageHandle::table(id));
        Self { id, pml: None, waiting: wait::State::default(), requests, probed, failed: Vec::new() }
    }

    /// Only for code that holds a live communicator or request, which shows that the channel is open.
    #[inline(always)]
    pub(crate) fn pml(&mut self) -> &mut Pml {
        self.pml.as_mut().expect("no session has started")
    }

    /// Makes waiting threads look at their conditions again.
    #[inline]
    pub(crate) fn notify_waiters(&mut self) {
        if let Some(pml) = &mut self.pml {
            pml.notify_waiters();
        }
    }

    /// A count that changes with every event that a waiting thread may care about.
    pub(crate) fn activity(&self) -> u64 {
        self.pml.as_ref().map_or(0, |pml| pml.activity())
    }

    /// Opens another channel, if it is not open. This must be the main one.
    pub(crate) fn open(&mut self, id: ChannelId) {
        if !ChannelSet::open().contains(id) {
            let pml = Box::new(self.pml().open_channel(id.0));
            id.with(|channel| channel.pml = Some(pml));
            OPEN.fetch_or(ChannelSet::from(id).0, Release);
            // A sleeping thread must come to watch it too.
            self.notify_waiters();
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChannelId(u8);

impl ChannelId {
    pub const MAIN: Self = Self(0);

    /// Takes the low bits of `number`.
    #[inline(always)]
    pub(crate) fn from_bits(number: u32) -> Self {
        Self(number as u8 % CHANNELS as u8)
    }

    #[inline(always)]
    pub(crate) fn of(context: Context) -> Self {
        Self(context.channel())
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0) % CHANNELS
    }

    #[inline(always)]
    pub(crate) fn lock(self) -> &'static BiasedLock<Channel> {
        &LOCKS[self.index()]
    }

    /// Runs `body` with the channel to itself. `body` must not wait, run the program's code or take a lock again, nor drop
    /// anything that does.
    #[inline(always)]
    pub(crate) fn with<R>(self, body: impl FnOnce(&mut Channel) -> R) -> R {
        self.lock().with(body)
    }
}

/// A value that lives outside a channel and is guarded by its lock. A mutex would wait for the frames just written to
/// leave this core's store buffer.
pub(crate) struct InChannel<T>(ChannelId, RefCell<T>);

// SAFETY: the value is reached only with the one reference to its channel in hand.
unsafe impl<T: Send> Sync for InChannel<T> {}

impl<T> InChannel<T> {
    pub(crate) fn new(id: ChannelId, value: T) -> Self {
        Self(id, RefCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, channel: &mut Channel, body: impl FnOnce(&mut T, &mut Channel) -> R) -> R {
        assert!(channel.id == self.0);
        body(&mut self.1.borrow_mut(), channel)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ChannelSet(u16);

impl ChannelSet {
    pub(crate) const EMPTY: Self = Self(0);
    pub(crate) const MAIN: Self = Self(1);

    #[inline(always)]
    pub(crate) fn open() -> Self {
        Self(OPEN.load(Acquire))
    }

    /// For a process that starts afresh.
    pub(crate) fn close_all() {
        OPEN.store(Self::MAIN.0, Release);
    }

    #[inline(always)]
    pub(crate) fn contains(self, id: ChannelId) -> bool {
        self.0 & Self::from(id).0 != 0
    }

    #[inline(always)]
    pub(crate) fn with(self, other: impl Into<Self>) -> Self {
        Self(self.0 | other.into().0)
    }

    #[inline(always)]
    pub(crate) fn without(self, other: impl Into<Self>) -> Self {
        Self(self.0 & !other.into().0)
    }

    /// The main channel for an empty set.
    #[inline(always)]
    pub(crate) fn first(self) -> ChannelId {
        ChannelId::from_bits(self.0.trailing_zeros())
    }

    #[inline(always)]
    pub(crate) fn iter(mut self) -> impl Iterator<Item = ChannelId> {
        std::iter::from_fn(move || {
            let first = (self != Self::EMPTY).then(|| self.first())?;
            self.0 &= self.0 - 1;
            Some(first)
        })
    }

    /// The sum of their [activity](Channel::activity).
    pub(crate) fn activity(self) -> u64 {
        self.iter().map(|id| id.with(|channel| channel.activity())).sum()
    }
}

impl From<ChannelId> for ChannelSet {
    #[inline(always)]
    fn from(id: ChannelId) -> Self {
        Self(1 << id.index())
    }
}
