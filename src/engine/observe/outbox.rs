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
            self.send_all_but_last(runtime, BATCH).map(|(pmi, last)| pmi.send(format!("{last}\n").as_bytes()));
        }
    }

    /// Returns once the launcher has dealt with every event.
    pub(super) fn ask(&mut self, runtime: &mut Runtime) -> Option<Reply> {
        let (pmi, last) = self.send_all_but_last(runtime, QUESTION)?;
        pmi.request(&last).ok()
    }

    /// Returns the line that ends the batch with `command`.
    fn send_all_but_last<'a>(&mut self, runtime: &'a Runtime, command: &str) -> Option<(&'a Pmi, String)> {
        let batch = std::mem::take(&mut self.batch);
        let pmi = runtime.launcher.pmi()?;
        let (most, last) = batch.split_at(batch.len() - batch.len() % PIECE_BYTES);
        for piece in most.chunks(PIECE_BYTES) {
            pmi.send(format!("{PIECE}{}\n", STANDARD_NO_PAD.encode(piece)).as_bytes()).ok()?;
        }
        Some((pmi, format!("{command}{}", STANDARD_NO_PAD.encode(last))))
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
