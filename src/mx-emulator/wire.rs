//! Packets between endpoints, on Unix sockets that have no file. Each connection carries packets one way, and the
//! answer to its first packet the other way.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::net::SendFlags;

use crate::types::Address;

/// A packet is two words, its length, and that many bytes. The first on a connection holds the caller's address and
/// key; any other holds a message's bits and data.
const HEAD: usize = 24;

fn name(address: Address) -> io::Result<SocketAddr> {
    let user = rustix::process::getuid().as_raw();
    SocketAddr::from_abstract_name(format!("mx-emulator/{user}/{:x}/{}", address.nic, address.endpoint))
}

pub(crate) fn listen(address: Address) -> io::Result<UnixListener> {
    let listener = UnixListener::bind_addr(&name(address)?)?;
    listener.set_nonblocking(true).map(|()| listener)
}

pub(crate) fn head(words: [u64; 2], len: usize) -> Vec<u8> {
    [words[0], words[1], len as u64].iter().flat_map(|word| word.to_ne_bytes()).collect()
}

pub(crate) struct Outbound {
    socket: UnixStream,
    /// Each packet, with how much of it has gone and the request that it ends.
    queue: VecDeque<(Vec<u8>, usize, usize)>,
}

impl Outbound {
    pub(crate) fn call(from: Address, to: Address, key: u32) -> io::Result<Self> {
        let mut socket = UnixStream::connect_addr(&name(to)?)?;
        socket.write_all(&[head([from.nic, from.endpoint], 4), key.to_ne_bytes().into()].concat())?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, queue: VecDeque::new() })
    }

    /// Whether the key was right, once the callee has said.
    pub(crate) fn answer(&mut self) -> io::Result<Option<bool>> {
        let mut byte = [0];
        match self.socket.read_exact(&mut byte) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            result => result.map(|()| Some(byte[0] != 0)),
        }
    }

    pub(crate) fn push(&mut self, packet: Vec<u8>, request: usize) {
        self.queue.push_back((packet, 0, request));
    }

    /// Writes what fits. Passes `ended` each request whose packet has gone or never will, and which of the two.
    pub(crate) fn flush(&mut self, mut ended: impl FnMut(usize, bool)) {
        while let Some((packet, gone, request)) = self.queue.front_mut() {
            match rustix::net::send(&self.socket, &packet[*gone..], SendFlags::NOSIGNAL) {
                Ok(written) if *gone + written < packet.len() => *gone += written,
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => return,
                result => {
                    ended(*request, result.is_ok());
                    self.queue.pop_front();
                }
            }
        }
    }
}

pub(crate) struct Inbound {
    socket: UnixStream,
    /// Known once the first packet has been accepted.
    pub(crate) source: Option<Address>,
    packet: Vec<u8>,
}

impl Inbound {
    pub(crate) fn accept(listener: &UnixListener) -> Option<Self> {
        let (socket, _) = listener.accept().ok()?;
        let is_ours = rustix::net::sockopt::socket_peercred(&socket).ok()?.uid == rustix::process::getuid();
        socket.set_nonblocking(true).ok().filter(|()| is_ours).map(|()| Self {
            socket,
            source: None,
            packet: Vec::new(),
        })
    }

    pub(crate) fn answer(&self, is_key_right: bool) {
        // A caller that has given up needs no answer.
        let _ = rustix::net::send(&self.socket, &[is_key_right.into()], SendFlags::NOSIGNAL);
    }

    fn word(&self, index: usize) -> u64 {
        self.packet.as_chunks().0.get(index).map_or(0, |word| u64::from_ne_bytes(*word))
    }

    /// The next packet's words and bytes, if it is whole. An error means that the connection has ended.
    pub(crate) fn next(&mut self) -> io::Result<Option<([u64; 2], Vec<u8>)>> {
        loop {
            let missing = HEAD as u64 + self.word(2).min(u32::MAX.into()) - self.packet.len() as u64;
            if missing == 0 {
                let whole = ([self.word(0), self.word(1)], self.packet.split_off(HEAD));
                self.packet = Vec::new();
                return Ok(Some(whole));
            }
            match (&self.socket).take(missing).read_to_end(&mut self.packet) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }
}
