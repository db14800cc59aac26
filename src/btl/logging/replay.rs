//! The ticks of a restarted rank, which are answered from its log until they pass the last one of its earlier
//! incarnations.

use ferrule_rte::Peer;

use super::log::{Kind, Record};
use super::{COMPARE_DATA, Logger, sent};
use crate::transports::Transports;
use crate::{Frame, Full, Header, Payload, Sink};

/// Other ranks may be replaying too, and need our frames meanwhile.
const TICKS_BETWEEN_SERVICES: u64 = 256;

fn describe(kind: Kind, rank: u32) -> String {
    match kind {
        Kind::Sent => format!("send to rank {rank}"),
        Kind::Arrived => "wait or test for a message".into(),
        Kind::Value => "call MPI_Wtime or MPI_Alloc_mem".into(),
        Kind::Outcome => "use a checkpoint's files or a service name".into(),
        Kind::Cut => "take a checkpoint".into(),
    }
}

fn diverge(transports: &mut Transports, how: &str) {
    transports.fail(format!(
        "the replay has diverged: {how}. The program depends on something that is not replayed, such as its own clock, \
         its process id, random numbers, a changed file or bytes that it never set"
    ));
}

impl Logger {
    /// Learns from the log how many frames each rank has been sent, and where the last checkpoint is.
    pub(super) fn scan_log(&mut self) {
        let mut position = 0;
        for record in self.recorder.log.records_from(0) {
            if let Some((number, _)) = sent::of(record) {
                self.links.by_rank[record.rank as usize].sent = number + 1;
            } else if record.kind == Kind::Cut {
                self.cut = Some(position);
                let counts = super::cut::counts_in(record, self.links.by_rank.len());
                self.links.by_rank.iter_mut().zip(counts).for_each(|(link, [sent, _])| link.sent = *sent);
            }
            position = record.after;
        }
    }

    pub(super) fn end_replay_if_caught_up(&mut self, transports: &mut Transports) {
        let log = &self.recorder.log;
        if self.replay.take_if(|next| self.recorder.tick >= log.clock() && log.read(*next).is_none()).is_some() {
            self.links.change_all(|_, link| link.go_live());
            transports.runtime.report_caught_up().unwrap_or_else(|error| transports.fail(error.0));
        }
    }

    /// Takes the next record if it belongs to this tick, at which the program is about to do `kind` with `rank`.
    fn take_record(&mut self, transports: &mut Transports, kind: Kind, rank: u32) -> Option<Record<'_>> {
        let record = self.recorder.log.read(self.replay?).filter(|record| record.tick <= self.recorder.tick)?;
        if record.kind != kind || kind == Kind::Sent && record.rank != rank {
            let (now, before) = (describe(kind, rank), describe(record.kind, record.rank));
            diverge(transports, &format!("the rank is about to {now}, where the first time it was to {before}"));
            return None;
        }
        self.replay = Some(record.after);
        Some(record)
    }

    pub(super) fn replay_send(
        &mut self,
        transports: &mut Transports,
        rank: u32,
        header: Header,
        payload: &dyn Payload,
    ) -> Result<(), Full> {
        let mut packed = std::mem::take(&mut self.packed);
        let (_, first) = self.take_record(transports, Kind::Sent, rank).and_then(sent::of).ok_or(Full)?;
        if first.header != header || first.payload.len() != payload.size() {
            diverge(
                transports,
                &format!("a message to rank {rank} has another communicator, tag or length than at first"),
            );
        } else if COMPARE_DATA.is_on() && first.payload != payload.in_one_run(&mut packed) {
            diverge(transports, &format!("a message to rank {rank} has other data than at first"));
        }
        self.packed = packed;
        if transports.fault().is_some() { Err(Full) } else { Ok(()) }
    }

    /// A poll must not come back without the frames that it found the first time, so this is the one wait inside the
    /// engine. It always says that something moved, since no one would wake a rank that slept now.
    pub(super) fn replay_poll(&mut self, transports: &mut Transports, sink: &mut dyn Sink) -> bool {
        if self.recorder.tick.is_multiple_of(TICKS_BETWEEN_SERVICES) {
            self.serve(transports);
        }
        while let Some(Record { rank, .. }) = self.take_record(transports, Kind::Arrived, 0) {
            self.serve_until(transports, |logger, _| logger.links.by_rank[rank as usize].has_early());
            let link = &mut self.links.by_rank[rank as usize];
            let Some((header, payload)) = link.take_early() else { break };
            link.received += 1;
            sink.deliver(Peer(rank), Frame { header, payload: &payload });
            self.links.mark_busy(rank);
        }
        true
    }

    pub(super) fn replay_value(&mut self, transports: &mut Transports) {
        if let Some(record) = self.take_record(transports, Kind::Value, 0) {
            self.value = bytemuck::pod_read_unaligned(record.body);
        }
    }

    /// `None` once the replay has caught up, or has diverged.
    pub(crate) fn replay_outcome(&mut self, transports: &mut Transports) -> Option<Vec<u8>> {
        self.replay?;
        self.recorder.tick += 1;
        let outcome = self.take_record(transports, Kind::Outcome, 0).map(|record| record.body.to_vec());
        if outcome.is_none() {
            diverge(
                transports,
                "the rank is about to use a checkpoint's files or a service name, which it did not at first",
            );
        }
        self.finish_tick(transports);
        outcome
    }

    /// An earlier incarnation that had given up here would not have been restarted.
    pub(crate) fn disable_replay(&mut self, transports: &mut Transports, reason: &str) {
        match self.replay {
            Some(_) => diverge(transports, &format!("unlike the first time, {reason}")),
            None => self.recorder.disable_replay(reason),
        }
    }

    /// For a process that is about to exit.
    pub(crate) fn require_caught_up(&self, transports: &mut Transports) {
        if self.replay.is_some() {
            diverge(transports, "the rank has ended sooner than the first time");
        }
    }
}
