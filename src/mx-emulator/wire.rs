//! Packets between endpoints, on Unix sockets that have no file. Each connection carries packets one way, and the
//! answer to its first packet the other way.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::net::{SendAncillaryBuffer, SendFlags};
use smallvec::SmallVec;

use crate::types::{Address, Segment};

/// A packet is two words, its length, and that many bytes. The first on a connection holds the caller's address and
/// key; any other holds a message's bits and data.
const HEAD: usize = 24;
/// As much of this as the kernel allows.
const SOCKET_BUFFER: usize = 1 << 20;

pub(crate) type Segments = SmallVec<[Segment; 2]>;

fn name(address: Address) -> io::Result<SocketAddr> {
    let user = rustix::process::getuid().as_raw();
    SocketAddr::from_abstract_name(format!("mx-emulator/{user}/{:x}/{}", address.nic, address.endpoint))
}

pub(crate) fn listen(address: Address) -> io::Result<UnixListener> {
    let listener = UnixListener::bind_addr(&name(address)?)?;
    listener.set_nonblocking(true).map(|()| listener)
}

fn head(words: [u64; 2], len: usize) -> [u8; HEAD] {
    bytemuck::cast([words[0], words[1], len as u64])
}

/// The memory of `segments` after its first `skip` bytes.
fn runs(segments: &[Segment], mut skip: usize) -> impl Iterator<Item = (usize, usize)> {
    segments.iter().filter_map(move |segment| {
        let skipped = skip.min(segment.len as usize);
        skip -= skipped;
        Some((segment.start + skipped, segment.len as usize - skipped)).filter(|(_, len)| *len > 0)
    })
}

pub(crate) fn length_of(segments: &[Segment]) -> usize {
    segments.iter().map(|segment| segment.len as usize).sum()
}

/// A message that is sent from the program's own memory.
struct Packet {
    head: [u8; HEAD],
    segments: Segments,
    gone: usize,
    request: usize,
}

pub(crate) struct Outbound {
    socket: UnixStream,
    queue: VecDeque<Packet>,
}

impl Outbound {
    pub(crate) fn call(from: Address, to: Address, key: u32) -> io::Result<Self> {
        let mut socket = UnixStream::connect_addr(&name(to)?)?;
        socket.write_all(&[&head([from.nic, from.endpoint], 4)[..], &key.to_ne_bytes()].concat())?;
        rustix::net::sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER)?;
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

    /// Whether the callee has closed its endpoint, and no packet is left to fail.
    pub(crate) fn is_spent(&mut self) -> bool {
        self.queue.is_empty() && self.answer().is_err()
    }

    /// # Safety
    /// The segments must be readable until `flush` has ended the request.
    pub(crate) unsafe fn push(&mut self, bits: u64, segments: &[Segment], request: usize) {
        self.queue.push_back(Packet {
            head: head([bits, 0], length_of(segments)),
            segments: segments.into(),
            gone: 0,
            request,
        });
    }

    /// Writes what fits. Passes `ended` each request whose packet has gone or never will, and which of the two.
    pub(crate) fn flush(&mut self, mut ended: impl FnMut(usize, bool)) {
        while let Some(Packet { head, segments, gone, request }) = self.queue.front_mut() {
            // SAFETY: `push` requires the segments to be readable.
            let as_slice = |(start, len)| unsafe { std::slice::from_raw_parts(start as *const u8, len) };
            let body = runs(segments, gone.saturating_sub(HEAD)).next().map_or(&[][..], as_slice);
            let parts = [&head[HEAD.min(*gone)..], body].map(IoSlice::new);
            match rustix::net::sendmsg(&self.socket, &parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL) {
                Ok(written) if *gone + written < HEAD + length_of(segments) => *gone += written,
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
    head: [u8; HEAD],
    /// How much of the current packet has been read.
    filled: usize,
}

impl Inbound {
    pub(crate) fn accept(listener: &UnixListener) -> Option<Self> {
        let (socket, _) = listener.accept().ok()?;
        let is_ours = rustix::net::sockopt::socket_peercred(&socket).ok()?.uid == rustix::process::getuid();
        socket.set_nonblocking(true).ok().filter(|()| is_ours).map(|()| Self {
            socket,
            source: None,
            head: [0; HEAD],
            filled: 0,
        })
    }

    pub(crate) fn answer(&self, is_key_right: bool) {
        // A caller that has given up needs no answer.
        let _ = rustix::net::send(&self.socket, &[is_key_right.into()], SendFlags::NOSIGNAL);
    }

    /// The current packet's words and length, once they have come. An error means that the connection has ended.
    pub(crate) fn head(&mut self) -> io::Result<Option<([u64; 2], usize)>> {
        while self.filled < HEAD {
            let Some(read) = read_some(&self.socket, &mut self.head[self.filled..])? else { return Ok(None) };
            self.filled += read;
        }
        let [first, second, len]: [u64; 3] = bytemuck::cast(self.head);
        Ok(Some(([first, second], len.min(u32::MAX.into()) as usize)))
    }

    /// Reads the current packet's bytes, and says whether they have all come. The next packet is then the current one.
    ///
    /// # Safety
    /// The segments must be writable, as long as the packet, and the same until then.
    pub(crate) unsafe fn body(&mut self, segments: &[Segment]) -> io::Result<bool> {
        while let Some((start, len)) = runs(segments, self.filled - HEAD).next() {
            // SAFETY: passed on from the caller.
            let place = unsafe { std::slice::from_raw_parts_mut(start as *mut u8, len) };
            let Some(read) = read_some(&self.socket, place)? else { return Ok(false) };
            self.filled += read;
        }
        self.filled = 0;
        Ok(true)
    }
}

fn read_some(mut socket: &UnixStream, place: &mut [u8]) -> io::Result<Option<usize>> {
    match socket.read(place) {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        read => read.map(Some),
    }
}
