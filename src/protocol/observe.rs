//! The events that a rank sends for `--check`, `--profile` and `--trace`, and the PMI lines that carry them. Times are
//! in nanoseconds on the launcher's clock. Each rank has its own numbers for functions and threads.

use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;
use serde::{Deserialize, Serialize};

use crate::ProcessName;

tunable!(
    pub CHECK,
    "mpi_check",
    Kind::Flag { default: false },
    "Whether `mpiexec` looks for collectives and messages whose sides disagree, and for leaked handles."
);
tunable!(
    pub PROFILE,
    "mpi_profile",
    Kind::Flag { default: false },
    "Whether `mpiexec` prints the time, calls and bytes of each MPI function, and the busiest pairs of ranks."
);
tunable!(
    pub TRACE,
    "mpi_trace",
    Kind::Text { default: "", check: |_| Ok(()) },
    "A file to which `mpiexec` writes a timeline of the job's calls and messages, for Perfetto."
);

/// Each of these is followed by a piece of a batch of events, in base 64. The first says that more pieces follow.
pub const PIECE: &str = "cmd=observed_piece data=";
pub const BATCH: &str = "cmd=observed data=";
/// Like [`BATCH`], and the launcher answers with the fields `time` and `open`.
pub const QUESTION: &str = "cmd=observed_question data=";

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// Always the first.
    Joined {
        process: ProcessName,
        job_size: u32,
    },
    /// Defines the next function number.
    Function(Function),
    Entered(Timestamp),
    Left(Timestamp),
    /// The increase since the previous `Totals`. `elapsed` counts only while a session is open.
    Totals {
        elapsed: u64,
        functions: Vec<(u16, Total)>,
        receivers: Vec<(ProcessName, Total)>,
    },
    /// Messages with one key are sent and matched in the same order.
    Sent(MatchKey, MessageEnd),
    /// The number identifies this match in the later `Received`.
    Matched(MatchKey, u64),
    Received(u64, MessageEnd),
    /// A send with this key may be cancelled, so the order no longer tells which message is which.
    MayCancel(MatchKey),
    Collective(Box<CollectiveCall>),
    /// A call on this communicator has failed, so its members' later collectives need not match.
    Abandoned(CommName),
    /// Asks whether this collective is `open`: some members have not called it, or their calls do not match.
    Asked(CommName, u64),
    Leaked(Vec<Leak>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// It tests for something and returns at once, so programs call it in a loop.
    pub is_test: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timestamp {
    pub function: u16,
    pub thread: u32,
    pub time: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total {
    /// Calls, or messages.
    pub count: u64,
    pub time: u64,
    pub sent: u64,
    pub received: u64,
}

impl std::ops::AddAssign for Total {
    fn add_assign(&mut self, more: Self) {
        self.count += more.count;
        self.time += more.time;
        self.sent = self.sent.saturating_add(more.sent);
        self.received = self.received.saturating_add(more.received);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MatchKey {
    pub receiver: ProcessName,
    pub context: u64,
    pub source: i32,
    pub tag: i32,
}

/// One side of a message. The function is the one that was given the buffer.
#[derive(Debug, Serialize, Deserialize)]
pub struct MessageEnd {
    pub timestamp: Timestamp,
    pub bytes: u64,
    /// The data and the communicator's name, if the job is being checked.
    pub checked: Option<(Signature, String)>,
}

/// A type signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub unit: Unit,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    Predefined(u32),
    /// From `Datatype::encode`.
    Derived(Vec<u8>),
}

/// The parts of a split communicator may share a context, but not a leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CommName {
    pub context: u64,
    pub leader: ProcessName,
}

/// What a member of a collective sends to each of its partners, or receives from each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blocks<T> {
    Same(T),
    /// Blocks with the ranks of their partners. Those of one partner are in the order in which they match.
    Listed(Vec<(usize, T)>),
}

impl<T> Blocks<T> {
    pub const NONE: Self = Self::Listed(Vec::new());
}

/// The `root` argument of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Root {
    Rank(usize),
    /// `MPI_ROOT`, on an intercommunicator.
    Caller,
    /// `MPI_PROC_NULL`, on an intercommunicator.
    ProcNull,
}

/// A member's call of a collective.
#[derive(Debug, Serialize, Deserialize)]
pub struct CollectiveCall {
    pub comm: CommName,
    pub label: String,
    /// Counts the collectives on the communicator, from 1.
    pub number: u64,
    /// In both groups together.
    pub members: usize,
    pub spans_jobs: bool,
    /// On an intercommunicator, whether the leader is in this member's group.
    pub side: Option<bool>,
    pub rank: usize,
    pub function: String,
    pub root: Option<Root>,
    pub op: Option<String>,
    /// Both are sorted by rank.
    pub sends: Blocks<Signature>,
    pub receives: Blocks<Signature>,
}

/// Handles that one function made, and that the program still held when it exited.
#[derive(Debug, Serialize, Deserialize)]
pub struct Leak {
    pub noun: String,
    pub function: u16,
    pub count: u64,
    /// They stand for operations that had to be completed, and not only freed.
    pub is_unfinished: bool,
}
