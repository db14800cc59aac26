//! Collectives in shared memory. The members on one host share a [`Ring`], on which they need no messages. It serves a whole
//! collective, or the [part within a host](local) of one that spans several.
//!
//! Every collective takes its first step whatever its lengths are, so members that disagree find that out and stay in step.
//! Most calls need no other step. That one is therefore described apart, so that any form can try it with no future.

mod blocks;
mod broadcast;
mod bundle;
pub(super) mod local;
mod neighbours;
mod pool;
mod queue;
mod reductions;
mod ring;
mod rooted;
mod setup;
mod streams;
mod waiting;

use std::ops::{DerefMut, Range};

pub(super) use self::queue::{State, Ticket, Turn, is_possible_on};
pub use self::ring::Ring;
use self::ring::tradable;
pub(super) use self::setup::{Member, Pools};
use super::scratch::Span;
use super::{Collective, Team};
use crate::{Result, wait};

pub struct Step {
    /// How many bytes this member writes.
    len: usize,
    signature: u64,
    /// The members whose slots it reads.
    awaited: Range<usize>,
}

impl Step {
    /// A member that waits for all may [trade](Ring::trade_buffers) its buffer, so it takes a whole one.
    #[inline(always)]
    fn reserved(&self, ring: &Ring) -> usize {
        if self.awaited.len() == ring.size() { tradable(self.len) } else { self.len }
    }
}

/// A collective on a ring that holds all its members.
pub trait Algorithm: Sync {
    /// Whether programs expect the call to wait for all members, as a vote on a pool does.
    const WAITS_FOR_ALL: bool = false;
    /// Whether [`Collective::run`] uses the ring of a host.
    const HAS_LOCAL_PART: bool = false;
    /// Whether those who write need not wait for those who read, and so may be many calls ahead.
    const IS_ONE_WAY: bool = false;
    /// Whether it can run on a ring that holds both groups of an intercommunicator.
    const SERVES_TWO_GROUPS: bool = false;

    /// `None` leaves the first step to [`Self::later_steps`] too.
    fn first_step(&self, _: &Ring) -> Option<Step> {
        None
    }

    #[inline(always)]
    fn write(&self, _: &Ring, _room: Span, _signature: u64) {}

    /// What can be done while the post is on its way.
    #[inline(always)]
    fn meanwhile(&self, _: &Ring) {}

    /// The outcome, if the first step has settled it.
    fn read(&self, _: &mut Ring) -> Option<Result<()>> {
        None
    }

    /// Says whether the call is done. If not, all members leave it to messages.
    fn later_steps(&self, _: &Team, _: &mut Ring) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }
}

/// How far a call has come.
pub(super) enum Stage {
    New,
    /// It has posted its first step, and waits for these members.
    Posted(Range<usize>),
    Later,
    /// Only messages that wake others are left.
    Ended(Result<()>),
}

/// Takes the first step as far as it can with no future. Returns the outcome if that was all.
#[inline(always)]
pub(super) fn begin<A: Algorithm>(algorithm: &A, ring: &mut Ring) -> std::result::Result<Result<()>, Stage> {
    let Some(step) = algorithm.first_step(ring) else { return Err(Stage::Later) };
    let Some(room) = ring.try_reserve(step.reserved(ring)) else { return Err(Stage::New) };
    algorithm.write(ring, room.first(step.len), step.signature);
    ring.post(step.signature);
    if A::IS_ONE_WAY {
        ring.prepare_later_post(step.len);
    }
    algorithm.meanwhile(ring);
    if !ring.try_wait(step.awaited.clone()) {
        return Err(Stage::Posted(step.awaited));
    }
    let Some(outcome) = algorithm.read(ring) else { return Err(Stage::Later) };
    if ring.wakeups.is_empty() { Ok(outcome) } else { Err(Stage::Ended(outcome)) }
}

/// The one copy of [`begin`] for the paths that are not counted in instructions.
#[inline(never)]
pub(super) fn begin_apart(algorithm: &impl Algorithm, ring: &mut Ring) -> std::result::Result<Result<()>, Stage> {
    begin(algorithm, ring)
}

