//! Makes a collective call on a file succeed on every rank or fail on every rank.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use crate::Result;
use crate::coll::{Team, outcome, share};

/// A barrier that passes `outcome` on, unless it is a success and another rank has failed: then this rank fails in the same way.
pub(super) async fn on_outcome<T>(team: &Team, outcome: Result<T>) -> Result<T> {
    on_argument(team, outcome, "", ()).await
}

/// The same, and fails unless all ranks have passed the same `value` for `argument`.
pub(super) async fn on_argument<T>(team: &Team, outcome: Result<T>, argument: &str, value: impl Hash) -> Result<T> {
    outcome::agree(team, " of the file's group", outcome, argument, value).await
}

/// A barrier that says whether all ranks have passed a value, and the same one.
pub(super) async fn is_unanimous(team: &Team, value: Option<impl Hash>) -> Result<bool> {
    let own = value.map_or(0, |value| FxBuildHasher.hash_one(value).max(1));
    Ok(share::allgather(team, own).await?.iter().all(|vote| *vote == own) && own != 0)
}

/// Runs `step` on rank 0, and gives every rank its result, which is an offset. Rank 0 waits for no one unless it fails.
pub(super) async fn through_leader(team: &Team, step: impl FnOnce() -> Result<usize>) -> Result<usize> {
    const FAILED: usize = usize::MAX;
    let outcome = if team.rank() == 0 { step() } else { Ok(0) };
    match share::broadcast(team, *outcome.as_ref().unwrap_or(&FAILED), 0).await? {
        FAILED => on_outcome(team, outcome).await,
        value => Ok(value),
    }
}
