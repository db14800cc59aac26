//! The requests of `MPI_Rput` and its kin. Most accesses are complete at the origin when they return, and need none.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use super::Window;
use super::memory::Memory;
use super::queue::Until;
use crate::channel::ChannelId;
use crate::handle::{RequestHandle, WinHandle};
use crate::request::Status;
use crate::{Result, wait, with};

/// Runs `access`, which is a put, get or accumulate, and returns a request that ends when it is complete at the origin.
#[inline(always)]
pub fn with_request(handle: WinHandle, rank: i32, access: impl FnOnce() -> Result<()>) -> Result<RequestHandle> {
    let (remote, is_due) = with(|engine| {
        let entry = engine.win(handle)?;
        let rank = entry.member("target_rank", rank)?;
        let is_allowed = rank.is_none() || entry.is_passive();
        require!(is_allowed, RmaSync, "no epoch was begun with MPI_Win_lock or MPI_Win_lock_all");
        Result::Ok((rank.filter(|_| !entry.all_mapped), entry.is_due_to_poll()))
    })?;
    if is_due {
        wait::poll();
    }
    access()?;
    remote.map_or(Ok(RequestHandle::SENT), |rank| request_on(handle, rank))
}

#[inline(never)]
fn request_on(handle: WinHandle, rank: usize) -> Result<RequestHandle> {
    // SAFETY: it is used only during this call.
    let window = with(|engine| engine.win(handle).map(|entry| unsafe { entry.borrow_window() }))?;
    if window.control.is_none() {
        let window = with(|engine| engine.window(handle))?;
        return Ok(wait::start(handle.0, async move { window.settled(rank).await.map(|()| Status::EMPTY) }));
    }
    if !matches!(&window.members[rank].memory, Memory::Private(_, other) if other.needs_buffers()) {
        return Ok(RequestHandle::SENT);
    }
    let mut requests = window.requests.hold();
    let request = with(|engine| engine.main.requests.add_task(handle.0, None));
    requests.push((request, rank));
    if requests.len() == 1 {
        drop(requests);
        wait::in_background(ChannelId::MAIN, complete_requests(with(|engine| engine.window(handle))?));
    }
    Ok(request)
}

/// Ends a window's requests in the next round of progress, so that accesses which follow each other overlap. That takes
/// no longer than single copy would, whatever the targets do.
fn complete_requests(window: Arc<Window>) -> impl Future<Output = Result<()>> {
    let mut is_new = true;
    poll_fn(move |context| {
        if std::mem::take(&mut is_new) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        for (request, rank) in window.requests.hold().drain(..) {
            let outcome = window.complete_commands(rank..rank + 1, Until::Local).map(|_| Status::EMPTY);
            with(|engine| engine.main.requests.finish_task(request, outcome));
        }
        Poll::Ready(Ok(()))
    })
}
