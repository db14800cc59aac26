//! The processes that have asked to hear of failures, and what they are told unasked. These commands are ours and not
//! PMI's; ranks send them under `--on-failure continue`, and get no reply.
//!
//! | From a rank | Meaning |
//! |---|---|
//! | `cmd=watch` | Tell me of every end, past ones too, and of relayed words. |
//! | `cmd=expendable` | I am through `MPI_Init`, and the job can go on without me. |
//! | `cmd=relay words=W` | Tell every watcher `cmd=relayed words=W`, unless that has been done. |

use std::collections::{BTreeSet, HashSet};

use super::Member;
use super::effect::Effect;

#[derive(Default)]
pub struct Watchers {
    watching: BTreeSet<Member>,
    expendable: BTreeSet<Member>,
    /// A line for each process that has ended, of which the first `told` have gone out.
    ends: Vec<String>,
    told: usize,
    relayed: HashSet<Vec<u8>>,
}

impl Watchers {
    pub fn watch(&mut self, member: Member) -> Vec<Effect> {
        self.watching.insert(member);
        self.ends[..self.told].iter().map(|line| Effect::Reply(member, line.clone().into())).collect()
    }

    pub fn allow_loss_of(&mut self, member: Member) {
        self.expendable.insert(member);
    }

    pub fn can_lose(&self, member: Member) -> bool {
        self.expendable.contains(&member)
    }

    pub fn relay(&mut self, words: &[u8]) -> Vec<Effect> {
        if self.relayed.insert(words.into()) {
            self.tell_all(&[b"cmd=relayed words=", words].concat())
        } else {
            Vec::new()
        }
    }

    /// `name` is the fields that name the process. Orderly exits matter only after a failure, and wait for one.
    pub fn end(&mut self, member: Member, name: &str, failed: bool) -> Vec<Effect> {
        if !self.watching.remove(&member) {
            return Vec::new();
        }
        self.ends.push(format!("cmd={} {name}", if failed { "failed" } else { "departed" }));
        if !failed && self.told == 0 {
            return Vec::new();
        }
        let first = std::mem::replace(&mut self.told, self.ends.len());
        self.ends[first..].iter().flat_map(|line| self.tell_all(line.as_bytes())).collect()
    }

    fn tell_all(&self, line: &[u8]) -> Vec<Effect> {
        self.watching.iter().map(|member| Effect::Reply(*member, line.into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_to(member: usize, lines: &[&str]) -> Vec<Effect> {
        lines.iter().map(|line| Effect::Reply(Member(member), line.as_bytes().into())).collect()
    }

    #[test]
    fn exits_are_told_only_once_a_process_has_failed_and_newcomers_hear_them_too() {
        let mut watchers = Watchers::default();
        (0..3).for_each(|member| assert_eq!(watchers.watch(Member(member)), []));
        assert_eq!(watchers.end(Member(0), "rank=0", false), []);
        let lines = ["cmd=departed rank=0", "cmd=failed rank=1"];
        assert_eq!(watchers.end(Member(1), "rank=1", true), lines_to(2, &lines));
        assert_eq!(watchers.watch(Member(3)), lines_to(3, &lines));
        assert_eq!(watchers.end(Member(2), "rank=2", false), lines_to(3, &["cmd=departed rank=2"]));
    }

    #[test]
    fn the_same_words_are_relayed_once() {
        let mut watchers = Watchers::default();
        watchers.watch(Member(5));
        assert_eq!(watchers.relay(b"1,2"), lines_to(5, &["cmd=relayed words=1,2"]));
        assert_eq!(watchers.relay(b"1,2"), []);
    }
}
