//! A thread's sleep in the wait loop. It is cut into naps, between which the loop checks its condition and makes one
//! round of progress, with no spinning. A sleep that outlasts its first nap is reported.

use std::time::{Duration, Instant};

use ferrule_btl::Sleep;

use crate::diagnosis::{Subject, Vigil};
use crate::with;

const NAP: Duration = Duration::from_millis(250);

/// A thread that has asked to be woken, and looks for work once more before it sleeps.
pub(super) struct Sleeper {
    sleep: Sleep,
    /// The activity count when it asked.
    activity: u64,
    subject: Subject,
    /// When to report the wait, or to attend to the report.
    due: Instant,
    vigil: Option<Box<Vigil>>,
}

impl Sleeper {
    #[cold]
    pub(super) fn prepare(subject: Subject) -> Option<Self> {
        let sleeper = with(|engine| {
            // A thread that is polling the tasks may have missed a store that came before our request to be woken.
            let pml = engine.pml.as_mut().filter(|_| !engine.waiting.tasks.are_being_polled())?;
            let (sleep, activity) = (pml.prepare_sleep()?, pml.activity());
            engine.waiting.sleepers += 1;
            engine.waiting.seen = activity;
            Some(Self { sleep, activity, subject, due: Instant::now() + engine.time_to_report(), vigil: None })
        });
        if sleeper.is_none() {
            std::thread::yield_now();
        }
        sleeper
    }

    /// Takes one nap. The sleeper comes back if nothing has happened, and is then still prepared.
    #[cold]
    pub(super) fn sleep(mut self) -> Option<Self> {
        if crate::observe::has_started() {
            with(crate::observe::flush);
        }
        // The last look may itself have made progress, or queued frames for which no room has been asked.
        if with(|engine| engine.pml().activity()) != self.activity || !self.sleep.is_undisturbed() {
            return None;
        }
        let now = Instant::now();
        if now >= self.due {
            // A handler that ends the wait calls MPI, so it must not interrupt these long stays in the engine.
            let must_look = ferrule_sys::thread::without_signals(|| {
                self.vigil = self.vigil.take().or_else(|| Vigil::begin(self.subject).map(Box::new));
                self.vigil.as_deref().is_some_and(Vigil::tend)
            });
            if must_look {
                return Some(self);
            }
            self.due = now + NAP;
        }
        self.sleep.sleep(NAP.min(self.due - now));
        self.sleep.is_undisturbed().then_some(self)
    }
}

impl Drop for Sleeper {
    #[cold]
    fn drop(&mut self) {
        with(|engine| {
            engine.waiting.sleepers -= 1;
            if engine.waiting.sleepers == 0 {
                engine.pml().router.cancel_sleep();
            }
        });
    }
}
