//! When a communicator gets a board, and how a blocking collective borrows it. All members count the same calls, so
//! they set it up in the same one, and they use it only if every one of them has it.

use std::io;
use std::ops::{Deref, DerefMut};

use ferrule_pml::Context;
use ferrule_sys::shared::{Locator, SharedFile};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use super::Board;
use super::memory::{MOST_MEMBERS, Memory};
use crate::channel::ChannelId;
use crate::coll::team::require_usable;
use crate::coll::{Team, share};
use crate::comm::Subcontext;
use crate::handle::CommHandle;
use crate::{Result, wait, with};

tunable!(
    ENABLE,
    "coll_sm_enable",
    Kind::Flag { default: true },
    "Whether blocking collectives within one host may work directly in shared memory, and not through messages."
);
tunable!(
    THRESHOLD,
    "coll_sm_threshold",
    Kind::Number { default: 16, min: 0, max: 1 << 40 },
    "How many collectives a communicator runs before it gets that memory. It must be the same on all ranks."
);

/// A failed attempt is repeated when the number of calls has grown by this factor.
const BACKOFF: u64 = 8;

/// What a communicator knows of its board.
#[derive(Default)]
pub(in crate::coll) struct Slot {
    board: Option<Box<Board>>,
    /// It has a board, which is on lease if it is not here.
    is_set_up: bool,
    calls: u64,
    next_attempt: u64,
}

impl Slot {
    pub(in crate::coll) fn is_on_lease(&self) -> bool {
        self.is_set_up && self.board.is_none()
    }
}

/// A board that is out of the engine, and goes back when this is dropped.
pub(in crate::coll) struct Lease {
    comm: CommHandle,
    channel: ChannelId,
    board: Option<Box<Board>>,
}

impl Lease {
    /// Counts a call that could use a board, and lends it if there is one.
    #[inline(always)]
    pub(in crate::coll) fn take(comm: CommHandle, may_set_up: bool) -> Result<Option<Self>> {
        let (found, channel) = comm.get().map(|found| (found, found.channel()))?;
        let taken = channel.with(|channel| found.state(channel).board.board.take());
        let board = match taken {
            Some(board) => Some(board),
            None => set_up_if_due(comm, may_set_up)?,
        };
        Ok(board.map(|board| Self { comm, channel, board: Some(board) }))
    }
}

impl Deref for Lease {
    type Target = Board;

    #[inline(always)]
    fn deref(&self) -> &Board {
        self.board.as_ref().expect("a lease has its board until it ends")
    }
}

impl DerefMut for Lease {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Board {
        self.board.as_mut().expect("a lease has its board until it ends")
    }
}

impl Drop for Lease {
    #[inline(always)]
    fn drop(&mut self) {
        self.channel.with(|channel| {
            // A revoked communicator loses its board.
            if let Some(comm) = self.comm.find().filter(|comm| comm.is_open()) {
                std::mem::swap(&mut comm.state(channel).board.board, &mut self.board);
            }
        });
    }
}

#[inline(never)]
fn set_up_if_due(handle: CommHandle, may_set_up: bool) -> Result<Option<Box<Board>>> {
    let comm = handle.get()?;
    let context = comm.context(Subcontext::PointToPoint);
    crate::failure::handle_pending_events(comm.channel());
    let is_due = comm.channel().with(|channel| {
        require_usable(comm, channel)?;
        // Members would wait on the board for one that has died.
        let fits = !crate::failure::is_survivable()
            && comm.local.is_none()
            && (2..=MOST_MEMBERS).contains(&comm.targets.size());
        let slot = &mut comm.state(channel).board;
        require!(!slot.is_set_up, Other, "comm is in use by another blocking collective in this process");
        slot.calls += 1;
        if !fits || !may_set_up || slot.calls <= THRESHOLD.get().max(slot.next_attempt) {
            return Ok(false);
        }
        slot.next_attempt = slot.calls * BACKOFF;
        Ok(true)
    })?;
    // What passes through a board is in no message log, and the count of calls is in no checkpoint.
    if !is_due || with(|engine| engine.pml().router.is_logging()) {
        return Ok(None);
    }
    let board = wait::block_on(set_up(&Team::next_of(handle, false)?, context))?;
    with(|engine| engine.in_channel_of(handle, |comm, channel| comm.state(channel).board.is_set_up = board.is_some()))?;
    Ok(board)
}

async fn set_up(team: &Team, context: Context) -> Result<Option<Box<Board>>> {
    const MAPPED: u8 = 1;
    const CROWDED: u8 = 2;
    let (rank, size) = (team.rank(), team.size());
    let willing = ENABLE.is_on() && Memory::is_affordable() && reaches_all(team);
    let create = || SharedFile::create("ferrule-board", Memory::file_len(size) as u64);
    let made = (willing && rank == 0).then(create).and_then(quietly);
    let locator = made.as_ref().and_then(|file| quietly(file.locator()));
    let locator = share::broadcast(team, locator.unwrap_or_default(), 0).await?;
    let file = made
        .or_else(|| (willing && locator != Locator::default()).then(|| SharedFile::open(locator)).and_then(quietly));
    let memory = file.as_ref().and_then(|file| quietly(Memory::map(file, rank, size)));

    let crowded = with(|engine| engine.pml().router.is_crowded());
    let votes = share::allgather(team, u8::from(memory.is_some()) * MAPPED + u8::from(crowded) * CROWDED).await?;
    let crowded = votes.iter().any(|vote| vote & CROWDED != 0);
    let memory = memory.filter(|_| votes.iter().all(|vote| vote & MAPPED != 0));
    Ok(memory.map(|memory| {
        Box::new(Board { memory, context, group: team.group().clone(), rank, size, crowded, step: 0, floor: 0 })
    }))
}

/// Whether all members share memory with this one, and it can wake them.
fn reaches_all(team: &Team) -> bool {
    team.channel().with(|channel| {
        let (router, peers) = (&mut channel.pml().router, team.group().peers());
        peers.iter().all(|&peer| router.shares_memory(peer).unwrap_or(false))
            && peers.iter().all(|&peer| router.connect(peer).is_ok())
    })
}

fn quietly<T>(outcome: io::Result<T>) -> Option<T> {
    outcome.inspect_err(|error| log::debug!("collectives get no shared memory, and use messages: {error}")).ok()
}
