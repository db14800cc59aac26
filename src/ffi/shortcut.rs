//! Shortcuts for the calls whose speed is measured in instructions. An export whose function has a `Shortcut:` line
//! tries the one named there first, with the same arguments decoded as the shortcut's own kinds. A shortcut either does
//! the whole call or nothing, and says which; every other case, errors included, is left to the function itself.

pub mod osc;
pub mod query;

use ferrule_engine::handle::RequestHandle;
use ferrule_engine::p2p::{Partner, receive, send};

use crate::arg::*;

#[inline(always)]
pub fn send(data: PlainBuffer, Dest(rank): Dest, Tag(tag): Tag, comm: Comm, form: Form) -> bool {
    let (Some(data), dest) = (data.0, Partner { comm, rank, tag }) else { return false };
    match form {
        Form::Blocking => send::now(data, dest),
        Form::Nonblocking(request) => send::now(data, dest) && request.set(RequestHandle::SENT).is_ok(),
        Form::Persistent(_) => false,
    }
}

#[inline(always)]
pub fn recv(data: PlainBuffer, Source(rank): Source, TagOrAny(tag): TagOrAny, comm: Comm, status: OutStatus) -> bool {
    let Some(data) = data.0 else { return false };
    let Some(received) = receive::now(data, Partner { comm, rank, tag }) else { return false };
    status.set(received);
    true
}

#[inline(always)]
pub fn irecv(
    data: PlainBuffer,
    Source(rank): Source,
    TagOrAny(tag): TagOrAny,
    comm: Comm,
    request: Out<Request>,
) -> bool {
    let Some(data) = data.0 else { return false };
    let Some(posted) = receive::post_now(data, Partner { comm, rank, tag }) else { return false };
    request.set(posted).is_ok()
}
