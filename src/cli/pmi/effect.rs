//! What the server asks the launcher to do, since it does no I/O itself.

use super::Member;
use super::spawn::Spawn;

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Send this line, which lacks its newline.
    Reply(Member, Vec<u8>),
    Abort(Member, i64),
    /// Start a job, and answer with `Server::spawned`.
    Spawn(Member, Spawn),
    /// The process sent something that is not PMI-1.
    Violation(Member, String),
    /// A barrier can never end, because `absent` has exited.
    BarrierStuck {
        absent: Member,
        waiting: Member,
    },
}
