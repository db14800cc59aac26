//! What a rank and our launcher say to each other about long waits. These lines share the PMI socket, but stand outside
//! its requests and replies: neither side ever waits for one.

use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ProcessName;

tunable!(
    ON_DEADLOCK,
    "mpi_deadlock",
    Kind::Choice(&["abort", "warn", "off"]),
    "What a proved deadlock does: ends the job, or prints the report and leaves it. With off, ranks report no waits."
);
tunable!(
    pub WARN_TIME,
    "mpi_deadlock_warn_time",
    Kind::Number { default: 30, min: 0, max: 1 << 30 },
    "How many seconds all ranks may wait, where a deadlock cannot be proved, before one warning. 0 means never."
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDeadlock {
    Abort,
    Warn,
    Off,
}

impl OnDeadlock {
    pub fn current() -> Self {
        [Self::Abort, Self::Warn, Self::Off][ON_DEADLOCK.get() as usize]
    }
}

/// The field of the launcher's answer to `init` that invites these lines. Its value changes whenever their form does.
pub const INVITATION: (&str, &str) = ("diagnosis", "1");
const PREFIX: &str = "cmd=ferrule_diagnosis body=";

/// From a rank.
#[derive(Debug, Serialize, Deserialize)]
pub enum StatusMessage {
    /// All the long waits that its threads are in now. Each wait that begins or ends causes one of these.
    Waits(Vec<Wait>),
    /// Each of those threads has looked again since the [`Question`] with this number was read, and found nothing.
    Answer(u64, Evidence),
    /// Its last session is ending.
    Finalizing(Vec<Traffic>),
    /// It is aborting, or exiting with a session open.
    Dying(Place),
}

/// From the launcher, to a rank that has reported waits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Question {
    pub number: u64,
    /// The job may be ended on the answer, so the program's buffered output should be written first.
    pub may_be_last: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    pub place: Place,
    /// The program calls a test again and again, and may stop that at any time without a status message.
    pub polls: bool,
    /// What it waits for, and then some other operations that are pending.
    pub needs: Vec<Phrase>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The MPI function that the thread is in.
    pub call: Option<String>,
    /// The program's frames, innermost first.
    pub stack: Vec<Site>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// The path of the program or library.
    pub module: String,
    /// The length of that file, by which another host tells whether it has the same one.
    pub module_len: u64,
    /// Of the calling instruction, as the file numbers it.
    pub address: u64,
}

impl std::fmt::Display for Site {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}+{:#x}", self.module.rsplit('/').next().unwrap_or_default(), self.address)
    }
}

/// Words for the user. The peer is kept apart, so that ranks which differ only in that can share a line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Phrase {
    pub before: String,
    pub peer: Option<NamedPeer>,
    pub after: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedPeer {
    /// As the program named it, in a communicator or window.
    pub rank: u64,
    pub process: ProcessName,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// Why the rank may go on even if no other does, to follow its name in a sentence.
    pub doubt: Option<String>,
    /// The other jobs that it has met.
    pub jobs: Vec<u64>,
    pub traffic: Vec<Traffic>,
    /// Some of the messages that no receive has taken.
    pub held: Vec<Phrase>,
}

/// The frames that have crossed a network to and from one peer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Traffic {
    pub peer: ProcessName,
    pub sent: u64,
    pub received: u64,
}

/// A line, without its newline.
pub fn encode(message: &impl Serialize) -> String {
    PREFIX.to_owned() + &hex::encode(postcard::to_stdvec(message).expect("these types can all be written"))
}

/// `None` for any other line.
pub fn decode<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    postcard::from_bytes(&hex::decode(line.strip_prefix(PREFIX.as_bytes())?.trim_ascii_end()).ok()?).ok()
}
