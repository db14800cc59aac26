//! The handles that ranks still held when they exited. Ranks with the same kind of leak share a line.

use std::collections::BTreeMap;

use ferrule_protocol::observe::Leak;

use super::ranks::Ranks;
use super::wording::counted;
use crate::pmi::Member;
use crate::pmi::server::Server;
use crate::termination::name;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    is_unfinished: bool,
    noun: String,
    function: String,
}

/// For each kind, how many each rank has leaked.
#[derive(Default)]
pub struct Leaks(BTreeMap<Kind, BTreeMap<Member, u64>>);

impl Leaks {
    pub fn add(&mut self, from: Member, leaks: Vec<Leak>, ranks: &Ranks) {
        for Leak { noun, function, count, is_unfinished } in leaks {
            let kind = Kind { is_unfinished, noun, function: ranks.function(from, function).into() };
            self.0.entry(kind).or_default().insert(from, count);
        }
    }

    /// Either the operations that were never completed, or the other handles.
    pub fn describe(&self, unfinished: bool, server: &Server) -> Vec<String> {
        let describe = |(kind, counts): (&Kind, &BTreeMap<Member, u64>)| {
            let (&member, &count) = counts.first_key_value()?;
            let (leaked, fate) = (counted(count, &kind.noun), if unfinished { "completed" } else { "freed" });
            let line = format!("{} leaked {leaked} from {}, never {fate}", name(server, member), kind.function);
            let others = counts.values().sum::<u64>() - count;
            Some(match counts.len() as u64 - 1 {
                0 => line,
                more => format!("{line}; {} leaked {others} more", counted(more, "other rank")),
            })
        };
        self.0.iter().filter(|(kind, _)| kind.is_unfinished == unfinished).filter_map(describe).collect()
    }
}
