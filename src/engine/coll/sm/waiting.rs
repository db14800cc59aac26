//! How a member waits for posts: it spins, then looks after each round of progress, and at last asks for an empty message.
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
use crate::wait::{self, Waiter};

/// How long a blocking call with a core of its own looks at the ring alone: a few microseconds.
const SPINS: u32 = 200;
/// The same for the other forms: about as long as a post takes to come from a far core.
const NONBLOCKING_SPINS: u32 = 40;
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
        let mut spins = match self.is_blocking {
            _ if self.is_oversubscribed => 0,
            true => SPINS,
            false => NONBLOCKING_SPINS,
        };
        while !self.stepper.have_posted(awaited) {
            if spins == 0 {
                return false;
            }
            if !crate::hooks::serve_windows() {
                std::hint::spin_loop();
            }
            spins -= 1;
        }
        true
    }

    /// [`Self::reserve`], unless that takes more than a brief wait.
    #[inline(always)]
    pub(super) fn try_reserve(&mut self, len: usize) -> Option<Span> {
        if let Some(mut readers) = self.readers(len) {
            self.spin(&mut readers).then(|| self.stepper.raise_floor(readers.step))?;
        }
        Some(self.room(len))
    }

    /// Where to write `len` bytes for the next step, once no one reads what was there before.
    #[inline]
    pub(super) async fn reserve(&mut self, len: usize) -> Result<Span> {
        if let Some(mut readers) = self.readers(len) {
            if !self.spin(&mut readers) {
                self.wait_longer(readers.clone()).await?;
            }
            self.stepper.raise_floor(readers.step);
        }
        Ok(self.room(len))
    }

    /// After a post, waits briefly for `members` to post the same step, and says whether they have.
    #[inline(always)]
    pub(super) fn try_wait(&mut self, members: Range<usize>) -> bool {
        let have_posted = self.spin(&mut Awaited { step: self.stepper.step(), members: members.clone() });
        self.wake_sleepers();
        if have_posted {
            self.note_posted(members);
        }
        have_posted
    }

    #[inline(always)]
    fn note_posted(&mut self, members: Range<usize>) {
        if members.len() == self.size() {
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

    #[inline(never)]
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
        self.look_after_rounds().await;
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

    /// A thread goes on with this until it is about to sleep.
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
            if Waiter::of(context).wait_on(id).is_none() {
                return if id.with(|channel| channel.waiting.has_sleepers()) { Poll::Ready(()) } else { Poll::Pending };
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
