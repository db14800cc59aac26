//! Passive epochs: locks and flushes. Programs spin on these calls, so they make progress now and then.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, SeqCst};
use std::sync::atomic::fence;

use super::epoch::{Claim, Epoch};
use super::wire::Ask;
use super::{Entry, Window};
use crate::channel::ChannelSet;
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
    /// Counts a call that a program may spin on, and says whether it should make progress. Only calls that take mere
    /// nanoseconds can afford not to.
    #[inline(always)]
    pub(super) fn is_due_to_poll(&mut self) -> bool {
        const SPINS_BETWEEN_POLLS: u8 = 64;
        self.spins = self.spins.wrapping_add(1);
        self.spins.is_multiple_of(SPINS_BETWEEN_POLLS) || !self.all_mapped
    }
}

impl Window {
    fn acquire(&self, rank: usize, kind: LockKind) -> Result<()> {
        let Some(control) = &self.control else {
            self.ask(rank, Ask::Lock(kind));
            return wait::block_on_for(Subject::Lock(self.context, rank), self.settled(rank));
        };
        let lock = &control.slots()[rank].lock;
        let is_ours = lock.request(kind);
        if !is_ours() {
            let counts = [&control.own().waiting, &lock.waiters];
            counts.iter().for_each(|count| _ = count.fetch_add(1, SeqCst));
            wait::drive_for(Subject::Lock(self.context, rank), || is_ours().then_some(()).ok_or(ChannelSet::MAIN));
            counts.iter().for_each(|count| _ = count.fetch_sub(1, SeqCst));
        }
        Ok(())
    }

    /// Completes the accesses to `ranks`, and gives up the locks on them if there are any.
    fn release(&self, ranks: Range<usize>, held: Option<LockKind>) -> Result<()> {
        let Some(kind) = held else { return self.complete(ranks) };
        let Some(control) = &self.control else {
            fence(SeqCst);
            ranks.clone().for_each(|rank| self.ask(rank, Ask::Unlock));
            return self.settle_all(ranks);
        };
        let slots = control.slots();
        if slots[ranks].iter().filter(|slot| slot.lock.release(kind)).count() == 0 {
            return Ok(());
        }
        (0..slots.len()).filter(|&rank| slots[rank].waiting.load(SeqCst) > 0).try_for_each(|rank| self.wake(rank))
    }

    /// Wakes a member that may be waiting for what this process has stored.
    pub(super) fn wake(&self, rank: usize) -> Result<()> {
        let peer = self.group.peers()[rank];
        with(|engine| {
            let router = &mut engine.pml().router;
            router.connect(peer)?;
            router.wake(peer);
            Ok(())
        })
    }
}

/// `kind` is `None` if the program asserts that no other lock conflicts.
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
        Ok(Some((Arc::clone(&entry.window), rank)))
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
fn end_epoch(
    handle: WinHandle,
    close: impl FnOnce(&mut Entry) -> Result<(Range<usize>, Option<LockKind>)>,
) -> Result<()> {
    let ((ranks, held), is_due, window) = with(|engine| {
        let entry = engine.win(handle)?;
        Result::Ok((close(entry)?, entry.is_due_to_poll(), Arc::clone(&entry.window)))
    })?;
    window.release(ranks, held)?;
    if is_due {
        wait::poll();
    }
    Ok(())
}

/// Flushes the accesses to one rank, or to all for `None`.
#[inline(always)]
pub fn flush(handle: WinHandle, rank: Option<i32>, completion: Completion) -> Result<()> {
    let is_done = with(|engine| {
        let Some(entry) = engine.osc.0.get_mut(handle.0) else { return false };
        let is_member = rank.is_none_or(|rank| (rank as u32 as usize) < entry.ports.len());
        if !entry.is_passive() || !is_member || entry.is_due_to_poll() {
            return false;
        }
        // Only a plain store can be overtaken by a later load.
        if completion == Completion::Both && std::mem::take(&mut entry.stored) {
            fence(SeqCst)
        } else {
            fence(AcqRel)
        }
        true
    });
    if is_done { Ok(()) } else { flush_and_poll(handle, rank, completion) }
}

#[inline(never)]
fn flush_and_poll(handle: WinHandle, rank: Option<i32>, completion: Completion) -> Result<()> {
    let (ranks, window) = with(|engine| {
        let entry = engine.win(handle)?;
        let ranks = match rank {
            Some(rank) => entry.member("rank", rank)?.map_or(0..0, |rank| rank..rank + 1),
            None => 0..entry.ports.len(),
        };
        let is_allowed = ranks.is_empty() || entry.is_passive();
        require!(is_allowed, RmaSync, "no epoch was begun with MPI_Win_lock or MPI_Win_lock_all");
        Ok((ranks, Arc::clone(&entry.window)))
    })?;
    match completion {
        Completion::Origin if window.control.is_none() => window.settle_all(ranks)?,
        _ => window.complete(ranks)?,
    }
    wait::poll();
    Ok(())
}

/// Orders this process's loads and stores. Memory is unified, so there is nothing to copy.
pub fn sync(handle: WinHandle) -> Result<()> {
    if with(|engine| engine.win(handle).map(Entry::is_due_to_poll))? {
        wait::poll();
    }
    fence(SeqCst);
    Ok(())
}
