//! Where a file needs locks, and whether those reach every rank.
//!
//! An NFS client caches data and sizes, and widens an unlocked write to its whole page, which undoes what another host
//! wrote beside it. Taking a lock drops that cache, holding one stops the widening, and unlocking sends the data. So on
//! NFS every access locks its range, as in ROMIO and Open MPI.

use ferrule_sys::tunable;

use super::agree;
use super::descriptor::Descriptor;
use super::file_system::FileSystem;
use crate::coll::Team;
use crate::{Result, with};

tunable!(
    LOCKING,
    "io_locking",
    tunable::Kind::Choice(&["auto", "always", "never"]),
    "Whether each access to a file locks its range. With auto, it does on NFS and for a name that starts with `nfs:`."
);

/// Whether this rank's accesses must lock. Each rank decides for itself, since the server's own cache is coherent.
pub(super) fn is_needed(descriptor: &Descriptor, is_named_nfs: bool) -> Result<bool> {
    let is_wanted = match LOCKING.get() {
        0 => is_named_nfs || descriptor.file_system() == FileSystem::Nfs,
        choice => choice == 1,
    };
    if !is_wanted {
        return Ok(false);
    }
    match descriptor.is_marked_by_another() {
        Ok(_) => Ok(true),
        // The ranks of one host share one cache.
        Err(_) if !with(|engine| engine.pml().router.runtime.job.may_meet_other_hosts()) => Ok(false),
        Err(error) => {
            Err(error!(Io, "{}; hosts need locks to share a file on NFS, unless io_locking is never", error.message()))
        }
    }
}

/// Fails on every rank unless all of them see a lock that rank 0 takes. A mount option can keep locks on their host.
pub(super) async fn require_shared_locks(team: &Team, descriptor: &Descriptor) -> Result<()> {
    if team.size() == 1 {
        return Ok(());
    }
    let is_leader = team.rank() == 0;
    let mut outcome = agree::on_outcome(team, if is_leader { descriptor.mark(true) } else { Ok(()) }).await;
    if outcome.is_ok() {
        let seen = descriptor.is_marked_by_another().and_then(|is_seen| {
            require!(
                is_seen || is_leader,
                UnsupportedOperation,
                "a lock on {} does not reach other hosts; is it mounted with nolock, local_lock or localflock?",
                descriptor.name()
            );
            Ok(())
        });
        outcome = agree::on_outcome(team, seen).await;
    }
    if is_leader { outcome.and(descriptor.mark(false)) } else { outcome }
}
