//! Sends and receives.

use ferrule_engine::Result;
use ferrule_engine::p2p::send::Mode;
use ferrule_engine::p2p::sendrecv::Exchange;
use ferrule_engine::p2p::{Partner, receive, send};

use crate::arg::*;

fn send_in(mode: Mode, data: SendBuffer, Dest(rank): Dest, Tag(tag): Tag, comm: Comm, form: Form) -> Result<()> {
    let dest = Partner { comm, rank, tag };
    match form {
        Form::Blocking => send::blocking(mode, data, dest),
        Form::Nonblocking(request) => request.set(send::nonblocking(mode, data, dest)?),
        Form::Persistent(request) => request.set(send::persistent(mode, data, dest)?),
    }
}

#[inline(always)]
pub(super) fn from(Source(rank): Source, TagOrAny(tag): TagOrAny, comm: Comm) -> Partner {
    Partner { comm, rank, tag }
}

/// Shortcut: send.
pub fn send(data: SendBuffer, dest: Dest, tag: Tag, comm: Comm, form: Form) -> Result<()> {
    send_in(Mode::Standard, data, dest, tag, comm, form)
}

pub fn ssend(data: SendBuffer, dest: Dest, tag: Tag, comm: Comm, form: Form) -> Result<()> {
    send_in(Mode::Synchronous, data, dest, tag, comm, form)
}

pub fn bsend(data: SendBuffer, dest: Dest, tag: Tag, comm: Comm, form: Form) -> Result<()> {
    send_in(Mode::Buffered, data, dest, tag, comm, form)
}

/// Shortcut: send.
pub fn rsend(data: SendBuffer, dest: Dest, tag: Tag, comm: Comm, form: Form) -> Result<()> {
    send_in(Mode::Standard, data, dest, tag, comm, form)
}

/// Shortcut: recv.
pub fn recv(data: RecvBuffer, source: Source, tag: TagOrAny, comm: Comm, status: OutStatus) -> Result<()> {
    let (received, result) = receive::blocking(data, from(source, tag, comm));
    status.set(received);
    result
}

/// Shortcut: irecv.
pub fn irecv(data: RecvBuffer, source: Source, tag: TagOrAny, comm: Comm, request: Out<Request>) -> Result<()> {
    request.set(receive::nonblocking(data, from(source, tag, comm))?)
}

/// Effect: Persistent.
pub fn recv_init(data: RecvBuffer, source: Source, tag: TagOrAny, comm: Comm, request: Out<Request>) -> Result<()> {
    request.set(receive::persistent(data, from(source, tag, comm))?)
}

#[inline(always)]
fn exchange(outgoing: Option<SendBuffer>, dest: Dest, tag: Tag, incoming: RecvBuffer, source: Partner) -> Exchange {
    Exchange { outgoing, dest: Partner { comm: source.comm, rank: dest.0, tag: tag.0 }, incoming, source }
}

#[inline(always)]
fn finish(exchange: Exchange, status: OutStatus) -> Result<()> {
    let (received, result) = exchange.blocking();
    status.set(received);
    result
}

#[inline(always)]
pub fn sendrecv(
    send: SendBuffer,
    dest: Dest,
    sendtag: Tag,
    recv: RecvBuffer,
    source: Source,
    recvtag: TagOrAny,
    comm: Comm,
    status: OutStatus,
) -> Result<()> {
    finish(exchange(Some(send), dest, sendtag, recv, from(source, recvtag, comm)), status)
}

pub fn sendrecv_replace(
    data: RecvBuffer,
    dest: Dest,
    sendtag: Tag,
    source: Source,
    recvtag: TagOrAny,
    comm: Comm,
    status: OutStatus,
) -> Result<()> {
    finish(exchange(None, dest, sendtag, data, from(source, recvtag, comm)), status)
}

pub fn isendrecv(
    send: SendBuffer,
    dest: Dest,
    sendtag: Tag,
    recv: RecvBuffer,
    source: Source,
    recvtag: TagOrAny,
    comm: Comm,
    request: Out<Request>,
) -> Result<()> {
    request.set(exchange(Some(send), dest, sendtag, recv, from(source, recvtag, comm)).nonblocking()?)
}

pub fn isendrecv_replace(
    data: RecvBuffer,
    dest: Dest,
    sendtag: Tag,
    source: Source,
    recvtag: TagOrAny,
    comm: Comm,
    request: Out<Request>,
) -> Result<()> {
    request.set(exchange(None, dest, sendtag, data, from(source, recvtag, comm)).nonblocking()?)
}
