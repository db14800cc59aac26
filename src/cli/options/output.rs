//! The flags that label the ranks' output, or send it to files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::parser::Parser;
use super::values::expected;
use crate::stdio::files::Redirection;
use crate::stdio::output::Stream;
use crate::stdio::pattern::{Part, Pattern, text};

/// Whose form of time stamp goes before each line.
#[derive(Clone, Copy, Debug)]
pub enum Stamp {
    OpenMpi4,
    OpenMpi5,
    Intel,
}

/// Open MPI's `[1,0]<stdout>:`.
pub fn job_rank_stream() -> Pattern {
    with_stream([text("["), Part::Job(1), text(","), Part::Rank, text("]")], ">:")
}

fn with_stream(before: impl IntoIterator<Item = Part>, end: &str) -> Pattern {
    Pattern(before.into_iter().chain([text("<std"), Part::Stream, text(end)]).collect())
}

impl Stamp {
    pub fn before(self, tag: Option<Pattern>) -> Pattern {
        let (stamp, untagged) = match self {
            Self::OpenMpi4 => (vec![Part::Date], with_stream([], ">:")),
            Self::OpenMpi5 => (vec![text("["), Part::Date, text("]")], with_stream([], ">: ")),
            Self::Intel => (vec![Part::NumericDate, text(" : ")], Pattern::default()),
        };
        Pattern([stamp, tag.unwrap_or(untagged).0].concat())
    }
}

/// Files are named from the launcher's working directory, wherever the ranks run.
fn absolute(name: &[u8], parts: impl IntoIterator<Item = Part>) -> Result<Pattern, String> {
    let folder = match name {
        [] => return Err(expected("a file's name", "")),
        [b'/', ..] => None,
        _ => Some(std::env::current_dir().map_err(|error| format!("cannot find the working directory: {error}"))?),
    };
    Ok(Pattern(folder.map(|folder| text(folder.join(""))).into_iter().chain(parts).collect()))
}

/// Takes Open MPI's `:nocopy` and the like off the end of a name, which may have colons of its own.
fn qualified(mut name: &[u8]) -> (&[u8], Vec<String>) {
    let mut qualifiers = Vec::new();
    while let Some(colon) = name.iter().rposition(|&byte| byte == b':') {
        let last = String::from_utf8_lossy(&name[colon + 1..]).to_lowercase();
        if !last.split(',').all(|word| ["nocopy", "nojobid", "raw"].contains(&word)) {
            break;
        }
        qualifiers.extend(last.split(',').map(String::from));
        name = &name[..colon];
    }
    (name, qualifiers)
}

impl Parser {
    /// Hydra's `-outfile-pattern` and `-errfile-pattern`.
    pub(super) fn take_file_pattern(&mut self, stream: Stream, typed: &OsStr) -> Result<(), String> {
        self.plan.redirection.names[stream as usize] =
            Some(absolute(typed.as_bytes(), Pattern::with_escapes(typed).0)?);
        self.plan.redirection.is_also_shown = false;
        Ok(())
    }

    /// Open MPI's `NAME/1/rank.0/stdout`, or else `NAME.1.0.out`.
    pub(super) fn take_output_name(&mut self, typed: &[u8], is_folder: bool) -> Result<(), String> {
        let (name, qualifiers) = qualified(typed);
        let has = |qualifier| qualifiers.iter().any(|given| given == qualifier);
        let [job, rank, stream] = if is_folder { ["/", "/rank.", "/std"] } else { ["."; 3] };
        let mut parts = vec![Part::Text(name.into())];
        if !has("nojobid") {
            parts.extend([text(job), Part::Job(1)]);
        }
        parts.extend([text(rank), Part::PaddedRank, text(stream), Part::Stream]);
        let name = Some(absolute(name, parts)?);
        self.plan.redirection = Redirection { names: [name.clone(), name], is_also_shown: !has("nocopy") };
        Ok(())
    }

    /// Open MPI 5's `--output tag,timestamp,dir=NAME:nocopy`.
    pub(super) fn take_output_list(&mut self, typed: &str, list: &OsStr) -> Result<(), String> {
        for item in list.as_bytes().split(|&byte| byte == b',') {
            let mut halves = item.splitn(2, |&byte| byte == b'=');
            let key = String::from_utf8_lossy(qualified(halves.next().unwrap_or_default()).0).to_lowercase();
            match (&*key, halves.next()) {
                ("dir" | "directory", Some(name)) => self.take_output_name(name, true)?,
                ("file" | "filename", Some(name)) => self.take_output_name(name, false)?,
                ("tag", None) => {
                    let tag = [text("["), Part::Job(1), text(","), Part::Rank, text("]")];
                    self.plan.tag = Some(with_stream(tag, ">: "));
                }
                ("rank", None) => self.plan.tag = Some(with_stream([text("["), Part::Rank, text("]")], ">: ")),
                ("timestamp", None) => self.stamp = Some(Stamp::OpenMpi5),
                ("merge" | "merge-stderr-to-stdout", None) => self.plan.merge_stderr = true,
                ("nocopy", None) => self.plan.redirection.is_also_shown = false,
                ("xml" | "raw" | "tag-detailed" | "tag-fullname", None) => self.ignore(&format!("{typed} {key}")),
                _ => {
                    let known = "tag, rank, timestamp, merge-stderr-to-stdout, dir=NAME or file=NAME";
                    return Err(expected(known, &String::from_utf8_lossy(item)));
                }
            }
        }
        Ok(())
    }
}
