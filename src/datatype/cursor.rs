//! A position in the packed bytes of a typed buffer, from which packing, unpacking or listing runs can go on.

use std::mem::MaybeUninit;

use smallvec::SmallVec;

use crate::Datatype;
use crate::blocks::{address, transfer, transfer_list, transfer_runs};
use crate::normal::{Loop, Steps};

/// A loop that the cursor is inside.
#[derive(Clone)]
struct Frame {
    /// Borrowed from the cursor's datatype, and never handed out.
    body: Steps<'static>,
    /// The step to enter next.
    next: usize,
    /// The offset of this turn.
    origin: isize,
    stride: isize,
    /// The bytes of a turn.
    size: usize,
    later_turns: usize,
}

/// Walks `count` items of a datatype in packing order.
#[derive(Clone)]
pub struct Cursor {
    frames: SmallVec<[Frame; 4]>,
    /// What is left of the innermost loop, whose turns are runs of bytes.
    runs: Loop,
    /// The bytes already passed of the first of `runs`.
    passed: usize,
    position: usize,
    count: usize,
    datatype: Datatype,
}

impl Frame {
    /// Starts a new turn if this one is over, and says whether a step is left.
    #[inline(always)]
    fn goes_on(&mut self) -> bool {
        if self.next == self.body.len() {
            let Some(later_turns) = self.later_turns.checked_sub(1) else { return false };
            (self.later_turns, self.origin, self.next) = (later_turns, self.origin.wrapping_add(self.stride), 0);
        }
        true
    }

    /// Steps over the next step, and gives its loop, with the offset from the base address, and its body.
    #[inline(always)]
    fn take(&mut self) -> (Loop, Option<Steps<'static>>) {
        let (turns, body, _) = self.body.get(self.next);
        self.next += 1;
        (turns.moved(self.origin), body)
    }

    /// Moves as many whole steps and turns as `length` bytes hold, and says how many bytes that was.
    unsafe fn move_steps<const PACK: bool>(&mut self, base: *const u8, packed: *mut u8, length: usize) -> usize {
        // SAFETY: the caller vouches for the next `length` bytes, and no more than that moves.
        unsafe {
            let mut moved = self.move_within_turn::<PACK>(base, packed, length);
            if self.next == self.body.len() && self.later_turns > 0 {
                let count = self.later_turns.min((length - moved) / self.size);
                let turns = Loop { offset: self.origin, count, stride: self.stride, size: self.size };
                transfer::<PACK>(base, turns.moved(self.stride), Some(self.body), packed.add(moved));
                (self.origin, self.later_turns) = (turns.offset_of(count), self.later_turns - count);
                moved += turns.bytes();
            }
            moved
        }
    }

    unsafe fn move_within_turn<const PACK: bool>(&mut self, base: *const u8, packed: *mut u8, length: usize) -> usize {
        let base = address(base, self.origin);
        match self.body {
            Steps::Loops(steps) => {
                let mut moved = 0;
                while let Some(step) = steps.get(self.next).filter(|step| step.turns.bytes() <= length - moved) {
                    // SAFETY: the caller vouches for the next `length` bytes, which hold this step.
                    unsafe { transfer::<PACK>(base, step.turns, step.steps(), packed.add(moved)) };
                    (self.next, moved) = (self.next + 1, moved + step.turns.bytes());
                }
                moved
            }
            Steps::Runs(runs, size) => {
                let rest = &runs[self.next..];
                let count = rest.partition_point(|run| run.start - rest[0].start <= length) - 1;
                // SAFETY: as above.
                unsafe { transfer_list::<PACK>(base, &rest[..=count], size, packed) };
                self.next += count;
                rest[count].start - rest[0].start
            }
        }
    }
}

impl Datatype {
    /// Fills `out` from the items at `base`, which pack into `len` bytes, beginning with packed byte `offset`.
    ///
    /// # Safety
    /// As for [`Cursor::pack`].
    #[inline]
    pub unsafe fn pack(&self, base: *const u8, len: usize, offset: usize, out: &mut [u8]) {
        // SAFETY: the caller vouches for the typed side, and `out` is writable.
        unsafe { self.move_bytes::<true>(base, len, offset, out.as_mut_ptr(), out.len()) }
    }

