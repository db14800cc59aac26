//! A program that was started without a launcher: a job of one, with no one to tell.

use crate::{Card, Error, Job, Launcher, Result};

pub(crate) struct Singleton;

impl Singleton {
    pub(crate) fn job() -> Job {
        Job {
            id: ferrule_sys::host::random(),
            rank: 0,
            size: 1,
            life: 0,
            local_size: 1,
            first_on_host: Some(0),
            is_isolated: false,
            appnum: None,
            universe_size: None,
            spawned: false,
            own_launcher: false,
            launcher_pid: None,
        }
    }
}

impl Launcher for Singleton {
    fn publish(&mut self, _: u32, _: &Card) -> Result<()> {
        Ok(())
    }

    fn lookup(&mut self, rank: u32) -> Result<Card> {
        Err(Error(format!("a job of one has no rank {rank}")))
    }

    fn suspend(&mut self) -> Result<()> {
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        Ok(())
    }

    fn leave(&mut self) {}

    fn abort(&mut self, _: i32) {}
}
