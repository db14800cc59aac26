//! Compares the calls that the members of a communicator make as their first collective on it, their second, and so on.

use std::collections::{BTreeMap, HashSet};

use ferrule_protocol::observe::{Blocks, CollectiveCall, CommName, Root, Signature};

use super::ranks::Ranks;
use super::signature;
use crate::pmi::Member;
use crate::pmi::server::Server;
use crate::termination::name;

/// A collective that some members have yet to call.
#[derive(Default)]
struct Open {
    calls: Vec<(Member, CollectiveCall)>,
    /// Calls that equal one of `calls`. They need no comparing with each other, so most collectives take linear time.
    repeats: Vec<(Member, CollectiveCall)>,
    is_wrong: bool,
}

#[derive(Default)]
pub struct Collectives {
    open: BTreeMap<(CommName, u64), Open>,
    abandoned: HashSet<CommName>,
}

/// What differs, and a phrase for each of the two calls.
struct Difference {
    subject: &'static str,
    parts: [String; 2],
    detail: String,
}

impl Collectives {
    /// Returns the finding, if this call shows a mistake.
    pub fn take(&mut self, from: Member, call: CollectiveCall, server: &Server) -> Option<String> {
        if self.abandoned.contains(&call.comm) {
            return None;
        }
        let (key, members) = ((call.comm, call.number), call.members);
        let open = self.open.entry(key).or_default();
        if open.is_wrong {
            return None;
        }
        let (is_repeat, new) = (open.calls.iter().any(|(_, known)| is_repeat_of(known, &call)), (from, call));
        let others = open.calls.iter().chain(if is_repeat { &[][..] } else { &open.repeats });
        let finding = others.chain([&new]).find_map(|known| compare(known, &new, server));
        if is_repeat { &mut open.repeats } else { &mut open.calls }.push(new);
        open.is_wrong = finding.is_some();
        if open.calls.len() + open.repeats.len() == members && !open.is_wrong {
            self.open.remove(&key);
        }
        finding
    }

    /// Members in other jobs may have another launcher, and are not worth waiting for.
    pub fn is_open(&self, comm: CommName, number: u64) -> bool {
        self.open.get(&(comm, number)).is_some_and(|open| open.is_wrong || !open.calls[0].1.spans_jobs)
    }

    pub fn abandon(&mut self, comm: CommName) {
        self.open.retain(|(known, _), _| *known != comm);
        self.abandoned.insert(comm);
    }

    /// For each communicator, the first collective that a member never called.
    pub fn unfinished(&self, ranks: &Ranks, server: &Server) -> Vec<String> {
        let mut seen = HashSet::new();
        let describe = |open: &Open| {
            let (member, call) = &open.calls[0];
            if call.spans_jobs || !ranks.have_all_joined(call.comm.leader.job) || !seen.insert(call.comm) {
                return None;
            }
            let present: HashSet<_> = open.calls.iter().chain(&open.repeats).map(|(_, call)| call.rank).collect();
            let absent = (0..call.members).find(|rank| !present.contains(rank)).filter(|_| call.side.is_none());
            let absent = absent.map_or("another member".into(), |rank| format!("its rank {rank}"));
            let (caller, CollectiveCall { function, number, label, .. }) = (name(server, *member), call);
            Some(format!("{caller} called {function} as collective {number} on {label}, but {absent} never did"))
        };
        self.open.values().filter_map(describe).collect()
    }
}

/// Whether the two differ only in their ranks, and treat all their partners alike.
fn is_repeat_of(known: &CollectiveCall, new: &CollectiveCall) -> bool {
    let is_even = |blocks: &Blocks<Signature>| !matches!(blocks, Blocks::Listed(blocks) if !blocks.is_empty());
    let has_same_arguments = known.function == new.function && known.root == new.root && known.op == new.op;
    let has_same_data = known.sends == new.sends && known.receives == new.receives;
    new.side.is_none() && is_even(&new.sends) && is_even(&new.receives) && has_same_arguments && has_same_data
}

fn compare(one: &(Member, CollectiveCall), other: &(Member, CollectiveCall), server: &Server) -> Option<String> {
    let (one, other) = if one.0 <= other.0 { (one, other) } else { (other, one) };
    let forward = difference_in_arguments(&one.1, &other.1).or_else(|| difference_in_data(&one.1, &other.1));
    let (Difference { subject, parts: [first, second], detail }, one, other) = match forward {
        Some(difference) => (difference, one, other),
        None => (difference_in_data(&other.1, &one.1)?, other, one),
    };
    let side = |(member, call): &(Member, CollectiveCall), part| {
        format!("{} called {}{part}", name(server, *member), call.function)
    };
    let CollectiveCall { number, label, .. } = &one.1;
    Some(format!(
        "the {subject} differ in collective {number} on {label}: {}, but {}{detail}",
        side(one, first),
        side(other, second)
    ))
}

fn difference_in_arguments(one: &CollectiveCall, other: &CollectiveCall) -> Option<Difference> {
    let differ = |subject, parts| Some(Difference { subject, parts, detail: String::new() });
    if one.function != other.function {
        return differ("calls", Default::default());
    }
    if let (Some(first), Some(second)) = (one.root, other.root)
        && !std::ptr::eq(one, other)
        && !roots_agree((one, first), (other, second))
    {
        let show = |root| match root {
            Root::Caller => " with root MPI_ROOT".into(),
            Root::ProcNull => " with root MPI_PROC_NULL".into(),
            Root::Rank(rank) => format!(" with root {rank}"),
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

fn roots_agree((one, first): (&CollectiveCall, Root), (other, second): (&CollectiveCall, Root)) -> bool {
    let is_same_group = one.side == other.side;
    match (first, second) {
        (Root::Rank(first), Root::Rank(second)) => is_same_group && first == second,
        (Root::Rank(rank), remote) => !is_same_group && (remote == Root::Caller) == (rank == other.rank),
        (remote, Root::Rank(rank)) => !is_same_group && (remote == Root::Caller) == (rank == one.rank),
        _ => is_same_group && (first, second) != (Root::Caller, Root::Caller),
    }
}

fn blocks_with(blocks: &Blocks<Signature>, partner: usize) -> Vec<&Signature> {
    match blocks {
        Blocks::Same(typed) => vec![typed],
        Blocks::Listed(blocks) => {
            let from_partner = &blocks[blocks.partition_point(|(rank, _)| *rank < partner)..];
            from_partner.iter().take_while(|(rank, _)| *rank == partner).map(|(_, typed)| typed).collect()
        }
    }
}

fn difference_in_data(sender: &CollectiveCall, receiver: &CollectiveCall) -> Option<Difference> {
    if sender.side.is_some() && sender.side == receiver.side {
        return None;
    }
    let pairs = blocks_with(&sender.sends, receiver.rank).into_iter().zip(blocks_with(&receiver.receives, sender.rank));
    pairs.filter(|(sent, received)| sent != received).find_map(|(sent, received)| {
        let (subject, detail) = match signature::mismatch(sent, received) {
            Some(mismatch) => ("datatypes", mismatch.detail(sent, received)),
            None if signature::bytes(sent) != signature::bytes(received) => ("counts", String::new()),
            None => return None,
        };
        let parts = [("send", sent), ("receive", received)];
        let parts = parts.map(|(verb, typed)| format!(" to {verb} {}", signature::describe(typed)));
        Some(Difference { subject, parts, detail })
    })
}
