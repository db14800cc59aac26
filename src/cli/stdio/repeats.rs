//! Drops what a restarted rank writes for the second time. A line is dropped only in return for an equal one that has been
//! shown, so a replay may print more, fewer or other lines than the first incarnation did, and none is lost.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hasher};

use crate::spool::Spool;

/// How our own messages begin. They are no part of what a replay repeats.
const OURS: &[u8] = b"ferrule: ";
/// A longer line counts as several.
const LONGEST_LINE: usize = 1 << 20;
/// How many lines before or after its expected place a line is looked for.
const REACH: u64 = 4096;
const DIGEST: usize = size_of::<u64>();

/// A line, or its beginning.
#[derive(Clone, Default)]
struct Line {
    len: usize,
    hasher: DefaultHasher,
}

impl Line {
    fn of(bytes: &[u8]) -> Self {
        let mut line = Self::default();
        line.extend(bytes);
        line
    }

    fn extend(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        self.hasher.write(bytes);
    }

    fn digest(&self) -> u64 {
        self.hasher.finish()
    }
}

/// The lines that have been shown and not repeated yet, as far as they are within reach. Lines are numbered from 0.
struct Replay {
    /// The line that is expected next.
    place: u64,
    /// The lines before this have come within reach.
    loaded: u64,
    end: u64,
    /// Digests and numbers, in order of number.
    in_reach: VecDeque<(u64, u64)>,
    unmatched: BTreeSet<(u64, u64)>,
}

impl Replay {
    fn new(place: u64, end: u64) -> Option<Self> {
        (place < end).then(|| Self { place, loaded: place, end, in_reach: VecDeque::new(), unmatched: BTreeSet::new() })
    }

    /// Uses up a line with this digest, and returns its number.
    fn take(&mut self, digest: u64, shown: &Spool) -> Option<u64> {
        if self.loaded < self.end.min(self.place + REACH) {
            let count = (self.end - self.loaded).min(2 * REACH);
            // Lines whose digests cannot be read are shown again.
            let bytes = shown.read(self.loaded * DIGEST as u64, count as usize * DIGEST).unwrap_or_default();
            let lines = bytes.as_chunks().0.iter().map(|digest| u64::from_ne_bytes(*digest)).zip(self.loaded..);
            self.in_reach.extend(lines.clone());
            self.unmatched.extend(lines);
            self.loaded += count;
        }
        while let Some(line) = self.in_reach.pop_front_if(|(_, number)| *number + REACH < self.place) {
            self.unmatched.remove(&line);
        }
        let found = self.unmatched.range((digest, 0)..=(digest, u64::MAX)).next().copied();
        self.place = found.map_or(self.place, |(_, number)| number) + 1;
        found.filter(|line| self.unmatched.remove(line)).map(|(_, number)| number)
    }
}

#[derive(Default)]
pub struct Repeats {
    /// The digest of each whole line that has been shown.
    shown: Spool,
    /// What has been shown of the next.
    unfinished: Line,
    replay: Option<Replay>,
    /// This incarnation has yet to come to the unfinished line.
    is_behind: bool,
    /// This incarnation's present line, while it is not known to be new.
    held: Vec<u8>,
    new: Vec<u8>,
    /// For the last two checkpoints: the number, and how many lines came before it.
    marks: [(u64, u64); 2],
    /// A line has changed, and whether that has been said.
    differs: bool,
    has_warned: bool,
    passes_ours: bool,
}

impl Repeats {
    pub fn new(passes_ours: bool) -> Self {
        Self { passes_ours, ..Self::default() }
    }

    /// Before any output.
    pub fn keep_in(&mut self, spool: Spool) {
        self.shown = spool;
    }

