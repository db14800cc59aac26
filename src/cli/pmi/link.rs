//! The PMI sockets of this host's ranks. Nothing here blocks, so no rank can stall the launcher.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::Member;
use crate::watched::Watched;

/// A longer line is handed on unfinished, to be refused, and not gathered without end.
const MAX_LINE: usize = 1 << 20;

#[derive(Default)]
struct Link {
    received: Vec<u8>,
    unsent: Vec<u8>,
    awaits_room: bool,
}

pub struct Links(Watched<Link>);

impl Links {
    pub fn new() -> io::Result<Self> {
        Watched::new().map(Self)
    }

    pub fn add(&mut self, member: Member, socket: OwnedFd) -> io::Result<()> {
        self.0.insert(member.0, socket, Link::default())
    }

    pub fn close(&mut self, member: Member) {
        self.0.remove(member.0);
    }

    pub fn is_open(&mut self, member: Member) -> bool {
        self.0.get(member.0).is_some()
    }

    pub fn ready(&self) -> impl Iterator<Item = Member> + use<> {
        self.0.ready().into_iter().map(Member)
    }

    /// Hands each line that has arrived to `take`, and closes a socket whose other end is gone.
    pub fn receive(&mut self, member: Member, mut take: impl FnMut(&[u8])) {
        self.flush(member);
        let Some((socket, link)) = self.0.get(member.0) else { return };
        let mut buffer = [0; 4096];
        let open = loop {
            match recv(socket, &mut buffer, RecvFlags::DONTWAIT) {
                Ok((length @ 1.., _)) => {
                    link.received.extend(&buffer[..length]);
                    if length < buffer.len() || link.received.len() > MAX_LINE {
                        break true;
                    }
                }
                result => break result == Err(Errno::AGAIN),
            }
        };
        if let Some(end) = link.received.iter().rposition(|&byte| byte == b'\n') {
            link.received[..end].split(|&byte| byte == b'\n').for_each(take);
            link.received.drain(..=end);
        } else if link.received.len() > MAX_LINE {
            take(&std::mem::take(&mut link.received));
        }
        if !open {
            self.close(member);
        }
    }

    pub fn send_line(&mut self, member: Member, line: &[u8]) {
        if let Some((_, link)) = self.0.get(member.0) {
            link.unsent.extend(line.iter().chain(b"\n"));
            self.flush(member);
        }
    }

    fn flush(&mut self, member: Member) {
        let Some((socket, link)) = self.0.get(member.0).filter(|(_, link)| !link.unsent.is_empty()) else { return };
        match send(socket, &link.unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(length) => drop(link.unsent.drain(..length)),
            Err(Errno::AGAIN) => {}
            // The rank is gone, which its exit will report.
            Err(_) => link.unsent.clear(),
        }
        let awaits_room = !link.unsent.is_empty();
        if std::mem::replace(&mut link.awaits_room, awaits_room) != awaits_room {
            self.0.watch_room(member.0, awaits_room);
        }
    }
}

impl AsFd for Links {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
