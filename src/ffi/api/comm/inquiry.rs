//! Questions about a communicator.

use ferrule_engine::{Result, with};

use crate::arg::*;

pub fn comm_rank(comm: Comm, rank: Out<Natural>) -> Result<()> {
    rank.set(with(|engine| engine.comm(comm).map(|comm| comm.rank))?)
}

pub fn comm_size(comm: Comm, size: Out<Natural>) -> Result<()> {
    size.set(with(|engine| engine.comm(comm).map(|comm| comm.group().size()))?)
}
