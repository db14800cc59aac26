//! The failed members of a communicator, and their acknowledgement.

use crate::group::Group;
use crate::handle::CommHandle;
use crate::{Engine, Result, wait};

impl Engine {
    pub fn acknowledged(&self, handle: CommHandle) -> Result<Group> {
        let comm = self.comm(handle)?;
        Ok(comm.group().sibling(self.main.failed_members(comm).take(comm.acknowledged())))
    }
}

/// Runs `read` once every death that this process has heard of is counted.
fn when_counted<T>(handle: CommHandle, mut read: impl FnMut(&mut Engine) -> Result<T>) -> Result<T> {
    wait::poll();
    wait::until(|engine| match engine.comm(handle).map(drop) {
        Ok(()) => (!engine.pml().is_draining()).then(|| read(engine)),
        Err(error) => Some(Err(error)),
    })
}

pub fn failed(handle: CommHandle) -> Result<Group> {
    when_counted(handle, |engine| {
        engine.comm(handle).map(|comm| comm.group().sibling(engine.main.failed_members(comm)))
    })
}

/// Acknowledges up to `count` failures from the first on, and returns how many are acknowledged in all.
pub fn acknowledge(handle: CommHandle, count: usize) -> Result<usize> {
    when_counted(handle, |engine| {
        let comm = engine.comm(handle)?;
        Ok(comm.acknowledge(count.min(engine.main.failed_members(comm).count())))
    })
}
