//! One-sided communication. A window takes one of two paths, which its members agree on when they make it.
//!
//! On the *direct* path the origin does all the work, with loads and stores where the target's memory is mapped and by
//! single copy where it is private. Locks live in shared memory ([`control`]), and every call is complete when it
//! returns. On the *message* path the origin sends requests ([`link`]) to a task at the target ([`server`]). Fences,
//! `MPI_Win_post` and `MPI_Win_complete` use messages on both.

pub mod access;
mod control;
pub mod create;
pub mod epoch;
mod handoff;
mod hints;
mod job;
mod link;
mod memory;
pub mod passive;
mod promise;
pub mod regions;
mod segment;
mod server;
mod short;
mod wire;

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrule_pml::Context;
use ferrule_sys::table::Table;

use self::control::Control;
use self::epoch::{Claim, Epoch};
use self::link::Link;
use self::memory::Memory;
use self::regions::Regions;
use self::segment::Segment;
use crate::coll::Team;
use crate::group::Group;
use crate::handle::{Handle, Kind, WinHandle};
use crate::info::Info;
use crate::object::attribute::WinFlavor;
use crate::p2p::Transfer;
use crate::{Engine, PROC_NULL, Result};

pub(crate) struct State(Table<Entry>);

impl Default for State {
    fn default() -> Self {
        Self(Kind::Win.table())
    }
}

/// The part of a window that is kept inside the engine: its epochs, and all that the short paths need.
struct Entry {
    window: Arc<Window>,
    ports: Box<[Port]>,
    epoch: Epoch,
    /// Whether every member's memory is reached by loads and stores.
    all_mapped: bool,
    /// Whether anything has been issued since the last fence.
    issued: bool,
    /// Whether a store may still be on its way to memory.
    stored: bool,
    /// Counts calls that a program may spin on.
    spins: u8,
    hints: Info,
}

/// One target, as the short paths see it.
struct Port {
    base: usize,
    /// The bytes from `base` on that loads and stores can reach: all or none.
    reach: usize,
    unit: usize,
    claim: Claim,
}

/// One member's part of a window.
#[derive(Clone, Copy)]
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
    links: Box<[Link]>,
    next_tag: AtomicU32,
    regions: Regions,
    /// The control messages that must be exchanged before the exposure epoch, if there is one, can end.
    exposure: Mutex<Option<Vec<Transfer>>>,
    /// Held by the thread whose work is in the handoff.
    handoff_lock: Mutex<()>,
    _segment: Option<Segment>,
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

    /// Whether this process runs a [`server`] for the window.
    fn is_served(&self) -> bool {
        self.control.is_none() || self.members.iter().any(|member| member.memory != Memory::Mapped)
    }
}

impl Entry {
    /// The member that the argument `name` names, or `None` for `MPI_PROC_NULL`.
    fn member(&self, name: &str, rank: i32) -> Result<Option<usize>> {
        let last = self.ports.len() as i32 - 1;
        require!(rank <= last, Rank, "{name} is {rank}, but the window has ranks 0 to {last}");
        Ok((rank != PROC_NULL).then_some(rank as usize))
    }
}

impl Engine {
    fn win(&mut self, handle: WinHandle) -> Result<&mut Entry> {
        self.osc.0.get_mut(handle.0).ok_or_else(|| handle.invalid())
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
        let member = members[entry.member("rank", rank)?.or_else(first).unwrap_or(0)];
        let is_shared = member.memory == Memory::Mapped && member.size > 0;
        Ok(if is_shared { (member.base, member.size, member.unit) } else { (0, 0, member.unit) })
    }
}

/// A window's mutexes are taken outside the engine, and those taken this way are never held during a wait.
fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
