//! Merges the output of many ranks into one stream of whole lines. It does no I/O and is told the time.
//!
//! An unfinished line is held back. If it stays unfinished, as a prompt does, or grows very long, it is shown and its
//! source claims the stream: the others wait until the line ends or the claim runs out.
//!
//! Memory is bounded if the caller reads nothing while the merger [is congested](Merger::is_congested), and otherwise no
//! more from a source than it has [room](Merger::room) for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::pattern::Label;

const PROMPT_DELAY: Duration = Duration::from_millis(50);
const CLAIM: Duration = Duration::from_secs(2);
/// How long a line that keeps flowing may stop a source that has no room left.
const LONGEST_STALL: Duration = Duration::from_secs(10);
/// C's stdio writes blocks of this size, which end anywhere in a line and are no prompts.
const BLOCK: usize = 4096;
const LONG_LINE: usize = 1 << 20;
/// What all sources may hold together. Past that, each may still hold its share.
const BUDGET: usize = 8 << 20;
const SHARE: usize = 2 * BLOCK;
/// With this much merged and unwritten, nothing more is merged.
const MAX_BACKLOG: usize = 1 << 20;

#[derive(Default)]
struct Source {
    tag: Label,
    held: Vec<u8>,
    /// How much of `held` is whole lines.
    whole: usize,
    /// When to show the unfinished line.
    due: Option<Instant>,
    /// Others have broken into its unfinished line, which therefore stops no one again.
    is_broken: bool,
    closed: bool,
}

/// The right of the source whose unfinished line ends the stream.
#[derive(Clone, Copy)]
struct Claim {
    owner: usize,
    until: Instant,
    /// When it gives way to sources that have no room left; unset until there is one.
    yields_at: Option<Instant>,
}

#[derive(Default)]
pub struct Merger {
    sources: BTreeMap<usize, Source>,
    holding: BTreeSet<usize>,
    /// The bytes that all sources hold.
    held: usize,
    claim: Option<Claim>,
    pub merged: VecDeque<u8>,
}

impl Merger {
    pub fn open(&mut self, id: usize, tag: Label) {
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
        self.held += bytes.len();
        self.holding.insert(id);
    }

    pub fn close(&mut self, id: usize) {
        self.sources.entry(id).or_default().closed = true;
        self.holding.insert(id);
    }

    /// How much may be pushed for a source now.
    pub fn room(&self, id: usize) -> usize {
        match self.sources.get(&id) {
            _ if self.held <= BUDGET => usize::MAX,
            Some(source) if source.held.len() > SHARE => 0,
            _ => BLOCK,
        }
    }

    pub fn is_congested(&self) -> bool {
        self.merged.len() > MAX_BACKLOG
    }

    pub fn is_holding(&self) -> bool {
        !self.holding.is_empty()
    }

    /// Says that no source was read for so long, which must not count against an unfinished line.
    pub fn discount_pause(&mut self, pause: Duration) {
        if let Some(claim) = &mut self.claim {
            claim.until += pause;
            claim.yields_at = claim.yields_at.map(|at| at + pause);
        }
    }

    /// Moves all that may be shown by `now` to `merged`.
    pub fn advance(&mut self, now: Instant) {
        if self.is_congested() {
            return;
        }
        let owner = self.claim.map(|claim| claim.owner).filter(|id| self.holding.contains(id));
        let others = self.holding.iter().copied().filter(|id| Some(*id) != owner);
        for id in owner.into_iter().chain(others).collect::<Vec<_>>() {
            self.release(id, now);
        }
    }

