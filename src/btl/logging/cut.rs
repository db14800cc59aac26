//! Checkpoints in the log. A *cut* holds all that a replay needs to go on from there, but for the program's own memory.
//! A restarted rank replays its prologue, up to where the program restores its state, and then skips to its last cut.

use super::Logger;
use super::log::{Bookmark, Kind, Record};
use crate::transports::Transports;

/// A cut's body is the last recorded value, then for each rank the frames sent and received, then the caller's state.
fn state_at(ranks: usize) -> usize {
    size_of::<u64>() + ranks * size_of::<[u64; 2]>()
}

pub(super) fn counts_in(record: Record<'_>, ranks: usize) -> &[[u64; 2]] {
    bytemuck::cast_slice(&record.body[size_of::<u64>()..state_at(ranks)])
}

impl Logger {
    pub(crate) fn bookmark(&self) -> Bookmark {
        Bookmark(self.replay.unwrap_or_else(|| self.recorder.log.end()))
    }

    /// A replay never comes here, since it has skipped past the last cut and ends before the next.
    pub(crate) fn cut(&mut self, transports: &mut Transports, state: &[u8]) {
        self.recorder.tick += 1;
        let counts = self.links.by_rank.iter().flat_map(|link| [link.sent, link.received]);
        let words: Vec<u64> = [self.value].into_iter().chain(counts).collect();
        self.recorder.record(Kind::Cut, 0, size_of_val(&words[..]) + state.len(), |body| {
            let (start, rest) = body.split_at_mut(size_of_val(&words[..]));
            start.copy_from_slice(bytemuck::cast_slice(&words));
            rest.copy_from_slice(state);
        });
        self.finish_tick(transports);
    }

    pub(crate) fn state_at_cut(&self) -> Option<&[u8]> {
        Some(&self.recorder.log.read(self.cut?)?.body[state_at(self.links.by_rank.len())..])
    }

    pub(crate) fn skip_to_cut(&mut self, transports: &mut Transports) {
        let Some(record) = self.cut.take().and_then(|cut| self.recorder.log.read(cut)) else { return };
        let counts = counts_in(record, self.links.by_rank.len());
        self.links.change_all(|rank, link| link.seek(counts[rank][1]));
        (self.value, self.replay) = (bytemuck::pod_read_unaligned(&record.body[..8]), Some(record.after));
        self.recorder.tick = record.tick;
        self.end_replay_if_caught_up(transports);
    }

    /// Drops the records between two bookmarks. No rank may need them, and the first is the same each time.
    pub(crate) fn trim(&mut self, Bookmark(from): Bookmark, Bookmark(to): Bookmark) {
        if !self.recorder.is_full {
            self.recorder.log.trim(from, to);
        }
    }
}
