//! Who is to be woken by what. The caller names its tasks by numbers, and takes those that are due after each round.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Context, OperationId, Pml, State};

/// A number for whoever waits. It is not 0.
pub type Watcher = u32;

/// Something to wait for besides the end of an operation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    /// A message in this context that no receive has taken.
    Message(Context),
    /// An event of the caller's own, which it tells apart by a context and a number.
    Event(Context, u64),
}

#[derive(Default)]
pub(crate) struct Wakeups {
    woken: Vec<Watcher>,
    by_topic: FxHashMap<Topic, SmallVec<[Watcher; 4]>>,
    /// An operation holds its first watcher itself.
    by_operation: FxHashMap<OperationId, Vec<Watcher>>,
}

impl Wakeups {
    #[inline(always)]
    pub(crate) fn has_topics(&self) -> bool {
        !self.by_topic.is_empty()
    }

    #[inline(always)]
    pub(crate) fn announce(&mut self, topic: Topic) {
        if self.has_topics() {
            self.woken.extend(self.by_topic.remove(&topic).into_iter().flatten());
        }
    }

    /// In an order that a replay repeats.
    pub(crate) fn announce_all(&mut self) {
        let first = self.woken.len();
        self.woken.extend(self.by_topic.drain().flat_map(|(_, watchers)| watchers));
        self.woken[first..].sort_unstable();
    }
}

impl State {
    /// For an operation that has a watcher, and has just ended.
    pub(crate) fn wake_watchers(&mut self, id: OperationId) {
        let first = std::mem::take(&mut self.operation(id).watcher);
        self.wakeups.woken.push(first);
        if !self.wakeups.by_operation.is_empty() {
            self.wakeups.woken.extend(self.wakeups.by_operation.remove(&id).into_iter().flatten());
        }
    }
}

impl Pml {
    /// Wakes `watcher` when the operation ends, which it has not yet.
    #[inline]
    pub fn watch(&mut self, id: OperationId, watcher: Watcher) {
        let first = &mut self.state.operation(id).watcher;
        if [0, watcher].contains(first) {
            *first = watcher;
        } else {
            self.state.wakeups.by_operation.entry(id).or_default().push(watcher);
        }
    }

    /// Wakes `watcher` once: when the topic is next announced, or any peer or context is next given up.
    pub fn watch_topic(&mut self, topic: Topic, watcher: Watcher) {
        let watchers = self.state.wakeups.by_topic.entry(topic).or_default();
        if watchers.last() != Some(&watcher) {
            watchers.push(watcher);
        }
    }

    /// For a topic whose only watcher has no more use for it.
    #[inline]
    pub fn forget_topic(&mut self, topic: Topic) {
        if self.state.wakeups.has_topics() {
            self.state.wakeups.by_topic.remove(&topic);
        }
    }

    /// Also makes waiting threads look again.
    pub fn announce(&mut self, topic: Topic) {
        self.state.wakeups.announce(topic);
        self.notify_waiters();
    }

    #[inline(always)]
    pub fn has_woken(&self) -> bool {
        !self.state.wakeups.woken.is_empty()
    }

    #[inline]
    pub fn take_woken(&mut self) -> impl Iterator<Item = Watcher> {
        self.state.wakeups.woken.drain(..)
    }
}
