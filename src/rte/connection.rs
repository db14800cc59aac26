//! Finds the socket on which the launcher serves PMI-1. `PMI_FD` names it, but a wrapper around the program may have
//! closed that descriptor, or used its number for something else.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd};

use ferrule_protocol::contact::Contact;
use ferrule_sys::passing;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::fstat;
use rustix::net::{AddressFamily, SocketAddrAny, getpeername, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use crate::launcher::number_in;
use crate::{Error, Result, lineage};

const ADVICE: &str = "a wrapper must leave PMI_FD open, as Python's subprocess does with close_fds=False";

/// What the environment says of a PMI-1 launcher.
pub(crate) struct PmiEnvironment {
    descriptor: i32,
    pub(crate) rank: u32,
    pub(crate) size: u32,
    /// `None` under another launcher.
    pub(crate) contact: Option<Contact>,
}

impl PmiEnvironment {
    pub(crate) fn from_environment() -> Result<Option<Self>> {
        let Some(descriptor) = number_in("PMI_FD")? else { return Ok(None) };
        let required =
            |variable| number_in(variable)?.ok_or_else(|| Error(format!("PMI_FD is set, but not {variable}")));
        let (rank, size) = (required("PMI_RANK")?, required("PMI_SIZE")?);
        if rank >= size {
            return Err(Error(format!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
        }
        let contact = Contact::from_environment().filter(|ours| ours.place == [descriptor, rank, size].map(u64::from));
        Ok(Some(Self { descriptor: descriptor.min(i32::MAX as u32) as i32, rank, size, contact }))
    }

    fn named(&self) -> BorrowedFd<'static> {
        // SAFETY: the number is only passed to the kernel, which refuses it if it is not open. A launcher's stays open.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }

    /// The socket, if this process has inherited it.
    pub(crate) fn inherited(&self) -> Option<BorrowedFd<'static>> {
        let socket = self.named();
        let is_right = match self.contact {
            Some(contact) => has_inode(socket, contact.inode) && !has_hung_up(socket),
            None => looks_like_a_launchers(socket),
        };
        is_right.then_some(socket)
    }

    /// Gets the socket by another way, to keep until exit.
    pub(crate) fn recover(&self) -> Result<BorrowedFd<'static>> {
        let lost = format!("PMI_FD is {}, but that is not a launcher's socket", self.descriptor);
        let socket = match self.contact {
            Some(contact) => {
                match passing::socket().and_then(|ours| contact.address.request(ours.as_fd(), contact.member)) {
                    Ok(socket) => socket,
                    // The launcher's address exists only in its own network namespace.
                    Err(cause) if cause.kind() == ErrorKind::ConnectionRefused => {
                        let copy = self.copy_from_wrapper().filter(|socket| has_inode(socket.as_fd(), contact.inode));
                        let cause = "mpiexec has ended or is in another network namespace";
                        copy.ok_or_else(|| Error(format!("{lost}, and {cause}; {ADVICE}")))?
                    }
                    Err(cause) => return Err(Error(format!("{lost}, and mpiexec gives no other: {cause}"))),
                }
            }
            None => match self.copy_from_wrapper() {
                Some(socket) => socket,
                // A launcher that we do not know may give another kind of socket.
                None if getpeername(self.named()).is_ok() => return Ok(self.named()),
                None => return Err(Error(format!("{lost}; {ADVICE}"))),
            },
        };
        // SAFETY: it is never closed.
        Ok(unsafe { BorrowedFd::borrow_raw(socket.into_raw_fd()) })
    }

    /// Where there is no way back to the launcher, a wrapper that runs the program as its child still has the socket.
    fn copy_from_wrapper(&self) -> Option<OwnedFd> {
        let variables = [format!("PMI_FD={}", self.descriptor), format!("PMI_RANK={}", self.rank)];
        let is_wrapper = |process: &Pid| {
            let environment = lineage::read(process, "environ").unwrap_or_default();
            variables.iter().all(|variable| environment.split('\0').any(|entry| entry == variable))
        };
        let copy = |wrapper| {
            let socket = pidfd_open(wrapper, PidfdFlags::empty())
                .and_then(|process| pidfd_getfd(process, self.descriptor, PidfdGetfdFlags::empty()));
            socket
                .ok()
                .filter(|socket| looks_like_a_launchers(socket.as_fd()) && maker_of(socket.as_fd()) != Some(wrapper))
        };
        // The nearest wrappers may have been given a cleared environment.
        let wrappers = lineage::ancestors().skip_while(|process| !is_wrapper(process)).take_while(is_wrapper);
        let wrappers = lineage::proc_is_ours().then_some(wrappers)?;
        // The outermost is the process that the launcher started.
        wrappers.last().and_then(copy)
    }
}

/// The launcher's process, if it is in our PID namespace.
pub(crate) fn maker_of(socket: BorrowedFd<'_>) -> Option<Pid> {
    passing::peer_of(socket)?.pid
}

fn has_inode(socket: BorrowedFd<'_>, inode: u64) -> bool {
    sockopt::socket_type(socket).is_ok() && fstat(socket).is_ok_and(|stat| stat.st_ino == inode)
}

fn has_hung_up(socket: BorrowedFd<'_>) -> bool {
    rustix::event::poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
}

/// Launchers give one of a pair of sockets, and so neither a connection to a named server nor a pair of our own making.
fn looks_like_a_launchers(socket: BorrowedFd<'_>) -> bool {
    let is_unnamed = |peer: SocketAddrAny| {
        peer.address_family() == AddressFamily::UNIX && peer.addr_len() as usize == size_of::<AddressFamily>()
    };
    getpeername(socket).ok().flatten().is_some_and(is_unnamed) && maker_of(socket) != Some(getpid())
}
