//! The `tcp` transport. Connections are made on first use. Each side sends on the first connection that it has to the
//! other, and reads all of them, so two peers that call each other at once need not agree on which to keep. The one with
//! the higher name then moves to the other's connection, since acknowledgements that cannot ride on replies are costly.

mod addresses;
mod burst;
mod connections;
mod handshake;
mod helper;
mod put;
mod stream;
mod stripes;
#[cfg(all(test, not(loom)))]
mod tests;
mod wire;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use ferrule_rte::{BusinessCard, Peer, Policy, ProcessName, Processes};
use ferrule_sys::tunable::Kind;
use ferrule_sys::{fork, host, tunable};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use self::addresses::{Contact, Local};
use self::burst::Burst;
use self::connections::Connections;
use self::handshake::Purpose;
use self::helper::{Admitted, Shared};
use self::put::Puts;
use self::stream::{Head, MAX_PAYLOAD};
use self::stripes::Stripe;
use self::wire::{Wire, Written};
use crate::network::{Broken, Dial, Dialled, Network, NetworkSink};
use crate::sm::Waker;
use crate::{Full, Header, Limits, Payload, Transfer, Transport, entry};

tunable!(
    EAGER_LIMIT,
    "btl_tcp_eager_limit",
    Kind::Bytes { default: 128 << 10, min: 0, max: 1 << 30 },
    "The longest message sent over TCP without waiting for its receive."
);
tunable!(
    SILENCE_TIMEOUT,
    "btl_tcp_silence_timeout",
    Kind::Number { default: 60, min: 4, max: 1 << 16 },
    "How many seconds the host of an idle connection may go without answering before the job is ended."
);

/// A shorter rendezvous gains nothing from being read straight into its buffer.
const SHORTEST_PUT: usize = 32 << 10;

/// The ways to one peer.
#[derive(Default)]
struct Route {
    frames: Option<Arc<Wire>>,
    /// The peer's own connection, which our next frame moves to.
    successor: Option<Arc<Wire>>,
    is_dialling: bool,
    /// A connection that the peer has made while we were dialling.
    caller: Option<(ProcessName, Arc<Wire>)>,
    /// `None` until they have been dialled.
    stripes: Option<Vec<Stripe>>,
    /// The peer has gone, and its connection has been closed. Frames for it are dropped.
    has_ended: bool,
}

pub(crate) struct Tcp {
    me: ProcessName,
    contact: Contact,
    locals: Vec<Local>,
    connections: Connections,
    /// Indexed by peer.
    routes: Vec<Route>,
    puts: Puts,
    burst: Burst,
    shared: Arc<Shared>,
    /// Where a payload that is not one run is packed.
    packed: Vec<u8>,
    /// Whether a killed rank ends the job. If not, each frame goes at once, and no buffer is left in our hands.
    dies_with_peers: bool,
    bytes_sent: u64,
}

impl Tcp {
    /// A job that has only one host listens only on loopback.
    pub(crate) fn start(me: ProcessName, has_other_hosts: bool, waker: Waker) -> io::Result<Self> {
        let locals = Some(addresses::offered()?).filter(|_| has_other_hosts).unwrap_or_default();
        let addresses: Vec<_> = locals.iter().map(|local| (local.subnet.addr(), local.bandwidth)).collect();
        let listener = listen(match addresses.iter().any(|(address, _)| address.is_ipv6()) {
            true => Ipv6Addr::UNSPECIFIED.into(),
            false if has_other_hosts => Ipv4Addr::UNSPECIFIED.into(),
            false => Ipv4Addr::LOCALHOST.into(),
        })?;
        let (key, port) = (handshake::random_key()?, listener.local_addr()?.port());
        let (connections, dies_with_peers) = (Connections::new()?, Policy::current() == Policy::Abort);
        Ok(Self {
            me,
            contact: Contact { key, port, addresses },
            locals,
            shared: Shared::open(listener, key, &connections, waker)?,
            connections,
            routes: Vec::new(),
            puts: Puts::default(),
            burst: Burst::new(dies_with_peers),
            packed: Vec::new(),
            dies_with_peers,
            bytes_sent: 0,
        })
    }

