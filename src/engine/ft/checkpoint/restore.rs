//! Restoring a checkpoint. All of it is checked, on every rank, before any memory is changed.

use ferrule_pml::Envelope;
use ferrule_rte::Job;
use rustc_hash::FxHashSet;

use super::folder::{Folder, Stored};
use super::format::{Contents, Identity};
use super::streams::InputPosition;
use super::{
    HAS_READ_INPUT, RESTART_CHECKS_INPUT, RESTART_DIR, agree_on, cut, folder_in, folder_to_save_in, in_flight, save,
};
use crate::handle::CommHandle;
use crate::process::replay::with_own_files;
use crate::{Engine, Result, process, with};

impl Engine {
    /// This rank's file of the checkpoint that it is to go on from, with that checkpoint's number.
    fn open_stored(&mut self) -> Result<Option<(Stored, u64)>> {
        let Job { id: job, rank, size, .. } = self.pml().router.runtime.job;
        let first = self.checkpoint_to_start_from(size.into())?;
        let at_cut = self.checkpoint_at_cut().map(|number| Identity { job, number, ranks: size.into() });
        let chosen = folder_to_save_in().zip(at_cut).or(first);
        chosen.map(|(folder, identity)| Ok((folder.open((identity, rank.into()))?, identity.number))).transpose()
    }

    fn checkpoint_to_start_from(&mut self, ranks: u64) -> Result<Option<(Folder, Identity)>> {
        let Some(folder) = folder_in(&RESTART_DIR) else { return Ok(None) };
        // By the time of a replay, this job may have committed a later one.
        let found = self.once(|_| {
            require!(folder.0.is_dir(), NoSuchFile, "there is no folder {:?} to restart from", folder.0);
            folder.committed()
        })?;
        let Some(found) = found else { return Ok(None) };
        require!(
            found.ranks == ranks,
            Arg,
            "the checkpoint in {:?} is of {} ranks, but this job has {ranks}",
            folder.0,
            found.ranks
        );
        self.checkpoints.source = Some((found.job, found.number));
        Ok(Some((folder, found)))
    }

    /// Someone who forgets `--restart` must not lose a checkpoint by it.
    fn require_free_folder(&mut self) -> Result<()> {
        let is_source = |folder: &_| folder_in(&RESTART_DIR).is_some_and(|source| source.is_same_as(folder));
        let Some(folder) = folder_to_save_in().filter(|folder| !is_source(folder)) else { return Ok(()) };
        let own = self.pml().router.runtime.job.id;
        require!(
            folder.committed()?.is_none_or(|found| found.job == own),
            FileExists,
            "{:?} holds a checkpoint of another job; go on from it with --restart, or choose another folder",
            folder.0
        );
        Ok(())
    }

    fn check_regions(&self, contents: &Contents<'_>) -> Result<()> {
        let regions = &self.checkpoints.regions;
        for (name, data) in &contents.regions {
            let (name, stored) = (String::from_utf8_lossy(name), data.len());
            let len = regions.get(&*name).map(|buffer| buffer.len());
            let len = len.ok_or_else(|| error!(Arg, "the checkpoint holds {name:?}, which is not registered"))?;
            require!(len == stored, Count, "{name:?} has {len} bytes, but {stored} in the checkpoint");
        }
        let stored: FxHashSet<_> = contents.regions.iter().map(|(name, _)| *name).collect();
        let missing = regions.keys().find(|name| !stored.contains(name.as_bytes()));
        missing.map_or(Ok(()), |name| Err(error!(Arg, "{name:?} is registered, but is not in the checkpoint")))
    }

    fn fill_regions(&self, contents: &Contents<'_>) {
        for (name, data) in &contents.regions {
            self.checkpoints.regions[&*String::from_utf8_lossy(name)].write(0, data);
        }
    }

    fn places_of(&self, contents: &Contents<'_>) -> Result<Vec<(CommHandle, Envelope)>> {
        let comms = self.comms_by_age();
        contents.messages.iter().map(|message| self.place_of(message, &comms)).collect()
    }

