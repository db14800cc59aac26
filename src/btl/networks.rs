//! The networks of a process, which its channels share under one lock. Whoever polls takes the frames of every channel,
//! and leaves those of the others in their mailboxes. A channel empties its mailbox under the lock before it polls, so
//! its frames stay in order.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_queue::SegQueue;
use ferrule_protocol::diagnosis::Traffic;
use ferrule_rte::{BusinessCard, Peer, Policy, Processes, REPORT_DELAY, Runtime};
use ferrule_sys::mutex::lock;
use rustc_hash::FxHashSet;

use crate::network::{Broken, Network, NetworkSink};
use crate::sm::Waker;
use crate::traffic::Tally;
use crate::{CHANNELS, Flow, Frame, Full, Header, Limits, Payload, Sink, Transfer, Transport};

/// A network's place in the order of preference.
#[derive(Clone, Copy)]
pub(crate) struct NetworkId(u8);

enum Mail {
    Frame(Peer, Header, Vec<u8>),
    Transferred(u32),
}

pub(crate) struct Networks {
    /// What never changes about each.
    facts: Vec<(Transport, Limits)>,
    state: Mutex<State>,
    /// How many threads wait for the lock. Those that only poll give way to them.
    contenders: AtomicU32,
    dial_ended: Condvar,
    mailboxes: [SegQueue<Mail>; CHANNELS],
    waker: Waker,
}

struct State {
    list: Vec<Box<dyn Network>>,
    tally: Tally,
    dialling: FxHashSet<Peer>,
    /// Connections that the death of a peer may yet explain.
    lost: Vec<(Instant, Transport, Broken)>,
}

/// Gives one channel its own arrivals, and mails the rest.
struct Sorter<'a, S> {
    channel: u8,
    sink: &'a mut S,
    mailboxes: &'a [SegQueue<Mail>; CHANNELS],
    tally: &'a mut Tally,
    has_mailed: bool,
}

impl<S> Sorter<'_, S> {
    fn mail(&mut self, channel: u8, mail: Mail) {
        self.mailboxes[usize::from(channel)].push(mail);
        self.has_mailed = true;
    }
}

impl<S: Sink> NetworkSink for Sorter<'_, S> {
    fn deliver(&mut self, from: Peer, channel: u8, frame: Frame<'_>) -> Flow {
        self.tally.count_received(from);
        if channel == self.channel {
            return self.sink.deliver(from, frame);
        }
        self.mail(channel, Mail::Frame(from, frame.header, frame.payload.to_vec()));
        Flow::Continue
    }

    fn transferred(&mut self, Transfer { channel, token, .. }: Transfer) {
        self.tally.exposed.remove(&(channel, token));
        if channel == self.channel {
            self.sink.transferred(token)
        } else {
            self.mail(channel, Mail::Transferred(token))
        }
    }
}

impl State {
    fn get(&mut self, NetworkId(index): NetworkId) -> &mut dyn Network {
        &mut *self.list[usize::from(index)]
    }

    fn connected_to(&self, peer: Peer) -> Option<NetworkId> {
        let index = self.list.iter().position(|network| network.is_connected(peer))?;
        (!self.dialling.contains(&peer)).then_some(NetworkId(index as u8))
    }

    /// Describes a lost connection that no death explains.
    #[cold]
    fn find_fault(&mut self, runtime: &Runtime) -> Option<String> {
        self.lost.retain(|(_, _, broken)| !runtime.knows_of_end(broken.peer));
        let is_due =
            |(since, ..): &(Instant, _, _)| Policy::current() != Policy::Continue || since.elapsed() > REPORT_DELAY;
        let (_, transport, Broken { peer, cause }) = self.lost.remove(self.lost.iter().position(is_due)?);
        let peer = peer.map_or_else(|| "a peer".into(), |peer| runtime.describe(peer));
        Some(format!("lost the {} connection to {peer}: {cause}", transport.name()))
    }
}

