//! Merges the output of many ranks into one stream of whole lines. It does no I/O and is told the time.
//!
//! An unfinished line is held back. If it stays unfinished, as a prompt does, or grows very long, it is shown and its
//! source claims the stream: the others wait until the line ends or the claim runs out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

const PROMPT_DELAY: Duration = Duration::from_millis(50);
const CLAIM: Duration = Duration::from_secs(2);
/// C's stdio writes blocks of this size, which end anywhere in a line and are no prompts.
const BLOCK: usize = 4096;
const LONG_LINE: usize = 1 << 20;
/// A source that has this much waiting stops respecting another's claim.
const MAX_WAITING: usize = 256 << 20;

#[derive(Default)]
struct Source {
    tag: Vec<u8>,
    held: Vec<u8>,
    /// How much of `held` is whole lines.
    whole: usize,
    /// When to show the unfinished line.
    due: Option<Instant>,
    closed: bool,
}

#[derive(Default)]
pub struct Merger {
    sources: BTreeMap<usize, Source>,
    holding: BTreeSet<usize>,
    /// The source whose unfinished line ends the stream, and when its claim runs out.
    claim: Option<(usize, Instant)>,
    pub merged: VecDeque<u8>,
}

impl Merger {
    pub fn open(&mut self, id: usize, tag: Vec<u8>) {
        self.sources.insert(id, Source { tag, ..Source::default() });
    }

    pub fn push(&mut self, id: usize, bytes: &[u8], now: Instant) {
        let source = self.sources.entry(id).or_default();
        if let Some(end) = bytes.iter().rposition(|&byte| byte == b'\n') {
            source.whole = source.held.len() + end + 1;
            source.due = None;
        }
        source.held.extend(bytes);
        if source.whole < source.held.len() && !bytes.len().is_multiple_of(BLOCK) {
            source.due.get_or_insert(now + PROMPT_DELAY);
        }
        self.holding.insert(id);
    }

    pub fn close(&mut self, id: usize) {
        self.sources.entry(id).or_default().closed = true;
        self.holding.insert(id);
    }

    /// Moves all that may be shown by `now` to `merged`.
    pub fn advance(&mut self, now: Instant) {
        let owner = self.claim.map(|(id, _)| id).filter(|id| self.holding.contains(id));
        let others = self.holding.iter().copied().filter(|id| Some(*id) != owner);
        for id in owner.into_iter().chain(others).collect::<Vec<_>>() {
            self.release(id, now);
        }
    }

    /// When `advance` next has something to do without more input.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        match self.claim {
            Some((_, until)) if until > now => (!self.holding.is_empty()).then_some(until),
            _ => (self.holding.iter().map(|id| &self.sources[id]))
                .filter_map(|source| if source.whole > 0 || source.closed { Some(now) } else { source.due })
                .min(),
        }
    }

    fn release(&mut self, id: usize, now: Instant) {
        let Some(source) = self.sources.get_mut(&id) else { return };
        let own_claim = self.claim.filter(|(owner, _)| *owner == id).map(|(_, until)| until);
        if own_claim.is_none() && self.claim.is_some_and(|(_, until)| now < until) && source.held.len() < MAX_WAITING {
            return;
        }
        let show_all = source.closed
            || source.due.is_some_and(|due| due <= now)
            || source.held.len() - source.whole > LONG_LINE
            || (own_claim.is_some() && source.whole == 0);
        let length = if show_all { source.held.len() } else { source.whole };
        if length > 0 {
            if own_claim.is_none() && self.claim.is_some() {
                self.merged.push_back(b'\n');
            }
            for (index, line) in source.held[..length].split_inclusive(|&byte| byte == b'\n').enumerate() {
                if index > 0 || own_claim.is_none() {
                    self.merged.extend(&source.tag);
                }
                self.merged.extend(line);
            }
            // A long line renews its claim as it flows; a trickle of dots does not.
            let until = own_claim.filter(|_| source.whole == 0 && length < BLOCK).unwrap_or(now + CLAIM);
            self.claim = (length > source.whole).then_some((id, until));
            source.held.drain(..length);
            source.whole = 0;
        }
        if source.held.is_empty() {
            source.due = None;
            self.holding.remove(&id);
        }
        if source.closed {
            self.sources.remove(&id);
            self.claim = self.claim.map(|(owner, until)| (owner, if owner == id { now } else { until }));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shown(merger: &mut Merger, now: Instant) -> String {
        merger.advance(now);
        String::from_utf8(merger.merged.drain(..).collect()).unwrap()
    }

    #[test]
    fn a_prompt_is_shown_and_other_lines_wait_for_its_end() {
        let (mut merger, start) = (Merger::default(), Instant::now());
        merger.open(0, "[0] ".into());
        merger.push(0, b"name? ", start);
        assert_eq!(shown(&mut merger, start), "");
        let due = merger.deadline(start).unwrap();
        assert_eq!(shown(&mut merger, due), "[0] name? ");
        merger.push(1, b"other\n", due);
        assert_eq!(shown(&mut merger, due), "");
        merger.push(0, b"thanks\nbye\n", due);
        assert_eq!(shown(&mut merger, due), "thanks\n[0] bye\nother\n");
        assert_eq!(merger.deadline(due), None);
    }

    #[test]
    fn an_unanswered_prompt_does_not_hold_the_others_for_ever() {
        let (mut merger, start) = (Merger::default(), Instant::now());
        merger.push(0, b"name? ", start);
        let due = start + PROMPT_DELAY;
        assert_eq!(shown(&mut merger, due), "name? ");
        merger.push(1, b"other\n", due);
        let expiry = merger.deadline(due).unwrap();
        assert_eq!(shown(&mut merger, expiry), "\nother\n");
    }

    #[test]
    fn a_block_of_stdio_that_ends_inside_a_line_is_no_prompt() {
        let (mut merger, start) = (Merger::default(), Instant::now());
        merger.push(0, format!("a\n{}", "b".repeat(BLOCK - 2)).as_bytes(), start);
        assert_eq!(shown(&mut merger, start + CLAIM * 100), "a\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn lines_stay_whole_however_writes_are_cut(
            writes in prop::collection::vec((0..3usize, "[ab\n]{1,6}", 0..60u64), 0..30),
        ) {
            let (mut merger, mut now) = (Merger::default(), Instant::now());
            let mut written = [const { String::new() }; 3];
            let mut output = String::new();
            (0..3).for_each(|id| merger.open(id, id.to_string().into()));
            for (id, text, pause) in writes {
                written[id] += &text;
                merger.push(id, text.as_bytes(), now);
                now += Duration::from_millis(pause);
                output += &shown(&mut merger, now);
            }
            (0..3).for_each(|id| merger.close(id));
            output += &shown(&mut merger, now);
            for (id, written) in written.iter().enumerate() {
                let lines: Vec<_> = output.lines().filter_map(|line| line.strip_prefix(&id.to_string())).collect();
                prop_assert_eq!(lines, written.lines().collect::<Vec<_>>());
            }
        }
    }
}
