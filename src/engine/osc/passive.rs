//! Passive epochs: locks and flushes. Programs spin on these calls, so they make progress now and then.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, SeqCst};
use std::sync::atomic::fence;

use super::epoch::{Claim, Epoch};
use super::queue::{self, Until};
use super::wire::Ask;
use super::{Entry, Window};
use crate::handle::WinHandle;
use crate::wait::Subject;
use crate::{Result, wait, with};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

/// Where a flush completes accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    Origin,
    Both,
}

impl Entry {
    /// Counts a call that a program may spin on, and says whether it should make progress.
    #[inline(always)]
    pub(super) fn is_due_to_poll(&mut self) -> bool {
        self.spins = self.spins.wrapping_add(1);
        self.spins & self.poll_mask == 0
    }
}

impl Window {
    /// One less than how many calls share a round of progress. The quicker they are, the less they can afford.
    pub(super) fn poll_mask(&self, all_mapped: bool) -> u8 {
        match self.control {
            Some(_) if all_mapped => 255,
            Some(_) => 31,
            None => 0,
        }
    }

    #[inline(always)]
    fn acquire(&self, rank: usize, kind: LockKind) -> Result<()> {
        let Some(control) = &self.control else { return self.acquire_by_message(rank, kind) };
        let lock = &control.slots()[rank].lock;
        let is_ours = lock.request(kind);
        if !is_ours() {
            std::hint::cold_path();
            self.await_store(control, Subject::Lock(self.context, rank), Some(&lock.sleepers), is_ours);
        }
        Ok(())
    }

    #[inline(never)]
    fn acquire_by_message(&self, rank: usize, kind: LockKind) -> Result<()> {
        self.ask(rank, Ask::Lock(kind));
        wait::block_on_for(Subject::Lock(self.context, rank), self.settled(rank))
    }

    /// Completes the accesses to `ranks`, and gives up the locks on them if there are any.
    #[inline(always)]
    fn release(&self, ranks: Range<usize>, held: Option<LockKind>) -> Result<()> {
        let Some(kind) = held else { return self.complete(ranks) };
        let Some(control) = &self.control else { return self.release_by_message(ranks) };
        let outcome =
            if self.has_queues { self.complete_commands(ranks.clone(), Until::Done).map(drop) } else { Ok(()) };
        if control.slots()[ranks].iter().fold(false, |any, slot| slot.lock.release(kind) | any) {
            self.wake_all(control)?;
        }
        outcome
    }

    #[inline(never)]
    fn release_by_message(&self, ranks: Range<usize>) -> Result<()> {
        fence(SeqCst);
        ranks.clone().for_each(|rank| self.ask(rank, Ask::Unlock));
        self.settle_all(ranks)
    }
}

/// Ends a call that a program may spin on.
#[inline(always)]
fn make_progress(is_due: bool) {
    if is_due {
        wait::poll();
    } else {
        queue::serve();
    }
}

/// `kind` is `None` if the program asserts that no other lock conflicts.
#[inline(always)]
pub fn lock(handle: WinHandle, rank: i32, kind: Option<LockKind>) -> Result<()> {
    let claimed = with(|engine| {
        let entry = engine.win(handle)?;
        let Some(rank) = entry.member("rank", rank)? else { return Ok(None) };
        let held = match entry.epoch {
            Epoch::Locks(held) => held,
            _ => entry.require_no_epoch().map(|()| 0)?,
        };
        require!(
            entry.ports[rank].claim == Claim::None,
            RmaSync,
            "rank is {rank}, which this process has already locked"
        );
        (entry.epoch, entry.ports[rank].claim) = (Epoch::Locks(held + 1), Claim::Locked(kind));
        // SAFETY: it is used only during this call.
        Ok(Some((unsafe { entry.borrow_window() }, rank)))
    })?;
    claimed.zip(kind).map_or(Ok(()), |((window, rank), kind)| window.acquire(rank, kind))
}

/// `checked` is false if the program asserts that no other lock conflicts.
pub fn lock_all(handle: WinHandle, checked: bool) -> Result<()> {
    let kind = checked.then_some(LockKind::Shared);
    let window = with(|engine| {
        let entry = engine.win(handle)?;
        entry.require_no_epoch()?;
        entry.epoch = Epoch::LockAll(kind);
        engine.window(handle)
    })?;
    kind.map_or(Ok(()), |kind| (0..window.members.len()).try_for_each(|rank| window.acquire(rank, kind)))
}

#[inline(always)]
pub fn unlock(handle: WinHandle, rank: i32) -> Result<()> {
    end_epoch(handle, |entry| {
        let Some(rank) = entry.member("rank", rank)? else { return Ok((0..0, None)) };
        let (Epoch::Locks(held), Claim::Locked(kind)) = (entry.epoch, entry.ports[rank].claim) else {
            return Err(error!(RmaSync, "rank is {rank}, which this process has not locked with MPI_Win_lock"));
        };
        entry.epoch = if held == 1 { Epoch::None } else { Epoch::Locks(held - 1) };
        entry.ports[rank].claim = Claim::None;
        Ok((rank..rank + 1, kind))
    })
}

pub fn unlock_all(handle: WinHandle) -> Result<()> {
    end_epoch(handle, |entry| {
        let Epoch::LockAll(kind) = entry.epoch else {
            return Err(error!(RmaSync, "no epoch was begun with MPI_Win_lock_all"));
        };
        entry.epoch = Epoch::None;
        Ok((0..entry.ports.len(), kind))
    })
}

/// `close` says which targets' epochs it has closed, and what lock is held on them.
#[inline(always)]
fn end_epoch(
    handle: WinHandle,
    close: impl FnOnce(&mut Entry) -> Result<(Range<usize>, Option<LockKind>)>,
) -> Result<()> {
    let ((ranks, held), is_due, window) = with(|engine| {
        let entry = engine.win(handle)?;
        // SAFETY: it is used only during this call.
        Result::Ok((close(entry)?, entry.is_due_to_poll(), unsafe { entry.borrow_window() }))
    })?;
    window.release(ranks, held)?;
    make_progress(is_due);
    Ok(())
}

/// Flushes the accesses to one rank, or to all for `None`.
pub fn flush(handle: WinHandle, rank: Option<i32>, completion: Completion) -> Result<()> {
    let (ranks, window, is_due) = with(|engine| {
        let entry = engine.win(handle)?;
        let ranks = match rank {
            Some(rank) => entry.member("rank", rank)?.map_or(0..0, |rank| rank..rank + 1),
            None => 0..entry.ports.len(),
        };
        let is_allowed = ranks.is_empty() || entry.is_passive();
        require!(is_allowed, RmaSync, "no epoch was begun with MPI_Win_lock or MPI_Win_lock_all");
        // SAFETY: it is used only during this call.
        Ok((ranks, unsafe { entry.borrow_window() }, entry.is_due_to_poll()))
    })?;
    match completion {
        Completion::Origin if window.control.is_none() => window.settle_all(ranks)?,
        Completion::Origin => window.complete_commands(ranks, Until::Local).map(|_| fence(AcqRel))?,
        Completion::Both => window.complete(ranks)?,
    }
    make_progress(is_due);
    Ok(())
}

/// Orders this process's loads and stores. Memory is unified, so there is nothing to copy.
pub fn sync(handle: WinHandle) -> Result<()> {
    make_progress(with(|engine| engine.win(handle).map(Entry::is_due_to_poll))?);
    fence(SeqCst);
    Ok(())
}
