//! The origin's side of a queue: posting commands, collecting their results, and running them when the target does not.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ferrule_datatype::Loop;
use ferrule_sys::{clock, copy};

use super::command::{Command, IN_SLOT, Side};
use super::target::{RUNG, serve};
use super::{Header, INLINE, LINE, QueueMemory, SLOTS, State};
use crate::group::Peer;
use crate::osc::arena::Arena;
use crate::osc::lock::LightLock;
use crate::{Buffer, with};

/// In nanoseconds. A target that is in MPI answers sooner than this, even from a far core and after a bell.
const LEAST_PATIENCE: u64 = 2500;
/// About what it takes to let the other ranks of an oversubscribed host run once: more than one system call, and less
/// than two.
const ROUND_COST: u64 = 3900;
/// Enough for a few rounds.
const OVERSUBSCRIBED_PATIENCE: u64 = 30_000;
/// A target that has held the lock this much longer than its work should take has probably lost its core.
const LONG_STALL: u64 = 50_000;
const SPINS_BETWEEN_CLOCKS: u32 = 16;

/// Another process of this host, whose private memory this one may reach. All windows share it.
pub(in crate::osc) struct Neighbour {
    pub(in crate::osc) arena: Arc<Arena>,
    peer: Peer,
    pub(super) is_oversubscribed: bool,
    /// Whether a command may be pending, for a thread that has not taken the lock.
    is_busy: AtomicBool,
    queue: LightLock<Option<Queue>>,
}

/// How far the commands for a target must have come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::osc) enum Until {
    /// The origin's buffers are done with.
    Local,
    /// The same, where the target will [drain](super::drain) its queues, though at the cost of another barrier.
    LocalOrCheap,
    Done,
}

/// Where the queue lies.
enum Home {
    /// It has this number in the target's arena.
    Arena(usize),
    /// The arena had no queue left, so the target sees nothing and the origin runs every command.
    Heap(#[expect(dead_code, reason = "it holds the memory")] Vec<u8>),
}

pub(super) struct Queue {
    memory: QueueMemory,
    home: Home,
    pub(super) area_len: usize,
    /// The commands that have not been retired, and the number of the first.
    pending: VecDeque<Pending>,
    first: u64,
    /// The number after the last command that has a result.
    needed: u64,
    /// The number after the last command that has been through a barrier.
    fenced: u64,
    /// The part of the area that is in use, as positions that do not wrap.
    area_start: usize,
    area_end: usize,
    /// What single copy would take for all commands that were ever posted, and for those known to be done.
    posted_cost: u64,
    done_cost: u64,
    /// Since when the target has let commands wait, and how long it has been seen to.
    silence: Option<(u64, u64)>,
    pub(super) loops: Vec<Loop>,
    scratch: Vec<u8>,
}

struct Pending {
    /// The queue's `area_end` and `posted_cost` after it.
    area_end: usize,
    cost: u64,
    answer: Answer,
}

/// The buffer and the offset that a command's result goes to.
pub(super) type Answer = Option<(Buffer, usize)>;

/// The queue to one target, in the hands of one thread.
pub(super) struct Origin<'a> {
    pub(super) neighbour: &'a Neighbour,
    pub(super) queue: &'a mut Queue,
    /// The target's id for single copy.
    pub(super) pid: u32,
}

impl Neighbour {
    pub(in crate::osc) fn new(arena: Arena, peer: Peer, is_oversubscribed: bool) -> Self {
        Self { arena: Arc::new(arena), peer, is_oversubscribed, is_busy: false.into(), queue: LightLock::new(None) }
    }

    #[inline(always)]
    pub(super) fn as_origin<R>(&self, pid: u32, body: impl FnOnce(&mut Origin) -> R) -> R {
        let mut held = self.queue.hold();
        let queue = held.get_or_insert_with(|| Queue::claim(&self.arena));
        let result = body(&mut Origin { neighbour: self, queue, pid });
        self.is_busy.store(!queue.pending.is_empty(), Release);
        result
    }

    /// Says whether commands are left for the target to run.
    #[inline]
    pub(in crate::osc) fn complete(&self, pid: u32, until: Until) -> io::Result<bool> {
        if !self.is_busy.load(Acquire) {
            return Ok(false);
        }
        self.as_origin(pid, |origin| {
            let end = if origin.may_leave_commands(until) { origin.queue.needed } else { origin.queue.end() };
            origin.retire(end).map(|()| !origin.queue.pending.is_empty())
        })
    }

    /// Whether some command has yet to fill a buffer of the origin's.
    pub(in crate::osc) fn needs_buffers(&self) -> bool {
        self.is_busy.load(Acquire) && self.queue.hold().as_ref().is_some_and(|queue| queue.needed > queue.first)
    }

    #[cold]
    fn ring(&self, number: usize) {
        let front = self.arena.front();
        front.bells.insert(number);
        front.attention.fetch_or(RUNG, Release);
    }

