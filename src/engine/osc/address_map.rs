//! A map from addresses that can find the last key at or before an address, in a time that does not grow with its size.
//!
//! It is a trie with 64 branches, whose nodes are bit masks in a hash table.

use rustc_hash::FxHashMap;

const BITS: u32 = u64::BITS.ilog2();
const LEVELS: u32 = usize::BITS.div_ceil(BITS);

#[derive(Default)]
pub(super) struct AddressMap {
    values: FxHashMap<usize, usize>,
    /// The branches in use below each [`node`] that has any.
    branches: FxHashMap<usize, u64>,
}

/// The name of the node above an address, counting levels from the bottom, and the bit of the branch that leads there.
fn node(address: usize, level: u32) -> (usize, u64) {
    let path = address >> (level * BITS);
    (path >> BITS << BITS | level as usize, 1 << (path % (1 << BITS)))
}

impl AddressMap {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, usize)> {
        self.values.iter().map(|(address, value)| (*address, *value))
    }

    pub(super) fn insert(&mut self, address: usize, value: usize) {
        self.values.insert(address, value);
        for (name, bit) in (0..LEVELS).map(|level| node(address, level)) {
            let branches = self.branches.entry(name).or_default();
            if std::mem::replace(branches, *branches | bit) != 0 {
                break;
            }
        }
    }

    /// Says whether it was there.
    pub(super) fn remove(&mut self, address: usize) -> bool {
        let was_there = self.values.remove(&address).is_some();
        for (name, bit) in (0..LEVELS).filter(|_| was_there).map(|level| node(address, level)) {
            let branches = self.branches.get_mut(&name).expect("a key has all the nodes above it");
            *branches &= !bit;
            if *branches != 0 {
                break;
            }
            self.branches.remove(&name);
        }
        was_there
    }

    /// The last key at or before `address`, with its value.
    pub(super) fn last_from(&self, address: usize) -> Option<(usize, usize)> {
        let (top, earlier) = (0..LEVELS).find_map(|level| {
            let (name, bit) = node(address, level);
            let wanted = if level == 0 { bit | (bit - 1) } else { bit - 1 };
            Some((level, self.branches.get(&name)? & wanted)).filter(|(_, earlier)| *earlier != 0)
        })?;
        let mut key = (address >> (top * BITS) >> BITS << BITS | earlier.ilog2() as usize) << (top * BITS);
        for level in (0..top).rev() {
            key |= (self.branches[&node(key, level).0].ilog2() as usize) << (level * BITS);
        }
        Some((key, self.values[&key]))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    #[test]
    fn it_finds_what_an_ordered_map_finds() {
        let (mut map, mut model) = (AddressMap::default(), BTreeMap::new());
        for step in 0..50_000_usize {
            // Keys lie close together at every scale, and at both ends of memory.
            let random = xxh3_64(&step.to_le_bytes()) as usize;
            let address = (random % 8).rotate_left((random >> 8) as u32 % 64) ^ ((random >> 16) % 2).wrapping_neg();
            assert_eq!(map.last_from(address), model.range(..=address).next_back().map(|(key, value)| (*key, *value)));
            if (random >> 32) % 8 < [5, 0][step / 2500 % 2] {
                map.insert(address, step);
                model.insert(address, step);
            } else {
                assert_eq!(map.remove(address), model.remove(&address).is_some());
            }
        }
        assert!(model.into_keys().all(|address| map.remove(address)) && map.branches.is_empty());
    }
}
