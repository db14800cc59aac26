//! Buffered sends. The data is copied into space that the program attached, or into our own for an automatic buffer,
//! and sent from there. The bookkeeping is kept outside that space, so a message takes only its packed size.
//! A message that fits beside the others, but in no gap that is tried, goes into our own memory too.

use std::collections::BTreeMap;
use std::future::{Future, poll_fn};
use std::task::Poll;

use ferrule_pml::OperationId;
use rustc_hash::FxHashMap;

use super::Route;
use crate::channel::ChannelSet;
use crate::handle::{CommHandle, Handle, RequestHandle, SessionHandle};
use crate::state::Main;
use crate::wait::{self, Waiter};
use crate::{Buffer, Engine, Result, with};

/// What a buffer is attached to. A send uses its communicator's, else its session's, else the process's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    Process,
    Comm(CommHandle),
    Session(SessionHandle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Automatic,
    Given { address: usize, len: usize },
}

struct Outgoing {
    send: OperationId,
    len: usize,
    /// Where it lies in given space, if it does.
    offset: Option<usize>,
    _automatic: Vec<u8>,
}

#[derive(Default)]
struct Taken {
    /// The start and end of each message in given space.
    ranges: BTreeMap<usize, usize>,
    /// The bytes of all messages, wherever they lie.
    len: usize,
}

struct Attached {
    space: Space,
    /// By number, which counts messages so that a flush knows which ones came before it.
    outgoing: BTreeMap<u64, Outgoing>,
    taken: Taken,
    /// The end of the last message in given space.
    next_offset: usize,
    /// How many were outgoing after the last look at all of them.
    reclaimed_at: usize,
}

#[derive(Default)]
pub(super) struct Buffers {
    attached: FxHashMap<Holder, Attached>,
    next_number: u64,
}

impl Outgoing {
    /// Collects the send and frees its room if it has ended, and says whether it has. If not, the waiter waits for it.
    fn reclaim(&self, taken: &mut Taken, main: &mut Main, waiter: Option<Waiter>) -> bool {
        main.on(RequestHandle::from(self.send).channel(), |channel| {
            let has_ended = channel.pml().collect(self.send).is_some();
            match waiter {
                _ if has_ended => {
                    taken.len -= self.len;
                    self.offset.map(|offset| taken.ranges.remove(&offset));
                }
                Some(waiter) => waiter.await_operation(channel, self.send),
                None => {}
            }
            has_ended
        })
    }
}

impl Attached {
    fn new(space: Space) -> Self {
        Self { space, outgoing: BTreeMap::new(), taken: Taken::default(), next_offset: 0, reclaimed_at: 0 }
    }

    /// Drops the oldest messages for as long as they have gone and have numbers below `end`. Says whether that was all of those.
    fn reclaim_oldest(&mut self, end: u64, main: &mut Main, waiter: Option<Waiter>) -> bool {
        while let Some(oldest) = self.outgoing.first_entry().filter(|oldest| *oldest.key() < end) {
            if !oldest.get().reclaim(&mut self.taken, main, waiter) {
                return false;
            }
            oldest.remove();
        }
        true
    }

    fn reclaim_all(&mut self, main: &mut Main) {
        self.outgoing.retain(|_, outgoing| !outgoing.reclaim(&mut self.taken, main, None));
        self.reclaimed_at = self.outgoing.len();
    }

    fn has_room_for(&mut self, len: usize, main: &mut Main) -> bool {
        let capacity = match self.space {
            Space::Given { len, .. } => len,
            Space::Automatic => usize::MAX,
        };
        self.reclaim_oldest(u64::MAX, main, None);
        if self.outgoing.len() > 2 * self.reclaimed_at || len > capacity - self.taken.len {
            self.reclaim_all(main);
        }
        len <= capacity - self.taken.len
    }

    /// The offset and address of a gap in given space. The front comes first, so that few pages are touched.
    fn find_gap(&self, len: usize) -> Option<(usize, usize)> {
        let (Space::Given { address, len: capacity }, 1..) = (self.space, len) else { return None };
        let ranges = &self.taken.ranges;
        let fits = |start: &usize| ranges.range(start..).next().map_or(capacity, |(next, _)| *next) - start >= len;
        let last_end = ranges.values().next_back().copied().unwrap_or(0);
        [0, self.next_offset, last_end].into_iter().find(fits).map(|offset| (offset, address + offset))
    }
}

impl Engine {
    fn check_holder(&mut self, holder: Holder) -> Result<()> {
        match holder {
            Holder::Process => self.require_session(),
            Holder::Comm(comm) => self.comm(comm).map(drop),
            Holder::Session(session) => self.object(session).map(drop),
        }
    }

    /// Frees the room of the buffered sends that have ended.
    pub(crate) fn reclaim_buffers(&mut self) {
        self.p2p.buffers.attached.values_mut().for_each(|attached| attached.reclaim_all(&mut self.main));
    }

    /// For when the PML drops its operations.
    pub(crate) fn forget_buffered_sends(&mut self) {
        self.p2p.buffers.attached.values_mut().for_each(|attached| *attached = Attached::new(attached.space));
    }

