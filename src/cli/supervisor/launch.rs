//! How ranks come under the supervisor: as a job that it starts on its hosts, or as a singleton that was running
//! already and now spawns.

use std::collections::BTreeMap;
use std::os::fd::{FromRawFd, OwnedFd};
use std::time::Instant;

use rustix::io::FdFlags;
use rustix::process::Pid;

use super::Supervisor;
use crate::failure::Failure;
use crate::pmi::Member;
use crate::program::{Image, Program};
use crate::rank::Rank;
use crate::{layout, restart, termination};

/// Takes over the descriptor of `--serve-fd`, and finds the process that made the socket.
pub(super) fn spawner_socket(fd: i32) -> Result<(OwnedFd, Option<Pid>), Failure> {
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
        let counts: Vec<_> = programs.iter().map(|program| program.count).collect();
        let (size, earlier) = (counts.iter().sum(), self.server.member_count());
        let prepare =
            |program: &Program| program.prepare(self.environments.with(&program.variables, &counts, earlier > 0));
        let images = programs.iter().map(prepare).collect::<Result<Vec<_>, _>>()?;
        // Nothing is spent on each rank before this has passed.
        let tally = layout::tally(&self.plan.slots, earlier, size).map_err(Failure::usage)?;
        let captured = self.host.can_capture(tally.get(&None).copied().unwrap_or(0))?;
        let first = self.server.add_job(counts.into_iter(), preput);
        let hosts = layout::hosts_of(&self.plan.slots, first, size);
        self.server.set_mapping(first, layout::mapping(&self.plan.slots, &hosts));
        self.diagnosis.note_hosts(first, &hosts);
        self.singletons.add_job(first, &images);
        self.start_ranks(first, &images, &hosts, &tally, captured).inspect_err(|_| {
            self.host.withdraw_from(first);
            self.remotes.withdraw_from(first);
            self.diagnosis.withdraw_from(&self.server, first);
        })
    }

    fn start_ranks(
        &mut self,
        first: Member,
        images: &[Image],
        hosts: &[Option<&'a str>],
        tally: &BTreeMap<Option<&str>, usize>,
        captured: bool,
    ) -> Result<(), Failure> {
        // For each host, its number and how many of its ranks have been numbered.
        let mut seen = BTreeMap::new();
        let mut members = (first.0..).map(Member).zip(hosts);
        for image in images {
            let mut elsewhere = BTreeMap::<_, Vec<_>>::new();
            for (member, host) in members.by_ref().take(image.count) {
                let next = seen.len();
                let (node, numbered) = seen.entry(*host).or_insert((next, 0));
                let (job, rank) = self.server.place(member);
                let (size, local_rank, local_size, node) = (hosts.len(), *numbered, tally[host], *node);
                let log_folder = restart::log_folder();
                let pin = self.plan.pins.get(rank).filter(|_| job == 0).cloned().flatten();
                let rank = Rank { member, job, rank, size, local_rank, local_size, node, pin, log_folder };
                *numbered += 1;
                self.check_interruption()?;
                match host {
                    Some(host) => elsewhere.entry(*host).or_default().push(rank),
                    None => self.host.start(&rank, image, captured)?,
                }
            }
            for (host, ranks) in elsewhere {
                self.check_interruption()?;
                self.remotes.start(host, image, ranks, &mut self.host.output)?;
            }
        }
        Ok(())
    }

    /// The event loop does not run while ranks start, so a signal or the time limit must be looked for.
    fn check_interruption(&self) -> Result<(), Failure> {
        match self.signals.pending_end() {
            Some(signal) => Err(termination::of_signal(signal)),
            None if self.time_out_at.is_some_and(|at| at <= Instant::now()) => Err(termination::of_time_out(self.plan)),
            None => Ok(()),
        }
    }
}
