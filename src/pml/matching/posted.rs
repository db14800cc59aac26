//! The queue of receives that wait for a message.

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Envelope, SHALLOW, Shapes, near_ends};

pub(crate) struct Posted<T> {
    list: VecDeque<(Envelope, T)>,
    index: BTreeMap<(Envelope, u64), T>,
    /// The age of every live receive in the index, from the first cancellation that needs it until the index is empty.
    ages: FxHashMap<T, u64>,
    /// How many entries of the index are cancelled, and so not in `ages`. They are swept once they are half of it.
    cancelled: usize,
    shapes: Shapes,
    next_age: u64,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        Self {
            list: VecDeque::new(),
            index: BTreeMap::new(),
            ages: FxHashMap::default(),
            cancelled: 0,
            shapes: Shapes::default(),
            next_age: 0,
        }
    }
}

impl<T: Copy + Eq + Hash> Posted<T> {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.list.len() + self.index.len() - self.cancelled
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, pattern: Envelope, receive: T) {
        self.list.push_back((pattern, receive));
    }

    /// The oldest receive of all, if it accepts `message` and is quick to find.
    #[inline(always)]
    pub(crate) fn first_if_accepts(&self, message: &Envelope) -> Option<T> {
        self.list.front().filter(|(pattern, _)| pattern.accepts(message) && self.index.is_empty()).map(|first| first.1)
    }

    /// Removes the receive that `first_if_accepts` found, and says whether there are more.
    #[inline(always)]
    pub(crate) fn drop_first(&mut self) -> bool {
        self.list.pop_front();
        !self.list.is_empty()
    }

    /// Removes the oldest receive that accepts `message`.
    pub(crate) fn take(&mut self, message: Envelope) -> Option<T> {
        if let Some(receive) = self.take_indexed(message) {
            return Some(receive);
        }
        if let Some(position) = self.list.iter().take(SHALLOW).position(|(pattern, _)| pattern.accepts(&message)) {
            return self.list.remove(position).map(|(_, receive)| receive);
        }
        if self.list.len() <= SHALLOW {
            return None;
        }
        self.index_list();
        self.take_indexed(message)
    }

    fn index_list(&mut self) {
        if self.index.is_empty() {
            self.shapes = Shapes::default();
        }
        let entries = self.list.drain(..).map(|(pattern, receive)| {
            self.shapes.insert(pattern.shape());
            self.next_age += 1;
            if !self.ages.is_empty() {
                self.ages.insert(receive, self.next_age);
            }
            ((pattern, self.next_age), receive)
        });
        // Collecting builds the tree in one pass, where extending searches it for each entry.
        if self.index.is_empty() {
            self.index = entries.collect();
        } else {
            self.index.extend(entries);
        }
    }

    fn take_indexed(&mut self, message: Envelope) -> Option<T> {
        loop {
            let first = |shape| self.index.range(message.widened(shape).all_ages()).next();
            let (&key, &receive) = self.shapes.iter().filter_map(first).min_by_key(|((_, age), _)| *age)?;
            self.index.remove(&key);
            if self.ages.is_empty() {
                return Some(receive);
            }
            if self.ages.get(&receive) == Some(&key.1) {
                self.ages.remove(&receive);
                self.sweep();
                return Some(receive);
            }
            self.cancelled -= 1;
        }
    }

    fn sweep(&mut self) {
        if self.cancelled > self.ages.len() {
            self.index.retain(|(_, age), receive| self.ages.get(receive) == Some(age));
            self.cancelled = 0;
        }
    }

    /// Removes a receive that was pushed with `pattern`, and says whether it was still here.
    pub(crate) fn withdraw(&mut self, pattern: Envelope, receive: T) -> bool {
        if let Some(position) = near_ends(self.list.len()).find(|&position| self.list[position].1 == receive) {
            return self.list.remove(position).is_some();
        }
        self.index_list();
        if self.ages.is_empty() {
            self.ages.extend(self.index.iter().map(|((_, age), receive)| (*receive, *age)));
        }
        let age = self.ages.remove(&receive);
        debug_assert!(age.is_none_or(|age| self.index.contains_key(&(pattern, age))));
        let was_here = age.is_some();
        self.cancelled += usize::from(was_here);
        self.sweep();
        was_here
    }
}
