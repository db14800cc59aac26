//! Writes the timeline as it comes, in the JSON Trace Event Format: a process for each rank, a slice for each call, and
//! a flow for each message.

use std::collections::BTreeMap;
use std::fmt::{self, Arguments};
use std::fs::File;
use std::io::{self, BufWriter, Write};

use ferrule_engine::observe::event::{End, Moment};
use ferrule_sys::clock;

use super::Ranks;
use super::messages::Message;
use crate::failure::Failure;
use crate::pmi::Member;

/// Calls that poll become one slice if they follow each other within this many nanoseconds.
const POLLING_GAP: u64 = 10_000;
/// Viewers need every thread of a trace to have an id of its own.
const THREADS_PER_RANK: usize = 1000;

struct Slice {
    start: Moment,
    end: u64,
    calls: u64,
}

#[derive(Default)]
struct Thread {
    open: Vec<Moment>,
    /// Not written yet, since the next call may join it.
    polling: Option<Slice>,
}

pub struct Trace {
    path: String,
    file: BufWriter<File>,
    /// The first failure to write.
    outcome: io::Result<()>,
    separator: &'static str,
    began: u64,
    threads: BTreeMap<(Member, u32), Thread>,
    arrows: u64,
}

/// Nanoseconds, shown as the format's microseconds.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// The fields that say where an event belongs. The id 0 would be taken for the kernel's idle task.
struct Track(Member, u32);

impl fmt::Display for Track {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let pid = (self.0.0 + 1) * THREADS_PER_RANK;
        write!(out, r#""pid":{pid},"tid":{}"#, pid + self.1 as usize % THREADS_PER_RANK)
    }
}

fn refusal(path: &str, error: io::Error) -> Failure {
    Failure::system(&format!("write the trace to {path}"), error)
}

impl Trace {
    pub fn create(path: String) -> Result<Self, Failure> {
        let start = |mut file: File| file.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#).map(|()| file);
        let file = BufWriter::new(File::create(&path).and_then(start).map_err(|error| refusal(&path, error))?);
        let (began, threads) = (clock::nanoseconds(), BTreeMap::new());
        Ok(Self { path, file, outcome: Ok(()), separator: "\n", began, threads, arrows: 0 })
    }

    fn write(&mut self, fields: Arguments) {
        if self.outcome.is_ok() {
            self.outcome = write!(self.file, "{}{{{fields}}}", std::mem::replace(&mut self.separator, ",\n"));
        }
    }

    fn since_start(&self, time: u64) -> Micros {
        Micros(time.saturating_sub(self.began))
    }

    pub fn add_process(&mut self, member: Member, name: &str) {
        let track = Track(member, 0);
        self.write(format_args!(r#""ph":"M","name":"process_name",{track},"args":{{"name":"{name}"}}"#));
        self.write(format_args!(
            r#""ph":"M","name":"process_sort_index",{track},"args":{{"sort_index":{}}}"#,
            member.0
        ));
    }

    pub fn enter(&mut self, member: Member, moment: Moment) {
        if !self.threads.contains_key(&(member, moment.thread)) {
            let (track, number) = (Track(member, moment.thread), moment.thread);
            self.write(format_args!(r#""ph":"M","name":"thread_name",{track},"args":{{"name":"thread {number}"}}"#));
        }
        self.threads.entry((member, moment.thread)).or_default().open.push(moment);
    }

    pub fn leave(&mut self, member: Member, moment: Moment, ranks: &Ranks) {
        let thread = self.threads.entry((member, moment.thread)).or_default();
        let Some(start) = thread.open.pop() else { return };
        let name = ranks.function(member, start.function);
        let polls = ["MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Request_get_status", "MPI_Win_test", "MPI_Parrived"];
        let is_poll = thread.open.is_empty() && polls.iter().any(|poll| name.starts_with(poll));
        let continues =
            |last: &&mut Slice| last.start.function == start.function && start.time <= last.end + POLLING_GAP;
        if let Some(last) = thread.polling.as_mut().filter(|_| is_poll).filter(continues) {
            (last.end, last.calls) = (moment.time, last.calls + 1);
            return;
        }
        let slice = Slice { start, end: moment.time, calls: 1 };
        let finished =
            if is_poll { [thread.polling.replace(slice), None] } else { [thread.polling.take(), Some(slice)] };
        finished.iter().flatten().for_each(|slice| self.write_slice(member, slice, ranks));
    }

    /// A slice of no calls is one that never returned.
    fn write_slice(&mut self, member: Member, &Slice { start, end, calls }: &Slice, ranks: &Ranks) {
        let (name, track) = (ranks.function(member, start.function), Track(member, start.thread));
        let (at, lasting) = (self.since_start(start.time), Micros(end.saturating_sub(start.time)));
        let args = match calls {
            0 => r#","args":{"unfinished":true}"#.into(),
            1 => String::new(),
            _ => format!(r#","args":{{"calls":{calls}}}"#),
        };
        self.write(format_args!(r#""ph":"X","cat":"mpi","name":"{name}",{track},"ts":{at},"dur":{lasting}{args}"#));
    }

    /// Each end binds to the slice that encloses it. Perfetto points an arrow from the slice that began first, and a
    /// receiver often waits before the send begins, so the arrow ends in an empty slice of its own.
    pub fn add_arrow(&mut self, message: &Message) {
        self.arrows += 1;
        let (id, tag, bytes) = (self.arrows, message.tag, message.sender.1.bytes);
        let (member, End { moment, .. }) = &message.receiver;
        let (track, at) = (Track(*member, moment.thread), self.since_start(moment.time));
        self.write(format_args!(r#""ph":"X","cat":"message","name":"received",{track},"ts":{at},"dur":0"#));
        for (phase, (member, End { moment, .. })) in
            [(r#""s""#, &message.sender), (r#""f","bp":"e""#, &message.receiver)]
        {
            let (track, at) = (Track(*member, moment.thread), self.since_start(moment.time));
            self.write(format_args!(
                r#""ph":{phase},"cat":"message","name":"message","id":{id},{track},"ts":{at},"args":{{"tag":{tag},"bytes":{bytes}}}"#
            ));
        }
    }

    pub fn finish(mut self, ranks: &Ranks) -> Result<(), Failure> {
        let end = clock::nanoseconds();
        for ((member, _), thread) in std::mem::take(&mut self.threads) {
            let unfinished = thread.open.into_iter().map(|start| Slice { start, end, calls: 0 });
            thread.polling.into_iter().chain(unfinished).for_each(|slice| self.write_slice(member, &slice, ranks));
        }
        let Self { path, mut file, outcome, .. } = self;
        outcome
            .and_then(|()| file.write_all(b"\n]}\n"))
            .and_then(|()| file.flush())
            .map_err(|error| refusal(&path, error))
    }
}
