//! A table of objects named by 32-bit keys, such that a garbage, freed or reused key finds nothing.
//!
//! A key is a set top bit, four bits of kind and a 27-bit serial number. The serial's low bits choose the slot, as many
//! as the table's size needs; all the rest count the slot's generations.

use std::mem::MaybeUninit;

pub const SERIAL_BITS: u32 = 27;
const TOP_BIT: u32 = 1 << 31;

/// The kind that `key` was issued under, unless no table could have issued it.
#[inline(always)]
pub const fn kind_of(key: u32) -> Option<u8> {
    if key & TOP_BIT == 0 { None } else { Some((key >> SERIAL_BITS) as u8 & 0xf) }
}

/// The bits that all keys of a kind share.
pub const fn prefix_of(kind: u8) -> u32 {
    TOP_BIT | (kind as u32) << SERIAL_BITS
}

struct Slot<T> {
    /// The key of the value. In a vacant slot it is the complement of the next key to issue, whose low bits no key that
    /// leads here can have. So one comparison decides a look-up.
    key: u32,
    value: MaybeUninit<T>,
}

impl<T> Slot<T> {
    fn vacant(next_key: u32) -> Self {
        Self { key: !next_key, value: MaybeUninit::uninit() }
    }
}

pub struct Table<T> {
    /// Never empty, and a power of two long.
    slots: Vec<Slot<T>>,
    vacant: Vec<u32>,
    prefix: u32,
    serial_mask: u32,
}

impl<T> Table<T> {
    /// `kind` is below 16, and differs between tables whose keys must not be taken for each other.
    pub fn new(kind: u8) -> Self {
        Self::with_prefix(prefix_of(kind), SERIAL_BITS)
    }

    /// For tables that share a kind. Their keys have fewer bits of serial number, below prefixes that differ.
    pub fn with_prefix(prefix: u32, serial_bits: u32) -> Self {
        const FIRST_SIZE: u32 = 4;
        let slots = (0..FIRST_SIZE).map(|index| Slot::vacant(prefix | index)).collect();
        Self { slots, vacant: (0..FIRST_SIZE).rev().collect(), prefix, serial_mask: (1 << serial_bits) - 1 }
    }

