//! The client side of PMI-1: lines of `key=value` fields on an inherited socket, one reply for each request. Our
//! `mpiexec`, Hydra and `srun --mpi=pmi2` all serve it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ferrule_protocol::contact::SOCKET_REQUEST;
use ferrule_protocol::diagnosis::{self, INVITATION, Question, StatusMessage};
use ferrule_sys::mutex::lock;
use ferrule_sys::{exports, fork, host, passing};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags};

use crate::connection::{PmiEnvironment, maker_of};
use crate::launcher::{Client, no_business_card, number_in};
use crate::mapping::hosts_in;
use crate::replies::{Replies, Reply, lost};
use crate::{BusinessCard, Error, Job, Result};

const INIT: &str = "cmd=init pmi_version=1 pmi_subversion=1";

/// How long a thread that holds a channel may wait for a reply.
const PROMPT: Duration = Duration::from_millis(20);

/// Any thread may use it. Their requests take turns, and what needs no reply does not wait for its turn.
pub struct Pmi {
    socket: Arc<UnixStream>,
    sending: Mutex<()>,
    /// Held from a request until its reply.
    replies: Mutex<Replies>,
    /// The name of the job's key-value space.
    space: String,
    /// Our launcher takes `init` again after `finalize`. The others hang up, so they hear `finalize` only at exit.
    restartable: bool,
    takes_status_messages: bool,
    /// Which hosts the ranks are on, or nothing.
    mapping: String,
}

