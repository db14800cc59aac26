//! Survives the `SIGBUS` that touching a mapped file raises if the file is cut short, or its disk is full or broken.
//!
//! Our handler is in place only while some thread copies, so the program never finds it there and cannot displace it
//! between calls. It passes on every signal that is not about those copies.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, PoisonError};

use libc::{SIGBUS, sigaction, siginfo_t};
use memmap2::MmapRaw;

/// A mapping that a thread is touching. A handler may use neither locks nor thread-local storage.
struct Watch {
    /// Zero if the watch is free.
    start: AtomicUsize,
    len: AtomicUsize,
    has_faulted: AtomicBool,
}

static WATCHES: [Watch; 64] =
    [const { Watch { start: AtomicUsize::new(0), len: AtomicUsize::new(0), has_faulted: AtomicBool::new(false) } }; _];

/// How many watches are in use.
static WATCHERS: Mutex<usize> = Mutex::new(0);

struct Displaced(UnsafeCell<sigaction>);

// SAFETY: it is written only under `WATCHERS`, before our handler is put in place.
unsafe impl Sync for Displaced {}

// SAFETY: all zeros are the default action.
static DISPLACED: Displaced = Displaced(UnsafeCell::new(unsafe { zeroed() }));

/// Runs `copy`, which touches `mapping`, and says whether all went well. If not, `copy` may have run in part or not at all,
/// and the mapping must be dropped, since it may now be private memory.
pub(super) fn survive(mapping: &MmapRaw, copy: impl FnOnce()) -> bool {
    let Some(guard) = Guard::new(mapping) else { return false };
    compiler_fence(SeqCst);
    copy();
    compiler_fence(SeqCst);
    !guard.watch.has_faulted.load(Relaxed)
}

struct Guard {
    watch: &'static Watch,
    /// A fault kills the process if its signal is blocked.
    was_blocked: bool,
}

impl Guard {
    fn new(mapping: &MmapRaw) -> Option<Self> {
        let mut watchers = WATCHERS.lock().unwrap_or_else(PoisonError::into_inner);
        let watch = WATCHES.iter().find(|watch| watch.start.load(Relaxed) == 0)?;
        if *watchers == 0 && !install() {
            return None;
        }
        *watchers += 1;
        watch.has_faulted.store(false, Relaxed);
        watch.len.store(mapping.len(), Relaxed);
        watch.start.store(mapping.as_ptr().addr(), Release);
        drop(watchers);
        Some(Self { watch, was_blocked: change_mask(libc::SIG_UNBLOCK) })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.was_blocked {
            change_mask(libc::SIG_BLOCK);
        }
        let mut watchers = WATCHERS.lock().unwrap_or_else(PoisonError::into_inner);
        self.watch.start.store(0, Release);
        *watchers -= 1;
        if *watchers == 0 {
            uninstall();
        }
    }
}

/// Says whether this thread had the signal blocked.
fn change_mask(how: c_int) -> bool {
    // SAFETY: all zeros are an empty set.
    unsafe {
        let (mut set, mut before) = (zeroed(), zeroed());
        libc::sigaddset(&mut set, SIGBUS);
        libc::pthread_sigmask(how, &set, &mut before);
        libc::sigismember(&before, SIGBUS) == 1
    }
}

fn our_handler() -> usize {
    on_signal as *const () as usize
}

fn install() -> bool {
    // SAFETY: the caller holds `WATCHERS`, and the handler does only what a handler may.
    unsafe {
        let (mut ours, mut theirs): (sigaction, sigaction) = (zeroed(), zeroed());
        ours.sa_sigaction = our_handler();
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        if sigaction(SIGBUS, null(), &mut theirs) != 0 {
            return false;
        }
        // Another thread may have saved ours during an earlier copy, and put it back since.
        if theirs.sa_sigaction != our_handler() {
            *DISPLACED.0.get() = theirs;
        }
        sigaction(SIGBUS, &ours, null_mut()) == 0
    }
}

fn uninstall() {
    // SAFETY: the caller holds `WATCHERS`, and both actions are ones that were in place.
    unsafe {
        let mut found: sigaction = zeroed();
        sigaction(SIGBUS, DISPLACED.0.get(), &mut found);
        // Another thread has chosen a handler meanwhile.
        if found.sa_sigaction != our_handler() {
            sigaction(SIGBUS, &found, null_mut());
        }
    }
}

extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid details. Only a fault, whose code is positive, has an address.
    let fault = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr().addr()) };
    if fault.is_some_and(|address| WATCHES.iter().any(|watch| watch.absorb(address))) {
        return;
    }
    // SAFETY: the action is the program's own, and is called as its flags say.
    unsafe {
        let action = &*DISPLACED.0.get();
        match action.sa_sigaction {
            libc::SIG_IGN if fault.is_none() => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if action.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, extern "C" fn(c_int, *mut siginfo_t, *mut c_void)>(handler)(
                    signal, info, context,
                );
            }
            handler => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

impl Watch {
    /// If `address` is in the mapping, puts private memory in its place, so that the copy can run to its end.
    fn absorb(&self, address: usize) -> bool {
        let (start, len) = (self.start.load(Acquire), self.len.load(Relaxed));
        if start == 0 || address.wrapping_sub(start) >= len {
            return false;
        }
        self.has_faulted.store(true, Relaxed);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: only the thread that is in this handler uses the mapping.
        unsafe {
            libc::mmap(start as *mut _, len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) != libc::MAP_FAILED
        }
    }
}
