//! A process ends with its last thread, so ours would keep it alive after a program that ends its own with `pthread_exit`,
//! or by returning from them. It is ended for them.

use std::ffi::c_void;
use std::fs;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::thread::spawn_quiet;

/// Has the process exit once this thread and all the program's others have.
pub fn exit_after_program() {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: the library is never unloaded, so the destructor stays. Unlike one of `std`, `exit` does not run it.
        (unsafe { libc::pthread_key_create(&mut key, Some(start_watching)) } == 0).then_some(key)
    };
    if let Some(key) = *KEY.get_or_init(create) {
        // SAFETY: the key is valid, and the value only has to differ from null.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
}

extern "C" fn start_watching(_: *mut c_void) {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    let watch = || {
        let (mut pause, mut previous) = (Duration::from_millis(1), None);
        while let Some(counted) = ThreadCount::take().filter(|counted| counted.ours > 1) {
            // One of ours that ends in the middle of a count hides one of the program's.
            if previous.replace(counted) == Some(counted) && counted.is_program_over {
                // SAFETY: this is what the C library does after the last thread.
                unsafe { libc::exit(0) };
            }
            std::thread::sleep(pause);
            pause = Duration::from_millis(200).min(pause * 2);
        }
    };
    if ThreadCount::take().is_some_and(|counted| counted.ours > 0) && !IS_WATCHING.swap(true, Relaxed) {
        // A thread that is exiting can do nothing about a failure.
        let _ = spawn_quiet("ferrule-exit", watch);
    }
}

#[derive(Clone, Copy, PartialEq)]
struct ThreadCount {
    ours: usize,
    is_program_over: bool,
}

impl ThreadCount {
    /// `None` if `/proc` does not tell.
    fn take() -> Option<Self> {
        // Threads inherit the program's name, whatever that is.
        let program = fs::read("/proc/self/comm").ok()?;
        let names = fs::read_dir("/proc/self/task").ok()?.flatten().flat_map(|task| fs::read(task.path().join("comm")));
        let ours = names.filter(|name| name.starts_with(b"ferrule-") && *name != program).count();
        // This count is read in one step, unlike a listing. It includes a first thread that has exited.
        let status = fs::read("/proc/self/status").ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        Some(Self {
            ours,
            is_program_over: field("State:")?.starts_with('Z') && field("Threads:")?.parse() == Ok(ours + 1),
        })
    }
}
