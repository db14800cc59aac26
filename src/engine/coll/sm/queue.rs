//! A communicator's collectives use its ring one at a time, in the order of their calls. The one whose *turn* it is has the
//! communicator's [`Member`], and hands that to the next, so they go on if the communicator is freed.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrule_pml::{Context, Topic};
use ferrule_rte::Policy;
use ferrule_sys::lock::BiasedLock;

use super::Member;
use crate::channel::{Channel, ChannelId};
use crate::coll::Family;
use crate::comm::{Comm, Subcontext};
use crate::handle::CommHandle;
use crate::{Result, wait};

/// Under the other policies members would wait for one that has died, or a replay would miss what they wrote.
pub(in crate::coll) fn is_possible_on(comm: &Comm) -> bool {
    let is_pooled = || crate::comm::is_pooled(comm.context(Subcontext::Collective));
    (if comm.local.is_some() { is_pooled() } else { comm.targets.size() > 1 }) && Policy::current() == Policy::Abort
}

/// What a communicator has of all this.
#[derive(Default)]
pub(in crate::coll) struct State {
    /// It is here while no collective is under way.
    idle: Option<Box<Baton>>,
    /// Made for the first collective.
    queue: Option<Arc<Queue>>,
    is_in_blocking_call: bool,
}

struct Baton {
    member: Member,
    queue: Arc<Queue>,
}

/// The collectives that wait for their turns. It changes only inside the communicator's channel.
struct Queue {
    comm: CommHandle,
    context: Context,
    /// The last number that was given out, and the last whose turn has come.
    issued: AtomicU64,
    called: AtomicU64,
    /// On its way to that one.
    baton: Mutex<Option<Box<Baton>>>,
}

impl Queue {
    fn baton(&self) -> MutexGuard<'_, Option<Box<Baton>>> {
        self.baton.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It passes on when this is dropped, which must be outside the locks.
pub(in crate::coll) struct Turn {
    baton: Option<Box<Baton>>,
    is_blocking: bool,
}

impl Turn {
    /// Counts a collective and returns its tag too, if the communicator has a whole ring that nothing uses. A revocation
    /// or a fork takes that away.
    #[inline(always)]
    pub(in crate::coll) fn take_idle(comm: &Comm, family: Family, is_blocking: bool) -> Option<(Self, i32)> {
        comm.lock().with(
            #[inline(always)]
            |channel| {
                let state = comm.state(channel);
                state.sm.idle.as_mut()?.member.whole_ring()?;
                state.sm.is_in_blocking_call = is_blocking;
                Some((Self { baton: state.sm.idle.take(), is_blocking }, family.next_tag(&mut state.started)))
            },
        )
    }

    /// Whether an earlier collective has the turn.
    pub(in crate::coll) fn is_taken(comm: &Comm) -> bool {
        comm.lock().with(|channel| matches!(comm.state(channel).sm, State { idle: None, queue: Some(_), .. }))
    }

    /// Like dropping it, but quick if no collective waits. `lock` is the communicator's.
    #[inline(always)]
    pub(in crate::coll) fn end(mut self, handle: CommHandle, lock: &'static BiasedLock<Channel>) {
        self.known_ring().end_call();
        lock.with(
            #[inline(always)]
            |channel| {
                if let Some(comm) = handle.find()
                    && comm.is_open()
                    && let Some(baton) = &self.baton
                    && !baton.is_awaited()
                {
                    let state = &mut comm.state(channel).sm;
                    state.is_in_blocking_call &= !self.is_blocking;
                    // There is only one baton, so the place was empty.
                    std::mem::forget(std::mem::replace(&mut state.idle, self.baton.take()));
                }
            },
        );
        if self.baton.is_none() {
            std::mem::forget(self);
        }
    }

    pub(in crate::coll) fn channel(&self) -> ChannelId {
        ChannelId::of(self.baton.as_ref().expect("a turn has the baton until it ends").queue.context)
    }
}

impl Deref for Turn {
    type Target = Member;

