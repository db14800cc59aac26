//! Passing descriptors between processes of one host, with no file name and no right to inspect each other.
//!
//! A server has a datagram socket with an abstract name. Anyone can see that name, so a request also holds a secret. It
//! brings a socket for the reply, whose closing tells the client that the server has died. Abstract names belong to the
//! network namespace in which a socket was made, wherever its holder is now.

use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::Pid;
use rustix::rand::{GetRandomFlags, getrandom};

/// How long a server that is alive may take to answer.
const TIMEOUT: Duration = Duration::from_secs(60);
const ROOM_FOR_ONE: usize = rustix::cmsg_space!(ScmRights(1));

/// Whoever knows this may ask the server for descriptors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Address {
    pub name: u64,
    pub secret: u64,
}

/// It waits for [`Request::grant`] or [`Request::refuse`].
pub struct Request {
    /// What is wanted. The meaning is the server's.
    pub subject: u64,
    reply: OwnedFd,
}

/// A socket that can be bound to an address, and can send requests.
pub fn socket() -> io::Result<OwnedFd> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    set_socket_timeout(&socket, Timeout::Send, Some(TIMEOUT))?;
    Ok(socket)
}

impl Address {
    pub fn random() -> io::Result<Self> {
        let mut address = Self::default();
        retry_on_intr(|| getrandom(bytemuck::bytes_of_mut(&mut address), GetRandomFlags::empty()))?;
        Ok(address)
    }

    fn socket_address(self) -> SocketAddrUnix {
        let mut name = [0; 24];
        write!(&mut name[..], "ferrule/{:016x}", self.name).expect("the name fits");
        SocketAddrUnix::new_abstract_name(&name).expect("the name is short")
    }

    pub fn bind(self, socket: BorrowedFd<'_>) -> io::Result<()> {
        Ok(net::bind(socket, &self.socket_address())?)
    }

    /// Sends the server a datagram that is no request, without waiting. `ECONNREFUSED` means that there is no server.
    pub fn ping(self, through: BorrowedFd<'_>) -> Result<(), Errno> {
        net::sendto(through, &[], SendFlags::DONTWAIT, &self.socket_address()).map(drop)
    }

    /// Asks the server for a descriptor. A refusal is `NotFound`, with the server's reason.
    pub fn request(self, through: BorrowedFd<'_>, subject: u64) -> io::Result<OwnedFd> {
        let explain = |error| match error {
            Errno::AGAIN => io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {} s", TIMEOUT.as_secs())),
            _ => error.into(),
        };
        let (ours, theirs) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        set_socket_timeout(&ours, Timeout::Recv, Some(TIMEOUT))?;
        let (words, to) = ([self.secret, subject], self.socket_address());
        send_to(through, Some(&to), bytemuck::bytes_of(&words), theirs.as_fd(), SendFlags::empty()).map_err(explain)?;
        drop(theirs);
        let mut reason = [0; 128];
        match receive(ours.as_fd(), &mut reason, RecvFlags::empty()).map_err(explain)? {
            (_, Some(descriptor)) => Ok(descriptor),
            (0, None) => Err(io::Error::new(io::ErrorKind::ConnectionReset, "the request was dropped")),
            (len, None) => Err(io::Error::new(io::ErrorKind::NotFound, String::from_utf8_lossy(&reason[..len]))),
        }
    }

    /// Takes one datagram from the socket that is bound to this address. It is `None` unless it holds the secret.
    pub fn take_request(self, socket: BorrowedFd<'_>, flags: RecvFlags) -> Result<Option<Request>, Errno> {
        let mut words = [0_u64; 2];
        let (len, reply) = receive(socket, bytemuck::bytes_of_mut(&mut words), flags)?;
        let is_genuine = len == size_of_val(&words) && words[0] == self.secret;
        Ok(reply.filter(|_| is_genuine).map(|reply| Request { subject: words[1], reply }))
    }
}

impl Request {
    pub fn is_from_own_user(&self) -> bool {
        peer_of(self.reply.as_fd()).is_some_and(|peer| peer.uid == rustix::process::geteuid().as_raw())
    }

    /// A client that has left misses nothing, so neither answer can fail.
    pub fn grant(self, descriptor: BorrowedFd<'_>) {
        let _ = send(self.reply.as_fd(), b"+", descriptor);
    }

