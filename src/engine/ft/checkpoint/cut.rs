//! Checkpoints under `--on-failure restart`. One rank must be able to go on from its checkpoint while the others keep
//! running, so it also puts into its message log all of its state that shows in the frames it sends. That is no stored
//! format: it lasts only as long as the job.

use ferrule_pml::Snapshot;
use serde::{Deserialize, Serialize};

use super::streams::{flush_streams, unread_input};
use super::{Progress, context};
use crate::comm::Subcontext;
use crate::{Engine, Result, wait, with};

#[derive(Serialize, Deserialize)]
struct Cut {
    /// It comes first, so that it can be read alone.
    progress: Progress,
    pml: Snapshot,
    next_context: u64,
    /// For each communicator of the prologue that is still alive, its counts of collectives.
    collectives: Vec<Option<[u32; 2]>>,
}

/// What shows the requests that pair up with other ranks' as they are made. A rank that made one again after its skip would
/// find no partner.
#[derive(Clone, Copy, Default)]
pub(super) struct Pairings {
    requests: usize,
    /// The persistent collectives and the partitioned requests so far.
    made: [u64; 2],
    /// Something is under way, such as a partitioned request that waits for its partner.
    unsettled: bool,
}

impl Engine {
    /// The number of the checkpoint that this incarnation is to skip to.
    pub(super) fn checkpoint_at_cut(&mut self) -> Option<u64> {
        let state = self.pml().router.state_at_cut()?;
        Some(postcard::take_from_bytes::<Progress>(state).expect("we wrote it").0.number)
    }

    pub(super) fn pairings(&mut self) -> Pairings {
        let comms = self.comms_by_age();
        let persistent = |comm| self.in_channel_of(comm, |comm, channel| comm.state(channel).counts()[1]).ok();
        let collectives = comms.into_iter().filter_map(persistent).map(u64::from).sum();
        Pairings {
            requests: self.main.requests.owners().count(),
            made: [collectives, self.p2p.partitioned_requests_made],
            unsettled: !self.main.waiting.has_no_tasks(),
        }
    }

    fn has_revoked_comm(&mut self) -> bool {
        let contexts: Vec<_> =
            self.comms.table.iter().map(|(_, comm)| comm.context(Subcontext::PointToPoint)).collect();
        contexts.into_iter().any(|context| self.is_revoked(context))
    }

    /// Why the prologue and a cut would not rebuild this rank, if they would not.
    fn why_no_cut(&mut self) -> Option<&'static str> {
        let (then, now) = (self.checkpoints.pairings, self.pairings());
        let prologue = self.checkpoints.prologue.as_deref().unwrap_or_default();
        if prologue.iter().filter(|comm| self.comm(**comm).is_ok()).count() < self.comms.table.len() {
            Some("a communicator made after MPIX_Checkpoint_restore was not freed before a save")
        } else if then.unsettled || now.requests > then.requests && now.made != then.made {
            Some("a partitioned request or persistent collective was made after MPIX_Checkpoint_restore")
        } else if now.unsettled || self.pml().is_expecting() {
            Some("a freed or partitioned request was unfinished at a save")
        } else if self.ulfm.has_agreed() || self.has_revoked_comm() {
            Some("a checkpoint does not hold the agreements and revocations that it has taken part in")
        } else {
            None
        }
    }

    /// Once the messages in flight have been taken. The sender of one that is left would never come to rest.
    pub(super) fn check_nothing_stranded(&mut self) -> Result<()> {
        let is_stranded = self.pml().router.is_logging() && self.pml().holds_rts_outside(context());
        require!(!is_stranded, Comm, "a message is in flight on a communicator that has been freed");
        Ok(())
    }
}

/// Has the launcher note how the prologue has left the streams and files.
pub(super) fn end_prologue() -> Result<()> {
    if with(|engine| engine.pml().router.is_logging()) {
        flush_streams();
        with(|engine| engine.pml().router.runtime.mark_checkpoint(0, unread_input()))?;
    }
    Ok(())
}

pub(super) fn make() -> Result<()> {
    let can_replay = with(|engine| {
        if let Some(reason) = engine.pml().router.can_replay().then(|| engine.why_no_cut()).flatten() {
            engine.disable_replay(reason);
        }
        engine.pml().router.can_replay()
    });
    if !can_replay {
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
        Some(router.runtime.mark_checkpoint(progress.committed, unread_input()).map(|()| router.cut(&state)))
    })?;
    Ok(())
}

/// Takes a restarted rank from the end of its prologue to its last cut.
pub(super) fn skip_to() -> Result<()> {
    flush_streams();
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
        engine.pml().router.runtime.skip_to_checkpoint(progress.committed)?;
        engine.pml().router.skip_to_cut();
        Ok(())
    })
}
