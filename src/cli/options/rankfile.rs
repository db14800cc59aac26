//! Open MPI's rankfiles, whose lines are `rank 0=HOST slot=1:0-2`, and Hydra's list of each rank's host.

use std::collections::BTreeMap;
use std::path::Path;

use super::values::expected;
use super::{files, hosts};
use crate::layout::Slots;
use crate::placement::{Pin, Unit};

const FORM: &str = "rank NUMBER=HOST slot=LIST";

/// A rank's host, as one slot, and its processors.
pub type Place = (Slots, Option<Pin>);

/// Each rank's place, in order. `hosts` are those that `+n0` and the like count.
pub fn read(file: &Path, hosts: &[Slots], unit: Unit) -> Result<Vec<Place>, String> {
    let mut places = BTreeMap::new();
    for (line, number) in files::read(file)?.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.is_empty() {
            continue;
        }
        let at_line = |why| format!("{}, line {number}: {why}", file.display());
        let (rank, place) = place_in_line(line, hosts, unit).map_err(at_line)?;
        if let Some((_, earlier)) = places.insert(rank, (place, number)) {
            return Err(at_line(format!("rank {rank} is on line {earlier} too")));
        }
    }
    match (0..places.len().max(1)).find(|rank| !places.contains_key(rank)) {
        Some(rank) => Err(format!("{} has no line for rank {rank}", file.display())),
        None => Ok(places.into_values().map(|(place, _)| place).collect()),
    }
}

/// Reads `1,0,0`, where each number counts `hosts`.
pub fn of_host_numbers(list: &str, hosts: &[Slots]) -> Result<Vec<Place>, String> {
    list.split(',').map(|number| Ok((numbered_host(number.trim(), hosts)?, None))).collect()
}

fn place_in_line(line: &str, hosts: &[Slots], unit: Unit) -> Result<(usize, Place), String> {
    let spaced = line.replace('=', " = ");
    let words: Vec<_> = spaced.split_whitespace().map(hosts::unquoted).collect();
    let is = |word: &str, keys: &[&str]| keys.iter().any(|key| word.eq_ignore_ascii_case(key));
    let (rank, host, list) = match words[..] {
        [key, rank, "=", host] if is(key, &["rank"]) => (rank, host, None),
        [key, rank, "=", host, slot, "=", ref list @ ..] if is(key, &["rank"]) && is(slot, &["slot", "slots"]) => {
            (rank, host, Some(list.join(" ")))
        }
        _ => return Err(expected(FORM, line)),
    };
    let rank = rank.parse().map_err(|_| expected("a rank's number", rank))?;
    let host = match host.strip_prefix("+n").or(host.strip_prefix("+N")) {
        Some(number) => numbered_host(number, hosts)?,
        None => Slots { count: 1, ..hosts::slots_of_host(host)? },
    };
    let pin =
        |list: String| Pin::parse(&list, unit).ok_or_else(|| expected("cores such as 0,2-3 or SOCKET:0-3", &list));
    Ok((rank, (host, list.map(pin).transpose()?)))
}

fn numbered_host(number: &str, hosts: &[Slots]) -> Result<Slots, String> {
    let index: usize = number.parse().map_err(|_| expected("a host's number", number))?;
    let lacking = || format!("there is no host {index}; the job's hosts are 0 to {}", hosts.len() - 1);
    Ok(Slots { host: hosts.get(index).ok_or_else(lacking)?.host.clone(), count: 1 })
}
