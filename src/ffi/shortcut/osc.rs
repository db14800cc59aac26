//! The shortcuts of one-sided calls.

use ferrule_engine::handle::RequestHandle;
use ferrule_engine::osc::access::{Items, Target};
use ferrule_engine::osc::passive::Completion;
use ferrule_engine::osc::shortcut;

use crate::arg::unchecked::Unchecked;
use crate::arg::*;

type Number = Unchecked<i64>;
type Data = Unchecked<Items>;

#[inline(always)]
fn target(rank: Number, disp: Number, count: Number, datatype: Unchecked<Type>, win: Unchecked<Win>) -> Target {
    Target { window: win.0, rank: rank.0 as i32, displacement: disp.0, count: count.0 as usize, datatype: datatype.0 }
}

#[inline(always)]
pub fn put(
    origin: Data,
    rank: Number,
    disp: Number,
    count: Number,
    datatype: Unchecked<Type>,
    win: Unchecked<Win>,
) -> bool {
    // SAFETY: the program vouches for its buffers.
    unsafe { shortcut::copy(true, false, origin.0, target(rank, disp, count, datatype, win)) }.is_some()
}

#[inline(always)]
pub fn rput(
    origin: Data,
    rank: Number,
    disp: Number,
    count: Number,
    datatype: Unchecked<Type>,
    win: Unchecked<Win>,
    request: Out<Request>,
) -> bool {
    // SAFETY: the program vouches for its buffers.
    unsafe { shortcut::copy(true, true, origin.0, target(rank, disp, count, datatype, win)) }.is_some()
        && request.set(RequestHandle::SENT).is_ok()
}

#[inline(always)]
pub fn get(
    origin: Data,
    rank: Number,
    disp: Number,
    count: Number,
    datatype: Unchecked<Type>,
    win: Unchecked<Win>,
) -> bool {
    // SAFETY: the program vouches for its buffers.
    unsafe { shortcut::copy(false, false, origin.0, target(rank, disp, count, datatype, win)) }.is_some()
}

#[inline(always)]
pub fn rget(
    origin: Data,
    rank: Number,
    disp: Number,
    count: Number,
    datatype: Unchecked<Type>,
    win: Unchecked<Win>,
    request: Out<Request>,
) -> bool {
    // SAFETY: the program vouches for its buffers.
    unsafe { shortcut::copy(false, true, origin.0, target(rank, disp, count, datatype, win)) }.is_some()
        && request.set(RequestHandle::SENT).is_ok()
}

#[inline(always)]
pub fn accumulate(
    origin: Data,
    rank: Number,
    disp: Number,
    count: Number,
    datatype: Unchecked<Type>,
    op: Unchecked<Op>,
    win: Unchecked<Win>,
) -> bool {
    // SAFETY: the program vouches for its buffers.
    unsafe { shortcut::accumulate(op.0.0, false, origin.0, None, target(rank, disp, count, datatype, win)) }.is_some()
}

#[inline(always)]
pub fn raccumulate(
    origin: Data,
    rank: Number,
    disp: Number,
    count: Number,
    datatype: Unchecked<Type>,
    op: Unchecked<Op>,
    win: Unchecked<Win>,
    request: Out<Request>,
) -> bool {
    // SAFETY: the program vouches for its buffers.
    unsafe { shortcut::accumulate(op.0.0, true, origin.0, None, target(rank, disp, count, datatype, win)) }.is_some()
        && request.set(RequestHandle::SENT).is_ok()
}

#[inline(always)]
pub fn get_accumulate(
    origin: Data,
    result: Data,
    rank: Number,
    disp: Number,
    count: Number,
    datatype: Unchecked<Type>,
    op: Unchecked<Op>,
    win: Unchecked<Win>,
) -> bool {
    // SAFETY: the program vouches for its buffers.
    unsafe { shortcut::accumulate(op.0.0, false, origin.0, Some(result.0), target(rank, disp, count, datatype, win)) }
        .is_some()
}

#[inline(always)]
pub fn rget_accumulate(
    origin: Data,
    result: Data,
    rank: Number,
    disp: Number,
    count: Number,
    datatype: Unchecked<Type>,
    op: Unchecked<Op>,
    win: Unchecked<Win>,
    request: Out<Request>,
) -> bool {
    // SAFETY: the program vouches for its buffers.
    unsafe { shortcut::accumulate(op.0.0, true, origin.0, Some(result.0), target(rank, disp, count, datatype, win)) }
        .is_some()
        && request.set(RequestHandle::SENT).is_ok()
}

#[inline(always)]
pub fn flush(rank: Number, win: Unchecked<Win>) -> bool {
    shortcut::flush(win.0, Some(rank.0 as i32), Completion::Both).is_some()
}

#[inline(always)]
pub fn flush_all(win: Unchecked<Win>) -> bool {
    shortcut::flush(win.0, None, Completion::Both).is_some()
}

#[inline(always)]
pub fn flush_local(rank: Number, win: Unchecked<Win>) -> bool {
    shortcut::flush(win.0, Some(rank.0 as i32), Completion::Origin).is_some()
}

#[inline(always)]
pub fn flush_local_all(win: Unchecked<Win>) -> bool {
    shortcut::flush(win.0, None, Completion::Origin).is_some()
}
