//! A program's data, seen as a stream of packed bytes that can be read or written at any offset.

use std::ptr::NonNull;

use ferrule_btl::Payload;
use ferrule_datatype::Datatype;
use ferrule_sys::copy;

/// A [`Buffer`] that is one run of bytes. It fits in two registers, which the quickest paths depend on.
#[derive(Clone, Copy)]
pub struct Run {
    start: NonNull<u8>,
    len: usize,
}

impl Run {
    /// # Safety
    /// As for [`Buffer::contiguous`].
    #[inline(always)]
    pub unsafe fn new(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len }
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: the run is valid for its length.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    /// Stores `bytes` at the start if they fit, and says whether they did.
    #[inline(always)]
    pub(crate) fn try_write(self, bytes: &[u8]) -> bool {
        let fits = bytes.len() <= self.len;
        if fits {
            // SAFETY: the run is valid for its length.
            unsafe { copy::across(bytes.as_ptr(), self.start.as_ptr(), bytes.len()) };
        }
        fits
    }
}

impl From<Run> for Buffer {
    #[inline(always)]
    fn from(run: Run) -> Self {
        Self { base: run.start.as_ptr(), len: run.len, layout: None }
    }
}

/// Memory that someone else owns. Making one is unsafe; using it is then safe.
#[derive(Clone)]
pub struct Buffer {
    /// The first byte if there is no layout, else the address that the layout's displacements start from.
    base: *mut u8,
    len: usize,
    layout: Option<Datatype>,
}

// SAFETY: whoever makes a buffer promises that nothing else uses its memory meanwhile, whichever thread that is.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub const EMPTY: Buffer = Buffer { base: std::ptr::dangling_mut(), len: 0, layout: None };

    /// # Safety
    /// The bytes must stay valid, and be left alone as MPI requires, until every operation on the buffer is complete.
    /// They must be writable if it is received into.
    #[inline(always)]
    pub unsafe fn contiguous(start: *const u8, len: usize) -> Self {
        Self { base: start.cast_mut(), len, layout: None }
    }

    /// `count` items of `datatype`, whose total size must fit in an `isize`.
    ///
    /// # Safety
    /// As for [`Buffer::contiguous`], for the bytes that the type describes.
    pub unsafe fn typed(base: *const u8, count: usize, datatype: &Datatype) -> Self {
        let (base, len) = (base.cast_mut(), count * datatype.size());
        match datatype.dense(count) {
            _ if len == 0 => Self::EMPTY,
            Some(offset) => Self { base: base.wrapping_offset(offset), len, layout: None },
            None => Self { base, len, layout: Some(datatype.clone()) },
        }
    }

    /// The packed length in bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first byte, if the data lies in one run.
    #[inline(always)]
    pub fn start(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.base)
    }

    /// The lowest address of the first item's data.
    #[inline(always)]
    pub fn first_address(&self) -> usize {
        self.base.addr().wrapping_add_signed(self.layout.as_ref().map_or(0, Datatype::true_lb))
    }

    #[inline(always)]
    pub fn run(&self) -> Option<Run> {
        Some(Run { start: NonNull::new(self.start()?).unwrap_or(NonNull::dangling()), len: self.len })
    }

    /// All the data, as the payload of a frame.
    #[inline(always)]
    pub fn whole(&self) -> impl Payload + Copy {
        self.part(0, self.len)
    }

    /// Fills `out` with the packed bytes from `offset` on.
    #[inline(always)]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: the slice is writable for its length.
        unsafe { self.part(offset, out.len()).write(out.as_mut_ptr()) }
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.len);
        match &self.layout {
            // SAFETY: the range lies within the buffer.
            None => unsafe { copy::across(bytes.as_ptr(), self.base.wrapping_add(offset), bytes.len()) },
            Some(layout) => self.unpack(layout, offset, bytes),
        }
    }

    /// Like [`Buffer::write`], for data that may only push other data out of the cache.
    pub(crate) fn write_past_cache(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.len);
        match self.start() {
            // SAFETY: the range lies within the buffer.
            Some(start) => unsafe { copy::across_or_past_cache(bytes.as_ptr(), start.add(offset), bytes.len()) },
            None => self.write(offset, bytes),
        }
    }

    #[inline(never)]
    fn unpack(&self, layout: &Datatype, offset: usize, bytes: &[u8]) {
        // SAFETY: unpacking stays within the buffer's type map.
        unsafe { layout.unpack(self.base, self.len, offset, bytes) }
    }

    #[inline(never)]
    fn pack(&self, layout: &Datatype, offset: usize, out: &mut [u8]) {
        // SAFETY: as in `unpack`.
        unsafe { layout.pack(self.base, self.len, offset, out) }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes);
        bytes
    }

    /// Copies all of `source`, which must fit, to the start of this buffer.
    pub fn copy_from(&self, source: &Buffer) {
        assert!(source.len <= self.len);
        match (source.start(), self.start()) {
            _ if source.is_empty() => {}
            // SAFETY: both runs are at least that long.
            (Some(from), Some(to)) => unsafe { to.copy_from(from, source.len) },
            // SAFETY: the source is one run of its length.
            (Some(from), None) => self.write(0, unsafe { std::slice::from_raw_parts(from, source.len) }),
            // SAFETY: this buffer is one run of at least that length.
            (None, Some(to)) => unsafe { source.part(0, source.len).write(to) },
            (None, None) => {
                let mut bounce = [0; 8192];
                for offset in (0..source.len).step_by(bounce.len()) {
                    let piece = &mut bounce[..(source.len - offset).min(8192)];
                    source.read(offset, piece);
                    self.write(offset, piece);
                }
            }
        }
    }

    #[inline(always)]
    pub(crate) fn part(&self, offset: usize, len: usize) -> Part<'_> {
        assert!(offset + len <= self.len);
        Part { buffer: self, offset, len }
    }
}

/// A range of a buffer's packed bytes, as the payload of a frame.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    buffer: &'a Buffer,
    offset: usize,
    len: usize,
}

impl Payload for Part<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn whole_size(&self) -> usize {
        self.buffer.len
    }

    #[inline(always)]
    fn is_first(&self) -> bool {
        self.offset == 0
    }

    #[inline(always)]
    fn as_slice(&self) -> Option<&[u8]> {
        // SAFETY: `part` checked that the range lies within the run.
        self.buffer
            .run()
            .map(|run| unsafe { std::slice::from_raw_parts(run.start.as_ptr().add(self.offset), self.len) })
    }

    #[inline(always)]
    unsafe fn write(&self, to: *mut u8) {
        // SAFETY: `part` checked the range, and the caller gives room for it.
        unsafe {
            match &self.buffer.layout {
                None => copy::bytes(self.buffer.base.wrapping_add(self.offset), to, self.len),
                Some(layout) => self.buffer.pack(layout, self.offset, std::slice::from_raw_parts_mut(to, self.len)),
            }
        }
    }
}