    /// Leaves in `bytes` what has not been shown before. Says, once in an incarnation, if the replay prints other
    /// lines.
    pub fn filter(&mut self, bytes: &mut Vec<u8>) -> bool {
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let ours = self.passes_ours.then(|| line.windows(OURS.len()).position(|part| part == OURS)).flatten();
            let (mut theirs, ours) = line.split_at(ours.unwrap_or(line.len()));
            while !theirs.is_empty() {
                let room = LONGEST_LINE - if self.is_holding() { self.held.len() } else { self.unfinished.len };
                let (piece, rest) = theirs.split_at(room.min(theirs.len()));
                self.pass(piece, piece.len() == room || piece.ends_with(b"\n"));
                theirs = rest;
            }
            self.new.extend(ours);
        }
        // Past the lines that were shown, an unfinished one may be a prompt that waits for an answer.
        let is_past = self.replay.as_ref().is_none_or(|replay| replay.place >= replay.end);
        if is_past && self.held.len() > if self.is_behind { self.unfinished.len } else { 0 } {
            self.replay = None;
            self.release(false);
        }
        bytes.clear();
        bytes.append(&mut self.new);
        self.differs && !std::mem::replace(&mut self.has_warned, true)
    }

    /// What is still held when the stream ends.
    pub fn finish(&mut self) -> Vec<u8> {
        self.end_line();
        std::mem::take(&mut self.new)
    }

    fn is_holding(&self) -> bool {
        self.replay.is_some() || self.is_behind
    }

    fn count(&self) -> u64 {
        self.shown.end() / DIGEST as u64
    }

    fn pass(&mut self, piece: &[u8], ends_line: bool) {
        if !self.is_holding() {
            return self.show(piece, ends_line);
        }
        self.held.extend(piece);
        if !ends_line || self.held.is_empty() {
            return;
        }
        let Some(replay) = &mut self.replay else { return self.release(true) };
        let is_early = replay.place < replay.end;
        let found = replay.take(Line::of(&self.held).digest(), &self.shown);
        self.replay.take_if(|replay| found == Some(replay.end - 1) || replay.place > replay.end + REACH);
        self.differs |= found.is_none() && is_early;
        if found.is_some() { self.held.clear() } else { self.release(true) }
    }

    /// Shows the held line, but for a beginning that has been shown.
    fn release(&mut self, ends_line: bool) {
        let (held, mut known) = (std::mem::take(&mut self.held), 0);
        if std::mem::take(&mut self.is_behind) {
            if held.get(..self.unfinished.len).is_some_and(|start| Line::of(start).digest() == self.unfinished.digest())
            {
                known = self.unfinished.len;
            } else {
                self.differs = true;
                self.show(b"\n", true);
            }
        }
        self.show(&held[known..], ends_line);
    }

    fn show(&mut self, piece: &[u8], ends_line: bool) {
        self.new.extend(piece);
        self.unfinished.extend(piece);
        if ends_line && self.unfinished.len > 0 {
            // A line whose digest finds no room is shown again by a replay.
            self.shown.push(&std::mem::take(&mut self.unfinished).digest().to_ne_bytes());
        }
    }

    /// Counts what has come of a line as a whole one.
    fn end_line(&mut self) {
        self.pass(&[], true);
    }

    /// A new incarnation begins.
    pub fn rewind(&mut self) {
        (self.replay, self.is_behind) = (Replay::new(0, self.count()), self.unfinished.len > 0);
        (self.held, self.differs, self.has_warned) = Default::default();
    }

    /// This incarnation is at a checkpoint that no earlier one has passed, or with 0 at the end of its prologue.
    pub fn mark(&mut self, checkpoint: u64) {
        self.end_line();
        if checkpoint > 0 {
            (self.replay, self.is_behind) = (None, false);
            self.marks[checkpoint as usize % 2] = (checkpoint, self.count());
        }
    }

    /// This incarnation goes on from a checkpoint.
    pub fn skip_to(&mut self, checkpoint: u64) {
        self.end_line();
        let (number, place) = self.marks[checkpoint as usize % 2];
        if number == checkpoint {
            self.replay = Replay::new(place, self.count());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shown(repeats: &mut Repeats, text: &str) -> String {
        let mut bytes = text.into();
        let differs = repeats.filter(&mut bytes);
        String::from_utf8(bytes).unwrap() + if differs { "(differs)" } else { "" }
    }

    /// What the second incarnation adds.
    fn replayed(first: &str, second: &str) -> String {
        let mut repeats = Repeats::new(false);
        assert_eq!(shown(&mut repeats, first), first);
        repeats.rewind();
        shown(&mut repeats, second) + str::from_utf8(&repeats.finish()).unwrap()
    }

    #[test]
    fn only_a_line_that_has_been_shown_is_dropped() {
        assert_eq!(replayed("cache\n1\n2\n", "1\n2\n3\ncache\n"), "3\ncache\n");
        assert_eq!(replayed("1\n2\n", "again\n1\n2\n3\n"), "again\n3\n(differs)");
        assert_eq!(replayed("10 s\n1\n20 s\n", "9 s\n1\n8 s\n2\n"), "9 s\n8 s\n2\n(differs)");
        assert_eq!(replayed("same\nsame\n", "same\nsame\nsame\n"), "same\n");
        assert_eq!(replayed("1\n2\n3\n", "1\nlast words"), "last words");
    }

    #[test]
    fn an_unfinished_line_is_completed_or_else_ended() {
        assert_eq!(replayed("step 1\nstep", "step 1\nstep 2\n"), " 2\n");
        assert_eq!(replayed("took 10", "took 9\n"), "\ntook 9\n(differs)");
        let long = "x".repeat(2 * LONGEST_LINE + 5);
        assert_eq!(replayed(&long, &format!("{long}y\n")), "y\n");
    }

    #[test]
    fn a_prompt_after_the_repeated_lines_is_not_held() {
        let mut repeats = Repeats::new(false);
        shown(&mut repeats, "took 10 s\n");
        repeats.rewind();
        assert_eq!(shown(&mut repeats, "took 9 s\nname? "), "took 9 s\nname? (differs)");
    }

    #[test]
    fn a_long_replay_with_changed_lines_takes_bounded_memory() {
        let mut repeats = Repeats::new(false);
        (0..20_000).for_each(|step| drop(shown(&mut repeats, &format!("step {step}\ntook {step}.1\n"))));
        repeats.rewind();
        for step in 0..20_000 {
            let new = shown(&mut repeats, &format!("step {step}\ntook {step}.2\n"));
            assert_eq!(new.trim_end_matches("(differs)"), format!("took {step}.2\n"));
            assert!(repeats.replay.as_ref().is_none_or(|replay| replay.in_reach.len() as u64 <= 4 * REACH + 1));
        }
    }

    #[test]
    fn a_replay_goes_on_from_its_checkpoint_and_our_messages_get_through() {
        let mut repeats = Repeats::new(true);
        shown(&mut repeats, "start\nferrule: a warning\nwait");
        repeats.mark(0);
        shown(&mut repeats, "..\none\n..");
        repeats.mark(7);
        shown(&mut repeats, ".\ntwo\n");
        repeats.rewind();
        assert_eq!(shown(&mut repeats, "start\nferrule: why\nwait"), "ferrule: why\n");
        repeats.skip_to(7);
        assert_eq!(shown(&mut repeats, ".\ntwo\none\n"), "one\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_byte_is_shown_once_wherever_the_incarnations_end(
            text in "[ab\n]{0,40}",
            ends in prop::collection::vec(0..40usize, 0..5),
            piece in 1..40usize,
        ) {
            let (mut repeats, mut output) = (Repeats::new(false), String::new());
            for end in ends.into_iter().chain([40]) {
                repeats.rewind();
                for piece in text.as_bytes()[..end.min(text.len())].chunks(piece) {
                    output += &shown(&mut repeats, str::from_utf8(piece).unwrap());
                }
            }
            prop_assert_eq!(output + str::from_utf8(&repeats.finish()).unwrap(), text);
        }
    }
}
