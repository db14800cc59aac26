//! Results and arrays. Each remembers how its ABI converts the values, so the functions that use them need not be
//! generic. In a function that is inlined into its export, that call is resolved at compile time.

use std::ffi::c_void;
use std::ops::Range;

use ferrule_engine::{Error, Result, error};
use smallvec::SmallVec;

use super::{FromC, Name, ToC};

#[cold]
pub(crate) fn null_pointer(name: Name) -> Error {
    error!(Arg, "{name} is a null pointer")
}

type Store<T> = unsafe fn(*mut (), usize, T, Name) -> Result<()>;
type Load<T> = unsafe fn(*const (), usize, Name) -> Result<T>;

#[inline(always)]
unsafe fn store<A, C, T: ToC<A, C>>(to: *mut (), index: usize, value: T, name: Name) -> Result<()> {
    // SAFETY: the caller passes the program's array of `C`, and an index within it.
    unsafe { to.cast::<C>().add(index).write(value.to_c(name)?) };
    Ok(())
}

#[inline(always)]
unsafe fn load<A, C, T: FromC<A, C>>(from: *const (), index: usize, name: Name) -> Result<T> {
    // SAFETY: as in `store`.
    unsafe { T::from_c(from.cast::<C>().add(index).read(), name) }
}

/// A place for a result. A null pointer is refused before the call has any effect.
/// C: `T *`
pub struct Out<T>(OutArray<T>);

impl<A, C, T: ToC<A, C>> FromC<A, *mut C> for Out<T> {
    #[inline(always)]
    unsafe fn from_c(raw: *mut C, name: Name) -> Result<Self> {
        if raw.is_null() {
            return Err(null_pointer(name));
        }
        Ok(Self(OutArray { start: raw.cast(), name, store: store::<A, C, T> }))
    }
}

impl<T> Out<T> {
    #[inline(always)]
    pub fn set(&self, value: T) -> Result<()> {
        self.0.set(0, value)
    }
}

/// A place for a result that the program may decline with a null pointer.
/// C: `T *`
pub struct MaybeOut<T>(Option<Out<T>>);

impl<A, C, T: ToC<A, C>> FromC<A, *mut C> for MaybeOut<T> {
    unsafe fn from_c(raw: *mut C, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        Ok(Self(if raw.is_null() { None } else { Some(unsafe { FromC::<A, _>::from_c(raw, name) }?) }))
    }
}

impl<T> MaybeOut<T> {
    pub fn set(&self, value: T) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |out| out.set(value))
    }
}

/// A value that the call reads and may replace.
/// C: `T *`
pub struct InOut<T> {
    pub value: T,
    out: Out<T>,
}

impl<A, C, T: FromC<A, C> + ToC<A, C>> FromC<A, *mut C> for InOut<T> {
    #[inline]
    unsafe fn from_c(raw: *mut C, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller; making `out` has refused a null pointer.
        unsafe {
            let out = FromC::<A, _>::from_c(raw, name)?;
            Ok(Self { value: T::from_c(raw.read(), name)?, out })
        }
    }
}

impl<T> InOut<T> {
    #[inline]
    pub fn set(&self, value: T) -> Result<()> {
        self.out.set(value)
    }
}

/// An array whose length follows from other arguments. Nothing is read or checked until it is asked for.
/// C: `const T *`
pub struct Array<T> {
    start: *const (),
    name: Name,
    load: Load<T>,
}

impl<A, C, T: FromC<A, C>> FromC<A, *const C> for Array<T> {
    #[inline(always)]
    unsafe fn from_c(raw: *const C, name: Name) -> Result<Self> {
        Ok(Self { start: raw.cast(), name, load: load::<A, C, T> })
    }
}

impl<T> Array<T> {
    pub fn address(&self) -> usize {
        self.start as usize
    }

    /// `len` must be the length that MPI gives the argument.
    pub fn read(&self, len: usize) -> Result<Vec<T>> {
        self.iter(len)?.collect()
    }

