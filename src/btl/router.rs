//! Starts the transports, publishes their addresses, and passes each frame to the one that reaches its peer.

use ferrule_rte::{Card, Peer, Runtime};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use crate::loopback::Loopback;
use crate::sm::{SharedMemory, Sleep};
use crate::{Btl, Error, Frame, Full, Header, Payload, Result, Sink};

tunable!(
    TRANSPORTS,
    "btl",
    Kind::Text { default: "self,sm", check: |list| selection(list).map(drop) },
    "The transports to use, separated by commas, or after `^` those to leave out. `self` is always used."
);

/// Changes whenever two builds could not understand each other's frames or shared memory.
const WIRE_VERSION: &str = "1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Loopback,
    SharedMemory,
}

impl Transport {
    pub const ALL: [Transport; 2] = [Transport::Loopback, Transport::SharedMemory];

    pub fn name(self) -> &'static str {
        match self {
            Transport::Loopback => "self",
            Transport::SharedMemory => "sm",
        }
    }

    fn named(name: &str) -> Option<Self> {
        // Open MPI 4's name for shared memory is common in scripts.
        let name = if name == "vader" { "sm" } else { name };
        Self::ALL.into_iter().find(|transport| transport.name() == name)
    }
}

/// Reads the `btl` tunable. Leaving out a transport that we do not have is harmless; asking for one is not.
fn selection(list: &str) -> std::result::Result<Vec<Transport>, String> {
    let names = list.trim_start_matches('^').split(',').map(str::trim);
    if list.starts_with('^') {
        let excluded: Vec<_> = names.filter_map(Transport::named).collect();
        return Ok(Transport::ALL.into_iter().filter(|transport| !excluded.contains(transport)).collect());
    }
    let known = Transport::ALL.map(Transport::name).join(", ");
    names
        .map(|name| Transport::named(name).ok_or(format!("\"{name}\" is not a transport; there are {known}")))
        .collect()
}

pub struct Router {
    pub runtime: Runtime,
    me: Peer,
    loopback: Loopback,
    sm: SharedMemory,
    enabled: Vec<Transport>,
    crowded: bool,
}

impl Router {
    /// Collective over the job.
    pub fn start(mut runtime: Runtime) -> Result<Self> {
        let crowded = runtime.job.local_size as usize > runtime.cores();
        let enabled = selection(&TRANSPORTS.text()).map_err(Error)?;
        // Every process has a segment, since that is also where it sleeps.
        let sm = SharedMemory::new(&runtime, crowded).map_err(|cause| Error(format!("no shared memory: {cause}")))?;
        let mut card = Card::default();
        card.add("wire", WIRE_VERSION);
        sm.describe(&mut card);
        runtime.exchange_cards(card).map_err(|error| Error(error.0))?;
        let me = runtime.me();
        Ok(Self { runtime, me, loopback: Loopback::new(me), sm, enabled, crowded })
    }

