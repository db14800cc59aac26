//! User-level failure mitigation.

use ferrule_engine::ft::ulfm::{agree, failures, revoke, shrink};
use ferrule_engine::request::Status;
use ferrule_engine::{Result, wait, with};

use crate::arg::*;

/// Effect: Revoke.
pub fn mpix_comm_revoke(comm: Comm) -> Result<()> {
    revoke::revoke(comm)
}

pub fn mpix_comm_is_revoked(comm: Comm, flag: Out<Flag>) -> Result<()> {
    flag.set(revoke::is_revoked(comm)?)
}

/// Pattern: None.
pub fn mpix_comm_shrink(comm: Comm, newcomm: Out<Comm>) -> Result<()> {
    newcomm.set_or_null(shrink::begin(comm).and_then(|(new, rest)| wait::block_on(rest).map(|()| new)))
}

/// Pattern: None.
pub fn mpix_comm_ishrink(comm: Comm, newcomm: Out<Comm>, request: Out<Request>) -> Result<()> {
    newcomm.set_or_null(shrink::begin(comm).and_then(|(new, rest)| {
        request.set(wait::start(comm.0, async move { rest.await.map(|()| Status::EMPTY) })).map(|()| new)
    }))
}

pub fn mpix_comm_agree(comm: Comm, flag: InOut<Int>) -> Result<()> {
    let (agreed, outcome) = wait::block_on(agree::on_flag(comm, flag.value)?);
    flag.set(agreed).and(outcome)
}

/// The flag of a nonblocking agreement.
struct Awaited(InOut<Int>);

// SAFETY: the program keeps the flag in place, and leaves it alone, until the request ends in whichever thread.
unsafe impl Send for Awaited {}

impl Awaited {
    fn finish(self, (agreed, outcome): (i32, Result<()>)) -> Result<Status> {
        self.0.set(agreed).and(outcome).map(|()| Status::EMPTY)
    }
}

pub fn mpix_comm_iagree(comm: Comm, flag: InOut<Int>, request: Out<Request>) -> Result<()> {
    let (agreement, flag) = (agree::on_flag(comm, flag.value)?, Awaited(flag));
    request.set(wait::start(comm.0, async move { flag.finish(agreement.await) }))
}

pub fn mpix_comm_get_failed(comm: Comm, failedgrp: Out<Group>) -> Result<()> {
    let failed = failures::failed(comm)?;
    failedgrp.set(with(|engine| engine.add_group(failed)))
}

pub fn mpix_comm_ack_failed(comm: Comm, num_to_ack: Natural, num_acked: Out<Natural>) -> Result<()> {
    num_acked.set(failures::acknowledge(comm, num_to_ack)?)
}

pub fn mpix_comm_failure_ack(comm: Comm) -> Result<()> {
    failures::acknowledge(comm, usize::MAX).map(drop)
}

pub fn mpix_comm_failure_get_acked(comm: Comm, failedgrp: Out<Group>) -> Result<()> {
    failedgrp.set(with(|engine| engine.acknowledged(comm).map(|acknowledged| engine.add_group(acknowledged)))?)
}
