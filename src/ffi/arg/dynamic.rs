//! The kinds of parameter that only the calls of dynamic processes take. Those that count only in the root read
//! nothing until they are asked, since the other ranks may pass anything.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

use ferrule_engine::{Class, Code, Result};

use super::{Array, ErrorCode, FromC, Name, OutArray, null_pointer};
use crate::Abi;

/// C: `const char *`
pub struct RootText(*const c_char, Name);

impl<A> FromC<A, *const c_char> for RootText {
    unsafe fn from_c(raw: *const c_char, name: Name) -> Result<Self> {
        Ok(Self(raw, name))
    }
}

impl RootText {
    pub fn read(&self) -> Result<String> {
        // SAFETY: in the root, the program passed a string.
        unsafe { FromC::<(), _>::from_c(self.0, self.1) }
    }
}

/// One word of a command line.
/// C: `char *`
pub struct Word(pub OsString);

impl<A> FromC<A, *mut c_char> for Word {
    unsafe fn from_c(raw: *mut c_char, name: Name) -> Result<Self> {
        if raw.is_null() {
            return Err(null_pointer(name));
        }
        // SAFETY: the program passed a string.
        Ok(Self(OsStr::from_bytes(unsafe { CStr::from_ptr(raw) }.to_bytes()).into()))
    }
}

/// The commands of `MPI_Comm_spawn_multiple`.
/// C: `char **`
pub struct Commands(pub Array<Word>);

impl<A> FromC<A, *mut *mut c_char> for Commands {
    unsafe fn from_c(raw: *mut *mut c_char, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { FromC::<A, _>::from_c(raw.cast_const(), name) }.map(Self)
    }
}

/// Words up to a null pointer, or `MPI_ARGV_NULL`.
/// C: `char **`
pub struct Arguments(*mut *mut c_char);

impl<A> FromC<A, *mut *mut c_char> for Arguments {
    unsafe fn from_c(raw: *mut *mut c_char, _: Name) -> Result<Self> {
        Ok(Self(raw))
    }
}

impl Arguments {
    pub fn read(&self) -> Vec<OsString> {
        // SAFETY: in the root, the program passed strings up to a null pointer, at which decoding fails and stops.
        let word = |index| unsafe { <Word as FromC<(), _>>::from_c(*self.0.add(index), "argv") }.ok();
        if self.0.is_null() { Vec::new() } else { (0..).map_while(word).map(|word| word.0).collect() }
    }
}

/// [`Arguments`] for each command, or `MPI_ARGVS_NULL`.
/// C: `char ***`
pub struct ArgumentLists(Array<Arguments>);

impl<A> FromC<A, *mut *mut *mut c_char> for ArgumentLists {
    unsafe fn from_c(raw: *mut *mut *mut c_char, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { FromC::<A, _>::from_c(raw.cast_const(), name) }.map(Self)
    }
}

impl ArgumentLists {
    pub fn read(&self, count: usize) -> Result<Vec<Vec<OsString>>> {
        match self.0.address() {
            0 => Ok(vec![Vec::new(); count]),
            _ => Ok(self.0.read(count)?.iter().map(Arguments::read).collect()),
        }
    }
}

/// A code for each process that was to be spawned, or `MPI_ERRCODES_IGNORE`.
/// C: `int *`
pub struct SpawnCodes(OutArray<ErrorCode>);

impl<A: Abi> FromC<A, *mut c_int> for SpawnCodes {
    unsafe fn from_c(raw: *mut c_int, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { FromC::<A, _>::from_c(raw, name) }.map(Self)
    }
}

impl SpawnCodes {
    pub fn fill(&self, count: usize, started: bool) -> Result<()> {
        let count = if self.0.address() == 0 { 0 } else { count };
        self.0.write(std::iter::repeat_n((!started).then_some(Code::Class(Class::Spawn)), count))
    }
}
