//! Which MPI call a thread is in, and where the program made it. Both are read from the stack when they are needed, so
//! no call pays to record them.

use std::ffi::{CStr, c_int, c_void};

use ferrule_protocol::diagnosis::{Place, Site};
pub use ferrule_sys::tunable::linkme;

use crate::observe::Polling;

/// The ABI's function that names the MPI call whose body starts at an address.
#[linkme::distributed_slice]
#[linkme(crate = linkme)]
pub static CALL_NAMERS: [fn(usize) -> Option<(&'static str, Polling)>];

/// Registers that function. The exported names cannot serve, since they only jump to the bodies.
#[macro_export]
macro_rules! name_calls {
    ($namer:path) => {
        #[$crate::diagnosis::linkme::distributed_slice($crate::diagnosis::CALL_NAMERS)]
        #[linkme(crate = $crate::diagnosis::linkme)]
        static CALL_NAMER: fn(usize) -> Option<(&'static str, $crate::observe::Polling)> = $namer;
    };
}

const MOST_SITES: usize = 4;
const MOST_FRAMES: usize = 200;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
}

#[derive(Default)]
struct Walk {
    place: Place,
    polling: Polling,
    frames: usize,
    own_module: Option<Module>,
}

#[derive(PartialEq)]
struct Module {
    /// Empty for the program itself.
    path: String,
    /// How far it was moved when it was loaded.
    bias: usize,
}

pub(super) fn here() -> Place {
    walk().place
}

/// `None` unless the thread is in a call whose purpose is to poll.
pub(super) fn here_if_polling() -> Option<Place> {
    let Walk { place, polling, .. } = walk();
    (polling != Polling::None).then_some(place)
}

#[inline(never)]
fn walk() -> Walk {
    extern "C" fn visit(frame: *mut c_void, walk: *mut c_void) -> c_int {
        const END_OF_STACK: c_int = 5;
        // SAFETY: the unwinder passes a live frame, and the walk that it was given.
        let (walk, next, start) =
            unsafe { (&mut *walk.cast::<Walk>(), _Unwind_GetIP(frame), _Unwind_GetRegionStart(frame)) };
        // A return address may already belong to the next line.
        if walk.add(next.wrapping_sub(1), start) { 0 } else { END_OF_STACK }
    }
    let mut walk = Walk { own_module: module_at(walk as *const () as usize), ..Walk::default() };
    // SAFETY: `visit` takes its argument for a `Walk`.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk
}

impl Walk {
    /// Takes a frame of the function at `start`, and says whether to go on.
    fn add(&mut self, address: usize, start: usize) -> bool {
        let Some(module) = module_at(address) else { return false };
        if Some(&module) == self.own_module.as_ref() {
            if self.place.call.is_none()
                && self.place.stack.is_empty()
                && let Some((name, polling)) = CALL_NAMERS.iter().find_map(|namer| namer(start))
            {
                (self.place.call, self.polling) = (Some(name.into()), polling);
            }
        } else if !module.is_c_runtime() {
            self.place.stack.push(module.site(address));
        }
        self.frames += 1;
        self.frames < MOST_FRAMES && self.place.stack.len() < MOST_SITES
    }
}

impl Module {
    fn is_c_runtime(&self) -> bool {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        ["libc.so", "libpthread.so", "ld-linux"].iter().any(|start| name.starts_with(start))
    }

    fn site(&self, address: usize) -> Site {
        let path = std::fs::canonicalize(if self.path.is_empty() { "/proc/self/exe" } else { &self.path });
        let module = path.map_or_else(|_| self.path.clone(), |path| path.to_string_lossy().into_owned());
        let module_len = std::fs::metadata(&module).map_or(0, |file| file.len());
        Site { module, module_len, address: address.wrapping_sub(self.bias) as u64 }
    }
}

/// Unlike `dladdr`, this does not wait for a thread that is running a library's constructors.
fn module_at(address: usize) -> Option<Module> {
    type Search = (usize, Option<Module>);
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a module's headers and name, and the search that it was given.
        let (info, (address, found)) = unsafe { (&*info, &mut *search.cast::<Search>()) };
        // SAFETY: as above.
        let segments = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let (bias, mut loaded) = (info.dlpi_addr as usize, segments.iter().filter(|part| part.p_type == libc::PT_LOAD));
        if loaded.any(|part| address.wrapping_sub(bias).wrapping_sub(part.p_vaddr as usize) < part.p_memsz as usize) {
            // SAFETY: as above.
            *found = Some(Module { path: unsafe { CStr::from_ptr(info.dlpi_name) }.to_string_lossy().into(), bias });
        }
        found.is_some().into()
    }
    let mut search: Search = (address, None);
    // SAFETY: `visit` takes its last argument for a `Search`.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}
