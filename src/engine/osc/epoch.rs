//! Which targets a process may access, and the active ways to change that: fences, and post, start, complete and wait.

use std::sync::atomic::{Ordering::SeqCst, fence as memory_fence};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::memory::{self, Memory};
use super::passive::LockKind;
use super::queue::{self, Until};
use super::{Entry, MessageKind, Window, hold};
use crate::group::Group;
use crate::handle::{GroupHandle, WinHandle};
use crate::p2p::{Transfer, finish_all};
use crate::wait::Subject;
use crate::{Buffer, Engine, Result, coll, wait, with};

const FEW: usize = 8;

pub(super) type Ranks = SmallVec<[usize; FEW]>;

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

    pub(super) fn require_no_exposure(&self) -> Result<()> {
        require!(!self.is_exposed, RmaSync, "the epoch that MPI_Win_post began is still open");
        Ok(())
    }

    fn ranks_of(&self, group: &Group) -> Result<Ranks> {
        let all = &self.window.group;
        let index: Option<FxHashMap<_, usize>> = (group.size() > FEW).then(|| all.peers().iter().zip(0..).collect());
        let mut ranks = Ranks::new();
        for (position, peer) in group.peers().iter().enumerate() {
            let rank = index.as_ref().map_or_else(|| all.rank_of(*peer), |index| index.get(peer).copied());
            ranks.push(rank.ok_or_else(|| error!(Group, "rank {position} of group is not a member of the window"))?);
        }
        Ok(ranks)
    }
}

impl Engine {
    fn win_and_ranks(&mut self, handle: WinHandle, group: GroupHandle) -> Result<(&mut Entry, Ranks)> {
        let group = self.group(group)?;
        let entry = self.win(handle)?;
        entry.ranks_of(&group).map(|ranks| (entry, ranks))
    }
}

impl Window {
    /// Completes all accesses, and waits for all members to have done so.
    pub(super) fn barrier(&self) -> Result<()> {
        let all = 0..self.members.len();
        // The others must not be left in the barrier because one of our accesses failed.
        let Some(control) = &self.control else {
            return self.complete(all).and(wait::block_on(coll::barrier(&self.team(MessageKind::Barrier, 0))));
        };
        let left = self.complete_commands(all, Until::LocalOrCheap);
        let met = self.shared_barrier(control, !matches!(left, Ok(false)));
        left.and(met)
    }

    /// Completes all that was issued to `ranks`, at both ends.
    pub(super) fn complete(&self, ranks: impl Iterator<Item = usize> + Clone) -> Result<()> {
        let outcome = match self.control {
            Some(_) => self.complete_commands(ranks, Until::Done).map(drop),
            None => self.confirm(ranks),
        };
        memory_fence(SeqCst);
        outcome
    }

    /// Goes through the queues to `ranks`, also after one has failed. Says whether commands are left in any.
    #[inline]
    pub(super) fn complete_commands(&self, ranks: impl Iterator<Item = usize>, until: Until) -> Result<bool> {
        let mut outcome = Ok(false);
        for rank in ranks.take_while(|_| self.has_queues) {
            if let Memory::Private(pid, neighbour) = &self.members[rank].memory {
                match (neighbour.complete(*pid, until), &mut outcome) {
                    (Ok(is_left), Ok(any)) => *any |= is_left,
                    (Err(cause), Ok(_)) => outcome = Err(memory::unreachable(rank, &cause)),
                    (_, Err(_)) => {}
                }
            }
        }
        outcome
    }

    fn notify(&self, kind: MessageKind, ranks: &[usize]) -> Vec<Transfer> {
        let team = self.team(kind, 0);
        ranks.iter().map(|&rank| team.send(rank, Buffer::EMPTY)).collect()
    }

    fn expect(&self, kind: MessageKind, ranks: &[usize]) -> Vec<Transfer> {
        let team = self.team(kind, 0);
        ranks.iter().map(|&rank| team.receive(rank, Buffer::EMPTY)).collect()
    }

    /// Whether every origin has completed. On the direct path, `completions` will then have been counted.
    fn is_exposure_over(&self, completions: u32) -> Result<bool> {
        if let Some(control) = &self.control {
            return Ok(control.completions(self.rank).load(SeqCst) == completions);
        }
        let mut messages = hold(&self.exposure);
        while let Some(message) = messages.last_mut() {
            let Some(outcome) = message.outcome() else { return Ok(false) };
            messages.pop();
            outcome?;
        }
        Ok(true)
    }
}

