//! The target's side of the message path: a task that takes requests one at a time, which orders accumulates and makes
//! them atomic. It waits only for transfers whose other end has been started, so two servers cannot deadlock.

use std::collections::VecDeque;
use std::sync::Arc;

use ferrule_pml::Envelope;
use rustc_hash::FxHashSet;

use super::job::Action;
use super::passive::LockKind;
use super::wire::{Ask, Order, Request};
use super::{Lane, Window};
use crate::{ANY_SOURCE, ANY_TAG, Buffer, Result, p2p};

/// Who sent a request, and its tag.
#[derive(Clone, Copy)]
struct Client {
    rank: usize,
    tag: i32,
}

/// The lock on this process's memory, which is granted in the order of the requests.
#[derive(Default)]
struct Lock {
    holders: usize,
    is_exclusive: bool,
    waiting: VecDeque<(Client, LockKind)>,
}

impl Lock {
    fn grant_next(&mut self) -> Option<Client> {
        let is_free = |kind| self.holders == 0 || kind == LockKind::Shared && !self.is_exclusive;
        let (client, kind) = self.waiting.pop_front_if(|(_, kind)| is_free(*kind))?;
        (self.holders, self.is_exclusive) = (self.holders + 1, kind == LockKind::Exclusive);
        Some(client)
    }
}

struct Server {
    window: Arc<Window>,
    lock: Lock,
    /// Origins that have yet to hear that a write of theirs was refused.
    refused: FxHashSet<usize>,
}

pub(super) async fn serve(window: Arc<Window>) -> Result<()> {
    let pattern = Envelope { context: window.context(Lane::Request), source: ANY_SOURCE, tag: ANY_TAG };
    let mut server = Server { window, lock: Lock::default(), refused: FxHashSet::default() };
    loop {
        let (envelope, bytes) = p2p::receive_vec(ferrule_pml::ANYONE, pattern).await?;
        let client = Client { rank: envelope.source as usize, tag: envelope.tag };
        match Request::decode(&bytes)? {
            Request::Job(order) => server.carry_out(client, order).await?,
            Request::Ask(Ask::Stop) => return server.answer(client).await,
            Request::Ask(Ask::Flush) => server.answer(client).await?,
            Request::Ask(Ask::Lock(kind)) => server.lock.waiting.push_back((client, kind)),
            Request::Ask(Ask::Unlock) => {
                server.lock.holders -= 1;
                server.answer(client).await?;
            }
            Request::Ask(Ask::Help) => {
                server.window.help(client.rank)?;
                server.answer(client).await?;
            }
        }
        while let Some(client) = server.lock.grant_next() {
            server.answer(client).await?;
        }
    }
}

impl Server {
    async fn reply(&self, client: Client, bytes: &[u8]) -> Result<()> {
        self.window.team(Lane::Reply, client.tag).send_slice(client.rank, bytes).await
    }

    async fn answer(&mut self, client: Client) -> Result<()> {
        let was_refused = self.refused.remove(&client.rank);
        self.reply(client, if was_refused { &[1] } else { &[] }).await
    }

    async fn carry_out(&mut self, client: Client, order: Order<'_>) -> Result<()> {
        let window = &*self.window;
        let (operands, is_allowed) =
            (window.team(Lane::Operand, client.tag), window.has_attached(window.rank, &order.place)?);
        let in_window = || {
            let address = window.members[window.rank].base.wrapping_add(order.place.offset);
            // SAFETY: the place lies in the window, which stays until the transfer has been confirmed.
            unsafe { Buffer::typed(address as *const u8, order.place.count, &order.place.datatype) }
        };
        if is_allowed && order.action == Action::Get {
            return window.team(Lane::Reply, client.tag).send(client.rank, in_window()).await.map(drop);
        }
        if is_allowed && order.action == Action::Put && order.operand.is_none() {
            return operands.receive(client.rank, in_window()).await.map(drop);
        }

        let operand = if order.operand.is_none() { Some(operands.receive_vec(client.rank).await?) } else { None };
        let mut result = order.fetches.then(|| vec![0; if is_allowed { order.place.len() } else { 0 }]);
        if is_allowed {
            // SAFETY: the request, the operand and the result all outlive this block.
            let job = unsafe { order.into_job(operand.as_deref(), result.as_deref_mut()) };
            window.perform(window.rank, &job, 0..job.len())?;
        } else if result.is_none() {
            self.refused.insert(client.rank);
        }
        match result {
            Some(result) => self.reply(client, &result).await,
            None => Ok(()),
        }
    }
}
