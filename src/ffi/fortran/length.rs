//! The lengths of arrays that must be converted before a call. With a bad argument a length is 0, and the body then
//! reports the argument.

use std::ffi::c_int;

use ferrule_engine::coll::topology_of;
use ferrule_engine::comm::Comm;
use ferrule_engine::handle::{CommHandle, Kind};
use ferrule_engine::with;

use super::{Fortran, Ref, number, value};

#[inline(always)]
pub unsafe fn length(count: Ref) -> usize {
    // SAFETY: the module's contract.
    usize::try_from(unsafe { value::<c_int>(count) }).unwrap_or(0)
}

unsafe fn ask<A: Fortran, T: Default>(comm: Ref, question: fn(&Comm) -> T) -> T {
    // SAFETY: the module's contract.
    let number = unsafe { number::<A>(Kind::Comm, comm) };
    with(|engine| engine.comm(CommHandle(number)).map(question).unwrap_or_default())
}

/// The number of blocks of an all-to-all.
pub unsafe fn peers<A: Fortran>(comm: Ref) -> usize {
    // SAFETY: the module's contract.
    unsafe { ask::<A, _>(comm, |comm| comm.remote_group().unwrap_or(comm.group()).size()) }
}

/// The same on the sending side, whose arrays are ignored in place.
pub unsafe fn peers_sent_to<A: Fortran>(sendbuf: Ref, comm: Ref) -> usize {
    // SAFETY: the module's contract.
    if sendbuf == A::sentinels().in_place { 0 } else { unsafe { peers::<A>(comm) } }
}

/// The numbers of sources and of destinations.
pub unsafe fn degrees<A: Fortran>(comm: Ref) -> (usize, usize) {
    // SAFETY: the module's contract.
    let comm = CommHandle(unsafe { number::<A>(Kind::Comm, comm) });
    let topology = topology_of(&comm);
    topology.map_or((0, 0), |topology| (topology.neighbours.sources.len(), topology.neighbours.destinations.len()))
}

pub unsafe fn is_root<A: Fortran>(root: Ref, comm: Ref) -> bool {
    // SAFETY: the module's contract.
    unsafe { ask::<A, _>(comm, |comm| Some(comm.rank as c_int)) == Some(value(root)) }
}

/// A length that only the root must get right.
pub unsafe fn length_at_root<A: Fortran>(count: Ref, root: Ref, comm: Ref) -> usize {
    // SAFETY: the module's contract.
    unsafe { if is_root::<A>(root, comm) { length(count) } else { 0 } }
}
