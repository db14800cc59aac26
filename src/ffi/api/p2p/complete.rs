//! The wait, test and get-status families.

use ferrule_engine::request::{Mode, Outcome, Quorum, RequestList, Status, complete};
use ferrule_engine::{Class, Code, Error, Result};

use crate::arg::*;
use crate::{Abi, CStatus};

/// Stores an outcome's status, and returns its error.
#[inline(always)]
fn report<A: Abi>(statuses: &mut Statuses<A>, slot: usize, outcome: Outcome) -> Option<Error> {
    if let Some(status) = statuses.get(slot) {
        write_status::<A>(status, outcome.status);
        if !outcome.was_active {
            *status.error() = A::MPI_SUCCESS;
        }
    }
    outcome.error
}

/// Completes at most one request, and passes `answer` whether the quorum was met and which request it was.
#[inline(always)]
fn one<A: Abi>(
    mut requests: impl RequestList,
    (quorum, mode): (Quorum, Mode),
    mut status: OneStatus<A>,
    answer: impl FnOnce(bool, Option<usize>) -> Result<()>,
) -> Result<()> {
    status.expect(1)?;
    let (mut which, mut failure) = (None, None);
    let met = complete(
        &mut requests,
        quorum,
        mode,
        #[inline(always)]
        |index, outcome| {
            (which, failure) = (Some(index), report(&mut status, 0, outcome));
        },
    )?;
    if met && which.is_none() {
        report(&mut status, 0, Outcome { status: Status::EMPTY, error: None, was_active: false });
    }
    answer(met, which)?;
    failure.map_or(Ok(()), Err)
}

/// Completes several requests, passing `each` the slot and index of every one, and `answer` whether the quorum was met
/// and how many there were.
#[inline(always)]
fn several<A: Abi>(
    mut requests: Requests<A>,
    (quorum, mode): (Quorum, Mode),
    mut statuses: Statuses<A>,
    mut each: impl FnMut(usize, usize),
    answer: impl FnOnce(bool, usize) -> Result<()>,
) -> Result<()> {
    statuses.expect(requests.count())?;
    let (mut slots, mut failures) = (0, Vec::new());
    let met = complete(
        &mut requests,
        quorum,
        mode,
        #[inline(always)]
        |index, outcome| {
            if let Some(error) = report(&mut statuses, slots, outcome) {
                failures.push((slots, index, error));
            }
            // The standard leaves the field alone, but MPICH and Open MPI both set it here, and programs read it.
            if let Some(status) = statuses.get(slots).filter(|_| (quorum, mode) == (Quorum::All, Mode::Wait)) {
                *status.error() = A::MPI_SUCCESS;
            }
            each(slots, index);
            slots += 1;
        },
    )?;
    answer(met, slots)?;
    if failures.is_empty() { Ok(()) } else { Err(in_status(statuses, slots, &failures)) }
}

#[cold]
fn in_status<A: Abi>(mut statuses: Statuses<A>, slots: usize, failures: &[(usize, usize, Error)]) -> Error {
    let codes = (0..slots).map(|slot| (slot, A::MPI_SUCCESS));
    for (slot, code) in codes.chain(failures.iter().map(|(slot, _, error)| (*slot, code_to_c::<A>(error.code())))) {
        if let Some(status) = statuses.get(slot) {
            *status.error() = code;
        }
    }
    let is_cause = |(.., error): &&(_, _, Error)| error.code() != Code::Class(Class::Pending);
    let (_, index, first) = failures.iter().find(is_cause).unwrap_or(&failures[0]);
    first.clone().in_status(*index)
}

fn all<A: Abi>(requests: Requests<A>, mode: Mode, flag: Out<Flag>, statuses: Statuses<A>) -> Result<()> {
    several(requests, (Quorum::All, mode), statuses, |_, _| {}, |met, _| flag.set(met))
}

