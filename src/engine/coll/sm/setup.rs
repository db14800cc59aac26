//! When the members on a host get a ring. They all count the same calls, so they decide in the same one.
//!
//! They need a pool that every one of them has. A vote finds that out. Once all the job's ranks on a host have voted for
//! one, the contexts of new communicators among them say so, and those have a ring from their first call, with no vote.
//!
//! Some calls must not wait for all members. They start the vote as a task, and take its result as many calls later as a member
//! may be ahead on a ring.

use std::io;
use std::sync::{Arc, OnceLock};

use ferrule_pml::Topic;
use ferrule_sys::shared::Locator;
use ferrule_sys::steps::{MOST_MEMBERS, SLOTS};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use super::Ring;
use super::pool::Pool;
use crate::coll::{Family, Team, share};
use crate::{Result, comm, wait, with};

tunable!(
    ENABLE,
    "coll_sm_enable",
    Kind::Flag { default: true },
    "Whether the ranks of a host may run collectives directly in shared memory, and not through messages."
);
tunable!(
    THRESHOLD,
    "coll_sm_threshold",
    Kind::Number { default: 16, min: 0, max: 1 << 40 },
    "How many collectives a communicator runs before its ranks set that memory up, if they have none yet. It must be the \
     same on all ranks."
);

/// A failed attempt is repeated when the number of calls has grown by this factor.
const BACKOFF: u64 = 8;
/// Calls that do not wait for all gain less from a ring, so they let this many times the threshold pass.
const ONE_WAY_FACTOR: u64 = 4;

/// The pools that this process shares with ranks of its own job. It keeps them for good.
#[derive(Default)]
pub(in crate::coll) struct Pools {
    all: Vec<Arc<Pool>>,
    own: Option<Arc<Pool>>,
    /// The one for all the job's ranks on this host, which the lowest of them has made.
    of_host: Option<Arc<Pool>>,
}

/// A process's part in a series of collectives: those of a communicator, or the runs of a persistent one.
#[derive(Default)]
pub(in crate::coll) struct Member {
    pub(super) ring: Option<Ring>,
    /// Whether the ring holds all who take part.
    pub(super) is_whole: bool,
    calls: u64,
    next_attempt: u64,
    early_vote: Option<EarlyVote>,
}

/// A vote that runs as a task.
struct EarlyVote {
    /// The call that waits for it at the latest.
    due: u64,
    result: Arc<OnceLock<Result<Option<Arc<Pool>>>>>,
}

impl EarlyVote {
    fn topic(team: &Team) -> Topic {
        Topic::Event(team.context(), u64::MAX)
    }

    fn start(local: Team, is_one_host: bool, due: u64) -> Self {
        let result = Arc::<OnceLock<_>>::default();
        let place = Arc::clone(&result);
        wait::start_unwatched_service(local.channel(), async move {
            _ = place.set(vote(&local, is_one_host).await);
            local.channel().with(|channel| channel.pml().announce(Self::topic(&local)));
            Ok(())
        });
        Self { due, result }
    }

    async fn result(self, team: &Team) -> Result<Option<Arc<Pool>>> {
        wait::when(team.channel(), Self::topic(team), |_| self.result.get().cloned()).await
    }
}

impl Member {
    /// The ring, if it serves whole collectives.
    #[inline(always)]
    pub(in crate::coll) fn whole_ring(&mut self) -> Option<&mut Ring> {
        self.ring.as_mut().filter(|_| self.is_whole)
    }

    /// Counts a call, and gets a ring if it is time for that.
    pub(super) async fn prepare(&mut self, team: &Team, may_wait: bool) -> Result<()> {
        if self.ring.is_some() {
            return Ok(());
        }
        if team.has_two_groups() {
            (self.ring, self.is_whole) = (ring_of_two_groups(team), true);
            return Ok(());
        }
        self.calls += 1;
        let is_pooled = comm::is_pooled(team.context());
        let threshold = if team.is_persistent() { 0 } else { THRESHOLD.get() };
        let least = if may_wait { threshold } else { ONE_WAY_FACTOR * threshold };
        let is_due = match &self.early_vote {
            Some(vote) => may_wait || self.calls >= vote.due,
            None => is_pooled || self.calls > least.max(self.next_attempt),
        };
        if !is_due {
            return Ok(());
        }
        // Another job could disconnect before a task has ended.
        if !is_pooled && !may_wait && !is_of_one_job(team) {
            return Ok(());
        }
        self.next_attempt = self.calls * BACKOFF;
        let local = team.on_this_host(Family::Setup);
        let pool = match (local.size(), self.early_vote.take()) {
            (_, Some(vote)) => vote.result(team).await?,
            (2..=MOST_MEMBERS, _) if is_pooled => with(|engine| engine.coll.pools.of_host.clone()),
            (2..=MOST_MEMBERS, _) if may_wait => Box::pin(vote(&local, team.layout().is_some())).await?,
            (2..=MOST_MEMBERS, _) => {
                self.early_vote = Some(EarlyVote::start(local, team.layout().is_some(), self.calls + SLOTS));
                return Ok(());
            }
            _ => None,
        };
        self.is_whole = team.layout().is_none();
        self.ring = pool.map(|pool| open_ring(pool, team, &local));
        Ok(())
    }
}

