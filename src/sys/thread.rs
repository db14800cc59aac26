//! Threads of the library's own.

use std::ffi::{CStr, c_void};
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::thread::JoinHandle;

use memmap2::MmapMut;

/// Starts a thread that is never joined and takes no signal, so that the program's handlers run where it expects.
pub fn spawn_quiet(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    spawn_joinable(name, body).map(drop)
}

/// Like [`spawn_quiet`], for a thread that will be joined.
pub fn spawn_joinable(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // A new thread inherits its maker's mask.
    without_signals(|| std::thread::Builder::new().name(name.into()).spawn(body))
}

/// Holds this thread's signals back while `body` runs.
pub fn without_signals<R>(body: impl FnOnce() -> R) -> R {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled by the call that first takes it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = body();
    // SAFETY: the set was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    result
}

/// Gives `name` to the threads that another library starts in `body`, so that they are known to be ours.
pub fn naming_new_threads<R>(name: &CStr, body: impl FnOnce() -> R) -> R {
    // A new thread inherits its maker's name.
    let own = rustix::thread::name().and_then(|own| rustix::thread::set_name(name).map(|()| own));
    let result = body();
    let _ = own.and_then(|own| rustix::thread::set_name(&own));
    result
}

/// A thread that is cheap enough for every rank, as long as it does not allocate. One from `std` does at once, and so gets
/// an arena of `malloc`, which takes 64 MiB of what `ulimit -v` allows.
///
/// The stack is ours because the C library keeps its own for reuse, with storage that Valgrind takes for a leak.
pub(crate) struct Bare(libc::pthread_t, ManuallyDrop<MmapMut>);

impl Bare {
    pub(crate) fn spawn(body: extern "C" fn(*mut c_void) -> *mut c_void) -> io::Result<Self> {
        let (mut thread, mut small, mut stack) = (0, MaybeUninit::uninit(), MmapMut::map_anon(256 << 10)?);
        // SAFETY: the attributes are initialized before their use, the stack is kept until the thread is joined, and
        // the body takes no argument.
        let status = without_signals(|| unsafe {
            libc::pthread_attr_init(small.as_mut_ptr());
            libc::pthread_attr_setstack(small.as_mut_ptr(), stack.as_mut_ptr().cast(), stack.len());
            let status = match libc::pthread_create(&mut thread, small.as_ptr(), body, std::ptr::null_mut()) {
                // The program's thread-local variables come out of the stack, and do not fit.
                libc::EINVAL => libc::pthread_create(&mut thread, std::ptr::null(), body, std::ptr::null_mut()),
                status => status,
            };
            libc::pthread_attr_destroy(small.as_mut_ptr());
            status
        });
        if status == 0 { Ok(Self(thread, ManuallyDrop::new(stack))) } else { Err(io::Error::from_raw_os_error(status)) }
    }

    pub(crate) fn join(self) {
        // SAFETY: the thread is joinable, and is joined once.
        unsafe { libc::pthread_join(self.0, std::ptr::null_mut()) };
        drop(ManuallyDrop::into_inner(self.1));
    }
}
