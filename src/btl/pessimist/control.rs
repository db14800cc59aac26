//! What the layers above may ask of message logging. Each call does nothing, or passes its value on, when that is off.

use super::{Bookmark, Pessimist};
use crate::{Router, Sink};

impl Router {
    /// Runs `body` with the router as the pessimist sees it.
    #[inline]
    pub(crate) fn logging<R>(&mut self, body: impl FnOnce(&mut Pessimist, &mut Router) -> R) -> Option<R> {
        let mut pessimist = self.pessimist.take()?;
        let result = body(&mut pessimist, self);
        self.pessimist = Some(pessimist);
        Some(result)
    }

    #[inline(never)]
    pub(crate) fn poll_logged(&mut self, sink: &mut dyn Sink) -> bool {
        self.logging(|pessimist, router| pessimist.poll(router, sink)).unwrap_or(false)
    }

    /// Whether this rank would be replayed if it were killed now.
    pub fn can_replay(&self) -> bool {
        self.pessimist.as_ref().is_some_and(|pessimist| pessimist.recorder.log.why_spoiled().is_none())
    }

    #[inline(always)]
    pub fn is_logging(&self) -> bool {
        self.pessimist.is_some()
    }

    /// `value`, or in a replay what it was the first time.
    pub fn recorded(&mut self, value: u64) -> u64 {
        self.logging(|pessimist, router| pessimist.recorded(router, value)).unwrap_or(value)
    }

    /// In a replay, what was given to [`Router::log_outcome`] at this point the first time.
    pub fn replay_outcome(&mut self) -> Option<Vec<u8>> {
        self.logging(Pessimist::replay_outcome).flatten()
    }

    pub fn log_outcome(&mut self, outcome: &[u8]) {
        self.logging(|pessimist, router| pessimist.log_outcome(router, outcome));
    }

    /// Warns that this rank has done something that cannot be replayed. `reason` follows the word "because".
    pub fn forgo_replay(&mut self, reason: &str) {
        self.logging(|pessimist, router| pessimist.forgo(router, reason));
    }

    pub fn bookmark(&self) -> Bookmark {
        self.pessimist.as_deref().map(Pessimist::bookmark).unwrap_or_default()
    }

    /// Makes this the point from which a replay goes on, with the `state` of the layers above.
    pub fn cut(&mut self, state: &[u8]) {
        self.logging(|pessimist, router| pessimist.cut(router, state));
    }

    /// The state at the last cut of an earlier life, until the replay has skipped to that.
    pub fn state_at_cut(&self) -> Option<&[u8]> {
        self.pessimist.as_ref()?.state_at_cut()
    }

    pub fn skip_to_cut(&mut self) {
        self.logging(Pessimist::skip_to_cut);
        self.empty_loopback();
    }

    pub fn trim_log(&mut self, from: Bookmark, to: Bookmark) {
        self.logging(|pessimist, _| pessimist.trim(from, to));
    }

    /// For a process that is exiting: sends what restarted ranks ask for, and says whether anything moved.
    pub fn serve_at_exit(&mut self) -> bool {
        let serve = |pessimist: &mut Pessimist, router: &mut Router| {
            pessimist.require_caught_up(router);
            pessimist.serve(router)
        };
        self.logging(serve).unwrap_or(false)
    }
}
