//! How a member waits for posts: it spins or yields, then looks after each round of progress, and at last asks for an empty message.
//! From then on it is an ordinary receive, which costs nothing, lets the process sleep, and ends at a revocation.

use std::future::poll_fn;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use ferrule_pml::CHANNELS;
use ferrule_sys::steps::Awaited;

use super::Ring;
use crate::Result;
use crate::channel::Channel;
use crate::coll::scratch::Span;
use crate::p2p::finish_all;
use crate::wait::{self, Subject};

/// How long a blocking call with a core of its own looks at the ring alone: a few microseconds.
const SPINS: u32 = 200;
/// The same for the other forms: about as long as a post takes to come from a far core.
const NONBLOCKING_SPINS: u32 = 40;
/// How often any form gives its core away instead, if there are more ranks than cores: enough for all to have a turn.
const YIELDS: u32 = 2;
/// For how many rounds of progress a task goes on looking.
const ROUNDS: u32 = 256;
/// The same with more ranks than cores, where each round gives the core away.
const OVERSUBSCRIBED_ROUNDS: u32 = 32;

/// Counts the waits of a channel's tasks. Only the latest looks at its ring in each round.
#[repr(align(128))]
struct Waits(AtomicU64);

static WAITS: [Waits; CHANNELS] = [const { Waits(AtomicU64::new(0)) }; CHANNELS];

impl Ring {
    /// Waits briefly, and says whether all have posted.
    #[inline(always)]
    fn spin(&self, awaited: &mut Awaited) -> bool {
        let mut spins = 0;
        while !self.stepper.have_posted(awaited) {
            if self.is_oversubscribed || spins == if self.is_blocking { SPINS } else { NONBLOCKING_SPINS } {
                return false;
            }
            if !crate::hooks::serve_windows() {
                std::hint::spin_loop();
            }
            spins += 1;
        }
        true
    }

    /// Follows a [`Self::spin`] that has failed, as far as that needs no future. Says whether all have posted.
    #[inline(never)]
    fn keep_looking(&mut self, step: u64, members: Range<usize>) -> bool {
        let mut awaited = Awaited { step, members };
        self.team.channel().note_presence();
        // Every page that a process touches after a switch costs it a miss, so these turns do nothing else.
        let mut turns = (0..YIELDS).take_while(|_| self.is_oversubscribed && wait::yield_core());
        turns.any(|_| self.stepper.have_posted(&mut awaited)) || self.is_blocking && self.wait_awake(awaited)
    }

    /// A blocking call goes on looking, and makes progress in between, until its thread is about to sleep. Says whether all
    /// have posted.
    #[inline(never)]
    fn wait_awake(&mut self, awaited: Awaited) -> bool {
        let id = self.team.channel();
        let mut wait = Wait { ring: self, awaited, is_registered: false, is_over: false };
        let mut is_over = || wait.look() || id.with(|channel| channel.waiting.has_sleepers());
        wait::drive_for(Subject::Any, || is_over().then_some(()).ok_or(id.into()));
        // The caller goes on with the wait, so it is not abandoned.
        std::mem::replace(&mut wait.is_over, true)
    }

    #[inline(never)]
    fn try_wait_for_readers(&mut self, mut readers: Awaited) -> bool {
        let have_posted = self.spin(&mut readers) || self.keep_looking(readers.step, readers.members);
        if have_posted {
            self.stepper.raise_floor(readers.step);
        }
        have_posted
    }

    /// [`Self::reserve`], unless that takes a future.
    #[inline(always)]
    pub(super) fn try_reserve(&mut self, len: usize) -> Option<Span> {
        if let Some(readers) = self.readers(len)
            && !self.try_wait_for_readers(readers)
        {
            return None;
        }
        Some(self.room(len))
    }

    /// Follows a [`Self::try_reserve`] that has failed, and lets the next succeed.
    pub(super) async fn wait_for_room(&mut self, len: usize) -> Result<()> {
        let Some(readers) = self.readers(len) else { return Ok(()) };
        self.wait_longer(readers.clone()).await.map(|()| self.stepper.raise_floor(readers.step))
    }

    /// Where to write `len` bytes for the next step, once no one reads what was there before.
    #[inline]
    pub(super) async fn reserve(&mut self, len: usize) -> Result<Span> {
        match self.try_reserve(len) {
            Some(room) => Ok(room),
            None => self.wait_for_room(len).await.map(|()| self.room(len)),
        }
    }

