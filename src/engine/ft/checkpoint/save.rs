//! Taking a checkpoint. Every step ends alike on all ranks, and a failed one leaves the last checkpoint as it was.

use ferrule_rte::Job;

use super::format::{self, Identity, InFlight};
use super::lock::Lock;
use super::{HAS_READ_INPUT, RESTART_DIR, agree_on, cut, folder_in, folder_to_save_in, in_flight, streams};
use crate::process::replay::{once, with_own_files};
use crate::{Buffer, Engine, Result, with};

impl Engine {
    fn check_saving(&mut self) -> Result<()> {
        require!(self.checkpoints.prologue.is_some(), Other, "MPIX_Checkpoint_restore must be called first");
        require!(folder_to_save_in().is_some(), Other, "there is no folder for checkpoints; use --checkpoint-dir");
        self.require_rest().and_then(|()| self.once(Self::claim_folder))
    }

    /// Fails unless this job may replace what the folder holds. Two ranks hold the lock, so that it outlasts the restart of
    /// either.
    fn claim_folder(&mut self) -> Result<()> {
        let Job { id, rank, size, .. } = self.pml().router.runtime.job;
        let Some(folder) = folder_to_save_in().filter(|_| rank == 0 || rank == size - 1) else { return Ok(()) };
        let lock = self.checkpoints.lock.take().map_or_else(|| Lock::take(&folder, id), Ok)?;
        let is_source = |found: Identity| {
            self.checkpoints.source == Some((found.job, found.number))
                && folder_in(&RESTART_DIR).is_some_and(|source| source.is_same_as(&folder))
        };
        require!(
            folder.committed()?.is_none_or(|found| found.job == id || is_source(found)),
            FileExists,
            "another job has saved a checkpoint in {:?} since this one started; choose another folder",
            folder.0
        );
        self.checkpoints.lock = Some(lock);
        Ok(())
    }
}

/// Collective over the job.
pub fn save() -> Result<()> {
    with(|engine| engine.require_session())?;
    with_own_files(save_and_cut)
}

fn save_and_cut() -> Result<()> {
    let (checked, number) = with(|engine| (engine.check_saving(), engine.checkpoints.progress.number + 1));
    agree_on(checked, number)?;
    let folder = folder_to_save_in().expect("it has been checked");
    streams::flush_streams();

    let (whose, flushed) = with(|engine| {
        // A failed attempt uses up its number, so that files of two attempts never mix.
        engine.checkpoints.progress.number = number;
        let router = &engine.pml().router;
        let job = &router.runtime.job;
        ((Identity { job: job.id, number, ranks: job.size.into() }, u64::from(job.rank)), router.bookmark())
    });
    let written = in_flight::take_all().and_then(|messages| {
        let (regions, messages) = with(|engine| {
            let checked = engine.check_nothing_stranded();
            messages.iter().for_each(|(comm, envelope, data)| engine.put_back(*comm, *envelope, data));
            let prologue = engine.checkpoints.prologue.as_deref().unwrap_or_default();
            let stored = messages.into_iter().map(|(comm, envelope, data)| {
                let place = prologue.iter().position(|old| *old == comm).ok_or_else(|| {
                    error!(Comm, "a message is in flight on a communicator made after MPIX_Checkpoint_restore")
                })?;
                Ok(InFlight { comm: place as u64, source: envelope.source as u64, tag: envelope.tag as u64, data })
            });
            let mut regions: Vec<_> = engine.checkpoints.regions.clone().into_iter().collect();
            if engine.checkpoints.input.is_none_or(streams::InputPosition::has_moved) {
                // SAFETY: it has no bytes.
                regions.push((HAS_READ_INPUT.into(), unsafe { Buffer::contiguous(HAS_READ_INPUT.as_ptr(), 0) }));
            }
            checked.and(stored.collect::<Result<Vec<_>>>()).map(|stored| (regions, stored))
        })?;
        once(|| folder.write(whose, |file| format::write_rank(file, whose, &regions, &messages)))
    });
    agree_on(written, number).inspect_err(|_| folder.withdraw(whose))?;
    agree_on(if whose.1 == 0 { once(|| folder.commit(whose.0)) } else { Ok(()) }, number)?;

    with(|engine| {
        let progress = &mut engine.checkpoints.progress;
        (progress.committed, progress.flushed) = (progress.committed + 1, flushed);
    });
    cut::make()?;
    drop_older()
}

/// Collective. Once every rank would go on from the new checkpoint, drops what only older ones need.
pub(super) fn drop_older() -> Result<()> {
    let progress = with(|engine| engine.checkpoints.progress);
    agree_on(Ok(()), progress.number)?;
    let rank = with(|engine| {
        engine.pml().router.trim_log(progress.prologue_end, progress.flushed);
        engine.pml().me().0
    });
    folder_to_save_in().filter(|_| rank == 0).inspect(|folder| folder.remove_before(progress.number));
    Ok(())
}
