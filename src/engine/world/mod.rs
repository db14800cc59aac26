//! The life of MPI in a process. The first session joins the job and starts the transports; the last one to end tells
//! the launcher that the process may exit. The world model, from `MPI_Init` to `MPI_Finalize`, is one such session.

mod exit;
mod fork;
mod model;
pub mod session;

use ferrule_btl::Router;
use ferrule_pml::Pml;
use ferrule_rte::{Policy, Runtime};
use ferrule_sys::exports;

pub use self::model::{finalize, init};
use crate::object::attribute::{Cell, PredefinedKey, Preset};
use crate::process::{ThreadLevel, read_environment, warn};
use crate::{ANY_SOURCE, Engine, PROC_NULL, Result, wait, with};

impl Engine {
    /// Counts a session as open. The first in a process is collective over the job.
    pub(crate) fn open_session(&mut self) -> Result<()> {
        self.leave_parents_job()?;
        match &mut self.main.pml {
            None => self.join_job()?,
            Some(pml) if self.process.open_sessions == 0 => {
                exports::resume().map_err(|cause| error!(Other, "cannot start a thread: {cause}"))?;
                pml.router.runtime.launcher.resume()?;
            }
            Some(_) => {}
        }
        self.process.open_sessions += 1;
        exit::set_may_leave(false);
        self.pml().router.runtime.launcher_events.set_resting(false);
        Ok(())
    }

    /// Lets communicators have channels of their own, if threads may use them at once. Failures, tools that watch
    /// messages, and checkpoints need all messages to be in one.
    pub(crate) fn prepare_for_threads(&mut self, level: ThreadLevel) {
        let needs_one =
            Policy::current() != Policy::Abort || self.observer.is_some() || crate::ft::checkpoint::is_wanted();
        if level == ThreadLevel::Multiple && !needs_one {
            let runtime = &self.pml().router.runtime;
            let own_cores = runtime.cores() / runtime.job.local_size as usize;
            self.comms.contexts.spread_over_channels(own_cores);
        }
    }

    fn join_job(&mut self) -> Result<()> {
        let settings = read_environment();
        let runtime = Runtime::join()?;
        let warnings = settings.as_ref().map_err(|bad| error!(Other, "{bad}"))?;
        if runtime.job.rank == 0 && !runtime.job.own_launcher {
            warnings.iter().for_each(|warning| warn(warning));
        }
        let job = runtime.job.clone();
        self.main.pml = Some(Box::new(Pml::new(Router::start(runtime)?)));
        self.comms.contexts.seed(&job);
        self.start_observer();
        self.refresh_journal();
        self.report_waits();
        fork::note_joined();
        self.prepare_replay();

        // Without a launcher's word, leave room to spawn a process on each core.
        let cores = || std::thread::available_parallelism().map_or(1, usize::from) as i32;
        let universe_size = job.universe_size.unwrap_or_else(|| job.size as i32 + cores());
        let has_one_clock = ferrule_sys::clock::has_shared_origin() && job.local_size == job.size || job.size == 1;
        let presets = [
            (PredefinedKey::TagUb, Preset::Int(i32::MAX)),
            (PredefinedKey::Host, Preset::Rank(PROC_NULL)),
            (PredefinedKey::Io, Preset::Rank(ANY_SOURCE)),
            (PredefinedKey::WtimeIsGlobal, Preset::Int(has_one_clock.into())),
            (PredefinedKey::UniverseSize, Preset::Int(universe_size)),
            (PredefinedKey::FaultTolerant, Preset::Int(crate::failure::is_survivable().into())),
            (PredefinedKey::LastUsedCode, Preset::LastUsedCode),
        ];
        let appnum = job.appnum.map(|appnum| (PredefinedKey::Appnum, Preset::Int(appnum)));
        self.process.presets =
            presets.into_iter().chain(appnum).map(|(key, value)| (key, value, Cell::default())).collect();
        Ok(())
    }

    /// Whether every frame has been handed to a transport, and no matched message is half received.
    fn is_drained(&mut self) -> bool {
        !self.main.any_pml(|pml| !pml.is_drained())
    }
}

/// Counts a session as closed. The last one waits for what is still on its way out.
pub(crate) fn close_session() -> Result<()> {
    wait::until(|engine| (engine.process.open_sessions > 1 || engine.is_drained()).then_some(()));
    crate::tool::deliver_events();
    if with(|engine| engine.process.open_sessions == 1) {
        wait::stop_progress_thread();
    }
    with(|engine| {
        engine.process.open_sessions -= 1;
        if engine.process.open_sessions == 0 {
            let mut routes = Vec::new();
            engine.main.each_pml(|pml| routes.extend(pml.router.routes()));
            engine.pml().router.rest(routes).iter().for_each(|line| warn(line));
            engine.report_finalizing();
            // A rank that may be restarted can need this one until it exits.
            if Policy::current() != Policy::Restart {
                exports::pause();
            }
            engine.pml().router.runtime.launcher.suspend()?;
            engine.pml().router.runtime.launcher_events.set_resting(true);
            exit::set_may_leave(true);
            ferrule_sys::last_thread::exit_after_program();
        }
        Ok(())
    })
}
