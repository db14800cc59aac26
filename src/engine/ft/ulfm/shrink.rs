//! Making a communicator of the members that have not failed: one agreement gives both them and the context.

use crate::comm::Comm;
use crate::group::Group;
use crate::handle::CommHandle;
use crate::{Result, with};

/// Makes the new communicator's handle at once, and returns what will give it its members.
pub fn begin(old: CommHandle) -> Result<(CommHandle, impl Future<Output = Result<()>> + Send + use<>)> {
    let (joined, new) = with(|engine| {
        let joined = engine.join_agreement(old, 0)?;
        let (context, handler) = (engine.allocate_context(), engine.object(old)?.handler.clone());
        let comm = engine.comm(old)?;
        let copy = Comm::new(context, comm.rank, comm.group().clone(), comm.remote_group().cloned(), comm.session);
        Result::Ok((joined, engine.add_comm(copy, handler)))
    })?;
    let rest = async move {
        let decision = joined.decision().await;
        let failed: Group = decision.failed.into_iter().collect();
        with(|engine| {
            let (me, comm) = (engine.pml().me(), engine.comm(new)?);
            let (local, remote) =
                (comm.group().difference(&failed), comm.remote_group().map(|remote| remote.difference(&failed)));
            if remote.as_ref().is_some_and(|remote| remote.size() == 0) {
                engine.remove_comm(new);
                return Err(error!(ProcFailed, "every member of the remote group has failed"));
            }
            let rank = local.rank_of(me).expect("a living process is never taken for dead");
            engine.complete_comm(new, |comm| comm.regroup(decision.context, rank, local, remote))
        })
    };
    Ok((new, rest))
}
