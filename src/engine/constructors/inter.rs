//! Making intercommunicators and merging them. Two leaders talk over a *bridge*, and each tells its own group.

use ferrule_pml::Context;
use ferrule_rte::ProcessName;

use super::participants::{Participants, swap};
use crate::coll::outcome::announce;
use crate::coll::{Team, share};
use crate::comm::{Subcontext, hints};
use crate::group::{Group, Peer};
use crate::handle::{CommHandle, Handle};
use crate::info::Info;
use crate::object::errhandler::Handler;
use crate::{Class, Engine, Result, wait, with};

/// How one leader reaches the other.
pub(crate) struct Bridge {
    team: Team,
    partner: usize,
}

impl Bridge {
    /// A bridge on a context that only these two processes use.
    pub(crate) fn to(partner: Peer, context: Context) -> Self {
        Self { team: Team::new(context, 0, 0, [partner].into_iter().collect()), partner: 0 }
    }

    /// Returns the new context, whether the other group is of this one's job, and then its ranks in that or its member list.
    async fn exchange_groups(&self, participants: &Participants) -> Result<Vec<u8>> {
        let job = with(|engine| engine.sole_job(participants.group()));
        let ours = [participants.proposed_context, job.is_some().into(), job.unwrap_or_default()];
        let theirs = swap(&self.team, self.partner, &ours).await?;
        // Within one job anyone can ask the launcher for a business card, when and if it is needed.
        let is_one_job = job.is_some() && theirs[1..] == ours[1..];
        let (mut context, group) = (Context(ours[0].min(theirs[0])), participants.group());
        let members = if is_one_job {
            let rank_of = |engine: &mut Engine, peer: &Peer| engine.name_of(*peer).rank.to_ne_bytes();
            with(|engine| group.peers().iter().flat_map(|peer| rank_of(engine, peer)).collect())
        } else {
            // All that passes between jobs uses the main channel.
            context = context.on_channel(0);
            // The launcher may be slow to give them, so it is asked from outside the engine.
            let runtime = with(|engine| engine.pml().router.runtime.clone());
            group.peers().iter().try_for_each(|peer| runtime.business_card(*peer).map(drop))?;
            with(|engine| engine.write_member_list(group))?.into_bytes()
        };
        let members = swap(&self.team, self.partner, &members).await?;
        Ok([&context.0.to_ne_bytes()[..], &[is_one_job.into()], &members].concat())
    }
}

/// Joins `participants` to the group at the other end of the leader's bridge. Only the leader calls `build`, and all
/// share in its failure.
pub(crate) fn join(
    participants: &Participants,
    leader: usize,
    build: impl FnOnce() -> Result<Bridge>,
) -> Result<CommHandle> {
    let traded = match participants.local.rank() == leader {
        true => build().and_then(|bridge| wait::block_on(bridge.exchange_groups(participants))),
        false => Ok(Vec::new()),
    };
    let news = wait::block_on(announce(&participants.local, leader, traded))?;
    let (context, rest) = news.split_first_chunk().expect("an exchange begins with the context");
    let remote = participants.group().sibling(with(|engine| match rest.split_first() {
        Some((1, ranks)) => {
            let (job, (ranks, _)) = (engine.name_of(participants.group().peers()[0]).job, ranks.as_chunks());
            let processes = &engine.pml().router.runtime.processes;
            Ok(ranks
                .iter()
                .map(|rank| processes.intern(ProcessName { job, rank: u64::from_ne_bytes(*rank) }))
                .collect())
        }
        _ => engine.read_member_list(&rest[1..]),
    })?);
    require_disjoint(participants.group(), &remote, Class::Comm)?;
    Ok(participants.finish(Context(u64::from_ne_bytes(*context)), participants.group().clone(), Some(remote)))
}

fn require_disjoint(local: &Group, remote: &Group, class: Class) -> Result<()> {
    match local.intersection(remote).size() {
        0 => Ok(()),
        shared => Err(crate::Error::new(
            class,
            format_args!("the local and remote groups must be disjoint, but {shared} of their members are in both"),
        )),
    }
}

