//! The agreements of each communicator. They are numbered apart from its collectives and travel as active messages, so
//! neither a revocation nor an abandoned collective touches them, and a process answers for one after it has returned
//! from it.

use std::collections::{BTreeMap, BTreeSet};

use ferrule_pml::{Context, Topic};

use super::consensus::{Consensus, Message, StepContext};
use super::vote::Vote;
use crate::channel::ChannelId;
use crate::comm::Subcontext;
use crate::group::Peer;
use crate::handle::CommHandle;
use crate::{Engine, Result, state, wait, with};

/// By the first context of their communicator.
pub(super) type Agreements = BTreeMap<u64, Series>;

#[derive(Default)]
pub(super) struct Series {
    /// How many this process has joined.
    joined: u64,
    /// Those that it has joined, and whose decisions it has not taken.
    awaited: BTreeSet<u64>,
    /// Those with lower numbers are over everywhere, and forgotten.
    floor: u64,
    kept: BTreeMap<u64, Consensus>,
}

/// An agreement that this process has joined.
pub(super) struct Joined {
    context: Context,
    number: u64,
    members: Vec<Peer>,
    /// Which of a vote's flags this process hears.
    heard_side: usize,
}

pub(super) struct Decision {
    flag: i32,
    pub(super) context: Context,
    pub(super) failed: Vec<Peer>,
    /// One of those whose failure some member had not acknowledged.
    unacknowledged: Option<Peer>,
}

impl Engine {
    /// Runs one step of an agreement, and sends what comes of it.
    fn step(&mut self, context: u64, number: u64, step: impl FnOnce(&mut Consensus, &mut StepContext<'_>)) {
        let (me, mut outbox) = (self.pml().me(), Vec::new());
        let series = self.ulfm.agreements.entry(context).or_default();
        if number < series.floor {
            return;
        }
        step(
            series.kept.entry(number).or_default(),
            &mut StepContext { me, gone: &self.ulfm.gone, outbox: &mut outbox },
        );
        let pml = self.pml();
        for (to, message) in outbox {
            let words = [vec![super::AGREEMENT, context, number], message.encode()].concat();
            pml.send_active_message(to, &words, true);
        }
        pml.announce(Topic::Event(Context(context), number));
    }

    pub(super) fn on_agreement_message(&mut self, from: Peer, words: &[u64]) {
        let parts = words.split_first_chunk().and_then(|(head, rest)| Some((*head, Message::decode(rest)?)));
        let ([context, number], message) = parts.expect("a peer sent a malformed step of an agreement");
        self.step(context, number, |consensus, around| consensus.receive(from, message, around));
    }

    /// For when a process is newly gone.
    pub(super) fn resume_agreements(&mut self) {
        let series = self.ulfm.agreements.iter();
        let awaited = series.flat_map(|(context, series)| series.awaited.iter().map(|number| (*context, *number)));
        for (context, number) in awaited.collect::<Vec<_>>() {
            self.step(context, number, Consensus::advance);
        }
    }

    /// Counts as the next agreement on the communicator.
    pub(super) fn join_agreement(&mut self, handle: CommHandle, flag: i32) -> Result<Joined> {
        self.comm(handle)?;
        self.handle_events();
        let is_revoked = self.in_channel_of(handle, |comm, channel| channel.require_unrevoked(comm).is_err())?;
        let (proposed_context, comm) = (self.allocate_context(), self.comm(handle)?);
        let (context, own, remote) = (comm.context(Subcontext::PointToPoint), comm.group(), comm.remote_group());
        let name = |peer: Peer| self.main.pml.as_ref().map(|pml| pml.router.runtime.processes.name(peer));
        // Of two groups, the one whose leader has the lower name comes first.
        let side = usize::from(remote.is_some_and(|remote| name(remote.peers()[0]) < name(own.peers()[0])));
        let mut groups = [own.peers(), remote.map_or(&[], |remote| remote.peers())];
        groups.rotate_left(side);
        let members = groups.concat();
        let place = |peer| (0..).zip(&members).find(|(_, member)| **member == peer).map(|(place, _)| place);
        let failed = || self.main.failed_members(comm).filter_map(place);
        let mut vote = Vote {
            context: proposed_context.0,
            revoked: is_revoked,
            failed: failed().collect(),
            acknowledged: failed().take(comm.acknowledged()).collect(),
            ..Vote::blank()
        };
        vote.flags[side] = flag as u64;
        let heard_side = side ^ usize::from(remote.is_some());

        let series = self.ulfm.agreements.entry(context.0).or_default();
        let number = series.joined;
        series.joined += 1;
        series.awaited.insert(number);
        vote.first_open = series.awaited.first().copied().unwrap_or(number);
        self.step(context.0, number, |consensus, around| consensus.join(members.clone(), vote, around));
        Ok(Joined { context, number, members, heard_side })
    }

    fn take_decision(&mut self, joined: &Joined) -> Option<Decision> {
        let series = self.ulfm.agreements.get_mut(&joined.context.0)?;
        let vote = series.kept.get(&joined.number)?.decision()?.clone();
        series.awaited.remove(&joined.number);
        series.floor = series.floor.max(vote.first_open);
        series.kept = series.kept.split_off(&series.floor);
        if vote.revoked {
            self.revoke_here(joined.context);
        }
        let member = |place: &u64| joined.members[*place as usize];
        let failed: Vec<_> = vote.failed.iter().map(member).collect();
        failed.iter().for_each(|peer| self.handle_process_end(*peer, true));
        let unacknowledged = vote.failed.difference(&vote.acknowledged).next().map(member);
        Some(Decision {
            flag: vote.flags[joined.heard_side] as i32,
            context: Context(vote.context),
            failed,
            unacknowledged,
        })
    }
}

impl Joined {
    /// Ends once the failures that the decision names are known here too.
    pub(super) async fn decision(self) -> Decision {
        let decision = self.when(|engine| engine.take_decision(&self)).await;
        self.when(|engine| decision.failed.iter().all(|peer| engine.ulfm.gone.contains(peer)).then_some(())).await;
        decision
    }

    /// `check` runs after each step of this agreement, and each failure.
    fn when<T>(&self, mut check: impl FnMut(&mut Engine) -> Option<T>) -> impl Future<Output = T> {
        let topic = Topic::Event(self.context, self.number);
        wait::when(ChannelId::MAIN, topic, move |main| state::with_engine_of(main, &mut check))
    }
}

/// Joins an agreement on the bitwise AND of the living members' flags; on an intercommunicator, of the remote group's.
/// The flag comes also with the error, which all members get or none.
pub fn on_flag(handle: CommHandle, flag: i32) -> Result<impl Future<Output = (i32, Result<()>)> + Send> {
    let joined = with(|engine| engine.join_agreement(handle, flag))?;
    Ok(async move {
        let Decision { flag, unacknowledged, .. } = joined.decision().await;
        let name = unacknowledged.map(|peer| with(|engine| engine.pml().router.runtime.describe(peer)));
        let complain = |name| error!(ProcFailed, "{name} has failed, and not every member had acknowledged that");
        (flag, name.map(complain).map_or(Ok(()), Err))
    })
}

/// A barrier of the members that live, revoked or not.
pub(crate) fn barrier_of_survivors(handle: CommHandle) -> Result<()> {
    wait::block_on(with(|engine| engine.join_agreement(handle, 0))?.decision());
    Ok(())
}