    pub fn refuse(self, reason: &str) {
        let _ = net::send(&self.reply, reason.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
}

/// Sends a few bytes and a descriptor on a connected socket, without waiting for room.
pub fn send(socket: BorrowedFd<'_>, bytes: &[u8], descriptor: BorrowedFd<'_>) -> Result<(), Errno> {
    send_to(socket, None, bytes, descriptor, SendFlags::DONTWAIT)
}

fn send_to(
    socket: BorrowedFd<'_>,
    to: Option<&SocketAddrUnix>,
    bytes: &[u8],
    descriptor: BorrowedFd<'_>,
    flags: SendFlags,
) -> Result<(), Errno> {
    let (mut room, descriptors) = ([MaybeUninit::uninit(); ROOM_FOR_ONE], [descriptor]);
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let (bytes, flags, start) = ([IoSlice::new(bytes)], flags | SendFlags::NOSIGNAL, Instant::now());
    loop {
        let sent = retry_on_intr(|| match to {
            Some(to) => net::sendmsg_addr(socket, to, &bytes, &mut control, flags),
            None => net::sendmsg(socket, &bytes, &mut control, flags),
        });
        // All of a user's processes together may have only `ulimit -n` descriptors on their way.
        if sent != Err(Errno::TOOMANYREFS) || start.elapsed() > TIMEOUT {
            return sent.map(drop);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Returns how many bytes came, and the descriptor that came with them.
pub fn receive(socket: BorrowedFd<'_>, bytes: &mut [u8], flags: RecvFlags) -> Result<(usize, Option<OwnedFd>), Errno> {
    let mut room = [MaybeUninit::uninit(); ROOM_FOR_ONE];
    let mut control = RecvAncillaryBuffer::new(&mut room);
    let flags = flags | RecvFlags::CMSG_CLOEXEC;
    let received = retry_on_intr(|| net::recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, flags))?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((received.bytes, descriptor))
}

fn option<T: Pod>(socket: BorrowedFd<'_>, name: i32) -> Option<T> {
    let (mut value, mut len) = (T::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the value has that length, and any bytes are valid for it.
    let status =
        unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, name, (&raw mut value).cast(), &mut len) };
    (status == 0).then_some(value)
}

/// The process that made the other end of a socket.
pub struct Credentials {
    /// `None` if it is outside our PID namespace, which rustix's `UCred` cannot express.
    pub pid: Option<Pid>,
    pub uid: u32,
}

pub fn peer_of(socket: BorrowedFd<'_>) -> Option<Credentials> {
    let [pid, uid, _group] = option::<[u32; 3]>(socket, libc::SO_PEERCRED)?;
    Some(Credentials { pid: Pid::from_raw(pid as i32), uid })
}

/// Whether `socket` was made in this process's network namespace. Linux tells since 5.14.
pub fn is_in_own_network(socket: BorrowedFd<'_>) -> Option<bool> {
    let network_of = |socket| option::<u64>(socket, libc::SO_NETNS_COOKIE);
    let own = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None).ok()?;
    Some(network_of(socket)? == network_of(own.as_fd())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_with_the_secret_is_heard() {
        let (address, server, client) = (Address::random().unwrap(), socket().unwrap(), socket().unwrap());
        assert_eq!(address.ping(client.as_fd()), Err(Errno::CONNREFUSED));
        address.bind(server.as_fd()).unwrap();
        let serving = std::thread::spawn(move || {
            let next = || address.take_request(server.as_fd(), RecvFlags::empty()).unwrap();
            assert!(next().is_none() && next().is_none());
            next().filter(|request| request.subject == 1).unwrap().refuse("not that one");
            next().filter(Request::is_from_own_user).unwrap().grant(server.as_fd());
        });
        address.ping(client.as_fd()).unwrap();
        let guess = Address { secret: address.secret ^ 1, ..address };
        assert_eq!(guess.request(client.as_fd(), 2).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
        assert_eq!(address.request(client.as_fd(), 1).unwrap_err().to_string(), "not that one");
        let granted = address.request(client.as_fd(), 2).unwrap();
        assert_eq!(SocketAddrUnix::try_from(net::getsockname(granted).unwrap()).unwrap(), address.socket_address());
        serving.join().unwrap();
    }
}
