//! A pool: one sparse shared file, from which the communicators of a host take their rings and buffers with no system call
//! and no message. Members find their ring by a key that they all know.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock, PoisonError};

use ferrule_sys::copy;
use ferrule_sys::host::digest;
use ferrule_sys::shared::{self, Locator, MmapRaw, SharedFile};
use ferrule_sys::steps::{BUFFER, SLOTS, SPACING, Words};

pub(super) const SLOT: usize = SPACING;
/// The file is mapped as it comes into use, in segments that double in length.
const FIRST_SEGMENT: u64 = 4 << 20;
const SEGMENTS: usize = 18;
/// A limit on the size of files must leave this much for each process.
const LEAST_SHARE: u64 = 64 << 20;
const BUCKETS: usize = 1024;

/// Tells a ring from all others of the pool.
pub(super) type Key = [u64; 2];

/// The start of the file. Rings are named by their offsets, and 0 ends a list of them.
#[repr(C)]
struct Header {
    is_oversubscribed: AtomicBool,
    len: AtomicU64,
    /// It guards `used`, `opening`, and taking from `free`.
    is_locked: AtomicBool,
    used: AtomicU64,
    /// Rings that every member has closed, by the logarithm of their capacity.
    free: [AtomicU64; 17],
    /// A hash table of the rings that some members have opened, and others not yet.
    opening: [AtomicU64; BUCKETS],
}

#[repr(C, align(128))]
struct RingHeader {
    key: [AtomicU64; 2],
    next: AtomicU64,
    unopened: AtomicU64,
    unclosed: AtomicU64,
    /// At least the highest step that its earlier users posted. Steps go on from there, so no slot has to be cleared. They
    /// begin with the first slots, so a ring that is soon closed touches the same few lines each time.
    first_step: AtomicU64,
    /// The highest of the members that have closed it.
    last_step: AtomicU64,
}

/// A ring's header, the count of its sleepers, each member's registration and last finished step, and then the slots.
#[derive(Clone, Copy)]
pub(super) struct RingMemory {
    start: *mut u8,
    slots: *mut u8,
    size: usize,
    offset: u64,
}

// SAFETY: it points into a mapping that its holder keeps, and the protocol of steps orders all access.
unsafe impl Send for RingMemory {}
// SAFETY: as above.
unsafe impl Sync for RingMemory {}

impl RingMemory {
    fn first_slot(capacity: usize) -> usize {
        (2 * SPACING + capacity * (SPACING + size_of::<u64>())).next_multiple_of(SLOT)
    }

    fn header(&self) -> &RingHeader {
        // SAFETY: the ring begins with it, and any bits are valid.
        unsafe { &*self.start.cast() }
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers name aligned words before the first slot, and any bits are valid.
        unsafe { &*self.start.add(offset).cast() }
    }

    /// The last step that a member is known to have finished reading.
    #[inline(always)]
    pub(super) fn finished(&self, member: usize) -> &AtomicU64 {
        self.word((2 + member) * SPACING)
    }

    /// The slots of one step are adjacent, so a ring that takes few steps touches few pages.
    #[inline(always)]
    pub(super) fn slot(&self, member: usize, step: u64) -> *mut u8 {
        debug_assert!(member < self.size);
        self.slots.wrapping_add(((step % SLOTS) as usize * self.size + member) * SLOT)
    }
}

impl Words for RingMemory {
    #[inline(always)]
    fn stamp(&self, member: usize, step: u64) -> &AtomicU64 {
        // SAFETY: a slot begins with its stamp, and any bits are valid.
        unsafe { &*self.slot(member, step).cast() }
    }

    fn registration(&self, member: usize) -> &AtomicU64 {
        self.word((2 + self.size.next_power_of_two()) * SPACING + member * size_of::<u64>())
    }

    #[inline(always)]
    fn sleepers(&self) -> &AtomicU64 {
        self.word(SPACING)
    }
}

/// A buffer of this process that is free once all members of a ring have finished a step.
struct Returned {
    buffer: u64,
    ring: RingMemory,
    step: u64,
}

