//! Events on their way to the launcher. They travel on its own connection, so they add no message to the program's.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ferrule_protocol::observe::{BATCH, Event, PIECE, QUESTION};
use ferrule_rte::{Pmi, Reply, Runtime};
use ferrule_sys::clock;

/// The bytes of a batch that one line carries.
const PIECE_BYTES: usize = 12 << 10;

#[derive(Default)]
pub(super) struct Outbox {
    batch: Vec<u8>,
    /// The launcher's clock minus this host's.
    offset: i64,
}

impl Outbox {
    pub(super) fn push(&mut self, event: &Event) {
        self.batch = postcard::to_extend(event, std::mem::take(&mut self.batch)).expect("a vector receives any event");
    }

    pub(super) fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.batch.len() >= 4 * PIECE_BYTES
    }

    pub(super) fn on_launchers_clock(&self, time: u64) -> u64 {
        time.saturating_add_signed(self.offset)
    }

    /// A failure to send is ignored: the launcher is gone, so the job is ending anyway.
    pub(super) fn flush(&mut self, runtime: &mut Runtime) {
        if !self.is_empty() {
            self.send(runtime, BATCH);
        }
    }

    /// Returns once the launcher has dealt with every event.
    pub(super) fn ask(&mut self, runtime: &mut Runtime) -> Option<Reply> {
        self.send(runtime, QUESTION)?.receive().ok()
    }

    fn send<'a>(&mut self, runtime: &'a mut Runtime, command: &str) -> Option<&'a mut Pmi> {
        let batch = std::mem::take(&mut self.batch);
        let pmi = runtime.launcher.pmi()?;
        let (most, last) = batch.split_at(batch.len() - batch.len() % PIECE_BYTES);
        for (command, piece) in most.chunks(PIECE_BYTES).map(|piece| (PIECE, piece)).chain([(command, last)]) {
            pmi.send(format!("{command}{}\n", STANDARD_NO_PAD.encode(piece)).as_bytes()).ok()?;
        }
        Some(pmi)
    }

    /// Each answer bounds the offset from both sides. It stays 0 if that is possible, as on the launcher's own host.
    pub(super) fn compare_clocks(&mut self, runtime: &mut Runtime) {
        const ROUNDS: usize = 16;
        let (mut least, mut most) = (i64::MIN, i64::MAX);
        for _ in 0..ROUNDS {
            let before = clock::nanoseconds() as i64;
            let Some(theirs) = self.ask(runtime).and_then(|reply| reply.get("time")?.parse::<i64>().ok()) else {
                return;
            };
            (least, most) = (least.max(theirs - clock::nanoseconds() as i64), most.min(theirs - before));
        }
        self.offset = if (least..=most).contains(&0) { 0 } else { least.midpoint(most) };
    }
}
