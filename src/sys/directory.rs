//! A [`Table`] whose values any thread can look up with no lock, through a static [`Directory`].

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use crate::table::Table;

struct Entry {
    /// In a vacant entry, a number whose low bits no key that leads here can have.
    key: AtomicU32,
    value: AtomicPtr<()>,
}

impl Entry {
    const fn vacant(index: usize) -> Self {
        Self { key: AtomicU32::new(!(index as u32)), value: AtomicPtr::new(std::ptr::null_mut()) }
    }
}

/// An array of entries starts with one whose key is the mask for the others, so that one load finds both.
const fn head(len: usize) -> Entry {
    Entry { key: AtomicU32::new(len as u32 - 1), value: AtomicPtr::new(std::ptr::null_mut()) }
}

static NO_ENTRIES: [Entry; 3] = [head(2), Entry::vacant(0), Entry::vacant(1)];

/// The readers' side of one [`SharedTable`].
#[repr(align(128))]
pub struct Directory<T> {
    entries: AtomicPtr<Entry>,
    values: PhantomData<T>,
}

impl<T> Directory<T> {
    pub const fn new() -> Self {
        Self { entries: AtomicPtr::new(NO_ENTRIES.as_ptr().cast_mut()), values: PhantomData }
    }

    /// # Safety
    /// The value must not be removed, or changed through [`SharedTable::get_mut`], while the reference is in use.
    #[inline(always)]
    pub unsafe fn get<'a>(&self, key: u32) -> Option<&'a T> {
        let head = self.entries.load(Acquire);
        // SAFETY: the index is within the mask. An entry that has the key has its value, for which the caller vouches.
        unsafe {
            let entry = &*head.add(1 + (key & (*head).key.load(Relaxed)) as usize);
            (entry.key.load(Acquire) == key).then(|| NonNull::new_unchecked(entry.value.load(Relaxed)).cast().as_ref())
        }
    }

    /// Makes every look-up fail.
    fn clear(&self) {
        self.entries.store(NO_ENTRIES.as_ptr().cast_mut(), Release);
    }
}

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// The writer's side, which its owner keeps under a lock.
pub struct SharedTable<T: 'static> {
    /// Each pointer is a leaked box. A `Box` would claim to be the only way to its value.
    table: Table<NonNull<T>>,
    directory: &'static Directory<T>,
    /// The last is in use. The others are kept for threads that were in a look-up as the table grew.
    generations: Vec<Vec<Entry>>,
}

// SAFETY: it owns its values, and shares them with other threads.
unsafe impl<T: Send + Sync> Send for SharedTable<T> {}

impl<T> SharedTable<T> {
    /// See [`Table::new`] and [`Table::reserve`]. Each directory serves one table at a time.
    pub fn new(directory: &'static Directory<T>, kind: u8, reserved: &[u32]) -> Self {
        directory.clear();
        let table = reserved.iter().fold(Table::new(kind), |table, key| table.reserve(*key));
        Self { table, directory, generations: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    #[inline]
    pub fn get(&self, key: u32) -> Option<&T> {
        // SAFETY: the table owns the value.
        self.table.get(key).map(|value| unsafe { value.as_ref() })
    }

    /// # Safety
    /// No thread may be using the value through the directory.
    pub unsafe fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        // SAFETY: passed on from the caller.
        self.table.get_mut(key).map(|value| unsafe { value.as_mut() })
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        // SAFETY: the table owns the values.
        self.table.iter().map(|(key, value)| (key, unsafe { value.as_ref() }))
    }

    pub fn insert(&mut self, value: T) -> u32 {
        self.insert_boxed(Box::new(value))
    }

    pub fn insert_boxed(&mut self, value: Box<T>) -> u32 {
        let key = self.table.insert(NonNull::from(Box::leak(value)));
        self.publish(key);
        key
    }

    pub fn insert_at(&mut self, key: u32, value: T) {
        self.table.insert_at(key, NonNull::from(Box::leak(Box::new(value))));
        self.publish(key);
    }

    pub fn remove(&mut self, key: u32) -> Option<Box<T>> {
        let (value, index) = (self.table.remove(key)?, self.index(key));
        self.generations.last()?[1 + index].key.store(!(index as u32), Relaxed);
        // SAFETY: it came from a box, which the table has just given up.
        Some(unsafe { Box::from_raw(value.as_ptr()) })
    }

    fn index(&self, key: u32) -> usize {
        key as usize & (self.table.capacity() - 1)
    }

    fn publish(&mut self, key: u32) {
        let capacity = self.table.capacity();
        if let Some(entries) = self.generations.last().filter(|entries| entries.len() == 1 + capacity) {
            return self.enter(entries, key);
        }
        let entries: Vec<_> = [head(capacity)].into_iter().chain((0..capacity).map(Entry::vacant)).collect();
        self.table.iter().for_each(|(key, _)| self.enter(&entries, key));
        self.directory.entries.store(entries.as_ptr().cast_mut(), Release);
        self.generations.push(entries);
    }

    fn enter(&self, entries: &[Entry], key: u32) {
        let entry = &entries[1 + self.index(key)];
        entry.value.store(self.table.get(key).expect("the key is in use").as_ptr().cast(), Relaxed);
        entry.key.store(key, Release);
    }
}

impl<T> Drop for SharedTable<T> {
    fn drop(&mut self) {
        self.directory.clear();
        // SAFETY: each came from a box, and no look-up finds it now.
        self.table.iter().for_each(|(_, value)| drop(unsafe { Box::from_raw(value.as_ptr()) }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_finds_its_value_while_the_table_grows_and_never_a_freed_one() {
        static DIRECTORY: Directory<usize> = Directory::new();
        // SAFETY: nothing is removed while it is looked up.
        let find = |key| unsafe { DIRECTORY.get(key) }.copied();
        let mut table = SharedTable::new(&DIRECTORY, 5, &[0x101]);
        assert_eq!((find(0x101), find(0), find(!0)), (None, None, None));
        let kept = [0, 1, 2].map(|value| (table.insert(value), value));
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for value in 0..100_000 {
                    let key = table.insert(value);
                    assert_eq!(find(key), Some(value));
                    if value % 3 == 0 {
                        assert_eq!((table.remove(key), find(key)), (Some(Box::new(value)), None));
                    }
                }
            });
            while !writer.is_finished() {
                assert!(kept.iter().all(|(key, value)| find(*key) == Some(*value)));
            }
        });
        drop(table);
        assert_eq!(find(kept[0].0), None);
    }
}
