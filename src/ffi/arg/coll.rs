//! The kinds of parameter of collectives. Which buffers count depends on a process's role, so they are checked only
//! when they are asked for.

use std::ffi::{c_int, c_void};
use std::mem::{MaybeUninit, transmute};
use std::ptr::NonNull;

use ferrule_datatype::Predefined;
use ferrule_engine::coll::op::UserFunction;
use ferrule_engine::coll::{Blocks, Lifetime};
use ferrule_engine::{Buffer, Result, Run, types};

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

    #[inline(always)]
    pub fn is_same_as(self, other: Self) -> bool {
        self.address == other.address
    }

    #[inline(always)]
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

    /// The buffer `offset` bytes on, if it plainly is one run of a predefined type.
    #[inline(always)]
    pub fn run(self, offset: isize, count: usize, datatype: Type) -> Option<Run> {
        let address = self.address.filter(|address| !address.is_null())?;
        // SAFETY: the program passed a buffer of these items.
        unsafe { types::run(address.wrapping_offset(offset), count, datatype.0) }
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
    type Plain<'a>: PlainBlocks;

    fn choice(&self) -> Choice;
    fn blocks(self, processes: usize) -> Result<Blocks>;
    /// The blocks, if each plainly is one run of a predefined type.
    fn plain<'a>(&self, processes: usize, room: &'a mut Room) -> Option<Self::Plain<'a>>;
}

/// Room on the stack for a list of plain blocks.
pub struct Room([MaybeUninit<Run>; 32]);

impl Room {
    #[inline(always)]
    pub fn empty() -> Self {
        Self([MaybeUninit::uninit(); _])
    }

    #[inline(always)]
    fn fill(&mut self, len: usize, run: impl Fn(usize) -> Option<Run>) -> Option<&[Run]> {
        let runs = self.0.get_mut(..len)?;
        for (index, place) in runs.iter_mut().enumerate() {
            place.write(run(index)?);
        }
        // SAFETY: all have just been written.
        Some(unsafe { runs.assume_init_ref() })
    }
}

#[inline(always)]
fn len_of(run: Run) -> usize {
    Buffer::from(run).len()
}

#[inline(always)]
fn address_of(run: Run) -> usize {
    Buffer::from(run).first_address()
}

pub trait PlainBlocks: Copy {
    /// Where a block begins.
    fn address(self, index: usize) -> usize;
    /// For the description of a call to `launch_plain`, and only that.
    fn blocks(self, lifetime: Lifetime) -> Blocks;
}

impl PlainBlocks for &[Run] {
    #[inline(always)]
    fn address(self, index: usize) -> usize {
        address_of(self[index])
    }

    #[inline(always)]
    fn blocks(self, lifetime: Lifetime) -> Blocks {
        // SAFETY: an attempt ends before the call does.
        unsafe { Blocks::of_runs(self, lifetime) }
    }
}

/// The first of so many blocks that lie back to back.
#[derive(Clone, Copy)]
pub struct Repeated(Run, usize);

impl PlainBlocks for Repeated {
    #[inline(always)]
    fn address(self, index: usize) -> usize {
        address_of(self.0).wrapping_add(index * len_of(self.0))
    }

    #[inline(always)]
    fn blocks(self, _: Lifetime) -> Blocks {
        // SAFETY: the program passed a buffer with that many blocks.
        unsafe { Blocks::repeated(self.0, self.1) }
    }
}

/// One block for every process.
impl PlainBlocks for Run {
    #[inline(always)]
    fn address(self, _: usize) -> usize {
        address_of(self)
    }

    #[inline(always)]
    fn blocks(self, _: Lifetime) -> Blocks {
        Blocks::same(self.into())
    }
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
    pub fn run(&self) -> Option<Run> {
        self.choice.run(0, self.count.0.as_ref().ok()?.0, *self.datatype.0.as_ref().ok()?)
    }

    #[inline(always)]
    pub fn buffer(self) -> Result<Buffer> {
        self.choice.buffer(self.count.0?.0, self.datatype.0?)
    }
}

impl BlockList for RecvItems {
    type Plain<'a> = Repeated;

    #[inline(always)]
    fn plain(&self, processes: usize, _: &mut Room) -> Option<Repeated> {
        let first = self.run()?;
        (len_of(first).checked_mul(processes)? <= isize::MAX as usize).then_some(Repeated(first, processes))
    }

    #[inline(always)]
    fn choice(&self) -> Choice {
        self.choice
    }

    fn blocks(self, processes: usize) -> Result<Blocks> {
        let (choice, Count(count), datatype) = (self.choice, self.count.0?, self.datatype.0?);
        // SAFETY: the program passed a buffer with a block for each process.
        unsafe { Blocks::even(choice.address_of(count, datatype)?, count, datatype, processes, choice.name) }
    }
}

