//! The queue of receives that wait for a message.

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Envelope, SHALLOW, Shapes, near_ends};

pub(crate) struct Posted<T> {
    list: VecDeque<(Envelope, T)>,
    index: BTreeMap<(Envelope, u64), T>,
    /// The age of every indexed receive, from the first cancellation that needs it until the index is empty.
    ages: FxHashMap<T, u64>,
    shapes: Shapes,
    next_age: u64,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        Self {
            list: VecDeque::new(),
            index: BTreeMap::new(),
            ages: FxHashMap::default(),
            shapes: Shapes::default(),
            next_age: 0,
        }
    }
}

impl<T: Copy + Eq + Hash> Posted<T> {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.list.len() + self.index.len()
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
        for (pattern, receive) in self.list.drain(..) {
            self.shapes.insert(pattern.shape());
            self.index.insert((pattern, self.next_age), receive);
            if !self.ages.is_empty() {
                self.ages.insert(receive, self.next_age);
            }
            self.next_age += 1;
        }
    }

    fn take_indexed(&mut self, message: Envelope) -> Option<T> {
        let firsts = self.shapes.iter().filter_map(|shape| self.index.range(message.widened(shape).all_ages()).next());
        let key = *firsts.map(|(key, _)| key).min_by_key(|(_, age)| *age)?;
        self.index.remove(&key).inspect(|receive| {
            if !self.ages.is_empty() {
                self.ages.remove(receive);
            }
        })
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
        self.ages.remove(&receive).is_some_and(|age| self.index.remove(&(pattern, age)).is_some())
    }
}
