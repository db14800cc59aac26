//! The PMI sockets of this host's ranks. Nothing here blocks, so no rank can stall the launcher.
//!
//! A rank whose wrapper has closed its socket asks for another at an address that only its environment holds. One whose
//! wrapper has cleared its environment asks for that on the socket.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use ferrule_protocol::contact::{
    self, CONTACT_VARIABLE, Contact, ENVIRONMENT_END, ENVIRONMENT_REQUEST, SOCKET_PREFIX, SOCKET_REQUEST,
};
use ferrule_sys::passing::{self, Address, Request};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType, recv, send, socketpair,
};

use super::Member;
use crate::watched::Watched;

/// A longer line is handed on unfinished, to be refused, and not gathered without end.
const MAX_LINE: usize = 1 << 20;
/// The key of the socket at which ranks ask for a new link.
const REQUESTS: usize = usize::MAX;
/// Bounds one round, so that a flood of datagrams cannot stall the launcher.
const REQUESTS_PER_ROUND: usize = 64;

#[derive(Default)]
struct Link {
    received: Vec<u8>,
    unsent: Vec<u8>,
    awaits_room: bool,
    /// Whether a process is between `init` and `finalize` on it, or is about to be.
    is_in_use: bool,
}

pub struct Links {
    sockets: Watched<Link>,
    address: Address,
    /// The members that are running, whether or not their sockets are open, each with its reply to [`ENVIRONMENT_REQUEST`].
    running: BTreeMap<Member, Vec<u8>>,
}

impl Links {
    pub fn new() -> io::Result<Self> {
        let (mut sockets, address, requests) = (Watched::new()?, Address::random()?, passing::socket()?);
        // Where a sandbox forbids this, ranks still have the sockets that they inherit.
        if address.bind(requests.as_fd()).is_ok() {
            sockets.insert(REQUESTS, requests, Link::default())?;
        }
        Ok(Self { sockets, address, running: BTreeMap::new() })
    }

    /// Names `socket`, and returns the variable for the rank that gets it. `place` is its `PMI_FD`, `PMI_RANK` and `PMI_SIZE`.
    pub fn contact(&self, member: Member, socket: BorrowedFd<'_>, place: [usize; 3]) -> io::Result<CString> {
        let (inode, host) = (rustix::fs::fstat(socket)?.st_ino, ferrule_sys::host::identity());
        let name = SocketAddrUnix::new_abstract_name(format!("{SOCKET_PREFIX}{inode:x}").as_bytes())?;
        // Where a sandbox forbids this, the variables still lead to the socket.
        let _ = rustix::net::bind(socket, &name);
        let place = place.map(|number| number as u64);
        let contact = Contact { address: self.address, member: member.0 as u64, inode, host, place };
        Ok(CString::new(format!("{CONTACT_VARIABLE}={contact}"))?)
    }

