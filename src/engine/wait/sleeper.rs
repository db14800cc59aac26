//! A thread's sleep in the wait loop. It is cut into naps, between which the loop checks its condition and makes one
//! round of progress, with no spinning.

use std::time::Duration;

use ferrule_btl::Sleep;

use crate::with;

const NAP: Duration = Duration::from_millis(250);

/// A thread that has asked to be woken, and looks for work once more before it sleeps.
pub(super) struct Sleeper {
    sleep: Sleep,
    /// The activity count when it asked.
    activity: u64,
}

impl Sleeper {
    #[cold]
    pub(super) fn prepare() -> Option<Self> {
        let sleep = with(|engine| {
            // A thread that is polling the tasks may have missed a store that came before our request to be woken.
            let pml = engine.pml.as_mut().filter(|_| !engine.waiting.tasks.are_being_polled())?;
            let sleep = pml.prepare_sleep()?;
            engine.waiting.sleepers += 1;
            engine.waiting.seen = pml.activity();
            Some((sleep, pml.activity()))
        });
        if sleep.is_none() {
            std::thread::yield_now();
        }
        sleep.map(|(sleep, activity)| Self { sleep, activity })
    }

    /// Takes one nap. The sleeper comes back if nothing has happened, and is then still prepared.
    #[cold]
    pub(super) fn sleep(self) -> Option<Self> {
        // The last look may itself have made progress, or queued frames for which no room has been asked.
        if with(|engine| engine.pml().activity()) != self.activity {
            return None;
        }
        self.sleep.sleep(NAP);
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
