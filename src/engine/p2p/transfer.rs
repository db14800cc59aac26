//! Sends and receives as futures, for collectives and the engine's other protocols.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use ferrule_pml::{ANYONE, Effort, Envelope, OperationId, SendOptions};

use crate::group::Peer;
use crate::request::Status;
use crate::{Buffer, Result, wait, with};

/// A send or receive that has started. Dropping one that has not ended cancels it and waits for that, so its memory is
/// never used afterwards. It must not be dropped inside [`with`].
#[must_use]
pub struct Transfer(Stage);

enum Stage {
    Running(OperationId),
    Ended(Option<Result<Status>>),
}

impl From<OperationId> for Transfer {
    fn from(id: OperationId) -> Self {
        Self(Stage::Running(id))
    }
}

impl Transfer {
    #[inline]
    pub fn send(peer: Peer, envelope: Envelope, buffer: Buffer) -> Self {
        let started = with(|engine| {
            let pml = engine.pml();
            if pml.obstacle(peer, envelope).is_none() && pml.send_now(peer, envelope, buffer.whole()) {
                return Ok(None);
            }
            pml.start_send(peer, envelope, buffer, SendOptions::default())
        });
        match started {
            Ok(Some(id)) => id.into(),
            Ok(None) => Self(Stage::Ended(Some(Ok(Status::EMPTY)))),
            Err(error) => Self(Stage::Ended(Some(Err(error.into())))),
        }
    }

    /// Why a send could not start.
    #[inline]
    pub fn refusal(&self) -> Option<&crate::Error> {
        match &self.0 {
            Stage::Ended(Some(Err(error))) => Some(error),
            _ => None,
        }
    }

    /// `peer` is the process that `pattern` names as its source.
    #[inline]
    pub fn receive(peer: Peer, pattern: Envelope, buffer: Buffer) -> Self {
        with(|engine| {
            match buffer
                .run()
                .filter(|_| engine.pml().obstacle(peer, pattern).is_none())
                .and_then(|run| engine.receive_now(peer, pattern, run, Effort::Spins(0)))
            {
                Some(status) => Self(Stage::Ended(Some(Ok(status)))),
                None => engine.pml().start_screened_receive(peer, pattern, buffer, 0).into(),
            }
        })
    }

    /// How it ended, if it has. It tells only once.
    #[inline]
    pub(crate) fn outcome(&mut self) -> Option<Result<Status>> {
        let outcome = match &mut self.0 {
            Stage::Ended(outcome) => outcome.take(),
            Stage::Running(id) => with(|engine| engine.conclude(*id)).map(|(status, outcome)| outcome.map(|()| status)),
        }?;
        self.0 = Stage::Ended(None);
        Some(outcome)
    }
}

impl Future for Transfer {
    type Output = Result<Status>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        self.outcome().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Transfer {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn abandon(id: OperationId) {
            with(|engine| engine.pml().cancel(id));
            wait::until(|engine| engine.pml().collect(id));
        }
        if let Stage::Running(id) = self.0 {
            abandon(id);
        }
    }
}

/// Finishes every transfer, also after one has failed, and returns the first error.
pub async fn finish_all(transfers: impl IntoIterator<Item = Transfer>) -> Result<()> {
    let mut outcome = Ok(());
    for transfer in transfers {
        outcome = outcome.and(transfer.await.map(drop));
    }
    outcome
}

/// Receives the next message that `pattern` accepts, whatever its length. `from` is the process that it names, or
/// [`ANYONE`].
pub async fn receive_vec(from: Peer, pattern: Envelope) -> Result<(Envelope, Vec<u8>)> {
    let message = wait::when(|engine| {
        let is_banned = engine.pml().obstacle(ANYONE, pattern).is_some();
        let message = if is_banned { None } else { engine.pml().take_message(pattern) };
        message.map(Ok).or_else(|| engine.require_way_or_abandon(from, pattern).err().map(Err))
    })
    .await?;
    let (envelope, len) = message.summary();
    let mut bytes = vec![0; len];
    // SAFETY: the vector outlives the transfer.
    let buffer = unsafe { Buffer::contiguous(bytes.as_mut_ptr(), len) };
    Transfer::from(with(|engine| engine.pml().receive_message(message, buffer, 0))).await?;
    Ok((envelope, bytes))
}