    /// Of two `variables` with one name, the later counts.
    pub fn add<'a>(
        &mut self,
        member: Member,
        socket: OwnedFd,
        variables: impl IntoIterator<Item = &'a CString>,
    ) -> io::Result<()> {
        let needed = variables.into_iter().map(CString::as_bytes).filter(|entry| contact::is_needed_to_join(entry));
        let parts: Vec<_> = needed.flat_map(|entry| [b"\0", entry]).chain([ENVIRONMENT_END]).collect();
        self.running.insert(member, parts.concat());
        self.sockets.insert(member.0, socket, Link::default())
    }

    /// For a member that has exited.
    pub fn close(&mut self, member: Member) {
        self.running.remove(&member);
        self.sockets.remove(member.0);
    }

    pub fn is_open(&mut self, member: Member) -> bool {
        self.sockets.get(member.0).is_some()
    }

    /// The members that have something to [`receive`](Self::receive).
    pub fn ready(&mut self) -> impl Iterator<Item = Member> + use<> {
        let mut ready = self.sockets.ready();
        if ready.contains(&REQUESTS) {
            self.answer_requests();
        }
        ready.retain(|key| *key != REQUESTS);
        ready.into_iter().map(Member)
    }

    fn answer_requests(&mut self) {
        for _ in 0..REQUESTS_PER_ROUND {
            let Some((socket, _)) = self.sockets.get(REQUESTS) else { return };
            let Ok(request) = self.address.take_request(socket.as_fd(), RecvFlags::DONTWAIT) else { return };
            request.into_iter().for_each(|request| self.answer(request));
        }
    }

    fn answer(&mut self, request: Request) {
        match self.replace(Member(request.subject as usize)) {
            Ok(theirs) => request.grant(theirs.as_fd()),
            Err(reason) => request.refuse(&reason.to_string()),
        }
    }

    /// Returns the rank's end of the new socket.
    fn replace(&mut self, member: Member) -> io::Result<OwnedFd> {
        if !self.running.contains_key(&member) {
            return Err(io::Error::other("the process that it started for this rank has exited"));
        }
        // The last words of the rank's earlier program are kept, to be received with the first of this one.
        let mut received = Vec::new();
        if let Some((socket, link)) = self.sockets.get(member.0) {
            // A read that brings something does not show the end behind it.
            if link.read(socket) && link.read(socket) && link.is_in_use {
                return Err(io::Error::other("another process has joined the job as this rank"));
            }
            received = std::mem::take(&mut link.received);
            received.truncate(received.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        }
        let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        self.sockets.remove(member.0);
        self.sockets.insert(member.0, ours, Link { received, is_in_use: true, ..Link::default() })?;
        Ok(theirs)
    }

    /// Hands each line that has arrived to `take`, and closes a socket whose other end is gone.
    pub fn receive(&mut self, member: Member, mut take: impl FnMut(&[u8])) {
        self.flush(member);
        let Some((socket, link)) = self.sockets.get(member.0) else { return };
        let open = link.read(socket);
        if let Some(end) = link.received.iter().rposition(|&byte| byte == b'\n') {
            for line in link.received[..end].split(|&byte| byte == b'\n') {
                if line == SOCKET_REQUEST.as_bytes() {
                    give(socket.as_fd(), SOCKET_REQUEST, passing::socket().ok().as_ref().map(AsFd::as_fd));
                    continue;
                }
                if line == ENVIRONMENT_REQUEST.as_bytes() {
                    link.unsent.extend(self.running.get(&member).into_iter().flatten());
                    continue;
                }
                link.is_in_use = line.starts_with(b"cmd=init ") || link.is_in_use && line != b"cmd=finalize";
                take(line);
            }
            link.received.drain(..=end);
        } else if link.received.len() > MAX_LINE {
            take(&std::mem::take(&mut link.received));
        }
        if open {
            self.flush(member);
        } else {
            self.sockets.remove(member.0);
        }
    }

    pub fn send_line(&mut self, member: Member, line: &[u8]) {
        if let Some((_, link)) = self.sockets.get(member.0) {
            link.unsent.extend(line.iter().chain(b"\n"));
            self.flush(member);
        }
    }

    /// Answers a request for a descriptor.
    pub fn send_descriptor(&mut self, member: Member, request: &str, descriptor: BorrowedFd<'_>) {
        if let Some((socket, _)) = self.sockets.get(member.0) {
            give(socket.as_fd(), request, Some(descriptor));
        }
    }

    fn flush(&mut self, member: Member) {
        let Some((socket, link)) = self.sockets.get(member.0).filter(|(_, link)| !link.unsent.is_empty()) else {
            return;
        };
        match send(socket, &link.unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(length) => drop(link.unsent.drain(..length)),
            Err(Errno::AGAIN) => {}
            // The rank is gone, which its exit will report.
            Err(_) => link.unsent.clear(),
        }
        let awaits_room = !link.unsent.is_empty();
        if std::mem::replace(&mut link.awaits_room, awaits_room) != awaits_room {
            self.sockets.watch_room(member.0, awaits_room);
        }
    }
}

impl Link {
    /// Takes in what has come, and says whether the other end is still open.
    fn read(&mut self, socket: &OwnedFd) -> bool {
        let mut buffer = [0; 4096];
        loop {
            match recv(socket, &mut buffer, RecvFlags::DONTWAIT) {
                Ok((length @ 1.., _)) => {
                    self.received.extend(&buffer[..length]);
                    if length < buffer.len() || self.received.len() > MAX_LINE {
                        return true;
                    }
                }
                result => return result == Err(Errno::AGAIN),
            }
        }
    }
}

fn give(link: BorrowedFd<'_>, request: &str, descriptor: Option<BorrowedFd<'_>>) {
    let line = format!("{request}\n");
    if descriptor.is_none_or(|descriptor| passing::send(link, line.as_bytes(), descriptor).is_err()) {
        // The line alone is a refusal. If that fails too, the rank is gone.
        let _ = send(link, line.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
}

impl AsFd for Links {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sockets.as_fd()
    }
}