impl Networks {
    pub(crate) fn new(list: Vec<Box<dyn Network>>, waker: Waker) -> Self {
        let facts = list.iter().map(|network| (network.transport(), network.limits())).collect();
        let (tally, dialling, lost, contenders, dial_ended, mailboxes) = Default::default();
        Self {
            facts,
            state: Mutex::new(State { list, tally, dialling, lost }),
            contenders,
            dial_ended,
            mailboxes,
            waker,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.try_lock().unwrap_or_else(|_| {
            self.contenders.fetch_add(1, Relaxed);
            let state = lock(&self.state);
            self.contenders.fetch_sub(1, Relaxed);
            state
        })
    }

    pub(crate) fn transport(&self, NetworkId(index): NetworkId) -> Transport {
        self.facts[usize::from(index)].0
    }

    pub(crate) fn limits(&self, NetworkId(index): NetworkId) -> Limits {
        self.facts[usize::from(index)].1
    }

    pub(crate) fn each(&self, mut visit: impl FnMut(&mut dyn Network)) {
        self.lock().list.iter_mut().for_each(|network| visit(&mut **network));
    }

    /// The network through which any channel has reached `peer`, or been reached by it.
    pub(crate) fn connected_to(&self, peer: Peer) -> Option<NetworkId> {
        self.lock().connected_to(peer)
    }

    /// Connects through the first network that reaches `peer`, or gives each one's reason. It waits, but not in the lock.
    pub(crate) fn dial(&self, peer: Peer, card: &BusinessCard) -> Result<NetworkId, Vec<String>> {
        let waited = self.dial_ended.wait_while(self.lock(), |state| state.dialling.contains(&peer));
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        if let Some(id) = state.connected_to(peer) {
            return Ok(id);
        }
        state.dialling.insert(peer);
        let (mut reasons, mut found) = (Vec::new(), None);
        for id in (0..self.facts.len() as u8).map(NetworkId) {
            let dial = state.get(id).begin_dial(peer, card);
            drop(state);
            let outcome = dial.and_then(|dial| dial());
            state = self.lock();
            match state.get(id).end_dial(peer, outcome) {
                Ok(()) => {
                    found = Some(id);
                    break;
                }
                Err(reason) => reasons.push(format!("{}: {reason}", self.transport(id).name())),
            }
        }
        state.dialling.remove(&peer);
        self.dial_ended.notify_all();
        found.ok_or(reasons)
    }

    pub(crate) fn try_send(
        &self,
        id: NetworkId,
        peer: Peer,
        channel: u8,
        header: Header,
        payload: &dyn Payload,
    ) -> Result<(), Full> {
        let mut state = self.lock();
        state.get(id).try_send(peer, channel, header, payload).map(|()| state.tally.count_sent(peer))
    }

    /// # Safety
    /// As for [`Network::expose`].
    pub(crate) unsafe fn expose(&self, id: NetworkId, transfer: Transfer) -> Option<u32> {
        let mut state = self.lock();
        // SAFETY: passed on from the caller.
        let key = unsafe { state.get(id).expose(transfer) }?;
        state.tally.exposed.insert((transfer.channel, transfer.token));
        Some(key)
    }

    /// # Safety
    /// As for [`Network::put`].
    pub(crate) unsafe fn put(&self, id: NetworkId, transfer: Transfer, key: u32, runtime: &Runtime) {
        let may_widen = self.lock().get(id).may_widen(transfer.peer);
        let card = if may_widen { runtime.business_card_if_prompt(transfer.peer).transpose() } else { None };
        let mut state = self.lock();
        let network = state.get(id);
        if let Some(card) = card.filter(|_| network.may_widen(transfer.peer)) {
            network.widen(transfer.peer, card.ok().as_ref());
        }
        // SAFETY: passed on from the caller.
        unsafe { network.put(transfer, key) }
    }

    /// Hands a channel's arrivals to `sink`, and says whether anything came. If another thread has the networks, this
    /// passes them over, unless it `must_look`, as before a sleep. An error means that frames may be lost.
    pub(crate) fn poll(
        &self,
        channel: u8,
        must_look: bool,
        runtime: &Runtime,
        sink: &mut impl Sink,
    ) -> Result<bool, String> {
        let (mailbox, mut any) = (&self.mailboxes[usize::from(channel)], false);
        let state = match must_look {
            true => Some(self.lock()),
            false if self.contenders.load(Relaxed) > 0 || !mailbox.is_empty() => None,
            false => self.state.try_lock().ok(),
        };
        // Without the lock, more may come while these are read.
        for mail in std::iter::from_fn(|| mailbox.pop()).take(mailbox.len()) {
            match mail {
                Mail::Frame(from, header, payload) => _ = sink.deliver(from, Frame { header, payload: &payload }),
                Mail::Transferred(token) => sink.transferred(token),
            }
            any = true;
        }
        let Some(mut guard) = state else { return Ok(any) };
        let State { list, tally, lost, .. } = &mut *guard;
        let mut sorter = Sorter { channel, sink, mailboxes: &self.mailboxes, tally, has_mailed: false };
        for network in list {
            any |= network.poll(&runtime.processes, &mut sorter).unwrap_or_else(|broken| {
                if lost.iter().all(|(_, _, earlier)| earlier.peer != broken.peer) {
                    lost.push((Instant::now(), network.transport(), broken));
                }
                true
            });
        }
        if sorter.has_mailed {
            self.waker.wake();
        }
        if lost.is_empty() { Ok(any) } else { guard.find_fault(runtime).map_or(Ok(any), Err) }
    }

    /// Whether the frames that were sent would still arrive if this process exited now.
    pub(crate) fn is_drained(&self) -> bool {
        self.lock().list.iter().all(|network| network.is_drained())
    }

    /// Whether there is a transfer to receive, or a lost connection to account for.
    pub(crate) fn expects_more(&self) -> bool {
        let state = self.lock();
        !state.tally.exposed.is_empty() || !state.lost.is_empty()
    }

    pub(crate) fn traffic(&self, processes: &Processes) -> Vec<Traffic> {
        self.lock().tally.list(processes)
    }

    /// Whether polling may still bring frames from a process that has been dead for so long.
    pub(crate) fn may_hear_from(&self, peer: Peer, processes: &Processes, dead_for: Duration) -> bool {
        let name = processes.name(peer);
        self.lock().list.iter().any(|network| network.may_hear_from(peer, name, dead_for))
    }
}
