//! Splitting a communicator, by the program's colours or by the hardware that its members share.

use bytemuck::{Pod, Zeroable};
use ferrule_sys::host;

use super::hardware::{self, RESOURCE_KEY, Resource};
use super::participants::Participants;
use crate::coll::share;
use crate::comm::hints;
use crate::group::Group;
use crate::handle::CommHandle;
use crate::info::Info;
use crate::process::session::ProcessSet;
use crate::{Engine, Result, wait, with};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    Shared,
    HardwareGuided,
    HardwareUnguided,
    ResourceGuided,
    /// A process that is not confined to one such part stays alone.
    Sharing(Resource),
}

/// The colour of a process that joins no communicator.
const NONE: u64 = u64::MAX;

/// What a member tells the others. It has a colour for each of several ways to split, from coarse to fine.
#[derive(Clone, Copy)]
#[repr(C)]
struct Entry<const WAYS: usize> {
    proposed_context: u64,
    key: i64,
    colours: [u64; WAYS],
}

// SAFETY: it is all 64-bit integers, so it has no padding and any bits are valid.
unsafe impl<const WAYS: usize> Zeroable for Entry<WAYS> {}
// SAFETY: as above.
unsafe impl<const WAYS: usize> Pod for Entry<WAYS> {}

/// Splits in the first way in which the members differ, or else in the last. Returns that way too.
async fn split_by<const WAYS: usize>(
    participants: Participants,
    key: i32,
    colours: [u64; WAYS],
) -> Result<(CommHandle, usize)> {
    let ours = share::allgather(
        &participants.local,
        Entry { proposed_context: participants.proposed_context, key: key.into(), colours },
    )
    .await?;
    let theirs = participants.exchange_with_remote(&ours).await?.unwrap_or_default();
    let differs = |way: &usize| ours.iter().chain(&theirs).any(|entry| entry.colours[*way] != colours[*way]);
    let way = (0..WAYS).find(differs).unwrap_or(WAYS - 1);
    let same_colour = ours.iter().chain(&theirs).filter(|entry| entry.colours[way] == colours[way]);
    let context = same_colour.map(|entry| entry.proposed_context).fold(participants.proposed_context, u64::min);
    let alike = |group: &Group, entries: &[Entry<WAYS>]| {
        let is_alike = |rank: &usize| colours[way] != NONE && entries[*rank].colours[way] == colours[way];
        let mut ranks: Vec<_> = (0..entries.len()).filter(is_alike).collect();
        ranks.sort_by_key(|rank| entries[*rank].key);
        group.pick(ranks)
    };
    let remote = participants.remote_group().map(|remote| alike(remote, &theirs));
    Ok((participants.finish(ferrule_pml::Context(context), alike(participants.group(), &ours), remote), way))
}

pub fn by_colour(old: CommHandle, colour: Option<usize>, key: i32) -> Result<CommHandle> {
    let participants = with(|engine| Participants::next(engine, old))?;
    Ok(wait::block_on(split_by(participants, key, [colour.map_or(NONE, |colour| colour as u64)]))?.0)
}

/// A way for each resource, and a last one for when no resource divides the communicator.
const WAYS: usize = Resource::ALL.len() + 1;

impl Engine {
    /// A colour of its own, for a process that has been told to share memory with no other.
    fn isolation(&mut self) -> Result<Option<u64>> {
        let me = self.pml().me();
        let uses_sm = self.pml().router.runtime.business_card(me)?.get("sm").is_some();
        Ok((!uses_sm).then(|| ProcessSet::Alone.instance(self)))
    }
}

/// Returns the resource that an unguided split chose, too.
pub fn by_type(
    old: CommHandle,
    kind: Option<SplitType>,
    key: i32,
    info: &Info,
) -> Result<(CommHandle, Option<Resource>)> {
    let (resource, set) = (info.get(RESOURCE_KEY), info.get("mpi_pset_name"));
    let isolation = with(|engine| engine.comm(old).map(drop).and_then(|()| engine.isolation()))?;
    let colour_of = |resource| {
        isolation.filter(|_| resource == Resource::Machine).or_else(|| hardware::instance(resource)).unwrap_or(NONE)
    };
    let named = || resource.and_then(Resource::named).map_or(NONE, colour_of);
    let colours = match kind {
        None => [NONE; WAYS],
        Some(SplitType::Shared) => [colour_of(Resource::Machine); WAYS],
        Some(SplitType::Sharing(resource)) => [hardware::instance(resource).unwrap_or_else(host::random); WAYS],
        Some(SplitType::HardwareGuided) => [named(); WAYS],
        Some(SplitType::ResourceGuided) => {
            require!(resource.is_none() || set.is_none(), Info, "info has both {RESOURCE_KEY} and mpi_pset_name");
            let in_set = set.and_then(ProcessSet::named).map(|set| with(|engine| set.instance(engine)));
            [in_set.unwrap_or_else(named); WAYS]
        }
        Some(SplitType::HardwareUnguided) => {
            std::array::from_fn(|way| Resource::ALL.get(way).copied().map_or(NONE, colour_of))
        }
    };
    let participants = with(|engine| Participants::next(engine, old))?;
    let (new, way) = wait::block_on(split_by(participants, key, colours))?;
    with(|engine| {
        let Ok(comm) = engine.comm(new) else { return Ok((new, None)) };
        let chosen = Resource::ALL.get(way).copied().filter(|_| kind == Some(SplitType::HardwareUnguided));
        hints::apply(comm, info);
        chosen.inspect(|resource| comm.hints().set(RESOURCE_KEY, resource.uri()));
        Ok((new, chosen))
    })
}
