//! Compares the calls that the members of a communicator make as their first collective on it, their second, and so on.

use std::collections::{BTreeMap, HashSet};

use ferrule_engine::observe::event::{Blocks, CommName, Turn, Typed};
use ferrule_engine::{PROC_NULL, ROOT};

use super::{Ranks, signature};
use crate::pmi::Member;
use crate::pmi::server::Server;
use crate::verdict::name;

/// A collective that some members have yet to call.
#[derive(Default)]
struct Open {
    turns: Vec<(Member, Turn)>,
    /// Those that say the same as one of `turns`. They need not meet each other, so most collectives take linear time.
    repeats: Vec<(Member, Turn)>,
    is_wrong: bool,
}

#[derive(Default)]
pub struct Collectives {
    open: BTreeMap<(CommName, u64), Open>,
    abandoned: HashSet<CommName>,
}

/// What differs, and each side's part in that.
struct Difference {
    subject: &'static str,
    parts: [String; 2],
    detail: String,
}

impl Collectives {
    /// Returns the finding, if this turn shows a mistake.
    pub fn take(&mut self, from: Member, turn: Turn, server: &Server) -> Option<String> {
        if self.abandoned.contains(&turn.comm) {
            return None;
        }
        let (key, members) = ((turn.comm, turn.number), turn.members);
        let open = self.open.entry(key).or_default();
        if open.is_wrong {
            return None;
        }
        let (is_repeat, new) = (open.turns.iter().any(|(_, known)| says_the_same(known, &turn)), (from, turn));
        let others = open.turns.iter().chain(if is_repeat { &[][..] } else { &open.repeats });
        let finding = others.chain([&new]).find_map(|known| compare(known, &new, server));
        if is_repeat { &mut open.repeats } else { &mut open.turns }.push(new);
        open.is_wrong = finding.is_some();
        if open.turns.len() + open.repeats.len() == members && !open.is_wrong {
            self.open.remove(&key);
        }
        finding
    }

    /// Members in other jobs may have another launcher, and are not worth waiting for.
    pub fn is_open(&self, comm: CommName, number: u64) -> bool {
        self.open.get(&(comm, number)).is_some_and(|open| open.is_wrong || !open.turns[0].1.spans_jobs)
    }

    pub fn abandon(&mut self, comm: CommName) {
        self.open.retain(|(known, _), _| *known != comm);
        self.abandoned.insert(comm);
    }

    /// For each communicator, the first collective that a member never called.
    pub fn unfinished(&self, ranks: &Ranks, server: &Server) -> Vec<String> {
        let mut seen = HashSet::new();
        let describe = |open: &Open| {
            let (member, turn) = &open.turns[0];
            if turn.spans_jobs || ranks.silent.get(&turn.comm.leader.job) != Some(&0) || !seen.insert(turn.comm) {
                return None;
            }
            let present: HashSet<_> = open.turns.iter().chain(&open.repeats).map(|(_, turn)| turn.rank).collect();
            let absent = (0..turn.members).find(|rank| !present.contains(rank)).filter(|_| turn.side.is_none());
            let absent = absent.map_or("another member".into(), |rank| format!("its rank {rank}"));
            let (caller, Turn { call, number, label, .. }) = (name(server, *member), turn);
            Some(format!("{caller} called {call} as collective {number} on {label}, but {absent} never did"))
        };
        self.open.values().filter_map(describe).collect()
    }
}

/// Whether the two differ only in their ranks, and treat all their partners alike.
fn says_the_same(known: &Turn, new: &Turn) -> bool {
    let is_even = |blocks: &Blocks<Typed>| !matches!(blocks, Blocks::Listed(blocks) if !blocks.is_empty());
    let has_same_terms = known.call == new.call && known.root == new.root && known.op == new.op;
    let has_same_data = known.gives == new.gives && known.takes == new.takes;
    new.side.is_none() && is_even(&new.gives) && is_even(&new.takes) && has_same_terms && has_same_data
}

fn compare(one: &(Member, Turn), other: &(Member, Turn), server: &Server) -> Option<String> {
    let (one, other) = if one.0 <= other.0 { (one, other) } else { (other, one) };
    let forward = difference_in_terms(&one.1, &other.1).or_else(|| difference_in_data(&one.1, &other.1));
    let (Difference { subject, parts: [first, second], detail }, one, other) = match forward {
        Some(difference) => (difference, one, other),
        None => (difference_in_data(&other.1, &one.1)?, other, one),
    };
    let side = |(member, turn): &(Member, Turn), part| format!("{} called {}{part}", name(server, *member), turn.call);
    let Turn { number, label, .. } = &one.1;
    Some(format!(
        "the {subject} differ in collective {number} on {label}: {}, but {}{detail}",
        side(one, first),
        side(other, second)
    ))
}

fn difference_in_terms(one: &Turn, other: &Turn) -> Option<Difference> {
    let differ = |subject, parts| Some(Difference { subject, parts, detail: String::new() });
    if one.call != other.call {
        return differ("calls", Default::default());
    }
    if let (Some(first), Some(second)) = (one.root, other.root)
        && !std::ptr::eq(one, other)
        && !roots_agree((one, first), (other, second))
    {
        let show = |root| match root {
            ROOT => " with root MPI_ROOT".into(),
            PROC_NULL => " with root MPI_PROC_NULL".into(),
            rank => format!(" with root {rank}"),
        };
        return differ("roots", [first, second].map(show));
    }
    match (&one.op, &other.op) {
        (Some(first), Some(second)) if first != second => {
            differ("operations", [first, second].map(|op| format!(" with {op}")))
        }
        _ => None,
    }
}

fn roots_agree((one, first): (&Turn, i32), (other, second): (&Turn, i32)) -> bool {
    match (one.side == other.side, first >= 0, second >= 0) {
        (true, true, true) => first == second,
        (true, false, false) => first != ROOT || second != ROOT,
        (false, true, false) => (second == ROOT) == (first as usize == other.rank),
        (false, false, true) => (first == ROOT) == (second as usize == one.rank),
        _ => false,
    }
}

fn blocks_with(blocks: &Blocks<Typed>, partner: usize) -> Vec<&Typed> {
    match blocks {
        Blocks::Same(typed) => vec![typed],
        Blocks::Listed(blocks) => {
            let from_partner = &blocks[blocks.partition_point(|(rank, _)| *rank < partner)..];
            from_partner.iter().take_while(|(rank, _)| *rank == partner).map(|(_, typed)| typed).collect()
        }
    }
}

fn difference_in_data(sender: &Turn, receiver: &Turn) -> Option<Difference> {
    if sender.side.is_some() && sender.side == receiver.side {
        return None;
    }
    let pairs = blocks_with(&sender.gives, receiver.rank).into_iter().zip(blocks_with(&receiver.takes, sender.rank));
    pairs.filter(|(sent, received)| sent != received).find_map(|(sent, received)| {
        let (subject, detail) = match signature::clash(sent, received) {
            Some(clash) => ("datatypes", clash.detail(sent, received)),
            None if signature::bytes(sent) != signature::bytes(received) => ("counts", String::new()),
            None => return None,
        };
        let parts = [("send", sent), ("receive", received)];
        let parts = parts.map(|(verb, typed)| format!(" to {verb} {}", signature::describe(typed)));
        Some(Difference { subject, parts, detail })
    })
}
