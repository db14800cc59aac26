//! What a rank tells the launcher of its calls, and the lines that carry it. Times are in nanoseconds on the launcher's
//! clock. Functions and threads are numbered by each rank for itself.

use serde::{Deserialize, Serialize};

/// Each of these is followed by a piece of a batch of events, in base 64. The first says that more pieces follow.
pub const PIECE: &str = "cmd=observed_piece data=";
pub const BATCH: &str = "cmd=observed data=";
/// Like [`BATCH`], and the launcher answers with the fields `time` and `open`.
pub const QUESTION: &str = "cmd=observed_question data=";

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// Always the first.
    Joined {
        process: Process,
        job_size: u32,
    },
    /// The name of the next function's number.
    Named(String),
    Entered(Moment),
    Left(Moment),
    /// What has been added since the last of these. `elapsed` counts only while a session is open.
    Totals {
        elapsed: u64,
        functions: Vec<(u16, Total)>,
        receivers: Vec<(Process, Total)>,
    },
    /// Messages on one route are sent and matched in the same order.
    Sent(Route, End),
    /// The number is a ticket, which `Received` shows later.
    Matched(Route, u64),
    Received(u64, End),
    /// A send on this route may be cancelled, so the order no longer tells which message is which.
    Doubted(Route),
    Collective(Box<Turn>),
    /// A call on this communicator has failed, after which its members may rightly go different ways.
    Abandoned(CommName),
    /// Is this collective `open`: are some members' turns still missing, or wrong?
    Asked(CommName, u64),
    Leaked(Vec<Leak>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Process {
    pub job: u64,
    pub rank: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moment {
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
pub struct Route {
    pub receiver: Process,
    pub context: u64,
    pub source: i32,
    pub tag: i32,
}

/// One side of a message. The function is the one that was given the buffer.
#[derive(Debug, Serialize, Deserialize)]
pub struct End {
    pub moment: Moment,
    pub bytes: u64,
    /// The data and the communicator's name, if the job is being checked.
    pub checked: Option<(Typed, String)>,
}

/// A type signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Typed {
    pub unit: Unit,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    Predefined(u32),
    /// From [`Datatype::encode`](ferrule_datatype::Datatype::encode).
    Derived(Vec<u8>),
}

/// The parts of a split communicator may share a context, but not a leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CommName {
    pub context: u64,
    pub leader: Process,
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

/// A member's call of a collective.
#[derive(Debug, Serialize, Deserialize)]
pub struct Turn {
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
    pub call: String,
    pub root: Option<i32>,
    pub op: Option<String>,
    /// Both are sorted by rank.
    pub gives: Blocks<Typed>,
    pub takes: Blocks<Typed>,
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
