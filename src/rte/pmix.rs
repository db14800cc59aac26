//! The client side of PMIx, for Open MPI's `mpirun` and `srun --mpi=pmix`. Its protocol is private to libpmix, which is
//! loaded only when the environment shows such a launcher. The calls and layouts used here are those of versions 2 to 6.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use ferrule_sys::{host, thread, tunable};
use libloading::Library;

use crate::launcher::Client;
use crate::libpmix::{self, SONAME};
use crate::{BusinessCard, Error, Job, Result, lineage};

tunable!(
    LIBRARY,
    "rte_pmix_library",
    tunable::Kind::Text { default: "", check: |_| Ok(()) },
    "The PMIx library to load under a launcher that needs one. By default the launcher's own, or else `libpmix.so.2`."
);

const CARD_KEY: &CStr = c"ferrule.card";

const WHOLE_JOB: u32 = u32::MAX - 1;
const GLOBAL_SCOPE: u8 = 3;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT32: u16 = 14;

#[derive(Clone, Copy)]
#[repr(C)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

impl Value {
    fn text(&self) -> Option<String> {
        // SAFETY: the kind says which field is set, and a string that is not null ends in a zero.
        let text =
            unsafe { (self.kind == STRING && !self.data.string.is_null()).then(|| CStr::from_ptr(self.data.string)) };
        text.map(|text| text.to_string_lossy().into_owned())
    }
}

#[repr(C)]
union Data {
    flag: bool,
    string: *const c_char,
    number: u32,
    whole: [u64; 3],
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    directives: u32,
    value: Value,
}

impl Info {
    fn flag(key: &str) -> Self {
        let mut info = Self { key: [0; _], directives: 0, value: Value { kind: BOOL, data: Data { whole: [0; _] } } };
        info.key[..key.len()].copy_from_slice(key.as_bytes());
        info.value.data.flag = true;
        info
    }
}

