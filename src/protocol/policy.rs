//! What becomes of a job when one of its ranks is killed. The launcher and every rank read the same tunable.

use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

tunable!(
    ON_FAILURE,
    "ft_on_failure",
    Kind::Choice(&["abort", "continue", "restart"]),
    "What a killed rank does to its job: ends it, leaves the others to go on (ULFM), or is started again and replayed."
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Abort,
    Continue,
    Restart,
}

impl Policy {
    pub fn current() -> Self {
        [Self::Abort, Self::Continue, Self::Restart][ON_FAILURE.get() as usize]
    }
}
