//! One agreement among processes of which any may die at any moment, as a state machine that does no I/O.
//!
//! The first member that is not gone coordinates. It gathers the votes, proposes their merger, and commits that once
//! every living member has accepted it. So if anyone has decided, even one that died since, all the living hold that
//! proposal; and a coordinator that holds one proposes it again. Members vote again to each new coordinator, and one
//! that has decided answers with the decision.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::vote::Vote;
use crate::group::Peer;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Message {
    Vote(Vote),
    Propose(Vote),
    Accept,
    Commit(Vote),
}

/// What a step knows of the world, and where its messages go.
pub(super) struct StepContext<'a> {
    pub(super) me: Peer,
    /// Only processes that have really ended.
    pub(super) gone: &'a FxHashSet<Peer>,
    pub(super) outbox: &'a mut Vec<(Peer, Message)>,
}

pub(super) enum Consensus {
    Open(Box<Open>),
    Decided(Vote),
}

#[derive(Default)]
pub(super) struct Open {
    /// In the same order everywhere. Empty until this process joins.
    members: Vec<Peer>,
    /// The members before this place are gone.
    coordinator: usize,
    voted_to: Option<Peer>,
    /// This process's own, and those that were sent to it.
    votes: FxHashMap<Peer, Vote>,
    /// The proposal of the latest coordinator, and the place of that coordinator.
    proposal: Option<(usize, Vote)>,
    /// Who has accepted this process's own proposal, if it has made one.
    accepted: Option<FxHashSet<Peer>>,
    /// The members before this place have answered in the current phase, or are gone.
    answered: usize,
}

impl Default for Consensus {
    fn default() -> Self {
        Self::Open(Box::default())
    }
}

impl Consensus {
    pub(super) fn decision(&self) -> Option<&Vote> {
        if let Self::Decided(decision) = self { Some(decision) } else { None }
    }

    pub(super) fn join(&mut self, members: Vec<Peer>, vote: Vote, around: &mut StepContext<'_>) {
        if let Self::Open(open) = self {
            open.members = members;
            open.votes.insert(around.me, vote);
        }
        self.advance(around);
    }

    pub(super) fn receive(&mut self, from: Peer, message: Message, around: &mut StepContext<'_>) {
        match (&mut *self, message) {
            (Self::Decided(decision), Message::Vote(_) | Message::Propose(_)) => {
                around.outbox.push((from, Message::Commit(decision.clone())));
            }
            (Self::Decided(_), _) => {}
            (Self::Open(open), Message::Vote(vote)) => _ = open.votes.insert(from, vote),
            (Self::Open(open), Message::Propose(proposal)) => {
                let place = open.members.iter().position(|member| *member == from);
                let place = place.expect("a proposal follows the vote of every living member");
                if open.proposal.as_ref().is_none_or(|(latest, _)| *latest < place) {
                    open.proposal = Some((place, proposal));
                    around.outbox.push((from, Message::Accept));
                }
            }
            (Self::Open(open), Message::Accept) => open.accepted.iter_mut().for_each(|all| _ = all.insert(from)),
            (Self::Open(_), Message::Commit(decision)) => self.decide(decision, around),
        }
        self.advance(around);
    }

    /// Takes the steps that have become possible. It must be called when a process is newly gone.
    pub(super) fn advance(&mut self, around: &mut StepContext<'_>) {
        if let Self::Open(open) = self
            && let Some(decision) = open.advance(around)
        {
            self.decide(decision, around);
        }
    }

    /// Tells those who have turned to this process. The others will, if they need to.
    fn decide(&mut self, decision: Vote, around: &mut StepContext<'_>) {
        if let Self::Open(open) = self {
            let waiting = open.members.iter().filter(|member| open.votes.contains_key(member));
            around.tell(waiting, &Message::Commit(decision.clone()));
        }
        *self = Self::Decided(decision);
    }
}

impl StepContext<'_> {
    fn tell<'a>(&mut self, members: impl Iterator<Item = &'a Peer>, message: &Message) {
        let living = members.filter(|member| **member != self.me && !self.gone.contains(member));
        self.outbox.extend(living.map(|member| (*member, message.clone())));
    }
}

impl Open {
    /// Returns the decision if this process, as the coordinator, has reached it.
    fn advance(&mut self, around: &mut StepContext<'_>) -> Option<Vote> {
        self.coordinator += self.members[self.coordinator..].iter().position(|member| !around.gone.contains(member))?;
        let coordinator = self.members[self.coordinator];
        if coordinator != around.me {
            if self.voted_to.replace(coordinator) != Some(coordinator) {
                around.outbox.push((coordinator, Message::Vote(self.votes[&around.me].clone())));
            }
            return None;
        }
        if self.accepted.is_none() {
            let proposal = match self.proposal.take() {
                Some((_, proposal)) => proposal,
                None => self.have_all_answered(around.gone).then(|| self.tally(around.gone))?,
            };
            around.tell(self.members.iter(), &Message::Propose(proposal.clone()));
            self.proposal = Some((self.coordinator, proposal));
            (self.accepted, self.answered) = (Some([around.me].into_iter().collect()), 0);
        }
        self.have_all_answered(around.gone).then(|| self.proposal.take())?.map(|(_, proposal)| proposal)
    }

    fn have_all_answered(&mut self, gone: &FxHashSet<Peer>) -> bool {
        let has_answered = |member: &&Peer| match &self.accepted {
            Some(accepted) => accepted.contains(member) || gone.contains(member),
            None => self.votes.contains_key(member) || gone.contains(member),
        };
        self.answered += self.members[self.answered..].iter().take_while(has_answered).count();
        self.answered == self.members.len()
    }

    /// The vote of a member that is named as failed does not count. Others may have heard of its end before we have.
    fn tally(&self, gone: &FxHashSet<Peer>) -> Vote {
        let places = || (0..).zip(&self.members);
        let mut failed: BTreeSet<u64> = self.votes.values().flat_map(|vote| &vote.failed).copied().collect();
        failed.extend(places().filter(|(_, member)| gone.contains(member)).map(|(place, _)| place));
        let mut votes = places().filter(|(place, _)| !failed.contains(place)).map(|(_, member)| &self.votes[member]);
        let first = votes.next().expect("this process has voted").clone();
        let merged = votes.fold(first, Vote::merge);
        Vote { failed, ..merged }
    }
}

impl Message {
    pub(super) fn encode(&self) -> Vec<u64> {
        let (kind, vote) = match self {
            Self::Vote(vote) => (0, vote.encode()),
            Self::Propose(vote) => (1, vote.encode()),
            Self::Accept => (2, Vec::new()),
            Self::Commit(vote) => (3, vote.encode()),
        };
        [vec![kind], vote].concat()
    }

    pub(super) fn decode(words: &[u64]) -> Option<Self> {
        match words.split_first()? {
            (0, vote) => Vote::decode(vote).map(Self::Vote),
            (1, vote) => Vote::decode(vote).map(Self::Propose),
            (2, []) => Some(Self::Accept),
            (3, vote) => Vote::decode(vote).map(Self::Commit),
            _ => None,
        }
    }
}
