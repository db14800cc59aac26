//! A process's arena: the shared memory that serves all its windows on private memory. It is made for the first of them,
//! and each neighbour maps it once. So a later window needs no system call, and an idle one is nothing to poll.
//!
//! The file is sparse. It holds a [`Front`], a pool of blocks for [control](super::control) and the
//! [queues](super::queue) of commands that come to this process.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use bytemuck::{Pod, Zeroable};
use ferrule_sys::shared::{Locator, MmapRaw, SharedFile};

use super::control::GuardLock;
use super::hold;
use super::queue::{self, QueueMemory};

const FRONT: usize = 4096;
/// Enough for about a thousand small windows. Further ones get a segment each.
const POOL: usize = 2 << 20;
/// All the payload areas together have about this much, unless that would leave each too little.
const AREAS: usize = 4 << 20;
const MOST_QUEUES: usize = 1024;
/// For processes of other jobs.
const SPARE_QUEUES: usize = 16;
/// Keeps the count of a block's users out of the cache lines that they use.
const BLOCK_HEADER: usize = 128;

/// A bit for each queue.
#[repr(C, align(128))]
pub(super) struct QueueSet([AtomicU64; MOST_QUEUES / 64]);

impl QueueSet {
    pub(super) fn contains(&self, number: usize) -> bool {
        self.0[number / 64].load(Relaxed) & 1 << (number % 64) != 0
    }

    /// Says whether it is new.
    pub(super) fn insert(&self, number: usize) -> bool {
        self.0[number / 64].fetch_or(1 << (number % 64), AcqRel) & 1 << (number % 64) == 0
    }

    pub(super) fn remove(&self, number: usize) {
        self.0[number / 64].fetch_and(!(1 << (number % 64)), AcqRel);
    }

    pub(super) fn for_each(&self, mut each: impl FnMut(usize)) {
        for (index, word) in self.0.iter().enumerate() {
            let mut bits = word.load(Acquire);
            while bits != 0 {
                each(index * 64 + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }
}

#[repr(C)]
pub(super) struct Front {
    /// Nonzero while the owner has anything to look at. It is all that a round of progress reads otherwise.
    pub(super) attention: AtomicU32,
    queues: AtomicUsize,
    area_len: AtomicUsize,
    /// The queues whose origins ask the owner to watch them.
    pub(super) bells: QueueSet,
    /// The queues that have an origin.
    pub(super) claimed: QueueSet,
    /// For accumulates on the owner's private memory, in any window.
    pub(super) guard: GuardLock,
}

/// What another process needs to map an arena.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ArenaAddress {
    locator: Locator,
    len: usize,
}

/// Any process's arena, as this one has mapped it.
pub(super) struct Arena(MmapRaw);

impl Arena {
    pub(super) fn open(address: ArenaAddress) -> io::Result<Self> {
        SharedFile::open(address.locator)?.map(0, address.len).map(Self)
    }

    #[inline(always)]
    pub(super) fn front(&self) -> &Front {
        // SAFETY: the file begins with it, and it is all atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// The number of a queue that now belongs to the caller.
    pub(super) fn claim_queue(&self) -> Option<usize> {
        let Front { queues, claimed, .. } = self.front();
        (0..queues.load(Relaxed)).find(|&number| !claimed.contains(number) && claimed.insert(number))
    }

    pub(super) fn area_len(&self) -> usize {
        self.front().area_len.load(Relaxed)
    }

    /// # Safety
    /// `number` must have been claimed, and the result must not outlive this mapping.
    pub(super) unsafe fn queue(&self, number: usize) -> QueueMemory {
        let offset = FRONT + POOL + number * QueueMemory::size(self.area_len());
        // SAFETY: the file has room for every queue that can be claimed.
        unsafe { QueueMemory::new(self.0.as_mut_ptr().add(offset)) }
    }

    /// A block begins with the count of the members that have not yet let go of it.
    fn users(&self, block: usize) -> &AtomicU32 {
        // SAFETY: blocks are aligned, and lie in the pool.
        unsafe { &*self.0.as_ptr().add(block).cast() }
    }
}

#[derive(Default)]
struct Pool {
    used: usize,
    /// The blocks that this process has let go of, by length and oldest first.
    returned: BTreeMap<usize, VecDeque<usize>>,
}

pub(super) struct OwnArena {
    pub(super) arena: Arc<Arena>,
    pub(super) address: ArenaAddress,
    pool: Mutex<Pool>,
    _file: SharedFile,
}

impl OwnArena {
    /// `local_size` is how many of the job's ranks the host has.
    pub(super) fn create(local_size: usize) -> io::Result<Self> {
        let queues = (local_size + SPARE_QUEUES).min(MOST_QUEUES);
        let area_len = 1 << (AREAS / local_size.max(1)).clamp(queue::SHORTEST_AREA, queue::LONGEST_AREA).ilog2();
        let len = FRONT + POOL + queues * QueueMemory::size(area_len);
        let file = SharedFile::create("ferrule-osc", len as u64)?;
        let arena = Arc::new(Arena(file.map(0, len)?));
        arena.front().queues.store(queues, Relaxed);
        arena.front().area_len.store(area_len, Relaxed);
        Ok(Self { arena, address: ArenaAddress { locator: file.locator()?, len }, pool: Mutex::default(), _file: file })
    }

    /// A block with room for `len` bytes, which are zeros.
    pub(super) fn take_block(&'static self, len: usize) -> Option<Block> {
        let (len, mut pool) = (BLOCK_HEADER + len.next_multiple_of(BLOCK_HEADER), hold(&self.pool));
        let is_free = |offset: &mut usize| self.arena.users(*offset).load(Acquire) == 0;
        let offset = match pool.returned.get_mut(&len).and_then(|blocks| blocks.pop_front_if(is_free)) {
            Some(offset) => offset,
            None if pool.used + len > POOL => return None,
            None => {
                pool.used += len;
                FRONT + pool.used - len
            }
        };
        // SAFETY: the block lies in the pool, and no process uses it.
        unsafe { self.arena.0.as_mut_ptr().add(offset).write_bytes(0, len) };
        self.arena.users(offset).store(1, Relaxed);
        Some(Block { arena: Arc::clone(&self.arena), offset, owner: Some((self, len)) })
    }
}

/// One member's hold on a block of some member's pool.
pub(super) struct Block {
    arena: Arc<Arena>,
    pub(super) offset: usize,
    owner: Option<(&'static OwnArena, usize)>,
}

impl Block {
    /// # Safety
    /// The arena's owner must hold a block at `offset`, and keep it until this call has returned.
    pub(super) unsafe fn join(arena: Arc<Arena>, offset: usize) -> Self {
        arena.users(offset).fetch_add(1, Relaxed);
        Self { arena, offset, owner: None }
    }

    pub(super) fn address(&self) -> usize {
        self.arena.0.as_ptr() as usize + self.offset + BLOCK_HEADER
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.arena.users(self.offset).fetch_sub(1, Release);
        if let Some((own, len)) = self.owner {
            hold(&own.pool).returned.entry(len).or_default().push_back(self.offset);
        }
    }
}
