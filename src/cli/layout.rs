//! Which host each rank runs on. Ranks fill the hosts' slots in order, and go round again if there are more of them.
//! Spawned ranks carry on from there.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::pmi::Member;
use crate::program::MAX_RANKS;

/// The most ranks of a job on one host. It bounds what we spend on a host before it has said how many it can run.
const MAX_LOCAL_RANKS: usize = 1 << 16;

/// So many ranks in a row on one host. `None` is this machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Slots {
    pub host: Option<String>,
    pub count: usize,
}

/// The hosts of `size` ranks, from the member `first` on.
pub fn hosts_of(slots: &[Slots], first: Member, size: usize) -> Vec<Option<&str>> {
    let round = slots.iter().flat_map(|slots| std::iter::repeat_n(slots.host.as_deref(), slots.count));
    round.cycle().skip(first.0).chain(std::iter::repeat(None)).take(size).collect()
}

/// How many of `size` ranks each host gets, from the slot `first` on. The cost does not grow with `size`.
pub fn tally(slots: &[Slots], first: usize, size: usize) -> Result<BTreeMap<Option<&str>, usize>, String> {
    if size > MAX_RANKS {
        return Err(format!("{size} ranks are too many; the limit is {MAX_RANKS}"));
    }
    let mut tally = BTreeMap::from_iter(slots.is_empty().then_some((None, size)));
    let (period, mut start) = (slots.iter().map(|slots| slots.count).sum::<usize>(), 0);
    for Slots { host, count } in slots {
        let among_first = |ranks: usize| ranks / period * count + (ranks % period).saturating_sub(start).min(*count);
        *tally.entry(host.as_deref()).or_default() += among_first(first + size) - among_first(first);
        start += count;
    }
    match tally.iter().find(|(_, count)| **count > MAX_LOCAL_RANKS) {
        None => Ok(tally),
        Some((host, count)) => {
            let host = host.map_or("this host".into(), |name| format!("host {name}"));
            Err(format!("{count} ranks are too many for {host}; the limit for one host is {MAX_LOCAL_RANKS}"))
        }
    }
}

/// Slots that put each program's ranks on its own hosts. Programs that have none take the `shared` ones in turn.
pub fn of_programs<'a>(
    shared: &[Slots],
    programs: impl Iterator<Item = (&'a Vec<Slots>, usize)>,
) -> Result<Vec<Slots>, String> {
    let (mut slots, mut taken, mut size) = (Vec::new(), 0, 0);
    for (own, count) in programs {
        let (list, first) = if own.is_empty() { (shared, taken) } else { (&own[..], 0) };
        tally(list, first, count)?;
        size += count;
        if size > MAX_RANKS {
            return Err(format!("the programs have too many ranks together; the limit is {MAX_RANKS}"));
        }
        taken += if own.is_empty() { count } else { 0 };
        let hosts = hosts_of(list, Member(first), count);
        let runs = hosts.chunk_by(|host, next| host == next);
        slots.extend(runs.map(|run| Slots { host: run[0].map(Into::into), count: run.len() }));
    }
    Ok(slots)
}

/// The same slots, with each host once.
pub fn by_host(slots: &[Slots]) -> Vec<Slots> {
    let (mut positions, mut merged) = (HashMap::new(), Vec::<Slots>::new());
    for Slots { host, count } in slots {
        let position = *positions.entry(host).or_insert(merged.len());
        match merged.get_mut(position) {
            Some(earlier) => earlier.count += count,
            None => merged.push(Slots { host: host.clone(), count: *count }),
        }
    }
    merged
}

#[derive(Clone, Copy)]
pub enum Order {
    /// Each host takes all of its ranks before the next.
    InBlocks,
    /// Hosts take so many ranks in turn.
    InTurn(usize),
}

impl Order {
    /// Runs of `size` ranks in all, each with its position in `room`, which says how many each host can take.
    fn deal(self, mut room: Vec<usize>, mut size: usize) -> Vec<(usize, usize)> {
        let turn = if let Self::InTurn(ranks) = self { ranks } else { usize::MAX };
        let (mut runs, mut waiting) = (Vec::new(), VecDeque::from_iter(0..room.len()));
        while let Some(host) = waiting.pop_front() {
            let count = turn.min(room[host]).min(size);
            if count > 0 {
                runs.push((host, count));
                (room[host], size) = (room[host] - count, size - count);
                waiting.push_back(host);
            }
        }
        runs
    }
}