    #[inline(always)]
    fn deref(&self) -> &Member {
        &self.baton.as_ref().expect("a turn has the baton until it ends").member
    }
}

impl DerefMut for Turn {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Member {
        &mut self.baton.as_mut().expect("a turn has the baton until it ends").member
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(baton) = &mut self.baton else { return };
        baton.member.end_call();
        let Queue { comm, context, .. } = *baton.queue;
        ChannelId::of(context).with(
            #[inline(always)]
            |channel| {
                let awaited = self.baton.take_if(|baton| baton.is_awaited());
                if let Some(comm) = comm.find().filter(|comm| comm.is_open()) {
                    let state = &mut comm.state(channel).sm;
                    state.is_in_blocking_call &= !self.is_blocking;
                    std::mem::swap(&mut state.idle, &mut self.baton);
                }
                if let Some(baton) = awaited {
                    channel.pml().announce(baton.hand_on());
                }
            },
        );
    }
}

impl Baton {
    #[inline(always)]
    fn is_awaited(&self) -> bool {
        self.queue.issued.load(Relaxed) != self.queue.called.load(Relaxed)
    }

    #[inline(never)]
    fn hand_on(self: Box<Self>) -> Topic {
        let queue = Arc::clone(&self.queue);
        *queue.baton() = Some(self);
        Topic::Event(queue.context, queue.called.fetch_add(1, Relaxed) + 1)
    }
}

/// A collective's right to a turn.
pub(in crate::coll) enum Ticket {
    Due(Turn),
    Queued(Queued),
}

pub(in crate::coll) struct Queued {
    /// `None` once it has had its turn.
    queue: Option<Arc<Queue>>,
    number: u64,
    is_blocking: bool,
}

impl Ticket {
    /// For the next collective. `None` if the communicator can have no ring.
    pub(in crate::coll) fn take(handle: CommHandle, is_blocking: bool) -> Result<Option<Self>> {
        let comm = handle.get()?;
        if !is_possible_on(comm) {
            return Ok(None);
        }
        comm.channel().with(|channel| {
            let state = &mut comm.state(channel).sm;
            if !comm.is_open() {
                return Ok(None);
            }
            let is_nested = is_blocking && std::mem::replace(&mut state.is_in_blocking_call, true);
            require!(!is_nested, Other, "comm is in use by another blocking collective in this process");
            let queue = state.queue.get_or_insert_with(|| {
                let (context, (issued, called, baton)) = (comm.context(Subcontext::Collective), Default::default());
                let queue = Arc::new(Queue { comm: handle, context, issued, called, baton });
                state.idle = Some(Box::new(Baton { member: Member::default(), queue: Arc::clone(&queue) }));
                queue
            });
            Ok(Some(match state.idle.take() {
                None => {
                    let number = queue.issued.fetch_add(1, Relaxed) + 1;
                    Self::Queued(Queued { queue: Some(Arc::clone(queue)), number, is_blocking })
                }
                baton => Self::Due(Turn { baton, is_blocking }),
            }))
        })
    }

    pub(in crate::coll) async fn turn(self) -> Turn {
        match self {
            Self::Due(turn) => turn,
            Self::Queued(queued) => queued.turn().await,
        }
    }
}

impl Queued {
    async fn turn(mut self) -> Turn {
        let (queue, number) = (self.queue.as_ref().expect("it has one turn"), self.number);
        let take = |_: &mut _| (queue.called.load(Relaxed) == number).then(|| queue.baton().take());
        let baton = wait::when(ChannelId::of(queue.context), Topic::Event(queue.context, number), take).await;
        self.queue = None;
        Turn { baton, is_blocking: self.is_blocking }
    }
}

/// An exception has ended the wait. The collectives behind this one must still get their turns.
impl Drop for Queued {
    fn drop(&mut self) {
        let Some(queue) = self.queue.take() else { return };
        let (channel, queued) = (ChannelId::of(queue.context), Self { queue: Some(queue), ..*self });
        wait::start_unwatched_service(channel, async move {
            queued.turn().await;
            Ok(())
        });
    }
}
