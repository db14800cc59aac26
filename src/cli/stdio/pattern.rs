//! Text that differs by rank or by time: what goes before a line of output, and the names of output files.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::time::{Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::output::Stream;
use crate::rank::Rank;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Text(Vec<u8>),
    Rank,
    /// With zeros in front, to the width of the job's size.
    PaddedRank,
    /// The job's number, where the first job has this one.
    Job(usize),
    HostName,
    HostNumber,
    /// `out` or `err`.
    Stream,
    /// Whole seconds since the rank started.
    Seconds,
    /// As `ctime` writes it.
    Date,
    /// As `2026-12-31 09:06:10`.
    NumericDate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pattern(pub Vec<Part>);

/// A pattern for one stream of one rank, in which only times are left to fill in.
#[derive(Clone, Default)]
pub struct Label {
    parts: Vec<Part>,
    start: Option<Instant>,
}

pub fn text(text: impl AsRef<OsStr>) -> Part {
    Part::Text(text.as_ref().as_bytes().into())
}

impl Pattern {
    /// Reads Hydra's form, such as `out.%r`. Any other `%` stays as it is.
    pub fn with_escapes(typed: &OsStr) -> Self {
        let (mut parts, mut rest) = (Vec::new(), typed.as_bytes());
        loop {
            let part;
            (part, rest) = match rest {
                [] => return Self(parts),
                [b'%', b'r', rest @ ..] => (Part::Rank, rest),
                [b'%', b'g', rest @ ..] => (Part::Job(0), rest),
                [b'%', b'h', rest @ ..] => (Part::HostName, rest),
                [b'%', b'p', rest @ ..] => (Part::HostNumber, rest),
                [b'%', b't', rest @ ..] => (Part::Seconds, rest),
                [byte @ b'%', b'%', rest @ ..] | [byte, rest @ ..] => (Part::Text(vec![*byte]), rest),
            };
            match (parts.last_mut(), part) {
                (Some(Part::Text(before)), Part::Text(more)) => before.extend(more),
                (_, part) => parts.push(part),
            }
        }
    }

    pub fn tells_ranks_apart(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Rank | Part::PaddedRank))
    }

    pub fn tells_hosts_apart(&self) -> bool {
        self.tells_ranks_apart() || self.0.iter().any(|part| matches!(part, Part::HostName | Part::HostNumber))
    }

    pub fn tells_streams_apart(&self) -> bool {
        self.0.contains(&Part::Stream)
    }

    /// With no rank, it is for the output of a whole host, and each number is that of the first.
    pub fn label(&self, rank: Option<&Rank>, stream: Stream) -> Label {
        let (rank, size, job, node) = rank.map_or((0, 1, 0, 0), |rank| (rank.rank, rank.size, rank.job, rank.node));
        let filled = |part: &Part| match part {
            Part::Rank => text(rank.to_string()),
            Part::PaddedRank => text(format!("{rank:0width$}", width = size.to_string().len())),
            Part::Job(first) => text((first + job).to_string()),
            Part::HostName => Part::Text(rustix::system::uname().nodename().to_bytes().into()),
            Part::HostNumber => text(node.to_string()),
            Part::Stream => text(["out", "err"][stream as usize]),
            Part::Text(_) | Part::Seconds | Part::Date | Part::NumericDate => part.clone(),
        };
        Label { parts: self.0.iter().map(filled).collect(), start: Some(Instant::now()) }
    }
}

impl Label {
    /// What it reads at this moment.
    pub fn current(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => bytes.extend(text),
                Part::Seconds => {
                    bytes.extend(self.start.map_or(0, |start| start.elapsed().as_secs()).to_string().bytes())
                }
                Part::Date => bytes.extend(local_time(c"%a %b %e %T %Y")),
                Part::NumericDate => bytes.extend(local_time(c"%F %T")),
                _ => unreachable!("Pattern::label has filled it in"),
            }
        }
        bytes
    }
}

impl<Text: AsRef<str>> From<Text> for Label {
    fn from(plain: Text) -> Self {
        Self { parts: vec![text(plain.as_ref())], start: None }
    }
}

fn local_time(format: &CStr) -> Vec<u8> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as libc::time_t;
    let mut bytes = [0u8; 64];
    // SAFETY: zeros are a valid `tm`, and each call is given the places and the length that it writes to.
    let length = unsafe {
        let mut fields = std::mem::zeroed();
        libc::localtime_r(&now, &mut fields);
        libc::strftime(bytes.as_mut_ptr().cast(), bytes.len(), format.as_ptr(), &fields)
    };
    bytes[..length].into()
}