    fn check_restoring(&mut self) -> Result<Option<(Stored, u64)>> {
        require!(self.checkpoints.prologue.is_none(), Other, "MPIX_Checkpoint_restore has been called already");
        self.require_rest()?;
        self.once(Self::require_free_folder)?;
        self.open_stored()
    }
}

/// The bytes that `restore` would bring for `name`, if any.
pub fn stored_size(name: &str) -> Result<Option<usize>> {
    with(|engine| {
        require!(engine.checkpoints.prologue.is_none(), Other, "MPIX_Checkpoint_restore has been called already");
        engine.require_session()
    })?;
    let stored = with_own_files(|| with(Engine::open_stored))?;
    let Some((stored, _)) = stored else { return Ok(None) };
    let contents = stored.contents()?;
    Ok(contents.regions.iter().find(|(stored, _)| *stored == name.as_bytes()).map(|(_, data)| data.len()))
}

/// Collective over the job. Says whether there was a checkpoint.
pub fn restore() -> Result<bool> {
    with(|engine| engine.require_session())?;
    with_own_files(restore_or_skip)
}

fn restore_or_skip() -> Result<bool> {
    // This is part of the prologue, so a rank that skips to its checkpoint replays it.
    let settled = in_flight::settle();
    let (opened, skips) = with(|engine| {
        engine.checkpoints.pairings = engine.pairings();
        (settled.and_then(|()| engine.check_restoring()), engine.checkpoint_at_cut().is_some())
    });
    let stored = opened.as_ref().map(Option::as_ref).map_err(Clone::clone);
    let number = stored.as_ref().ok().copied().flatten().map_or(0, |(_, number)| *number);
    let contents = stored.and_then(|stored| stored.map(|(stored, _)| stored.contents()).transpose());
    let checked = contents.and_then(|mut contents| {
        let has_read_input = contents
            .as_mut()
            .is_some_and(|contents| contents.regions.pop_if(|(name, _)| *name == HAS_READ_INPUT.as_bytes()).is_some());
        // The launcher judges the input of a rank that skips.
        require!(
            !has_read_input || skips || !RESTART_CHECKS_INPUT.is_on(),
            Other,
            "this rank had read standard input between MPIX_Checkpoint_restore and the save, and would read the same \
             again; give it only the rest, with --mca ft_restart_checks_input 0"
        );
        with(|engine| engine.checkpoints.input = (!has_read_input).then(InputPosition::now));
        let check = |contents| with(|engine| engine.check_regions(contents).and(engine.places_of(contents)));
        Ok(contents.as_ref().map(check).transpose()?.zip(contents))
    });
    if skips {
        // The other ranks are long past this call, so there is no one to agree with.
        let checked =
            checked.unwrap_or_else(|error| process::abort(1, &format!("cannot restart: {}", error.message())));
        with(|engine| checked.inspect(|(_, contents)| engine.fill_regions(contents)));
        cut::skip_to()?;
        return save::drop_older().map(|()| true);
    }

    let checked = agree_on(checked, number)?;
    let is_first = with(|engine| {
        engine.checkpoints.prologue = Some(engine.comms_by_age());
        (engine.checkpoints.progress.number, engine.checkpoints.progress.prologue_end) =
            (number, engine.pml().router.bookmark());
        engine.pml().me().0 == 0
    });
    cut::end_prologue()?;
    let Some((places, contents)) = checked else {
        if let Some(folder) = folder_in(&RESTART_DIR).filter(|_| is_first) {
            process::warn(&format!(
                "warning: {:?} holds no checkpoint, so the job starts from its beginning",
                folder.0
            ));
        }
        return Ok(false);
    };
    // What the prologue has sent again was received before the checkpoint, or is in it.
    let dropped = in_flight::take_all().map(drop);
    with(|engine| {
        engine.fill_regions(&contents);
        for ((comm, envelope), message) in places.into_iter().zip(&contents.messages) {
            engine.put_back(comm, envelope, message.data);
        }
    });
    agree_on(dropped, number).map(|()| true)
}
