//! Environment variables: those that a process starts with, and the changes that flags ask for.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

pub type Environment = BTreeMap<OsString, OsString>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables {
    pub set: Vec<(OsString, OsString)>,
    /// The only variables to take from the launcher's environment; all of them if absent.
    pub inherit_only: Option<Vec<OsString>>,
    /// Those not to take from it, as patterns for [`matches`].
    pub withheld: Vec<OsString>,
}

/// A pattern is a name, or the start of names and then `*`.
pub fn matches(pattern: &OsStr, name: &OsStr) -> bool {
    pattern.as_bytes().strip_suffix(b"*").map_or(pattern == name, |start| name.as_bytes().starts_with(start))
}
