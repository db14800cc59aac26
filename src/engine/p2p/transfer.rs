//! Sends and receives as futures, for collectives and the engine's other protocols.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use ferrule_pml::{ANYONE, Envelope, Message, OperationId, SendOptions, Topic};

use crate::channel::ChannelId;
use crate::group::Peer;
use crate::handle::RequestHandle;
use crate::request::Status;
use crate::wait::{self, Subject, Waiter};
use crate::{Buffer, Result};

/// A send or receive that has started. Dropping one that has not ended cancels it and waits for that, so its memory is
/// never used afterwards. It must not be dropped inside a lock.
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
        let started = ChannelId::of(envelope.context).with(|channel| {
            let pml = channel.pml();
            if pml.failure_for(peer, envelope).is_none() && pml.send_now(peer, envelope, buffer.whole()) {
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
        ChannelId::of(pattern.context).with(|channel| {
            let pml = channel.pml();
            let may_be_direct = pml.failure_for(peer, pattern).is_none();
            match may_be_direct.then(|| pml.receive_now(peer, pattern, &buffer, 0)).flatten() {
                Some((envelope, len)) => Self(Stage::Ended(Some(Ok(Status::of_message(envelope, len))))),
                None => pml.start_checked_receive(peer, pattern, buffer, 0).into(),
            }
        })
    }

    /// How it ended, if it has. It tells only once.
    #[inline]
    pub(crate) fn outcome(&mut self) -> Option<Result<Status>> {
        self.outcome_for(None)
    }

    #[inline]
    fn outcome_for(&mut self, waiter: Option<Waiter>) -> Option<Result<Status>> {
        let outcome = match self.0 {
            Stage::Ended(ref mut outcome) => outcome.take(),
            Stage::Running(id) => channel_of(id).with(|channel| {
                let concluded = channel.conclude(id).map(|(status, outcome)| outcome.map(|()| status));
                waiter.filter(|_| concluded.is_none()).inspect(|waiter| waiter.await_operation(channel, id));
                concluded
            }),
        }?;
        self.0 = Stage::Ended(None);
        Some(outcome)
    }

    /// Has the waiter go on when this ends, and says whether it is still to end.
    pub(crate) fn holds_up(&self, waiter: Waiter) -> bool {
        let Stage::Running(id) = self.0 else { return false };
        channel_of(id).with(|channel| {
            let is_running = channel.pml().peek(id).is_none();
            is_running.then(|| waiter.await_operation(channel, id)).is_some()
        })
    }

    /// For one that was made from an operation.
    #[inline]
    pub(super) fn wait(mut self) -> (Status, Result<()>) {
        let Stage::Running(id) = std::mem::replace(&mut self.0, Stage::Ended(None)) else {
            unreachable!("it has an operation")
        };
        super::receive::wait_for(id)
    }

    /// Lets a transfer that uses no memory, or only static memory, run on alone.
    pub(crate) fn detach(mut self) {
        if let Stage::Running(id) = std::mem::replace(&mut self.0, Stage::Ended(None)) {
            channel_of(id).with(|channel| channel.pml().detach(id));
        }
    }
}

#[inline(always)]
fn channel_of(id: OperationId) -> ChannelId {
    RequestHandle::from(id).channel()
}

impl Future for Transfer {
    type Output = Result<Status>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.outcome_for(Some(Waiter::of(context))).map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Transfer {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn abandon(id: OperationId) {
            channel_of(id).with(|channel| channel.pml().cancel(id));
            wait::until_on(channel_of(id), Subject::Operation(id), |channel| channel.pml().collect(id));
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

impl Transfer {
    /// Takes the next message that `pattern` accepts out of matching. `from` is the process that it names, or [`ANYONE`].
    pub(crate) fn probe(from: Peer, pattern: Envelope) -> impl Future<Output = Result<Message>> {
        wait::when(ChannelId::of(pattern.context), Topic::Message(pattern.context), move |channel| {
            let is_revoked = channel.pml().failure_for(ANYONE, pattern).is_some();
            let message = if is_revoked { None } else { channel.pml().take_message(pattern) };
            message.map(Ok).or_else(|| channel.require_way_or_abandon(from, pattern).err().map(Err))
        })
    }
}

/// Receives the next message that `pattern` accepts, whatever its length. `from` is as for [`Transfer::probe`].
pub async fn receive_vec(from: Peer, pattern: Envelope) -> Result<(Envelope, Vec<u8>)> {
    let message = Transfer::probe(from, pattern).await?;
    Ok((message.summary().0, receive_probed_vec(message).await?))
}

pub(crate) async fn receive_probed_vec(message: Message) -> Result<Vec<u8>> {
    let (envelope, len) = message.summary();
    let mut bytes = vec![0; len];
    // SAFETY: the vector outlives the transfer.
    let buffer = unsafe { Buffer::contiguous(bytes.as_mut_ptr(), len) };
    let id = ChannelId::of(envelope.context).with(|channel| channel.pml().receive_message(message, buffer, 0));
    Transfer::from(id).await.map(|_| bytes)
}
