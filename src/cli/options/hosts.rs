//! Host lists and host files. Whether a host is this machine is decided without asking DNS.

use std::net::IpAddr;
use std::path::Path;

use if_addrs::Interface;

use super::{count, expected, files};
use crate::layout::Slots;

/// Reads the slots in `a:2,b`.
pub fn slots_in_list(list: &str) -> Result<Vec<Slots>, String> {
    match slots_in_line(list)? {
        slots if slots.is_empty() => Err(expected("a host", list)),
        slots => Ok(slots),
    }
}

/// Reads the slots in lines such as `a`, `a:2` and `a slots=2`.
pub fn slots_in_file(file: &Path) -> Result<Vec<Slots>, String> {
    let mut slots = Vec::new();
    for (line, number) in files::read(file)?.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default();
        slots.extend(slots_in_line(line).map_err(|why| format!("{}, line {number}: {why}", file.display()))?);
    }
    if slots.is_empty() { Err(format!("{} names no host", file.display())) } else { Ok(slots) }
}

fn slots_in_line(line: &str) -> Result<Vec<Slots>, String> {
    let tidy = |text: &str, mark: &str| text.split(mark).map(str::trim).collect::<Vec<_>>().join(mark);
    let line = tidy(&tidy(line, "="), ":");
    let mut slots = Vec::<Slots>::new();
    for word in line.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|word| !word.is_empty()) {
        match (word.to_lowercase().split_once('='), slots.last_mut()) {
            (Some(("slots" | "cpu" | "count", number)), Some(last)) => last.count = count(number)?,
            (Some(("max_slots" | "max-slots" | "ifhn", _)), Some(_)) => {}
            (Some(("user" | "username" | "port", _)), Some(Slots { host: None, .. })) => {}
            (Some((key @ ("user" | "username" | "port"), _)), Some(_)) => {
                return Err(format!("{key}= is not supported; write USER@HOST, or use ssh's own configuration"));
            }
            (Some(_), _) => return Err(expected("HOST, HOST:COUNT or HOST slots=COUNT", word)),
            (None, Some(last)) if word.bytes().all(|byte| byte.is_ascii_digit()) => last.count = count(word)?,
            (None, _) => slots.push(slots_of_host(word)?),
        }
    }
    Ok(slots)
}

pub fn slots_of_host(word: &str) -> Result<Slots, String> {
    let (user, word) = word.split_at(word.find('@').map_or(0, |at| at + 1));
    let (host, slots) = match word.rsplit_once(':') {
        Some((host, slots)) if word.parse::<IpAddr>().is_err() && !word.ends_with(']') => (host, count(slots)?),
        _ => (word, 1),
    };
    let here = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let host = host.trim_matches(['[', ']']);
    // The name becomes an argument of ssh, which must not take it for a flag.
    let is_plain = |text: &str| {
        !text.starts_with('-') && text.chars().all(|letter| letter.is_alphanumeric() || "-_.:%@".contains(letter))
    };
    if host.is_empty() || !is_plain(host) || !is_plain(user) {
        return Err(expected("a host name", &format!("{user}{word}")));
    }
    Ok(Slots { host: (!is_local(&host.to_lowercase(), &here)).then(|| format!("{user}{host}")), count: slots })
}

fn is_local(host: &str, here: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        let is_ours = |interfaces: Vec<Interface>| interfaces.iter().any(|interface| interface.ip() == address);
        return address.is_loopback() || if_addrs::get_if_addrs().is_ok_and(is_ours);
    }
    let is_short_for = |short, long: &str| long.split('.').next() == Some(short);
    host == here || is_short_for("localhost", host) || is_short_for(host, here) || is_short_for(here, host)
}
