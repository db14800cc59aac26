//! Reads the values of flags and variables.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::plan::Abi;
use crate::program::MAX_RANKS;
use crate::tree;

pub fn expected(what: &str, found: &str) -> String {
    format!("expected {what}, not \"{found}\"")
}

pub fn count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| expected(&format!("a number from 1 to {MAX_RANKS}"), text))
}

/// Zero and, as in Hydra, -1 mean no limit.
pub fn time_limit(text: &str) -> Result<Option<Duration>, String> {
    match text.trim().parse::<f64>() {
        Ok(0.0 | -1.0) => Ok(None),
        Ok(seconds) if (0.0..1e12).contains(&seconds) => Ok(Some(Duration::from_secs_f64(seconds))),
        _ => Err(expected("a number of seconds", text)),
    }
}

pub fn abi(text: &str) -> Result<Abi, String> {
    match &*text.to_lowercase() {
        "auto" => Ok(Abi::Auto),
        "none" => Ok(Abi::None),
        wanted => (tree::ABIS.iter().find(|(name, _)| *name == wanted))
            .map(|&(name, library)| Abi::Named { name, library })
            .ok_or_else(|| expected("auto, none, standard, mpich or openmpi", text)),
    }
}

/// Splits a word at its first `=`, if it has one.
pub fn assignment(word: &OsStr) -> Result<(OsString, Option<OsString>), String> {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(|part| OsStr::from_bytes(part).to_owned());
    let name = parts.next().filter(|name| !name.is_empty());
    Ok((name.ok_or_else(|| expected("a name", &word.to_string_lossy()))?, parts.next()))
}
