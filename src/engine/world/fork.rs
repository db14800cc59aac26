//! A child that a rank forks has a copy of the engine, which leads to its parent's rings, sockets and launcher. It must
//! never speak for its parent, so it loses all those at once. What is left answers questions such as `MPI_Comm_rank`.
//!
//! `MPI_Finalize` and `MPI_Abort` then concern the child alone, a send or a collective is an error, and a wait ends the
//! child. The child of a process that knew no other goes on as a world of one.

use std::sync::Once;

use super::exit;
use crate::channel::{ChannelId, ChannelSet};
use crate::process::Phase;
use crate::process::fork::{is_cut_off, is_stray, refusal, set_cut_off, take_ownership};
use crate::{Engine, Result, state, with};

pub(super) fn note_joined() {
    static HANDLER: Once = Once::new();
    // SAFETY: the library is never unloaded, so the handler stays.
    HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(start_child)) });
    take_ownership();
    set_cut_off(false);
}

extern "C" fn start_child() {
    take_ownership();
    exit::set_may_leave(false);
    crate::wait::forget_progress_thread();
    crate::osc::forget_arena();
    // SAFETY: the sockets' owners are leaked below.
    unsafe { ferrule_sys::fork::let_go() };
    // A thread that was in the engine is not in this process, and may have left it half changed.
    if state::is_engine_taken() || with(Engine::detach).is_err() {
        set_cut_off(true);
        // SAFETY: there is one thread. If it has forked in a signal handler, it may only `exec` or exit.
        unsafe { state::abandon_engine() };
    }
}

impl Engine {
    fn detach(&mut self) -> Result<()> {
        use std::mem::{forget, take};
        forget(self.observer.take());
        let Some(pml) = &mut self.main.pml else { return Ok(()) };
        let was_alone = pml.router.detach()?;
        for id in ChannelSet::open().without(ChannelId::MAIN).iter() {
            id.with(|channel| channel.pml().router.detach_like(&pml.router));
        }
        if !was_alone {
            set_cut_off(true);
            // Windows and collectives in shared memory need no transport to reach the other ranks.
            forget(take(&mut self.osc));
            self.main.map_all(|channel| forget(take(&mut channel.waiting))).for_each(drop);
            self.close_comms(|_| true);
        }
        Ok(())
    }

    /// Before a session opens. A child whose parent's sessions have all ended may start a world of its own.
    pub(super) fn leave_parents_job(&mut self) -> Result<()> {
        if is_stray() || is_cut_off() && self.process.open_sessions > 0 {
            return Err(refusal());
        }
        if is_cut_off() {
            self.main.map_all(|channel| std::mem::forget(channel.pml.take())).for_each(drop);
            ChannelSet::close_all();
        }
        Ok(())
    }

    /// `MPI_Finalize` in a child that is cut off. The program's callbacks are the parent's to run.
    pub(super) fn finalize_copy(&mut self) {
        self.process.open_sessions -= usize::from(self.process.phase == Phase::Running);
        self.set_phase(Phase::Finalized);
    }
}
