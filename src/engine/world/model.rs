//! The world model: `MPI_Init`, `MPI_Finalize` and the two communicators between them.

use ferrule_sys::lock::current_thread;

use super::close_session;
use crate::channel::ChannelSet;
use crate::coll::{self, Team};
use crate::comm::{Comm, Subcontext};
use crate::ft::ulfm;
use crate::handle::CommHandle;
use crate::object::attribute;
use crate::process::{Phase, ThreadLevel, fork};
use crate::{Engine, Result, dynamic, p2p, wait, with};

pub fn init(level: ThreadLevel) -> Result<()> {
    with(|engine| {
        require!(engine.process.phase != Phase::Running, Other, "MPI is already initialized");
        require!(
            engine.process.phase != Phase::Finalized,
            Other,
            "called after MPI_Finalize; only sessions can start again"
        );
        engine.open_session()?;
        engine.prepare_for_threads(level);
        engine.process.thread_level = level;
        engine.process.main_thread = current_thread();
        engine.add_predefined_comms();
        engine.infos.forget_environment();
        engine.set_phase(Phase::Running);
        Ok(())
    })?;
    dynamic::after_init()?;
    ulfm::become_expendable()
}

fn world_barrier() -> Result<()> {
    if crate::failure::is_survivable() {
        return ulfm::agree::barrier_of_survivors(CommHandle::WORLD);
    }
    let team = |world: &Comm| Team::new(world.context(Subcontext::Finalize), 0, world.rank, world.group().clone());
    let team = with(|engine| engine.comm(CommHandle::WORLD).map(team))?;
    wait::block_on(coll::barrier(&team))
}

pub fn finalize() -> Result<()> {
    if fork::is_stray() {
        return Ok(());
    }
    if fork::is_cut_off() {
        with(Engine::finalize_copy);
        return Ok(());
    }
    with(|engine| if engine.phase() == Phase::Running { Ok(()) } else { Err(engine.phase().refusal()) })?;
    // Libraries hook into finalization through these callbacks, and may still communicate in them.
    attribute::delete_all(CommHandle::SELF)?;
    attribute::delete_all(CommHandle::WORLD)?;
    p2p::buffered::release_world_buffers()?;
    dynamic::before_finalize()?;
    // Every rank stays to serve the others until all are here, so none is missed by a transfer or a cancellation.
    world_barrier()?;
    // A receive whose request was freed may only now have been matched, and its sender must stay for it too.
    wait::poll_on(ChannelSet::open());
    wait::until(|engine| engine.is_drained().then_some(()));
    world_barrier()?;
    close_session()?;
    with(|engine| {
        engine.warn_of_unused_checkpoint();
        engine.remove_world_comms();
        engine.set_phase(Phase::Finalized);
    });
    Ok(())
}