pub(super) struct Pool {
    file: SharedFile,
    /// Any process that has the pool can pass it on.
    pub(super) locator: Locator,
    segments: [OnceLock<MmapRaw>; SEGMENTS],
    returned: Mutex<VecDeque<Returned>>,
}

fn segment_of(offset: u64) -> usize {
    (offset / FIRST_SEGMENT + 1).ilog2() as usize
}

fn start_of(segment: usize) -> u64 {
    (FIRST_SEGMENT << segment) - FIRST_SEGMENT
}

impl Pool {
    pub(super) fn create(processes: usize, is_oversubscribed: bool) -> io::Result<Self> {
        let len = shared::longest_file().max(processes as u64 * LEAST_SHARE).min(start_of(SEGMENTS));
        let pool = Self::of(SharedFile::create("ferrule-coll", len)?)?;
        let header = pool.header();
        header.is_oversubscribed.store(is_oversubscribed, Relaxed);
        header.len.store(len, Relaxed);
        header.used.store(size_of::<Header>() as u64, Release);
        Ok(pool)
    }

    pub(super) fn open(locator: Locator) -> io::Result<Self> {
        Self::of(SharedFile::open(locator)?)
    }

    fn of(file: SharedFile) -> io::Result<Self> {
        let mut segments: [_; SEGMENTS] = Default::default();
        segments[0] = OnceLock::from(file.map(0, FIRST_SEGMENT as usize)?);
        Ok(Self { locator: file.locator()?, file, segments, returned: Mutex::default() })
    }

    /// Whether the host has more ranks than cores. All members of a ring get the same answer.
    pub(super) fn is_oversubscribed(&self) -> bool {
        self.header().is_oversubscribed.load(Relaxed)
    }

    fn header(&self) -> &Header {
        // SAFETY: the file begins with it, and its flags are only ever 0 or 1.
        unsafe { &*self.address(0).cast() }
    }

    #[inline(always)]
    pub(super) fn address(&self, offset: u64) -> *mut u8 {
        match self.segments[0].get() {
            Some(first) if offset < FIRST_SEGMENT => first.as_mut_ptr().wrapping_add(offset as usize),
            _ => self.address_in_any_segment(offset),
        }
    }

    #[inline(never)]
    fn address_in_any_segment(&self, offset: u64) -> *mut u8 {
        let segment = segment_of(offset);
        let mapping = self.segments[segment].get_or_init(|| {
            let mapped = self.file.map(start_of(segment), (FIRST_SEGMENT as usize) << segment);
            mapped.unwrap_or_else(|error| give_up(&error.to_string()))
        });
        mapping.as_mut_ptr().wrapping_add((offset - start_of(segment)) as usize)
    }

    fn ring(&self, offset: u64, size: usize) -> RingMemory {
        let start = self.address(offset);
        RingMemory { start, slots: start.wrapping_add(RingMemory::first_slot(size.next_power_of_two())), size, offset }
    }

