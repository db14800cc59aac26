//! A program that was started without a launcher: a job of one, with no one to tell.

use crate::launcher::Client;
use crate::{BusinessCard, Error, Job, Result};

pub(crate) struct Singleton;

impl Singleton {
    pub(crate) fn job() -> Job {
        Job {
            id: ferrule_sys::host::random(),
            rank: 0,
            size: 1,
            incarnation: 0,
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

impl Client for Singleton {
    fn publish(&self, _: u32, _: &BusinessCard) -> Result<()> {
        Ok(())
    }

    fn lookup(&self, rank: u32) -> Result<BusinessCard> {
        Err(Error(format!("a job of one has no rank {rank}")))
    }

    fn suspend(&self) -> Result<()> {
        Ok(())
    }

    fn resume(&self) -> Result<()> {
        Ok(())
    }

    fn leave(&self) {}

    fn abort(&self, _: i32) {}
}
