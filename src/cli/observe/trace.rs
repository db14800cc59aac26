//! Writes the timeline event by event, in the JSON Trace Event Format: a process for each rank, a slice for each call,
//! and a flow for each message.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use ferrule_protocol::observe::{MessageEnd, Timestamp};
use ferrule_sys::clock;
use serde::Serialize;

use super::messages::Message;
use super::ranks::Ranks;
use crate::failure::Failure;
use crate::pmi::Member;

/// Calls of one test function become one slice if they follow each other within this many nanoseconds.
const POLLING_GAP: u64 = 10_000;
/// Viewers need every thread of a trace to have an id of its own.
const THREADS_PER_RANK: usize = 1000;

struct Slice {
    start: Timestamp,
    end: u64,
    calls: u64,
}

#[derive(Default)]
struct Thread {
    open: Vec<Timestamp>,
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
    flows: u64,
}

#[derive(Serialize)]
struct Event<'a> {
    name: &'a str,
    #[serde(flatten)]
    phase: Phase,
    pid: usize,
    tid: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Args<'a>>,
}

/// The fields have the format's names. Times are in microseconds.
#[derive(Serialize)]
#[serde(tag = "ph")]
enum Phase {
    #[serde(rename = "M")]
    Metadata,
    #[serde(rename = "X")]
    Slice { cat: &'static str, ts: f64, dur: f64 },
    #[serde(rename = "s")]
    FlowStart { cat: &'static str, id: u64, ts: f64 },
    #[serde(rename = "f")]
    FlowEnd { cat: &'static str, id: u64, ts: f64, bp: &'static str },
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
enum Args<'a> {
    Name { name: &'a str },
    SortIndex { sort_index: usize },
    Calls { calls: u64 },
    Unfinished { unfinished: bool },
    Message { tag: i32, bytes: u64 },
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}

fn write_failure(path: &str, error: io::Error) -> Failure {
    Failure::system(&format!("write the trace to {path}"), error)
}

impl Trace {
    pub fn create(path: String) -> Result<Self, Failure> {
        let start = |mut file: File| file.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#).map(|()| file);
        let file = BufWriter::new(File::create(&path).and_then(start).map_err(|error| write_failure(&path, error))?);
        let (began, threads) = (clock::nanoseconds(), BTreeMap::new());
        Ok(Self { path, file, outcome: Ok(()), separator: "\n", began, threads, flows: 0 })
    }

    fn write(&mut self, (member, thread): (Member, u32), name: &str, phase: Phase, args: Option<Args>) {
        // Viewers take the id 0 for the kernel's idle task.
        let pid = (member.0 + 1) * THREADS_PER_RANK;
        let event = Event { name, phase, pid, tid: pid + thread as usize % THREADS_PER_RANK, args };
        if self.outcome.is_ok() {
            let separator = std::mem::replace(&mut self.separator, ",\n");
            self.outcome = (self.file.write_all(separator.as_bytes()))
                .and_then(|()| Ok(serde_json::to_writer(&mut self.file, &event)?));
        }
    }

    fn since_start(&self, time: u64) -> f64 {
        microseconds(time.saturating_sub(self.began))
    }

    pub fn add_process(&mut self, member: Member, name: &str) {
        self.write((member, 0), "process_name", Phase::Metadata, Some(Args::Name { name }));
        self.write((member, 0), "process_sort_index", Phase::Metadata, Some(Args::SortIndex { sort_index: member.0 }));
    }

    pub fn enter(&mut self, member: Member, timestamp: Timestamp) {
        let thread = (member, timestamp.thread);
        if !self.threads.contains_key(&thread) {
            let name = &format!("thread {}", timestamp.thread);
            self.write(thread, "thread_name", Phase::Metadata, Some(Args::Name { name }));
        }
        self.threads.entry(thread).or_default().open.push(timestamp);
    }

    pub fn leave(&mut self, member: Member, timestamp: Timestamp, ranks: &Ranks) {
        let thread = self.threads.entry((member, timestamp.thread)).or_default();
        let Some(start) = thread.open.pop() else { return };
        let is_poll = thread.open.is_empty() && ranks.is_test(member, start.function);
        let continues =
            |last: &&mut Slice| last.start.function == start.function && start.time <= last.end + POLLING_GAP;
        if let Some(last) = thread.polling.as_mut().filter(|_| is_poll).filter(continues) {
            (last.end, last.calls) = (timestamp.time, last.calls + 1);
            return;
        }
        let slice = Slice { start, end: timestamp.time, calls: 1 };
        let finished =
            if is_poll { [thread.polling.replace(slice), None] } else { [thread.polling.take(), Some(slice)] };
        finished.iter().flatten().for_each(|slice| self.write_slice(member, slice, ranks));
    }

    /// `calls` is 0 for a call that never returned.
    fn write_slice(&mut self, member: Member, &Slice { start, end, calls }: &Slice, ranks: &Ranks) {
        let (ts, dur) = (self.since_start(start.time), microseconds(end.saturating_sub(start.time)));
        let args = match calls {
            0 => Some(Args::Unfinished { unfinished: true }),
            1 => None,
            _ => Some(Args::Calls { calls }),
        };
        let name = ranks.function(member, start.function);
        self.write((member, start.thread), name, Phase::Slice { cat: "mpi", ts, dur }, args);
    }

    /// Each end binds to the slice that encloses it. Perfetto points an arrow from the slice that began first, and a
    /// receiver often waits before the send begins, so the flow ends in an empty slice of its own.
    pub fn add_flow(&mut self, message: &Message) {
        self.flows += 1;
        let (cat, id) = ("message", self.flows);
        let args = Some(Args::Message { tag: message.tag, bytes: message.sender.1.bytes });
        let [(sender, sent), (receiver, received)] =
            [&message.sender, &message.receiver].map(|(member, MessageEnd { timestamp, .. })| {
                ((*member, timestamp.thread), self.since_start(timestamp.time))
            });
        self.write(receiver, "received", Phase::Slice { cat, ts: received, dur: 0.0 }, None);
        self.write(sender, "message", Phase::FlowStart { cat, id, ts: sent }, args);
        self.write(receiver, "message", Phase::FlowEnd { cat, id, ts: received, bp: "e" }, args);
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
            .map_err(|error| write_failure(&path, error))
    }
}

#[cfg(test)]
mod tests {
    use ferrule_protocol::observe::Function;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn names_stay_text_and_a_loop_of_tests_is_one_slice() {
        const NAME: &str = "a \"quoted\" \\ name\n";
        let (file, member, mut ranks) = (tempfile::NamedTempFile::new().unwrap(), Member(0), Ranks::default());
        ranks.add_function(member, Function { name: NAME.into(), is_test: true });
        let mut trace = Trace::create(file.path().to_str().unwrap().into()).unwrap_or_else(|_| panic!("no trace"));
        trace.add_process(member, NAME);
        let began = trace.began;
        let at = |nanoseconds| Timestamp { function: 0, thread: 0, time: began + nanoseconds };
        for start in [1001, 2001, 3001] {
            trace.enter(member, at(start));
            trace.leave(member, at(start + 500), &ranks);
        }
        assert!(trace.finish(&ranks).is_ok());

        let written: Value = serde_json::from_reader(file).unwrap();
        let events = written["traceEvents"].as_array().unwrap();
        assert_eq!(events[0]["args"]["name"], NAME);
        let slice = json!({
            "name": NAME, "ph": "X", "cat": "mpi", "ts": 1.001, "dur": 2.5, "pid": 1000, "tid": 1000, "args": {"calls": 3}
        });
        assert_eq!(events[3..], [slice]);
    }
}
