//! The helper on another host: it runs ranks as it is told, and leaves every decision to the launcher.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;
use rustix::stdio;

use super::connection::{self, Mailbox};
use super::message::{GREETING, Order, Report, Setup};
use crate::failure::Failure;
use crate::host::Host;
use crate::options::Plan;
use crate::placement::Placement;
use crate::pmi::Member;
use crate::process::groups;
use crate::process::signals::{self, Signals};
use crate::program::Image;
use crate::rank::News;
use crate::rank::Rank;
use crate::stdio::output::Stream;
use crate::watched::wait;

/// How many pieces of a stream may be on their way to the launcher's reader.
const WINDOW: usize = 4;

/// Set as soon as an order to end has come, which may be while many ranks are being started.
static IS_ENDING: AtomicBool = AtomicBool::new(false);

#[derive(Clone)]
struct Launcher(Arc<Mutex<File>>);

impl Launcher {
    fn tell(&self, report: &Report) {
        // If the launcher is gone, our input ends too.
        let _ = connection::write(&*self.0.lock().unwrap_or_else(PoisonError::into_inner), report);
    }
}

struct Helper<'a> {
    host: Host<'a>,
    launcher: Launcher,
    signals: Signals,
    /// `None` is the end of the launcher.
    orders: Mailbox<Option<Order>>,
    input: Sender<Vec<u8>>,
}

pub fn run() -> Result<u8, Failure> {
    let served = stdio::stderr().try_clone_to_owned().and_then(|stderr| {
        let served = serve(&stderr);
        // For our own complaint.
        stdio::dup2_stderr(stderr)?;
        served
    });
    served.map_err(|error| Failure::system("serve the launcher", error))
}

fn serve(stderr: &OwnedFd) -> io::Result<u8> {
    // Before any thread, so that they all inherit the blocked signals.
    let signals = Signals::new()?;
    let mut from_launcher = BufReader::new(File::from(stdio::stdin().try_clone_to_owned()?));
    let mut to_launcher = File::from(stdio::stdout().try_clone_to_owned()?);
    to_launcher.write_all(format!("\n{GREETING}").as_bytes())?;
    let launcher = Launcher(Arc::new(Mutex::new(to_launcher)));
    let Order::Setup(setup) = connection::read(&mut from_launcher)? else {
        return Err(io::Error::other("no setup came"));
    };

    let (orders, beating) = (Mailbox::new()?, launcher.clone());
    let slot = orders.slot();
    let ((stdout_taken, stdout_receipts), (stderr_taken, stderr_receipts)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        while let Ok(order) = connection::read(&mut from_launcher) {
            let ends = |signal| signals::ENDING.iter().any(|ending| ending.as_raw() == signal);
            IS_ENDING.fetch_or(
                matches!(order, Order::End) || matches!(order, Order::Signal(signal) if ends(signal)),
                Relaxed,
            );
            match order {
                Order::OutputTaken(stream) => _ = [&stdout_taken, &stderr_taken][stream as usize].send(()),
                order => slot.post(Some(order)),
            }
        }
        IS_ENDING.store(true, Relaxed);
        slot.post(None);
    });
    thread::spawn(move || {
        loop {
            thread::sleep(setup.heartbeat);
            beating.tell(&Report::Alive);
        }
    });
    let (input, pieces) = mpsc::channel();
    let outputs = [
        replace_output(Stream::Stdout, stdout_receipts, launcher.clone())?,
        replace_output(Stream::Stderr, stderr_receipts, launcher.clone())?,
    ];

    let Setup { binding, report_bindings, tag, redirection, merge_stderr, stdin, .. } = setup;
    let plan = Plan { binding, report_bindings, tag, redirection, merge_stderr, stdin, ..Plan::default() };
    let placement = Placement::new(&plan.binding).map_err(|failure| io::Error::other(failure.message))?;
    let host = Host::new(&plan, placement)?;
    // After the host's guard has started, which would otherwise hold the pipe open.
    replace_input(pieces, launcher.clone())?;
    let mut helper = Helper { host, launcher, signals, orders, input };
    while helper.step() {}
    helper.finish();
    stdio::dup2_stdout(File::open("/dev/null")?)?;
    stdio::dup2_stderr(stderr)?;
    outputs.into_iter().try_for_each(JoinHandle::join).map_err(|_| io::Error::other("the output was lost")).map(|()| 0)
}