    fn adopt(&mut self, peer: Peer, socket: TcpStream) -> io::Result<Arc<Wire>> {
        let quarter = Duration::from_secs(SILENCE_TIMEOUT.get() / 4);
        SockRef::from(&socket)
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(quarter).with_interval(quarter).with_retries(3))?;
        socket.set_nodelay(true)?;
        fork::close_in_children(socket.as_fd());
        let wire = Arc::new(Wire::new(socket));
        self.connections.add(peer, Arc::clone(&wire)).map(|()| wire)
    }

    fn admit(&mut self, admitted: Admitted, socket: TcpStream, processes: &Processes) -> Result<(), Broken> {
        let peer = match admitted {
            Admitted::Caller(name, _) => processes.intern(name),
            Admitted::Stripe(peer, _) => peer,
        };
        let wire = self.adopt(peer, socket).map_err(|error| Broken { peer: Some(peer), cause: error.to_string() })?;
        let route = entry(&mut self.routes, peer.index());
        match admitted {
            Admitted::Caller(name, Purpose::Frames) if route.is_dialling => route.caller = Some((name, wire)),
            Admitted::Caller(_, Purpose::Frames) if route.frames.is_none() => route.frames = Some(wire),
            Admitted::Caller(name, Purpose::Frames) if name < self.me => route.successor = Some(wire),
            Admitted::Caller(..) => {}
            Admitted::Stripe(_, bandwidth) => route.stripes.get_or_insert_default().push(Stripe::new(wire, bandwidth)),
        }
        Ok(())
    }
}

fn is_on_this_host(card: &BusinessCard) -> bool {
    card.host() == Some(host::identity())
}

fn listen(address: IpAddr) -> io::Result<TcpListener> {
    let address = SocketAddr::new(address, 0);
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket
        .bind(&address.into())
        .map_err(|error| io::Error::other(format!("cannot listen on {}: {error}", address.ip())))?;
    socket.listen(i32::MAX)?;
    fork::close_in_children(socket.as_fd());
    Ok(socket.into())
}

impl Network for Tcp {
    fn transport(&self) -> Transport {
        Transport::Tcp
    }

    fn limits(&self) -> Limits {
        Limits { eager: EAGER_LIMIT.get() as usize, smallest_piece: MAX_PAYLOAD, largest_piece: MAX_PAYLOAD }
    }

    fn describe(&self, card: &mut BusinessCard) {
        card.add("tcp", &self.contact.encode());
    }

    fn is_connected(&self, peer: Peer) -> bool {
        self.routes.get(peer.index()).is_some_and(|route| route.frames.is_some() || route.has_ended)
    }

    fn begin_dial(&mut self, peer: Peer, card: &BusinessCard) -> Result<Dial, String> {
        let contact = card.get("tcp").and_then(Contact::decode).ok_or("it does not offer TCP")?;
        let remote: Vec<_> =
            contact.addresses.iter().map(|&(address, _)| SocketAddr::new(address, contact.port)).collect();
        let loopback = [SocketAddr::new(Ipv4Addr::LOCALHOST.into(), contact.port)];
        let (me, is_near) = (self.me, is_on_this_host(card));
        let dial = move |to: &[_]| {
            handshake::dial(me, Purpose::Frames, to, &contact.key, handshake::connect_timeout()).map(Some)
        };
        let route = entry(&mut self.routes, peer.index());
        route.is_dialling = route.frames.is_none();
        // Containers on one host may have names of their own and share its loopback, or the reverse.
        Ok(Box::new(move || match (is_near, remote.is_empty()) {
            (true, true) => dial(&loopback),
            (true, false) => dial(&loopback).or_else(|_| dial(&remote)),
            (false, true) => dial(&loopback).map_err(|_| "it runs on another host, and offers no address there".into()),
            (false, false) => dial(&remote),
        }))
    }

    fn end_dial(&mut self, peer: Peer, outcome: Dialled) -> Result<(), String> {
        let adopt = |socket| self.adopt(peer, socket).map_err(|error| error.to_string());
        let own = outcome.and_then(|socket| socket.map(adopt).transpose());
        let route = entry(&mut self.routes, peer.index());
        let theirs = route.caller.take();
        route.is_dialling = false;
        match (own, theirs) {
            (Ok(own), theirs) if route.frames.is_none() => {
                (route.frames, route.successor) =
                    (own, theirs.filter(|(name, _)| *name < self.me).map(|(_, wire)| wire));
            }
            (Err(_), Some((_, wire))) => route.frames = Some(wire),
            (Err(cause), None) if route.frames.is_none() => return Err(cause),
            _ => {}
        }
        Ok(())
    }

