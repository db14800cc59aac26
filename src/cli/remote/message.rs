//! What the launcher and a helper say to each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::placement::Binding;
use crate::pmi::Member;
use crate::process::Exit;
use crate::program::Image;
use crate::rank::Rank;
use crate::stdio::files::Redirection;
use crate::stdio::output::Stream;
use crate::stdio::pattern::Pattern;

/// A helper's first line. Whatever a login script prints before it is skipped.
pub const GREETING: &str = concat!("ferrule helper ", env!("CARGO_PKG_VERSION"), "\n");

/// The part of the plan that a host needs.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub binding: Binding,
    pub report_bindings: bool,
    pub tag: Option<Pattern>,
    pub redirection: Redirection,
    pub merge_stderr: bool,
    pub stdin: Option<usize>,
    pub heartbeat: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Always the first.
    Setup(Setup),
    Start(Image, Vec<Rank>),
    Restart(Member),
    /// Kill this rank and every later one, and say nothing of them.
    Withdraw(Member),
    Pmi(Member, Vec<u8>),
    Signal(i32),
    /// The next piece of standard input, which is empty at its end. One is sent for each `Report::WantsInput`.
    Input(Vec<u8>),
    /// One `Report::Output` of this stream has been passed on.
    OutputTaken(Stream),
    /// Kill what is left, pass on all its output, and exit.
    End,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Pmi(Member, Vec<u8>),
    Exited(Member, Exit),
    Failed(Failure),
    /// Only a few are sent ahead of their `Order::OutputTaken`, so output that waits never holds up other reports.
    Output(Stream, Vec<u8>),
    WantsInput,
    Alive,
}