    #[cold]
    fn wake(&self) {
        with(|engine| {
            let router = &mut engine.pml().router;
            if router.connect(self.peer).is_ok() {
                router.wake(self.peer);
            }
        });
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        if let Some(Queue { home: Home::Arena(number), pending, .. }) = self.queue.get_mut()
            && pending.is_empty()
        {
            self.arena.front().claimed.remove(*number);
        }
    }
}

impl Queue {
    #[cold]
    fn claim(arena: &Arena) -> Self {
        let area_len = arena.area_len();
        // SAFETY: the neighbour keeps the arena, and the queue the vector, which has room to be aligned.
        let (memory, home) = unsafe {
            match arena.claim_queue() {
                Some(number) => (arena.queue(number), Home::Arena(number)),
                None => {
                    let mut bytes = vec![0u8; QueueMemory::size(area_len) + align_of::<Header>()];
                    let start = bytes.as_mut_ptr().add(bytes.as_ptr().align_offset(align_of::<Header>()));
                    (QueueMemory::new(start), Home::Heap(bytes))
                }
            }
        };
        // An earlier origin may have had the queue.
        let first = memory.header().runner.next.load(Acquire);
        let (pending, loops, scratch) = Default::default();
        let (area_start, area_end, posted_cost, done_cost, silence) = Default::default();
        Self {
            memory,
            home,
            area_len,
            pending,
            first,
            needed: first,
            fenced: first,
            area_start,
            area_end,
            posted_cost,
            done_cost,
            silence,
            loops,
            scratch,
        }
    }

    #[inline(always)]
    pub(super) fn end(&self) -> u64 {
        self.first + self.pending.len() as u64
    }

    #[inline(always)]
    fn is_over(&self, number: u64) -> bool {
        !self.memory.slot(number).is(number, State::Posted)
    }
}

