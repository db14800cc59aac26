//! Whether this process is a child that a rank has forked, which must never speak for its parent.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::Result;
use crate::comm::Comm;

/// The process that the engine belongs to, or 0 before any has joined.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// Whether the engine is a copy whose communicators have members that this process may not reach.
static IS_CUT_OFF: AtomicBool = AtomicBool::new(false);

pub(crate) fn take_ownership() {
    OWNER.store(std::process::id(), Relaxed);
}

pub(crate) fn set_cut_off(is_cut_off: bool) {
    IS_CUT_OFF.store(is_cut_off, Relaxed);
}

pub(crate) fn is_owner() -> bool {
    OWNER.load(Relaxed) == std::process::id()
}

/// Whether this is a child of `vfork`, `_Fork` or `clone`. Those run no handler, and may share their parent's memory.
pub(crate) fn is_stray() -> bool {
    ![0, std::process::id()].contains(&OWNER.load(Relaxed))
}

#[inline(always)]
pub(crate) fn is_cut_off() -> bool {
    IS_CUT_OFF.load(Relaxed)
}

pub(crate) fn refusal() -> crate::Error {
    error!(Other, "{}", ferrule_btl::FORKED)
}

/// Fails for a collective call that would take a forked child for its parent.
#[inline(always)]
pub(crate) fn require_own(comm: &Comm) -> Result<()> {
    if is_cut_off() && comm.members().nth(1).is_some() { Err(refusal()) } else { Ok(()) }
}
