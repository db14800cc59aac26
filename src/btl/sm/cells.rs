//! Payload buffers that two processes pass back and forth.
//!
//! Writing to memory that a peer has read means taking each line out of the peer's cache, which costs as much as the
//! read did. Memory that this process has just read is in its own cache. So cells change owner with every frame
//! that they carry, and a reply travels in the cells that its request came in. A sender with too few uses its payload
//! area.
//!
//! A payload takes as many cells in a row as it needs, and a message's pieces follow each other. The reader's prefetcher
//! then runs on from one piece into the next, which between distant cores doubles its speed.

/// Each of the pair's two inboxes brings this many, which its sender owns at first.
pub(super) const PER_INBOX: u8 = if cfg!(loom) { 4 } else { 32 };

/// Names a cell as seen from one side: first those of the inbox that this side sends into, then those of the other.
#[derive(Clone, Copy, Default)]
pub(super) struct CellId(pub(super) u8);

/// The cells of one inbox.
#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub(super) start: usize,
    /// A power of two.
    pub(super) cell_len: usize,
}

/// One side's view of a pair's cells. It is aligned so that two channels share no cache line.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Cells {
    rows: [Row; 2],
    /// A bit for each cell.
    owned: u64,
    /// The cells that have last been read in a row.
    read: (u8, u8),
    /// The cell after those that were last given.
    next: u8,
}

impl Cells {
    /// Ranks that share cores gain less from cells than it costs to touch them all.
    pub(super) fn add_outbound(&mut self, row: Row, has_own_core: bool) {
        self.rows[0] = row;
        self.owned |= bits(0, if has_own_core { PER_INBOX } else { PER_INBOX / 4 });
    }

    pub(super) fn add_inbound(&mut self, row: Row) {
        self.rows[1] = row;
    }

    /// The address and the count of the cells from `first` on that hold `len` bytes, if its row has that many.
    #[inline(always)]
    fn locate(&self, first: u8, len: usize) -> Option<(*mut u8, u8)> {
        let (row, index) = (self.rows.get(usize::from(first / PER_INBOX))?, usize::from(first % PER_INBOX));
        let count = ((len - 1) >> row.cell_len.checked_ilog2()?) + 1;
        (index + count <= PER_INBOX.into()).then(|| ((row.start + index * row.cell_len) as *mut u8, count as u8))
    }

    /// Gives up cells for a payload of `len` bytes, which is not 0. Returns its address, and what the peer calls the first.
    #[inline(always)]
    pub(super) fn give(&mut self, len: usize, starts_message: bool) -> Option<(*mut u8, CellId)> {
        let likely = if starts_message { self.read.0 } else { self.next };
        let (first, address, count) = self.if_owned(likely, len).or_else(|| self.search(len))?;
        (self.owned, self.next) = (self.owned & !bits(first, count), first + count);
        Some((address, CellId((first + PER_INBOX) % (2 * PER_INBOX))))
    }

    #[inline(always)]
    fn if_owned(&self, first: u8, len: usize) -> Option<(u8, *mut u8, u8)> {
        let (address, count) = self.locate(first, len)?;
        (!self.owned & bits(first, count) == 0).then_some((first, address, count))
    }

    #[inline(never)]
    fn search(&self, len: usize) -> Option<(u8, *mut u8, u8)> {
        // Only the start of each run of owned cells is worth trying.
        let mut starts = self.owned & !(self.owned << 1 & !(1 << PER_INBOX));
        let next_start = || {
            let first = (starts != 0).then(|| starts.trailing_zeros() as u8)?;
            starts &= starts - 1;
            Some(first)
        };
        [self.next].into_iter().chain(std::iter::from_fn(next_start)).find_map(|first| self.if_owned(first, len))
    }

    /// The address of a payload that has come in cells, and their count.
    #[inline(always)]
    pub(super) fn arrived_in(&self, CellId(first): CellId, len: usize) -> (*mut u8, u8) {
        self.locate(first, len).expect("a peer wrote a frame that does not fit its cells")
    }

    /// Takes over the cells of a payload that has been read.
    #[inline(always)]
    pub(super) fn keep(&mut self, CellId(first): CellId, count: u8) {
        let goes_on = first == self.read.1 && self.owned & bits(self.read.0, 1) != 0;
        self.read = (if goes_on { self.read.0 } else { first }, first + count);
        self.owned |= bits(first, count);
    }
}

#[inline(always)]
fn bits(first: u8, count: u8) -> u64 {
    ((1 << count) - 1) << first
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The two rows differ, as those of two jobs may.
    fn pair() -> [Cells; 2] {
        let rows = [Row { start: 1 << 20, cell_len: 256 }, Row { start: 2 << 20, cell_len: 1024 }];
        [0, 1].map(|side| {
            let mut cells = Cells::default();
            cells.add_outbound(rows[side], true);
            cells.add_inbound(rows[1 - side]);
            cells
        })
    }

    #[test]
    fn pieces_follow_each_other_and_a_reply_takes_the_same_memory() {
        let mut sides = pair();
        for turn in 0..6 {
            let addresses = [0, 1, 2].map(|piece| {
                let (address, id) = sides[turn % 2].give(512, piece == 0).expect("there are enough cells");
                let (_, count) = sides[1 - turn % 2].arrived_in(id, 512);
                sides[1 - turn % 2].keep(id, count);
                address.addr() - (1 << 20)
            });
            assert_eq!(addresses, [0, 512, 1024]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn payloads_on_their_way_never_overlap_and_no_cell_is_lost(
            steps in prop::collection::vec((0..2usize, 1..5000usize, any::<bool>(), 0..3), 0..300),
        ) {
            let (mut sides, mut sent) = (pair(), [VecDeque::new(), VecDeque::new()]);
            let take = |cells: &mut Cells, (address, id, len): (*mut u8, CellId, usize)| {
                let (found, count) = cells.arrived_in(id, len);
                assert_eq!(found, address);
                cells.keep(id, count);
            };
            for (side, len, starts_message, takes) in steps {
                if let Some((address, id)) = sides[side].give(len, starts_message) {
                    let is_apart = |&(other, _, other_len): &(*mut u8, _, usize)| {
                        address.addr() + len <= other.addr() || other.addr() + other_len <= address.addr()
                    };
                    prop_assert!(sent.iter().flatten().all(is_apart));
                    sent[side].push_back((address, id, len));
                }
                (0..takes).filter_map(|_| sent[1 - side].pop_front()).for_each(|frame| take(&mut sides[side], frame));
            }
            for side in 0..2 {
                sent[1 - side].drain(..).for_each(|frame| take(&mut sides[side], frame));
            }
            prop_assert_eq!(sides[0].owned, !sides[1].owned.rotate_left(PER_INBOX.into()));
        }
    }
}
