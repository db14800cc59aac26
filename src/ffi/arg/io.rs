//! The kinds of parameter of MPI-IO: access modes, displacements, the data of an access, and conversion functions.

use std::ffi::{c_int, c_void};
use std::mem::transmute;

use ferrule_engine::io::{self, Batch, Conversion, ExtentFunction};
use ferrule_engine::{Result, error, require};

use super::{CBuffer, CInteger, FromC, Name, ToC, Type, null_pointer};
use crate::Abi;

/// C: `int`
pub type Amode = io::Amode;

fn mode_bits<A: Abi>() -> [(Amode, c_int); 9] {
    [
        (Amode::APPEND, A::MPI_MODE_APPEND),
        (Amode::CREATE, A::MPI_MODE_CREATE),
        (Amode::DELETE_ON_CLOSE, A::MPI_MODE_DELETE_ON_CLOSE),
        (Amode::EXCL, A::MPI_MODE_EXCL),
        (Amode::RDONLY, A::MPI_MODE_RDONLY),
        (Amode::RDWR, A::MPI_MODE_RDWR),
        (Amode::SEQUENTIAL, A::MPI_MODE_SEQUENTIAL),
        (Amode::UNIQUE_OPEN, A::MPI_MODE_UNIQUE_OPEN),
        (Amode::WRONLY, A::MPI_MODE_WRONLY),
    ]
}

impl<A: Abi> FromC<A, c_int> for Amode {
    unsafe fn from_c(raw: c_int, name: Name) -> Result<Self> {
        let unknown = mode_bits::<A>().iter().fold(raw, |rest, (_, bit)| rest & !bit);
        require!(unknown == 0, Amode, "{name} is {raw:#x}, of which {unknown:#x} is no mode of a file");
        let given = mode_bits::<A>().into_iter().filter(|(_, bit)| raw & bit != 0);
        Ok(given.map(|(mode, _)| mode).collect())
    }
}

impl<A: Abi> ToC<A, c_int> for Amode {
    fn to_c(self, _: Name) -> Result<c_int> {
        Ok(mode_bits::<A>().into_iter().filter(|(mode, _)| self.contains(*mode)).map(|(_, bit)| bit).sum())
    }
}

/// C: `int`
pub type Whence = io::Whence;

enumeration!(Whence, Arg, { Set = MPI_SEEK_SET, Current = MPI_SEEK_CUR, End = MPI_SEEK_END });

/// Where a view starts. `None` is `MPI_DISPLACEMENT_CURRENT`.
/// C: `MPI_Offset`
pub struct ViewStart(pub Option<i64>);

impl<A: Abi> FromC<A, i64> for ViewStart {
    unsafe fn from_c(raw: i64, _: Name) -> Result<Self> {
        Ok(Self((raw != A::MPI_DISPLACEMENT_CURRENT as i64).then_some(raw)))
    }
}

/// C: `void *{}buf, int|MPI_Count {}count, MPI_Datatype {}type`
pub type ReadItems = io::Items;
/// C: `const void *{}buf, int|MPI_Count {}count, MPI_Datatype {}type`
pub type WriteItems = io::Items;

impl<A: Abi, P: CBuffer, C: CInteger> FromC<A, (P, C, A::Handle)> for io::Items {
    unsafe fn from_c(raw @ (pointer, count, datatype): (P, C, A::Handle), name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let (buffer, datatype) =
            unsafe { (FromC::<A, _>::from_c(raw, name)?, <Type as FromC<A, _>>::from_c(datatype, name)?) };
        Ok(Self { buffer, address: pointer.address() as usize, count: count.widen() as usize, datatype })
    }
}

/// C: `MPI_Datarep_conversion_function|MPI_Datarep_conversion_function_c *read_conversion_fn, MPI_Datarep_conversion_function|MPI_Datarep_conversion_function_c *write_conversion_fn, MPI_Datarep_extent_function *dtype_file_extent_fn, void *extra_state`
pub struct DatarepFunctions {
    pub read: Option<Conversion>,
    pub write: Option<Conversion>,
    pub extent: ExtentFunction,
}

type Pointer = *mut c_void;

impl<A: Abi> FromC<A, (Pointer, Pointer, Pointer, Pointer)> for DatarepFunctions {
    unsafe fn from_c((read, write, extent, state): (Pointer, Pointer, Pointer, Pointer), _: Name) -> Result<Self> {
        // SAFETY: the program passed functions of these types, or null.
        unsafe {
            Ok(Self {
                read: conversion::<A>(read, state as usize, "read conversion"),
                write: conversion::<A>(write, state as usize, "write conversion"),
                extent: extent_function::<A>(extent, state as usize)?,
            })
        }
    }
}

fn returned<A: Abi>(code: c_int, role: &str) -> Result<()> {
    require!(code == A::MPI_SUCCESS, Conversion, "the {role} function of the data representation returned {code}");
    Ok(())
}

/// One type serves both forms of the function. Its count is an `int` or an `MPI_Count`, in a register on every 64-bit
/// target, and a batch is small enough for either.
unsafe fn conversion<A: Abi>(function: Pointer, state: usize, role: &'static str) -> Option<Conversion> {
    type Function<H> = unsafe extern "C-unwind" fn(usize, H, i64, *mut u8, i64, usize) -> c_int;
    // SAFETY: passed on from the caller.
    let function = unsafe { transmute::<Pointer, Option<Function<A::Handle>>>(function) }?;
    Some(Box::new(move |Batch { address, datatype, count, position, file_bytes }| {
        let (datatype, file_bytes) = (A::encode(datatype.0), file_bytes.as_mut_ptr());
        // SAFETY: the arguments are what MPI promises the function.
        returned::<A>(unsafe { function(address, datatype, count as i64, file_bytes, position as i64, state) }, role)
    }))
}

unsafe fn extent_function<A: Abi>(function: Pointer, state: usize) -> Result<ExtentFunction> {
    type Function<H> = unsafe extern "C-unwind" fn(H, *mut isize, usize) -> c_int;
    // SAFETY: passed on from the caller.
    let function = unsafe { transmute::<Pointer, Option<Function<A::Handle>>>(function) };
    let function = function.ok_or_else(|| null_pointer("dtype_file_extent_fn"))?;
    Ok(Box::new(move |datatype| {
        let mut extent = 0;
        // SAFETY: the arguments are what MPI promises the function.
        returned::<A>(unsafe { function(A::encode(datatype.0), &mut extent, state) }, "extent")?;
        if extent == A::MPI_UNDEFINED as isize {
            return Err(error!(ValueTooLarge, "the extent function of the data representation gave MPI_UNDEFINED"));
        }
        Ok(extent as i64)
    }))
}