    fn try_send(&mut self, peer: Peer, channel: u8, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        let Some(Route { frames: Some(wire), successor, .. }) = self.routes.get_mut(peer.index()) else {
            return if self.is_connected(peer) { Ok(()) } else { Err(Full) };
        };
        let mut hold = self.burst.admits(peer, &self.shared);
        if let Some(successor) = successor.take_if(|_| !self.puts.uses(wire)) {
            wire.mark(Head::MOVED);
            if !wire.flush() {
                self.shared.finish(wire);
            }
            successor.mark(Head::RESUMED);
            (*wire, hold) = (successor, false);
        }
        match wire.send(Head::frame(channel, header, payload.size()), payload, hold, &mut self.packed) {
            Written::Whole => {}
            Written::Held(is_first) => self.burst.hold(wire, is_first, &self.shared),
            Written::Begun => self.shared.finish(wire),
            Written::Refused => return Err(Full),
        }
        self.burst.note_sent();
        self.bytes_sent += payload.size() as u64;
        Ok(())
    }

    unsafe fn expose(&mut self, transfer: Transfer) -> Option<u32> {
        (self.dies_with_peers && transfer.len >= SHORTEST_PUT).then(|| self.connections.landings.expose(transfer))
    }

    fn may_widen(&self, peer: Peer) -> bool {
        self.locals.len() > 1 && self.routes[peer.index()].stripes.is_none()
    }

    fn widen(&mut self, peer: Peer, card: Option<&BusinessCard>) {
        self.routes[peer.index()].stripes = Some(Vec::new());
        let contact = card.filter(|card| !is_on_this_host(card)).and_then(|card| card.get("tcp"));
        if let Some(contact) = contact.and_then(Contact::decode) {
            stripes::dial(self.me, peer, &self.locals, &contact, &self.shared);
        }
    }

    unsafe fn put(&mut self, transfer: Transfer, key: u32) {
        let Route { frames, stripes, .. } = &mut self.routes[transfer.peer.index()];
        // A receiver that has gone with its buffer exposed has died, which ends the job.
        let Some(frames) = frames else { return };
        let shares = stripes::share(stripes.as_deref_mut().unwrap_or_default(), frames, transfer.len);
        // SAFETY: passed on from the caller.
        unsafe { self.puts.start(transfer, key, shares) };
        self.bytes_sent += transfer.len as u64;
    }

    fn poll(&mut self, processes: &Processes, sink: &mut dyn NetworkSink) -> Result<bool, Broken> {
        self.burst.end(&self.shared);
        while let Some((admitted, socket)) = self.shared.admitted.pop() {
            self.admit(admitted, socket, processes)?;
        }
        for (peer, wire) in self.connections.ended.drain(..) {
            let route = &mut self.routes[peer.index()];
            route.caller.take_if(|(_, caller)| Arc::ptr_eq(caller, &wire));
            if route.frames.take_if(|frames| Arc::ptr_eq(frames, &wire)).is_some() {
                (route.successor, route.has_ended) = (None, true);
            }
        }
        Ok(self.puts.advance(sink) | self.connections.poll(sink)?)
    }

    fn is_drained(&self) -> bool {
        self.puts.wires().next().is_none() && self.connections.wires().all(|wire| wire.is_flushed())
    }

    fn may_hear_from(&self, peer: Peer, name: ProcessName, dead_for: Duration) -> bool {
        /// The end of a stream never comes if a child of the dead process has kept the socket.
        const DRAIN_TIME: Duration = Duration::from_secs(2);
        // A caller goes from each of these places to the next, so it is looked for in this order.
        dead_for < DRAIN_TIME
            && (self.shared.is_in_handshake(name)
                || !self.shared.admitted.is_empty()
                || self.connections.reach(peer)
                || self.routes.get(peer.index()).is_some_and(|route| route.is_dialling))
    }

    fn report(&self) -> Vec<String> {
        let stripes = self.routes.iter().flat_map(|route| route.stripes.iter().flatten());
        [format!("sent {} bytes", self.bytes_sent)].into_iter().chain(stripes::report(stripes, &self.locals)).collect()
    }

    fn prepare_sleep(&mut self) {
        self.puts.wires().for_each(|wire| self.shared.finish(wire));
        self.connections.prepare_sleep();
        self.shared.wake_on(&self.connections);
    }

    fn cancel_sleep(&mut self) {
        self.connections.cancel_sleep();
    }
}