    /// After a post, waits for `members` to post the same step, unless that takes a future. Says whether they have.
    #[inline(always)]
    pub(super) fn try_wait(&mut self, members: Range<usize>) -> bool {
        let mut awaited = Awaited { step: self.stepper.step(), members: members.clone() };
        let have_posted = self.spin(&mut awaited);
        self.wake_sleepers();
        if !have_posted && !self.keep_looking(awaited.step, awaited.members) {
            return false;
        }
        self.note_posted(members);
        true
    }

    #[inline(always)]
    fn note_posted(&mut self, members: Range<usize>) {
        if members.len() + usize::from(!members.contains(&self.rank())) == self.size() {
            self.stepper.raise_floor(self.stepper.step());
        }
    }

    #[inline]
    pub(super) async fn wait(&mut self, members: Range<usize>) -> Result<()> {
        if self.try_wait(members.clone()) { Ok(()) } else { self.wait_on(members).await }
    }

    /// Follows a [`Self::try_wait`] that has failed.
    pub(super) async fn wait_on(&mut self, members: Range<usize>) -> Result<()> {
        self.wait_longer(Awaited { step: self.stepper.step(), members: members.clone() }).await?;
        self.note_posted(members);
        Ok(())
    }

    /// A whole step, in which this member writes nothing.
    pub(super) async fn empty_step(&mut self, signature: u64, awaited: Range<usize>) -> Result<()> {
        self.reserve(0).await?;
        self.post(signature);
        self.wait(awaited).await
    }

    async fn wait_longer(&mut self, awaited: Awaited) -> Result<()> {
        let is_blocking = self.is_blocking;
        let wait = Wait { ring: self, awaited, is_registered: false, is_over: false };
        // A wait loop of its own starts again with spinning, whereas that of the whole call would see no progress.
        if is_blocking { wait::block_on(wait.run()) } else { wait.run().await }
    }

    #[inline(always)]
    pub(super) fn wake_sleepers(&mut self) {
        if self.stepper.has_sleepers() {
            self.send_wakeups();
        }
    }

    #[cold]
    fn send_wakeups(&mut self) {
        self.stepper.wake(|sleeper| {
            let mut wakeup = self.team.send_wakeup(sleeper);
            // It can fail only by a revocation, which wakes the sleeper too.
            if wakeup.outcome().is_none() {
                self.wakeups.push(wakeup);
            }
        });
    }

    /// A call is not over while others depend on this process's progress.
    pub(super) async fn flush(&mut self) -> Result<()> {
        finish_all(std::mem::take(&mut self.wakeups)).await
    }
}

struct Wait<'a> {
    ring: &'a mut Ring,
    awaited: Awaited,
    is_registered: bool,
    is_over: bool,
}

impl Wait<'_> {
    fn look(&mut self) -> bool {
        self.is_over = self.ring.stepper.have_posted(&mut self.awaited);
        self.is_over
    }

    async fn run(mut self) -> Result<()> {
        if !self.ring.is_blocking {
            self.look_after_rounds().await;
        }
        while !self.look() {
            self.ring.stepper.register(&self.awaited);
            self.is_registered = true;
            if !self.look() {
                self.ring.team.receive_wakeup().await?;
                self.unregister();
            } else if self.unregister() {
                self.ring.team.receive_wakeup().await?;
            }
        }
        Ok(())
    }

    async fn look_after_rounds(&mut self) {
        let id = self.ring.team.channel();
        let (waits, mut number) = (&WAITS[id.index()].0, None);
        let mut rounds = 0..if self.ring.is_oversubscribed { OVERSUBSCRIBED_ROUNDS } else { ROUNDS };
        poll_fn(|context| {
            if self.look() {
                // A task that goes on to another step must not pass for idle.
                number.inspect(|_| id.with(Channel::notify_waiters));
                return Poll::Ready(());
            }
            let number = *number.get_or_insert_with(|| waits.fetch_add(1, Relaxed) + 1);
            if number != waits.load(Relaxed) || rounds.next().is_none() {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    fn unregister(&mut self) -> bool {
        std::mem::take(&mut self.is_registered) && self.ring.stepper.unregister()
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.unregister();
        if !self.is_over && self.awaited.step == self.ring.stepper.step() {
            self.ring.abandon_step();
        }
    }
}