fn is_of_one_job(team: &Team) -> bool {
    let job_size = with(|engine| engine.pml().router.runtime.job.size);
    team.group().peers().iter().all(|peer| peer.0 < job_size)
}

fn open_ring(pool: Arc<Pool>, team: &Team, members: &Team) -> Ring {
    let series = if team.is_persistent() { team.tag() } else { 0 };
    Ring::open(pool, members.with_tag(Family::Wakeup.retag(series)), [team.context().0, series as u64])
}

/// For an intercommunicator whose context says that one of its groups has the host's pool. Where the job has one host, so
/// has the other, unless it is of another job.
fn ring_of_two_groups(team: &Team) -> Option<Ring> {
    let (job_size, pool) = with(|engine| {
        let job = &engine.main.pml().router.runtime.job;
        (job.size, engine.coll.pools.of_host.clone().filter(|_| job.local_size == job.size))
    });
    let (pool, (both, remote)) = (pool?, team.both_groups());
    (both.size() <= MOST_MEMBERS && both.group().peers().iter().all(|peer| peer.0 < job_size)).then(|| {
        let mut ring = open_ring(pool, team, &both);
        (ring.two_groups, ring.operands) = (Some(Box::new(team.clone())), remote);
        ring
    })
}

/// The pool that a leader proposes, if every member can have it. The members may be known to share a host.
async fn vote(team: &Team, is_one_host: bool) -> Result<Option<Arc<Pool>>> {
    let peers = team.group().peers();
    let (job_size, local_size, is_oversubscribed) = with(|engine| {
        let router = &engine.pml().router;
        (router.runtime.job.size, router.runtime.job.local_size as usize, router.is_oversubscribed())
    });
    // A pool that several jobs share goes with its communicator, as those jobs come and go.
    let is_one_job = is_of_one_job(team);
    let is_whole_host = is_one_job && peers.len() == local_size && (is_one_host || local_size == job_size as usize);
    let leader = (0..peers.len()).filter(|_| is_one_job).min_by_key(|rank| peers[*rank].0).unwrap_or(0);
    let partner = peers[if team.rank() == leader { (leader + 1) % peers.len() } else { leader }];
    let is_willing = ENABLE.is_on() && with(|engine| engine.pml().router.sharing_test(&[partner]))();

    let create = || quietly(Pool::create(local_size.max(peers.len()), is_oversubscribed));
    let proposed = match is_willing && team.rank() == leader {
        true if is_one_job => own_pool(create),
        true => create(),
        false => None,
    };
    let locator = proposed.as_ref().map_or_else(Locator::default, |pool| pool.locator);
    let locator = share::broadcast(team, locator, leader).await?;
    if locator == Locator::default() {
        return Ok(None);
    }
    let pool = proposed.or_else(|| is_willing.then(|| attach(locator, is_one_job)).flatten());
    if is_whole_host && pool.is_some() {
        // Another member may learn the result, and make a communicator that counts on this, before this one does.
        with(|engine| engine.coll.pools.of_host.clone_from(&pool));
    }
    let is_agreed = share::allgather(team, u8::from(pool.is_some())).await?.iter().all(|vote| *vote != 0);
    if is_agreed && is_whole_host {
        with(|engine| engine.comms.contexts.pooled_peers = peers.iter().copied().collect());
    }
    Ok(pool.filter(|_| is_agreed))
}

/// The pool of the host, or else the one that this process has made. For the host's lowest rank those are the same.
fn own_pool(create: impl FnOnce() -> Option<Arc<Pool>>) -> Option<Arc<Pool>> {
    with(|engine| engine.coll.pools.of_host.clone().or_else(|| engine.coll.pools.own.clone())).or_else(|| {
        let made = create()?;
        // Another thread may have made one meanwhile.
        Some(with(|engine| Arc::clone(engine.coll.pools.own.get_or_insert_with(|| Arc::clone(&made)))))
    })
}

fn attach(locator: Locator, is_kept: bool) -> Option<Arc<Pool>> {
    let find = |pools: &Pools| pools.all.iter().chain(&pools.own).find(|pool| pool.locator.id == locator.id).cloned();
    with(|engine| find(&engine.coll.pools)).or_else(|| {
        let pool = quietly(Pool::open(locator))?;
        with(|engine| engine.coll.pools.all.extend(is_kept.then(|| Arc::clone(&pool))));
        Some(pool)
    })
}

fn quietly(outcome: io::Result<Pool>) -> Option<Arc<Pool>> {
    outcome
        .inspect_err(|error| log::debug!("collectives get no shared memory, and use messages: {error}"))
        .ok()
        .map(Arc::new)
}