    /// The lock is held for a few stores. No channel's lock may be held meanwhile.
    fn locked<R>(&self, body: impl FnOnce(&Header) -> R) -> R {
        const SPINS: u32 = 100;
        let (header, mut spins) = (self.header(), 0..SPINS);
        while header.is_locked.load(Relaxed) || header.is_locked.swap(true, Acquire) {
            if spins.next().is_some() { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
        let result = body(header);
        header.is_locked.store(false, Release);
        result
    }

    /// Opens the ring of `size` members with this key, and returns it with the step that they start from.
    pub(super) fn open_ring(&self, key: Key, size: usize) -> (RingMemory, u64) {
        self.locked(|header| {
            let bucket = &header.opening[digest(&key) as usize % BUCKETS];
            let (mut before, mut offset) = (None::<RingMemory>, bucket.load(Relaxed));
            let ring = loop {
                if offset == 0 {
                    break self.new_ring(header, key, size);
                }
                let ring = self.ring(offset, size);
                if ring.header().key.each_ref().map(|word| word.load(Relaxed)) == key {
                    break ring;
                }
                (before, offset) = (Some(ring), ring.header().next.load(Relaxed));
            };
            let is_last = ring.header().unopened.fetch_sub(1, Relaxed) == 1;
            let link = before.as_ref().map_or(bucket, |before| &before.header().next);
            link.store(if is_last { ring.header().next.load(Relaxed) } else { ring.offset }, Relaxed);
            (ring, ring.header().first_step.load(Relaxed))
        })
    }

    fn new_ring(&self, header: &Header, key: Key, size: usize) -> RingMemory {
        let capacity = size.next_power_of_two();
        // Only the holder of the lock takes from the list, so what is at its head stays in it.
        let next = |offset| (offset != 0).then(|| self.ring(offset, size).header().next.load(Relaxed));
        let reused = header.free[capacity.ilog2() as usize].try_update(Acquire, Acquire, next);
        let len = RingMemory::first_slot(capacity) + capacity * SLOTS as usize * SLOT;
        let ring = self
            .ring(reused.unwrap_or_else(|_| header.allocate(len as u64, |least| least.next_multiple_of(SLOT))), size);
        let new = ring.header();
        new.key.iter().zip(key).for_each(|(word, key)| word.store(key, Relaxed));
        new.next.store(0, Relaxed);
        [&new.unopened, &new.unclosed].into_iter().for_each(|count| count.store(size as u64, Relaxed));
        let first_step = new.last_step.load(Relaxed).next_multiple_of(SLOTS);
        new.first_step.store(first_step, Relaxed);
        (0..size).for_each(|member| ring.finished(member).store(first_step, Release));
        ring
    }

    /// For a member that has posted up to `step`. It takes no lock. The last to close a ring frees it.
    pub(super) fn close_ring(&self, ring: RingMemory, member: usize, step: u64) {
        ring.finished(member).store(u64::MAX, Release);
        ring.header().last_step.fetch_max(step, Relaxed);
        if ring.header().unclosed.fetch_sub(1, AcqRel) == 1 {
            self.header().free[ring.size.next_power_of_two().ilog2() as usize].update(Release, Relaxed, |first| {
                ring.header().next.store(first, Relaxed);
                ring.offset
            });
        }
    }

    /// The offset of a buffer that no one reads.
    pub(super) fn take_buffer(&self) -> u64 {
        const MOST_TRIED: usize = 4;
        let mut returned = self.returned.lock().unwrap_or_else(PoisonError::into_inner);
        for _ in 0..returned.len().min(MOST_TRIED) {
            let is_free = |Returned { ring, step, .. }: &mut Returned| {
                (0..ring.size).all(|member| ring.finished(member).load(Acquire) >= *step)
            };
            match returned.pop_front_if(is_free) {
                Some(free) => return free.buffer,
                None => returned.rotate_left(1),
            }
        }
        drop(returned);
        self.locked(|header| header.allocate(BUFFER as u64, copy::skewed))
    }

    /// For buffers that the members of `ring` may read until they have finished `step`.
    pub(super) fn return_buffers(&self, buffers: impl Iterator<Item = u64>, ring: RingMemory, step: u64) {
        let mut returned = self.returned.lock().unwrap_or_else(PoisonError::into_inner);
        returned.extend(buffers.map(|buffer| Returned { buffer, ring, step }));
    }
}

impl Header {
    /// Zeros that lie within one segment. `align` gives the first offset that will do from some offset on.
    fn allocate(&self, len: u64, align: fn(usize) -> usize) -> u64 {
        let mut offset = align(self.used.load(Relaxed) as usize) as u64;
        while segment_of(offset) != segment_of(offset + len - 1) {
            offset = align(start_of(segment_of(offset) + 1) as usize) as u64;
        }
        if offset + len > self.len.load(Relaxed) {
            give_up("it would pass the limit on file size (ulimit -f)");
        }
        self.used.store(offset + len, Relaxed);
        offset
    }
}

/// The other members already count on this one.
#[cold]
fn give_up(cause: &str) -> ! {
    crate::process::abort(
        1,
        &format!("collectives need more shared memory, but {cause}; see the tunable coll_sm_enable"),
    )
}
