//! How ranks come under the supervisor: as a job that it starts on its hosts, or as a guest that was running already.

use std::collections::BTreeMap;
use std::os::fd::{FromRawFd, OwnedFd};

use rustix::io::FdFlags;
use rustix::process::Pid;

use super::Supervisor;
use crate::failure::Failure;
use crate::host::Rank;
use crate::pmi::Member;
use crate::program::{Image, Program};
use crate::{layout, restart};

/// Takes over the descriptor of `--serve-fd`, and finds the process that made the socket.
pub(super) fn guest_socket(fd: i32) -> Result<(OwnedFd, Option<Pid>), Failure> {
    // SAFETY: asking for the flags of any number is harmless.
    if fd < 3 || unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0 {
        return Err(Failure::usage(format!("--serve-fd: {fd} is not an open descriptor above 2")));
    }
    // SAFETY: it is open, and inherited: we have opened nothing yet.
    let socket = unsafe { OwnedFd::from_raw_fd(fd) };
    (rustix::net::sockopt::socket_type(&socket).and(rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)))
        .map_err(|error| Failure::system(&format!("serve descriptor {fd}"), error))?;
    let pid = rustix::net::sockopt::socket_peercred(&socket).ok().map(|peer| peer.pid);
    Ok((socket, pid))
}

impl<'a> Supervisor<'a> {
    /// Starts all of a job or none of it.
    pub(super) fn launch(&mut self, programs: &[Program], preput: Vec<(Vec<u8>, Vec<u8>)>) -> Result<(), Failure> {
        let images = programs.iter().map(|program| program.prepare(self.environments.with(&program.variables)));
        let images = images.collect::<Result<Vec<_>, _>>()?;
        let size = images.iter().map(|image| image.count).sum();
        let first = self.server.add_job(images.iter().map(|image| image.count), preput);
        let hosts = layout::hosts_of(&self.plan.slots, first, size);
        self.server.set_mapping(first, layout::mapping(&self.plan.slots, &hosts));
        self.diagnosis.note_hosts(first, &hosts);
        self.start_ranks(first, &images, &hosts).inspect_err(|_| {
            self.host.withdraw_from(first);
            self.remotes.withdraw_from(first);
            self.diagnosis.withdraw_from(&self.server, first);
        })
    }

    fn start_ranks(&mut self, first: Member, images: &[Image], hosts: &[Option<&'a str>]) -> Result<(), Failure> {
        // For each host, its ranks and how many of them have been numbered.
        let mut tally = BTreeMap::<_, (usize, usize)>::new();
        hosts.iter().for_each(|host| tally.entry(*host).or_default().0 += 1);
        let captured = self.host.can_capture(tally.get(&None).map_or(0, |here| here.0))?;
        let mut members = (first.0..).map(Member).zip(hosts);
        for image in images {
            let mut elsewhere = BTreeMap::<_, Vec<_>>::new();
            for (member, host) in members.by_ref().take(image.count) {
                let ((job, rank), (local_size, numbered)) =
                    (self.server.place(member), tally.entry(*host).or_default());
                let (size, local_rank, local_size) = (hosts.len(), *numbered, *local_size);
                let rank = Rank { member, job, rank, size, local_rank, local_size, log_folder: restart::log_folder() };
                *numbered += 1;
                match host {
                    Some(host) => elsewhere.entry(*host).or_default().push(rank),
                    None => self.host.start(&rank, image, captured)?,
                }
            }
            elsewhere
                .into_iter()
                .try_for_each(|(host, ranks)| self.remotes.start(host, image, ranks, &mut self.host.output))?;
        }
        Ok(())
    }
}