    /// Whether this host has more ranks than cores.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    pub fn transport(&self, peer: Peer) -> Transport {
        if peer == self.me { Transport::Loopback } else { Transport::SharedMemory }
    }

    /// Whether `peer` runs on this host and may be reached through shared memory.
    pub fn shares_memory(&mut self, peer: Peer) -> Result<bool> {
        let card = self.runtime.card(peer).map_err(|error| Error(error.0))?;
        Ok(peer == self.me || self.enabled.contains(&Transport::SharedMemory) && self.sm.locate(card).is_some())
    }

    /// Must succeed once before frames can be sent to `peer`.
    pub fn connect(&mut self, peer: Peer) -> Result<()> {
        if peer == self.me || self.sm.is_connected(peer) {
            return Ok(());
        }
        self.connect_sm(peer).map_err(|cause| Error(format!("cannot reach {}: {cause}", self.runtime.describe(peer))))
    }

    fn connect_sm(&mut self, peer: Peer) -> std::result::Result<(), String> {
        if !self.enabled.contains(&Transport::SharedMemory) {
            return Err(format!("the tunable btl is \"{}\", which leaves no transport to it", TRANSPORTS.text()));
        }
        let locator = match self.sm.known_locator(peer) {
            Some(locator) => locator,
            None => {
                let card = self.runtime.card(peer).map_err(|error| error.0)?;
                if card.get("wire") != Some(WIRE_VERSION) {
                    return Err("it runs another version of Ferrule".into());
                }
                self.sm.locate(card).ok_or("it runs on another host, and there is no network transport")?
            }
        };
        log::debug!("connecting to {} through shared memory", self.runtime.describe(peer));
        self.sm.connect(peer, locator).map_err(|error| error.to_string())
    }

    /// The longest payload that the connected `peer` takes.
    pub fn max_payload(&self, peer: Peer) -> usize {
        if peer == self.me { self.loopback.max_payload(peer) } else { self.sm.max_payload(peer) }
    }

    /// Sends a frame to a connected peer, copying it out before it returns.
    #[inline(always)]
    pub fn try_send(&mut self, peer: Peer, header: Header, payload: impl Payload) -> std::result::Result<(), Full> {
        let Header { kind, words: [first, second] } = header;
        self.sm.try_send(peer, header, payload).or_else(|Full| self.send_to_self(peer, kind, first, second, payload))
    }

    /// The header comes in pieces so that it stays in the caller's registers. Copying it from the stack would stall
    /// until every earlier store, which may be waiting for a peer's cache, had completed.
    #[cold]
    #[inline(never)]
    fn send_to_self(
        &mut self,
        peer: Peer,
        kind: u8,
        first: u64,
        second: u64,
        payload: impl Payload,
    ) -> std::result::Result<(), Full> {
        if peer != self.me {
            return Err(Full);
        }
        self.loopback.try_send(peer, Header { kind, words: [first, second] }, payload)
    }

    /// Whether frames from this process to itself await a poll. They wake no one.
    pub fn has_own_frames(&self) -> bool {
        !self.loopback.is_empty()
    }

    /// Hands arrived frames to `sink`, and says whether there were any.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let processes = &mut self.runtime.processes;
        (!self.loopback.is_empty() && self.loopback.poll(processes, sink)) | self.sm.poll(processes, sink)
    }

    /// Shows the next frame from `peer` to `take`, spinning up to `spins` times for one to come. The frame is consumed
    /// only if `take` returns something. A transport that cannot do this cheaply shows nothing.
    #[inline(always)]
    pub fn take_next<R>(&mut self, peer: Peer, spins: u32, take: impl FnOnce(Frame<'_>) -> Option<R>) -> Option<R> {
        self.sm.take_next(peer, spins, take)
    }

    /// Copies from the memory of a connected peer without its help, if that is possible.
    ///
    /// # Safety
    /// `to` must be writable for `len` bytes, and the peer must have offered that many at `address`.
    pub unsafe fn pull(&mut self, peer: Peer, address: u64, to: *mut u8, len: usize) -> bool {
        // SAFETY: passed on from the caller.
        unsafe {
            if peer == self.me {
                self.loopback.pull(peer, address, to, len)
            } else {
                self.sm.pull(peer, address, to, len)
            }
        }
    }

    /// Asks to be woken by any frame, by room toward the `blocked` peers, and by [`Router::wake`]. What happened before
    /// this call wakes no one, so look for work once more before sleeping.
    pub fn prepare_sleep(&mut self, blocked: impl Iterator<Item = Peer>) -> Sleep {
        self.sm.prepare_sleep(blocked)
    }

    /// Says that no thread sleeps or is about to, so that peers need not wake one.
    pub fn cancel_sleep(&mut self) {
        self.sm.cancel_sleep();
    }

    /// Wakes the sleeping threads of this process or of a connected peer on this host, after a store to shared memory
    /// that they may be waiting for.
    pub fn wake(&mut self, peer: Peer) {
        self.sm.wake((peer != self.me).then_some(peer));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_includes_or_excludes_transports() {
        assert_eq!(selection("self, vader"), Ok(Transport::ALL.to_vec()));
        assert_eq!(selection("^sm,openib"), Ok(vec![Transport::Loopback]));
        assert!(selection("self,smm").unwrap_err().starts_with("\"smm\" is not a transport"));
    }
}
