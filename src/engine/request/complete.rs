//! The wait, test and get-status families, as one function.

use std::cell::Cell;

use super::Status;
use super::outcome::{Outcome, Readiness, collect_success, finish};
use crate::channel::{ChannelId, ChannelSet};
use crate::handle::{Handle, RequestHandle};
use crate::wait::{self, Check, Subject};
use crate::{Class, Code, Result, failure, with};

/// A longer list is not looked through while frames keep coming, nor again until one has come.
const LONGEST_SHORT_LIST: usize = 64;

thread_local! {
    /// Where this thread's next search for any request of a long list starts. From the front, it would pass the same
    /// finished ones again and again.
    static NEXT_TO_TRY: Cell<usize> = const { Cell::new(0) };
}

/// For a checkpoint, after which a replay must search as the first run did.
pub(crate) fn restart_searches() {
    NEXT_TO_TRY.set(0);
}

/// The program's array of requests.
pub trait RequestList {
    fn count(&self) -> usize;
    fn get(&self, index: usize) -> Result<RequestHandle>;
    /// Sets an entry to the null request.
    fn clear(&mut self, index: usize);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quorum {
    All,
    /// One that has ended: in a short list, the first.
    Any,
    /// All that have ended, if there is one.
    Some,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Wait,
    Test,
    /// Like `Test`, but leaves the requests as they are.
    Inspect,
}

/// Passes `report` the index and outcome of each request of the quorum. Returns `false` if a test found no quorum.
/// If no request is active, `Any` and `Some` return `true` and report nothing.
#[inline(always)]
pub fn complete(
    list: &mut impl RequestList,
    quorum: Quorum,
    mode: Mode,
    mut report: impl FnMut(usize, Outcome),
) -> Result<bool> {
    let first = match (mode, quorum) {
        (Mode::Wait, Quorum::All) if list.count() > 1 && failure::is_survivable() => {
            return wait_for_all_or_a_failure(list, &mut report).map(|()| true);
        }
        // Waiting for all needs no scan: each request is waited for in its turn.
        (Mode::Wait, Quorum::All) => 0,
        (Mode::Wait, _) => await_quorum(list, quorum)?,
        _ => {
            let Ok(first) = test_quorum(list, quorum)? else { return Ok(false) };
            first
        }
    };
    let mut is_met = true;
    for index in first..list.count() {
        let handle = list.get(index)?;
        if quorum != Quorum::All && index != first && !handle.readiness()?.is_reportable() {
            continue;
        }
        if mode != Mode::Inspect
            && let Some(status) = collect_success(handle, mode == Mode::Wait)
        {
            list.clear(index);
            report(index, Outcome::of(status, None));
        } else {
            let (outcome, is_gone) = finish(handle, mode != Mode::Inspect)?;
            if is_gone {
                list.clear(index);
            }
            if mode != Mode::Wait && outcome.error.as_ref().is_some_and(|error| error.code() == STALLED) {
                is_met = false;
            }
            report(index, outcome);
        }
        if quorum == Quorum::Any {
            break;
        }
    }
    Ok(is_met)
}

const STALLED: Code = Code::Class(Class::ProcFailedPending);

/// The index of the first request to report, which is past the end if none is active.
#[inline(always)]
fn scan_list(list: &impl RequestList, quorum: Quorum, start: usize) -> Result<Check<usize>> {
    if list.count() > 1 && ChannelSet::open() == ChannelSet::MAIN {
        ChannelId::MAIN.with(|channel| {
            scan_by(
                list,
                quorum,
                start,
                #[inline(always)]
                |handle| channel.readiness_of_any(handle),
            )
        })
    } else {
        scan_by(list, quorum, start, RequestHandle::readiness)
    }
}

#[inline(always)]
fn scan_by(
    list: &impl RequestList,
    quorum: Quorum,
    start: usize,
    mut readiness_of: impl FnMut(RequestHandle) -> Result<Readiness>,
) -> Result<Check<usize>> {
    let (mut awaited, count) = (ChannelSet::EMPTY, list.count());
    for step in start..start + count {
        let index = if step < count { step } else { step - count };
        let handle = list.get(index)?;
        match readiness_of(handle)? {
            Readiness::Pending if quorum == Quorum::All => return Ok(Err(handle.channel().into())),
            Readiness::Pending => awaited = awaited.with(handle.channel()),
            readiness if readiness.is_reportable() && quorum != Quorum::All => return Ok(Ok(index)),
            _ => {}
        }
    }
    Ok(if awaited != ChannelSet::EMPTY {
        Err(awaited)
    } else {
        Ok(if quorum == Quorum::All { 0 } else { list.count() })
    })
}

/// The channels of the requests that have one. A round on none is one on the main channel.
#[inline(always)]
fn channels_of(list: &impl RequestList) -> ChannelSet {
    let open = ChannelSet::open();
    if open == ChannelSet::MAIN {
        return open;
    }
    let handles = (0..list.count()).filter_map(|index| list.get(index).ok());
    let real = handles.filter(|handle| ![RequestHandle::NULL, RequestHandle::SENT].contains(handle));
    real.fold(ChannelSet::EMPTY, |channels, handle| channels.with(handle.channel()))
}

#[inline(always)]
fn test_quorum(list: &impl RequestList, quorum: Quorum) -> Result<Check<usize>> {
    if list.count() > LONGEST_SHORT_LIST {
        return scan_long_list(list, quorum, true);
    }
    match scan_list(list, quorum, 0)? {
        Err(_) if wait::poll_on(channels_of(list)) => scan_list(list, quorum, 0),
        found => Ok(found),
    }
}

#[inline(always)]
fn await_quorum(list: &impl RequestList, quorum: Quorum) -> Result<usize> {
    if list.count() > LONGEST_SHORT_LIST {
        return await_long_list(list, quorum);
    }
    wait::drive_for(Subject::Any, || {
        scan_list(list, quorum, 0).map_or_else(|error| Ok(Err(error)), |found| found.map(Ok))
    })
}

#[inline(never)]
fn scan_long_list(list: &impl RequestList, quorum: Quorum, is_test: bool) -> Result<Check<usize>> {
    let start = if quorum == Quorum::Any { NEXT_TO_TRY.get() % list.count() } else { 0 };
    let likely = list.get(start)?;
    let is_likely_ready = quorum == Quorum::Any && likely.readiness()?.is_reportable();
    let channels = if is_likely_ready { likely.channel().into() } else { channels_of(list) };
    if !is_likely_ready {
        wait::drain(channels, list.count());
    }
    if is_test {
        wait::poll_on(channels);
    }
    let found = scan_list(list, quorum, start)?;
    found.iter().filter(|_| quorum == Quorum::Any).for_each(|index| NEXT_TO_TRY.set(index + 1));
    Ok(found)
}

#[inline(never)]
fn await_long_list(list: &impl RequestList, quorum: Quorum) -> Result<usize> {
    let mut seen = None;
    loop {
        let awaited = match scan_long_list(list, quorum, false)? {
            Ok(first) => return Ok(first),
            Err(awaited) => awaited,
        };
        // Only a count that was read before a scan covers all that the scan has missed.
        let is_news = |activity: &u64| seen != Some((awaited, *activity));
        let activity = wait::drive_for(Subject::Any, || Some(awaited.activity()).filter(is_news).ok_or(awaited));
        seen = Some((awaited, activity));
    }
}

/// Once a process has failed, the other requests may never end: their peers may have gone off to recover. So the first
/// request that a failure has hit ends the wait, and those that are still active report that.
#[inline(never)]
fn wait_for_all_or_a_failure(list: &mut dyn RequestList, report: &mut dyn FnMut(usize, Outcome)) -> Result<()> {
    let mut outcomes: Vec<Option<Outcome>> = (0..list.count()).map(|_| None).collect();
    // A stalled receive may get its message before it is finished here. Then nothing has failed, and the wait goes on.
    while outcomes.iter().any(Option::is_none) && outcomes.iter().flatten().all(|outcome| outcome.error.is_none()) {
        await_all_or_a_failure(list)?;
        for (index, place) in outcomes.iter_mut().enumerate().filter(|(_, place)| place.is_none()) {
            let handle = list.get(index)?;
            if handle.readiness()? != Readiness::Pending {
                let (outcome, is_gone) = finish(handle, true)?;
                if is_gone {
                    list.clear(index);
                }
                *place = Some(outcome);
            }
        }
    }
    let still_active = || Outcome::of(Status::EMPTY, Some(error!(Pending, "it is still active")));
    outcomes.into_iter().enumerate().for_each(|(index, outcome)| report(index, outcome.unwrap_or_else(still_active)));
    Ok(())
}

/// A job that survives failures has only the main channel.
fn await_all_or_a_failure(list: &dyn RequestList) -> Result<()> {
    let mut first_pending = 0;
    let mut is_over = || {
        while first_pending < list.count() && list.get(first_pending)?.readiness()? != Readiness::Pending {
            first_pending += 1;
        }
        with(|engine| {
            let mut is_over = first_pending == list.count();
            for index in 0..if engine.main.has_failures() { list.count() } else { 0 } {
                is_over |= engine.main.is_hit_by_failure(list.get(index)?)?;
            }
            Result::Ok(is_over)
        })
    };
    wait::drive(|| is_over().map(|is_over| is_over.then_some(())).transpose())
}

/// A request that was passed by value, which only [`Mode::Inspect`] can use.
impl RequestList for RequestHandle {
    fn count(&self) -> usize {
        1
    }

    fn get(&self, _: usize) -> Result<RequestHandle> {
        Ok(*self)
    }

    fn clear(&mut self, _: usize) {
        *self = Self::NULL;
    }
}
