//! Drops what a restarted rank writes for the second time. It counts lines and not bytes, so that a line which has
//! changed its length, as one with a timing does, does not shift all the rest.

/// How our own messages begin. They are no part of what a replay repeats.
const OURS: &[u8] = b"ferrule: ";

/// A place in a rank's output, and a digest of all before it.
#[derive(Clone, Copy, Default, PartialEq)]
struct Place {
    lines: u64,
    column: u64,
    digest: u64,
}

impl Place {
    fn pass(&mut self, byte: u8) {
        (self.lines, self.column) = if byte == b'\n' { (self.lines + 1, 0) } else { (self.lines, self.column + 1) };
        self.digest = (self.digest ^ u64::from(byte)).wrapping_add(1).wrapping_mul(0x0100_0000_01b3);
    }
}

#[derive(Default)]
pub struct Repeats {
    /// Where the present life is.
    now: Place,
    /// The furthest that an earlier life has come, until the present one is there too.
    shown: Option<Place>,
    /// Where the last two checkpoints were taken, with their numbers.
    marks: [(u64, Place); 2],
    differs: bool,
    passes_ours: bool,
}

impl Repeats {
    pub fn new(passes_ours: bool) -> Self {
        Self { passes_ours, ..Self::default() }
    }

    /// Leaves in `bytes` what has not been shown before. Says, once, if what was dropped was not what had been shown.
    pub fn filter(&mut self, bytes: &mut Vec<u8>) -> bool {
        let mut new = Vec::<u8>::with_capacity(bytes.len());
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let ours = self.passes_ours.then(|| line.windows(OURS.len()).position(|part| part == OURS)).flatten();
            let (theirs, ours) = line.split_at(ours.unwrap_or(line.len()));
            new.extend(theirs.iter().filter(|byte| self.is_new(**byte)).chain(ours));
        }
        bytes.clear();
        bytes.extend(new);
        std::mem::take(&mut self.differs)
    }

    fn is_new(&mut self, byte: u8) -> bool {
        let before = self.now;
        self.now.pass(byte);
        let Some(shown) = self.shown else { return true };
        if (self.now.lines, self.now.column) >= (shown.lines, shown.column) {
            self.differs |= self.now != shown;
            (self.now.digest, self.shown) = (shown.digest, None);
        }
        // The unfinished line has ended sooner this time.
        byte == b'\n' && before.lines == shown.lines
    }

    /// A new life begins.
    pub fn rewind(&mut self) {
        let reached = std::mem::take(&mut self.now);
        self.shown = self.shown.or((reached != self.now).then_some(reached));
    }

    pub fn mark(&mut self, checkpoint: u64) {
        self.marks[checkpoint as usize % 2] = (checkpoint, self.now);
    }

    /// The present life goes on from a checkpoint.
    pub fn skip_to(&mut self, checkpoint: u64) {
        let (number, place) = self.marks[checkpoint as usize % 2];
        if number == checkpoint {
            self.now = place;
            self.shown.take_if(|shown| *shown == place);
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

    #[test]
    fn a_line_of_another_length_shifts_nothing_and_is_noticed() {
        let mut repeats = Repeats::new(false);
        shown(&mut repeats, "took 10.5 s\nstep 1\ntook 10");
        repeats.rewind();
        assert_eq!(shown(&mut repeats, "took 9 s\nstep 1\ntook 9\nstep 2\n"), "\nstep 2\n(differs)");
    }

    #[test]
    fn a_replay_goes_on_from_its_checkpoint_and_our_messages_get_through() {
        let mut repeats = Repeats::new(true);
        shown(&mut repeats, "start\nferrule: a warning\none\n");
        repeats.mark(7);
        shown(&mut repeats, "two\n");
        repeats.rewind();
        assert_eq!(shown(&mut repeats, "start\nferrule: why\n"), "ferrule: why\n");
        repeats.skip_to(7);
        assert_eq!(shown(&mut repeats, "two\nthree\n"), "three\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_byte_is_shown_once_wherever_the_lives_end(text in "[ab\n]{0,40}", ends in prop::collection::vec(0..40usize, 0..5)) {
            let (mut repeats, mut output) = (Repeats::new(false), String::new());
            for end in ends.into_iter().chain([40]) {
                output += &shown(&mut repeats, &text[..end.min(text.len())]);
                repeats.rewind();
            }
            prop_assert_eq!(output, text);
        }
    }
}