    /// The reverse of [`Self::pack`].
    ///
    /// # Safety
    /// As for [`Cursor::unpack`].
    #[inline]
    pub unsafe fn unpack(&self, base: *mut u8, len: usize, offset: usize, bytes: &[u8]) {
        // SAFETY: the caller vouches for the typed side, and unpacking only reads the packed one.
        unsafe { self.move_bytes::<false>(base, len, offset, bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    /// All the bytes at once need no cursor.
    #[inline]
    unsafe fn move_bytes<const PACK: bool>(
        &self,
        base: *const u8,
        len: usize,
        offset: usize,
        packed: *mut u8,
        length: usize,
    ) {
        if length == 0 {
            return;
        }
        let count = if len == self.size() { 1 } else { len / self.size() };
        // SAFETY: passed on from the caller.
        unsafe {
            if offset == 0 && length == len && self.is_shallow() {
                let (turns, body) = self.items(count);
                transfer::<PACK>(base, turns, body, packed);
            } else {
                Cursor::at(self, count, offset).move_bytes::<PACK>(base, packed, length);
            }
        }
    }
}

impl Cursor {
    /// `count` is cut to what `isize::MAX` bytes hold, so `usize::MAX` tiles a file view without end.
    #[inline]
    pub fn new(datatype: &Datatype, count: usize) -> Self {
        Self::at(datatype, count, 0)
    }

    #[inline]
    fn at(datatype: &Datatype, count: usize, packed_offset: usize) -> Self {
        let count = match datatype.size().checked_mul(count).map(isize::try_from) {
            Some(Ok(_)) => count,
            _ => isize::MAX as usize / datatype.size(),
        };
        let datatype = datatype.clone();
        let mut cursor =
            Self { frames: SmallVec::new(), runs: Loop::default(), passed: 0, position: 0, count, datatype };
        cursor.seek(packed_offset);
        cursor
    }

    /// The packed bytes that lie behind.
    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    /// The packed bytes that lie ahead.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.count * self.datatype.size() - self.position
    }

    /// Moves to a packed offset, or to the end if that comes first, by one search at each level of nesting.
    pub fn seek(&mut self, packed_offset: usize) {
        self.position = packed_offset.min(self.count * self.datatype.size());
        self.frames.clear();
        self.runs.count = 0;
        self.passed = 0;
        if self.remaining() == 0 {
            return;
        }
        let (mut turns, body) = self.datatype.items(self.count);
        // SAFETY: a form is on the heap and never changes or goes before its datatype, which this cursor holds.
        let mut body = unsafe { std::mem::transmute::<Option<Steps<'_>>, Option<Steps<'static>>>(body) };
        let mut skip = self.position;
        loop {
            if skip >= turns.size {
                let turn = skip / turns.size;
                skip %= turns.size;
                turns = Loop { offset: turns.offset_of(turn), count: turns.count - turn, ..turns };
            }
            let Some(steps) = body else { break };
            let next = steps.find(skip);
            skip -= steps.get(next).2;
            (turns, body) = self.enter(turns, steps, next).take();
        }
        self.runs = turns;
        self.passed = skip;
    }

    /// Moves to the first packed byte that lies at or after `offset`, or to the end. The offsets of the packed bytes
    /// must ascend, as a file view's do: this finds the end of a file in a view.
    pub fn seek_offset(&mut self, offset: isize) {
        let (size, extent) = (self.datatype.size(), self.datatype.extent());
        let mut items = self.count;
        if extent > 0 {
            // Later items start past `offset`, and the offsets of the very last might wrap.
            items = items.min((offset.saturating_sub(self.datatype.true_lb()).max(0) / extent) as usize + 1);
        }
        let (mut low, mut high) = (0, items * size);
        while low < high {
            let middle = low.midpoint(high);
            self.seek(middle);
            if self.next_run(1).is_some_and(|(found, _)| found < offset) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        self.seek(low);
    }

    /// Passes the next contiguous run, or its first `max` bytes, and gives its offset and length. `None` at the end,
    /// and if `max` is zero.
    pub fn next_run(&mut self, max: usize) -> Option<(isize, usize)> {
        let max = max.min(self.remaining());
        if max == 0 {
            return None;
        }
        let (offset, mut length) = (self.offset(), 0);
        while length < max && self.offset() == offset.wrapping_add_unsigned(length) {
            length += self.part_of_run(max - length).size;
        }
        self.position += length;
        Some((offset, length))
    }

    /// Passes the next runs that are alike and evenly spaced, up to `max` bytes and `most_runs` of them. `None` at the
    /// end, and if a limit is zero.
    #[inline(always)]
    pub fn next_runs(&mut self, max: usize, most_runs: usize) -> Option<Loop> {
        let max = max.min(self.remaining());
        if max == 0 || most_runs == 0 {
            return None;
        }
        self.offset();
        let runs = match self.runs {
            Loop { size, .. } if self.passed > 0 || max < size => self.part_of_run(max),
            Loop { count: 1, .. } => self.whole_runs(1),
            Loop { count, size, .. } => self.whole_runs(count.min(most_runs).min(max / size)),
        };
        self.position += runs.bytes();
        Some(runs)
    }

    /// Fills `out` with the next packed bytes of the buffer at `base`. Panics if fewer remain.
    ///
    /// # Safety
    /// Those bytes of the typed buffer must be readable, and must not overlap `out`.
    #[inline]
    pub unsafe fn pack(&mut self, base: *const u8, out: &mut [u8]) {
        // SAFETY: the caller vouches for the typed side, and `out` is writable.
        unsafe { self.move_bytes::<true>(base, out.as_mut_ptr(), out.len()) }
    }

    /// Stores `bytes` as the next packed bytes of the buffer at `base`. Panics if fewer remain.
    ///
    /// # Safety
    /// Those bytes of the typed buffer must be writable, and must not overlap `bytes`.
    pub unsafe fn unpack(&mut self, base: *mut u8, bytes: &[u8]) {
        // SAFETY: the caller vouches for the typed side, and unpacking only reads the packed one.
        unsafe { self.move_bytes::<false>(base, bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    /// Packs the next `length` bytes into `chunk`, and gives them.
    pub(crate) unsafe fn pack_chunk<'a>(
        &mut self,
        base: *const u8,
        chunk: &'a mut [MaybeUninit<u8>],
        length: usize,
    ) -> &'a mut [u8] {
        let chunk = &mut chunk[..length];
        // SAFETY: the caller vouches for the typed side, and packing writes the whole slice.
        unsafe {
            self.move_bytes::<true>(base, chunk.as_mut_ptr().cast(), length);
            chunk.assume_init_mut()
        }
    }

    unsafe fn move_bytes<const PACK: bool>(&mut self, base: *const u8, mut packed: *mut u8, mut length: usize) {
        assert!(length <= self.remaining(), "{length} bytes asked of a cursor that has {}", self.remaining());
        self.position += length;
        while length > 0 {
            self.offset();
            let blocks = if self.passed > 0 || length < self.runs.size {
                self.part_of_run(length)
            } else {
                let count = if self.runs.bytes() <= length { self.runs.count } else { length / self.runs.size };
                self.whole_runs(count)
            };
            // SAFETY: the blocks are the next bytes of the typed buffer, and no more than `length`.
            unsafe { transfer_runs::<PACK>(base, blocks, packed) };
            packed = packed.wrapping_add(blocks.bytes());
            length -= blocks.bytes();

            if let (0, 1.., Some(innermost)) = (self.runs.count, length, self.frames.last_mut())
                && self.datatype.is_shallow()
            {
                // SAFETY: the frame's next bytes are the typed buffer's, and no more than `length` move.
                let moved = unsafe { innermost.move_steps::<PACK>(base, packed, length) };
                packed = packed.wrapping_add(moved);
                length -= moved;
            }
        }
    }

    /// The offset of the next byte, of which there must be one. Leaves `runs` with that byte.
    #[inline(always)]
    fn offset(&mut self) -> isize {
        while self.runs.count == 0 {
            let frame = self.frames.last_mut().expect("bytes remain, so a loop is open");
            if !frame.goes_on() {
                self.frames.pop();
                continue;
            }
            match frame.take() {
                (turns, Some(body)) => _ = self.enter(turns, body, 0),
                (runs, None) => self.runs = runs,
            }
        }
        self.runs.offset.wrapping_add_unsigned(self.passed)
    }

    fn enter(&mut self, turns: Loop, body: Steps<'static>, next: usize) -> &mut Frame {
        let depth = self.frames.len();
        self.frames.push(Frame {
            body,
            next,
            origin: turns.offset,
            stride: turns.stride,
            size: turns.size,
            later_turns: turns.count - 1,
        });
        &mut self.frames[depth]
    }

    /// Passes up to `max` bytes of the current run.
    #[inline]
    fn part_of_run(&mut self, max: usize) -> Loop {
        let size = max.min(self.runs.size - self.passed);
        let part = Loop { offset: self.runs.offset.wrapping_add_unsigned(self.passed), count: 1, stride: 0, size };
        self.passed += size;
        if self.passed == self.runs.size {
            self.passed = 0;
            self.whole_runs(1);
        }
        part
    }

    #[inline]
    fn whole_runs(&mut self, count: usize) -> Loop {
        let taken = Loop { count, ..self.runs };
        self.runs.offset = self.runs.offset_of(count);
        self.runs.count -= count;
        taken
    }
}
