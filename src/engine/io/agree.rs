//! Makes a collective call on a file succeed on every rank or fail on every rank. Each function here is a barrier.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use crate::coll::{Team, share};
use crate::{Class, Code, Error, Result};

/// Passes `outcome` on, unless it is a success and another rank has failed: then this rank fails in the same way.
pub(super) async fn on_outcome<T>(team: &Team, outcome: Result<T>) -> Result<T> {
    on_argument(team, outcome, "", ()).await
}

/// The same, and fails unless all ranks have passed the same `value` for `argument`.
pub(super) async fn on_argument<T>(team: &Team, outcome: Result<T>, argument: &str, value: impl Hash) -> Result<T> {
    among(team, " of the file's group", outcome, argument, value).await
}

/// `group` follows the number of a rank in messages.
pub(crate) async fn among<T>(
    team: &Team,
    group: &str,
    outcome: Result<T>,
    argument: &str,
    value: impl Hash,
) -> Result<T> {
    const SUCCESS: u64 = u64::MAX;
    if team.size() == 1 {
        return outcome;
    }
    let verdict = outcome.as_ref().err().map_or(SUCCESS, |error| {
        let position = |code| Class::ALL.iter().position(|class| Code::Class(*class) == code);
        position(error.code()).or(position(Code::Class(Class::Other))).expect("every class is listed") as u64
    });
    let votes = share::allgather(team, [verdict, FxBuildHasher.hash_one(value)]).await?;
    if let Some(culprit) = votes.iter().position(|[verdict, _]| *verdict != SUCCESS) {
        let message = outcome.as_ref().err().map_or(Vec::new(), |error| error.message().into());
        let message = share::broadcast_vec(team, message, culprit).await?;
        let (class, message) = (Class::ALL[votes[culprit][0] as usize], String::from_utf8_lossy(&message));
        return outcome.and(Err(Error::new(class, format_args!("on rank {culprit}{group}, {message}"))));
    }
    match votes.iter().position(|[_, value]| *value != votes[0][1]) {
        Some(other) => Err(error!(NotSame, "{argument} differs between ranks 0 and {other}, but must be the same")),
        None => outcome,
    }
}

/// Runs `step` on rank 0, and gives every rank its result.
pub(super) async fn through_leader(team: &Team, step: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let value = on_outcome(team, if team.rank() == 0 { step() } else { Ok(0) }).await?;
    share::broadcast(team, value, 0).await
}
