//! Host lists and host files. Whether a host is this machine is decided without asking DNS.

use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::sync::LazyLock;

use if_addrs::Interface;

use super::files;
use super::values::{count, expected};
use crate::layout::Slots;

/// A host as a list or a file names it.
pub struct Entry {
    pub slots: Slots,
    pub form: Form,
}

/// How its count was written.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// It has none.
    Bare,
    /// Hydra's `a:2`.
    Colon,
    /// Open MPI's `a slots=2`.
    Keyword,
    /// `a 2`.
    Number,
}

/// Reads the hosts in `a:2,b`.
pub fn entries_in_list(list: &str) -> Result<Vec<Entry>, String> {
    match entries_in_line(list)? {
        entries if entries.is_empty() => Err(expected("a host with a slot", list)),
        entries => Ok(entries),
    }
}

pub fn slots_in_file(file: &Path) -> Result<Vec<Slots>, String> {
    Ok(entries_in_file(file, false)?.into_iter().map(|entry| entry.slots).collect())
}

/// Reads the hosts in lines such as `a`, `a:2` and `a slots=2`.
pub fn entries_in_file(file: &Path, may_be_blank: bool) -> Result<Vec<Entry>, String> {
    let (mut slots, mut has_lines) = (Vec::new(), false);
    for (line, number) in files::read(file)?.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default();
        has_lines |= !line.trim().is_empty();
        slots.extend(entries_in_line(line).map_err(|why| format!("{}, line {number}: {why}", file.display()))?);
    }
    let which = if has_lines { " with a slot" } else { "" };
    if slots.is_empty() && (has_lines || !may_be_blank) {
        Err(format!("{} names no host{which}", file.display()))
    } else {
        Ok(slots)
    }
}

/// Splits Hydra's `a:2:ifhn=b` before each option.
fn split_options(word: &str) -> impl Iterator<Item = &str> {
    let starts_option = |rest: &str| {
        rest.split_once('=')
            .is_some_and(|(key, _)| key.chars().all(|letter| letter.is_alphabetic() || "-_".contains(letter)))
    };
    let colons = word.match_indices(':').map(|(at, _)| at).filter(move |at| starts_option(&word[at + 1..]));
    colons.chain([word.len()]).scan(0, |start, end| Some(&word[std::mem::replace(start, end + 1)..end]))
}

/// A host may have no slots, which takes it out of use.
fn slot_count(text: &str) -> Result<usize, String> {
    if text.parse() == Ok(0) { Ok(0) } else { count(text) }
}

fn entries_in_line(line: &str) -> Result<Vec<Entry>, String> {
    let tidy = |text: &str, mark: &str| text.split(mark).map(str::trim).collect::<Vec<_>>().join(mark);
    let line = tidy(line, "=");
    let line = if line.contains("::") { line } else { tidy(&line, ":") };
    // The commas in a binding part processors, and not hosts.
    let words = line.split_whitespace().flat_map(split_options);
    let words = words.filter(|word| !word.to_lowercase().starts_with("binding=")).flat_map(|word| word.split(','));
    let mut words: Vec<_> = words.map(unquoted).filter(|word| !word.is_empty()).collect();
    // Grid Engine's form: HOST SLOTS QUEUE@HOST PROCESSORS.
    if matches!(words[..], [host, _, queue, _, ..] if queue.split_once('@').is_some_and(|(_, at)| at == host)) {
        words.truncate(2);
    }
    let mut entries = Vec::<Entry>::new();
    for word in words {
        let lower = word.to_lowercase();
        let bare_count = word.bytes().all(|byte| byte.is_ascii_digit()).then_some(("slots", word));
        let setting = lower.split_once('=').or(bare_count).or_else(|| Some(("slots", lower.strip_prefix("slots:")?)));
        match (setting, entries.last_mut()) {
            (Some(("slots" | "cpu" | "count", number)), Some(last)) => {
                last.slots.count = slot_count(unquoted(number))?;
                last.form = if bare_count.is_some() { Form::Number } else { Form::Keyword };
            }
            (Some(("max_slots" | "max-slots", number)), Some(last)) if last.form == Form::Bare => {
                (last.slots.count, last.form) = (count(number)?, Form::Keyword);
            }
            (Some(("max_slots" | "max-slots" | "ifhn", _)), Some(_)) => {}
            (Some(("user" | "username" | "port", _)), Some(Entry { slots: Slots { host: None, .. }, .. })) => {}
            (Some(("user" | "username", _)), Some(Entry { slots: Slots { host: Some(host), .. }, .. })) => {
                let user = unquoted(word.split_once('=').unwrap_or_default().1);
                if user.is_empty() || !is_plain(user) {
                    return Err(expected("a user's name", user));
                }
                *host = format!("{user}@{}", host.rsplit('@').next().unwrap_or_default());
            }
            (Some(("port", _)), Some(_)) => return Err("port= is not supported; use ssh's own configuration".into()),
            (Some(_), _) => return Err(expected("HOST, HOST:COUNT or HOST slots=COUNT", word)),
            (None, Some(_)) if lower == "slots" => {}
            (None, _) => {
                let form = if split_count(word).1.is_some() { Form::Colon } else { Form::Bare };
                entries.push(Entry { slots: slots_of_host(word)?, form });
            }
        }
    }
    entries.retain(|entry| entry.slots.count > 0);
    Ok(entries)
}

/// A name becomes an argument of ssh, which must not take it for a flag.
fn is_plain(name: &str) -> bool {
    !name.starts_with('-') && name.chars().all(|letter| letter.is_alphanumeric() || "-_.:%@".contains(letter))
}

pub fn unquoted(word: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| word.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(word)
}

/// Also with a user or a zone, as in `me@fe80::1%eth0`.
fn is_ipv6(host: &str) -> bool {
    let address = host.rsplit('@').next().and_then(|host| host.split('%').next());
    address.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
}

fn split_count(word: &str) -> (&str, Option<&str>) {
    match word.rsplit_once(':') {
        Some((host, count)) if !word.ends_with(']') && (!is_ipv6(word) || host.contains('%')) => (host, Some(count)),
        _ => (word, None),
    }
}

pub fn slots_of_host(word: &str) -> Result<Slots, String> {
    let (user, word) = word.split_at(word.find('@').map_or(0, |at| at + 1));
    let (host, slots) = split_count(word);
    let slots = slots.map_or(Ok(1), slot_count)?;
    let here = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let host = host.trim_matches(['[', ']']);
    if host.is_empty() || !is_plain(host) || !is_plain(user) || host.contains(':') && !is_ipv6(host) {
        return Err(expected("a host name", &format!("{user}{word}")));
    }
    Ok(Slots { host: (!is_local(&host.to_lowercase(), &here)).then(|| format!("{user}{host}")), count: slots })
}

/// A host's name without its domain. An address stays whole.
pub fn short_name(host: &str) -> &str {
    host.split_once('.').filter(|_| host.parse::<IpAddr>().is_err()).map_or(host, |(name, _)| name)
}

fn is_local(host: &str, here: &str) -> bool {
    static INTERFACES: LazyLock<Vec<Interface>> = LazyLock::new(|| if_addrs::get_if_addrs().unwrap_or_default());
    if let Ok(address) = host.parse::<IpAddr>() {
        return address.is_loopback() || INTERFACES.iter().any(|interface| interface.ip() == address);
    }
    host == here || [here, "localhost"].contains(&short_name(host)) || host == short_name(here)
}
