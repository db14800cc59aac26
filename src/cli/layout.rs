//! Which host each rank runs on. Ranks fill the hosts' slots in order, and go round again if there are more of them.
//! Spawned ranks carry on from there.

use crate::pmi::Member;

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

/// The value of `PMI_process_mapping`: blocks of (first host, hosts, ranks on each), which a reader repeats.
pub fn mapping(slots: &[Slots], hosts: &[Option<&str>]) -> String {
    let period = if slots.is_empty() { hosts.len() } else { slots.iter().map(|slots| slots.count).sum() };
    let (mut seen, mut blocks) = (Vec::new(), Vec::<[usize; 3]>::new());
    for run in hosts[..period.min(hosts.len())].chunk_by(|host, next| host == next) {
        let number = seen.iter().position(|host| *host == run[0]).unwrap_or_else(|| {
            seen.push(run[0]);
            seen.len() - 1
        });
        match blocks.last_mut() {
            Some([first, hosts, each]) if *first + *hosts == number && *each == run.len() => *hosts += 1,
            _ => blocks.push([number, 1, run.len()]),
        }
    }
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
    }
}
