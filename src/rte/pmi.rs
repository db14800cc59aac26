//! The client side of PMI-1: lines of `key=value` fields on an inherited socket, one reply for each request. Our
//! `mpiexec`, Hydra and `srun --mpi=pmi2` all serve it.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use ferrule_protocol::contact::SOCKET_REQUEST;
use ferrule_protocol::diagnosis::{self, INVITATION, Notice, Question};
use ferrule_sys::{exports, fork, host, passing};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags};

use crate::connection::{Offer, maker_of};
use crate::launcher::{no_card, number_in};
use crate::mapping::hosts_in;
use crate::{Card, Error, Job, Launcher, Result};

const INIT: &str = "cmd=init pmi_version=1 pmi_subversion=1";

/// One line from the launcher. Launchers differ in which fields they send, and in their order.
pub struct Reply(pub(crate) String);

impl Reply {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn succeeded(&self) -> bool {
        self.get("rc").is_none_or(|code| code == "0")
    }

    fn number(&self, key: &str) -> Option<i32> {
        self.get(key)?.parse().ok().filter(|number| *number >= 0)
    }
}

pub struct Pmi {
    socket: BufReader<UnixStream>,
    /// The name of the job's key-value space.
    space: String,
    /// Our launcher takes `init` again after `finalize`. The others hang up, so they hear `finalize` only at exit.
    restartable: bool,
    takes_notices: bool,
    /// The latest that has come. They come unasked, between replies.
    question: Option<Question>,
    /// Replies that have been read, and not yet received.
    replies: VecDeque<Reply>,
    /// Which hosts the ranks are on, or nothing.
    mapping: String,
    /// Where replies come from, if a thread reads the socket.
    diverted: Option<Receiver<Reply>>,
}

impl Pmi {
    /// `socket` stays open until exit. Hydra kills a rank that closes it, even before the rank has said why.
    pub(crate) fn join(offer: &Offer, socket: BorrowedFd<'static>) -> Result<(Job, Self)> {
        let (rank, size) = (offer.rank, offer.size);
        fcntl_setfd(socket, FdFlags::CLOEXEC).map_err(lost)?;
        fork::close_in_children(socket);
        let mut pmi = Self::open(socket.try_clone_to_owned().map_err(lost)?.into())?;

        let is_in_own_network = passing::is_in_own_network(socket);
        if let Some(contact) = offer.contact {
            host::adopt_identity(contact.host);
            if is_in_own_network != Some(true) {
                exports::use_socket(pmi.request_socket()?);
            }
        }
        pmi.mapping = pmi.get("PMI_process_mapping")?.unwrap_or_default();
        if pmi.has_made_up_mapping(size) {
            pmi.mapping.clear();
        }
        let hosts = hosts_in(&pmi.mapping, size).unwrap_or_default();
        let beside = || (0..size).zip(&hosts).filter(|(_, host)| **host == hosts[rank as usize]).map(|(rank, _)| rank);
        let job = Job {
            id: host::digest(&pmi.space),
            rank,
            size,
            life: 0,
            local_size: if hosts.is_empty() { size } else { beside().count() as u32 },
            first_on_host: beside().next(),
            is_isolated: is_in_own_network == Some(false),
            appnum: pmi.request("cmd=get_appnum")?.number("appnum"),
            universe_size: pmi.request("cmd=get_universe_size")?.number("size"),
            spawned: number_in("PMI_SPAWNED")?.is_some_and(|spawned| spawned != 0),
            own_launcher: pmi.restartable,
            launcher_pid: maker_of(socket).map(|pid| pid.as_raw_nonzero()),
        };
        Ok((job, pmi))
    }

    /// Slurm gives each rank a host of its own if it cannot describe the distribution. Its spaces are named `JOB.STEP`.
    fn has_made_up_mapping(&self, size: u32) -> bool {
        self.mapping == format!("(vector,(0,{size},1))")
            && self.space.split('.').all(|number| number.parse::<u32>().is_ok())
            && number_in("SLURM_STEP_NUM_NODES").is_ok_and(|nodes| nodes.is_some_and(|nodes| nodes < size))
    }