#[inline(never)]
fn read_apart(algorithm: &impl Algorithm, ring: &mut Ring) -> Option<Result<()>> {
    algorithm.read(ring)
}

/// Says whether the call is done, as [`Algorithm::later_steps`] does.
async fn resume(algorithm: &impl Algorithm, team: &Team, ring: &mut Ring, mut stage: Stage) -> Result<bool> {
    loop {
        stage = match stage {
            Stage::New => match begin_apart(algorithm, ring) {
                Err(Stage::New) => {
                    ring.wait_for_room(algorithm.first_step(ring).map_or(0, |step| step.reserved(ring))).await?;
                    Stage::New
                }
                begun => begun.map_or_else(|stage| stage, Stage::Ended),
            },
            Stage::Posted(awaited) => {
                ring.wait_on(awaited).await?;
                read_apart(algorithm, ring).map_or(Stage::Later, Stage::Ended)
            }
            Stage::Later => return algorithm.later_steps(team, ring).await,
            Stage::Ended(outcome) => return outcome.map(|()| true),
        };
    }
}

/// Runs a collective from `stage` on. It gives `member` up as soon as it has no more use for that.
pub(super) async fn run<C: Collective>(
    collective: &C,
    team: &Team,
    member: Option<impl DerefMut<Target = Member>>,
    stage: Stage,
    is_blocking: bool,
) -> Result<()> {
    if let Some(mut member) = member {
        if matches!(stage, Stage::New) {
            // The call before this one may have left in the middle of a step.
            team.require_unrevoked()?;
            member.prepare(team, C::WAITS_FOR_ALL || team.is_persistent()).await?;
        }
        let Member { ring, is_whole, .. } = &mut *member;
        if let Some(ring) = ring.as_mut().filter(|_| *is_whole || C::HAS_LOCAL_PART) {
            ring.begin_call(team.tag(), is_blocking);
            let outcome = match is_whole {
                true => resume(collective, team, ring, stage).await,
                false => Box::pin(collective.run(team, Some(ring))).await.map(|()| true),
            };
            let flushed = ring.flush().await;
            if outcome? {
                return flushed;
            }
        }
    }
    collective.run(team, None).await
}

/// Goes on with a call that has [begun](begin). Most only have to wait for their first step, which takes a small future.
pub(super) async fn go_on(
    collective: &impl Collective,
    mut member: impl DerefMut<Target = Member>,
    tag: i32,
    mut stage: Stage,
) -> Result<()> {
    let ring = member.known_ring();
    if let Stage::Posted(awaited) = stage {
        ring.wait_on(awaited).await?;
        stage = match read_apart(collective, ring) {
            Some(outcome) if ring.wakeups.is_empty() => return outcome,
            read => read.map_or(Stage::Later, Stage::Ended),
        };
    }
    let (team, is_blocking) = (ring.two_groups.as_deref().unwrap_or(&ring.team).with_tag(tag), ring.is_blocking);
    match is_blocking {
        true => block_on_rest(collective, &team, member, stage),
        false => Box::pin(run(collective, &team, Some(member), stage, false)).await,
    }
}

#[inline(never)]
fn block_on_rest(
    collective: &impl Collective,
    team: &Team,
    member: impl DerefMut<Target = Member>,
    stage: Stage,
) -> Result<()> {
    wait::block_on(run(collective, team, Some(member), stage, true))
}

impl Member {
    /// The ring of a member that is known to have a whole one.
    #[inline(always)]
    pub(super) fn known_ring(&mut self) -> &mut Ring {
        self.ring.as_mut().expect("it has been seen to have one")
    }

    /// The ring for a call that can [`begin`] at once.
    #[inline(always)]
    pub(super) fn begin_call(&mut self, tag: i32, is_blocking: bool) -> Option<&mut Ring> {
        let ring = self.whole_ring()?;
        ring.begin_call(tag, is_blocking);
        Some(ring)
    }

    #[inline(always)]
    pub(super) fn end_call(&mut self) {
        if let Some(ring) = &mut self.ring {
            ring.end_call();
        }
    }
}