/// `last` says that no access follows.
pub fn fence(handle: WinHandle, last: bool) -> Result<()> {
    let window = with(|engine| {
        let entry = engine.win(handle)?;
        entry.require_no_exposure()?;
        if entry.epoch != Epoch::Fence {
            entry.require_no_epoch()?;
        }
        (entry.epoch, entry.issued) = (if last { Epoch::None } else { Epoch::Fence }, false);
        // SAFETY: it is used only during this call.
        Result::Ok(unsafe { entry.borrow_window() })
    })?;
    window.barrier()
}

pub fn post(handle: WinHandle, group: GroupHandle) -> Result<()> {
    let (window, origins) = with(|engine| {
        let (entry, origins) = engine.win_and_ranks(handle, group)?;
        entry.require_no_exposure()?;
        (entry.is_exposed, entry.completions) = (true, entry.completions.wrapping_add(origins.len() as u32));
        // SAFETY: it is used only during this call.
        Result::Ok((unsafe { entry.borrow_window() }, origins))
    })?;
    if let Some(control) = &window.control {
        return origins.iter().try_for_each(|&origin| window.signal_post(control, origin));
    }
    let mut messages = window.notify(MessageKind::Posted, &origins);
    messages.extend(window.expect(MessageKind::Completed, &origins));
    *hold(&window.exposure) = messages;
    Ok(())
}

/// Waits until every target has posted.
pub fn start(handle: WinHandle, group: GroupHandle) -> Result<()> {
    let mut counts = SmallVec::<[u8; FEW]>::new();
    let (window, targets) = with(|engine| {
        let (entry, targets) = engine.win_and_ranks(handle, group)?;
        entry.require_no_epoch()?;
        entry.epoch = Epoch::Started;
        for &rank in &targets {
            let port = &mut entry.ports[rank];
            (port.claim, port.starts) = (Claim::Started, port.starts.wrapping_add(1));
            counts.push(port.starts);
        }
        entry.targets = Ranks::from_slice(&targets);
        // SAFETY: it is used only during this call.
        Result::Ok((unsafe { entry.borrow_window() }, targets))
    })?;
    let Some(control) = &window.control else {
        return wait::block_on(finish_all(window.expect(MessageKind::Posted, &targets)));
    };
    targets.iter().zip(counts).for_each(|(&target, count)| window.await_post(control, target, count));
    Ok(())
}

pub fn complete(handle: WinHandle) -> Result<()> {
    let (window, targets) = with(|engine| {
        let entry = engine.win(handle)?;
        require!(entry.epoch == Epoch::Started, RmaSync, "no epoch was begun with MPI_Win_start");
        entry.epoch = Epoch::None;
        let targets = std::mem::take(&mut entry.targets);
        targets.iter().for_each(|&rank| entry.ports[rank].claim = Claim::None);
        // SAFETY: it is used only during this call.
        Ok((unsafe { entry.borrow_window() }, targets))
    })?;
    let Some(control) = &window.control else {
        let outcome = window.complete(targets.iter().copied());
        return outcome.and(wait::block_on(finish_all(window.notify(MessageKind::Completed, &targets))));
    };
    // Each target runs the commands that are left before its exposure ends.
    let outcome = window.complete_commands(targets.iter().copied(), Until::Local);
    outcome.and(targets.iter().try_for_each(|&target| window.signal_completion(control, target)))
}

pub fn wait(handle: WinHandle) -> Result<()> {
    end_exposure(handle, |window, completions| {
        let Some(control) = &window.control else {
            return wait::drive(|| window.is_exposure_over(completions).map(|over| over.then_some(true)).transpose());
        };
        let counted = control.completions(window.rank);
        window.await_store(control, Subject::Window(window.context), None, || counted.load(SeqCst) == completions);
        Ok(true)
    })
    .map(drop)
}

pub fn test(handle: WinHandle) -> Result<bool> {
    end_exposure(handle, |window, completions| {
        wait::poll();
        window.is_exposure_over(completions)
    })
}

/// Ends the exposure epoch if `is_over` finds that every origin has completed, and says whether it did.
#[inline(always)]
fn end_exposure(handle: WinHandle, is_over: impl FnOnce(&Window, u32) -> Result<bool>) -> Result<bool> {
    let (window, completions) = with(|engine| {
        let entry = engine.win(handle)?;
        require!(entry.is_exposed, RmaSync, "no epoch was begun with MPI_Win_post");
        // SAFETY: it is used only during this call.
        Ok((unsafe { entry.borrow_window() }, entry.completions))
    })?;
    if !is_over(window, completions)? {
        return Ok(false);
    }
    if window.has_queues {
        queue::drain();
    }
    with(|engine| engine.win(handle).map(|entry| entry.is_exposed = false))?;
    Ok(true)
}
