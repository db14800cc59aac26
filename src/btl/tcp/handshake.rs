//! The handshake that begins a connection. The caller says hello, the callee answers with proof that it knows its own
//! key, and the caller returns proof that it knows that key too. The key never crosses the wire, so dialling an address
//! that turns out to be another program's gives nothing away. Frames are not encrypted.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use ferrule_rte::ProcessName;
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;
use rustix::event::{PollFd, PollFlags, Timespec};
use siphasher::sip128::SipHasher24;
use socket2::{Domain, Socket, Type};

tunable!(
    CONNECT_TIMEOUT,
    "btl_tcp_connect_timeout",
    Kind::Number { default: 60, min: 1, max: 1 << 20 },
    "How many seconds a rank waits for any of a peer's addresses to answer."
);

pub(super) fn connect_timeout() -> Duration {
    Duration::from_secs(CONNECT_TIMEOUT.get())
}

pub(super) type Key = [u8; 16];
type Proof = [u8; 16];

/// What a connection is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Frames,
    /// The caller's PUTs over one link.
    Stripe,
}

impl Purpose {
    fn magic(self) -> [u8; 8] {
        match self {
            Purpose::Frames => *b"Ferrule1",
            Purpose::Stripe => *b"FerruleL",
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Hello {
    magic: [u8; 8],
    caller: ProcessName,
    challenge: Key,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Answer {
    proof: Proof,
    challenge: Key,
}

pub(super) fn random_key() -> io::Result<Key> {
    let mut key = Key::default();
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut key, rustix::rand::GetRandomFlags::empty()))?;
    Ok(key)
}

/// `role` keeps one side's proof from serving as the other's.
fn prove(key: &Key, role: &[u8; 6], caller: ProcessName, challenge: &Key) -> Proof {
    SipHasher24::new_with_key(key).hash(&[role, bytemuck::bytes_of(&caller), challenge].concat()).as_bytes()
}

/// A nonblocking socket on which a message of fixed size is awaited. Nothing past that message is read.
struct Awaiting {
    socket: TcpStream,
    bytes: Vec<u8>,
}

impl Awaiting {
    fn read<T: Pod>(&mut self) -> io::Result<Option<T>> {
        let missing = size_of::<T>() - self.bytes.len();
        match (&self.socket).take(missing as u64).read_to_end(&mut self.bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
            Ok(_) if self.bytes.len() < size_of::<T>() => Err(io::Error::other("it hung up")),
            Ok(_) => Ok(Some(bytemuck::pod_read_unaligned(&std::mem::take(&mut self.bytes)))),
        }
    }

    /// A new connection has room for these few bytes.
    fn write(&self, message: &impl Pod) -> io::Result<()> {
        (&self.socket).write_all(bytemuck::bytes_of(message))
    }
}

/// The callee's side of a connection that has not proved itself yet.
pub(super) struct PendingCaller {
    awaiting: Awaiting,
    /// Who it says it is, what it has come for, and the proof that it owes.
    claim: Option<(ProcessName, Purpose, Proof)>,
}

impl PendingCaller {
    pub(super) fn new(socket: TcpStream) -> Self {
        Self { awaiting: Awaiting { socket, bytes: Vec::new() }, claim: None }
    }

    pub(super) fn socket(&self) -> &TcpStream {
        &self.awaiting.socket
    }

    /// Who it says it is, once it has been answered and so may have sent frames.
    pub(super) fn claimed_name(&self) -> Option<ProcessName> {
        self.claim.map(|(name, ..)| name)
    }

    pub(super) fn into_socket(self) -> TcpStream {
        self.awaiting.socket
    }

    /// Reads what has come, and returns the caller's name and purpose once it is proved.
    pub(super) fn advance(&mut self, key: &Key) -> io::Result<Option<(ProcessName, Purpose)>> {
        if let Some((caller, purpose, owed)) = self.claim {
            return match self.awaiting.read::<Proof>()? {
                Some(proof) if proof != owed => Err(io::Error::other("its proof is wrong")),
                proof => Ok(proof.map(|_| (caller, purpose))),
            };
        }
        let Some(hello) = self.awaiting.read::<Hello>()? else { return Ok(None) };
        let purpose = [Purpose::Frames, Purpose::Stripe].into_iter().find(|purpose| purpose.magic() == hello.magic);
        let purpose = purpose.ok_or_else(|| io::Error::other("it does not speak our protocol"))?;
        let challenge = random_key()?;
        self.claim = Some((hello.caller, purpose, prove(key, b"caller", hello.caller, &challenge)));
        self.awaiting.write(&Answer { proof: prove(key, b"callee", hello.caller, &hello.challenge), challenge })?;
        Ok(None)
    }
}

/// The caller's side, for one address.
struct Call {
    awaiting: Awaiting,
    address: SocketAddr,
    has_sent_hello: bool,
}

impl Call {
    fn start(address: SocketAddr) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(rustix::io::Errno::INPROGRESS.raw_os_error()) => Err(error),
            _ => Ok(Self {
                awaiting: Awaiting { socket: socket.into(), bytes: Vec::new() },
                address,
                has_sent_hello: false,
            }),
        }
    }

    /// Call when the socket is ready. Says whether the connection is established.
    fn advance(&mut self, hello: &Hello, key: &Key) -> io::Result<bool> {
        if !std::mem::replace(&mut self.has_sent_hello, true) {
            return self.awaiting.write(hello).map(|()| false);
        }
        let Some(answer) = self.awaiting.read::<Answer>()? else { return Ok(false) };
        if answer.proof != prove(key, b"callee", hello.caller, &hello.challenge) {
            return Err(io::Error::other("another program answered"));
        }
        self.awaiting.write(&prove(key, b"caller", hello.caller, &answer.challenge)).map(|()| true)
    }
}

/// Tries all the addresses at once, so that a dead one costs no time, and keeps the first that proves to have `key`.
pub(super) fn dial(
    me: ProcessName,
    purpose: Purpose,
    addresses: &[SocketAddr],
    key: &Key,
    timeout: Duration,
) -> Result<TcpStream, String> {
    let challenge = random_key().map_err(|error| error.to_string())?;
    let hello = Hello { magic: purpose.magic(), caller: me, challenge };
    let (deadline, mut failures) = (Instant::now() + timeout, Vec::new());
    let mut fail = |address: SocketAddr, error: io::Error| failures.push(format!("{address}: {error}"));
    let start = |&address| Call::start(address).map_err(|error| fail(address, error)).ok();
    let mut calls: Vec<_> = addresses.iter().filter_map(start).collect();
    while let Some(left) = deadline.checked_duration_since(Instant::now()).filter(|_| !calls.is_empty()) {
        let wanted = |call: &Call| if call.has_sent_hello { PollFlags::IN } else { PollFlags::OUT };
        let mut polled: Vec<_> = calls.iter().map(|call| PollFd::new(&call.awaiting.socket, wanted(call))).collect();
        // After a signal nothing is ready, and the loop goes round.
        let _ = rustix::event::poll(&mut polled, Timespec::try_from(left).ok().as_ref());
        let Some(index) = polled.iter().position(|polled| !polled.revents().is_empty()) else { continue };
        match calls[index].advance(&hello, key) {
            Ok(false) => {}
            Ok(true) => return Ok(calls.swap_remove(index).awaiting.socket),
            Err(error) => fail(calls.swap_remove(index).address, error),
        }
    }
    let silence = format!("no answer in {} s (btl_tcp_connect_timeout)", timeout.as_secs());
    calls.iter().for_each(|call| fail(call.address, io::Error::other(silence.clone())));
    Err(failures.join("; "))
}