/// Makes our standard input, which one rank may inherit, a pipe that is filled from the launcher's.
fn replace_input(pieces: Receiver<Vec<u8>>, launcher: Launcher) -> io::Result<()> {
    let (reader, mut writer) = io::pipe()?;
    stdio::dup2_stdin(reader)?;
    thread::spawn(move || {
        for piece in pieces.iter().take_while(|piece| !piece.is_empty()) {
            if writer.write_all(&piece).is_ok() {
                launcher.tell(&Report::WantsInput);
            }
        }
    });
    Ok(())
}

/// Makes one of our streams a pipe that is passed on to the launcher. The thread ends when all has been taken there.
fn replace_output(stream: Stream, receipts: Receiver<()>, launcher: Launcher) -> io::Result<JoinHandle<()>> {
    let (mut reader, writer) = io::pipe()?;
    match stream {
        Stream::Stdout => stdio::dup2_stdout(writer)?,
        Stream::Stderr => stdio::dup2_stderr(writer)?,
    }
    Ok(thread::spawn(move || {
        let (mut buffer, mut sent) = (vec![0; 64 << 10], 0);
        while let Ok(length @ 1..) = reader.read(&mut buffer) {
            launcher.tell(&Report::Output(stream, buffer[..length].to_vec()));
            sent += 1;
            if sent >= WINDOW {
                // If the launcher is gone, there is nothing to wait for.
                let _ = receipts.recv();
            }
        }
        receipts.iter().take(sent.min(WINDOW - 1)).for_each(drop);
    }))
}

impl Helper<'_> {
    /// Says whether to go on.
    fn step(&mut self) -> bool {
        let mut interests = vec![PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&self.orders, PollFlags::IN)];
        interests.extend(self.host.interests());
        wait(interests, self.host.deadline());
        while let Some(signal) = self.signals.take() {
            if signal == Signal::CHILD {
                self.report_exits();
            } else if signals::ENDING.contains(&signal) {
                return false;
            }
        }
        self.host.links.ready().for_each(|member| self.forward(member));
        for news in self.host.kept.pump() {
            self.launcher.tell(&match news {
                News::Pmi(member, line) => Report::Pmi(member, line),
                News::Exited(member, exit) => Report::Exited(member, exit),
                News::Failed(failure) => Report::Failed(failure),
            });
        }
        self.host.input.iter_mut().for_each(|input| input.pump(Instant::now()));
        self.host.pump_output(Instant::now()).is_ok()
            && self.orders.take().into_iter().all(|order| order.is_some_and(|order| self.execute(order)))
    }

    fn report_exits(&mut self) {
        for (member, exit) in self.host.exits() {
            self.forward(member);
            self.host.links.close(member);
            self.launcher.tell(&Report::Exited(member, exit));
        }
    }

    fn forward(&mut self, member: Member) {
        self.host.receive(member, |line| self.launcher.tell(&Report::Pmi(member, line.to_vec())));
    }

    /// Says whether to go on.
    fn execute(&mut self, order: Order) -> bool {
        match order {
            Order::Start(image, ranks) => self.attempt(|helper| helper.start(&image, &ranks)),
            Order::Restart(member) => self.attempt(|helper| helper.host.restart(member)),
            Order::Withdraw(first) => self.host.withdraw_from(first),
            Order::Pmi(member, line) => self.host.send_line(member, &line),
            Order::Signal(number) => Signal::from_named_raw(number).into_iter().for_each(groups::signal_all),
            // The input has been closed if no one takes this.
            Order::Input(piece) => _ = self.input.send(piece),
            Order::OutputTaken(_) => {}
            Order::End | Order::Setup(_) => return false,
        }
        true
    }

    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<(), Failure>) {
        if let Err(failure) = work(self) {
            self.launcher.tell(&Report::Failed(failure));
        }
    }

    fn start(&mut self, image: &Image, ranks: &[Rank]) -> Result<(), Failure> {
        let captured = self.host.can_capture(ranks.len())?;
        for rank in ranks {
            if IS_ENDING.load(Relaxed) || self.signals.pending_end().is_some() {
                return Err(Failure { code: 1, message: "it was told to end while it started ranks".into() });
            }
            self.host.start(rank, image, captured)?;
        }
        Ok(())
    }

    fn finish(mut self) {
        self.host.kill_all();
        self.host.output.close_pipes();
        while self.host.output.pump(Instant::now()).is_ok() && self.host.output.has_backlog() {
            wait(self.host.output.interests().collect(), self.host.output.deadline(Instant::now()));
        }
    }
}
