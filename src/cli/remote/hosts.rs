//! The launcher's record of its helpers: which rank runs under which, what they are told, and what their reports mean.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use super::call::call;
use super::connection::Mailbox;
use super::message::{Order, Report};
use crate::failure::Failure;
use crate::options::Plan;
use crate::pmi::Member;
use crate::program::Image;
use crate::rank::{News, Rank};
use crate::stdio::output::Output;

struct Remote {
    orders: Sender<Order>,
    /// False once its helper's output has ended or fallen silent.
    is_open: bool,
}

pub struct Remotes<'a> {
    plan: &'a Plan,
    hosts: BTreeMap<&'a str, Remote>,
    running: BTreeMap<Member, &'a str>,
    exited: BTreeMap<Member, &'a str>,
    /// An error is the end of that host's helper.
    reports: Mailbox<(String, io::Result<Report>)>,
    /// Lets the thread that reads our standard input read once more.
    input_wanted: Option<Sender<()>>,
    ending: bool,
}

impl<'a> Remotes<'a> {
    pub fn new(plan: &'a Plan) -> io::Result<Self> {
        let (hosts, running, exited) = Default::default();
        Ok(Self { plan, hosts, running, exited, reports: Mailbox::new()?, input_wanted: None, ending: false })
    }

    /// A rank that the host then cannot start comes back as [`News::Failed`].
    pub fn start(
        &mut self,
        host: &'a str,
        image: &Image,
        ranks: Vec<Rank>,
        output: &mut Output,
    ) -> Result<(), Failure> {
        if !self.hosts.contains_key(host) {
            let (name, slot) = (host.to_owned(), self.reports.slot());
            let orders = call(self.plan, host, output, move |report| slot.post((name.clone(), report)))?;
            self.hosts.insert(host, Remote { orders, is_open: true });
        }
        if ranks.iter().any(|rank| rank.job == 0 && self.plan.stdin == Some(rank.rank)) {
            self.input_wanted = Some(forward_input(self.hosts[host].orders.clone()));
        }
        self.running.extend(ranks.iter().map(|rank| (rank.member, host)));
        let here = || std::ffi::CString::new(std::env::current_dir().ok()?.into_os_string().into_encoded_bytes()).ok();
        self.hosts[host]
            .order(Order::Start(Image { directory: image.directory.clone().or_else(here), ..image.clone() }, ranks));
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// Whether any helper may still send output.
    pub fn are_open(&self) -> bool {
        self.hosts.values().any(|remote| remote.is_open)
    }

    /// Says whether the rank is one of ours.
    pub fn send_line(&self, member: Member, line: &[u8]) -> bool {
        self.running.get(&member).map(|host| self.hosts[host].order(Order::Pmi(member, line.to_vec()))).is_some()
    }

    /// Starts a killed rank again, and says whether it is one of ours.
    pub fn restart(&mut self, member: Member) -> bool {
        let Some(host) = self.exited.remove(&member) else { return false };
        self.running.insert(member, host);
        self.hosts[host].order(Order::Restart(member));
        true
    }

    pub fn signal(&self, signal: Signal) {
        self.hosts.values().for_each(|remote| remote.order(Order::Signal(signal.as_raw())));
    }

    /// Kills `first` and every later rank, and forgets them.
    pub fn withdraw_from(&mut self, first: Member) {
        self.running.split_off(&first);
        self.hosts.values().for_each(|remote| remote.order(Order::Withdraw(first)));
    }

    /// Tells every helper to kill what is left and to exit.
    pub fn end(&mut self) {
        if !std::mem::replace(&mut self.ending, true) {
            self.hosts.values().for_each(|remote| remote.order(Order::End));
        }
    }

    pub fn news(&mut self) -> Vec<News> {
        self.reports.take().into_iter().filter_map(|(host, report)| self.digest(&host, report)).collect()
    }

    fn digest(&mut self, host: &str, report: io::Result<Report>) -> Option<News> {
        match report {
            Ok(Report::Pmi(member, line)) => self.running.contains_key(&member).then_some(News::Pmi(member, line)),
            Ok(Report::Exited(member, exit)) => {
                self.exited.insert(member, self.running.remove(&member)?);
                Some(News::Exited(member, exit))
            }
            Ok(Report::Failed(Failure { code, message })) => {
                Some(News::Failed(Failure { code, message: format!("host {host}: {message}") }))
            }
            Ok(Report::WantsInput) => self.input_wanted.as_ref().and_then(|wanted| wanted.send(()).ok()).and(None),
            Ok(Report::Output(..) | Report::Alive) => None,
            Err(error) => {
                self.hosts.get_mut(host)?.is_open = false;
                let cause = if error.kind() == io::ErrorKind::UnexpectedEof {
                    "its connection ended".into()
                } else {
                    error.to_string()
                };
                (!self.ending).then(|| News::Failed(Failure { code: 1, message: format!("lost host {host}: {cause}") }))
            }
        }
    }
}

impl AsFd for Remotes<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reports.as_fd()
    }
}

impl Remote {
    fn order(&self, order: Order) {
        // If the helper is gone, its listener says so.
        let _ = self.orders.send(order);
    }
}

/// Sends our standard input to a helper, one piece at first and one more for each message to the returned sender.
fn forward_input(orders: Sender<Order>) -> Sender<()> {
    let (wanted, requests) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        for () in [()].into_iter().chain(requests) {
            let length = loop {
                match rustix::io::read(rustix::stdio::stdin(), &mut buffer[..]) {
                    // A terminal cannot be read from the background.
                    Err(rustix::io::Errno::IO | rustix::io::Errno::AGAIN) => thread::sleep(Duration::from_millis(200)),
                    result => break result.unwrap_or(0),
                }
            };
            if orders.send(Order::Input(buffer[..length].to_vec())).is_err() || length == 0 {
                return;
            }
        }
    });
    wanted
}
