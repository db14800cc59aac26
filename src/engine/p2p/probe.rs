//! Probes, and the receives of messages that a matched probe has taken.

use ferrule_pml::{CHANNELS, Message, OperationId};
use ferrule_sys::table::{self, Table};

use super::{Partner, Route, receive};
use crate::channel::{Channel, ChannelId};
use crate::comm::Subcontext;
use crate::failure::{revoked, unacknowledged};
use crate::handle::{Handle, Kind, MessageHandle, RequestHandle};
use crate::request::{self, Status};
use crate::wait::{self, Subject};
use crate::{Buffer, Class, Result};

/// A message's key has its channel above this many bits of serial number.
const SERIAL_BITS: u32 = table::SERIAL_BITS - CHANNELS.ilog2();

impl MessageHandle {
    pub(crate) fn table<T>(channel: ChannelId) -> Table<T> {
        let prefix = table::prefix_of(Kind::Message as u8) | (channel.index() as u32) << SERIAL_BITS;
        Table::with_prefix(prefix, SERIAL_BITS)
    }

    fn channel(self) -> ChannelId {
        ChannelId::from_bits(self.0 >> SERIAL_BITS)
    }
}

/// Looks for a message, and waits for one if `block` is set.
pub fn probe(source: Partner, block: bool) -> Result<Option<Status>> {
    let direct = receive::watch_ring(source, |channel, peer, pattern, spins| {
        channel.pml.as_mut()?.probe_now(peer, pattern, if block { spins } else { 0 })
    });
    if let Some((envelope, len)) = direct {
        return Ok(Some(Status::of_message(envelope, len)));
    }
    search(source, block, Status::NO_PROCESS, |channel, route| {
        channel.pml().probe(route.envelope).map(|(envelope, len)| Status::of_message(envelope, len))
    })
}

/// Like [`probe`], and keeps the message from every other receive.
pub fn take(source: Partner, block: bool) -> Result<Option<(MessageHandle, Status)>> {
    let keep = |channel: &mut Channel, message: Message| {
        let (envelope, len) = message.summary();
        (MessageHandle(channel.probed.insert((message, source.comm))), Status::of_message(envelope, len))
    };
    let direct = receive::watch_ring(source, |channel, peer, pattern, spins| {
        let message = channel.pml.as_mut()?.take_now(peer, pattern, if block { spins } else { 0 })?;
        Some(keep(channel, message))
    });
    if direct.is_some() {
        return Ok(direct);
    }
    search(source, block, (MessageHandle::NO_PROC, Status::NO_PROCESS), |channel, route| {
        channel.pml().take_message(route.envelope).map(|message| keep(channel, message))
    })
}

fn search<T>(
    source: Partner,
    block: bool,
    of_no_process: T,
    look: impl Fn(&mut Channel, Route) -> Option<T>,
) -> Result<Option<T>> {
    let (Some(route), _) = source.route_from(Subcontext::PointToPoint)? else {
        return Ok(Some(of_no_process));
    };
    let look = |channel: &mut Channel| {
        if channel.is_revoked(route.envelope.context) {
            return Some(Err(revoked()));
        }
        if route.peer.is_none() && channel.has_unacknowledged_source(route.comm) {
            // The loop would end before it had made any progress.
            channel.pml().progress();
            return Some(look(channel, route).ok_or_else(|| unacknowledged(Class::ProcFailed)));
        }
        look(channel, route).map(Ok).or_else(|| channel.require_way(route.source(), route.envelope).err().map(Err))
    };
    if block {
        return wait::until_on(route.channel(), Subject::Message(route.envelope), look).map(Some);
    }
    let look = || route.channel().with(look);
    look().or_else(|| wait::poll_on(route.channel().into()).then(look).flatten()).transpose()
}

/// `None` for the message of `MPI_PROC_NULL`.
fn start_receive(handle: MessageHandle, buffer: Buffer, attended: bool) -> Result<Option<OperationId>> {
    if handle == MessageHandle::NO_PROC {
        return Ok(None);
    }
    handle.channel().with(|channel| {
        let (message, comm) = channel.probed.remove(handle.0).ok_or_else(|| handle.invalid())?;
        if !attended {
            channel.leave_receive(message.summary().1);
        }
        Ok(Some(channel.pml().receive_message(message, buffer, comm.0)))
    })
}

/// The outer error leaves the message as it was; the inner one, of a truncated message, comes with a status.
pub fn receive_blocking(handle: MessageHandle, buffer: Buffer) -> Result<(Status, Result<()>)> {
    let direct = handle.channel().with(|channel| {
        let (message, _) = channel.probed.get(handle.0)?;
        let (envelope, len) = channel.pml.as_mut()?.receive_message_now(message, &buffer).then(|| message.summary())?;
        let (message, _) = channel.probed.remove(handle.0)?;
        channel.pml().discard(message);
        Some(Status::of_message(envelope, len))
    });
    if let Some(status) = direct {
        return Ok((status, Ok(())));
    }
    Ok(start_receive(handle, buffer, true)?.map_or((Status::NO_PROCESS, Ok(())), receive::wait_for))
}

pub fn receive_nonblocking(handle: MessageHandle, buffer: Buffer) -> Result<RequestHandle> {
    Ok(start_receive(handle, buffer, false)?
        .map_or_else(|| request::ended(0, Ok(Status::NO_PROCESS)), RequestHandle::from))
}
