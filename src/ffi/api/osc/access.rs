//! Puts, gets and accumulates.

use ferrule_datatype::Operation;
use ferrule_engine::Result;
use ferrule_engine::osc::access::{self, Items, Target};
use ferrule_engine::osc::requests::with_request;

use crate::arg::osc::*;
use crate::arg::*;

#[inline(always)]
fn target(window: Win, Dest(rank): Dest, displacement: Aint, Count(count): Count, datatype: Type) -> Target {
    Target { window, rank, displacement, count, datatype }
}

/// `MPI_NO_OP` ignores the origin's arguments, right or wrong.
#[inline(always)]
fn operand(origin: Deferred<SentItems>, op: PredefinedOp) -> Result<Items> {
    if op == Operation::NoOp { Ok(Items::NONE) } else { origin.0 }
}

/// Shortcut: osc::put.
#[inline(always)]
pub fn put(
    origin: SentItems,
    target_rank: Dest,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Type,
    win: Win,
) -> Result<()> {
    let target = target(win, target_rank, target_disp, target_count, target_datatype);
    // SAFETY: the program vouches for its buffers.
    unsafe { access::put(origin, target) }
}

/// Shortcut: osc::rput.
pub fn rput(
    origin: SentItems,
    target_rank: Dest,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Type,
    win: Win,
    request: Out<Request>,
) -> Result<()> {
    let issue = || put(origin, target_rank, target_disp, target_count, target_datatype, win);
    request.set(with_request(win, target_rank.0, issue)?)
}

/// Shortcut: osc::get.
#[inline(always)]
pub fn get(
    origin: FetchedItems,
    target_rank: Dest,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Type,
    win: Win,
) -> Result<()> {
    let target = target(win, target_rank, target_disp, target_count, target_datatype);
    // SAFETY: the program vouches for its buffers.
    unsafe { access::get(origin, target) }
}

/// Shortcut: osc::rget.
pub fn rget(
    origin: FetchedItems,
    target_rank: Dest,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Type,
    win: Win,
    request: Out<Request>,
) -> Result<()> {
    let issue = || get(origin, target_rank, target_disp, target_count, target_datatype, win);
    request.set(with_request(win, target_rank.0, issue)?)
}

/// Shortcut: osc::accumulate.
#[inline(always)]
pub fn accumulate(
    origin: SentItems,
    target_rank: Dest,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Type,
    op: PredefinedOp,
    win: Win,
) -> Result<()> {
    let target = target(win, target_rank, target_disp, target_count, target_datatype);
    // SAFETY: the program vouches for its buffers.
    unsafe { access::accumulate(op, origin, None, target) }
}

/// Shortcut: osc::raccumulate.
pub fn raccumulate(
    origin: SentItems,
    target_rank: Dest,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Type,
    op: PredefinedOp,
    win: Win,
    request: Out<Request>,
) -> Result<()> {
    let issue = || accumulate(origin, target_rank, target_disp, target_count, target_datatype, op, win);
    request.set(with_request(win, target_rank.0, issue)?)
}

/// Shortcut: osc::get_accumulate.
#[inline(always)]
pub fn get_accumulate(
    origin: Deferred<SentItems>,
    result: FetchedItems,
    target_rank: Dest,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Type,
    op: PredefinedOp,
    win: Win,
) -> Result<()> {
    let origin = operand(origin, op)?;
    let target = target(win, target_rank, target_disp, target_count, target_datatype);
    // SAFETY: the program vouches for its buffers.
    unsafe { access::accumulate(op, origin, Some(result), target) }
}

/// Shortcut: osc::rget_accumulate.
pub fn rget_accumulate(
    origin: Deferred<SentItems>,
    result: FetchedItems,
    target_rank: Dest,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Type,
    op: PredefinedOp,
    win: Win,
    request: Out<Request>,
) -> Result<()> {
    let issue = || get_accumulate(origin, result, target_rank, target_disp, target_count, target_datatype, op, win);
    request.set(with_request(win, target_rank.0, issue)?)
}

/// Pattern: FetchAndOp.
#[inline(always)]
pub fn fetch_and_op(
    origin_addr: ConstItem,
    result_addr: Item,
    datatype: Type,
    target_rank: Dest,
    target_disp: Aint,
    op: PredefinedOp,
    win: Win,
) -> Result<()> {
    let target = target(win, target_rank, target_disp, Count(1), datatype);
    // SAFETY: the program vouches for its buffers.
    unsafe { access::fetch_and_op(op, origin_addr.0, result_addr.0, target) }
}

/// Pattern: CompareAndSwap.
#[inline(always)]
pub fn compare_and_swap(
    origin_addr: ConstItem,
    compare_addr: ConstItem,
    result_addr: Item,
    datatype: Type,
    target_rank: Dest,
    target_disp: Aint,
    win: Win,
) -> Result<()> {
    let target = target(win, target_rank, target_disp, Count(1), datatype);
    // SAFETY: the program vouches for its buffers.
    unsafe { access::compare_and_swap(origin_addr.0, compare_addr.0, result_addr.0, target) }
}
