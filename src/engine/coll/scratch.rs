//! Packed bytes that collectives work on, and temporary memory for them. That memory is kept between calls, so it is
//! neither zeroed nor faulted in again.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::Range;

use ferrule_sys::copy;

use crate::Buffer;

pub(super) const LINE: usize = 64;
const KEPT_BUFFERS: usize = 8;
/// Longer buffers go back to the allocator.
const LONGEST_KEPT: usize = 16 << 20;

/// A run of bytes that someone else owns. As with a [`Buffer`], its maker keeps the memory valid while it is used.
#[derive(Clone, Copy)]
pub struct Span {
    start: *mut u8,
    len: usize,
}

// SAFETY: as for `Buffer`.
unsafe impl Send for Span {}
// SAFETY: as for `Buffer`.
unsafe impl Sync for Span {}

impl Span {
    /// # Safety
    /// As for [`Buffer::contiguous`].
    #[inline(always)]
    pub(super) unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len }
    }

    /// The buffer's bytes, if they are one run.
    #[inline(always)]
    pub(super) fn of(buffer: &Buffer) -> Option<Self> {
        Some(Self { start: buffer.start()?, len: buffer.len() })
    }

    #[inline(always)]
    pub(super) fn start(self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub(super) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: self.start.wrapping_add(range.start), len: range.end - range.start }
    }

    #[inline(always)]
    pub(super) fn first(self, len: usize) -> Self {
        self.part(0..len)
    }

    #[inline(always)]
    pub(super) fn buffer(self) -> Buffer {
        // SAFETY: the span's maker has promised the same.
        unsafe { Buffer::contiguous(self.start, self.len) }
    }

    /// Copies a span of the same length, which is either this one or apart from it.
    #[inline(always)]
    pub(super) fn copy_from(self, source: Span) {
        assert!(source.len == self.len);
        if source.start != self.start {
            // SAFETY: both are valid for that length.
            unsafe { copy::bytes(source.start, self.start, self.len) }
        }
    }

    /// The same for a span that may overlap this one in any way.
    #[inline(always)]
    pub(super) fn move_from(self, source: Span) {
        assert!(source.len == self.len);
        if source.start.addr().abs_diff(self.start.addr()) >= self.len {
            self.copy_from(source);
        } else if source.start != self.start {
            // SAFETY: both are valid for that length.
            unsafe { self.start.copy_from(source.start, self.len) }
        }
    }

    /// Fills the span with the packed bytes of `buffer` from `offset` on.
    #[inline(always)]
    pub(super) fn pack(self, buffer: &Buffer, offset: usize) {
        // SAFETY: the span is valid, and only written through the slice.
        buffer.read(offset, unsafe { std::slice::from_raw_parts_mut(self.start, self.len) });
    }

    #[inline(always)]
    pub(super) fn unpack(self, buffer: &Buffer, offset: usize) {
        // SAFETY: the span is valid.
        buffer.write(offset, unsafe { std::slice::from_raw_parts(self.start, self.len) });
    }
}

/// Cuts `0..len` into ranges of at most `step`.
#[inline(always)]
pub(super) fn pieces(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through spans")] MaybeUninit<[u8; LINE]>);

/// Like a [`Scratch`], on the stack. It must not move while its span is used.
pub(super) struct ShortScratch(MaybeUninit<[Line; 32]>);

impl ShortScratch {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub(super) fn span(&mut self) -> Span {
        Span { start: self.0.as_mut_ptr().cast(), len: size_of::<Self>() }
    }
}

thread_local! {
    /// Memory for this thread's next collectives. Only the capacity of each vector is used.
    static KEPT: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// Does nothing in a thread whose storage has gone, as it has when an exit handler calls MPI.
fn with_kept<R: Default>(body: impl FnOnce(&mut Vec<Vec<Line>>) -> R) -> R {
    KEPT.try_with(|kept| body(&mut kept.borrow_mut())).unwrap_or_default()
}

/// Uninitialised memory that starts on a cache line. It must outlive its spans.
pub(super) struct Scratch {
    memory: Vec<Line>,
    span: Span,
}

impl Scratch {
    pub(super) fn new(len: usize) -> Self {
        let lines = len.div_ceil(LINE);
        let mut memory = Vec::new();
        if lines > 0 {
            memory = with_kept(|kept| {
                let fitting = kept.iter().rposition(|memory| memory.capacity() >= lines);
                fitting.map(|index| kept.swap_remove(index)).or_else(|| kept.pop()).unwrap_or_default()
            });
        }
        if memory.capacity() < lines {
            memory = Vec::with_capacity(lines);
        }
        Self { span: Span { start: memory.as_mut_ptr().cast(), len }, memory }
    }

    /// The packed bytes of `buffer`.
    pub(super) fn packed(buffer: &Buffer) -> Self {
        let scratch = Self::new(buffer.len());
        scratch.span.pack(buffer, 0);
        scratch
    }

    #[inline(always)]
    pub(super) fn span(&self) -> Span {
        self.span
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if (1..=LONGEST_KEPT / LINE).contains(&self.memory.capacity()) {
            with_kept(|kept| {
                if kept.len() < KEPT_BUFFERS {
                    kept.push(std::mem::take(&mut self.memory));
                }
            });
        }
    }
}
