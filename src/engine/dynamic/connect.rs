//! Connecting and accepting. The caller opens a port of its own and sends its name; the listener answers there that it
//! is ready; and the caller confirms, unless it has given up. Only then do the two exchange their groups, so neither is
//! left with half a connection.

use std::os::fd::BorrowedFd;
use std::pin::pin;
use std::time::{Duration, Instant};

use ferrule_pml::{Context, Envelope};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use super::port::{self, Address, LONGEST_NAME, Port};
use crate::channel::ChannelId;
use crate::coll::Team;
use crate::constructors::inter::{self, Bridge};
use crate::constructors::participants::Participants;
use crate::group::Peer;
use crate::handle::CommHandle;
use crate::info::Info;
use crate::object::errhandler::Handler;
use crate::{Class, Result, p2p, wait, with};

tunable!(
    live CONNECT_TIMEOUT,
    "mpi_connect_timeout",
    Kind::Number { default: 0, min: 0, max: 1 << 30 },
    "How many seconds `MPI_Comm_connect` waits to be accepted if it has no `timeout` hint. 0 means a day on one host, \
     and 180 s across hosts."
);

/// The standard has a call time out in the end, but a busy server should not lose its queue.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// How long to wait for a process on another host, whose end we would not see.
const REMOTE_TIMEOUT: Duration = Duration::from_secs(180);
const YES: &[u8] = b"yes";
const NO: &[u8] = b"no";

/// The tags of the three messages. The bridge has tag 0.
#[derive(Clone, Copy)]
enum Step {
    Request = 1,
    Answer,
    Confirmation,
}

impl Step {
    fn envelope(self, context: Context) -> Envelope {
        Envelope { context, source: 0, tag: self as i32 }
    }

    /// Waits only for the connection, since the other process may never listen.
    fn post(self, to: Peer, context: Context, bytes: &[u8]) -> Result<()> {
        let connect = || with(|engine| engine.pml().router.connect(to)).map_err(|cause| error!(Port, "{cause}"));
        watch(|| Ok(connect()?.then_some(())), || Ok(()))?;
        let (team, bytes) = (Team::new(context, self as i32, 0, [to].into_iter().collect()), bytes.to_vec());
        wait::in_background(ChannelId::MAIN, async move { team.send_slice(0, &bytes).await.or(Ok(())) });
        Ok(())
    }

    fn await_on(self, context: Context, go_on: impl FnMut() -> Result<()>) -> Result<Vec<u8>> {
        let mut arrival = pin!(p2p::receive_vec(ferrule_pml::ANYONE, self.envelope(context)));
        let arrived =
            || wait::ThreadWaiter::default().poll(arrival.as_mut()).ok().map(|message| Ok(message?.1)).transpose();
        watch(arrived, go_on)
    }
}

/// Drives progress until `check` finds something or `go_on` fails. The wait loop cannot do this, since it sleeps until
/// a message comes.
fn watch<T>(mut check: impl FnMut() -> Result<Option<T>>, mut go_on: impl FnMut() -> Result<()>) -> Result<T> {
    const LONGEST_SLEEP: Duration = Duration::from_millis(2);
    let start = Instant::now();
    loop {
        // What was sent before the reason to stop arose still counts.
        let outcome = go_on();
        wait::poll();
        if let Some(found) = check()? {
            return Ok(found);
        }
        outcome?;
        std::thread::sleep((start.elapsed() / 16).min(LONGEST_SLEEP));
    }
}

/// The time that the `timeout` hint allows, in seconds.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    start: Instant,
    limit: Option<Duration>,
}

impl Deadline {
    pub(super) fn new(info: &Info) -> Result<Self> {
        let parse = |text: &str| {
            let limit = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            limit.ok_or_else(|| error!(InfoValue, "timeout is \"{text}\", but must be a number of seconds"))
        };
        Ok(Self { limit: info.get("timeout").map(parse).transpose()?, ..Self::endless() })
    }

    pub(super) fn endless() -> Self {
        Self { start: Instant::now(), limit: None }
    }

    /// For `MPI_Comm_connect`, where a tunable stands in for the hint.
    fn of_caller(info: &Info) -> Result<Self> {
        let (hinted, seconds) = (Self::new(info)?, CONNECT_TIMEOUT.get());
        Ok(Self { limit: hinted.limit.or((seconds > 0).then(|| Duration::from_secs(seconds))), ..hinted })
    }

    pub(super) fn check(self, class: Class) -> Result<()> {
        match self.limit.filter(|limit| self.start.elapsed() >= *limit) {
            Some(limit) => Err(crate::Error::new(class, format_args!("no connection was made within {limit:?}"))),
            None => Ok(()),
        }
    }

    /// Whether to go on waiting for the owner of a port.
    fn check_for(self, other: &Address) -> Result<()> {
        let limit = self.limit.or(Some(if other.is_watchable() { LOCAL_TIMEOUT } else { REMOTE_TIMEOUT }));
        other.check().and(Self { limit, ..self }.check(Class::Port))
    }
}

/// Reads a request, and answers it if its caller may still be there.
fn answer(request: &[u8], word: &[u8]) -> Result<Address> {
    let caller = Address::parse(&String::from_utf8_lossy(request))?;
    caller.check()?;
    Step::Answer.post(caller.owner, caller.context, word).map(|()| caller)
}

