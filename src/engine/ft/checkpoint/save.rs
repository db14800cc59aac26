//! Taking a checkpoint. Every step ends alike on all ranks, and a failed one leaves the last checkpoint as it was.

use super::format::{self, Identity, InFlight};
use super::{agree_on, cut, folder_to_save_in, in_flight};
use crate::{Engine, Result, with, world};

impl Engine {
    fn check_saving(&mut self) -> Result<()> {
        require!(self.checkpoints.prologue.is_some(), Other, "MPIX_Checkpoint_restore must be called first");
        require!(folder_to_save_in().is_some(), Other, "there is no folder for checkpoints; use --checkpoint-dir");
        self.require_rest().and_then(|()| self.check_cut())
    }
}

/// Collective over the job.
pub fn save() -> Result<()> {
    with(|engine| engine.require_session())?;
    let (checked, number) = with(|engine| (engine.check_saving(), engine.checkpoints.progress.number + 1));
    agree_on(checked, number)?;
    let folder = folder_to_save_in().expect("it has been checked");
    world::flush_c_streams();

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
            let regions: Vec<_> = engine.checkpoints.regions.clone().into_iter().collect();
            checked.and(stored.collect::<Result<Vec<_>>>()).map(|stored| (regions, stored))
        })?;
        folder.write(whose, |file| format::write_rank(file, whose, &regions, &messages))
    });
    agree_on(written, number).inspect_err(|_| folder.withdraw(whose))?;
    agree_on(if whose.1 == 0 { folder.commit(whose.0) } else { Ok(()) }, number)?;

    with(|engine| {
        let progress = &mut engine.checkpoints.progress;
        (progress.committed, progress.flushed) = (progress.committed + 1, flushed);
    });
    cut::make()?;
    clear_away()
}

/// Collective. Once every rank would go on from the new checkpoint, drops what only older ones need.
pub(super) fn clear_away() -> Result<()> {
    let progress = with(|engine| engine.checkpoints.progress);
    agree_on(Ok(()), progress.number)?;
    let rank = with(|engine| {
        engine.pml().router.trim_log(progress.prologue_end, progress.flushed);
        engine.pml().me().0
    });
    folder_to_save_in().filter(|_| rank == 0).inspect(|folder| folder.remove_before(progress.number));
    Ok(())
}
