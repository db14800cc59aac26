//! The way to the engine's state, which the lock of the main [channel](crate::channel) guards.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use ferrule_pml::Pml;

use crate::Engine;
use crate::channel::{Channel, ChannelId, ChannelSet};

struct Place(UnsafeCell<MaybeUninit<Engine>>);

// SAFETY: only the holder of the main channel's lock reaches it.
unsafe impl Sync for Place {}

static ENGINE: Place = Place(UnsafeCell::new(MaybeUninit::uninit()));

/// The main channel, as the engine sees it. It is set each time that the engine is entered.
pub(crate) struct Main(*mut Channel);

impl Default for Main {
    fn default() -> Self {
        Self(ChannelId::MAIN.lock().as_ptr())
    }
}

impl Deref for Main {
    type Target = Channel;

    #[inline(always)]
    fn deref(&self) -> &Channel {
        // SAFETY: whoever has the engine has the main channel's lock.
        unsafe { &*self.0 }
    }
}

impl DerefMut for Main {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Channel {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.0 }
    }
}

impl Main {
    /// Enters any channel from inside the engine.
    pub(crate) fn on<R>(&mut self, id: ChannelId, body: impl FnOnce(&mut Channel) -> R) -> R {
        if id == ChannelId::MAIN { body(self) } else { id.with(body) }
    }

    /// Enters each open channel in turn, as the answers are asked for.
    pub(crate) fn map_all<R>(&mut self, mut body: impl FnMut(&mut Channel) -> R) -> impl Iterator<Item = R> {
        ChannelSet::open().iter().map(move |id| self.on(id, &mut body))
    }

    /// Visits the PML of each open channel, if a session has ever started.
    pub(crate) fn each_pml(&mut self, mut body: impl FnMut(&mut Pml)) {
        self.map_all(|channel| channel.pml.as_deref_mut().map(&mut body)).for_each(drop);
    }

    pub(crate) fn any_pml(&mut self, mut holds: impl FnMut(&mut Pml) -> bool) -> bool {
        self.map_all(|channel| channel.pml.as_deref_mut().is_some_and(&mut holds)).any(|holds| holds)
    }
}

/// Only for the thread that first takes the main channel's lock.
pub(crate) fn make_engine() {
    // SAFETY: that thread is alone.
    unsafe { (*ENGINE.0.get()).write(Engine::default()) };
}

/// `main` must be the main channel.
#[inline(always)]
pub(crate) fn with_engine_of<R>(main: &mut Channel, body: impl FnOnce(&mut Engine) -> R) -> R {
    debug_assert!(main.id == ChannelId::MAIN);
    // SAFETY: the engine is made with the main channel, whose one reference is given up for it.
    let engine = unsafe { (*ENGINE.0.get()).assume_init_mut() };
    engine.main = Main(main);
    body(engine)
}

/// Runs `body` with the engine to itself. `body` must not wait, run the program's code or call `with` again, nor drop
/// anything that does.
#[inline(always)]
pub fn with<R>(body: impl FnOnce(&mut Engine) -> R) -> R {
    ChannelId::MAIN.with(
        #[inline(always)]
        |main| with_engine_of(main, body),
    )
}

/// Like [`with`], but gives up if the engine stays taken, as it does under a signal handler that interrupted it.
pub(crate) fn with_unless_stuck(body: impl FnOnce(&mut Engine)) {
    const ATTEMPTS: u32 = 200;
    for _ in 0..ATTEMPTS {
        if !is_engine_taken() {
            return with(body);
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Whether some thread is in any channel.
pub(crate) fn is_engine_taken() -> bool {
    ChannelSet::open().iter().any(|id| id.lock().is_taken())
}

/// Leaks the engine and its channels, and makes new ones.
///
/// # Safety
/// As for [`BiasedLock::abandon`](ferrule_sys::lock::BiasedLock::abandon).
pub(crate) unsafe fn abandon_engine() {
    // SAFETY: passed on from the caller.
    ChannelSet::open().iter().for_each(|id| unsafe { id.lock().abandon() });
    ChannelSet::close_all();
    // Until then, look-ups that need no lock would find the old objects.
    with(|engine| engine.set_phase(engine.phase()));
}

impl Engine {
    /// The main channel's. Only for code that shows that a session has started.
    #[inline(always)]
    pub(crate) fn pml(&mut self) -> &mut Pml {
        self.main.pml()
    }

    /// Gives up all its memory for the caller to drop, at exit: Valgrind takes a live hash table for a possible leak.
    /// Does nothing if the program has left work unfinished, since dropping that would wait for it.
    pub(crate) fn retire(&mut self) -> Option<impl Sized + use<>> {
        let has_no_tasks = self.main.map_all(|channel| channel.waiting.has_no_tasks()).all(|has_none| has_none);
        has_no_tasks.then(|| {
            let channels: Vec<_> =
                self.main.map_all(|channel| std::mem::replace(channel, Channel::new(channel.id))).collect();
            ChannelSet::close_all();
            let old = std::mem::take(self);
            self.process.phase = old.process.phase;
            self.objects.forget_all();
            (channels, old)
        })
    }
}
