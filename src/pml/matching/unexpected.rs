//! The queue of messages that arrived before their receive.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::{Envelope, SHALLOW, Shapes, near_ends};

pub(crate) trait Enveloped {
    fn envelope(&self) -> Envelope;
}

pub(crate) trait Cancellable {
    /// What a cancellation calls the message, unless its sender cannot cancel it.
    fn cancel_key(&self) -> Option<u64>;
}

pub(crate) struct Unexpected<T> {
    list: VecDeque<T>,
    /// The indexed messages, by age.
    old: BTreeMap<u64, T>,
    /// Each old message, under every pattern of `shapes` that accepts it.
    index: BTreeSet<(Envelope, u64)>,
    shapes: Shapes,
    /// The ages of the old messages below `keyed_below`, by their cancel keys. Only cancellations add to it.
    ages: FxHashMap<u64, u64>,
    keyed_below: u64,
    next_age: u64,
}

enum Place {
    List(usize),
    Old(u64),
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        Self {
            list: VecDeque::new(),
            old: BTreeMap::new(),
            index: BTreeSet::new(),
            shapes: Shapes::default(),
            ages: FxHashMap::default(),
            keyed_below: 0,
            next_age: 0,
        }
    }
}

impl<T: Enveloped + Cancellable> Unexpected<T> {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.list.len() + self.old.len()
    }

    /// Oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.old.values().chain(&self.list)
    }

    pub(crate) fn push(&mut self, message: T) {
        self.list.push_back(message);
    }

    /// The oldest message that `pattern` accepts.
    pub(crate) fn peek(&mut self, pattern: Envelope) -> Option<&T> {
        self.find(pattern).and_then(|place| self.get(place))
    }

    pub(crate) fn take(&mut self, pattern: Envelope) -> Option<T> {
        self.find(pattern).and_then(|place| self.remove(place))
    }

    pub(crate) fn peek_by_key(&mut self, key: u64) -> Option<&T> {
        self.find_by_key(key).and_then(|place| self.get(place))
    }

    pub(crate) fn take_by_key(&mut self, key: u64) -> Option<T> {
        self.find_by_key(key).and_then(|place| self.remove(place))
    }

    /// Removes all the messages that `chosen` picks out, oldest first, in one scan.
    pub(crate) fn take_all(&mut self, chosen: impl Fn(&T) -> bool) -> Vec<T> {
        let ages: Vec<_> = self.old.iter().filter(|(_, message)| chosen(message)).map(|(age, _)| *age).collect();
        let mut taken: Vec<_> = ages.into_iter().filter_map(|age| self.remove(Place::Old(age))).collect();
        for message in std::mem::take(&mut self.list) {
            if chosen(&message) { taken.push(message) } else { self.list.push_back(message) }
        }
        taken
    }

    fn find_by_key(&mut self, key: u64) -> Option<Place> {
        if let Some(position) = near_ends(self.list.len()).find(|&at| self.list[at].cancel_key() == Some(key)) {
            return Some(Place::List(position));
        }
        if self.list.len() > 2 * SHALLOW {
            self.index_list();
        }
        let unkeyed = self.old.range(std::mem::replace(&mut self.keyed_below, self.next_age)..);
        self.ages.extend(unkeyed.filter_map(|(age, message)| Some((message.cancel_key()?, *age))));
        self.ages.get(&key).copied().map(Place::Old)
    }

    fn find(&mut self, pattern: Envelope) -> Option<Place> {
        if let Some(place) = self.find_old(pattern) {
            return Some(place);
        }
        if let Some(position) = self.list.iter().take(SHALLOW).position(|message| pattern.accepts(&message.envelope()))
        {
            return Some(Place::List(position));
        }
        if self.list.len() <= SHALLOW {
            return None;
        }
        self.index_list();
        self.find_old(pattern)
    }

    fn index_list(&mut self) {
        for message in self.list.drain(..) {
            self.index.extend(self.shapes.iter().map(|shape| (message.envelope().widened(shape), self.next_age)));
            self.old.insert(self.next_age, message);
            self.next_age += 1;
        }
    }

    fn find_old(&mut self, pattern: Envelope) -> Option<Place> {
        if self.old.is_empty() {
            self.shapes = Shapes::default();
            return None;
        }
        let shape = pattern.shape();
        if self.shapes.insert(shape) {
            self.index.extend(self.old.iter().map(|(age, message)| (message.envelope().widened(shape), *age)));
        }
        self.index.range(pattern.all_ages()).next().map(|(_, age)| Place::Old(*age))
    }

    fn get(&self, place: Place) -> Option<&T> {
        match place {
            Place::List(position) => self.list.get(position),
            Place::Old(age) => self.old.get(&age),
        }
    }

    fn remove(&mut self, place: Place) -> Option<T> {
        match place {
            Place::List(0) => self.list.pop_front(),
            Place::List(position) => self.list.remove(position),
            Place::Old(age) => self.old.remove(&age).inspect(|message| {
                for shape in self.shapes.iter() {
                    self.index.remove(&(message.envelope().widened(shape), age));
                }
                if let Some(key) = message.cancel_key().filter(|_| age < self.keyed_below) {
                    self.ages.remove(&key);
                }
            }),
        }
    }
}
