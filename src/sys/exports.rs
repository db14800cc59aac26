//! The shared files that this process lets others open, and the thread that passes them to those who cannot use
//! `/proc/PID/fd`: processes in other containers, or any if this one is not dumpable. It works while the program computes.

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rustix::net::RecvFlags;

use crate::passing::{self, Address, Request};
use crate::thread::Bare;
use crate::{fork, futex};

/// Leaked, and made on first use.
static CURRENT: AtomicPtr<Exports> = AtomicPtr::new(std::ptr::null_mut());

#[derive(Default)]
struct Exports {
    address: OnceLock<Address>,
    socket: OnceLock<OwnedFd>,
    is_bound: AtomicBool,
    /// The descriptor of each, by its file's id.
    files: Mutex<Vec<(u64, RawFd)>>,
    thread: Mutex<Option<Bare>>,
    /// 0 unless the thread runs.
    thread_id: AtomicU32,
    is_stopping: AtomicBool,
    is_for_own_user: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn current() -> &'static Exports {
    if CURRENT.load(Acquire).is_null() {
        // The loser of a race leaks its few bytes.
        let _ = CURRENT.compare_exchange(std::ptr::null_mut(), Box::into_raw(Box::default()), Release, Relaxed);
    }
    // SAFETY: it comes from a box that is never freed.
    unsafe { &*CURRENT.load(Acquire) }
}

/// For a forked child, which has neither the thread nor any right to its parent's address.
pub(crate) fn forget() {
    CURRENT.store(std::ptr::null_mut(), Release);
}

pub(crate) fn address() -> io::Result<Address> {
    let address = &current().address;
    address.get().copied().map_or_else(|| Address::random().map(|fresh| *address.get_or_init(|| fresh)), Ok)
}

/// Uses a socket from the network namespace in which the job's other ranks are to be found. It must come first.
pub fn use_socket(socket: OwnedFd) {
    fork::close_in_children(current().socket.get_or_init(|| socket).as_fd());
}

/// It serves both for our requests and for those of others.
pub fn socket() -> io::Result<BorrowedFd<'static>> {
    if current().socket.get().is_none() {
        use_socket(passing::socket()?);
    }
    Ok(current().socket.get().expect("it has just been set").as_fd())
}

pub(crate) fn add(id: u64, descriptor: RawFd) {
    lock(&current().files).push((id, descriptor));
}

/// Must come before the descriptor is closed.
pub(crate) fn remove(descriptor: RawFd) {
    lock(&current().files).retain(|(_, listed)| *listed != descriptor);
}

/// Says that the address is about to leave the job, and may be seen by other users.
pub fn serve_only_own_user() {
    current().is_for_own_user.store(true, Relaxed);
}

/// Starts the thread, unless it runs.
pub fn start() -> io::Result<()> {
    let exports = current();
    let mut thread = lock(&exports.thread);
    if !exports.is_bound.load(Relaxed) {
        address()?.bind(socket()?)?;
        exports.is_bound.store(true, Relaxed);
    }
    if thread.is_none() {
        exports.is_stopping.store(false, Relaxed);
        // This is free while the process has one thread. Later, the kernel waits some milliseconds for every core.
        crate::fence::AcrossProcesses::enable();
        *thread = Some(Bare::spawn(serve)?);
    }
    Ok(())
}

/// Ends the thread, which would keep the process alive after the program's last. Requests then wait for [`resume`].
pub fn pause() {
    let exports = current();
    let Some(thread) = lock(&exports.thread).take() else { return };
    exports.is_stopping.store(true, Release);
    // It fails if the program has closed the socket, and then nothing can wake the thread.
    if address().and_then(|address| Ok(address.ping(socket()?)?)).is_ok() {
        thread.join();
    }
    exports.thread_id.store(0, Relaxed);
}

pub fn resume() -> io::Result<()> {
    if current().is_bound.load(Relaxed) { start() } else { Ok(()) }
}

/// An id for single copy that is good until [`pause`]. The process's own is that of its first thread, and stops working
/// when that exits.
pub fn lasting_thread_id() -> u32 {
    let exports = current();
    if lock(&exports.thread).is_none() {
        return std::process::id();
    }
    while exports.thread_id.load(Relaxed) == 0 {
        futex::wait(&exports.thread_id, 0, Duration::from_secs(1));
    }
    exports.thread_id.load(Relaxed)
}

/// It must not allocate; see [`Bare`].
extern "C" fn serve(_: *mut c_void) -> *mut c_void {
    // The name only helps whoever lists threads.
    let _ = rustix::thread::set_name(c"ferrule-share");
    let exports = current();
    exports.thread_id.store(rustix::thread::gettid().as_raw_pid() as u32, Relaxed);
    futex::wake_all(&exports.thread_id);
    if let (Some(address), Some(socket)) = (exports.address.get(), exports.socket.get()) {
        while !exports.is_stopping.load(Acquire)
            && let Ok(request) = address.take_request(socket.as_fd(), RecvFlags::empty())
        {
            request.into_iter().for_each(|request| exports.answer(request));
        }
    }
    std::ptr::null_mut()
}

impl Exports {
    fn answer(&self, request: Request) {
        if self.is_for_own_user.load(Relaxed) && !request.is_from_own_user() {
            return request.refuse("it belongs to another user");
        }
        let files = lock(&self.files);
        match files.iter().find(|(id, _)| *id == request.subject) {
            // SAFETY: a file leaves the list before it is closed, and the list is locked.
            Some(&(_, descriptor)) => request.grant(unsafe { BorrowedFd::borrow_raw(descriptor) }),
            None => request.refuse("its owner has closed it"),
        }
    }
}
