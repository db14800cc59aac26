//! The text of a report: a line for each group of ranks that are alike, and then the messages that lie unreceived.

use std::collections::HashMap;

use ferrule_protocol::diagnosis::{NamedPeer, Phrase, Place, Wait};

use super::ledger::{Ledger, Record};
use super::symbols::Symbols;
use crate::pmi::Member;
use crate::pmi::server::{Phase, Server};

const MOST_LINES: usize = 40;
const MOST_RUNS: usize = 12;
/// Stands for a peer in a line that has yet to be folded.
const PEER: char = '\0';

pub struct Reporter<'a> {
    pub server: &'a Server,
    pub ledger: &'a Ledger,
    pub symbols: &'a mut Symbols,
}

/// What is said of one rank.
#[derive(Default)]
struct Line {
    text: String,
    peers: Vec<NamedPeer>,
}

/// The ranks of one job of which the same is said.
struct Fold {
    job: usize,
    text: String,
    ranks: Vec<u64>,
    /// For each peer in the text, that of each rank.
    peers: Vec<Vec<NamedPeer>>,
}

impl Line {
    fn of(text: &str) -> Self {
        Self { text: text.into(), peers: Vec::new() }
    }

    fn add(&mut self, lead: &str, phrase: &Phrase) {
        self.text += lead;
        self.text += &phrase.before.replace(PEER, "");
        self.text.extend(phrase.peer.map(|_| PEER));
        self.text += &phrase.after.replace(PEER, "");
        self.peers.extend(phrase.peer);
    }
}

