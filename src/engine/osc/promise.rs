//! Large windows get their pages as they are touched, like any other memory. The host still counts untouched pages as
//! free, so this module keeps them from being promised to a second window.

use std::io;
use std::ops::Range;
use std::sync::Mutex;

use ferrule_sys::memory;

use super::hold;

/// The addresses of the segments that may have untouched pages.
static PROMISED: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

/// It must be dropped before its range is unmapped.
pub(super) struct Promise(Range<usize>);

impl Promise {
    pub(super) fn new(mapped: Range<usize>) -> Self {
        hold(&PROMISED).push(mapped.clone());
        Self(mapped)
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        hold(&PROMISED).retain(|range| *range != self.0);
    }
}

/// Fails unless the host can give `len` bytes on top of all that has been promised.
pub(super) fn check_room(len: usize) -> io::Result<()> {
    let (promised, available) = (hold(&PROMISED), memory::available().min(isize::MAX as u64) as usize);
    let left_after = |owed: fn(&Range<usize>) -> usize| available.saturating_sub(promised.iter().map(owed).sum());
    // Counting pages is slow, and only needed when the room is tight.
    if len <= left_after(Range::len) {
        return Ok(());
    }
    match left_after(memory::absent_bytes) {
        left if left < len => Err(io::Error::other(format!("it needs {len} bytes, but the host has {left} left"))),
        _ => Ok(()),
    }
}
