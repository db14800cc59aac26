//! Questions about a communicator, and its hints.

use ferrule_engine::comm::hints;
use ferrule_engine::constructors::hardware;
use ferrule_engine::{Result, with};

use crate::arg::comm::*;
use crate::arg::*;

/// Shortcut: query::comm_rank.
pub fn comm_rank(comm: Comm, rank: Out<Natural>) -> Result<()> {
    rank.set(comm.get()?.rank)
}

/// Shortcut: query::comm_size.
pub fn comm_size(comm: Comm, size: Out<Natural>) -> Result<()> {
    size.set(comm.get()?.group().size())
}

#[inline(always)]
pub fn comm_group(comm: Comm, group: Out<Group>) -> Result<()> {
    let found = comm.get()?.group();
    group.set(with(|engine| engine.add_group_like(found)))
}

/// Shortcut: query::comm_test_inter.
pub fn comm_test_inter(comm: Comm, flag: Out<Flag>) -> Result<()> {
    flag.set(comm.get()?.remote_group().is_some())
}

pub fn comm_remote_size(comm: Comm, size: Out<Natural>) -> Result<()> {
    size.set(with(|engine| engine.remote_group(comm, "comm").map(|remote| remote.size()))?)
}

pub fn comm_remote_group(comm: Comm, group: Out<Group>) -> Result<()> {
    group.set(with(|engine| engine.remote_group(comm, "comm").cloned().map(|remote| engine.add_group(remote)))?)
}

pub fn comm_compare(comm1: Comm, comm2: Comm, result: Out<Comparison>) -> Result<()> {
    let comparison = with(|engine| Result::Ok(engine.comm(comm1)?.compare(engine.comm(comm2)?)))?;
    result.set(if comm1 == comm2 { Comparison::Identical } else { comparison })
}

pub fn comm_set_info(comm: Comm, info: Hints) -> Result<()> {
    with(|engine| engine.comm(comm).map(|comm| hints::apply(comm, &info)))
}

pub fn comm_get_info(comm: Comm, info_used: Out<Hints>) -> Result<()> {
    info_used.set(with(|engine| engine.comm_hints(comm))?)
}

pub fn get_hw_resource_info(hw_info: Out<Hints>) -> Result<()> {
    hw_info.set(hardware::describe())
}
