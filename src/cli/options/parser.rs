//! The words that are left of a command line, and what has been read so far.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::mem::{Discriminant, discriminant};
use std::path::PathBuf;

use super::flags::{Flag, Scope};
use super::mapping::{HostList, Mapping};
use super::output::Stamp;
use super::plan::Plan;
use super::values::assignment;
use crate::layout::Slots;
use crate::program::Program;
use crate::variables::Variables;

#[derive(Default)]
pub struct Parser {
    pub words: VecDeque<OsString>,
    pub plan: Plan,
    /// The program whose flags are being read. A count of 0 is one not given yet.
    pub program: Program,
    /// Its `-soft` list.
    pub soft: Option<String>,
    /// The hosts that its flags name.
    pub lists: Vec<HostList>,
    /// Both, for each program that has been read.
    pub earlier: Vec<(Option<String>, Vec<HostList>)>,
    /// The slots of each program that does not take the job's.
    pub own_slots: Vec<Vec<Slots>>,
    pub default_hostfile: Option<OsString>,
    pub has_machine_file: bool,
    pub mapping: Mapping,
    /// The kinds of flag that have been read.
    pub taken: Vec<Discriminant<Flag>>,
    /// The pairs of `--mca` that have a meaning beyond a tunable's.
    pub parameters: Vec<(String, OsString)>,
    /// The remote shell that a setting names, with its first words.
    pub agent: Vec<String>,
    /// More words for whichever remote shell is used.
    pub shell_words: Vec<String>,
    pub has_batch_starter: bool,
    pub stamp: Option<Stamp>,
    pub shows_allocation: bool,
    pub shows_map: bool,
    /// Every host is to be taken for this machine.
    pub forks: bool,
    /// `ssh` was asked for by name.
    pub prefers_ssh: bool,
    pub directory: Option<PathBuf>,
    pub config_files: usize,
}

impl Parser {
    pub fn value(&mut self) -> Result<OsString, String> {
        self.words.pop_front().ok_or_else(|| "needs a value".into())
    }

    /// Reads `NAME=VALUE`, or `NAME` and the word after it.
    pub fn pair(&mut self, word: &OsStr) -> Result<(OsString, OsString), String> {
        let (name, value) = assignment(word)?;
        Ok((name, value.map_or_else(|| self.value(), Ok)?))
    }

    pub fn variables(&mut self, scope: Scope) -> &mut Variables {
        match scope {
            Scope::Job => &mut self.plan.variables,
            Scope::Program => &mut self.program.variables,
        }
    }

    pub fn has_taken(&self, flag: Flag) -> bool {
        self.taken.contains(&discriminant(&flag))
    }

    pub fn ignore(&mut self, what: &str) {
        let warning = format!("ignoring {what}, which Ferrule does not support");
        if !self.plan.warnings.contains(&warning) {
            self.plan.warnings.push(warning);
        }
    }
}
