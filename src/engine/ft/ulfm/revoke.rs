//! Revoking a communicator. Under `continue` the launcher relays the revocation, so it reaches all or none whenever its
//! author dies. Under other policies no one dies, and the author tells each member itself.

use crate::comm::Subcontext;
use crate::handle::CommHandle;
use crate::{Result, failure, wait, with};

pub fn revoke(handle: CommHandle) -> Result<()> {
    with(|engine| {
        let comm = engine.comm(handle)?;
        let (context, mut others) = (comm.context(Subcontext::PointToPoint), comm.members().collect::<Vec<_>>());
        // One that is revoked already has been told to everyone.
        if engine.is_revoked(context) {
            return Ok(());
        }
        let (words, pml) = (engine.revoke_here(context).encode(), engine.pml());
        let (me, runtime) = (pml.me(), &mut pml.router.runtime);
        others.retain(|peer| *peer != me);
        if failure::is_survivable() && !others.is_empty() {
            runtime.relay(&words)?;
            // Another job may have another launcher.
            others.retain(|peer| runtime.processes.name(*peer).job != runtime.job.id);
        }
        for peer in others {
            // A member that cannot be reached has left, and waits for nothing.
            pml.send_active_message(peer, &[&[super::REVOCATION], &words[..]].concat(), false);
        }
        Ok(())
    })
}

pub fn is_revoked(handle: CommHandle) -> Result<bool> {
    wait::poll();
    with(|engine| engine.in_channel_of(handle, |comm, channel| channel.require_unrevoked(comm).is_err()))
}