    /// The usual case: the only buffer is the process's, that is empty, and the message can go at once. Says whether it went.
    #[inline(always)]
    fn send_past_empty_buffer(&mut self, data: &Buffer, route: Route) -> bool {
        let all = &self.p2p.buffers.attached;
        let has_room = |only: &Attached| match only.space {
            Space::Given { len, .. } => only.outgoing.is_empty() && data.len() <= len,
            Space::Automatic => only.outgoing.is_empty(),
        };
        all.len() == 1
            && all.get(&Holder::Process).is_some_and(has_room)
            && self.main.on(route.channel(), |channel| {
                let pml = channel.pml();
                !pml.has_failures_or_revocations() && pml.send_now(route.dest(), route.envelope, data.whole())
            })
    }

    /// Says whether the message found room.
    fn try_buffered_send(&mut self, holder: Holder, data: &Buffer, route: Route) -> Result<bool> {
        let (main, buffers) = (&mut self.main, &mut self.p2p.buffers);
        main.on(route.channel(), |channel| channel.require_way(route.dest(), route.envelope))?;
        let attached = buffers.attached.get_mut(&holder).expect("the holder was chosen for its buffer");
        if !attached.has_room_for(data.len(), main) {
            return Ok(false);
        }
        if main.on(route.channel(), |channel| channel.pml().send_now(route.dest(), route.envelope, data.whole())) {
            return Ok(true);
        }
        let (gap, mut automatic) = (attached.find_gap(data.len()), Vec::new());
        let start = match gap {
            Some((_, address)) => address as *mut u8,
            None => {
                let reserved = automatic.try_reserve_exact(data.len());
                reserved
                    .inspect_err(|_| main.pml().router.disable_replay("it has had no memory for a buffered send"))
                    .map_err(|_| error!(NoMem, "no memory to buffer a message of {} bytes", data.len()))?;
                automatic.as_mut_ptr()
            }
        };
        // SAFETY: the gap or the vector has room, and is kept in `outgoing` until the send has ended.
        let copy = unsafe { Buffer::contiguous(start, data.len()) };
        copy.copy_from(data);
        let started = main.on(route.channel(), |channel| {
            let started = channel.pml().start_send(route.dest(), route.envelope, copy, Default::default());
            started.inspect(|send| send.iter().for_each(|_| channel.leave_send(route.dest(), true)))
        });
        if let Some(send) = started? {
            let offset = gap.map(|(offset, _)| offset);
            if let Some(offset) = offset {
                attached.next_offset = offset + data.len();
                attached.taken.ranges.insert(offset, attached.next_offset);
            }
            attached.taken.len += data.len();
            attached
                .outgoing
                .insert(buffers.next_number, Outgoing { send, len: data.len(), offset, _automatic: automatic });
            buffers.next_number += 1;
        }
        Ok(true)
    }

    /// Whether the buffer's messages with numbers below `end` have left it. If not, the waiter waits for one.
    fn is_flushed(&mut self, holder: Holder, end: u64, waiter: Waiter) -> bool {
        let attached = self.p2p.buffers.attached.get_mut(&holder);
        attached.is_none_or(|attached| attached.reclaim_oldest(end, &mut self.main, Some(waiter)))
    }
}

pub(super) fn send(data: &Buffer, route: Route) -> Result<()> {
    if with(|engine| engine.send_past_empty_buffer(data, route)) {
        return Ok(());
    }
    let attempt = || {
        with(|engine| {
            let session = engine.comm(route.comm).map_or(SessionHandle::NULL, |comm| comm.session);
            let holders = [Holder::Comm(route.comm), Holder::Session(session), Holder::Process];
            let holder = holders.into_iter().find(|holder| engine.p2p.buffers.attached.contains_key(holder));
            let holder = holder.ok_or_else(|| error!(Buffer, "no buffer is attached; call MPI_Buffer_attach first"))?;
            engine.try_buffered_send(holder, data, route)
        })
    };
    if !attempt()? {
        // Earlier messages may have been received without our hearing of it yet.
        wait::poll_on(ChannelSet::open());
        require!(attempt()?, Buffer, "the attached buffer has no room for a message of {} bytes", data.len());
    }
    Ok(())
}

pub fn attach(holder: Holder, space: Space) -> Result<()> {
    with(|engine| {
        engine.check_holder(holder)?;
        let attached = &mut engine.p2p.buffers.attached;
        require!(!attached.contains_key(&holder), Buffer, "a buffer is already attached; detach it first");
        attached.insert(holder, Attached::new(space));
        Ok(())
    })
}

/// Ends when the messages that are in the buffer now have left it.
pub fn flush(holder: Holder) -> Result<impl Future<Output = ()> + Send> {
    let next = with(|engine| engine.check_holder(holder).map(|()| engine.p2p.buffers.next_number))?;
    Ok(poll_fn(move |context| {
        if with(|engine| engine.is_flushed(holder, next, Waiter::of(context))) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }))
}

/// Waits until the buffer is empty, and returns it. Also to be called before its holder is freed.
pub fn detach(holder: Holder) -> Result<Option<Space>> {
    with(|engine| engine.check_holder(holder))?;
    Ok(wait::block_on(poll_fn(|context| {
        with(|engine| match engine.is_flushed(holder, u64::MAX, Waiter::of(context)) {
            true => Poll::Ready(engine.p2p.buffers.attached.remove(&holder).map(|attached| attached.space)),
            false => Poll::Pending,
        })
    })))
}

/// Detaches the buffers that are still attached at `MPI_Finalize`.
pub(crate) fn release_world_buffers() -> Result<()> {
    let comms = with(|engine| engine.comms_of(SessionHandle::NULL));
    comms.into_iter().map(Holder::Comm).chain([Holder::Process]).try_for_each(|holder| detach(holder).map(drop))
}
