//! The engine's state, and the one way to reach it.

use ferrule_pml::Pml;
use ferrule_sys::lock::BiasedLock;

use crate::{
    codes, coll, comm, diagnosis, dynamic, ft, group, info, io, object, osc, p2p, request, tool, types, wait, world,
};

static ENGINE: BiasedLock<Engine> = BiasedLock::new(Engine::default);

#[derive(Default)]
pub struct Engine {
    /// Started by the first session, and kept for later ones.
    pub(crate) pml: Option<Pml>,
    pub(crate) comms: comm::Comms,
    pub(crate) waiting: wait::State,
    pub(crate) requests: request::Requests,
    pub(crate) p2p: p2p::State,
    pub(crate) coll: coll::State,
    pub(crate) types: types::Types,
    pub(crate) groups: group::Groups,
    pub(crate) infos: info::Infos,
    pub(crate) objects: object::Objects,
    pub(crate) codes: codes::Codes,
    pub(crate) world: world::State,
    pub(crate) osc: osc::State,
    pub(crate) io: io::State,
    pub(crate) dynamic: dynamic::State,
    pub(crate) tool: tool::State,
    pub(crate) observer: Option<Box<crate::observe::Observer>>,
    pub(crate) diagnosis: diagnosis::State,
    pub(crate) ulfm: ft::ulfm::State,
    pub(crate) checkpoints: ft::checkpoint::State,
}

/// Runs `body` with the engine to itself. `body` must not wait, run user code or call `with` again, nor drop anything
/// that does.
#[inline(always)]
pub fn with<R>(body: impl FnOnce(&mut Engine) -> R) -> R {
    // SAFETY: the rule above forbids re-entry, which debug builds check, and our panic hook aborts.
    unsafe { ENGINE.with(body, wait::wake_sleepers) }
}

/// Like [`with`], but declines unless this thread can enter without the mutex.
#[inline(always)]
pub(crate) fn with_if_alone<R>(body: impl FnOnce(&mut Engine) -> Option<R>) -> Option<R> {
    // SAFETY: as in `with`.
    unsafe { ENGINE.with_if_biased(body) }
}

/// Keeps the program's threads out of the engine while `body` runs, at no lasting cost to them. It may call [`with`].
pub(crate) fn borrow_engine<R>(body: impl FnOnce() -> R) -> R {
    ENGINE.borrow(body)
}

/// Whether a thread waits for a borrower to finish.
pub(crate) fn is_engine_wanted() -> bool {
    ENGINE.is_wanted()
}

pub(crate) fn is_engine_taken() -> bool {
    ENGINE.is_taken()
}

/// Leaks the engine, so that the next [`with`] finds a new one.
///
/// # Safety
/// As for [`BiasedLock::abandon`].
pub(crate) unsafe fn abandon_engine() {
    // SAFETY: passed on from the caller.
    unsafe { ENGINE.abandon() }
}

/// Like [`with`], but gives up if the engine stays taken, as it does under a signal handler that interrupted it.
pub(crate) fn with_unless_stuck(body: impl FnOnce(&mut Engine)) {
    const ATTEMPTS: u32 = 200;
    for _ in 0..ATTEMPTS {
        if !ENGINE.is_taken() {
            return with(body);
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

impl Engine {
    /// Only for code that holds a live communicator or request, which shows that a session has started.
    #[inline(always)]
    pub(crate) fn pml(&mut self) -> &mut Pml {
        self.pml.as_mut().expect("no session has started")
    }
}
