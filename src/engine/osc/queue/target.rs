//! The target's side of its queues. It polls those that are in use, and hears of the others by their bells. It needs no
//! lock of the engine's, so any wait may call it.

use std::cell::UnsafeCell;
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use super::command::Side;
use super::{LINE, QueueMemory, SLOTS, State};
use crate::osc::arena::OwnArena;
use crate::osc::control::{GuardLock, spin_while};

/// The bits of an arena's `attention`: an origin has rung, and the owner watches some queue.
pub(super) const RUNG: u32 = 1;
const WATCHING: u32 = 2;

/// A queue is no longer called watched after about so many looks at empty queues.
const IDLE_LOOKS: usize = 4096;
/// It is polled this much longer, for a command whose origin had not yet heard.
const LAST_LOOKS: usize = 512;

/// Leaked, and made for the first window that needs it.
static TARGET: AtomicPtr<Target> = AtomicPtr::new(null_mut());
/// The arena's `attention`, once there is one.
static ATTENTION: AtomicPtr<AtomicU32> = AtomicPtr::new(NO_ATTENTION);
const NO_ATTENTION: *mut AtomicU32 = {
    static ZERO: AtomicU32 = AtomicU32::new(0);
    (&raw const ZERO).cast_mut()
};

struct Target {
    own: OwnArena,
    /// A mutex would make its holder wait, as it lets go, for its answers to reach the origins.
    lock: GuardLock,
    poller: UnsafeCell<Poller>,
}

#[derive(Default)]
struct Poller {
    watched: Vec<Watched>,
    scratch: Vec<u8>,
}

struct Watched {
    number: usize,
    queue: QueueMemory,
    idle_looks: usize,
    has_told_origin: bool,
}

fn target() -> Option<&'static Target> {
    // SAFETY: it comes from a box that is never freed.
    unsafe { TARGET.load(Acquire).as_ref() }
}

pub(in crate::osc) fn own_arena(local_size: usize) -> io::Result<&'static OwnArena> {
    loop {
        if let Some(target) = target() {
            ATTENTION.store(std::ptr::from_ref(&target.own.arena.front().attention).cast_mut(), Release);
            return Ok(&target.own);
        }
        let made = Box::into_raw(Box::new(Target {
            own: OwnArena::create(local_size)?,
            lock: Default::default(),
            poller: Default::default(),
        }));
        if TARGET.compare_exchange(null_mut(), made, Release, Relaxed).is_err() {
            // SAFETY: another thread was first, and no one has seen this box.
            drop(unsafe { Box::from_raw(made) });
        }
    }
}

/// For a forked child, which must not run its parent's commands.
pub(crate) fn forget_arena() {
    ATTENTION.store(NO_ATTENTION, Release);
    TARGET.store(null_mut(), Release);
}

/// Whether other ranks are using this process's windows, so that a wait should [`serve`] them.
#[inline(always)]
pub(crate) fn is_serving() -> bool {
    // SAFETY: it points to a static, or into an arena that is never unmapped.
    unsafe { (*ATTENTION.load(Acquire)).load(Relaxed) != 0 }
}

/// Runs the commands that have come, and says whether there were any. It never waits.
#[inline(always)]
pub(crate) fn serve() -> bool {
    is_serving() && poll()
}

#[inline(never)]
fn poll() -> bool {
    let Some((target, Some(_held))) = target().map(|target| (target, target.lock.try_hold())) else { return false };
    // SAFETY: the lock is held.
    let poller = unsafe { &mut *target.poller.get() };
    let front = target.own.arena.front();
    if front.attention.load(Relaxed) & RUNG != 0 {
        target.answer_bells(poller);
    }
    let Poller { watched, scratch } = poller;
    let (count, mut moved) = (watched.len(), false);
    watched.retain_mut(|one| {
        let has_run = one.queue.has_command() && one.queue.try_run(&front.guard, scratch);
        moved |= has_run;
        one.idle_looks = if has_run && !one.has_told_origin { 0 } else { one.idle_looks + count };
        if one.idle_looks > IDLE_LOOKS && !one.has_told_origin {
            one.queue.header().is_watched.store(false, Relaxed);
            (one.has_told_origin, one.idle_looks) = (true, 0);
        }
        !one.has_told_origin || one.idle_looks <= LAST_LOOKS * count
    });
    if watched.is_empty() {
        front.attention.fetch_and(!WATCHING, Relaxed);
    }
    moved
}

