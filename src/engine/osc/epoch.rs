//! Which targets a process may access, and the active ways to change that: fences, and post, start, complete and wait.

use std::sync::atomic::{Ordering::SeqCst, fence as memory_fence};

use rustc_hash::FxHashMap;

use super::passive::LockKind;
use super::{Entry, MessageKind, Window, hold};
use crate::group::Group;
use crate::handle::WinHandle;
use crate::p2p::{Transfer, finish_all};
use crate::{Buffer, Result, coll, wait, with};

/// A process's access epoch on a window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Epoch {
    None,
    Started,
    /// On this many targets.
    Locks(u32),
    /// It holds no real locks if the program asserted `MPI_MODE_NOCHECK`.
    LockAll(Option<LockKind>),
    /// A fence begins an epoch only if an access follows, so any other kind may still take its place.
    Fence,
}

/// What an epoch that is not on all targets has of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    None,
    Started,
    Locked(Option<LockKind>),
}

impl Entry {
    #[inline(always)]
    pub(super) fn is_passive(&self) -> bool {
        matches!(self.epoch, Epoch::Locks(_) | Epoch::LockAll(_))
    }

    #[inline(always)]
    pub(super) fn is_open_to(&self, claim: Claim) -> bool {
        matches!(self.epoch, Epoch::Fence | Epoch::LockAll(_)) || claim != Claim::None
    }

    pub(super) fn require_no_epoch(&self) -> Result<()> {
        let opener = match self.epoch {
            Epoch::None => return Ok(()),
            Epoch::Fence if !self.issued => return Ok(()),
            Epoch::Fence => "MPI_Win_fence",
            Epoch::Started => "MPI_Win_start",
            Epoch::Locks(_) => "MPI_Win_lock",
            Epoch::LockAll(_) => "MPI_Win_lock_all",
        };
        Err(error!(RmaSync, "the epoch that {opener} began is still open"))
    }
}

impl Window {
    pub(super) fn barrier(&self) -> Result<()> {
        wait::block_on(coll::barrier(&self.team(MessageKind::Barrier, 0)))
    }

    /// Completes all that was issued to `ranks`, at both ends.
    pub(super) fn complete(&self, ranks: impl Iterator<Item = usize> + Clone) -> Result<()> {
        let outcome = if self.control.is_none() { self.confirm(ranks) } else { Ok(()) };
        memory_fence(SeqCst);
        outcome
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        const FEW: usize = 8;
        let members = self.group.peers().iter().zip(0..);
        let index: Option<FxHashMap<_, usize>> = (group.size() > FEW).then(|| members.collect());
        let find = |(position, peer)| {
            let rank = index.as_ref().map_or_else(|| self.group.rank_of(peer), |index| index.get(&peer).copied());
            rank.ok_or_else(|| error!(Group, "rank {position} of group is not a member of the window"))
        };
        group.peers().iter().copied().enumerate().map(find).collect()
    }

    fn notify(&self, kind: MessageKind, ranks: &[usize]) -> Vec<Transfer> {
        let team = self.team(kind, 0);
        ranks.iter().map(|&rank| team.send(rank, Buffer::EMPTY)).collect()
    }

    fn expect(&self, kind: MessageKind, ranks: &[usize]) -> Vec<Transfer> {
        let team = self.team(kind, 0);
        ranks.iter().map(|&rank| team.receive(rank, Buffer::EMPTY)).collect()
    }

    pub(super) fn require_no_exposure(&self) -> Result<()> {
        require!(hold(&self.exposure).is_none(), RmaSync, "the epoch that MPI_Win_post began is still open");
        Ok(())
    }

    /// Ends the exposure epoch if every origin has completed, and says whether it did.
    fn try_end_exposure(&self) -> Result<bool> {
        let mut exposure = hold(&self.exposure);
        let messages = exposure.as_mut().ok_or_else(|| error!(RmaSync, "no epoch was begun with MPI_Win_post"))?;
        while let Some(message) = messages.last_mut() {
            let Some(outcome) = message.outcome() else { return Ok(false) };
            messages.pop();
            outcome?;
        }
        *exposure = None;
        Ok(true)
    }
}

/// `last` says that no access follows.
pub fn fence(handle: WinHandle, last: bool) -> Result<()> {
    let window = with(|engine| engine.window(handle))?;
    window.require_no_exposure()?;
    with(|engine| {
        let entry = engine.win(handle)?;
        if entry.epoch != Epoch::Fence {
            entry.require_no_epoch()?;
        }
        (entry.epoch, entry.issued) = (if last { Epoch::None } else { Epoch::Fence }, false);
        Result::Ok(())
    })?;
    // The others must not be left in the barrier because one of our accesses failed.
    window.complete(0..window.members.len()).and(window.barrier())
}

pub fn post(handle: WinHandle, group: &Group) -> Result<()> {
    let window = with(|engine| engine.window(handle))?;
    let origins = window.ranks_of(group)?;
    window.require_no_exposure()?;
    let mut messages = window.notify(MessageKind::Posted, &origins);
    messages.extend(window.expect(MessageKind::Completed, &origins));
    *hold(&window.exposure) = Some(messages);
    Ok(())
}

/// Waits until every target has posted.
pub fn start(handle: WinHandle, group: &Group) -> Result<()> {
    let window = with(|engine| engine.window(handle))?;
    let targets = window.ranks_of(group)?;
    with(|engine| {
        let entry = engine.win(handle)?;
        entry.require_no_epoch()?;
        entry.epoch = Epoch::Started;
        targets.iter().for_each(|&rank| entry.ports[rank].claim = Claim::Started);
        Result::Ok(())
    })?;
    wait::block_on(finish_all(window.expect(MessageKind::Posted, &targets)))
}

pub fn complete(handle: WinHandle) -> Result<()> {
    let (window, targets) = with(|engine| {
        let entry = engine.win(handle)?;
        require!(entry.epoch == Epoch::Started, RmaSync, "no epoch was begun with MPI_Win_start");
        entry.epoch = Epoch::None;
        let was_target = |&rank: &usize| std::mem::replace(&mut entry.ports[rank].claim, Claim::None) == Claim::Started;
        let targets: Vec<_> = (0..entry.window.members.len()).filter(was_target).collect();
        Ok((engine.window(handle)?, targets))
    })?;
    let outcome = window.complete(targets.iter().copied());
    outcome.and(wait::block_on(finish_all(window.notify(MessageKind::Completed, &targets))))
}

pub fn wait(handle: WinHandle) -> Result<()> {
    let window = with(|engine| engine.window(handle))?;
    wait::drive(|| window.try_end_exposure().map(|ended| ended.then_some(())).transpose())
}

pub fn test(handle: WinHandle) -> Result<bool> {
    let window = with(|engine| engine.window(handle))?;
    wait::poll();
    window.try_end_exposure()
}