/// A buffer with the counts, displacements and type of a call whose name ends in `v`.
pub struct Varying(pub Choice, pub Array<Count>, pub Array<i64>, pub Deferred<Type>);

impl BlockList for Varying {
    type Plain<'a> = &'a [Run];

    #[inline(always)]
    fn plain<'a>(&self, processes: usize, room: &'a mut Room) -> Option<&'a [Run]> {
        let (Self(choice, counts, displacements, _), datatype) = (self, *self.3.0.as_ref().ok()?);
        let size = len_of(choice.run(0, 1, datatype)?) as isize;
        room.fill(
            processes,
            #[inline(always)]
            |index| choice.run((displacements.get(index)? as isize).checked_mul(size)?, counts.get(index)?.0, datatype),
        )
    }

    #[inline(always)]
    fn choice(&self) -> Choice {
        self.0
    }

    fn blocks(self, processes: usize) -> Result<Blocks> {
        let Self(choice, counts, displacements, Deferred(datatype)) = self;
        let (entries, datatype) = (counts.iter(processes)?, datatype?);
        let address = choice.address(|| all_counts(&counts, processes, |count| is_empty(count, datatype)))?;
        let blocks = entries.zip(displacements.iter(processes)?).map(|(count, at)| Ok((count?.0, at?)));
        // SAFETY: the program passed a buffer with these blocks.
        unsafe { Blocks::varying(address, blocks, datatype, choice.name) }
    }
}

#[cold]
fn all_counts(counts: &Array<Count>, len: usize, holds: impl Fn(usize) -> bool) -> bool {
    counts.read(len).is_ok_and(|counts| counts.into_iter().all(|Count(count)| holds(count)))
}

/// A buffer with the counts, displacements and types of a call whose name ends in `w`.
pub struct Mixed(pub Choice, pub Array<Count>, pub Array<i64>, pub Array<Deferred<Type>>);

impl BlockList for Mixed {
    type Plain<'a> = &'a [Run];

    #[inline(always)]
    fn plain<'a>(&self, processes: usize, room: &'a mut Room) -> Option<&'a [Run]> {
        let Self(choice, counts, offsets, datatypes) = self;
        room.fill(
            processes,
            #[inline(always)]
            |index| choice.run(offsets.get(index)? as isize, counts.get(index)?.0, datatypes.get(index)?.0.ok()?),
        )
    }

    #[inline(always)]
    fn choice(&self) -> Choice {
        self.0
    }

    fn blocks(self, processes: usize) -> Result<Blocks> {
        let Self(choice, counts, offsets, datatypes) = self;
        let entries = counts.iter(processes)?.zip(datatypes.iter(processes)?).zip(offsets.iter(processes)?);
        let address = choice.address(|| all_counts(&counts, processes, |count| count == 0))?;
        let blocks = entries.map(|((count, datatype), offset)| Ok((count?.0, offset?, datatype?.0)));
        // SAFETY: the program passed a buffer with these blocks.
        unsafe { Blocks::mixed(address, blocks, choice.name) }
    }
}

/// A short vector of a double or a long with an `int`, packed on the stack. Those pairs have padding, so they are not plain.
pub struct PackedPairs([MaybeUninit<[u8; Self::SIZE]>; 128]);

impl PackedPairs {
    const SIZE: usize = 12;
    const EXTENT: usize = 16;

    #[inline(always)]
    pub fn empty() -> Self {
        Self([MaybeUninit::uninit(); _])
    }

    /// `None` unless the buffer is such a vector.
    #[inline(always)]
    pub fn pack(&mut self, from: Choice, count: usize, datatype: Type) -> Option<Run> {
        Predefined::from_code(datatype.0).filter(|it| matches!(it, Predefined::DoubleInt | Predefined::LongInt))?;
        let (pairs, from) = (self.0.get_mut(..count)?, from.address.filter(|address| !address.is_null())?);
        for (index, pair) in pairs.iter_mut().enumerate() {
            // SAFETY: the program passed a buffer of these items.
            pair.write(unsafe { from.add(index * Self::EXTENT).cast::<[u8; Self::SIZE]>().read() });
        }
        // SAFETY: the run is for a blocking call, which ends before the vector does.
        Some(unsafe { Run::new(NonNull::from(pairs).cast(), count * Self::SIZE) })
    }

    /// The count must be that which was packed, and the buffer neither null nor in place.
    #[inline(always)]
    pub fn unpack(&self, to: Choice, count: usize) {
        let to = to.address.expect("it is not in place").cast_mut();
        for (index, pair) in self.0[..count].iter().enumerate() {
            // SAFETY: the program passed a buffer of these items.
            unsafe { to.add(index * Self::EXTENT).cast::<MaybeUninit<[u8; Self::SIZE]>>().write(*pair) };
        }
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