    /// A power of two. The keys in use differ modulo this.
    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.slots.len() == self.vacant.len()
    }

    #[inline(always)]
    fn index(&self, key: u32) -> usize {
        key as usize & (self.slots.len() - 1)
    }

    #[inline(always)]
    fn slot(&mut self, key: u32) -> &mut Slot<T> {
        let index = self.index(key);
        // SAFETY: `index` masks by the length, which is a power of two.
        unsafe { self.slots.get_unchecked_mut(index) }
    }

    #[inline(always)]
    pub fn get(&self, key: u32) -> Option<&T> {
        // SAFETY: the index is in range as in `slot`, and a slot that has the key has a value.
        unsafe {
            let slot = self.slots.get_unchecked(self.index(key));
            (slot.key == key).then(|| slot.value.assume_init_ref())
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        let slot = self.slot(key);
        // SAFETY: a slot that has the key has a value.
        (slot.key == key).then(|| unsafe { slot.value.assume_init_mut() })
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u32 {
        self.insert_with(|| value)
    }

    /// Makes the value once its slot is found, so that it can be built there.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> u32 {
        let index = self.vacant.pop().unwrap_or_else(|| self.grow());
        let slot = self.slot(index);
        slot.value.write(make());
        slot.key = !slot.key;
        slot.key
    }

    /// Keeps the slot of a predefined object's fixed key, which has no top bit, from all other objects.
    pub fn reserve(mut self, key: u32) -> Self {
        let index = self.index(key) as u32;
        self.vacant.retain(|&vacant| vacant != index);
        self.slot(key).key = !key;
        self
    }

    /// Stores a predefined object under the key that was reserved for it.
    pub fn insert_at(&mut self, key: u32, value: T) {
        let slot = self.slot(key);
        assert!(slot.key == !key, "a predefined slot is taken");
        *slot = Slot { key, value: MaybeUninit::new(value) };
    }

    #[inline]
    pub fn remove(&mut self, key: u32) -> Option<T> {
        // SAFETY: the value is read once, since its slot is now vacant.
        self.vacate(key).map(|value| unsafe { value.assume_init_read() })
    }

    /// Like `remove`, without moving the value.
    #[inline(always)]
    pub fn discard(&mut self, key: u32) {
        if let Some(value) = self.vacate(key) {
            // SAFETY: as in `remove`.
            unsafe { value.assume_init_drop() };
        }
    }

    /// Marks the slot of `key` vacant, and returns the value that is still in it.
    #[inline(always)]
    fn vacate(&mut self, key: u32) -> Option<&mut MaybeUninit<T>> {
        let (next, index) = (self.successor(key), self.index(key));
        // SAFETY: as in `slot`.
        let slot = Some(unsafe { self.slots.get_unchecked_mut(index) }).filter(|slot| slot.key == key)?;
        slot.key = !next;
        self.vacant.push(index as u32);
        Some(&mut slot.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let own_keys = self.slots.iter().enumerate().filter(|(index, slot)| self.index(slot.key) == *index);
        own_keys.filter_map(|(_, slot)| Some((slot.key, self.get(slot.key)?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        let mask = self.slots.len() - 1;
        let live = self.slots.iter_mut().enumerate().filter(move |(index, slot)| slot.key as usize & mask == *index);
        // SAFETY: a slot whose key leads to it has a value.
        live.map(|(_, slot)| (slot.key, unsafe { slot.value.assume_init_mut() }))
    }

    /// The next generation of `key`'s slot.
    #[inline(always)]
    fn successor(&self, key: u32) -> u32 {
        self.prefix | key.wrapping_add(self.slots.len() as u32) & self.serial_mask
    }

    /// Doubles a full table and returns a vacant index. Each slot splits in two: one half keeps the key, and the
    /// other starts at the key's successor, so no key that was ever issued comes back early.
    #[cold]
    fn grow(&mut self) -> u32 {
        let size = self.slots.len();
        assert!(size <= self.serial_mask as usize, "more than {size} objects of one kind are in use");
        for index in 0..size {
            // A reserved slot that is still empty moves as its key will.
            let held = self.slots[index].key;
            let key = if held as usize & (size - 1) == index { held } else { !held };
            self.slots.push(Slot::vacant(self.prefix | key.wrapping_add(size as u32) & self.serial_mask));
            let moves_up = key as usize & size != 0;
            if moves_up {
                self.slots.swap(index, size + index);
            }
            self.vacant.push((if moves_up { index } else { size + index }) as u32);
        }
        self.vacant.pop().expect("the table has just grown")
    }
}

impl<T> Drop for Table<T> {
    fn drop(&mut self) {
        // SAFETY: each value is dropped once, and the slots do not drop theirs.
        self.iter_mut().for_each(|(_, value)| unsafe { std::ptr::drop_in_place(value) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_keys_stay_dead_and_live_keys_survive_growth() {
        let mut table = Table::new(5).reserve(0x101).reserve(0x102);
        table.insert_at(0x101, usize::MAX);
        let (mut live, mut dead) = (Vec::new(), Vec::new());
        for value in 0..5000 {
            live.push((table.insert(value), value));
            if value % 3 != 0 {
                let (key, value) = live.swap_remove(value * 7 % live.len());
                assert_eq!(table.remove(key), Some(value));
                dead.push(key);
            }
        }
        assert_eq!(table.len(), live.len() + 2);
        table.insert_at(0x102, 0);
        assert_eq!(table.get(0x101), Some(&usize::MAX));
        assert!(live.iter().all(|(key, value)| table.get(*key) == Some(value) && kind_of(*key) == Some(5)));
        assert!(
            dead.iter().chain(&[0, 0x5a5a_5a5a]).all(|&key| table.get(key).is_none() && table.remove(key).is_none())
        );
    }
}
