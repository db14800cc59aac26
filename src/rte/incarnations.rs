//! The incarnations of ranks that may be restarted: one for each time that a rank is started. Transports know each by a
//! name of its own, so that nothing which one has left behind, in a ring or a socket, is taken for the next one's.

use std::fs::File;
use std::time::Duration;

use ferrule_protocol::LOG_VARIABLE;
use ferrule_protocol::contact::LOG_REQUEST;

use crate::{Error, Peer, Pmi, ProcessName, Result, Runtime};

impl Runtime {
    fn name_of_incarnation(&self, rank: u32, incarnation: u32) -> ProcessName {
        ProcessName { job: self.job.id, rank: u64::from(rank) | u64::from(incarnation) << 32 }
    }

    /// The name by which transports know this process.
    pub fn own_name(&self) -> ProcessName {
        self.name_of_incarnation(self.job.rank, self.job.incarnation)
    }

    fn own_launcher(&self) -> Result<&Pmi> {
        let pmi = self.launcher.pmi().filter(|_| self.job.own_launcher && std::env::var_os(LOG_VARIABLE).is_some());
        pmi.ok_or_else(|| Error("ft_on_failure is restart, which only Ferrule's mpiexec can be asked for".into()))
    }

    /// The last incarnation of `rank` that the launcher has started.
    pub fn incarnation_of(&self, rank: u32) -> Result<u32> {
        let reply = self.own_launcher()?.request(&format!("cmd=ferrule_life rank={rank}"))?;
        reply
            .get("life")
            .and_then(|incarnation| incarnation.parse().ok())
            .ok_or_else(|| Error("the launcher named no incarnation".into()))
    }

    /// The last incarnation of `rank` that has published its business card.
    pub fn latest_incarnation(&self, rank: u32) -> Result<Peer> {
        let card = self.launcher.client.lookup(rank)?;
        let incarnation = card.get("life").and_then(|incarnation| incarnation.parse().ok());
        let incarnation =
            incarnation.ok_or_else(|| Error(format!("rank {rank} does not log its messages, but this rank does")))?;
        let peer = self.processes.intern(self.name_of_incarnation(rank, incarnation));
        self.processes.set_business_card(peer, card);
        Ok(peer)
    }

    /// It comes over the socket, since a rank in a container cannot open the launcher's files.
    pub fn message_log(&self) -> Result<File> {
        self.own_launcher()?.request_descriptor(LOG_REQUEST).map(File::from)
    }

    /// Tells the launcher that the streams and files are as at the checkpoint with this number, where 0 is the end of the
    /// prologue. `unread` bytes of standard input wait in a buffer.
    pub fn mark_checkpoint(&self, checkpoint: u64, unread: usize) -> Result<()> {
        self.tell(&format!("cmd=ferrule_mark checkpoint={checkpoint} unread={unread}"))
    }

    /// Tells the launcher that they now go on from that mark. It ends the job if they cannot.
    pub fn skip_to_checkpoint(&self, checkpoint: u64) -> Result<()> {
        self.tell(&format!("cmd=ferrule_skip checkpoint={checkpoint}"))
    }

    /// Says whether the files that this process uses from now on are the library's, and not the program's.
    pub fn use_own_files(&self, own: bool) -> Result<()> {
        self.tell(&format!("cmd=ferrule_own_files own={}", u8::from(own)))
    }

    /// Says that the replay has done again all that other ranks may have seen of the earlier incarnations.
    pub fn report_caught_up(&self) -> Result<()> {
        self.tell("cmd=ferrule_caught_up")
    }

    fn tell(&self, line: &str) -> Result<()> {
        self.own_launcher()?.request(line).map(drop)
    }

    /// Asks to exit with `code`, once the process has nothing else left to do. See [`Runtime::may_exit`].
    pub fn ask_to_exit(&self, code: u8) -> Result<()> {
        // The process that the launcher has started leads its group. A script around us may have more to do.
        // SAFETY: the calls have no preconditions. In a PID namespace the group may be 0, which rustix does not expect.
        let last = u8::from(unsafe { libc::getpgrp() == libc::getpid() });
        self.own_launcher()?.send(format!("cmd=ferrule_leave code={code} last={last}\n").as_bytes())
    }

    /// Waits so long for word that every rank has asked to exit, or that the launcher is gone.
    pub fn may_exit(&self, timeout: Duration) -> bool {
        self.own_launcher().map_or(true, |pmi| pmi.has_replied(timeout))
    }
}
