//! The shortcuts of the calls that only look something up, and that programs make in their inner loops.

use std::ffi::c_int;

use ferrule_engine::handle::Handle;
use ferrule_engine::request::Status;
use ferrule_engine::{process, types};

use crate::arg::unchecked::{Place, Unchecked};
use crate::arg::*;
use crate::{Abi, CStatus, observe};

#[inline(always)]
fn unobserved(answer: impl FnOnce() -> Option<()>) -> bool {
    !observe::is_on() && answer().is_some()
}

#[inline(always)]
pub fn comm_rank<A>(comm: Unchecked<Comm>, rank: Place<A, c_int>) -> bool {
    unobserved(|| rank.set(comm.0.find()?.rank as c_int))
}

#[inline(always)]
pub fn comm_size<A>(comm: Unchecked<Comm>, size: Place<A, c_int>) -> bool {
    unobserved(|| size.set(comm.0.find()?.size as c_int))
}

#[inline(always)]
pub fn comm_test_inter<A>(comm: Unchecked<Comm>, flag: Place<A, c_int>) -> bool {
    unobserved(|| flag.set(comm.0.find()?.remote_group().is_some()))
}

#[inline(always)]
pub fn type_size<A, C: CInteger>(datatype: Unchecked<Type>, size: Place<A, C>) -> bool {
    unobserved(|| size.set(types::measures(datatype.0)?.size as i64))
}

#[inline(always)]
pub fn type_get_extent<A, C: CInteger>(datatype: Unchecked<Type>, lb: Place<A, C>, extent: Place<A, C>) -> bool {
    unobserved(|| {
        let measures = types::measures(datatype.0)?;
        lb.set(measures.lb as i64)?;
        extent.set(measures.extent as i64)
    })
}

/// A division would take as long as the rest of the call.
#[inline(always)]
pub fn get_count<A: Abi, C: CInteger>(
    status: Place<A, A::Status>,
    datatype: Unchecked<Type>,
    count: Place<A, C>,
) -> bool {
    unobserved(|| {
        (status.address() != A::MPI_STATUS_IGNORE).then_some(())?;
        let (bytes, size) = (status.get()?.hidden().0, types::measures(datatype.0)?.size);
        (size.is_power_of_two() && bytes & (size - 1) == 0).then_some(())?;
        count.set((bytes >> size.trailing_zeros()) as i64)
    })
}

#[inline(always)]
pub fn get_address<A>(location: Address, address: Place<A, isize>) -> bool {
    unobserved(|| address.set(location.0 as isize))
}

#[inline(always)]
pub fn initialized<A>(flag: Place<A, c_int>) -> bool {
    unobserved(|| process::level_while_running().and_then(|_| flag.set(true)))
}

#[inline(always)]
pub fn finalized<A>(flag: Place<A, c_int>) -> bool {
    unobserved(|| process::level_while_running().and_then(|_| flag.set(false)))
}

#[inline(always)]
pub fn query_thread<A: Abi>(provided: Place<A, c_int>) -> bool {
    unobserved(|| provided.set(ToC::<A, c_int>::to_c(process::level_while_running()?, "").ok()?))
}

/// For a null request, or a send that ended as it began.
#[inline(always)]
pub fn wait<A: Abi>(request: Place<A, A::Handle>, mut status: Place<A, A::Status>) -> bool {
    unobserved(|| {
        let handle = Request::from_number(A::decode(Request::KIND, request.get()?).ok()?);
        [Request::NULL, Request::SENT].contains(&handle).then_some(())?;
        if status.address() != A::MPI_STATUS_IGNORE {
            let status = status.edit()?;
            write_status::<A>(status, Status::EMPTY);
            if handle == Request::NULL {
                *status.error() = A::MPI_SUCCESS;
            }
        }
        if handle == Request::NULL { Some(()) } else { request.set(A::encode(Request::NULL.0)) }
    })
}
