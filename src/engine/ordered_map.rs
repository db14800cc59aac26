//! A map that keeps the order in which its keys were added. Look-up by key or by position, and removal from anywhere,
//! take at most logarithmic time on average. (`indexmap` shifts all later entries to remove one.)
//!
//! A small map is a plain list. A large one leaves a hole where an entry was removed, until half of it is holes.

use std::borrow::Borrow;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// The most entries that are searched one by one.
const SMALL: usize = if cfg!(test) { 3 } else { 16 };

#[derive(Clone, Debug)]
pub(crate) struct OrderedMap<K, V> {
    /// There are holes only while there is an index, and never at the end.
    slots: Vec<Option<(K, V)>>,
    index: Option<Box<Index<K>>>,
}

#[derive(Clone, Debug)]
struct Index<K> {
    slot_of: FxHashMap<K, usize>,
    /// A Fenwick tree: element `n - 1` counts the entries in the `width(n)` slots before slot `n`.
    counts: Vec<usize>,
}

fn width(node: usize) -> usize {
    1 << node.trailing_zeros()
}

impl<K: Hash + Eq> Index<K> {
    fn push(&mut self, key: K) {
        let node = self.counts.len() + 1;
        let children = (0..node.trailing_zeros()).map(|level| self.counts[node - (1 << level) - 1]);
        self.counts.push(1 + children.sum::<usize>());
        self.slot_of.insert(key, node - 1);
    }

    fn remove(&mut self, key: &K, slot: usize) {
        self.slot_of.remove(key);
        let mut node = slot + 1;
        while let Some(count) = self.counts.get_mut(node - 1) {
            *count -= 1;
            node += width(node);
        }
    }

    /// The slot of the entry that has `position` entries before it, or one past the last.
    fn slot_at(&self, mut position: usize) -> usize {
        let mut slot = 0;
        for level in (0..=self.counts.len().ilog2()).rev() {
            if let Some(count) = self.counts.get(slot + (1 << level) - 1).filter(|count| **count <= position) {
                (slot, position) = (slot + (1 << level), position - count);
            }
        }
        slot
    }
}

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self { slots: Vec::new(), index: None }
    }
}

impl<K: Hash + Eq + Clone, V> OrderedMap<K, V> {
    pub(crate) fn len(&self) -> usize {
        self.index.as_ref().map_or(self.slots.len(), |index| index.slot_of.len())
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &(K, V)> {
        self.slots.iter().flatten()
    }

    pub(crate) fn nth(&self, position: usize) -> Option<&(K, V)> {
        self.slots.get(self.index.as_ref().map_or(position, |index| index.slot_at(position)))?.as_ref()
    }

    pub(crate) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.slots[self.find(key)?].as_ref().map(|(_, value)| value)
    }

    /// A key that is already here keeps its position.
    pub(crate) fn insert(&mut self, key: K, value: V) {
        if let Some(slot) = self.find(&key) {
            self.slots[slot] = Some((key, value));
            return;
        }
        if let Some(index) = &mut self.index {
            index.push(key.clone());
        }
        self.slots.push(Some((key, value)));
        if self.index.is_none() && self.slots.len() > SMALL {
            self.rebuild();
        }
    }

    pub(crate) fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let slot = self.find(key)?;
        let Some(index) = &mut self.index else { return self.slots.remove(slot).map(|(_, value)| value) };
        let (key, value) = self.slots[slot].take()?;
        index.remove(&key, slot);
        while self.slots.pop_if(|last| last.is_none()).is_some() {}
        index.counts.truncate(self.slots.len());
        if self.len() <= self.slots.len() / 2 {
            self.rebuild();
        }
        Some(value)
    }

    fn find<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        match &self.index {
            Some(index) => index.slot_of.get(key).copied(),
            None => self.iter().position(|(other, _)| other.borrow() == key),
        }
    }

    fn rebuild(&mut self) {
        self.slots.retain(Option::is_some);
        self.index = (self.slots.len() > SMALL).then(|| {
            let mut index = Index { slot_of: FxHashMap::default(), counts: Vec::new() };
            index.slot_of.reserve(self.slots.len());
            self.iter().for_each(|(key, _)| index.push(key.clone()));
            Box::new(index)
        });
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    #[test]
    fn it_keeps_the_order_that_a_plain_list_does() {
        let (mut map, mut list) = (OrderedMap::default(), Vec::<(u64, u64)>::new());
        for step in 0..20_000u64 {
            let random = xxh3_64(&step.to_le_bytes());
            let key = random % 50;
            let found = list.iter().position(|(other, _)| *other == key);
            assert_eq!(map.get(&key), found.map(|at| &list[at].1));
            // It fills and empties in turn.
            if (random >> 32) % 4 < [3, 0, 2, 0][step as usize / 250 % 4] {
                map.insert(key, step);
                match found {
                    Some(at) => list[at].1 = step,
                    None => list.push((key, step)),
                }
            } else {
                assert_eq!(map.remove(&key), found.map(|at| list.remove(at).1));
            }
            assert!(map.len() == list.len() && map.iter().eq(&list) && map.slots.len() <= 2 * list.len());
            assert!((0..list.len() + 2).all(|position| map.nth(position) == list.get(position)));
        }
    }
}
