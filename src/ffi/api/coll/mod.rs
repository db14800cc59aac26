//! The calls of collectives.

use ferrule_engine::coll::{self, Team};
use ferrule_engine::{Result, wait, with};

use crate::arg::*;

pub fn barrier(comm: Comm) -> Result<()> {
    wait::block_on(coll::barrier(&with(|engine| Team::next(engine, comm))?))
}