/// Waits for a caller at the port that has `context`.
pub(super) fn listen(context: Context, mut go_on: impl FnMut() -> Result<()>) -> Result<Bridge> {
    loop {
        let Ok(caller) = answer(&Step::Request.await_on(context, &mut go_on)?, YES) else { continue };
        let deadline = Deadline::endless();
        if Step::Confirmation
            .await_on(caller.context, || deadline.check_for(&caller))
            .is_ok_and(|outcome| outcome == YES)
        {
            return Ok(Bridge::to(caller.owner, caller.context));
        }
    }
}

/// Refuses the callers that wait at a port that is closing.
pub(super) fn refuse_callers(context: Context) -> Result<()> {
    wait::poll();
    while with(|engine| engine.pml().probe(Step::Request.envelope(context))).is_some() {
        // A caller that cannot be told has left already.
        let _ = answer(&Step::Request.await_on(context, || Ok(()))?, NO);
    }
    Ok(())
}

/// Joins `participants` to those who accept at a port. Only the root asks `target` for its name and the time to wait.
pub(super) fn call(
    participants: &Participants,
    root: usize,
    target: impl FnOnce() -> Result<(String, Deadline)>,
) -> Result<CommHandle> {
    // The listener watches this port until the connection stands.
    let mut own_port = None;
    inter::join(participants, root, || {
        let (name, deadline) = target()?;
        let (listener, own) = (Address::parse(&name)?, own_port.insert(Port::open()?));
        listener.check()?;
        require!(participants.group().rank_of(listener.owner).is_none(), Port, "the port belongs to a member of comm");
        Step::Request.post(listener.owner, listener.context, own.name.as_bytes())?;
        match Step::Answer.await_on(own.context, || deadline.check_for(&listener)) {
            Ok(answer) if answer == YES => Step::Confirmation.post(listener.owner, own.context, YES)?,
            Ok(_) => return Err(error!(Port, "the port has been closed")),
            Err(error) if listener.is_watchable() => return Err(error),
            Err(error) => return Step::Confirmation.post(listener.owner, own.context, NO).and(Err(error)),
        }
        Ok(Bridge::to(listener.owner, own.context))
    })
}

pub(super) fn rooted(comm: CommHandle, root: i32) -> Result<Participants> {
    with(|engine| {
        engine.require_no_replay()?;
        let participants = engine.led_participants(comm, root, Class::Root, ["comm", "root"])?;
        // Each new connection clears away the ended processes of earlier ones.
        engine.pml().router.release_departed();
        Ok(participants)
    })
}

/// `port` is the port's name and the hints, which only the root is asked for.
pub fn connect(comm: CommHandle, root: i32, port: impl FnOnce() -> Result<(String, Info)>) -> Result<CommHandle> {
    call(&rooted(comm, root)?, root as usize, || {
        port().and_then(|(name, info)| Ok((name, Deadline::of_caller(&info)?)))
    })
}

/// `port` is as for [`connect`].
pub fn accept(comm: CommHandle, root: i32, port: impl FnOnce() -> Result<(String, Info)>) -> Result<CommHandle> {
    inter::join(&rooted(comm, root)?, root as usize, || {
        let (name, info) = port()?;
        let deadline = Deadline::new(&info)?;
        // Another thread may close the port meanwhile.
        listen(port::context_of(&name)?, || port::context_of(&name).and(deadline.check(Class::Port)))
    })
}

/// Connects to the process at the other end of a socket, which carries only the names of a port each way.
pub fn join(descriptor: i32) -> Result<CommHandle> {
    require!(descriptor >= 0, Arg, "fd is {descriptor}, but must be a connected socket");
    with(|engine| engine.require_no_replay())?;
    let own = Port::open()?;
    // SAFETY: the number is only passed to the kernel, which refuses it if it is not an open socket.
    let theirs = swap_names(unsafe { BorrowedFd::borrow_raw(descriptor) }, &own.name)?;
    let other = Address::parse(&theirs)?;
    let participants = with(|engine| {
        let handler = engine.object(CommHandle::SELF).map(|object| object.handler.clone());
        let alone = [engine.pml().me()].into_iter().collect();
        Participants::meeting(engine, alone, &own.name, handler.unwrap_or(Handler::Fatal))
    });
    let (participants, deadline) = (participants.expect("we are in our own group"), Deadline::endless());
    match own.name < theirs {
        true => inter::join(&participants, 0, || listen(own.context, || deadline.check_for(&other))),
        false => call(&participants, 0, || Ok((theirs, deadline))),
    }
}

/// Reads no byte beyond the other's record, so the program can go on using the socket.
fn swap_names(socket: BorrowedFd<'_>, name: &str) -> Result<String> {
    let (ours, mut theirs) = (format!("{name:LONGEST_NAME$}"), [0; LONGEST_NAME]);
    let (mut sent, mut received) = (0, 0);
    let moved = |outcome| match outcome {
        Ok(0) => Err(error!(Other, "the other end of fd was closed")),
        Ok(count) => Ok(count),
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        Err(cause) => Err(error!(Arg, "fd must be a connected socket: {cause}")),
    };
    let step = || {
        if sent < LONGEST_NAME {
            let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
            sent += moved(rustix::net::send(socket, &ours.as_bytes()[sent..], flags))?;
        }
        if received < LONGEST_NAME {
            received +=
                moved(rustix::net::recv(socket, &mut theirs[received..], RecvFlags::DONTWAIT).map(|got| got.0))?;
        }
        Ok((sent == LONGEST_NAME && received == LONGEST_NAME).then_some(()))
    };
    watch(step, || Ok(()))?;
    Ok(String::from_utf8_lossy(&theirs).trim_end().to_owned())
}
