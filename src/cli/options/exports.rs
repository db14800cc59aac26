//! Open MPI's flags that change the ranks' environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::flags::Scope;
use super::parser::Parser;
use super::values::{assignment, expected};
use crate::variables::{Variables, matches};

impl Parser {
    /// They are for the whole job before the first program, and for one program after that.
    pub(super) fn exported(&mut self) -> &mut Variables {
        self.variables(if self.plan.programs.is_empty() { Scope::Job } else { Scope::Program })
    }

    /// Reads `NAME`, `NAME=VALUE` or `PREFIX*`.
    pub(super) fn export(&mut self, word: &OsStr) -> Result<(), String> {
        let found: Vec<_> = match assignment(word)? {
            (name, Some(value)) => vec![(name, value)],
            (wanted, None) => std::env::vars_os().filter(|(name, _)| matches(&wanted, name)).collect(),
        };
        if found.is_empty() {
            self.plan.warnings.push(format!("-x {}: there is no such variable", word.display()));
        }
        self.exported().set.extend(found);
        Ok(())
    }

    /// Reads `NAME[SEPARATOR]`, and adds the next word to that variable.
    pub(super) fn extend_variable(&mut self, word: &OsStr, at_start: bool) -> Result<(), String> {
        let [name @ .., b'[', separator, b']'] = word.as_bytes() else {
            return Err(expected("a name and its separator, such as PATH[:]", &word.to_string_lossy()));
        };
        let (name, addition) = (assignment(OsStr::from_bytes(name))?.0, self.value()?);
        let given = self.plan.variables.set.iter().chain(&self.program.variables.set).rfind(|(set, _)| *set == name);
        let before = given.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(&name));
        let mut parts: Vec<OsString> = before.filter(|value| !value.is_empty()).into_iter().collect();
        parts.insert(if at_start { 0 } else { parts.len() }, addition);
        self.exported().set.push((name, parts.join(OsStr::from_bytes(&[*separator]))));
        Ok(())
    }
}
