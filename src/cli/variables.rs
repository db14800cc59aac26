//! Environment variables: those that a process starts with, and the changes that flags ask for.

use std::collections::BTreeMap;
use std::ffi::OsString;

pub type Environment = BTreeMap<OsString, OsString>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables {
    pub set: Vec<(OsString, OsString)>,
    /// The only variables to take from the launcher's environment; all of them if absent.
    pub inherit_only: Option<Vec<OsString>>,
}