impl Reporter<'_> {
    /// Indented lines on all the ranks, with no newline at the end.
    pub fn ranks(mut self) -> String {
        let (mut states, mut held) = (Vec::new(), Vec::new());
        for (member, record) in self.ledger.records() {
            states.extend(self.state(member, record).into_iter().map(|line| (member, line)));
            for message in record.evidence.iter().flat_map(|evidence| &evidence.held).filter(|_| !record.has_exited) {
                let mut line = Line::default();
                line.add("", message);
                held.push((member, line));
            }
        }
        let mut lines = self.section(states, [": ", ": "]);
        lines.extend(self.section(held, [" holds ", " each hold "]));
        lines.join("\n")
    }

    /// Where a rank that has ended or is ending was, if it made reports.
    pub fn last_location(mut self, member: Member) -> Option<String> {
        let record = self.ledger.record(member).filter(|record| record.reports)?;
        if let Some(place) = &record.dying {
            let words = self.place(place);
            return (!words.is_empty()).then(|| format!("it was{words}"));
        }
        if self.server.phase(member) != Phase::Initialized {
            return Some("it had finalized MPI".into());
        }
        let Some(wait) = record.waits.first() else {
            let earlier =
                record.earlier.as_ref().map(|place| format!(" (its last long wait was{})", self.place(place)));
            return Some(format!("it was running, not blocked in MPI{}", earlier.unwrap_or_default()));
        };
        let line = self.wait(wait, ", ");
        let fold = self.fold(vec![(member, line)]).pop()?;
        Some(format!("it was {}{}", if wait.polls { "last seen " } else { "" }, self.fill(&fold)))
    }

    fn state(&mut self, member: Member, record: &Record) -> Vec<Line> {
        let has_stopped_polling = record.is_silent && record.waits.iter().all(|wait| wait.polls);
        let text = match self.server.phase(member) {
            Phase::Initialized if record.has_exited => "died",
            _ if record.has_exited => "exited",
            _ if !record.waits.is_empty() && !has_stopped_polling => {
                let lead = if record.is_silent { "stopped or busy, last seen " } else { "" };
                let lines = record.waits.iter().map(|wait| self.wait(wait, "\n      "));
                return lines.map(|line| Line { text: format!("{lead}{}", line.text), ..line }).collect();
            }
            Phase::Started => "running, before MPI_Init",
            Phase::Finalized => "running, after MPI_Finalize",
            _ if self.server.is_in_barrier(member) => "in MPI_Init, waiting for the other ranks",
            _ if record.reports => "running",
            _ => "no reports: it is starting, runs on another MPI, or has mpi_deadlock off",
        };
        vec![Line::of(text)]
    }

    fn wait(&mut self, wait: &Wait, separator: &str) -> Line {
        let call = wait.place.call.as_deref().unwrap_or("MPI");
        let mut line = Line::of(&format!("{} {call}", if wait.polls { "polling in" } else { "in" }));
        wait.needs.iter().take(1).for_each(|need| line.add(", waiting for ", need));
        line.text.extend(self.symbols.describe(&wait.place).map(|sites| format!("{separator}at {sites}")));
        wait.needs.iter().skip(1).for_each(|need| line.add(&format!("{separator}also pending: "), need));
        line
    }

    fn place(&mut self, place: &Place) -> String {
        let call = place.call.iter().map(|call| format!(" in {call}"));
        call.chain(self.symbols.describe(place).map(|sites| format!(" at {sites}"))).collect()
    }

    /// `links` joins one rank, or several, to what is said.
    fn section(&self, lines: Vec<(Member, Line)>, links: [&str; 2]) -> Vec<String> {
        let folds = self.fold(lines);
        let line = |fold: &Fold| {
            let link = links[usize::from(fold.ranks.len() > 1)];
            format!("  {}{}{link}{}", ranks(&fold.ranks), of_job(fold.job), self.fill(fold))
        };
        let rest = folds.len().checked_sub(MOST_LINES + 1).map(|more| format!("  and {} more", more + 1));
        folds.iter().take(MOST_LINES).map(line).chain(rest).collect()
    }

    fn fold(&self, lines: Vec<(Member, Line)>) -> Vec<Fold> {
        let (mut folds, mut positions, mut repeats) = (Vec::new(), HashMap::new(), HashMap::new());
        for (member, Line { text, peers }) in lines {
            let (job, rank) = self.server.place(member);
            // A rank may have several lines that differ only in their peers.
            let repeat = *repeats.entry((member.0, text.clone())).and_modify(|count| *count += 1).or_insert(0);
            let position = *positions.entry((job, text.clone(), repeat)).or_insert_with(|| {
                folds.push(Fold { job, text, ranks: Vec::new(), peers: vec![Vec::new(); peers.len()] });
                folds.len() - 1
            });
            folds[position].ranks.push(rank as u64);
            folds[position].peers.iter_mut().zip(peers).for_each(|(all, peer)| all.push(peer));
        }
        folds
    }

    /// A fold's text with its peers put in.
    fn fill(&self, fold: &Fold) -> String {
        let peers = fold.peers.iter().map(|peers| self.peers(fold.job, peers)).chain([String::new()]);
        fold.text.split(PEER).zip(peers).map(|(words, peers)| format!("{words}{peers}")).collect()
    }

    /// Peers as the program named them, and also by their ranks in their job where that is different.
    fn peers(&self, own_job: usize, peers: &[NamedPeer]) -> String {
        let peers = if peers.iter().all(|peer| *peer == peers[0]) { &peers[..1] } else { peers };
        let (named, actual): (Vec<_>, Vec<_>) = peers.iter().map(|peer| (peer.rank, peer.process.rank)).unzip();
        let jobs = self.server.jobs_by_id();
        let job_of = |peer: &NamedPeer| jobs.get(&peer.process.job).map(|job| self.server.place(Member(job.start)).0);
        let whole = match job_of(&peers[0]).filter(|job| peers.iter().all(|peer| job_of(peer) == Some(*job))) {
            Some(job) if job == own_job && named == actual => String::new(),
            Some(job) if job == own_job => format!(" (world {})", ranks(&actual)),
            Some(0) => format!(" ({} of the first job)", ranks(&actual)),
            Some(job) => format!(" ({}{})", ranks(&actual), of_job(job)),
            None => " (of another job)".into(),
        };
        format!("{}{whole}{}", ranks(&named), if peers.len() > 1 { " respectively" } else { "" })
    }
}

fn of_job(job: usize) -> String {
    if job == 0 { String::new() } else { format!(" of spawned job {job}") }
}

/// "rank 3", or "ranks 1-3,0", in the given order.
pub fn ranks(ranks: &[u64]) -> String {
    let run = |run: &[u64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let mut runs = ranks.chunk_by(|left, right| left.wrapping_add(1) == *right).map(run);
    let shown: Vec<_> = runs.by_ref().take(MOST_RUNS).collect();
    let rest = runs.next().map_or(String::new(), |_| format!(",... ({} in all)", ranks.len()));
    format!("rank{} {}{rest}", if ranks.len() > 1 { "s" } else { "" }, shown.join(","))
}