/// Slots in the order of `size` ranks, and then those that stay free. As in Open MPI, `mapped` decides how many ranks
/// each host gets, and `ranked` which ones. Ranks beyond the slots are shared out evenly.
pub fn arrange(slots: &[Slots], size: usize, mapped: Order, ranked: Order) -> Vec<Slots> {
    let hosts = by_host(slots);
    let mut room: Vec<_> = hosts.iter().map(|slots| slots.count).collect();
    let excess = size.saturating_sub(room.iter().sum());
    for (position, room) in room.iter_mut().enumerate().filter(|_| excess > 0) {
        match mapped {
            Order::InBlocks => *room += excess / hosts.len() + usize::from(position < excess % hosts.len()),
            Order::InTurn(_) => *room = size,
        }
    }
    let mut counts = vec![0; hosts.len()];
    mapped.deal(room, size).into_iter().for_each(|(host, count)| counts[host] += count);
    let free = hosts.iter().zip(&counts).map(|(slots, taken)| slots.count.saturating_sub(*taken)).collect();
    let runs = ranked.deal(counts, size).into_iter().chain(Order::InBlocks.deal(free, usize::MAX));
    runs.map(|(host, count)| Slots { host: hosts[host].host.clone(), count }).collect()
}

/// For users: a line for each host, with the ranks that it gets of `size`.
pub fn describe(slots: &[Slots], size: usize) -> String {
    let (mut positions, mut lines, mut first) = (HashMap::new(), Vec::<String>::new(), 0);
    for run in hosts_of(slots, Member(0), size).chunk_by(|host, next| host == next) {
        let position = *positions.entry(run[0]).or_insert(lines.len());
        match lines.get_mut(position) {
            Some(line) => *line += ",",
            None => lines.push(format!("{}: ranks ", name_of(run[0]))),
        }
        lines[position] +=
            &if run.len() == 1 { first.to_string() } else { format!("{first}-{}", first + run.len() - 1) };
        first += run.len();
    }
    lines.join("\n") + "\n"
}

pub fn name_of(host: Option<&str>) -> String {
    host.map_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned(), Into::into)
}

/// The value of `PMI_process_mapping`: blocks of (first host, hosts, ranks on each), which a reader repeats.
pub fn mapping(slots: &[Slots], hosts: &[Option<&str>]) -> String {
    let period = if slots.is_empty() { hosts.len() } else { slots.iter().map(|slots| slots.count).sum() };
    let (mut seen, mut blocks) = (HashMap::new(), Vec::<[usize; 3]>::new());
    for run in hosts[..period.min(hosts.len())].chunk_by(|host, next| host == next) {
        let next = seen.len();
        let number = *seen.entry(run[0]).or_insert(next);
        match blocks.last_mut() {
            Some([first, hosts, each]) if *first + *hosts == number && *each == run.len() => *hosts += 1,
            _ => blocks.push([number, 1, run.len()]),
        }
    }
    // A batch system's list may go round its hosts many times, and the value must fit in 1,024 bytes.
    let repeats_after = |length: &usize| blocks.iter().zip(&blocks[*length..]).all(|(block, later)| block == later);
    blocks.truncate(
        (1..blocks.len()).filter(|length| blocks.len() % length == 0).find(repeats_after).unwrap_or(usize::MAX),
    );
    let blocks: String = blocks.iter().map(|[first, hosts, each]| format!(",({first},{hosts},{each})")).collect();
    format!("(vector{blocks})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_fill_slots_in_order_and_go_round() {
        let slots = [(Some("a"), 2), (Some("b"), 2), (None, 1), (Some("a"), 1)];
        let slots = slots.map(|(host, count)| Slots { host: host.map(String::from), count });
        let hosts = hosts_of(&slots, Member(0), 8);
        assert_eq!(hosts, [Some("a"), Some("a"), Some("b"), Some("b"), None, Some("a"), Some("a"), Some("a")]);
        assert_eq!(mapping(&slots, &hosts), "(vector,(0,2,2),(2,1,1),(0,1,1))");
        assert_eq!(mapping(&slots, &hosts_of(&slots, Member(3), 2)), "(vector,(0,2,1))");
        assert_eq!(mapping(&[], &hosts_of(&[], Member(3), 5)), "(vector,(0,1,5))");
        let in_turn: Vec<_> = slots[1..3].iter().cycle().take(400).cloned().collect();
        assert_eq!(mapping(&in_turn, &hosts_of(&in_turn, Member(0), 600)), "(vector,(0,1,2),(1,1,1))");
    }

    #[test]
    fn the_tally_agrees_with_the_ranks_hosts() {
        let slots = [(Some("a"), 2), (None, 3), (Some("a"), 1)];
        let slots = slots.map(|(host, count)| Slots { host: host.map(String::from), count });
        for (first, size) in (0..14).flat_map(|first| (0..14).map(move |size| (first, size))) {
            let hosts = hosts_of(&slots, Member(first), size);
            let counted = [None, Some("a")].map(|host| (host, hosts.iter().filter(|other| **other == host).count()));
            assert_eq!(tally(&slots, first, size), Ok(counted.into()));
        }
    }
}
