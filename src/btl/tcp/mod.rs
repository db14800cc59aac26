//! The `tcp` transport. Connections are made on first use. Each side sends on the first connection that it has to the
//! other, and reads all of them, so two peers that call each other at once need not agree on which to keep.

mod addresses;
mod attendant;
mod greeting;
mod stream;
#[cfg(all(test, not(loom)))]
mod tests;

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use ferrule_rte::{Card, Peer, ProcessName, Processes};
use ferrule_sys::tunable::Kind;
use ferrule_sys::{host, tunable};
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use slab::Slab;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use self::addresses::Contact;
use self::attendant::Desk;
use self::stream::{MAX_PAYLOAD, Reader, Wire, Written};
use crate::network::{Broken, Network};
use crate::sm::Waker;
use crate::{Full, Header, Limits, Payload, Sink, Transport, entry};

tunable!(
    EAGER_LIMIT,
    "btl_tcp_eager_limit",
    Kind::Bytes { default: 128 << 10, min: 0, max: 1 << 30 },
    "The longest message sent over TCP without waiting for its receive."
);
tunable!(
    CONNECT_TIMEOUT,
    "btl_tcp_connect_timeout",
    Kind::Number { default: 60, min: 1, max: 1 << 20 },
    "How many seconds a rank waits for any of a peer's addresses to answer."
);
tunable!(
    SILENCE_TIMEOUT,
    "btl_tcp_silence_timeout",
    Kind::Number { default: 60, min: 4, max: 1 << 16 },
    "How many seconds the host of an idle connection may go without answering before the job is ended."
);

/// With so few connections, reading each is cheaper than first asking which to read.
const FEW: usize = 2;

struct Connection {
    peer: Peer,
    wire: Arc<Wire>,
    reader: Reader,
}

pub(crate) struct Tcp {
    me: ProcessName,
    contact: Contact,
    connections: Slab<Connection>,
    /// Indexed by peer.
    outbound: Vec<Option<Arc<Wire>>>,
    arrivals: OwnedFd,
    ready: Vec<usize>,
    desk: Arc<Desk>,
    /// Where a payload that is not one run is packed.
    packed: Vec<u8>,
    bytes_sent: u64,
}

impl Tcp {
    /// A job that has only one host listens only on loopback.
    pub(crate) fn start(me: ProcessName, has_other_hosts: bool, waker: Waker) -> io::Result<Self> {
        let addresses = Some(addresses::offered()?).filter(|_| has_other_hosts).unwrap_or_default();
        let listener = listen(match addresses.iter().any(IpAddr::is_ipv6) {
            true => Ipv6Addr::UNSPECIFIED.into(),
            false if has_other_hosts => Ipv4Addr::UNSPECIFIED.into(),
            false => Ipv4Addr::LOCALHOST.into(),
        })?;
        let (key, port) = (greeting::random_key()?, listener.local_addr()?.port());
        let arrivals = epoll::create(CreateFlags::CLOEXEC)?;
        Ok(Self {
            me,
            contact: Contact { host: host::identity(), key, port, addresses },
            connections: Slab::new(),
            outbound: Vec::new(),
            desk: Desk::open(listener, key, &arrivals, waker)?,
            arrivals,
            ready: Vec::new(),
            packed: Vec::new(),
            bytes_sent: 0,
        })
    }

