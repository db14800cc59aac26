//! The target's side of the message path. A task takes requests as they come, and each origin with unfinished ones has a
//! task that carries them out in order. So a slow origin holds up only itself. Such a task waits only for transfers whose
//! other end has been started, so two servers cannot deadlock.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use ferrule_pml::{ANYONE, Envelope, Message, Topic};
use rustc_hash::{FxHashMap, FxHashSet};

use super::job::Action;
use super::passive::LockKind;
use super::wire::{Ask, Order, Request};
use super::{MessageKind, Window, hold};
use crate::channel::ChannelId;
use crate::p2p::{self, Transfer};
use crate::{ANY_SOURCE, ANY_TAG, Buffer, Result, wait};

/// The tag of the request that ends the server. No other has it.
pub(super) const STOP_TAG: i32 = i32::MAX;

/// Who sent a request, and its tag.
#[derive(Clone, Copy)]
struct Client {
    rank: usize,
    tag: i32,
}

impl Client {
    fn of(message: &Message) -> Self {
        let (envelope, _) = message.summary();
        Self { rank: envelope.source as usize, tag: envelope.tag }
    }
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

#[derive(Default)]
struct State {
    lock: Lock,
    /// Origins that have yet to hear that a write of theirs was refused.
    refused: FxHashSet<usize>,
    /// The origins that have a task, with the requests that it has yet to start.
    backlogs: FxHashMap<usize, VecDeque<Message>>,
    is_stopping: bool,
}

struct Server {
    window: Arc<Window>,
    /// It is also held during an access to the window, which makes accumulates atomic. It is taken outside the engine.
    state: Mutex<State>,
}

impl Window {
    /// The progress thread may run the server, since no origin can do without it.
    pub(super) fn start_server(self: &Arc<Self>) {
        let server = Arc::new(Server { window: Arc::clone(self), state: Mutex::default() });
        wait::start_unwatched_service(ChannelId::MAIN, server.take_requests());
    }
}

impl Server {
    async fn take_requests(self: Arc<Self>) -> Result<()> {
        let pattern = Envelope { context: self.window.context(MessageKind::Request), source: ANY_SOURCE, tag: ANY_TAG };
        loop {
            let message = Transfer::probe(ANYONE, pattern).await?;
            let client = Client::of(&message);
            if client.tag == STOP_TAG {
                return self.stop(message).await;
            }
            match hold(&self.state).backlogs.entry(client.rank) {
                Entry::Occupied(backlog) => {
                    backlog.into_mut().push_back(message);
                    continue;
                }
                Entry::Vacant(place) => _ = place.insert(VecDeque::new()),
            }
            wait::start_unwatched_service(ChannelId::MAIN, Arc::clone(&self).serve_origin(message));
        }
    }

    /// Announced when the last origin's task ends, once the server is stopping.
    fn idleness(&self) -> Topic {
        Topic::Event(self.window.context, 0)
    }

    /// A transfer may be reading the window after its origin has all the data, and the program is about to get that memory back.
    async fn stop(&self, message: Message) -> Result<()> {
        let client = Client::of(&message);
        p2p::receive_probed_vec(message).await?;
        let is_busy = {
            let mut state = hold(&self.state);
            state.is_stopping = true;
            !state.backlogs.is_empty()
        };
        if is_busy {
            // Its holder may be entering the engine, but then has not announced anything yet.
            let is_idle = |_: &mut _| self.state.try_lock().is_ok_and(|state| state.backlogs.is_empty()).then_some(());
            wait::when(ChannelId::MAIN, self.idleness(), is_idle).await;
        }
        self.answer(client, &mut hold(&self.state));
        Ok(())
    }

    async fn serve_origin(self: Arc<Self>, first: Message) -> Result<()> {
        let (origin, mut next, mut outcome) = (Client::of(&first).rank, Some(first), Ok(()));
        while let Some(message) = next {
            outcome = outcome.and(self.serve_request(message).await);
            let mut state = hold(&self.state);
            next = state.backlogs.get_mut(&origin).and_then(VecDeque::pop_front).filter(|_| outcome.is_ok());
            if next.is_none() {
                state.backlogs.remove(&origin);
            }
        }
        if hold(&self.state).is_stopping {
            ChannelId::MAIN.with(|main| main.pml().announce(self.idleness()));
        }
        outcome
    }

    async fn serve_request(&self, message: Message) -> Result<()> {
        let (client, bytes) = (Client::of(&message), p2p::receive_probed_vec(message).await?);
        let ask = match Request::decode(&bytes)? {
            Request::Job(order) => return self.carry_out(client, order).await,
            Request::Ask(ask) => ask,
        };
        let state = &mut *hold(&self.state);
        match ask {
            Ask::Flush | Ask::Stop => {}
            Ask::Lock(kind) => state.lock.waiting.push_back((client, kind)),
            Ask::Unlock => state.lock.holders -= 1,
        }
        if !matches!(ask, Ask::Lock(_)) {
            self.answer(client, state);
        }
        while let Some(client) = state.lock.grant_next() {
            self.answer(client, state);
        }
        Ok(())
    }

    /// Does not wait, since the client may be another origin than the one that is being served.
    fn answer(&self, client: Client, state: &mut State) {
        let refusal: &'static [u8] = if state.refused.remove(&client.rank) { &[1] } else { &[] };
        // SAFETY: the bytes are static, and only read.
        let buffer = unsafe { Buffer::contiguous(refusal.as_ptr(), refusal.len()) };
        self.window.team(MessageKind::Reply, client.tag).send(client.rank, buffer).detach();
    }

    async fn carry_out(&self, client: Client, order: Order<'_>) -> Result<()> {
        let window = &*self.window;
        let (operands, replies) =
            (window.team(MessageKind::Operand, client.tag), window.team(MessageKind::Reply, client.tag));
        let is_allowed = window.attached_region(window.rank, &order.place)?.is_some();
        let in_window = || {
            let address = window.members[window.rank].base.wrapping_add(order.place.offset);
            // SAFETY: the place lies in the window, which stays until the transfer has been confirmed.
            unsafe { Buffer::typed(address as *const u8, order.place.count, &order.place.datatype) }
        };
        if is_allowed && order.action == Action::Get {
            return replies.send(client.rank, in_window()).await.map(drop);
        }
        if is_allowed && order.action == Action::Put && order.operand.is_none() {
            return operands.receive(client.rank, in_window()).await.map(drop);
        }

        let operand = if order.operand.is_none() { Some(operands.receive_vec(client.rank).await?) } else { None };
        let mut result = order.fetches.then(|| vec![0; if is_allowed { order.place.len() } else { 0 }]);
        {
            let mut state = hold(&self.state);
            if is_allowed {
                // SAFETY: the request, the operand and the result all outlive this block.
                let job = unsafe { order.into_job(operand.as_deref(), result.as_deref_mut()) };
                window.perform(window.rank, &job);
            } else if result.is_none() {
                state.refused.insert(client.rank);
            }
        }
        match result {
            Some(result) => replies.send_slice(client.rank, &result).await,
            None => Ok(()),
        }
    }
}