    /// It reads past the buffer, which would lose the descriptor. Nothing else that may come so early matters.
    fn request_socket(&mut self) -> Result<OwnedFd> {
        self.send(format!("{SOCKET_REQUEST}\n").as_bytes())?;
        let mut bytes = [0; 4096];
        loop {
            match passing::receive(self.socket.get_ref().as_fd(), &mut bytes, RecvFlags::empty()).map_err(lost)? {
                (_, Some(socket)) => return Ok(socket),
                (0, None) => return Err(lost("it hung up")),
                (len, None) if String::from_utf8_lossy(&bytes[..len]).contains(SOCKET_REQUEST) => {
                    return Err(Error("the launcher has no socket for this rank; see ulimit -n".into()));
                }
                _ => {}
            }
        }
    }

    /// Greets the launcher at the other end of `socket`.
    pub fn open(socket: UnixStream) -> Result<Self> {
        fork::close_in_children(socket.as_fd());
        let mut pmi = Self {
            socket: BufReader::new(socket),
            space: String::new(),
            restartable: false,
            takes_notices: false,
            question: None,
            replies: VecDeque::new(),
            mapping: String::new(),
            diverted: None,
        };
        let welcome = pmi.demand(INIT)?;
        pmi.restartable = welcome.get("ferrule").is_some();
        pmi.takes_notices = welcome.get(INVITATION.0) == Some(INVITATION.1);
        pmi.space = pmi.demand("cmd=get_my_kvsname")?.get("kvsname").unwrap_or_default().to_owned();
        Ok(pmi)
    }

    /// Sends `lines`, which end with a newline, without waiting for a reply.
    pub fn send(&mut self, lines: &[u8]) -> Result<()> {
        let mut rest = lines;
        while !rest.is_empty() {
            let sent = retry_on_intr(|| rustix::net::send(self.socket.get_ref(), rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.map_err(lost)?..];
        }
        Ok(())
    }

    /// Leaves reading to another thread, which `start` gives the socket. No reply may be on its way.
    pub(crate) fn divert(&mut self, start: impl FnOnce(UnixStream) -> std::io::Result<Receiver<Reply>>) -> Result<()> {
        let replies =
            self.socket.get_ref().try_clone().inspect(|copy| fork::close_in_children(copy.as_fd())).and_then(start);
        self.diverted = Some(replies.map_err(|error| Error(format!("cannot listen to the launcher: {error}")))?);
        Ok(())
    }

    pub fn receive(&mut self) -> Result<Reply> {
        loop {
            if let Some(reply) = self.replies.pop_front() {
                return Ok(reply);
            }
            let line = self.read_line()?;
            self.sort(line);
        }
    }

    fn sort(&mut self, line: Reply) {
        match diagnosis::decode(line.0.as_bytes()) {
            Some(question) => self.question = Some(question),
            None => self.replies.push_back(line),
        }
    }

    /// Reads the lines that have come, after waiting so long for the first.
    fn catch_up(&mut self, mut patience: Duration) -> Result<()> {
        loop {
            let line = match &self.diverted {
                Some(lines) => lines.recv_timeout(patience).ok(),
                None => self.is_readable(patience).then(|| self.read_line()).transpose()?,
            };
            let Some(line) = line else { return Ok(()) };
            self.sort(line);
            patience = Duration::ZERO;
        }
    }

    fn is_readable(&self, patience: Duration) -> bool {
        let mut interest = [PollFd::new(self.socket.get_ref(), PollFlags::IN)];
        !self.socket.buffer().is_empty()
            || rustix::event::poll(&mut interest, Timespec::try_from(patience).ok().as_ref()) == Ok(1)
    }

    pub fn takes_notices(&self) -> bool {
        self.takes_notices
    }

    pub fn notify(&mut self, notice: &Notice) {
        // A launcher that is gone takes its ranks with it.
        let _ = self.send(format!("{}\n", diagnosis::encode(notice)).as_bytes());
    }

    /// The latest question that has come since the last call. It does not wait.
    pub fn take_question(&mut self) -> Option<Question> {
        self.catch_up(Duration::ZERO).ok().and(self.question.take())
    }

    fn read_line(&mut self) -> Result<Reply> {
        if let Some(replies) = &self.diverted {
            let patience = self.socket.get_ref().read_timeout().ok().flatten();
            return replies.recv_timeout(patience.unwrap_or(Duration::MAX)).map_err(|_| lost("it hung up"));
        }
        let mut line = String::new();
        match self.socket.read_line(&mut line).map_err(lost)? {
            0 => Err(lost("it hung up")),
            _ => Ok(Reply(line)),
        }
    }

    /// Waits so long for a line that was asked for with `send`, or for the launcher's end.
    pub(crate) fn has_spoken(&mut self, patience: Duration) -> bool {
        self.catch_up(patience).is_err() || !self.replies.is_empty()
    }

    pub fn request(&mut self, line: &str) -> Result<Reply> {
        self.send(format!("{line}\n").as_bytes())?;
        self.receive()
    }

    /// A request whose refusal is an error.
    fn demand(&mut self, line: &str) -> Result<Reply> {
        let reply = self.request(line)?;
        if !reply.succeeded() {
            return Err(Error(format!("the launcher answered \"{line}\" with \"{}\"", reply.0.trim_end())));
        }
        Ok(reply)
    }

    /// A value from the job's key-value space.
    pub fn get(&mut self, key: &str) -> Result<Option<String>> {
        let reply = self.request(&format!("cmd=get kvsname={} key={key}", self.space))?;
        Ok(reply.get("value").filter(|_| reply.succeeded()).map(str::to_owned))
    }
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error(format!("lost the connection to the launcher: {cause}"))
}

impl Launcher for Pmi {
    fn publish(&mut self, rank: u32, card: &Card) -> Result<()> {
        self.demand(&format!("cmd=put kvsname={} key=ferrule-{rank} value={}", self.space, card.0))?;
        self.demand("cmd=barrier_in").map(drop)
    }

