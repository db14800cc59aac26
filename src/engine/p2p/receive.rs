//! Receives, in every form.

use ferrule_pml::{ANYONE, Envelope, OperationId};

use super::{Partner, Repeated, Role, Route, Transfer};
use crate::channel::Channel;
use crate::comm::{Comm, Subcontext};
use crate::failure::unacknowledged;
use crate::group::Peer;
use crate::handle::RequestHandle;
use crate::request::{self, Status};
use crate::wait::{self, Subject};
use crate::{ANY_SOURCE, Buffer, Class, Result, Run, hooks};

/// How long a blocking receive looks at its sender's ring alone: a few microseconds.
const SPINS: u32 = 200;

/// Receives a short message that is next in the sender's ring. Any other case, errors included, is left to [`blocking`].
#[inline(always)]
pub fn now(buffer: Run, source: Partner) -> Option<Status> {
    let comm = source.comm.find()?;
    comm.lock().with_if_biased(
        #[inline(always)]
        move |channel| {
            let (peer, pattern) = direct_route(comm, source)?;
            let (envelope, len) = channel.pml.as_mut()?.receive_short(peer, pattern, buffer)?;
            Some(Status::of_message(envelope, len))
        },
    )
}

/// The sender and the pattern, if the source is one rank and nothing has failed.
#[inline(always)]
fn direct_route(comm: &Comm, source: Partner) -> Option<(Peer, Envelope)> {
    let pattern = Envelope { context: comm.context(Subcontext::PointToPoint), source: source.rank, tag: source.tag };
    Some((comm.shortcut_peer(source.rank)?, pattern))
}

/// Has `look` try the ring of the source, which it is given with the pattern and the spins that it may make.
#[inline(always)]
pub(super) fn watch_ring<T>(
    source: Partner,
    look: impl FnOnce(&mut Channel, Peer, Envelope, u32) -> Option<T>,
) -> Option<T> {
    let comm = source.comm.find()?;
    let id = comm.channel();
    id.note_use();
    // The spinning is inside the lock, so it is only for a thread that has the channel to itself.
    let spins = if id.lock().is_biased_to_me() && !hooks::windows_are_busy() { SPINS } else { 0 };
    id.with(
        #[inline(always)]
        move |channel| {
            let (peer, pattern) = direct_route(comm, source)?;
            look(channel, peer, pattern, spins)
        },
    )
}

/// A truncated message gives both a status and an error.
#[inline(always)]
pub fn blocking(buffer: Buffer, source: Partner) -> (Status, Result<()>) {
    match watch_ring(
        source,
        #[inline(always)]
        |channel, peer, pattern, spins| channel.pml.as_mut()?.receive_now(peer, pattern, &buffer, spins),
    ) {
        Some((envelope, len)) => (Status::of_message(envelope, len), Ok(())),
        None => post_and_wait(buffer, source),
    }
}

fn post_and_wait(buffer: Buffer, source: Partner) -> (Status, Result<()>) {
    match source.route_from(Subcontext::PointToPoint) {
        Ok((Some(route), _)) => match route.channel().with(|channel| channel.receive_or_post(route, buffer)) {
            Ok(status) => (status, Ok(())),
            Err(id) => wait_for(id),
        },
        Ok((None, _)) => (Status::NO_PROCESS, Ok(())),
        Err(error) => (Status::EMPTY, Err(error)),
    }
}

pub(super) fn wait_for(id: OperationId) -> (Status, Result<()>) {
    // If a callback throws meanwhile, this cancels the operation, whose memory may then be gone.
    let unwinding = Transfer::from(id);
    let concluded = wait::until_on(
        RequestHandle::from(id).channel(),
        Subject::Operation(id),
        #[inline(always)]
        |channel| channel.conclude(id),
    );
    std::mem::forget(unwinding);
    concluded
}

/// Like [`nonblocking`], to which it leaves every error, `MPI_PROC_NULL`, and a call that is observed.
#[inline(always)]
pub fn post_now(buffer: Run, source: Partner) -> Option<RequestHandle> {
    let comm = source.comm.find().filter(|_| !hooks::calls_are_observed())?;
    comm.channel().with(
        #[inline(always)]
        move |channel| {
            let from = match comm.shortcut_peer(source.rank) {
                Some(peer) => peer,
                None if source.rank == ANY_SOURCE && comm.is_open() => ANYONE,
                None => return None,
            };
            let pattern =
                Envelope { context: comm.context(Subcontext::PointToPoint), source: source.rank, tag: source.tag };
            let id = channel.pml.as_mut()?.start_receive(from, pattern, buffer.into(), source.comm.0);
            channel.leave_receive(buffer.as_slice().len());
            Some(id.into())
        },
    )
}

pub fn nonblocking(buffer: Buffer, source: Partner) -> Result<RequestHandle> {
    let (route, owner) = source.route_from(Subcontext::PointToPoint)?;
    Ok(owner.channel.with(|channel| channel.start_receive(route, buffer)))
}

pub fn persistent(buffer: Buffer, source: Partner) -> Result<RequestHandle> {
    let (route, owner) = source.route_from(Subcontext::PointToPoint)?;
    Ok(request::persistent(owner, Repeated { buffer, route, channel: owner.channel, role: Role::Receive }))
}

impl Channel {
    /// Collects an operation that has ended, and that the program has no handle for. A receive from any source can
    /// therefore not be left pending when a process fails.
    #[inline(always)]
    pub(super) fn conclude(&mut self, id: OperationId) -> Option<(Status, Result<()>)> {
        let Some(completion) = self.pml().collect(id) else {
            let comm = self.stalling_comm(id)?;
            self.pml().cancel(id);
            self.pml().collect(id);
            return Some((Status::EMPTY, Err(unacknowledged(Class::ProcFailed).on(comm.0))));
        };
        Some((Status::of(&completion), self.failure_of(&completion).map_or(Ok(()), Err)))
    }

    /// Takes an unexpected message with no operation if it can, and otherwise gives the operation to wait for.
    #[inline(always)]
    fn receive_or_post(&mut self, route: Route, buffer: Buffer) -> std::result::Result<Status, OperationId> {
        let pml = self.pml();
        let is_plain = !pml.has_failures_or_revocations() && !pml.keeps_journal();
        let Some(message) = is_plain.then(|| pml.take_message(route.envelope)).flatten() else {
            return Err(self.post(route, buffer));
        };
        let (envelope, len) = message.summary();
        match pml.receive_message_now(&message, &buffer) {
            true => {
                pml.discard(message);
                Ok(Status::of_message(envelope, len))
            }
            false => Err(pml.receive_message(message, buffer, route.comm.0)),
        }
    }

    /// Starts a receive that the program gets a request for.
    #[inline]
    pub(super) fn start_receive(&mut self, route: Option<Route>, buffer: Buffer) -> RequestHandle {
        let Some(route) = route else { return self.requests.add_task(0, Some(Ok(Status::NO_PROCESS))) };
        self.leave_receive(buffer.len());
        self.post(route, buffer).into()
    }

    #[inline]
    pub(super) fn post(&mut self, route: Route, buffer: Buffer) -> OperationId {
        self.pml().start_checked_receive(route.source(), route.envelope, buffer, route.comm.0)
    }
}
