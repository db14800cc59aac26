//! Opening, flushing and closing epochs.

use ferrule_engine::Result;
use ferrule_engine::osc::epoch;
use ferrule_engine::osc::passive::{self, Completion};

use crate::arg::osc::Assertion::*;
use crate::arg::osc::*;
use crate::arg::*;

pub fn win_fence(assert: Assertions, win: Win) -> Result<()> {
    epoch::fence(win, assert.among(&[NoStore, NoPut, NoPrecede, NoSucceed])?.has(NoSucceed))
}

pub fn win_post(group: Group, assert: Assertions, win: Win) -> Result<()> {
    assert.among(&[NoCheck, NoStore, NoPut])?;
    epoch::post(win, group)
}

pub fn win_start(group: Group, assert: Assertions, win: Win) -> Result<()> {
    assert.among(&[NoCheck])?;
    epoch::start(win, group)
}

pub fn win_complete(win: Win) -> Result<()> {
    epoch::complete(win)
}

pub fn win_wait(win: Win) -> Result<()> {
    epoch::wait(win)
}

/// Polling: Once.
pub fn win_test(win: Win, flag: Out<Flag>) -> Result<()> {
    flag.set(epoch::test(win)?)
}

pub fn win_lock(lock_type: LockType, rank: Dest, assert: Assertions, win: Win) -> Result<()> {
    passive::lock(win, rank.0, (!assert.among(&[NoCheck])?.has(NoCheck)).then_some(lock_type))
}

pub fn win_lock_all(assert: Assertions, win: Win) -> Result<()> {
    passive::lock_all(win, !assert.among(&[NoCheck])?.has(NoCheck))
}

pub fn win_unlock(rank: Dest, win: Win) -> Result<()> {
    passive::unlock(win, rank.0)
}

pub fn win_unlock_all(win: Win) -> Result<()> {
    passive::unlock_all(win)
}

/// Shortcut: osc::flush.
pub fn win_flush(rank: Dest, win: Win) -> Result<()> {
    passive::flush(win, Some(rank.0), Completion::Both)
}

/// Shortcut: osc::flush_local.
pub fn win_flush_local(rank: Dest, win: Win) -> Result<()> {
    passive::flush(win, Some(rank.0), Completion::Origin)
}

/// Shortcut: osc::flush_all.
pub fn win_flush_all(win: Win) -> Result<()> {
    passive::flush(win, None, Completion::Both)
}

/// Shortcut: osc::flush_local_all.
pub fn win_flush_local_all(win: Win) -> Result<()> {
    passive::flush(win, None, Completion::Origin)
}

pub fn win_sync(win: Win) -> Result<()> {
    passive::sync(win)
}