fn any<A: Abi>(
    requests: Requests<A>,
    mode: Mode,
    index: Out<Index>,
    flag: Out<Flag>,
    status: OneStatus<A>,
) -> Result<()> {
    one(requests, (Quorum::Any, mode), status, |met, which| index.set(which).and(flag.set(met)))
}

fn some<A: Abi>(
    requests: Requests<A>,
    mode: Mode,
    outcount: Out<MaybeNatural>,
    indices: OutArray<Index>,
    statuses: Statuses<A>,
) -> Result<()> {
    indices.expect(requests.count())?;
    let each = |slot, index| indices.set(slot, Some(index)).expect("the array is there, and an index fits an int");
    several(requests, (Quorum::Some, mode), statuses, each, |met, slots| {
        outcount.set((!met || slots > 0).then_some(slots))
    })
}

/// Shortcut: query::wait.
pub fn wait<A: Abi>(request: OneRequest<A>, status: OneStatus<A>) -> Result<()> {
    one(request, (Quorum::All, Mode::Wait), status, |_, _| Ok(()))
}

/// Polling: Once.
pub fn test<A: Abi>(request: OneRequest<A>, flag: Out<Flag>, status: OneStatus<A>) -> Result<()> {
    one(request, (Quorum::All, Mode::Test), status, |met, _| flag.set(met))
}

/// Effect: Inspect.
/// Polling: Once.
pub fn request_get_status<A: Abi>(request: Request, flag: Out<Flag>, status: OneStatus<A>) -> Result<()> {
    one(request, (Quorum::All, Mode::Inspect), status, |met, _| flag.set(met))
}

pub fn waitall<A: Abi>(requests: Requests<A>, statuses: Statuses<A>) -> Result<()> {
    several(requests, (Quorum::All, Mode::Wait), statuses, |_, _| {}, |_, _| Ok(()))
}

/// Polling: Once.
pub fn testall<A: Abi>(requests: Requests<A>, flag: Out<Flag>, statuses: Statuses<A>) -> Result<()> {
    all(requests, Mode::Test, flag, statuses)
}

/// Effect: Inspect.
/// Polling: Once.
pub fn request_get_status_all<A: Abi>(
    requests: ConstRequests<A>,
    flag: Out<Flag>,
    statuses: Statuses<A>,
) -> Result<()> {
    all(requests, Mode::Inspect, flag, statuses)
}

pub fn waitany<A: Abi>(requests: Requests<A>, indx: Out<Index>, status: OneStatus<A>) -> Result<()> {
    one(requests, (Quorum::Any, Mode::Wait), status, |_, which| indx.set(which))
}

/// Polling: Once.
pub fn testany<A: Abi>(requests: Requests<A>, indx: Out<Index>, flag: Out<Flag>, status: OneStatus<A>) -> Result<()> {
    any(requests, Mode::Test, indx, flag, status)
}

/// Effect: Inspect.
/// Polling: Once.
pub fn request_get_status_any<A: Abi>(
    requests: ConstRequests<A>,
    indx: Out<Index>,
    flag: Out<Flag>,
    status: OneStatus<A>,
) -> Result<()> {
    any(requests, Mode::Inspect, indx, flag, status)
}

pub fn waitsome<A: Abi>(
    requests: Requests<A>,
    outcount: Out<MaybeNatural>,
    indices: OutArray<Index>,
    statuses: Statuses<A>,
) -> Result<()> {
    some(requests, Mode::Wait, outcount, indices, statuses)
}

/// Polling: Once.
pub fn testsome<A: Abi>(
    requests: Requests<A>,
    outcount: Out<MaybeNatural>,
    indices: OutArray<Index>,
    statuses: Statuses<A>,
) -> Result<()> {
    some(requests, Mode::Test, outcount, indices, statuses)
}

/// Effect: Inspect.
/// Polling: Once.
pub fn request_get_status_some<A: Abi>(
    requests: ConstRequests<A>,
    outcount: Out<MaybeNatural>,
    indices: OutArray<Index>,
    statuses: Statuses<A>,
) -> Result<()> {
    some(requests, Mode::Inspect, outcount, indices, statuses)
}
