//! The queue of messages that arrived before their receive.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{Envelope, SHALLOW, Shapes};

pub(crate) trait Enveloped {
    fn envelope(&self) -> Envelope;
}

pub(crate) struct Unexpected<T> {
    list: VecDeque<T>,
    /// The indexed messages, by age.
    old: BTreeMap<u64, T>,
    /// Each old message, under every pattern of `shapes` that accepts it.
    index: BTreeSet<(Envelope, u64)>,
    shapes: Shapes,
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
            next_age: 0,
        }
    }
}

impl<T: Enveloped> Unexpected<T> {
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
        match self.find(pattern)? {
            Place::List(position) => self.list.get(position),
            Place::Old(age) => self.old.get(&age),
        }
    }

    pub(crate) fn take(&mut self, pattern: Envelope) -> Option<T> {
        self.find(pattern).and_then(|place| self.remove(place))
    }

    /// Removes one message that `chosen` picks out, at the cost of a full scan.
    pub(crate) fn withdraw(&mut self, chosen: impl Fn(&T) -> bool) -> Option<T> {
        let old = || self.old.iter().find(|(_, message)| chosen(message)).map(|(age, _)| Place::Old(*age));
        let place = self.list.iter().position(&chosen).map(Place::List).or_else(old)?;
        self.remove(place)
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
        for message in self.list.drain(..) {
            self.index.extend(self.shapes.iter().map(|shape| (message.envelope().widened(shape), self.next_age)));
            self.old.insert(self.next_age, message);
            self.next_age += 1;
        }
        self.find_old(pattern)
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

    fn remove(&mut self, place: Place) -> Option<T> {
        match place {
            Place::List(0) => self.list.pop_front(),
            Place::List(position) => self.list.remove(position),
            Place::Old(age) => self.old.remove(&age).inspect(|message| {
                for shape in self.shapes.iter() {
                    self.index.remove(&(message.envelope().widened(shape), age));
                }
            }),
        }
    }
}
