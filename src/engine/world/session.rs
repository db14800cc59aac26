//! Starting and ending sessions. All sessions of a process share its transports, and differ only in what they own.

use super::close_session;
use crate::comm::hints::{MEMORY_KINDS, is_usable_memory};
use crate::handle::SessionHandle;
use crate::info::Info;
use crate::object::errhandler::Handler;
use crate::p2p::buffered::{self, Holder};
use crate::process::{ThreadLevel, fork};
use crate::{Result, dynamic, wait, with};

const THREAD_LEVEL: &str = "thread_level";

pub fn init(info: &Info, handler: Handler) -> Result<SessionHandle> {
    let mut hints = Info::default();
    let level = info.get(THREAD_LEVEL).map_or(ThreadLevel::Multiple.name(), str::trim);
    let Some(known) = ThreadLevel::ALL.into_iter().find(|known| known.name() == level) else {
        return Err(error!(
            InfoValue,
            "{THREAD_LEVEL} is \"{level}\", but must be the name of an MPI_THREAD_ constant"
        ));
    };
    hints.set(THREAD_LEVEL, level);
    // The kinds that were asked for are reported as they were spelled, if we have them.
    let asked = info.get(MEMORY_KINDS.0).unwrap_or_default().split(',').map(str::trim);
    let restricted = asked.filter(|kind| is_usable_memory(kind) && kind.contains(':'));
    hints.set(MEMORY_KINDS.0, [MEMORY_KINDS.1].into_iter().chain(restricted).collect::<Vec<_>>().join(","));
    with(|engine| {
        engine.open_session()?;
        engine.prepare_for_threads(known);
        engine.pml().router.runtime.become_expendable()?;
        let handle = SessionHandle(engine.process.sessions.0.insert(hints));
        engine.objects.register(handle, "", handler);
        Ok(handle)
    })
}

/// Waits for the session's own sends, and for no process of this job. Its communicators go with it.
pub fn finalize(handle: SessionHandle) -> Result<()> {
    if fork::is_stray() {
        return Ok(());
    }
    if fork::is_cut_off() {
        with(|engine| {
            engine.process.open_sessions -= usize::from(engine.process.sessions.0.remove(handle.0).is_some())
        });
        return Ok(());
    }
    let comms = with(|engine| engine.session_hints(handle).map(|_| engine.comms_of(handle)))?;
    let holders = comms.iter().copied().map(Holder::Comm).chain([Holder::Session(handle)]);
    holders.into_iter().try_for_each(|holder| buffered::detach(holder).map(drop))?;
    dynamic::finalize_with_connected(handle)?;
    let comms: Vec<_> = with(|engine| comms.iter().filter_map(|comm| engine.remove_comm(*comm)).collect());
    wait::until(|engine| {
        // A freed request's communicator may have been freed too, so the last session waits for every send.
        let is_last = engine.process.open_sessions == 1;
        (!engine.main.any_pml(|pml| pml.is_sending(|context| is_last || comms.iter().any(|comm| comm.owns(context)))))
            .then_some(())
    });
    close_session()?;
    with(|engine| {
        engine.objects.unregister(handle);
        engine.process.sessions.0.remove(handle.0);
    });
    Ok(())
}