    fn lookup(&mut self, rank: u32) -> Result<Card> {
        let card = self.get(&format!("ferrule-{rank}"))?.map(Card);
        card.ok_or_else(|| no_card(rank))
    }

    fn hosts(&mut self, size: u32) -> Option<Vec<u32>> {
        hosts_in(&self.mapping, size)
    }

    fn suspend(&mut self) -> Result<()> {
        if self.restartable { self.demand("cmd=finalize").map(drop) } else { Ok(()) }
    }

    fn resume(&mut self) -> Result<()> {
        if self.restartable { self.demand(INIT).map(drop) } else { Ok(()) }
    }

    fn leave(&mut self) {
        if !self.restartable {
            // The process is exiting, and a launcher that is gone needs no farewell.
            let _ = self.request("cmd=finalize");
        }
    }

    fn abort(&mut self, code: i32) {
        // Exiting first would race with the request, and the launcher might report the exit instead.
        const GRACE: Duration = Duration::from_secs(2);
        let _ = self.socket.get_ref().set_read_timeout(Some(GRACE));
        let _ = self.request(&format!("cmd=abort exitcode={code}"));
    }

    fn pmi(&mut self) -> Option<&mut Pmi> {
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn noise_from_the_launcher_gives_values_or_errors_that_blame_it(
            noise in prop::collection::vec(
                prop_oneof![
                    20 => "(cmd=|rc=|rc=0|value=|kvsname=|[ =\n\0é]|-1|ab){1,6}".prop_map(String::into_bytes),
                    1 => prop::collection::vec(any::<u8>(), 0..9),
                ],
                0..30,
            ),
        ) {
            let (ours, mut theirs) = UnixStream::pair().unwrap();
            theirs.write_all(&noise.concat()).unwrap();
            theirs.shutdown(std::net::Shutdown::Write).unwrap();
            let talk = || -> Result<()> {
                let mut pmi = Pmi::open(ours)?;
                pmi.publish(0, &Card::default())?;
                loop {
                    if let Some(value) = pmi.get("key")? {
                        assert!(!value.contains(char::is_whitespace));
                    }
                }
            };
            prop_assert!(talk().unwrap_err().0.contains("the launcher"));
        }
    }

    #[test]
    fn fields_are_found_in_any_order() {
        let reply = Reply("cmd=get_result value=a=b rc=0 \n".into());
        assert!(reply.succeeded() && reply.get("value") == Some("a=b") && reply.get("val").is_none());
        assert!(!Reply("cmd=get_result rc=-1 msg=none".into()).succeeded());
    }
}
