//! The ranks' reports, and whether they prove a deadlock. There is no I/O and no clock here.
//!
//! A question for a proof goes out only when every living rank has reported a wait, and any later change voids it. So all
//! that any rank has done was done before the question, and each answers only after it has looked once more and found
//! nothing. That covers shared memory, where a store is seen at once. For networks, the counts of frames must agree.

use std::collections::HashMap;

use ferrule_protocol::Policy;
use ferrule_protocol::diagnosis::{Evidence, Place, StatusMessage, Traffic, Wait};

use crate::pmi::Member;
use crate::pmi::server::{Phase, Server};
use crate::termination::name;

#[derive(Default)]
pub struct Record {
    /// It makes reports, so that their absence means something.
    pub reports: bool,
    pub waits: Vec<Wait>,
    /// The place of the last long wait that has ended.
    pub earlier: Option<Place>,
    pub dying: Option<Place>,
    /// Its answer to the latest question.
    pub evidence: Option<Evidence>,
    /// It has been asked, and has said nothing since.
    pub is_silent: bool,
    pub has_exited: bool,
    final_traffic: Vec<Traffic>,
}

#[derive(Default)]
pub struct Ledger {
    records: Vec<Record>,
    waiting: usize,
    exited: usize,
    silent: usize,
    changes: u64,
    question: u64,
    /// The question is for a proof, and nothing has changed since it went out.
    is_asking: bool,
    /// A rank that ended in a way that the others may yet hear of, or with frames that no one counted.
    lost: Option<Member>,
}

impl Ledger {
    pub fn records(&self) -> impl Iterator<Item = (Member, &Record)> {
        (0..).map(Member).zip(&self.records)
    }

    pub fn record(&self, member: Member) -> Option<&Record> {
        self.records.get(member.0)
    }

    pub fn grow_to(&mut self, members: usize) {
        if self.records.len() < members {
            self.records.resize_with(members, Record::default);
            self.note_change();
        }
    }

    fn note_change(&mut self) {
        (self.changes, self.is_asking) = (self.changes + 1, false);
    }

    /// Changes one record, and keeps the sums right.
    fn update(&mut self, member: Member, change: impl FnOnce(&mut Record)) {
        self.grow_to(member.0 + 1);
        let shares = |record: &Record| {
            [!record.waits.is_empty() && !record.has_exited, record.has_exited, record.is_silent].map(usize::from)
        };
        let record = &mut self.records[member.0];
        let before = shares(record);
        change(record);
        let sums = [&mut self.waiting, &mut self.exited, &mut self.silent];
        sums.into_iter()
            .zip(before.into_iter().zip(shares(record)))
            .for_each(|(sum, (old, new))| *sum = *sum + new - old);
    }

    pub fn receive(&mut self, member: Member, status: StatusMessage) {
        match status {
            StatusMessage::Waits(waits) => {
                self.note_change();
                self.update(member, |record| {
                    // A rank that has been started again begins with a clean record.
                    let old = Some(std::mem::take(record)).filter(|old| !old.has_exited).unwrap_or_default();
                    let earlier = old.waits.into_iter().next().map(|wait| wait.place).or(old.earlier);
                    *record =
                        Record { reports: true, waits, earlier, final_traffic: old.final_traffic, ..Record::default() };
                });
            }
            StatusMessage::Answer(number, evidence) if number == self.question => self.update(member, |record| {
                record.evidence = std::mem::take(&mut record.is_silent).then_some(evidence);
            }),
            StatusMessage::Answer(..) => {}
            StatusMessage::Finalizing(traffic) => self.update(member, |record| record.final_traffic = traffic),
            StatusMessage::Dying(place) => {
                self.note_change();
                self.update(member, |record| record.dying = Some(place));
            }
        }
    }

    pub fn exited(&mut self, member: Member, phase: Phase, is_clean: bool) {
        self.note_change();
        self.update(member, |record| (record.has_exited, record.is_silent) = (true, false));
        if !is_clean || phase != Phase::Started && !self.records[member.0].reports {
            self.lost.get_or_insert(member);
        }
    }

    /// A count that grows with every event that voids a proof.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn all_wait(&self) -> bool {
        // A rank that was killed under this policy is on its way back.
        let is_restarting = Policy::current() == Policy::Restart && self.exited > 0 && self.lost.is_some();
        self.waiting > 0 && self.waiting + self.exited == self.records.len() && !is_restarting
    }

    /// Returns the number of a new question, and the ranks to send it to.
    pub fn ask(&mut self, for_proof: bool) -> (u64, Vec<Member>) {
        (self.question, self.is_asking) = (self.question + 1, for_proof && self.all_wait());
        let waiting = self.records().filter(|(_, record)| !record.waits.is_empty() && !record.has_exited);
        let members: Vec<_> = waiting.map(|(member, _)| member).collect();
        for &member in &members {
            self.update(member, |record| (record.is_silent, record.evidence) = (true, None));
        }
        (self.question, members)
    }

    pub fn is_asking(&self) -> bool {
        self.is_asking
    }

    pub fn all_have_answered(&self) -> bool {
        self.silent == 0
    }

    /// Says, once, that a question for a proof has all its answers.
    pub fn take_finished_round(&mut self) -> bool {
        self.all_have_answered() && std::mem::take(&mut self.is_asking)
    }

    /// After a finished round, why the job may yet go on. `None` is the proof that it cannot.
    pub fn doubt(&self, server: &Server) -> Option<String> {
        if Policy::current() == Policy::Restart {
            return Some("no deadlock is proved under --on-failure restart".into());
        }
        if let Some(member) = self.lost {
            return Some(format!("the end of {} may yet release the others", name(server, member)));
        }
        let jobs = server.jobs_by_id();
        // For each sender and living receiver, the frames sent less those received.
        let mut on_the_way = HashMap::<(usize, usize), u64>::new();
        for (member, record) in self.records() {
            let evidence = record.evidence.as_ref().filter(|_| !record.has_exited);
            if let Some(Evidence { doubt, jobs: met, .. }) = evidence {
                let has_outsider = met.iter().any(|job| !jobs.contains_key(job));
                if let Some(doubt) = doubt.as_deref().or(has_outsider.then_some("has connected to another job")) {
                    return Some(format!("{} {doubt}", name(server, member)));
                }
            }
            for traffic in evidence.map_or(&record.final_traffic, |evidence| &evidence.traffic) {
                let Some(peer) =
                    jobs.get(&traffic.peer.job).and_then(|job| job.clone().nth(traffic.peer.rank as usize))
                else {
                    continue;
                };
                for (pair, frames) in
                    [((member.0, peer), traffic.sent), ((peer, member.0), traffic.received.wrapping_neg())]
                {
                    let sum = on_the_way.entry(pair).or_default();
                    *sum = sum.wrapping_add(frames);
                }
            }
        }
        let open = on_the_way.into_iter().filter(|((_, to), frames)| *frames != 0 && !self.records[*to].has_exited);
        let ((from, to), _) = open.min()?;
        Some(format!("a message from {} has yet to reach {}", name(server, Member(from)), name(server, Member(to))))
    }
}
