//! User-level failure mitigation (ULFM): the survivors of a dead process get errors, and the means to go on.
//!
//! The launcher reports each death, so a process is never thought dead while it lives, and everyone hears in the end.
//! The PML then ends the operations with that process. Those who wait for a survivor that has given up are released by
//! a ban on the context: see [`failure`](crate::failure).

pub mod agree;
mod consensus;
pub mod failures;
pub mod revoke;
pub mod shrink;
#[cfg(test)]
mod simulation;
mod vote;

use ferrule_rte::Bulletin;
use rustc_hash::FxHashSet;

use crate::failure::Revocation;
use crate::group::Peer;
use crate::{Engine, Result, with};

/// The first word of a notice says what it is.
const REVOCATION: u64 = 0;
const AGREEMENT: u64 = 1;

#[derive(Default)]
pub(crate) struct State {
    /// Those that have been buried, whether they failed or exited.
    gone: FxHashSet<Peer>,
    /// Those that are known to have failed, buried or not.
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
        for bulletin in self.pml().router.runtime.bulletins.take() {
            match bulletin {
                Bulletin::Relayed(words) => self.hear_revocation(Revocation::decode(&words)),
                Bulletin::Failed(name) | Bulletin::Departed(name) => {
                    let peer = self.pml().router.runtime.processes.intern(name);
                    self.mourn(peer, matches!(bulletin, Bulletin::Failed(_)));
                }
            }
        }
        loop {
            // Burying takes in a process's last notices, which are read before it is counted as gone.
            let buried = self.pml().bury_next();
            for (from, words) in self.pml().take_notices() {
                match words.split_first() {
                    Some((&REVOCATION, words)) => self.hear_revocation(Revocation::decode(words)),
                    Some((&AGREEMENT, words)) => self.hear_of_agreement(from, words),
                    _ => panic!("a peer sent a notice of an unknown kind"),
                }
            }
            let Some(peer) = buried else { return };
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

    fn mourn(&mut self, peer: Peer, failed: bool) {
        self.ulfm.reported.extend(failed.then_some(peer));
        self.pml().mourn(peer);
    }
}
