//! Buffered sends. The data is copied into space that the program attached, or into our own for an automatic buffer,
//! and sent from there. The bookkeeping is kept outside that space, so a message takes only its packed size.

use std::future::Future;

use ferrule_pml::{OperationId, Pml};
use rustc_hash::FxHashMap;

use super::Route;
use crate::handle::{CommHandle, Handle, SessionHandle};
use crate::{Buffer, Engine, Result, wait, with};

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
    /// Counts the buffer's messages, so that a flush knows which ones came before it.
    number: u64,
    /// Where it lies in given space.
    range: std::ops::Range<usize>,
    _automatic: Vec<u8>,
}

struct Attached {
    space: Space,
    /// In order of address.
    outgoing: Vec<Outgoing>,
    /// How many were outgoing after the last look for finished ones.
    reclaimed_at: usize,
}

#[derive(Default)]
pub(super) struct Buffers {
    attached: FxHashMap<Holder, Attached>,
    next_number: u64,
}

impl Attached {
    fn reclaim(&mut self, pml: &mut Pml) {
        self.outgoing.retain(|outgoing| pml.collect(outgoing.send).is_none());
        self.reclaimed_at = self.outgoing.len();
    }

    /// The position in `outgoing` and the offset of a gap of `len` bytes, trying the end first.
    fn find_gap(&self, len: usize) -> Option<(usize, usize)> {
        let Space::Given { len: capacity, .. } = self.space else { return Some((self.outgoing.len(), 0)) };
        (0..=self.outgoing.len()).rev().find_map(|position| {
            let start = position.checked_sub(1).map_or(0, |before| self.outgoing[before].range.end);
            let end = self.outgoing.get(position).map_or(capacity, |after| after.range.start);
            (end - start >= len).then_some((position, start))
        })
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
        let pml = self.pml.as_mut().expect("a session has started");
        self.p2p.buffers.attached.values_mut().for_each(|attached| attached.reclaim(pml));
    }

    /// For when the PML drops its operations.
    pub(crate) fn forget_buffered_sends(&mut self) {
        for attached in self.p2p.buffers.attached.values_mut() {
            (attached.outgoing, attached.reclaimed_at) = Default::default();
        }
    }

    /// Says whether the message found room.
    fn try_buffered_send(&mut self, holder: Holder, data: &Buffer, route: Route) -> Result<bool> {
        self.heed_tidings();
        self.require_way(route.dest(), route.envelope)?;
        let (pml, buffers) = (self.pml.as_mut().expect("a route shows a session"), &mut self.p2p.buffers);
        let attached = buffers.attached.get_mut(&holder).expect("the holder was chosen for its buffer");
        if attached.outgoing.len() > 2 * attached.reclaimed_at || attached.find_gap(data.len()).is_none() {
            attached.reclaim(pml);
        }
        let Some((position, offset)) = attached.find_gap(data.len()) else { return Ok(false) };
        let mut automatic = Vec::new();
        let start = match attached.space {
            Space::Given { address, .. } => (address + offset) as *mut u8,
            Space::Automatic => {
                let reserved = automatic.try_reserve_exact(data.len());
                reserved.map_err(|_| error!(NoMem, "no memory to buffer a message of {} bytes", data.len()))?;
                automatic.as_mut_ptr()
            }
        };
        // SAFETY: the gap or the vector has room, and is kept in `outgoing` until the send has ended.
        let copy = unsafe { Buffer::contiguous(start, data.len()) };
        copy.copy_from(data);
        if let Some(send) = pml.start_send(route.dest(), route.envelope, copy, Default::default())? {
            let (number, range) = (buffers.next_number, offset..offset + data.len());
            attached.outgoing.insert(position, Outgoing { send, number, range, _automatic: automatic });
            buffers.next_number += 1;
            self.leave_send(route.dest(), true);
        }
        Ok(true)
    }
}

pub(super) fn send(data: &Buffer, route: Route) -> Result<()> {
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
        wait::poll();
        require!(attempt()?, Buffer, "the attached buffer has no room for a message of {} bytes", data.len());
    }
    Ok(())
}

pub fn attach(holder: Holder, space: Space) -> Result<()> {
    with(|engine| {
        engine.check_holder(holder)?;
        let attached = &mut engine.p2p.buffers.attached;
        require!(!attached.contains_key(&holder), Buffer, "a buffer is already attached; detach it first");
        attached.insert(holder, Attached { space, outgoing: Vec::new(), reclaimed_at: 0 });
        Ok(())
    })
}

/// Ends when the messages that are in the buffer now have left it.
pub fn flush(holder: Holder) -> Result<impl Future<Output = ()> + Send> {
    let next = with(|engine| engine.check_holder(holder).map(|()| engine.p2p.buffers.next_number))?;
    Ok(wait::when(move |engine| {
        let Some(attached) = engine.p2p.buffers.attached.get_mut(&holder) else { return Some(()) };
        attached.reclaim(engine.pml.as_mut()?);
        attached.outgoing.iter().all(|outgoing| outgoing.number >= next).then_some(())
    }))
}

/// Waits until the buffer is empty, and returns it. Also to be called before its holder is freed.
pub fn detach(holder: Holder) -> Result<Option<Space>> {
    with(|engine| engine.check_holder(holder))?;
    Ok(wait::until(|engine| {
        let Some(attached) = engine.p2p.buffers.attached.get_mut(&holder) else { return Some(None) };
        attached.reclaim(engine.pml.as_mut()?);
        attached.outgoing.is_empty().then(|| engine.p2p.buffers.attached.remove(&holder).map(|attached| attached.space))
    }))
}

/// Detaches the buffers that `MPI_Finalize` ends the life of.
pub(crate) fn release_world_buffers() -> Result<()> {
    let comms = with(|engine| engine.comms_of(SessionHandle::NULL));
    comms.into_iter().map(Holder::Comm).chain([Holder::Process]).try_for_each(|holder| detach(holder).map(drop))
}
