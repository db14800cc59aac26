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

pub fn switch(text: &str) -> Result<bool, String> {
    match &*text.trim().to_lowercase() {
        "1" | "true" | "yes" | "on" | "enable" | "enabled" => Ok(true),
        "0" | "false" | "no" | "off" | "disable" | "disabled" => Ok(false),
        _ => Err(expected("true or false", text)),
    }
}

/// Splits at blanks, with a shell's quotes. Nothing is expanded.
pub fn words(text: &str) -> Result<Vec<String>, String> {
    shlex::split(text).ok_or_else(|| format!("a quote is not closed in \"{text}\""))
}

/// Reads the standard's `-soft` list, whose items are `A`, `A:B` or `A:B:STEP`, and returns its largest count up to `most`.
pub fn soft_count(list: &str, most: usize) -> Result<usize, String> {
    let mut best = 0;
    for item in list.split(',') {
        let numbers = item.split(':').map(|number| number.trim().parse::<i32>().ok().map(i64::from));
        let (first, last, step) = match numbers.collect::<Option<Vec<_>>>().as_deref() {
            Some(&[only]) => (only, only, 1),
            Some(&[first, last]) if first <= last => (first, last, 1),
            Some(&[first, last, step]) if step != 0 && (last - first) * step >= 0 => (first, last, step),
            _ => return Err(expected("counts such as 2,4:16:4", list)),
        };
        let top = first.max(last).min(most as i64);
        let largest = top - (top - first).rem_euclid(step);
        if largest >= first.min(last) {
            best = best.max(largest);
        }
    }
    if best > 0 { Ok(best as usize) } else { Err(format!("{list} allows no count from 1 to {most}")) }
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
