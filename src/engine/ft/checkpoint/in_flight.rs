//! The messages that are on their way at a checkpoint: bringing them all in, and putting them back.

use std::pin::pin;

use ferrule_pml::{Envelope, SendOptions};

use super::format::InFlight;
use super::{context, team};
use crate::coll::share;
use crate::comm::Subcontext;
use crate::handle::CommHandle;
use crate::p2p::{self, Transfer};
use crate::{ANY_SOURCE, ANY_TAG, Buffer, Engine, Result, wait, with};

const MARKER_TAG: i32 = 1;

/// Collective. Returns once every message that any rank sent before has reached its receiver, if only as an RTS.
///
/// Each rank sends a synchronous marker after its messages, and joins a barrier once its markers have been taken.
fn flush() -> Result<()> {
    let envelope = Envelope { context: context(), source: 0, tag: MARKER_TAG };
    let markers = with(|engine| {
        let (pml, options) = (engine.pml(), SendOptions { synchronous: true, ..Default::default() });
        let size = pml.router.runtime.job.size;
        let peers = pml.take_destinations().into_iter().filter(|peer| peer.0 < size);
        peers.map(|peer| pml.start_send(peer, envelope, Buffer::EMPTY, options)).collect::<Vec<_>>()
    });
    let team = with(team);
    let mut all = pin!(async {
        let markers = markers.into_iter().collect::<std::result::Result<Vec<_>, _>>()?;
        p2p::finish_all(markers.into_iter().flatten().map(Transfer::from)).await?;
        share::allgather(&team, 0u8).await.map(drop)
    });
    wait::block_on(std::future::poll_fn(|context| {
        with(|engine| {
            while let Some(marker) = engine.pml().take_message(envelope) {
                let receive = engine.pml().receive_message(marker, Buffer::EMPTY, 0);
                engine.pml().detach(receive);
            }
        });
        all.as_mut().poll(context)
    }))
}

/// Collective. Lets the partitioned requests that both sides have made find each other. The ranks must meet once more
/// before the next flush.
pub(super) fn settle() -> Result<()> {
    flush().map(|()| wait::poll())
}

/// Collective. Takes every message that the program has not received, with its communicator. The ranks must meet once
/// more before any of them sends again.
pub(super) fn take_all() -> Result<Vec<(CommHandle, Envelope, Vec<u8>)>> {
    settle()?;
    let mut messages = Vec::new();
    for comm in with(|engine| engine.comms_by_age()) {
        let context = with(|engine| engine.comm(comm).map(|comm| comm.context(Subcontext::PointToPoint)))?;
        let pattern = Envelope { context, source: ANY_SOURCE, tag: ANY_TAG };
        while with(|engine| engine.pml().probe(pattern)).is_some() {
            let (envelope, data) = wait::block_on(p2p::receive_vec(ferrule_pml::ANYONE, pattern))?;
            messages.push((comm, envelope, data));
        }
    }
    Ok(messages)
}

impl Engine {
    /// Makes a message wait for its receive again.
    pub(super) fn put_back(&mut self, comm: CommHandle, envelope: Envelope, data: &[u8]) {
        let from = self.comm(comm).expect("the message was matched with it").targets.peers()[envelope.source as usize];
        self.pml().hold_message(from, envelope, data);
    }

    /// Where a stored message belongs, among the program's `comms`.
    pub(super) fn place_of(&self, message: &InFlight<&[u8]>, comms: &[CommHandle]) -> Result<(CommHandle, Envelope)> {
        let found = comms.get(message.comm as usize).and_then(|&handle| {
            let comm = self.comm(handle).ok().filter(|comm| message.source < comm.targets.size() as u64)?;
            let (source, tag) = (message.source as i32, i32::try_from(message.tag).ok()?);
            Some((handle, Envelope { context: comm.context(Subcontext::PointToPoint), source, tag }))
        });
        found.ok_or_else(|| {
            error!(Comm, "the checkpoint holds a message on a communicator that has not been made again")
        })
    }
}
