//! Sessions.

use ferrule_engine::handle::{Handle, Kind};
use ferrule_engine::process::session::ProcessSet;
use ferrule_engine::world::session;
use ferrule_engine::{Result, error, with};

use super::under_handler;
use crate::arg::*;

fn check(session: Session) -> Result<()> {
    with(|engine| engine.session_hints(session).map(drop))
}

pub fn session_init(info: Deferred<Hints>, errhandler: Errhandler, session: Deferred<Out<Session>>) -> Result<()> {
    under_handler(errhandler, Kind::Session, |handler| session.0?.set(session::init(&info.0?, handler)?))
}

pub fn session_finalize(session: InOut<Session>) -> Result<()> {
    session::finalize(session.value)?;
    session.set(Session::NULL)
}

pub fn session_get_info(session: Session, info_used: Out<Hints>) -> Result<()> {
    info_used.set(with(|engine| engine.session_hints(session).cloned())?)
}

pub fn session_get_num_psets(session: Session, _info: Hints, npset_names: Out<Natural>) -> Result<()> {
    check(session)?;
    npset_names.set(ProcessSet::ALL.len())
}

pub fn session_get_nth_pset(
    session: Session,
    _info: Hints,
    n: Natural,
    pset_len: InOut<Natural>,
    pset_name: OutText,
) -> Result<()> {
    check(session)?;
    let count = ProcessSet::ALL.len();
    let set = ProcessSet::ALL.get(n).ok_or_else(|| error!(Arg, "n is {n}, but there are {count} process sets"))?;
    pset_name.set(set.name(), pset_len.value)?;
    pset_len.set(set.name().len() + 1)
}

pub fn session_get_pset_info(session: Session, pset_name: Text, info: Out<Hints>) -> Result<()> {
    let mut facts = Hints::default();
    facts.set("mpi_size", with(|engine| engine.process_set(session, &pset_name))?.size());
    info.set(facts)
}

pub fn group_from_session_pset(session: Session, pset_name: Text, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(with(|engine| engine.process_set(session, &pset_name).map(|group| engine.add_group(group)))?)
}