    /// When `advance` next has something to do without more input.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let due = |id: &usize| {
            let source = &self.sources[id];
            if source.whole > 0 || source.closed || self.is_too_long(source) { Some(now) } else { source.due }
        };
        match self.claim {
            Some(claim) if self.holding.contains(&claim.owner) => Some(now),
            Some(claim) if claim.until > now => self.is_holding().then_some(claim.until),
            _ => self.holding.iter().filter_map(due).min(),
        }
    }

    fn is_too_long(&self, source: &Source) -> bool {
        source.held.len() - source.whole > if self.held > BUDGET { SHARE } else { LONG_LINE }
    }

    /// Whether another's claim keeps a source from the stream.
    fn must_wait(&mut self, id: usize, now: Instant) -> bool {
        let is_full = self.room(id) == 0;
        let Some(claim) = self.claim.as_mut().filter(|claim| claim.owner != id && now < claim.until) else {
            return false;
        };
        !is_full || now < *claim.yields_at.get_or_insert(now + LONGEST_STALL)
    }

    /// Moves what one source may show by `now` to `merged`.
    pub fn release(&mut self, id: usize, now: Instant) {
        if self.is_congested() || self.must_wait(id, now) {
            return;
        }
        let Some(source) = self.sources.get(&id) else { return };
        let own_claim = self.claim.filter(|claim| claim.owner == id);
        let show_all = source.closed
            || source.due.is_some_and(|due| due <= now)
            || self.is_too_long(source)
            || (own_claim.is_some() && source.whole == 0);
        let length = if show_all { source.held.len() } else { source.whole };
        if length > 0 {
            self.show(id, length, own_claim, now);
        }
        let Some(source) = self.sources.get_mut(&id).filter(|source| source.held.is_empty()) else { return };
        source.due = None;
        self.holding.remove(&id);
        if source.closed {
            self.sources.remove(&id);
            self.claim.iter_mut().filter(|claim| claim.owner == id).for_each(|claim| claim.until = now);
        }
    }

    /// Merges the lines in a source's first `most` bytes, or as many as there is room for: tags may multiply them.
    fn show(&mut self, id: usize, most: usize, own_claim: Option<Claim>, now: Instant) {
        if let Some(other) = self.claim.filter(|_| own_claim.is_none()) {
            self.merged.push_back(b'\n');
            self.sources.entry(other.owner).and_modify(|source| source.is_broken = true);
        }
        let Some(source) = self.sources.get_mut(&id) else { return };
        let (mut length, tag) = (0, source.tag.current());
        for line in source.held[..most].split_inclusive(|&byte| byte == b'\n') {
            if length > 0 || own_claim.is_none() {
                self.merged.extend(&tag);
            }
            self.merged.extend(line);
            length += line.len();
            if self.merged.len() > MAX_BACKLOG {
                break;
            }
        }
        source.is_broken &= source.whole == 0;
        self.claim = (length > source.whole).then(|| match own_claim.filter(|_| source.whole == 0) {
            // A long line renews its claim as it flows; a trickle of dots does not.
            Some(claim) if length < BLOCK => claim,
            Some(claim) => Claim { until: now + CLAIM, ..claim },
            None => Claim { owner: id, until: now + CLAIM, yields_at: source.is_broken.then_some(now) },
        });
        source.held.drain(..length);
        source.held.shrink_to(2 * source.held.len());
        source.whole = source.whole.saturating_sub(length);
        self.held -= length;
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

    /// Pushes lines for a source until it has no room.
    fn fill(merger: &mut Merger, id: usize, now: Instant) {
        while merger.room(id) > 0 {
            merger.push(id, format!("{}\n", "b".repeat(BLOCK - 1)).as_bytes(), now);
            merger.release(id, now);
            assert!(merger.held < 2 * BUDGET && merger.merged.is_empty());
        }
    }

    #[test]
    fn an_endless_line_stops_the_others_once_and_for_a_while() {
        let (mut merger, start) = (Merger::default(), Instant::now());
        merger.push(0, &vec![b'a'; LONG_LINE + 1], start);
        shown(&mut merger, start);
        fill(&mut merger, 1, start);
        for second in 1..=LONGEST_STALL.as_secs() {
            let now = start + Duration::from_secs(second);
            merger.push(0, &[b'a'; BLOCK], now);
            assert_eq!(shown(&mut merger, now).contains('b'), now == start + LONGEST_STALL);
        }
        let now = start + LONGEST_STALL;
        while !shown(&mut merger, now).is_empty() {}
        merger.push(0, &vec![b'a'; LONG_LINE + 1], now);
        assert!(shown(&mut merger, now).ends_with('a'));
        merger.push(1, "b\n".repeat(BUDGET).as_bytes(), now);
        assert!(shown(&mut merger, now).starts_with("\nb\n"));
    }

    #[test]
    fn a_slow_reader_does_not_cost_a_line_its_claim() {
        let (mut merger, start) = (Merger::default(), Instant::now());
        merger.push(0, &vec![b'a'; LONG_LINE + 1], start);
        merger.push(1, b"b\n", start);
        shown(&mut merger, start);
        merger.discount_pause(LONGEST_STALL);
        assert_eq!(shown(&mut merger, start + LONGEST_STALL), "");
    }

    #[test]
    fn tags_are_added_only_as_the_stream_is_written() {
        let (mut merger, now) = (Merger::default(), Instant::now());
        merger.open(0, "t".repeat(999).into());
        merger.push(0, &[b'\n'; 5000], now);
        merger.close(0);
        let pieces = std::iter::from_fn(|| merger.deadline(now).map(|_| shown(&mut merger, now).len()));
        assert_eq!(pieces.inspect(|length| assert!(*length <= MAX_BACKLOG + 1000)).sum::<usize>(), 5_000_000);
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
