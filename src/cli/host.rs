//! The ranks on this machine: their processes, PMI sockets and standard streams. It starts and watches ranks, and
//! leaves what an exit means to the supervisor.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Instant;

use ferrule_protocol::contact::LOG_REQUEST;
use ferrule_sys::clock;
use rustix::event::{PollFd, PollFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::process::{Pid, Resource, Rlimit, WaitStatus, getrlimit, setrlimit};

use crate::failure::Failure;
use crate::options::Plan;
use crate::placement::Placement;
use crate::pmi::Member;
use crate::pmi::link::Links;
use crate::process::Exit;
use crate::process::groups::Groups;
use crate::process::limits;
use crate::process::seccomp::Filter;
use crate::process::start::Start;
use crate::program::Image;
use crate::rank::{News, Rank};
use crate::restart::{Kept, KeptRanks, Served};
use crate::stdio::input::Relay;
use crate::stdio::output::{Output, PipeId, Stream};
use crate::stdio::pattern::Pattern;

/// `PMI_FD` is at least this: a shell script around the program may use the single digits for itself.
const LOWEST_PMI_FD: i32 = 10;
/// Descriptors set aside for the launcher itself and for those it inherits.
const SPARE_DESCRIPTORS: usize = 32;

pub struct Host<'a> {
    plan: &'a Plan,
    pub placement: Placement,
    pub links: Links,
    pub output: Output,
    pub input: Option<Relay>,
    groups: Groups,
    running: HashMap<Pid, Member>,
    /// The ranks that may be restarted.
    pub kept: KeptRanks,
    /// Our own replies to them, which wait while output is congested: each checkpoint takes in all that a rank's pipes hold.
    replies: Vec<(Member, &'static [u8])>,
    /// How many ranks have been started on this host.
    started: usize,
    /// `/dev/null`, the input of most ranks. In a rank, its number is the PMI socket's.
    null: OwnedFd,
    /// The limit that the user set and the ranks get; the launcher raises its own.
    descriptor_limit: Rlimit,
}

impl<'a> Host<'a> {
    pub fn new(plan: &'a Plan, placement: Placement) -> io::Result<Self> {
        let descriptor_limit = getrlimit(Resource::Nofile);
        // Failing that, `can_capture` sees the limit as it stays.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptor_limit.maximum, ..descriptor_limit });
        Ok(Self {
            plan,
            placement,
            groups: Groups::new(),
            null: rustix::io::fcntl_dupfd_cloexec(File::open("/dev/null")?, LOWEST_PMI_FD)?,
            links: Links::new()?,
            output: Output::new()?,
            input: None,
            running: HashMap::new(),
            kept: KeptRanks::default(),
            replies: Vec::new(),
            started: 0,
            descriptor_limit,
        })
    }

    /// Whether there are descriptors for the output of `more` ranks. If not, they must write straight to ours.
    /// It fails if this host cannot run so many at all.
    pub fn can_capture(&mut self, more: usize) -> Result<bool, Failure> {
        let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let ranks = self.running.len() + more;
        limits::check(ranks)?;
        let files = self.plan.redirection.names.iter().flatten().count();
        let wanted = ranks * (files + if self.one_pipe_will_do() { 2 } else { 3 }) + SPARE_DESCRIPTORS;
        if wanted <= limit {
            return Ok(true);
        }
        let message = format!("{ranks} ranks need {wanted} descriptors, but the hard limit (ulimit -Hn) is {limit}");
        if ranks + SPARE_DESCRIPTORS > limit || self.plan.tag.is_some() || files > 0 {
            return Err(Failure { code: 1, message });
        }
        self.output.say(&format!("warning: {message}; their lines of output may mix"));
        Ok(false)
    }

    /// When a rank's two streams end up in one place, one pipe for both keeps them in order.
    fn one_pipe_will_do(&self) -> bool {
        let [stdout, stderr] = &self.plan.redirection.names;
        let meet = stdout == stderr && (stdout.is_some() || self.output.streams_meet());
        self.plan.merge_stderr || meet && !stdout.iter().chain(&self.plan.tag).any(Pattern::tells_streams_apart)
    }

    /// `captured` says whether its output goes through us; see [`Host::can_capture`].
    pub fn start(&mut self, rank: &Rank, image: &Image, captured: bool) -> Result<(), Failure> {
        self.placement.check(rank)?;
        let streams = [Stream::Stdout, Stream::Stderr].into_iter().take(if self.one_pipe_will_do() { 1 } else { 2 });
        let pipes = streams.filter(|_| captured || rank.log_folder.is_some()).map(|stream| self.pipe(rank, stream));
        let pipes = pipes.collect::<Result<_, _>>()?;
        self.try_start(rank, image, pipes).map_err(|error| cannot_run(rank, image, &error))
    }

    fn try_start(&mut self, rank: &Rank, image: &Image, pipes: Vec<(PipeId, OwnedFd)>) -> io::Result<()> {
        let (node_rank, restartable) = (self.started, rank.log_folder.is_some());
        if restartable {
            let kept = Kept::new(rank, image, node_rank, pipes, &mut self.output)?;
            if self.reads_input(rank) {
                self.input = Some(kept.relay());
            }
            self.run_kept(kept)?;
        } else {
            if self.reads_input(rank) {
                self.input = Relay::if_needed();
            }
            self.run(rank, image, node_rank, &pipes, None)?;
        }
        if self.plan.report_bindings {
            let processors = self.placement.processors(rank, image, node_rank);
            self.output.say(&format!("rank {} may run on processors {processors:?}", rank.rank));
        }
        self.started += 1;
        Ok(())
    }

    /// Starts a killed rank again.
    pub fn restart(&mut self, member: Member) -> Result<(), Failure> {
        let Some(mut kept) = self.kept.ranks.remove(&member) else { return Ok(()) };
        self.replies.retain(|(asker, _)| *asker != member);
        let input = self.input.as_ref().filter(|_| self.reads_input(&kept.rank));
        kept.rewind(&mut self.output, input)?;
        let (rank, image) = (kept.rank.clone(), kept.image.clone());
        self.run_kept(kept).map_err(|error| cannot_run(&rank, &image, &error))
    }

    /// Says that a rank will not be restarted.
    pub fn retire(&mut self, member: Member) {
        self.kept.ranks.remove(&member);
    }

    fn run_kept(&mut self, mut kept: Kept) -> io::Result<()> {
        match self.run(&kept.rank, &kept.image, kept.node_rank, &kept.pipes, Some(&kept))? {
            Some(Ok(listener)) => self.kept.listen(kept.rank.member, listener)?,
            Some(Err(error)) => kept.go_unwatched(&error),
            None => {}
        }
        self.kept.ranks.insert(kept.rank.member, kept);
        Ok(())
    }

    fn reads_input(&self, rank: &Rank) -> bool {
        rank.job == 0 && self.plan.stdin == Some(rank.rank)
    }

    /// Returns what has come of its filter, if it has one: see [`Filter::listener`].
    fn run(
        &mut self,
        rank: &Rank,
        image: &Image,
        node_rank: usize,
        pipes: &[(PipeId, OwnedFd)],
        kept: Option<&Kept>,
    ) -> io::Result<Option<io::Result<OwnedFd>>> {
        let (log, filter) = (kept.and_then(|_| Kept::variable()), kept.and_then(|kept| kept.filter.as_ref()));
        let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        let reads_input = self.reads_input(rank);
        let stdin = self.input.as_mut().filter(|_| reads_input).map(Relay::connect).transpose()?;
        let [stdout, stderr] = [0, 1].map(|index| pipes.get(index).map(|(_, pipe)| pipe.as_fd()));
        let joined = stdout.or(self.plan.merge_stderr.then(rustix::stdio::stdout));
        let descriptors = [
            (if reads_input { stdin.as_ref().map(AsFd::as_fd) } else { Some(self.null.as_fd()) }, 0),
            (stdout, 1),
            (stderr.or(joined), 2),
            (Some(theirs.as_fd()), self.null.as_raw_fd()),
        ];
        let place = [self.null.as_raw_fd() as usize, rank.rank, rank.size];
        let contact = self.links.contact(rank.member, theirs.as_fd(), place)?;
        let variables: Vec<_> =
            self.variables(rank, image, node_rank).into_iter().chain([contact]).chain(log).collect();
        let start = Start {
            image,
            variables: &variables,
            descriptors: &descriptors.into_iter().filter_map(|(fd, number)| Some((fd?, number))).collect::<Vec<_>>(),
            affinity: self.placement.affinity(rank, image, node_rank),
            descriptor_limit: self.descriptor_limit,
            filter: filter.map(|filter| (filter, theirs.as_fd())),
        };
        let pid = start.run()?;
        self.groups.add(pid);
        self.running.insert(pid, rank.member);
        let listener = filter.map(|_| Filter::listener(ours.as_fd())).transpose()?;
        self.links.add(rank.member, ours, image.environment.iter().chain(&variables)).map(|()| listener)
    }

    /// Hands each line that has come from a rank to `take`, but for those that this host answers itself.
    pub fn receive(&mut self, member: Member, mut take: impl FnMut(&[u8])) {
        let reads_input = self.kept.ranks.get(&member).is_some_and(|kept| self.reads_input(&kept.rank));
        let (mut kept, mut wants_log) = (self.kept.ranks.get_mut(&member), false);
        self.links.receive(member, |line| {
            let input = self.input.as_mut().filter(|_| reads_input);
            match kept.as_mut().map_or(Served::PassOn, |kept| kept.serve(line, &mut self.output, input)) {
                Served::Reply(reply) => self.replies.push((member, reply)),
                Served::Log => wants_log = true,
                Served::PassOn => take(line),
                Served::Refused(failure) => self.kept.news.push(News::Failed(failure)),
            }
        });
        if let Some(kept) = kept.filter(|_| wants_log) {
            self.links.send_descriptor(member, LOG_REQUEST, kept.log.as_fd());
        }
        self.send_replies();
    }

    fn send_replies(&mut self) {
        if !self.output.is_congested() {
            self.replies.drain(..).for_each(|(member, reply)| self.links.send_line(member, reply));
        }
    }

    pub fn pump_output(&mut self, now: Instant) -> rustix::io::Result<()> {
        let outcome = self.output.pump(now);
        self.send_replies();
        outcome
    }

    /// Passes a line of the supervisor's to a rank, unless it is meant for this host.
    pub fn send_line(&mut self, member: Member, line: &[u8]) {
        if !self.kept.intercept(member, line) {
            self.links.send_line(member, line);
        }
    }

    fn variables(&self, rank: &Rank, image: &Image, node_rank: usize) -> Vec<CString> {
        let numbers =
            [("PMI_FD", self.null.as_raw_fd())].into_iter().chain((rank.job > 0).then_some(("PMI_SPAWNED", 1)));
        let origin = format!("{}={}", clock::ORIGIN_VARIABLE, clock::origin_for_ranks());
        let ours = numbers.map(|(name, number)| format!("{name}={number}")).chain([origin]).flat_map(CString::new);
        ours.chain(crate::environment::of_rank(rank, image, node_rank)).collect()
    }

    fn pipe(&mut self, rank: &Rank, stream: Stream) -> Result<(PipeId, OwnedFd), Failure> {
        let tag = self.plan.tag.as_ref().map(|tag| tag.label(Some(rank), stream)).unwrap_or_default();
        let file = self.output.files.open(&self.plan.redirection, Some(rank), stream, tag.clone())?;
        let opened = self.output.open(stream, tag, file);
        let (pipe, writer) =
            opened.map_err(|error| Failure::system(&format!("make a pipe for rank {}", rank.rank), error))?;
        if rank.log_folder.is_some() {
            self.output.drop_repeats(pipe, rank.rank, self.one_pipe_will_do() || matches!(stream, Stream::Stderr));
        }
        Ok((pipe, writer))
    }

    /// What to wait for, besides signals: requests from ranks, and their standard streams.
    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let input = self.input.as_ref().and_then(Relay::interest);
        [PollFd::new(&self.links, PollFlags::IN)]
            .into_iter()
            .chain(self.output.interests())
            .chain(input)
            .chain(self.kept.interest())
    }

    /// When the streams must be pumped even if nothing is ready.
    pub fn deadline(&self) -> Option<Instant> {
        let paused = self.input.as_ref().and_then(|input| input.paused_until);
        let news = (!self.kept.news.is_empty()).then(Instant::now);
        self.output.deadline(Instant::now()).into_iter().chain(paused).chain(news).min()
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// The ranks that have exited since the last call.
    pub fn exits(&mut self) -> Vec<(Member, Exit)> {
        let exits = self.groups.reap().into_iter();
        let ended = |(pid, status): (Pid, WaitStatus)| {
            let (member, exit) = (self.running.remove(&pid)?, Exit::from(status));
            match exit {
                Exit::Code(_) => self.retire(member),
                // A program must not run beside its next incarnation because only the script around it was killed.
                Exit::Signal(_) if self.kept.ranks.contains_key(&member) => self.groups.kill(&[pid]),
                Exit::Signal(_) => {}
            }
            Some((member, exit))
        };
        exits.filter_map(ended).collect()
    }

    /// Kills `first` and every later rank, and forgets them.
    pub fn withdraw_from(&mut self, first: Member) {
        let (pids, members): (Vec<_>, Vec<_>) = self.running.extract_if(|_, member| *member >= first).unzip();
        self.groups.kill(&pids);
        members.into_iter().for_each(|member| self.links.close(member));
    }

    /// Kills every rank, and whatever ranks have left running.
    pub fn kill_all(&mut self) {
        self.groups.kill_all();
        self.running.clear();
        self.kept.ranks.clear();
    }
}

fn cannot_run(rank: &Rank, image: &Image, error: &io::Error) -> Failure {
    let file = image.words[0].to_string_lossy();
    // The file itself has been found already.
    let missing = error.kind() == io::ErrorKind::NotFound;
    let cause = if missing { "its interpreter is missing".into() } else { error.to_string() };
    let message = format!("cannot run {file} as rank {}: {cause}", rank.rank);
    Failure { code: if missing { 127 } else { 126 }, message }
}
