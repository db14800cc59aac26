//! An `LD_AUDIT` module: when the loader looks for an MPI library, it is given ours instead. That beats `DT_RPATH`,
//! and reaches through scripts and `dlopen`.
//!
//! The module is loaded into every process of a job, where a second copy of libc would double the cost of starting.
//! So the Makefile builds it with `-C panic=abort` and no libraries; Cargo's own build serves only lints and tests.

#![cfg_attr(panic = "abort", no_std, no_builtins)]

mod libraries;

use core::ffi::{c_char, c_int, c_uint};
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use libraries::{ABIS, after, stand_in};

const OWN_NAME: &[u8] = b"libferrule_audit.so";
/// The loader's flag for a name as the program gave it, before any search.
const LA_SER_ORIG: c_uint = 1;

/// This module's folder, followed by the last answer. The loader calls us under its own lock, and copies the answer.
static PATH: [AtomicU8; 4096] = [const { AtomicU8::new(0) }; 4096];
/// The length of the folder in `PATH`; 0 if it is not known.
static FOLDER_LENGTH: AtomicUsize = AtomicUsize::new(0);
/// The ABI that was chosen by `mpiexec --abi` or loaded last.
static CURRENT_ABI: AtomicUsize = AtomicUsize::new(0);

#[cfg(target_env = "gnu")]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = read_environment;

/// Finds our own folder in `LD_AUDIT`, and the ABI that the launcher asks for.
///
/// # Safety
/// `environment` is null or a null-terminated array of C strings, as glibc passes to a constructor.
unsafe extern "C" fn read_environment(_: c_int, _: *const *const c_char, mut environment: *const *const c_char) {
    // SAFETY: we stop at the array's null pointer.
    while let Some(&entry) = unsafe { environment.as_ref() }.filter(|entry| !entry.is_null()) {
        // SAFETY: each entry is a C string.
        let entry = unsafe { bytes(entry) };
        if let Some(folder) = after(entry, b"LD_AUDIT=").and_then(own_folder) {
            FOLDER_LENGTH.store(write_path(0, folder).unwrap_or(0), Relaxed);
        } else if let Some(name) = after(entry, b"MPIEXEC_FACE=") {
            CURRENT_ABI.store(ABIS.iter().position(|abi| after(name, abi.name).is_some()).unwrap_or(0), Relaxed);
        }
        environment = environment.wrapping_add(1);
    }
}

fn own_folder(modules: &[u8]) -> Option<&[u8]> {
    modules.split(|&byte| byte == b':').find_map(|module| {
        let (folder, file) = module.split_at_checked(module.len().checked_sub(OWN_NAME.len())?)?;
        after(file, OWN_NAME).map(|_| folder)
    })
}

/// Writes `part` into `PATH` from `start`, and returns where it ends.
fn write_path(start: usize, part: &[u8]) -> Option<usize> {
    let end = start + part.len();
    PATH.get(start..end)?.iter().zip(part).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
    Some(end)
}

/// # Safety
/// `string` is a C string that outlives the result.
unsafe fn bytes<'a>(string: *const c_char) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: we stop at the string's NUL. The reads are volatile so that the loop does not become a call to `strlen`.
    unsafe {
        while string.add(length).read_volatile() != 0 {
            length += 1;
        }
        core::slice::from_raw_parts(string.cast(), length)
    }
}

fn redirect(requested: &[u8]) -> Option<*const c_char> {
    let (abi, file) = stand_in(requested, CURRENT_ABI.load(Relaxed))?;
    let start = Some(FOLDER_LENGTH.load(Relaxed)).filter(|length| *length > 0)?;
    write_path(write_path(write_path(start, ABIS.get(abi)?.folder)?, file)?, b"\0")?;
    let path = PATH.as_ptr().cast();
    // SAFETY: the path has just been given its NUL.
    unsafe { exists(path) }.then(|| {
        CURRENT_ABI.store(abi, Relaxed);
        path
    })
}

/// # Safety
/// `path` is a C string.
unsafe fn exists(path: *const c_char) -> bool {
    const AT_FDCWD: isize = -100;
    let result: isize;
    // SAFETY: `faccessat` only reads the path.
    unsafe {
        core::cfg_select! {
            target_arch = "x86_64" => {
                core::arch::asm!(
                    "syscall", inlateout("rax") 269isize => result, in("rdi") AT_FDCWD, in("rsi") path, in("rdx") 0,
                    lateout("rcx") _, lateout("r11") _, options(nostack),
                );
            }
            target_arch = "aarch64" => {
                core::arch::asm!(
                    "svc 0", in("x8") 48usize, inlateout("x0") AT_FDCWD => result, in("x1") path, in("x2") 0usize,
                    options(nostack),
                );
            }
            _ => {
                #[link(name = "c")]
                unsafe extern "C" {
                    fn faccessat(folder: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int;
                }
                result = faccessat(AT_FDCWD as c_int, path, 0, 0) as isize;
            }
        }
    }
    result == 0
}

/// Agrees to the loader's version of the interface: `la_objsearch` is the same in all of them.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(version: c_uint) -> c_uint {
    version
}

/// Gives the loader the path to use in place of `name`.
///
/// # Safety
/// `name` is a C string, and calls do not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(name: *const c_char, _cookie: *mut usize, flag: c_uint) -> *const c_char {
    // SAFETY: the loader passes a C string.
    if flag == LA_SER_ORIG { redirect(unsafe { bytes(name) }).unwrap_or(name) } else { name }
}

/// Nothing here can panic; the language still asks for a handler.
#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