impl Origin<'_> {
    /// Posts a command whose payload of `len` bytes is written by `fill`. `cost` is what single copy would take for it.
    #[inline(always)]
    pub(super) fn post(
        &mut self,
        mut command: Command,
        (len, cost): (usize, u64),
        answer: Answer,
        fill: impl FnOnce(*mut u8, &[Loop]),
    ) -> io::Result<()> {
        if self.queue.pending.len() == SLOTS {
            self.retire(self.queue.first + SLOTS as u64 / 2)?;
        }
        command.line = if len <= INLINE { IN_SLOT } else { self.reserve(len)? };
        let queue = &mut *self.queue;
        let (memory, number) = (queue.memory, queue.end());
        if !queue.pending.is_empty() {
            copy::prepare_to_write(memory.slot(number + 4));
        }
        fill(memory.payload(number, &command), &queue.loops);
        // SAFETY: the slot's last command has been retired.
        unsafe { memory.slot(number).command.get().write(command) };
        memory.slot(number).set(number, State::Posted);

        queue.posted_cost += cost;
        if answer.is_some() {
            queue.needed = number + 1;
        }
        queue.pending.push_back(Pending { area_end: queue.area_end, cost: queue.posted_cost, answer });
        if let Home::Arena(number) = queue.home
            && !memory.header().is_watched.load(Relaxed)
            && !self.neighbour.arena.front().bells.contains(number)
        {
            self.neighbour.ring(number);
        }
        Ok(())
    }

    /// The line at which `len` bytes of the area are now the caller's.
    fn reserve(&mut self, len: usize) -> io::Result<u16> {
        let len = len.next_multiple_of(LINE);
        loop {
            let Queue { area_start, area_end, area_len, pending, first, .. } = &mut *self.queue;
            if pending.is_empty() {
                // Starting again keeps to the pages and cache lines that have been used before.
                (*area_start, *area_end) = (0, 0);
            }
            let fits = *area_end % *area_len + len <= *area_len;
            let start = if fits { *area_end } else { area_end.next_multiple_of(*area_len) };
            if start + len - *area_start <= *area_len {
                *area_end = start + len;
                return Ok((start % *area_len / LINE) as u16);
            }
            let blocking = pending.partition_point(|command| start + len - command.area_end > *area_len);
            let end = *first + pending.len().min(blocking + 1) as u64;
            self.retire(end)?;
        }
    }

    fn may_leave_commands(&mut self, until: Until) -> bool {
        let (end, queue) = (self.queue.end(), &mut *self.queue);
        match until {
            _ if matches!(queue.home, Home::Heap(_)) => false,
            Until::LocalOrCheap if std::mem::replace(&mut queue.fenced, end) == end => false,
            Until::LocalOrCheap if self.neighbour.is_oversubscribed => {
                let is_over = |index: &usize| queue.is_over(queue.first + *index as u64);
                let last_over = (0..queue.pending.len()).rev().find(is_over);
                queue.posted_cost - last_over.map_or(queue.done_cost, |index| queue.pending[index].cost) > ROUND_COST
            }
            until => until != Until::Done,
        }
    }

    /// Sees to it that the commands before `end` are run, and collects their results.
    pub(super) fn retire(&mut self, end: u64) -> io::Result<()> {
        let mut outcome = Ok(());
        while self.queue.first < end {
            let number = self.queue.first;
            // Commands run in order, so one that has no answer need not be looked at.
            if number + 1 == end || self.queue.pending[0].answer.is_some() {
                if !self.queue.is_over(number) {
                    outcome = outcome.and(self.await_command(number));
                }
                self.queue.done_cost = self.queue.pending[0].cost;
            }
            let queue = &mut *self.queue;
            let Pending { area_end, answer, .. } = queue.pending.pop_front().expect("the command is pending");
            (queue.first, queue.area_start) = (number + 1, area_end);
            let slot = queue.memory.slot(number);
            if let Some((result, at)) = answer.filter(|_| slot.is(number, State::Done)) {
                // SAFETY: the command is done, and its payload holds the result after the loops.
                unsafe {
                    let command = *slot.command.get();
                    let data =
                        queue.memory.payload(number, &command).add(usize::from(command.loops) * size_of::<Loop>());
                    result.write(at, std::slice::from_raw_parts(data, command.len.into()));
                }
            }
        }
        outcome
    }

    /// How long it pays to wait for the target to do work that would take this process `cost`.
    fn patience(&self, cost: u64) -> u64 {
        match self.queue.home {
            Home::Heap(_) => 0,
            _ if self.neighbour.is_oversubscribed && cost <= ROUND_COST => 0,
            _ if self.neighbour.is_oversubscribed => cost.max(OVERSUBSCRIBED_PATIENCE),
            _ => cost.max(LEAST_PATIENCE),
        }
    }

    /// How long the target has been known to be silent, by a new look at the clock if that is less than `enough`.
    fn silent_for(&mut self, enough: u64) -> u64 {
        let Queue { silence, home: Home::Arena(number), .. } = &mut *self.queue else { return 0 };
        silence.take_if(|_| !self.neighbour.arena.front().bells.contains(*number));
        let Some((since, known)) = silence else { return 0 };
        if *known < enough {
            *known = clock::nanoseconds() - *since;
        }
        *known
    }

    /// Whether the target has let a command wait, and has not been in MPI since.
    #[inline(always)]
    pub(super) fn is_target_away(&mut self) -> bool {
        self.queue.silence.is_some() && self.silent_for(0) > 0
    }

    fn await_command(&mut self, number: u64) -> io::Result<()> {
        let patience = self.patience(self.queue.posted_cost - self.queue.done_cost);
        if self.silent_for(patience) >= patience
            && let Some(outcome) = self.take_back(number)
        {
            return outcome;
        }
        let start = clock::nanoseconds();
        let since = self.queue.silence.map_or(start, |(since, _)| since);
        let (mut now, mut has_woken) = (start, self.queue.silence.is_some());
        loop {
            let must_yield = self.neighbour.is_oversubscribed || now - start > patience + LONG_STALL;
            for _ in 0..if must_yield { 1 } else { SPINS_BETWEEN_CLOCKS } {
                // The target may be waiting for this process in the same way.
                if !serve() {
                    if must_yield { std::thread::yield_now() } else { std::hint::spin_loop() }
                }
                if self.queue.is_over(number) {
                    return Ok(());
                }
            }
            now = clock::nanoseconds();
            if now - start >= LEAST_PATIENCE && !std::mem::replace(&mut has_woken, true) {
                self.neighbour.wake();
            }
            if now - since >= patience
                && let Some(outcome) = self.take_back(number)
            {
                if patience > 0 {
                    self.note_silence(since, now - since);
                }
                return outcome;
            }
        }
    }

    /// The silence lasts until the target answers the bell.
    fn note_silence(&mut self, since: u64, known: u64) {
        if let (None, Home::Arena(number)) = (self.queue.silence.replace((since, known)), &self.queue.home) {
            self.neighbour.ring(*number);
        }
    }

    /// Runs the commands up to `last` by single copy, unless the target is running some.
    fn take_back(&mut self, last: u64) -> Option<io::Result<()>> {
        let Queue { memory, scratch, .. } = &mut *self.queue;
        let (running, mut outcome) = (memory.try_lock()?, Ok(()));
        for number in running.0.next.load(Relaxed)..=last {
            // SAFETY: this process has posted the command, and holds the locks that it needs.
            let ran = unsafe {
                let command = *memory.slot(number).command.get();
                let _guard = command.needs_guard().then(|| self.neighbour.arena.front().guard.hold());
                command.run(Side::Origin(self.pid), memory.payload(number, &command), scratch)
            };
            running.0.next.store(number + 1, Release);
            memory.slot(number).set(number, if ran.is_ok() { State::Done } else { State::Failed });
            outcome = outcome.and(ran);
        }
        Some(outcome)
    }
}
