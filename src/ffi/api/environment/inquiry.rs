//! Questions about the library and the machine, the clock, and memory.

use ferrule_engine::handle::Handle;
use ferrule_engine::process::replay;
use ferrule_engine::{Result, error, process, require, with};

use crate::Abi;
use crate::arg::*;

pub fn get_version(version: Out<Int>, subversion: Out<Int>) -> Result<()> {
    version.set(5).and(subversion.set(0))
}

pub fn get_library_version(limits: Limits, version: OutText, resultlen: Out<Natural>) -> Result<()> {
    resultlen.set(version.set(concat!("Ferrule MPI ", env!("CARGO_PKG_VERSION")), limits.library_version)?)
}

pub fn get_processor_name(limits: Limits, name: OutText, resultlen: Out<Natural>) -> Result<()> {
    resultlen.set(name.set(&ferrule_sys::host::name(), limits.processor_name)?)
}

pub fn wtime() -> Seconds {
    replay::time()
}

pub fn wtick() -> Seconds {
    replay::time_resolution()
}

#[inline]
pub fn alloc_mem(size: Size, info: Hints, baseptr: OutAddress) -> Result<()> {
    let alignment = match info.get("mpi_minimum_memory_alignment") {
        None => 1,
        Some(text) => text.trim().parse().ok().filter(|bytes: &usize| bytes.is_power_of_two()).ok_or_else(|| {
            error!(InfoValue, "mpi_minimum_memory_alignment is \"{text}\", but must be a power of two")
        })?,
    };
    baseptr.set(with(|engine| engine.allocate(size, alignment))?);
    Ok(())
}

#[inline]
pub fn free_mem(base: Address) -> Result<()> {
    with(|engine| engine.free_allocation(base.0))
}

pub fn abi_get_version<A: Abi>(abi_major: Out<Int>, abi_minor: Out<Int>) -> Result<()> {
    abi_major.set(A::VERSION.0).and(abi_minor.set(A::VERSION.1))
}

pub fn abi_get_info(info: Out<Hints>) -> Result<()> {
    let mut sizes = Hints::default();
    sizes.set("mpi_aint_size", size_of::<isize>());
    sizes.set("mpi_count_size", size_of::<i64>());
    sizes.set("mpi_offset_size", size_of::<i64>());
    info.set(sizes)
}

/// On another vendor's ABI, which optional types a program has was decided by that vendor's header, so we cannot say.
pub fn abi_get_fortran_info<A: Abi>(info: Out<Info>) -> Result<()> {
    let is_standard = A::VERSION.0 > 0;
    info.set(if is_standard { with(|engine| engine.add_info(process::fortran::describe())) } else { Info::NULL })
}

pub fn abi_set_fortran_info(info: Hints) -> Result<()> {
    process::fortran::confirm(&info)
}

pub fn abi_get_fortran_booleans(
    logical_size: Int,
    logical_true: Address,
    logical_false: Address,
    is_set: Out<Flag>,
) -> Result<()> {
    for (place, truth) in [(logical_true, true), (logical_false, false)] {
        let bytes = process::fortran::logical(logical_size, truth)?;
        require!(place.0 != 0, Arg, "logical_{truth} is a null pointer");
        // SAFETY: the program passed room for a logical of this size.
        unsafe { (place.0 as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
    is_set.set(true)
}

pub fn abi_set_fortran_booleans(logical_size: Int, logical_true: Address, logical_false: Address) -> Result<()> {
    for (place, truth) in [(logical_true, true), (logical_false, false)] {
        let ours = process::fortran::logical(logical_size, truth)?;
        require!(place.0 != 0, Arg, "logical_{truth} is a null pointer");
        // SAFETY: the program passed a logical of this size.
        let theirs = unsafe { std::slice::from_raw_parts(place.0 as *const u8, ours.len()) };
        require!(ours == theirs, Abi, "logical_{truth} has the bytes {theirs:?}, but is already set to {ours:?}");
    }
    Ok(())
}
