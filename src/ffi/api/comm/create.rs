//! Making and freeing communicators.

use ferrule_engine::constructors::hardware::RESOURCE_KEY;
use ferrule_engine::constructors::{create, inter, split};
use ferrule_engine::handle::{Handle, Kind};
use ferrule_engine::{Result, with};

use super::under_handler;
use crate::arg::comm::*;
use crate::arg::*;

pub fn comm_dup(comm: Comm, newcomm: Out<Comm>) -> Result<()> {
    comm_dup_with_info(comm, Hints::default(), newcomm)
}

pub fn comm_dup_with_info(comm: Comm, info: Hints, newcomm: Out<Comm>) -> Result<()> {
    newcomm.set_or_null(create::duplicate(comm, &info))
}

pub fn comm_idup(comm: Comm, newcomm: Out<Comm>, request: Out<Request>) -> Result<()> {
    comm_idup_with_info(comm, Hints::default(), newcomm, request)
}

pub fn comm_idup_with_info(comm: Comm, info: Hints, newcomm: Out<Comm>, request: Out<Request>) -> Result<()> {
    newcomm
        .set_or_null(create::start_duplicate(comm, &info).and_then(|(new, started)| request.set(started).map(|()| new)))
}

pub fn comm_create(comm: Comm, group: Group, newcomm: Out<Comm>) -> Result<()> {
    newcomm.set(create::subset(comm, &with(|engine| engine.group(group))?)?)
}

/// Pattern: None.
pub fn comm_create_group(comm: Comm, group: Group, tag: Tag, newcomm: Out<Comm>) -> Result<()> {
    newcomm.set(create::subset_alone(comm, &with(|engine| engine.group(group))?, tag.0)?)
}

pub fn comm_create_from_group(
    group: Deferred<Group>,
    stringtag: Deferred<StringTag>,
    info: Deferred<Hints>,
    errhandler: Errhandler,
    newcomm: Deferred<Out<Comm>>,
) -> Result<()> {
    under_handler(errhandler, Kind::Comm, |handler| {
        let group = with(|engine| engine.group(group.0?))?;
        newcomm.0?.set(create::from_group(group, &stringtag.0?.0, &info.0?, handler)?)
    })
}

pub fn comm_split(comm: Comm, color: MaybeNatural, key: Int, newcomm: Out<Comm>) -> Result<()> {
    newcomm.set(split::by_colour(comm, color, key)?)
}

/// An unguided split tells the program which resource it chose, in `info` and in the new communicator's hints.
pub fn comm_split_type(
    comm: Comm,
    split_type: OrUndefined<SplitType>,
    key: Int,
    info: Info,
    newcomm: Out<Comm>,
) -> Result<()> {
    let hints = if info == Info::NULL { Hints::default() } else { with(|engine| engine.info(info).cloned())? };
    let (new, chosen) = split::by_type(comm, split_type.0, key, &hints)?;
    if let Some(resource) = chosen.filter(|_| ![Info::NULL, Info::ENV].contains(&info)) {
        with(|engine| engine.info(info).map(|info| info.set(RESOURCE_KEY, resource.uri())))?;
    }
    newcomm.set(new)
}

pub fn comm_free(comm: InOut<Comm>) -> Result<()> {
    create::free(comm.value)?;
    comm.set(Comm::NULL)
}

pub fn intercomm_create(
    local_comm: Comm,
    local_leader: Rank,
    peer_comm: Deferred<Comm>,
    remote_leader: Deferred<Rank>,
    tag: Tag,
    newintercomm: Out<Comm>,
) -> Result<()> {
    let peer = peer_comm.0.and_then(|comm| Ok((comm, remote_leader.0?.0)));
    newintercomm.set(inter::create(local_comm, local_leader.0, peer, tag.0)?)
}

pub fn intercomm_create_from_groups(
    local_group: Deferred<Group>,
    local_leader: Int,
    remote_group: Deferred<Group>,
    remote_leader: Int,
    stringtag: Deferred<StringTag>,
    info: Deferred<Hints>,
    errhandler: Errhandler,
    newintercomm: Deferred<Out<Comm>>,
) -> Result<()> {
    under_handler(errhandler, Kind::Comm, |handler| {
        let local = (with(|engine| engine.group(local_group.0?))?, local_leader);
        let remote = with(|engine| engine.group(remote_group.0?)).map(|group| (group, remote_leader));
        newintercomm.0?.set(inter::from_groups(local, remote, &stringtag.0?.0, &info.0?, handler)?)
    })
}

pub fn intercomm_merge(intercomm: Comm, high: Flag, newintracomm: Out<Comm>) -> Result<()> {
    newintracomm.set(inter::merge(intercomm, high)?)
}
