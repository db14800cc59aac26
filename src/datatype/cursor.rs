//! A position in the packed bytes of a typed buffer, from which packing, unpacking or listing runs can go on.

use std::mem::MaybeUninit;
use std::ptr;

use smallvec::SmallVec;

use crate::Datatype;
use crate::blocks::{are_records, transfer, transfer_columns};
use crate::normal::{Loop, Step};

/// Fewer turns than this are not worth moving by columns.
const MANY_RECORDS: usize = 4;

/// A loop that the cursor is inside.
#[derive(Clone)]
struct Frame {
    /// Borrowed from the cursor's datatype, and never handed out.
    body: &'static [Step],
    /// The step to enter next.
    next: usize,
    /// The offset of this turn.
    origin: isize,
    stride: isize,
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
    /// The step to enter next, in a new turn if need be; `None` when the loop is over.
    #[inline(always)]
    fn upcoming(&mut self) -> Option<&'static Step> {
        if self.next == self.body.len() {
            self.later_turns = self.later_turns.checked_sub(1)?;
            self.origin = self.origin.wrapping_add(self.stride);
            self.next = 0;
        }
        self.body.get(self.next)
    }

    /// Steps over `step`, the upcoming one, and gives its loop with the offset from the base address.
    #[inline(always)]
    fn take(&mut self, step: &Step) -> Loop {
        self.next += 1;
        Loop { offset: self.origin.wrapping_add(step.turns.offset), ..step.turns }
    }

    /// Moves as many whole steps that are runs as `length` bytes hold, and says how many bytes that was. Arrays of
    /// structs and index lists spend their time here.
    #[inline(always)]
    unsafe fn move_steps<const PACK: bool>(&mut self, base: *const u8, packed: *mut u8, length: usize) -> usize {
        // A copy can stay in registers while bytes are stored.
        let mut frame = self.clone();
        let mut moved = 0;
        let mut may_be_records = frame.later_turns >= MANY_RECORDS;
        loop {
            if frame.next == frame.body.len()
                && std::mem::take(&mut may_be_records)
                && let Some(records) = frame.take_records(length - moved)
            {
                // SAFETY: the caller vouches for the next `length` bytes, which hold these records.
                unsafe { transfer_columns::<PACK>(base, records, frame.body, packed.add(moved)) };
                moved += records.bytes();
            }
            let fits = |step: &&Step| step.body.is_none() && step.turns.bytes() <= length - moved;
            let Some(step) = frame.upcoming().filter(fits) else { break };
            let blocks = frame.take(step);
            // SAFETY: the caller vouches for the next `length` bytes, which hold these blocks.
            unsafe { transfer::<PACK>(base, blocks, packed.add(moved), blocks.size) };
            moved += blocks.bytes();
        }
        *self = frame;
        moved
    }

    /// At the end of a turn, steps over the whole turns that `length` bytes hold, if they can move by columns.
    #[inline(always)]
    fn take_records(&mut self, length: usize) -> Option<Loop> {
        let last = self.body.last().filter(|_| are_records(self.body, self.stride))?;
        let size = last.start + last.turns.bytes();
        let (offset, count) = (self.origin.wrapping_add(self.stride), self.later_turns.min(length / size));
        self.origin = self.origin.wrapping_add(self.stride.wrapping_mul(count as isize));
        self.later_turns -= count;
        Some(Loop { offset, count, stride: self.stride, size })
    }
}

impl Cursor {
    /// `count` is cut to what `isize::MAX` bytes hold, so `usize::MAX` tiles a file view without end.
    pub fn new(datatype: &Datatype, count: usize) -> Self {
        let count = match datatype.size().checked_mul(count).map(isize::try_from) {
            Some(Ok(_)) => count,
            _ => isize::MAX as usize / datatype.size(),
        };
        let datatype = datatype.clone();
        let mut cursor =
            Self { frames: SmallVec::new(), runs: Loop::default(), passed: 0, position: 0, count, datatype };
        cursor.seek(0);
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
        let mut body = body.map(|body| unsafe { &*ptr::from_ref::<[Step]>(body) });
        let mut skip = self.position;
        loop {
            if skip >= turns.size {
                let turn = skip / turns.size;
                skip %= turns.size;
                turns = Loop { offset: turns.offset_of(turn), count: turns.count - turn, ..turns };
            }
            let Some(steps) = body else { break };
            let next = steps.partition_point(|step| step.start <= skip) - 1;
            let step = &steps[next];
            turns = self.enter(turns, steps, next).take(step);
            body = step.body.as_deref();
            skip -= step.start;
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
    #[inline]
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

    #[inline(always)]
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
            unsafe { transfer::<PACK>(base, blocks, packed, blocks.size) };
            packed = packed.wrapping_add(blocks.bytes());
            length -= blocks.bytes();

            if let (0, Some(innermost)) = (self.runs.count, self.frames.last_mut()) {
                // SAFETY: the frame's next bytes are the typed buffer's, and no more than `length` move.
                let moved = unsafe { innermost.move_steps::<PACK>(base, packed, length) };
                packed = packed.wrapping_add(moved);
                length -= moved;
            }
        }
    }

    /// The offset of the next byte, of which there must be one. Leaves `runs` with that byte.
    #[inline]
    fn offset(&mut self) -> isize {
        while self.runs.count == 0 {
            let frame = self.frames.last_mut().expect("bytes remain, so a loop is open");
            let Some(step) = frame.upcoming() else {
                self.frames.pop();
                continue;
            };
            let turns = frame.take(step);
            match &step.body {
                Some(body) => _ = self.enter(turns, body, 0),
                None => self.runs = turns,
            }
        }
        self.runs.offset.wrapping_add_unsigned(self.passed)
    }

    fn enter(&mut self, turns: Loop, body: &'static [Step], next: usize) -> &mut Frame {
        let depth = self.frames.len();
        self.frames.push(Frame {
            body,
            next,
            origin: turns.offset,
            stride: turns.stride,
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
