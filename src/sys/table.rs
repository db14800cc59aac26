//! A table of objects named by 32-bit keys, such that a garbage, freed or reused key finds nothing.
//!
//! A key is a set top bit, four bits of kind and a 27-bit serial number. The serial's low bits choose the slot, as many
//! as the table's size needs; all the rest count the slot's generations.

const SERIAL_BITS: u32 = 27;
const SERIAL_MASK: u32 = (1 << SERIAL_BITS) - 1;
const TOP_BIT: u32 = 1 << 31;

/// The kind that `key` was issued under, unless no table could have issued it.
#[inline(always)]
pub const fn kind_of(key: u32) -> Option<u8> {
    if key & TOP_BIT == 0 { None } else { Some((key >> SERIAL_BITS) as u8 & 0xf) }
}

struct Slot<T> {
    /// The key of the value, or the next key to issue if there is none.
    key: u32,
    value: Option<T>,
}

pub struct Table<T> {
    /// Never empty, and a power of two long.
    slots: Vec<Slot<T>>,
    vacant: Vec<u32>,
    prefix: u32,
}

impl<T> Table<T> {
    /// `kind` is below 16, and differs between tables whose keys must not be taken for each other.
    pub fn new(kind: u8) -> Self {
        const FIRST_SIZE: u32 = 4;
        let prefix = TOP_BIT | u32::from(kind) << SERIAL_BITS;
        let slots = (0..FIRST_SIZE).map(|index| Slot { key: prefix | index, value: None }).collect();
        Self { slots, vacant: (0..FIRST_SIZE).rev().collect(), prefix }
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
        // SAFETY: as in `slot`.
        let slot = unsafe { self.slots.get_unchecked(self.index(key)) };
        slot.value.as_ref().filter(|_| slot.key == key)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        let slot = self.slot(key);
        slot.value.as_mut().filter(|_| slot.key == key)
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u32 {
        let index = self.vacant.pop().unwrap_or_else(|| self.grow());
        let slot = self.slot(index);
        // The slot is vacant, so there is nothing to drop; saying so keeps the drop code out of hot callers.
        std::mem::forget(slot.value.replace(value));
        slot.key
    }

    /// Keeps a new table's slot for a predefined object, whose fixed key has no top bit.
    pub fn reserve(mut self, key: u32) -> Self {
        let index = self.index(key) as u32;
        let position = self.vacant.iter().position(|&vacant| vacant == index).expect("a predefined slot is taken");
        self.vacant.remove(position);
        self.slot(key).key = key;
        self
    }

    /// Stores a predefined object under the key that was reserved for it.
    pub fn insert_at(&mut self, key: u32, value: T) {
        let slot = self.slot(key);
        assert_eq!(slot.key, key, "the key was not reserved");
        slot.value = Some(value);
    }

    #[inline(always)]
    pub fn remove(&mut self, key: u32) -> Option<T> {
        let next = self.successor(key);
        let index = self.index(key) as u32;
        let slot = self.slot(key);
        if slot.key != key {
            return None;
        }
        let value = slot.value.take()?;
        slot.key = next;
        self.vacant.push(index);
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.slots.iter().filter_map(|slot| Some((slot.key, slot.value.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        self.slots.iter_mut().filter_map(|slot| Some((slot.key, slot.value.as_mut()?)))
    }

    /// The next generation of `key`'s slot.
    #[inline(always)]
    fn successor(&self, key: u32) -> u32 {
        self.prefix | key.wrapping_add(self.slots.len() as u32) & SERIAL_MASK
    }

    /// Doubles a full table and returns a vacant index. Each slot splits in two: one half keeps the key, and the
    /// other starts at the key's successor, so no key that was ever issued comes back early.
    #[cold]
    fn grow(&mut self) -> u32 {
        let size = self.slots.len();
        assert!(size < 1 << SERIAL_BITS, "more than {size} objects of one kind are in use");
        for index in 0..size {
            let key = self.slots[index].key;
            self.slots.push(Slot { key: 0, value: None });
            self.slots[size + index].key = self.prefix | key.wrapping_add(size as u32) & SERIAL_MASK;
            let moves_up = key as usize & size != 0;
            if moves_up {
                self.slots.swap(index, size + index);
            }
            self.vacant.push((if moves_up { index } else { size + index }) as u32);
        }
        self.vacant.pop().expect("the table has just grown")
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
