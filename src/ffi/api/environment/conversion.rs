//! Handles as integers, and statuses as Fortran's arrays, which in every ABI have the layout of C's.

use std::marker::PhantomData;

use ferrule_engine::Result;
use ferrule_engine::handle::Handle;

use crate::Abi;
use crate::arg::*;

/// For: Comm, Type, Group, Op, Info, Errhandler, Request, Message, Session, Win, File.
pub fn toint<H: Handle>(handle: Deferred<H>) -> AsInt<H> {
    // The engine's 0 is no handle, and each ABI has an integer for that. It need not be 0.
    AsInt(handle.0.map_or(0, H::number), PhantomData)
}

/// For: Comm, Type, Group, Op, Info, Errhandler, Request, Message, Session, Win, File.
pub fn fromint<H: Handle>(value: AsInt<H>) -> H {
    H::from_number(value.0)
}

/// For: Comm, Type, Group, Op, Info, Errhandler, Request, Message, Session, Win, File.
pub fn c2f<H: Handle>(handle: Deferred<H>) -> AsInt<H> {
    toint(handle)
}

/// For: Comm, Type, Group, Op, Info, Errhandler, Request, Message, Session, Win, File.
pub fn f2c<H: Handle>(value: AsInt<H>) -> H {
    fromint(value)
}

pub fn status_c2f<A: Abi>(c_status: RawStatus<A>, f_status: OutArray<Int>) -> Result<()> {
    // SAFETY: a status has no padding, and its size is a multiple of an int's.
    let words = unsafe { std::slice::from_raw_parts((&raw const c_status.0).cast::<Int>(), words_in::<A>()) };
    f_status.write(words.iter().copied())
}

pub fn status_f2c<A: Abi>(f_status: Array<Int>, c_status: EditStatus<A>) -> Result<()> {
    let words = f_status.read(words_in::<A>())?;
    // SAFETY: the words have a status's size, and any bits make a status.
    *c_status.0 = unsafe { words.as_ptr().cast::<A::Status>().read_unaligned() };
    Ok(())
}

fn words_in<A: Abi>() -> usize {
    size_of::<A::Status>() / size_of::<Int>()
}
