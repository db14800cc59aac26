//! Payload buffers that two processes pass back and forth.
//!
//! Writing to memory that a peer has read means taking each line out of the peer's cache, which costs as much as the
//! read did. Memory that this process has just read is in its own cache. So a few cells change owner with every frame
//! that they carry, and a reply travels in the cell that its request came in. A sender with no cell uses its payload
//! area.

/// Each of the pair's two inboxes brings this many, which its sender owns at first.
pub(super) const PER_INBOX: u8 = if cfg!(loom) { 4 } else { 8 };

/// Names a cell as seen from one side: first those of the inbox that this side sends into, then those of the other.
#[derive(Clone, Copy, Default)]
pub(super) struct CellId(pub(super) u8);

/// The cells of one inbox.
#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub(super) start: usize,
    pub(super) cell_len: usize,
}

/// One side's view of a pair's cells. It is aligned so that two channels share no cache line.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Cells {
    rows: [Row; 2],
    /// The first `count` are owned. The most recently read is last.
    owned: [CellId; 2 * PER_INBOX as usize],
    count: usize,
}

impl Cells {
    pub(super) fn add_outbound(&mut self, row: Row) {
        self.rows[0] = row;
        (0..PER_INBOX).for_each(|id| self.keep(CellId(id)));
        self.owned[..self.count].rotate_right(PER_INBOX.into());
    }

    pub(super) fn add_inbound(&mut self, row: Row) {
        self.rows[1] = row;
    }

    /// The cell's address, if it holds `len` bytes.
    #[inline]
    fn locate(&self, CellId(id): CellId, len: usize) -> Option<*mut u8> {
        let row = self.rows.get(usize::from(id / PER_INBOX)).filter(|row| len <= row.cell_len)?;
        Some((row.start + usize::from(id % PER_INBOX) * row.cell_len) as *mut u8)
    }

    /// Gives up a cell for a payload of `len` bytes. Returns its address, and what the peer calls it.
    #[inline]
    pub(super) fn give(&mut self, len: usize) -> Option<(*mut u8, CellId)> {
        let last = *self.owned.get(self.count.wrapping_sub(1))?;
        let address = self.locate(last, len)?;
        self.count -= 1;
        Some((address, CellId((last.0 + PER_INBOX) % (2 * PER_INBOX))))
    }

    /// The address of a payload that has come in a cell.
    #[inline]
    pub(super) fn arrived_in(&self, id: CellId, len: usize) -> *mut u8 {
        self.locate(id, len).expect("a peer wrote a frame that does not fit its cell")
    }

    /// Takes over a cell whose payload has been read.
    #[inline]
    pub(super) fn keep(&mut self, id: CellId) {
        self.owned[self.count] = id;
        self.count += 1;
    }
}
