//! The kinds of parameter of collectives. Which buffers count depends on a process's role, so they are checked only
//! when they are asked for.

use std::ffi::{c_int, c_void};
use std::mem::transmute;

use ferrule_engine::coll::Blocks;
use ferrule_engine::coll::op::UserFunction;
use ferrule_engine::{Buffer, Result, types};

use super::{
    Array, CBuffer, CInteger, Count, Deferred, FromC, Name, Type, buffer_names, is_empty, not_in_place, null_pointer,
};
use crate::Abi;

/// The address of a buffer, or `MPI_IN_PLACE`.
/// C: `void *`
#[derive(Clone, Copy)]
pub struct Choice {
    address: Option<*const u8>,
    pub name: Name,
}
/// C: `const void *`
pub type ConstChoice = Choice;

impl<A: Abi, P: CBuffer> FromC<A, P> for Choice {
    #[inline(always)]
    unsafe fn from_c(raw: P, name: Name) -> Result<Self> {
        Ok(Self { address: Some(raw.address()).filter(|&address| address as isize != A::MPI_IN_PLACE), name })
    }
}

impl Choice {
    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.address.is_none()
    }

    pub fn is_null(self) -> bool {
        self.address.is_some_and(<*const u8>::is_null)
    }

    /// The address, where `MPI_IN_PLACE` has no meaning and may only be that of an empty buffer.
    #[inline(always)]
    pub fn address(self, is_empty: impl FnOnce() -> bool) -> Result<*const u8> {
        self.address.or_else(|| is_empty().then(std::ptr::dangling)).ok_or_else(|| not_in_place(self.name))
    }

    #[inline(always)]
    pub fn address_of(self, count: usize, datatype: Type) -> Result<*const u8> {
        self.address(|| is_empty(count, datatype))
    }

    /// The count and type must be those that MPI gives the argument, here and below.
    #[inline(always)]
    pub fn buffer(self, count: usize, datatype: Type) -> Result<Buffer> {
        // SAFETY: the program passed a buffer of these items.
        unsafe { types::buffer(self.address_of(count, datatype)?, count, datatype, self.name) }
    }
}

/// A buffer argument that describes a block for each of some processes.
pub trait BlockList {
    fn choice(&self) -> Choice;
    fn blocks(self, processes: usize) -> Result<Blocks>;
}

/// A buffer with a count and a datatype, which are those of one block if it has several.
/// C: `void *{}buf, int|MPI_Count {}count, MPI_Datatype {}type`
pub struct RecvItems {
    choice: Choice,
    count: Deferred<Count>,
    datatype: Deferred<Type>,
}
/// C: `const void *{}buf, int|MPI_Count {}count, MPI_Datatype {}type`
pub type SendItems = RecvItems;

impl<A: Abi, P: CBuffer, C: CInteger> FromC<A, (P, C, A::Handle)> for RecvItems {
    #[inline(always)]
    unsafe fn from_c((pointer, count, datatype): (P, C, A::Handle), name: Name) -> Result<Self> {
        let [buffer_name, count_name, type_name] = buffer_names(name);
        // SAFETY: passed on from the caller.
        unsafe {
            Ok(Self {
                choice: FromC::<A, P>::from_c(pointer, buffer_name)?,
                count: FromC::<A, C>::from_c(count, count_name)?,
                datatype: FromC::<A, A::Handle>::from_c(datatype, type_name)?,
            })
        }
    }
}

impl RecvItems {
    #[inline(always)]
    pub fn buffer(self) -> Result<Buffer> {
        self.choice.buffer(self.count.0?.0, self.datatype.0?)
    }
}

impl BlockList for RecvItems {
    #[inline(always)]
    fn choice(&self) -> Choice {
        self.choice
    }

    #[inline(always)]
    fn blocks(self, processes: usize) -> Result<Blocks> {
        let (choice, Count(count), datatype) = (self.choice, self.count.0?, self.datatype.0?);
        // SAFETY: the program passed a buffer with a block for each process.
        unsafe { Blocks::even(choice.address_of(count, datatype)?, count, datatype, processes, choice.name) }
    }
}

/// The counts of an array, which must have this length.
pub fn read_counts(counts: &Array<Count>, len: usize) -> Result<Vec<usize>> {
    Ok(counts.read(len)?.into_iter().map(|Count(count)| count).collect())
}

/// A buffer with the counts, displacements and type of a call whose name ends in `v`.
pub struct Varying(pub Choice, pub Array<Count>, pub Array<i64>, pub Deferred<Type>);

impl BlockList for Varying {
    fn choice(&self) -> Choice {
        self.0
    }

    fn blocks(self, processes: usize) -> Result<Blocks> {
        let Self(choice, counts, displacements, Deferred(datatype)) = self;
        let (counts, datatype) = (read_counts(&counts, processes)?, datatype?);
        let address = choice.address(|| counts.iter().all(|&count| is_empty(count, datatype)))?;
        // SAFETY: the program passed a buffer with these blocks.
        unsafe { Blocks::varying(address, &counts, &displacements.read(processes)?, datatype, choice.name) }
    }
}

/// A buffer with the counts, displacements and types of a call whose name ends in `w`.
pub struct Mixed(pub Choice, pub Array<Count>, pub Array<i64>, pub Array<Deferred<Type>>);

impl BlockList for Mixed {
    fn choice(&self) -> Choice {
        self.0
    }

    fn blocks(self, processes: usize) -> Result<Blocks> {
        let Self(choice, counts, offsets, datatypes) = self;
        let counts = read_counts(&counts, processes)?;
        let address = choice.address(|| counts.iter().all(|&count| count == 0))?;
        let datatypes = datatypes.read(processes)?.into_iter().map(|Deferred(datatype)| datatype).collect();
        // SAFETY: the program passed a buffer with these blocks.
        unsafe { Blocks::mixed(address, &counts, &offsets.read(processes)?, datatypes, choice.name) }
    }
}

/// A reduction's function whose count is an `int`.
/// C: `MPI_User_function *`
pub type OpFunction = Reducing<c_int>;
/// C: `MPI_User_function_c *`
pub type LargeOpFunction = Reducing<i64>;

/// A reduction's function whose count has the C type `C`.
pub struct Reducing<C>(pub UserFunction, std::marker::PhantomData<C>);

type CFunction<C, H> = unsafe extern "C-unwind" fn(*const u8, *mut u8, *mut C, *mut H);

impl<A: Abi, C: CInteger + 'static> FromC<A, *mut c_void> for Reducing<C> {
    unsafe fn from_c(raw: *mut c_void, name: Name) -> Result<Self> {
        // SAFETY: the program passed a function of this type, or null.
        let function: Option<CFunction<C, A::Handle>> = unsafe { transmute(raw) };
        let function = function.ok_or_else(|| null_pointer(name))?;
        let call = move |left, right, count: usize, datatype: Type| {
            let mut count = C::try_from(count as i64).ok().expect("the engine keeps to the largest count");
            // SAFETY: the arguments are what MPI promises the function.
            unsafe { function(left, right, &mut count, &mut A::encode(datatype.0)) }
        };
        let max_count = usize::MAX >> (usize::BITS as usize - 8 * size_of::<C>() + 1);
        Ok(Self(UserFunction { call: Box::new(call), max_count }, std::marker::PhantomData))
    }
}
