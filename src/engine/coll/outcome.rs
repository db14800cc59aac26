//! Passes one member's error to the others, so that a collective call succeeds on every rank or fails on every rank.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use super::{Team, share};
use crate::{Class, Code, Error, Result};

/// Gives every member what the root came to, be it bytes or an error. The others' `outcome` is ignored.
pub(crate) async fn announce(team: &Team, root: usize, outcome: Result<Vec<u8>>) -> Result<Vec<u8>> {
    broadcast_outcome(team, root, outcome).await?
}

/// The outer error is that of the broadcast itself.
async fn broadcast_outcome(team: &Team, root: usize, outcome: Result<Vec<u8>>) -> Result<Result<Vec<u8>>> {
    /// The last byte is this, or else the place of an error's class in [`Class::ALL`].
    const SUCCESS: u8 = u8::MAX;
    let (mut bytes, mark) = match outcome {
        Ok(bytes) => (bytes, SUCCESS),
        Err(error) => {
            let class = if let Code::Class(class) = error.code() { class } else { Class::Other };
            (error.message().into(), class as u8)
        }
    };
    bytes.push(mark);
    let mut bytes = share::broadcast_vec(team, bytes, root).await?;
    Ok(match bytes.pop().and_then(|mark| Class::ALL.get(usize::from(mark))) {
        Some(class) => Err(Error::new(*class, format_args!("{}", String::from_utf8_lossy(&bytes)))),
        None => Ok(bytes),
    })
}

/// A barrier that passes `outcome` on, unless it is a success and another member has failed or has passed another
/// `value` for `argument`. `group` follows the number of a rank in messages.
pub(crate) async fn agree<T>(
    team: &Team,
    group: &str,
    outcome: Result<T>,
    argument: &str,
    value: impl Hash,
) -> Result<T> {
    if team.size() == 1 {
        return outcome;
    }
    let votes = share::allgather(team, [outcome.is_err().into(), FxBuildHasher.hash_one(value)]).await?;
    if let Some(culprit) = votes.iter().position(|[has_failed, _]| *has_failed != 0) {
        let own = outcome.as_ref().map(|_| Vec::new()).map_err(Error::clone);
        let error = broadcast_outcome(team, culprit, own).await?.expect_err("the culprit has failed");
        let message = format!("on rank {culprit}{group}, {}", error.message());
        return outcome.and(Err(Error::with_code(error.code(), message)));
    }
    match votes.iter().position(|[_, value]| *value != votes[0][1]) {
        Some(other) => Err(error!(NotSame, "{argument} differs between ranks 0 and {other}, but must be the same")),
        None => outcome,
    }
}