impl Engine {
    /// The participants of a call on an intracommunicator that one member leads. `names` are those of the two
    /// arguments.
    pub(crate) fn led_participants(
        &mut self,
        handle: CommHandle,
        leader: i32,
        class: Class,
        names: [&str; 2],
    ) -> Result<Participants> {
        if leader as usize >= self.intracomm(handle, names[0])?.group().size() {
            return Err(self.no_such_rank(handle, class, names[1], leader));
        }
        Participants::next(self, handle)
    }
}

/// `peer` is the peer communicator and the remote leader's rank in it, which count only in the local leader.
pub fn create(local: CommHandle, leader: i32, peer: Result<(CommHandle, i32)>, tag: i32) -> Result<CommHandle> {
    let participants =
        with(|engine| engine.led_participants(local, leader, Class::Rank, ["local_comm", "local_leader"]))?;
    join(&participants, leader as usize, || {
        let (handle, partner) = peer?;
        with(|engine| {
            let comm = engine.comm(handle)?;
            let Some(&peer) = comm.targets.peers().get(partner as usize) else {
                return Err(engine.no_such_rank(handle, Class::Rank, "remote_leader", partner));
            };
            let is_remote = participants.group().rank_of(peer).is_none();
            require!(is_remote, Rank, "remote_leader is {partner}, which is a member of local_comm");
            let team = Team::new(comm.context(Subcontext::Creation), tag, comm.rank, comm.targets.clone());
            Ok(Bridge { team, partner: partner as usize })
        })
    })
}

/// A group and the rank of its leader.
pub type Side = (Group, i32);

/// `remote` counts only in the local leader, unless its group is empty.
pub fn from_groups(local: Side, remote: Result<Side>, tag: &str, info: &Info, handler: Handler) -> Result<CommHandle> {
    with(|engine| engine.require_session())?;
    if local.0.size() == 0 || remote.as_ref().is_ok_and(|(group, _)| group.size() == 0) {
        return Ok(CommHandle::NULL);
    }
    let leader_of = |(group, rank): &Side, side: &str| {
        let (leader, last) = (group.peers().get(*rank as usize), group.size() - 1);
        leader.copied().ok_or_else(|| error!(Rank, "{side}_leader is {rank}, but {side}_group has ranks 0 to {last}"))
    };
    let leader = leader_of(&local, "local")?;
    let participants = with(|engine| Participants::meeting(engine, local.0, (tag, local.1), handler));
    let participants = participants.ok_or_else(|| error!(Group, "local_group does not hold the calling process"))?;
    let new = join(&participants, local.1 as usize, || {
        let remote = remote?;
        let partner = leader_of(&remote, "remote")?;
        require_disjoint(participants.group(), &remote.0, Class::Group)?;
        let mut names = with(|engine| [leader, partner].map(|peer| engine.name_of(peer)));
        names.sort();
        Ok(Bridge::to(partner, Engine::meeting_context(&(tag, names))))
    })?;
    with(|engine| engine.comm(new).map(|comm| hints::apply(comm, info))).map(|()| new)
}

pub fn merge(old: CommHandle, high: bool) -> Result<CommHandle> {
    let remote = with(|engine| engine.remote_group(old, "intercomm").cloned())?;
    let participants = with(|engine| Participants::next(engine, old))?;
    wait::block_on(async {
        // The leaders' proposals break a tie, and the side that comes first gives the context.
        let ours = share::broadcast(&participants.local, [high.into(), participants.proposed_context], 0).await?;
        let theirs = participants.exchange_with_remote(&[ours]).await?.expect("it is an intercommunicator")[0];
        let (first, second) =
            if ours < theirs { (participants.group(), &remote) } else { (&remote, participants.group()) };
        let merged = participants.group().sibling(first.peers().iter().chain(second.peers()).copied());
        Ok(participants.finish(Context(ours.min(theirs)[1]), merged, None))
    })
}
