//! The words that are left of a command line, and what has been read so far.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::flags::Scope;
use super::plan::Plan;
use super::values::assignment;
use crate::layout::Slots;
use crate::placement::Level;
use crate::program::Program;
use crate::variables::Variables;

#[derive(Default)]
pub struct Parser {
    pub words: VecDeque<OsString>,
    pub plan: Plan,
    /// The program whose flags are being read. A count of 0 is one not given yet.
    pub program: Program,
    /// The hosts that each program's own flags name. `plan.slots` has those of the program being read.
    pub own_slots: Vec<Vec<Slots>>,
    /// Ranks for each object of some kind, from `-ppn` and the like.
    pub density: Option<(usize, Level)>,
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

    pub fn ignore(&mut self, what: &str) {
        let warning = format!("ignoring {what}, which Ferrule does not support");
        if !self.plan.warnings.contains(&warning) {
            self.plan.warnings.push(warning);
        }
    }
}
