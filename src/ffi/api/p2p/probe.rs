//! Probes and matched receives.

use ferrule_engine::Result;
use ferrule_engine::handle::Handle;
use ferrule_engine::p2p::{Partner, probe};

use super::transfer::from;
use crate::arg::*;

pub fn probe(source: Source, tag: TagOrAny, comm: Comm, status: OutStatus) -> Result<()> {
    probe::probe(from(source, tag, comm), true)?.inspect(|found| status.set(*found));
    Ok(())
}

/// Polling: Once.
pub fn iprobe(source: Source, tag: TagOrAny, comm: Comm, flag: Out<Flag>, status: OutStatus) -> Result<()> {
    flag.set(probe::probe(from(source, tag, comm), false)?.inspect(|found| status.set(*found)).is_some())
}

/// Says whether there was a message.
fn take(source: Partner, block: bool, message: Out<Message>, status: OutStatus) -> Result<bool> {
    let found = probe::take(source, block)?.inspect(|(_, found)| status.set(*found));
    message.set(found.map_or(Message::NULL, |(handle, _)| handle)).map(|()| found.is_some())
}

/// Effect: MatchedProbe.
pub fn mprobe(source: Source, tag: TagOrAny, comm: Comm, message: Out<Message>, status: OutStatus) -> Result<()> {
    take(from(source, tag, comm), true, message, status).map(drop)
}

/// Effect: MatchedProbe.
/// Polling: Once.
pub fn improbe(
    source: Source,
    tag: TagOrAny,
    comm: Comm,
    flag: Out<Flag>,
    message: Out<Message>,
    status: OutStatus,
) -> Result<()> {
    flag.set(take(from(source, tag, comm), false, message, status)?)
}

pub fn mrecv(data: RecvBuffer, message: InOut<Message>, status: OutStatus) -> Result<()> {
    let (received, result) = probe::receive_blocking(message.value, data)?;
    status.set(received);
    message.set(Message::NULL).and(result)
}

pub fn imrecv(data: RecvBuffer, message: InOut<Message>, request: Out<Request>) -> Result<()> {
    request.set(probe::receive_nonblocking(message.value, data)?)?;
    message.set(Message::NULL)
}
