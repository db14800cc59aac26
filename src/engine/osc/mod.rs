//! One-sided communication. A window takes one of two paths, which its members agree on when they make it.
//!
//! On the *direct* path the origin needs no help. It uses loads and stores where the target's memory is mapped, and a
//! [`queue`] where it is private. Locks and all other synchronization live in shared memory ([`control`]). On the
//! *message* path the origin sends requests ([`link`]) to a task at the target ([`server`]).

pub mod access;
mod address_map;
mod arena;
mod control;
pub mod create;
mod derived;
pub mod epoch;
mod hints;
mod job;
mod link;
mod lock;
mod memory;
mod neighbours;
pub mod passive;
mod plain;
mod promise;
mod queue;
pub mod regions;
pub mod requests;
mod segment;
mod server;
mod short;
pub mod shortcut;
mod signals;
mod wire;

use std::sync::atomic::{AtomicU8, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrule_pml::Context;
use ferrule_sys::table::Table;

use self::arena::Block;
use self::control::Control;
use self::epoch::{Claim, Epoch, Ranks};
use self::link::Link;
use self::lock::LightLock;
use self::memory::Memory;
use self::neighbours::Neighbours;
pub(crate) use self::queue::{forget_arena, is_serving, serve};
use self::regions::{Region, Regions};
use self::segment::Segment;
use crate::coll::Team;
use crate::group::Group;
use crate::handle::{Handle, Kind, RequestHandle, WinHandle};
use crate::info::Info;
use crate::object::attribute::WinFlavor;
use crate::p2p::Transfer;
use crate::{Engine, PROC_NULL, Result};

pub(crate) struct State {
    windows: Table<Entry>,
    neighbours: Neighbours,
    /// The [segment] of a window that has been freed.
    spare: Option<Segment>,
}

impl Default for State {
    fn default() -> Self {
        Self { windows: Kind::Win.table(), neighbours: Neighbours::default(), spare: None }
    }
}

/// The part of a window that is kept inside the engine: its epochs, and all that the short paths need.
struct Entry {
    window: Arc<Window>,
    ports: Box<[Port]>,
    epoch: Epoch,
    /// Those of an epoch that `MPI_Win_start` began.
    targets: Ranks,
    is_exposed: bool,
    /// How many origins all exposure epochs so far have had. It wraps.
    completions: u32,
    /// Whether every member's memory is reached by loads and stores.
    all_mapped: bool,
    /// Whether anything has been issued since the last fence.
    issued: bool,
    /// Whether a store may still be on its way to memory.
    stored: bool,
    /// Counts calls that a program may spin on.
    spins: u8,
    poll_mask: u8,
    hints: Info,
}

/// One target, as the short paths see it.
struct Port {
    base: usize,
    /// The bytes from `base` on that loads and stores can reach: all or none.
    reach: usize,
    unit: usize,
    claim: Claim,
    /// How many epochs `MPI_Win_start` has begun on it. It wraps.
    starts: u8,
    /// In a dynamic window, the region that was last accessed.
    region: Region,
}

/// One member's part of a window.
struct Member {
    /// An address in the memory that `memory` names.
    base: usize,
    size: usize,
    unit: usize,
    memory: Memory,
}

/// The part of a window that is used outside the engine.
struct Window {
    flavor: WinFlavor,
    context: Context,
    rank: usize,
    group: Group,
    members: Box<[Member]>,
    /// `None` on the message path.
    control: Option<Control>,
    /// Whether the other members' memory is reached through queues.
    has_queues: bool,
    is_oversubscribed: bool,
    /// Empty on the direct path.
    links: Box<[Link]>,
    next_tag: AtomicU32,
    regions: Regions,
    /// Those that wait for a queue, with their targets.
    requests: LightLock<Vec<(RequestHandle, usize)>>,
    /// On the message path, what must be exchanged before the exposure epoch can end.
    exposure: Mutex<Vec<Transfer>>,
    storage: Storage,
}

/// What holds a window's control, and any memory that the library provides for it.
enum Storage {
    Segment(Segment),
    Block(Block),
    /// For a window of one process, or one that needs nothing.
    Heap(Vec<AtomicU8>),
}

impl Storage {
    fn control(&self) -> usize {
        match self {
            Self::Segment(segment) => segment.header(),
            Self::Block(block) => block.address(),
            Self::Heap(bytes) => (bytes.as_ptr() as usize).next_multiple_of(Control::ALIGNMENT),
        }
    }
}

/// The kinds of message of one window. Each has the window's context plus this.
#[derive(Clone, Copy)]
enum MessageKind {
    Barrier,
    Request = 2,
    Operand,
    Reply,
    Posted,
    Completed,
}

impl Window {
    fn context(&self, kind: MessageKind) -> Context {
        Context(self.context.0 + kind as u64)
    }

    fn team(&self, kind: MessageKind, tag: i32) -> Team {
        Team::new(self.context(kind), tag, self.rank, self.group.clone())
    }
}

impl Entry {
    /// The window, for use outside the engine with no reference counted.
    ///
    /// # Safety
    /// It may be used only during a call that was passed the window's handle, which the program must not free meanwhile.
    #[inline(always)]
    unsafe fn borrow_window<'a>(&self) -> &'a Window {
        // SAFETY: the entry keeps it for that long.
        unsafe { &*Arc::as_ptr(&self.window) }
    }

    /// The member that the argument `name` names, or `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn member(&self, name: &str, rank: i32) -> Result<Option<usize>> {
        let last = self.ports.len() as i32 - 1;
        require!(rank <= last, Rank, "{name} is {rank}, but the window has ranks 0 to {last}");
        Ok((rank != PROC_NULL).then_some(rank as usize))
    }
}

impl Engine {
    #[inline(always)]
    fn win(&mut self, handle: WinHandle) -> Result<&mut Entry> {
        self.osc.windows.get_mut(handle.0).ok_or_else(|| handle.invalid())
    }

    fn window(&mut self, handle: WinHandle) -> Result<Arc<Window>> {
        Ok(Arc::clone(&self.win(handle)?.window))
    }

    pub fn window_group(&mut self, handle: WinHandle) -> Result<Group> {
        Ok(self.win(handle)?.window.group.clone())
    }

    /// The address, size and displacement unit of a member's memory, which is null if loads reach none of it.
    /// `MPI_PROC_NULL` names the first member that has any memory.
    pub fn shared_part(&mut self, handle: WinHandle, rank: i32) -> Result<(usize, usize, usize)> {
        let entry = self.win(handle)?;
        let Window { flavor, members, .. } = &*entry.window;
        require!(*flavor != WinFlavor::Dynamic, RmaFlavor, "win is dynamic, and so has no shared memory");
        let first = || members.iter().position(|member| member.size > 0);
        let member = &members[entry.member("rank", rank)?.or_else(first).unwrap_or(0)];
        let is_shared = member.memory.is_mapped() && member.size > 0;
        Ok(if is_shared { (member.base, member.size, member.unit) } else { (0, 0, member.unit) })
    }
}

/// A window's mutexes are taken outside the engine, and those taken this way are never held during a wait.
fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
