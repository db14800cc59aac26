//! Datatype handles, and the checked step from an address, a count and a handle to a [`Buffer`].

mod lifecycle;
pub mod pack;
mod recipe;

use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ferrule_datatype::{Datatype, Predefined};
use ferrule_sys::directory::{Directory, SharedTable};
use rustc_hash::FxHashMap;

pub(crate) use self::lifecycle::with_live_handle;
pub use self::lifecycle::{commit, create, duplicate, free, permanent, value_index};
pub use self::recipe::{Combiner, Draft, HeldType, Recipe};
use crate::handle::{Handle, Kind, TypeHandle};
use crate::{Buffer, Result, Run};

static DIRECTORY: Directory<Derived> = Directory::new();

/// What programs ask most often about a type.
#[derive(Clone, Copy)]
pub struct Measures {
    pub size: usize,
    pub lb: isize,
    pub extent: isize,
}

struct Derived {
    held: HeldType,
    measures: Measures,
    committed: AtomicBool,
    /// It may have a name or attributes, which few types do.
    is_object: AtomicBool,
}

pub(crate) struct Types {
    derived: SharedTable<Derived>,
    /// That of a freed handle, since programs make and free types in turn.
    spare: Option<Box<Derived>>,
    /// The predefined types that have no name, by combiner and arguments.
    unnamed: FxHashMap<(Combiner, Vec<i64>), TypeHandle>,
}

impl Default for Types {
    fn default() -> Self {
        Self {
            derived: SharedTable::new(&DIRECTORY, Kind::Type as u8, &[]),
            spare: None,
            unnamed: FxHashMap::default(),
        }
    }
}

/// Needs no lock, since the program must not free a handle while it passes it.
#[inline(always)]
fn derived(handle: &TypeHandle) -> Result<&Derived> {
    // SAFETY: callers look only while they have a handle that was passed to their call, or inside the engine.
    unsafe { DIRECTORY.get(handle.0) }.ok_or_else(|| handle.invalid())
}

/// For a type that is about to be registered as an object: the name that it starts with.
pub(crate) fn become_object(handle: TypeHandle) -> Result<&'static str> {
    match Predefined::from_code(handle.0) {
        Some(predefined) => Ok(predefined.name()),
        None => derived(&handle).map(|derived| derived.is_object.store(true, Relaxed)).and(Ok("")),
    }
}

pub(crate) fn is_committed(handle: TypeHandle) -> bool {
    // SAFETY: as in `derived`.
    unsafe { DIRECTORY.get(handle.0) }.is_none_or(|derived| derived.committed.load(Acquire))
}

/// The type that `handle` names, committed or not.
pub fn datatype(handle: TypeHandle) -> Result<Datatype> {
    measure(handle, Datatype::clone)
}

/// The type that `handle` names, which must be fit for communication.
pub fn committed_datatype(handle: TypeHandle) -> Result<Datatype> {
    committed(&handle).cloned()
}

#[inline(always)]
fn committed(handle: &TypeHandle) -> Result<&Datatype> {
    if let Some(predefined) = Predefined::from_code(handle.0) {
        return Ok(predefined.as_datatype());
    }
    let Derived { held, committed, .. } = derived(handle)?;
    require!(
        committed.load(Acquire),
        Type,
        "datatype is {:#x}, which has not been committed with MPI_Type_commit",
        handle.0
    );
    Ok(held.datatype())
}

/// The type that `handle` names, committed or not, with its recipe.
#[inline]
pub fn hold(handle: TypeHandle) -> Result<HeldType> {
    match Predefined::from_code(handle.0) {
        Some(predefined) => Ok(predefined.into()),
        None => Ok(derived(&handle)?.held.clone()),
    }
}

/// What `read` finds in the type that `handle` names, committed or not. Programs ask this in their inner loops, so no
/// reference is counted.
#[inline(always)]
pub fn measure<T>(handle: TypeHandle, read: impl FnOnce(&Datatype) -> T) -> Result<T> {
    match Predefined::from_code(handle.0) {
        Some(predefined) => Ok(read(predefined.as_datatype())),
        None => Ok(read(derived(&handle)?.held.datatype())),
    }
}

/// `None` unless `handle` names a derived type, or a predefined one that has data and no padding.
#[inline(always)]
pub fn measures(handle: TypeHandle) -> Option<Measures> {
    if ferrule_sys::table::kind_of(handle.0).is_none() {
        return Predefined::dense_size(handle.0).map(|size| Measures { size, lb: 0, extent: size as isize });
    }
    // SAFETY: as in `derived`.
    unsafe { DIRECTORY.get(handle.0) }.map(|derived| derived.measures)
}

/// The buffer of `count` items at `address`, which is the argument called `name`.
///
/// # Safety
/// As for [`Buffer::typed`].
#[inline(always)]
pub unsafe fn buffer(address: *const u8, count: usize, handle: TypeHandle, name: &'static str) -> Result<Buffer> {
    // SAFETY: passed on from the caller.
    unsafe {
        match run(address, count, handle.0) {
            Some(run) => Ok(run.into()),
            None => looked_up_buffer(address, count, handle, name),
        }
    }
}

/// The same for the common case: a type whose number is that of a predefined one without padding, and nothing amiss.
///
/// # Safety
/// As for [`Buffer::contiguous`].
#[inline(always)]
pub unsafe fn run(address: *const u8, count: usize, number: u32) -> Option<Run> {
    // Such a count cannot overflow, since no predefined type is longer than 64 bytes.
    const SAFE_COUNT: usize = 1 << 56;
    let size = Predefined::dense_size(number).filter(|_| count < SAFE_COUNT)?;
    // SAFETY: passed on from the caller.
    Some(unsafe { Run::new(NonNull::new(address.cast_mut())?, count * size) })
}

#[inline(never)]
unsafe fn looked_up_buffer(address: *const u8, count: usize, handle: TypeHandle, name: &str) -> Result<Buffer> {
    // MPICH takes an empty message of no type, and programs send them.
    if count == 0 && handle == TypeHandle::NULL {
        // SAFETY: it has no bytes.
        return Ok(unsafe { Buffer::contiguous(std::ptr::dangling(), 0) });
    }
    let datatype = committed(&handle)?;
    check_extent(address, count, datatype, name)?;
    // SAFETY: passed on from the caller.
    Ok(unsafe { Buffer::typed(address, count, datatype) })
}

/// Refuses `count` items at `address` if they could not be in memory. A null address is `MPI_BOTTOM`, and is right
/// only for a type whose displacements are addresses.
#[inline]
pub fn check_extent(address: *const u8, count: usize, datatype: &Datatype, name: &str) -> Result<()> {
    const FIRST_PAGE: usize = 4096;
    let len = count.checked_mul(datatype.size()).filter(|len| isize::try_from(*len).is_ok());
    let len =
        len.ok_or_else(|| error!(Count, "{count} items of {} bytes are more than memory can hold", datatype.size()))?;
    let placed = len == 0 || !address.is_null() || datatype.true_lb().unsigned_abs() >= FIRST_PAGE;
    require!(placed, Buffer, "{name} is a null pointer, but must hold {count} items");
    Ok(())
}