struct Calls {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Calls {
    fn load(file: &Path) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: the types are those of PMIx's header. The library is never unloaded, since it runs a thread.
        unsafe {
            let library = Box::leak(Box::new(Library::new(file)?));
            Ok(Self {
                init: *library.get(b"PMIx_Init")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                abort: *library.get(b"PMIx_Abort")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence")?,
                get: *library.get(b"PMIx_Get")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }
}

pub(crate) struct Pmix {
    calls: Calls,
    me: Process,
}

impl Pmix {
    pub(crate) fn is_offered() -> bool {
        ["PMIX_NAMESPACE", "PMIX_RANK"].iter().all(|variable| std::env::var_os(variable).is_some())
    }

    pub(crate) fn join() -> Result<(Job, Self)> {
        let (server, file) = libpmix::in_ancestor().unzip();
        let calls = match LIBRARY.text() {
            chosen if !chosen.is_empty() => Calls::load(&PathBuf::from(chosen)),
            _ => (file.or_else(libpmix::of_slurm).and_then(|file| Calls::load(&file).ok()))
                .map_or_else(|| Calls::load(SONAME.as_ref()), Ok),
        };
        let calls = calls.map_err(|cause| {
            refusal(format_args!("{cause}; install libpmix, or name it in {}", tunable::variable_for(LIBRARY.name)))
        })?;
        let mut me = Process { namespace: [0; _], rank: 0 };
        // SAFETY: there is room for the name, and no directive.
        let status = thread::naming_new_threads(c"ferrule-pmix", || unsafe { (calls.init)(&mut me, null(), 0) });
        let pmix = Self { calls, me };
        pmix.check("PMIx_Init", status).map_err(refusal)?;

        let size = pmix.number(WHOLE_JOB, c"pmix.job.size").filter(|size| *size > me.rank);
        let size = size.ok_or_else(|| refusal("the launcher does not tell its size"))?;
        // Open MPI 4's names have 16 bits to tell launchers apart, but it gives each job a random key too.
        let key = std::env::var_os("OMPI_MCA_orte_precondition_transports");
        let beside = pmix.ranks_on_host(size);
        let launcher = server.filter(|_| lineage::proc_is_ours()).or_else(rustix::process::getppid);
        let job = Job {
            id: host::digest(&(me.namespace.split(|byte| *byte == 0).next(), key)),
            rank: me.rank,
            size,
            incarnation: 0,
            local_size: beside.as_ref().map_or(size, |ranks| ranks.len() as u32),
            first_on_host: beside.and_then(|ranks| ranks.into_iter().min()),
            is_isolated: false,
            appnum: pmix.number(me.rank, c"pmix.appnum").and_then(|appnum| appnum.try_into().ok()),
            universe_size: pmix.number(WHOLE_JOB, c"pmix.univ.size").and_then(|slots| slots.max(size).try_into().ok()),
            spawned: false,
            own_launcher: false,
            launcher_pid: launcher.map(|pid| pid.as_raw_nonzero()),
        };
        Ok((job, pmix))
    }

    fn check(&self, call: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: every status has a constant string.
        let meaning = unsafe { CStr::from_ptr((self.calls.error_string)(status)) };
        Err(Error(format!("{call} failed: {}", meaning.to_string_lossy())))
    }

    fn get<R>(&self, rank: u32, key: &CStr, directives: &[Info], read: impl FnOnce(&Value) -> Option<R>) -> Option<R> {
        let (owner, mut value) = (Process { rank, ..self.me }, null_mut());
        let first = directives.first().map_or(null(), std::ptr::from_ref);
        // SAFETY: the call makes a value with `malloc`, as it does the value's string, and both are ours to free.
        unsafe {
            if (self.calls.get)(&owner, key.as_ptr(), first, directives.len(), &mut value) != 0 {
                return None;
            }
            let result = read(value.as_ref()?);
            if (*value).kind == STRING {
                libc::free((*value).data.string.cast_mut().cast());
            }
            libc::free(value.cast());
            result
        }
    }

    /// Not every launcher tells where the other ranks are, but each names those that are here.
    fn ranks_on_host(&self, size: u32) -> Option<Vec<u32>> {
        if self.number(WHOLE_JOB, c"pmix.local.size") == Some(size) {
            return Some((0..size).collect());
        }
        let list = self.get(WHOLE_JOB, c"pmix.lpeers", &[Info::flag("pmix.optional")], Value::text)?;
        let ranks = list.split(',').map(|rank| rank.trim().parse().ok().filter(|rank| *rank < size));
        ranks.collect::<Option<Vec<_>>>().filter(|ranks| ranks.contains(&self.me.rank))
    }

    /// A fact that the launcher gave at the start. Asking it for one that it lacks could wait for ever.
    fn number(&self, rank: u32, key: &CStr) -> Option<u32> {
        let held_only = [Info::flag("pmix.optional")];
        self.get(rank, key, &held_only, |value| match value.kind {
            // SAFETY: the kind says which field is set.
            UINT32 => Some(unsafe { value.data.number }),
            _ => None,
        })
    }
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error(format!("cannot join the job that PMIX_NAMESPACE shows: {cause}"))
}

impl Client for Pmix {
    fn publish(&self, _: u32, card: &BusinessCard) -> Result<()> {
        let text = CString::new(card.0.as_str()).expect("a card is printable");
        let mut value = Value { kind: STRING, data: Data { whole: [0; _] } };
        value.data.string = text.as_ptr();
        let everyone = Process { rank: WHOLE_JOB, ..self.me };
        // SAFETY: the calls copy what they keep.
        unsafe {
            self.check("PMIx_Put", (self.calls.put)(GLOBAL_SCOPE, CARD_KEY.as_ptr(), &value))?;
            self.check("PMIx_Commit", (self.calls.commit)())?;
            self.check("PMIx_Fence", (self.calls.fence)(&everyone, 1, &Info::flag("pmix.collect"), 1))
        }
    }

    fn lookup(&self, rank: u32) -> Result<BusinessCard> {
        self.get(rank, CARD_KEY, &[], Value::text)
            .map(BusinessCard)
            .ok_or_else(|| crate::launcher::no_business_card(rank))
    }

    // Not every launcher lets a process join twice, so it hears of the end only at exit.
    fn suspend(&self) -> Result<()> {
        Ok(())
    }

    fn resume(&self) -> Result<()> {
        Ok(())
    }

    fn leave(&self) {
        // SAFETY: there is no directive. The process is exiting, and can do nothing about a failure.
        unsafe { (self.calls.finalize)(null(), 0) };
    }

    fn abort(&self, code: i32) {
        // SAFETY: no list of processes means the whole job.
        unsafe { (self.calls.abort)(code, c"MPI_Abort".as_ptr(), null(), 0) };
    }
}