    fn adopt(&mut self, peer: Peer, socket: TcpStream) -> io::Result<()> {
        let quarter = Duration::from_secs(SILENCE_TIMEOUT.get() / 4);
        SockRef::from(&socket)
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(quarter).with_interval(quarter).with_retries(3))?;
        socket.set_nodelay(true)?;
        epoll::add(&self.arrivals, &socket, EventData::new_u64(self.connections.vacant_key() as u64), EventFlags::IN)?;
        let wire = Arc::new(Wire::new(socket));
        entry(&mut self.outbound, peer.index()).get_or_insert_with(|| Arc::clone(&wire));
        self.connections.insert(Connection { peer, wire, reader: Reader::new() });
        Ok(())
    }

    /// Says whether anything came.
    fn read(&mut self, key: usize, sink: &mut dyn Sink) -> Result<bool, Broken> {
        let Connection { peer, wire, reader } = &mut self.connections[key];
        let ending = match reader.read(&wire.socket, |frame| _ = sink.deliver(*peer, frame)) {
            Ok(1..) => return Ok(true),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return Ok(false),
            Ok(0) => Ok(true),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => Ok(true),
            Err(error) => Err(Broken { peer: Some(*peer), cause: error.to_string() }),
        };
        epoll::delete(&self.arrivals, &self.connections.remove(key).wire.socket)
            .expect("a connection is being watched");
        ending
    }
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
    Ok(socket.into())
}

impl Network for Tcp {
    fn transport(&self) -> Transport {
        Transport::Tcp
    }

    fn limits(&self) -> Limits {
        Limits { eager: EAGER_LIMIT.get() as usize, smallest_piece: MAX_PAYLOAD, largest_piece: MAX_PAYLOAD }
    }

    fn describe(&self, card: &mut Card) {
        card.add("tcp", &self.contact.encode());
    }

    fn is_connected(&self, peer: Peer) -> bool {
        self.outbound.get(peer.index()).is_some_and(Option::is_some)
    }

    fn connect(&mut self, peer: Peer, card: &Card) -> Result<(), String> {
        let contact = card.get("tcp").and_then(Contact::decode).ok_or("it does not offer TCP")?;
        let addresses =
            if contact.host == self.contact.host { vec![Ipv4Addr::LOCALHOST.into()] } else { contact.addresses };
        let addresses: Vec<_> = addresses.into_iter().map(|address| SocketAddr::new(address, contact.port)).collect();
        if addresses.is_empty() {
            return Err("it runs on another host, and offers no address there".into());
        }
        let socket = greeting::dial(self.me, &addresses, &contact.key, Duration::from_secs(CONNECT_TIMEOUT.get()))?;
        self.adopt(peer, socket).map_err(|error| error.to_string())
    }

    fn try_send(&mut self, peer: Peer, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        let wire = self.outbound.get(peer.index()).and_then(Option::as_ref).ok_or(Full)?;
        let packed = &mut self.packed;
        match wire.send(header, move || payload.in_one_run(packed)) {
            Written::Whole => {}
            Written::Begun => self.desk.finish(Arc::clone(wire)),
            Written::Refused => return Err(Full),
        }
        self.bytes_sent += payload.size() as u64;
        Ok(())
    }

    fn poll(&mut self, processes: &mut Processes, sink: &mut dyn Sink) -> Result<bool, Broken> {
        while let Some((name, socket)) = self.desk.admitted.pop() {
            let peer = processes.intern(name);
            self.adopt(peer, socket).map_err(|error| Broken { peer: Some(peer), cause: error.to_string() })?;
        }
        if self.connections.len() <= FEW {
            self.ready.extend(self.connections.iter().map(|(key, _)| key));
        } else {
            // After a signal there are no events, which is a poll that found nothing.
            let mut events = [const { MaybeUninit::uninit() }; 64];
            if let Ok((events, _)) = epoll::wait(&self.arrivals, &mut events, Some(&Timespec::default())) {
                self.ready.extend(events.iter().map(|event| event.data.u64() as usize));
            }
        }
        let mut any = false;
        while let Some(key) = self.ready.pop() {
            any |= self.read(key, sink)?;
        }
        Ok(any)
    }

    fn is_drained(&self) -> bool {
        self.outbound.iter().flatten().all(|wire| wire.is_flushed())
    }

    fn report(&self) -> Vec<String> {
        vec![format!("sent {} bytes", self.bytes_sent)]
    }

    fn prepare_sleep(&mut self) {
        self.desk.wake_on(&self.arrivals);
    }
}