impl Target {
    #[cold]
    fn answer_bells(&self, poller: &mut Poller) {
        let front = self.own.arena.front();
        front.attention.swap(WATCHING, AcqRel);
        front.bells.for_each(|number| {
            front.bells.remove(number);
            // SAFETY: only a claimed queue rings, and this arena stays mapped.
            let queue = unsafe { self.own.arena.queue(number) };
            queue.header().is_watched.store(true, Relaxed);
            poller.watched.retain(|one| one.number != number);
            poller.watched.push(Watched { number, queue, idle_looks: 0, has_told_origin: false });
        });
    }
}

/// Returns once every command has been run that was posted before this call.
pub(in crate::osc) fn drain() {
    let Some(target) = target() else { return };
    let (front, _held) = (target.own.arena.front(), target.lock.hold());
    // SAFETY: the lock is held.
    let scratch = unsafe { &mut (*target.poller.get()).scratch };
    front.claimed.for_each(|number| {
        // SAFETY: it is claimed, and this arena stays mapped.
        let queue = unsafe { target.own.arena.queue(number) };
        let next = &queue.header().runner.next;
        // No more commands can be posted at once, so an origin that goes on cannot keep this process here.
        let end = next.load(Acquire) + SLOTS as u64;
        spin_while(|| {
            loop {
                // An origin that runs a command counts it before it stamps it.
                let number = next.load(Acquire);
                if number >= end || !queue.slot(number).is(number, State::Posted) && next.load(Acquire) == number {
                    return false;
                } else if !queue.try_run(&front.guard, scratch) {
                    return true;
                }
            }
        });
    });
}

impl QueueMemory {
    /// It is only a hint.
    #[inline(always)]
    fn has_command(&self) -> bool {
        let next = self.header().runner.next.load(Relaxed);
        self.slot(next).is(next, State::Posted)
    }

    /// Runs up to a queue's worth of commands, or those before the first that would have to wait for the guard. Says
    /// whether there were any.
    fn try_run(&self, guard: &GuardLock, scratch: &mut Vec<u8>) -> bool {
        /// The rest of a longer payload is found by the processor's own prefetcher.
        const PREFETCHED: usize = 1024;
        let Some(running) = self.try_lock() else { return false };
        let next = &running.0.next;
        let (first, mut guarded) = (next.load(Relaxed), None);
        for number in (first..first + SLOTS as u64).take_while(|&number| self.slot(number).is(number, State::Posted)) {
            let slot = self.slot(number);
            // SAFETY: the command is posted, so the origin leaves it alone.
            let command = unsafe { *slot.command.get() };
            let payload = self.payload(number, &command);
            if command.loops > 0 {
                let lines = (0..PREFETCHED.min(usize::from(command.len) + LINE)).step_by(LINE);
                lines.for_each(|offset| ferrule_sys::copy::prepare_to_write(payload.wrapping_add(offset)));
            }
            if command.needs_guard() && guarded.is_none() {
                let Some(held) = guard.try_hold() else { break };
                guarded = Some(held);
            }
            // SAFETY: the payload is the command's, and both locks are held.
            unsafe { command.run(Side::Target, payload, scratch) }.expect("only single copy can fail");
            next.store(number + 1, Release);
            slot.set(number, State::Done);
        }
        next.load(Relaxed) != first
    }
}