    /// One entry, unless anything is amiss. `index` must be within the length that MPI gives the argument.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<T> {
        // SAFETY: the program's array has that entry.
        if self.start.is_null() { None } else { unsafe { (self.load)(self.start, index, self.name) }.ok() }
    }

    /// Like [`Array::read`], one at a time.
    #[inline(always)]
    pub fn iter(&self, len: usize) -> Result<impl ExactSizeIterator<Item = Result<T>>> {
        if len > 0 && self.start.is_null() {
            return Err(null_pointer(self.name));
        }
        // SAFETY: the program's array has `len` entries.
        Ok((0..len).map(|index| unsafe { (self.load)(self.start, index, self.name) }))
    }

    /// Like [`Self::read`], but appends the entries to `list`, and says where they are in it.
    #[inline(always)]
    pub fn append_to<L: smallvec::Array<Item = T>>(&self, len: usize, list: &mut SmallVec<L>) -> Result<Range<usize>> {
        if len > 0 && self.start.is_null() {
            return Err(null_pointer(self.name));
        }
        let first = list.len();
        list.reserve_exact(len);
        let room = list.as_mut_ptr();
        // SAFETY: the program's array has `len` entries, and the list counts only those that have been stored.
        unsafe {
            for index in 0..len {
                room.add(first + index)
                    .write((self.load)(self.start, index, self.name).inspect_err(|_| list.set_len(first + index))?);
            }
            list.set_len(first + len);
        }
        Ok(first..first + len)
    }
}

/// An array of results. It may be null if nothing is stored.
/// C: `T *`
pub struct OutArray<T> {
    start: *mut (),
    name: Name,
    store: Store<T>,
}

impl<A, C, T: ToC<A, C>> FromC<A, *mut C> for OutArray<T> {
    #[inline]
    unsafe fn from_c(raw: *mut C, name: Name) -> Result<Self> {
        Ok(Self { start: raw.cast(), name, store: store::<A, C, T> })
    }
}

impl<T> OutArray<T> {
    pub fn address(&self) -> usize {
        self.start as usize
    }

    /// Refuses a null pointer if `len` entries may be stored, for calls that must not fail after they have begun.
    pub fn expect(&self, len: usize) -> Result<()> {
        if len > 0 && self.start.is_null() { Err(null_pointer(self.name)) } else { Ok(()) }
    }

    /// `index` must be within the length that MPI gives the argument.
    #[inline(always)]
    pub fn set(&self, index: usize, value: T) -> Result<()> {
        if self.start.is_null() {
            return Err(null_pointer(self.name));
        }
        // SAFETY: the program's array has that entry.
        unsafe { (self.store)(self.start, index, value, self.name) }
    }

    /// Stores `values` from the start.
    #[inline]
    pub fn write(&self, values: impl IntoIterator<Item = T>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.set(index, value))
    }
}

/// An array that is read and then replaced.
/// C: `T *`
pub struct InOutArray<T> {
    pub input: Array<T>,
    pub output: OutArray<T>,
}

impl<A, C, T: FromC<A, C> + ToC<A, C>> FromC<A, *mut C> for InOutArray<T> {
    unsafe fn from_c(raw: *mut C, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe {
            Ok(Self {
                input: FromC::<A, _>::from_c(raw.cast_const(), name)?,
                output: FromC::<A, _>::from_c(raw, name)?,
            })
        }
    }
}

/// An argument that only some ranks must get right, such as the root's. Its error counts only if it is used.
/// It is still decoded at once, so a kind that reads memory must be one that every rank passes.
/// C: `T`
pub struct Deferred<T>(pub Result<T>);

impl<A, C, T: FromC<A, C>> FromC<A, C> for Deferred<T> {
    #[inline(always)]
    unsafe fn from_c(raw: C, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        Ok(Self(unsafe { T::from_c(raw, name) }))
    }
}

/// An address that is only stored or compared.
/// C: `void *`
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address(pub usize);
/// C: `const void *`
pub type ConstAddress = Address;

impl<A> FromC<A, *mut c_void> for Address {
    #[inline]
    unsafe fn from_c(raw: *mut c_void, _: Name) -> Result<Self> {
        Ok(Self(raw as usize))
    }
}

impl<A> FromC<A, *const c_void> for Address {
    #[inline]
    unsafe fn from_c(raw: *const c_void, _: Name) -> Result<Self> {
        Ok(Self(raw as usize))
    }
}

/// A place for an address, which MPI declares as `void *` and not `void **`.
/// C: `void *`
pub struct OutAddress(*mut usize);

impl<A> FromC<A, *mut c_void> for OutAddress {
    unsafe fn from_c(raw: *mut c_void, name: Name) -> Result<Self> {
        if raw.is_null() { Err(null_pointer(name)) } else { Ok(Self(raw.cast())) }
    }
}

impl OutAddress {
    pub fn set(&self, address: usize) {
        // SAFETY: the program passed the address of a pointer.
        unsafe { self.0.write_unaligned(address) }
    }
}
