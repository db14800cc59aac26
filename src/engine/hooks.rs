//! The engine's state, and the few calls that go up through its layers. Every other file imports only from its own part
//! and from lower layers, which `tests/layers.rs` checks.

use std::time::Duration;

use crate::handle::CommHandle;
use crate::state::{Main, with_unless_stuck};
use crate::{codes, coll, comm, diagnosis, dynamic, ft, group, info, io, object, observe, osc, p2p, tool, types};
use crate::{failure, process, wait, with};

#[derive(Default)]
pub struct Engine {
    pub(crate) main: Main,
    pub(crate) comms: comm::Comms,
    pub(crate) p2p: p2p::State,
    pub(crate) types: types::Types,
    pub(crate) groups: group::Groups,
    pub(crate) infos: info::Infos,
    pub(crate) objects: object::Objects,
    pub(crate) codes: codes::Codes,
    pub(crate) process: process::State,

    pub(crate) coll: coll::State,

    pub(crate) osc: osc::State,
    pub(crate) io: io::State,
    pub(crate) dynamic: dynamic::State,

    pub(crate) tool: tool::State,
    pub(crate) observer: Option<Box<observe::Observer>>,
    pub(crate) diagnosis: diagnosis::State,
    pub(crate) ulfm: ft::ulfm::State,
    pub(crate) checkpoints: ft::checkpoint::State,
}

/// What higher layers keep in each communicator.
pub(crate) type PerComm = coll::PerComm;

/// A communicator has been revoked, or has lost a member.
pub(crate) fn comm_closed(state: &mut PerComm) {
    state.close_ring();
}

pub(crate) fn comm_will_be_freed(engine: &mut Engine, comm: CommHandle) {
    engine.stay_connected(comm);
}

/// The launcher or another engine has said something, or a dead peer's last frames are awaited.
pub(crate) fn events_pending() {
    with(Engine::handle_events);
}

/// A PML's journal may have records. Runs outside the locks, and may run the program's callbacks.
#[inline(always)]
pub(crate) fn journal_grew() {
    tool::deliver_events();
}

/// Whether the journals have a reader besides `MPI_T`.
pub(crate) fn has_observer(engine: &Engine) -> bool {
    engine.observer.is_some()
}

/// `MPI_T` has taken a record from a journal.
pub(crate) fn record_taken(engine: &mut Engine, record: &ferrule_pml::Record) {
    if let Some(observer) = &mut engine.observer {
        observer.absorb(record, &engine.main.pml().router.runtime);
    }
}

/// Whether each call must take the general way, to be described to a tool.
#[inline(always)]
pub(crate) fn calls_are_observed() -> bool {
    observe::is_on()
}

/// The engine is entered by another thread than last time.
pub(crate) fn thread_changed(engine: &mut Engine) {
    engine.note_second_thread();
}

/// Whether other ranks of this host are accessing this process's windows, so that a wait must not look at one thing alone.
#[inline(always)]
pub(crate) fn windows_are_busy() -> bool {
    osc::is_serving()
}

/// Carries out their accesses, and says whether there were any. It never waits, and may run inside a channel.
#[inline(always)]
pub(crate) fn serve_windows() -> bool {
    osc::serve()
}

/// A thread is about to sleep.
pub(crate) fn going_to_sleep() {
    if observe::has_started() {
        with(observe::flush);
    }
}

/// How long a sleep lasts before [`wait_grew_long`] is due.
pub(crate) fn time_to_long_wait() -> Duration {
    with(Engine::time_to_report)
}

/// Lives as long as a long wait does.
pub(crate) type LongWait = Option<Box<diagnosis::WaitReport>>;

/// Follows each round of a long wait that found nothing. Says whether another should come at once.
pub(crate) fn wait_grew_long(report: &mut LongWait, subject: wait::Subject) -> bool {
    failure::end_job_for_unreached_sends();
    *report = report.take().or_else(|| diagnosis::WaitReport::begin(subject).map(Box::new));
    report.as_deref().is_some_and(diagnosis::WaitReport::update)
}

/// The job is about to be ended. This may run in a signal handler.
pub(crate) fn aborting() {
    if observe::has_started() {
        with_unless_stuck(observe::flush);
    }
    diagnosis::report_dying();
}

/// So many tests in a row have found nothing.
pub(crate) fn on_idle_polls(polls: u32) {
    failure::end_job_for_unreached_sends();
    diagnosis::on_idle_polls(polls);
}
