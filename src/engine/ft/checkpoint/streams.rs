//! The program's standard streams at a checkpoint: output must have left its buffers, and input is not stored.

use std::ffi::{CStr, c_char, c_int, c_void};

use xxhash_rust::xxh3::xxh3_64;

use crate::process;

/// # Safety
/// `T` must be the type of a pointer to what has this name, and one that is never null.
unsafe fn find<T: Copy>(name: &CStr) -> Option<T> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!found.is_null()).then(|| std::mem::transmute_copy(&found))
    }
}

/// Writes out what C and gfortran hold for the program's streams and files, and C++ and Python for the standard streams.
pub(super) fn flush_streams() {
    flush_python();
    flush_cxx();
    process::flush_c_streams();
    // SAFETY: the symbol is gfortran's `FLUSH`, for which a null unit means all of them.
    if let Some(flush) = unsafe { find::<extern "C" fn(*const i32)>(c"_gfortran_flush_i4") } {
        flush(std::ptr::null());
    }
}

/// Only libstdc++'s streams have buffers of their own.
fn flush_cxx() {
    const NARROW: &CStr = c"_ZNSo5flushEv";
    const WIDE: &CStr = c"_ZNSt13basic_ostreamIwSt11char_traitsIwEE5flushEv";
    let streams = [(c"_ZSt4cout", NARROW), (c"_ZSt4clog", NARROW), (c"_ZSt5wcout", WIDE), (c"_ZSt5wclog", WIDE)];
    for (stream, flush) in streams {
        // SAFETY: these are a stream and its method `flush`. A stream begins with zeros until it has been constructed.
        unsafe {
            if let Some(stream) = find::<*mut usize>(stream).filter(|stream| **stream != 0)
                && let Some(flush) = find::<extern "C" fn(*mut usize) -> *mut c_void>(flush)
            {
                flush(stream);
            }
        }
    }
}

fn flush_python() -> Option<()> {
    const CODE: &CStr = c"[s.flush() for s in map(vars(__import__('sys')).get, ('stdout', 'stderr')) \
                          if hasattr(s, 'flush') and not getattr(s, 'closed', False)]";
    // SAFETY: these are the functions' types in every Python 3. Any thread may take the interpreter's lock, even twice.
    unsafe {
        find::<extern "C" fn() -> c_int>(c"Py_IsInitialized").filter(|is_running| is_running() != 0)?;
        let run = find::<extern "C" fn(*const c_char) -> c_int>(c"PyRun_SimpleString")?;
        let release = find::<extern "C" fn(c_int)>(c"PyGILState_Release")?;
        let state = find::<extern "C" fn() -> c_int>(c"PyGILState_Ensure")?();
        run(CODE.as_ptr());
        release(state);
    }
    Some(())
}

/// What C's `stdin` holds, and how much of that the program has taken.
fn buffered_input() -> (Vec<u8>, usize) {
    /// How glibc's `FILE` begins. Its `getc_unlocked` is compiled into programs, so this cannot change.
    #[repr(C)]
    struct Stream {
        flags: c_int,
        read_at: *const u8,
        read_end: *const u8,
        read_start: *const u8,
    }
    unsafe extern "C" {
        static stdin: *const Stream;
    }
    // SAFETY: `stdin` points to a stream, even once that is closed. Its pointers are null, or lie in one buffer.
    unsafe {
        let Some(stream) = stdin.as_ref().filter(|stream| !stream.read_start.is_null()) else {
            return Default::default();
        };
        let up_to = |end: *const u8| end.addr().saturating_sub(stream.read_start.addr());
        (std::slice::from_raw_parts(stream.read_start, up_to(stream.read_end)).to_vec(), up_to(stream.read_at))
    }
}

/// The bytes of standard input that C's `stdin` has read ahead.
pub(super) fn unread_input() -> usize {
    let (bytes, taken) = buffered_input();
    bytes.len().saturating_sub(taken)
}

/// Where the program is in its standard input, as far as the process can see.
#[derive(Clone, Copy, Default)]
pub(super) struct InputPosition {
    /// In a file.
    offset: i64,
    /// The bytes that wait in a pipe.
    waiting: c_int,
    /// A checksum of C's buffer, and the place in that.
    buffer: (u64, usize),
}

impl InputPosition {
    pub(super) fn now() -> Self {
        let ((bytes, taken), mut waiting) = (buffered_input(), 0);
        // SAFETY: the request stores one integer. Neither call changes the descriptor, and both may fail.
        let offset = unsafe {
            libc::ioctl(libc::STDIN_FILENO, libc::FIONREAD, &raw mut waiting);
            libc::lseek(libc::STDIN_FILENO, 0, libc::SEEK_CUR)
        };
        Self { offset, waiting, buffer: (xxh3_64(&bytes), taken) }
    }

    pub(super) fn has_moved(self) -> bool {
        let now = Self::now();
        now.offset != self.offset || now.waiting < self.waiting || now.buffer != self.buffer
    }
}
