//! Checkpoints under `--on-failure restart`. One rank must be able to go on from its checkpoint while the others keep
//! running, so it also puts into its message log all of its state that shows in the frames it sends. That is no stored
//! format: it lasts only as long as the job.

use ferrule_pml::Snapshot;
use serde::{Deserialize, Serialize};

use super::{Progress, context};
use crate::{Engine, Result, wait, with, world};

#[derive(Serialize, Deserialize)]
struct Cut {
    /// It comes first, so that it can be read alone.
    progress: Progress,
    pml: Snapshot,
    next_context: u64,
    /// For each communicator of the prologue that is still alive, its counts of collectives.
    collectives: Vec<Option<[u32; 2]>>,
}

impl Engine {
    /// The number of the checkpoint that this life is to skip to.
    pub(super) fn checkpoint_at_cut(&mut self) -> Option<u64> {
        let state = self.pml().router.state_at_cut()?;
        Some(postcard::take_from_bytes::<Progress>(state).expect("we wrote it").0.number)
    }

    /// Fails unless the prologue and a cut will together rebuild this rank.
    pub(super) fn check_cut(&mut self) -> Result<()> {
        if !self.pml().router.can_replay() {
            return Ok(());
        }
        let prologue = self.checkpoints.prologue.as_deref().unwrap_or_default();
        require!(
            prologue.iter().filter(|comm| self.comm(**comm).is_ok()).count() == self.comms.table.len(),
            Comm,
            "under --on-failure restart, a communicator made after MPIX_Checkpoint_restore must be freed first"
        );
        let is_idle = self.main.waiting.has_no_tasks() && !self.pml().is_expecting();
        require!(is_idle, Request, "under --on-failure restart, no freed or partitioned request may be unfinished");
        Ok(())
    }

    /// Once the messages in flight have been taken. The sender of one that is left would never come to rest.
    pub(super) fn check_nothing_stranded(&mut self) -> Result<()> {
        let is_stranded = self.pml().router.can_replay() && self.pml().holds_offer_outside(context());
        require!(!is_stranded, Comm, "a message is in flight on a communicator that has been freed");
        Ok(())
    }
}

pub(super) fn make() -> Result<()> {
    if !with(|engine| engine.pml().router.can_replay()) {
        return Ok(());
    }
    wait::until(|engine| {
        engine.reclaim_buffers();
        let pml = engine.pml().snapshot()?;
        crate::request::restart_searches();
        let prologue = engine.checkpoints.prologue.clone().unwrap_or_default();
        let collectives = prologue
            .iter()
            .map(|comm| engine.in_channel_of(*comm, |comm, channel| comm.state(channel).counts()).ok())
            .collect();
        let (progress, next_context) = (engine.checkpoints.progress, engine.comms.contexts.last);
        let state = postcard::to_stdvec(&Cut { progress, pml, next_context, collectives }).expect("it is plain data");
        let router = &mut engine.pml().router;
        Some(router.runtime.mark_output(progress.committed).map(|()| router.cut(&state)))
    })?;
    Ok(())
}

/// Takes a restarted rank from the end of its prologue to its last cut.
pub(super) fn skip_to() -> Result<()> {
    world::flush_c_streams();
    with(|engine| {
        let state = engine.pml().router.state_at_cut().expect("the caller has looked");
        let Cut { progress, pml, next_context, collectives } = postcard::from_bytes(state).expect("we wrote it");
        let prologue = engine.comms_by_age();
        for (comm, counts) in prologue.iter().zip(collectives) {
            engine.in_channel_of(*comm, |comm, channel| comm.state(channel).set_counts(counts.unwrap_or_default()))?;
        }
        (engine.checkpoints.progress, engine.checkpoints.prologue) = (progress, Some(prologue));
        engine.comms.contexts.last = next_context;
        engine.forget_buffered_sends();
        engine.pml().go_on_from(pml);
        crate::request::restart_searches();
        engine.pml().router.skip_to_cut();
        Ok(engine.pml().router.runtime.skip_output(progress.committed)?)
    })
}