impl Pmi {
    /// `socket` stays open until exit. Hydra kills a rank that closes it, even before the rank has said why.
    pub(crate) fn join(environment: &PmiEnvironment, socket: BorrowedFd<'static>) -> Result<(Job, Self)> {
        let (rank, size) = (environment.rank, environment.size);
        fcntl_setfd(socket, FdFlags::CLOEXEC).map_err(lost)?;
        fork::close_in_children(socket);
        let mut pmi = Self::open(socket.try_clone_to_owned().map_err(lost)?.into())?;

        let is_in_own_network = passing::is_in_own_network(socket);
        if let Some(contact) = environment.contact {
            host::adopt_identity(contact.host);
            if is_in_own_network != Some(true) {
                exports::use_socket(pmi.request_descriptor(SOCKET_REQUEST)?);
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
            incarnation: 0,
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
    pub(crate) fn request_descriptor(&self, request: &str) -> Result<OwnedFd> {
        self.send(format!("{request}\n").as_bytes())?;
        let mut bytes = [0; 4096];
        loop {
            match passing::receive(self.socket.as_fd(), &mut bytes, RecvFlags::empty()).map_err(lost)? {
                (_, Some(descriptor)) => return Ok(descriptor),
                (0, None) => return Err(lost("it hung up")),
                (len, None) if String::from_utf8_lossy(&bytes[..len]).contains(request) => {
                    return Err(Error("the launcher cannot pass a descriptor to this rank; see ulimit -n".into()));
                }
                _ => {}
            }
        }
    }

    /// Greets the launcher at the other end of `socket`.
    pub fn open(socket: UnixStream) -> Result<Self> {
        fork::close_in_children(socket.as_fd());
        let (socket, (sending, space, restartable, takes_status_messages, mapping)) =
            (Arc::new(socket), Default::default());
        let replies = Mutex::new(Replies::new(Arc::clone(&socket)));
        let mut pmi = Self { socket, sending, replies, space, restartable, takes_status_messages, mapping };
        let welcome = pmi.demand(INIT)?;
        pmi.restartable = welcome.get("ferrule").is_some();
        pmi.takes_status_messages = welcome.get(INVITATION.0) == Some(INVITATION.1);
        pmi.space = pmi.demand("cmd=get_my_kvsname")?.get("kvsname").unwrap_or_default().to_owned();
        Ok(pmi)
    }

    /// Sends `lines`, which end with a newline, without waiting for a reply.
    pub fn send(&self, lines: &[u8]) -> Result<()> {
        let (_turn, mut rest) = (lock(&self.sending), lines);
        while !rest.is_empty() {
            let sent = retry_on_intr(|| rustix::net::send(&*self.socket, rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.map_err(lost)?..];
        }
        Ok(())
    }

    /// Leaves reading to another thread, which `start` gives the socket. No reply may be on its way.
    pub(crate) fn divert(&self, start: impl FnOnce(UnixStream) -> std::io::Result<Receiver<Reply>>) -> Result<()> {
        let replies = self.socket.try_clone().inspect(|copy| fork::close_in_children(copy.as_fd())).and_then(start);
        lock(&self.replies).diverted =
            Some(replies.map_err(|error| Error(format!("cannot listen to the launcher: {error}")))?);
        Ok(())
    }

    pub fn takes_status_messages(&self) -> bool {
        self.takes_status_messages
    }

    pub fn notify(&self, status: &StatusMessage) {
        // A launcher that is gone takes its ranks with it.
        let _ = self.send(format!("{}\n", diagnosis::encode(status)).as_bytes());
    }

    /// The latest question that has come since the last call. It does not wait, not even for another thread's request.
    pub fn take_question(&self) -> Option<Question> {
        let mut replies = self.replies.try_lock().ok()?;
        replies.catch_up(Duration::ZERO).ok().and(replies.question.take())
    }

    /// Waits so long for a line that was asked for with `send`, or for the launcher's end.
    pub(crate) fn has_replied(&self, timeout: Duration) -> bool {
        lock(&self.replies).catch_up(timeout).unwrap_or(true)
    }

    pub fn request(&self, line: &str) -> Result<Reply> {
        self.exchange(format!("{line}\n").as_bytes())
    }

    /// Sends `lines`, which end with a newline, and waits for their one reply.
    pub(crate) fn exchange(&self, lines: &[u8]) -> Result<Reply> {
        let mut replies = lock(&self.replies);
        replies.skip_unwanted()?;
        self.send(lines)?;
        replies.receive()
    }

    /// Gives up a request, which must be harmless to repeat, unless its turn and its reply come at once.
    fn request_if_prompt(&self, line: &str) -> Result<Option<Reply>> {
        let Ok(mut replies) = self.replies.try_lock() else { return Ok(None) };
        if replies.is_next_unwanted {
            replies.catch_up(Duration::ZERO)?;
        }
        if replies.is_next_unwanted {
            return Ok(None);
        }
        self.send(format!("{line}\n").as_bytes())?;
        replies.is_next_unwanted = !replies.catch_up(PROMPT)?;
        (!replies.is_next_unwanted).then(|| replies.receive()).transpose()
    }

    /// A request whose refusal is an error.
    fn demand(&self, line: &str) -> Result<Reply> {
        let reply = self.request(line)?;
        if !reply.succeeded() {
            return Err(Error(format!("the launcher answered \"{line}\" with \"{}\"", reply.0.trim_end())));
        }
        Ok(reply)
    }

    /// A value from the job's key-value space.
    pub fn get(&self, key: &str) -> Result<Option<String>> {
        self.request(&self.line_to_get(key)).map(value_in)
    }

    fn line_to_get(&self, key: &str) -> String {
        format!("cmd=get kvsname={} key={key}", self.space)
    }
}

fn value_in(reply: Reply) -> Option<String> {
    reply.get("value").filter(|_| reply.succeeded()).map(str::to_owned)
}

impl Client for Pmi {
    fn publish(&self, rank: u32, card: &BusinessCard) -> Result<()> {
        self.demand(&format!("cmd=put kvsname={} key=ferrule-{rank} value={}", self.space, card.0))?;
        self.demand("cmd=barrier_in").map(drop)
    }

    fn lookup(&self, rank: u32) -> Result<BusinessCard> {
        let card = self.get(&format!("ferrule-{rank}"))?.map(BusinessCard);
        card.ok_or_else(|| no_business_card(rank))
    }

    fn lookup_if_prompt(&self, rank: u32) -> Result<Option<BusinessCard>> {
        let reply = self.request_if_prompt(&self.line_to_get(&format!("ferrule-{rank}")))?;
        reply.map(|reply| value_in(reply).map(BusinessCard).ok_or_else(|| no_business_card(rank))).transpose()
    }

    fn hosts(&self, size: u32) -> Option<Vec<u32>> {
        hosts_in(&self.mapping, size)
    }

    fn suspend(&self) -> Result<()> {
        if self.restartable { self.demand("cmd=finalize").map(drop) } else { Ok(()) }
    }

    fn resume(&self) -> Result<()> {
        if self.restartable { self.demand(INIT).map(drop) } else { Ok(()) }
    }

    fn leave(&self) {
        if !self.restartable {
            // The process is exiting, and a launcher that is gone need not be told.
            let _ = self.request("cmd=finalize");
        }
    }

    fn abort(&self, code: i32) {
        // Exiting first would race with the request, and the launcher might report the exit instead.
        const GRACE: Duration = Duration::from_secs(2);
        let _ = self.socket.set_read_timeout(Some(GRACE));
        if self.send(format!("cmd=abort exitcode={code}\n").as_bytes()).is_ok() {
            // Another thread's request may go unanswered for long.
            match self.replies.try_lock() {
                Ok(mut replies) => drop(replies.receive()),
                Err(_) => std::thread::sleep(GRACE),
            }
        }
    }

    fn pmi(&self) -> Option<&Pmi> {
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
                let pmi = Pmi::open(ours)?;
                pmi.publish(0, &BusinessCard::default())?;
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
    fn a_late_answer_to_a_lookup_is_not_taken_for_the_next_reply() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(b"cmd=response_to_init\ncmd=my_kvsname kvsname=job\n").unwrap();
        let pmi = Pmi::open(ours).unwrap();
        assert_eq!([1, 2].map(|rank| pmi.lookup_if_prompt(rank).unwrap()), [None, None]);
        theirs.write_all(b"cmd=get_result value=one\ncmd=get_result value=two\n").unwrap();
        assert_eq!(pmi.lookup(2).unwrap().0, "two");
    }

    #[test]
    fn fields_are_found_in_any_order() {
        let reply = Reply("cmd=get_result value=a=b rc=0 \n".into());
        assert!(reply.succeeded() && reply.get("value") == Some("a=b") && reply.get("val").is_none());
        assert!(!Reply("cmd=get_result rc=-1 msg=none".into()).succeeded());
    }
}
