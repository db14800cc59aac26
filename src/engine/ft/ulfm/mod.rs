//! User-level failure mitigation (ULFM): the survivors of a dead process get errors, and the means to go on.
//!
//! The launcher reports each death, so a process is never thought dead while it lives, and everyone hears in the end.
//! The PML then ends the operations with that process. Those who wait for a survivor that has given up are released by
//! a revocation of the context: see [`failure`](crate::failure).

pub mod agree;
mod consensus;
pub mod failures;
pub mod revoke;
pub mod shrink;
#[cfg(test)]
mod simulation;
mod vote;

use ferrule_rte::LauncherEvent;
use rustc_hash::FxHashSet;

use crate::failure::Revocation;
use crate::group::Peer;
use crate::{Engine, Result, with};

/// The first word of an active message says what it is.
const REVOCATION: u64 = 0;
const AGREEMENT: u64 = 1;

#[derive(Default)]
pub(crate) struct State {
    /// Those that have been drained, whether they failed or exited.
    gone: FxHashSet<Peer>,
    /// Those that are known to have failed, drained or not.
    reported: FxHashSet<Peer>,
    agreements: agree::Agreements,
}

impl State {
    pub(crate) fn has_agreed(&self) -> bool {
        !self.agreements.is_empty()
    }
}

/// Says that this process is through its start, so that its death need not end the job.
pub(crate) fn become_expendable() -> Result<()> {
    Ok(with(|engine| engine.pml().router.runtime.become_expendable())?)
}

impl Engine {
    /// Acts on what the launcher and other engines have said. For code that shows that a session has started.
    pub(crate) fn handle_events(&mut self) {
        for event in self.pml().router.runtime.launcher_events.take() {
            match event {
                LauncherEvent::Relayed(words) => self.on_revocation(Revocation::decode(&words)),
                LauncherEvent::Failed(name) | LauncherEvent::Departed(name) => {
                    let peer = self.pml().router.runtime.processes.intern(name);
                    self.handle_process_end(peer, matches!(event, LauncherEvent::Failed(_)));
                }
            }
        }
        loop {
            // Draining takes in a process's last active messages, which are read before it is counted as gone.
            let drained = self.pml().drain_next();
            for (from, words) in self.pml().take_active_messages() {
                match words.split_first() {
                    Some((&REVOCATION, words)) => self.on_revocation(Revocation::decode(words)),
                    Some((&AGREEMENT, words)) => self.on_agreement_message(from, words),
                    _ => panic!("a peer sent an active message of an unknown kind"),
                }
            }
            let Some(peer) = drained else { return };
            self.ulfm.gone.insert(peer);
            if self.ulfm.reported.contains(&peer) {
                self.main.failed.push(peer);
                self.close_comms(|comm| comm.holds(peer));
                self.fail_windows();
                self.fail_files();
            }
            self.resume_agreements();
        }
    }

    fn handle_process_end(&mut self, peer: Peer, failed: bool) {
        self.ulfm.reported.extend(failed.then_some(peer));
        self.pml().start_draining(peer);
    }
}
