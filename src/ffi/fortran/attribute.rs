//! Attributes, whose values in Fortran are integers: `INTEGER` in the calls of MPI-1, and address-sized in the others.

use std::ffi::c_int;
use std::mem::transmute;
use std::sync::Arc;

use ferrule_engine::handle::{Handle, KeyvalHandle, Kind};
use ferrule_engine::object::attribute::{self, PredefinedKey, Value};
use ferrule_engine::{Result, with};

use super::{Fortran, Ref, by_reference, finish, number, store, value};
use crate::api::environment::attribute::predefined;
use crate::arg::{FromC, Keyval, callback_result};

/// The type of a value and of a key's extra state.
pub trait Word: Copy + Default + Send + Sync + 'static {
    fn stored(self) -> Value;
    /// Keeps the low bits, as the standard says.
    fn truncated(value: isize) -> Self;
}

impl Word for c_int {
    fn stored(self) -> Value {
        Value::Integer(Arc::new(self))
    }

    fn truncated(value: isize) -> Self {
        value as c_int
    }
}

impl Word for isize {
    fn stored(self) -> Value {
        Value::AddressSized(Arc::new(self))
    }

    fn truncated(value: isize) -> Self {
        value
    }
}

unsafe fn object<A: Fortran, H: Handle>(handle: Ref) -> Result<H> {
    // SAFETY: the module's contract.
    let (number, integer) = unsafe { (number::<A>(H::KIND, handle), value::<u32>(handle)) };
    let name = if H::KIND == Kind::Type { "datatype".into() } else { format!("{:?}", H::KIND).to_lowercase() };
    if H::KIND.covers(number) { Ok(H::from_number(number)) } else { Err(H::KIND.refuse(&name, integer.into())) }
}

/// The number of the object that takes a call's errors, or 0.
pub unsafe fn error_owner<A: Fortran, H: Handle>(handle: Ref) -> u32 {
    // SAFETY: the module's contract.
    if H::KIND == Kind::Type { 0 } else { unsafe { object::<A, H>(handle) }.unwrap_or(H::NULL).number() }
}

unsafe fn key<A: Fortran>(keyval: Ref) -> Result<Keyval> {
    // SAFETY: the module's contract.
    unsafe {
        let raw: c_int = value(keyval);
        <PredefinedKey as FromC<A, _>>::from_c(raw.wrapping_sub(A::PREDEFINED_KEY_OFFSET), "keyval")
            .map_or_else(|_| FromC::<A, _>::from_c(raw, "keyval"), |key| Ok(Keyval::Predefined(key)))
    }
}

pub unsafe fn set_attr<A: Fortran, H: Handle, W: Word>(handle: Ref, keyval: Ref, attribute_val: Ref) -> Result<()> {
    // SAFETY: the module's contract.
    unsafe { attribute::set(object::<A, H>(handle)?, key::<A>(keyval)?.created()?, value::<W>(attribute_val).stored()) }
}

pub unsafe fn get_attr<A: Fortran, H: Handle, W: Word>(handle: Ref, keyval: Ref, to: Ref, flag: Ref) -> Result<()> {
    // SAFETY: the module's contract, and `predefined` gives the address that C would be given.
    unsafe {
        let handle = object::<A, H>(handle)?;
        let found = match key::<A>(keyval)? {
            Keyval::Created(key) => with(|engine| Result::Ok(engine.attribute(handle, key)?.map(Value::in_fortran)))?,
            Keyval::Predefined(key) => predefined::<A>(handle, key)?.map(|address| match key {
                PredefinedKey::WinBase => address as isize,
                PredefinedKey::WinSize => value(address as Ref),
                _ => value::<c_int>(address as Ref) as isize,
            }),
        };
        store(flag, c_int::from(found.inspect(|found| store(to, W::truncated(*found))).is_some()));
    }
    Ok(())
}

type CopyFunction = unsafe extern "C-unwind" fn(Ref, Ref, Ref, Ref, Ref, Ref, Ref);
type DeleteFunction = unsafe extern "C-unwind" fn(Ref, Ref, Ref, Ref, Ref);

pub unsafe fn create_keyval<A: Fortran, H: Handle, W: Word>(copy: Ref, delete: Ref, to: Ref, state: Ref) -> Result<()> {
    // SAFETY: the module's contract.
    let (copy, delete, state) =
        unsafe { (transmute::<Ref, CopyFunction>(copy), transmute::<Ref, DeleteFunction>(delete), value::<W>(state)) };
    let copy = Box::new(move |object, key: KeyvalHandle, old: Value| {
        let (mut new, mut flag, mut ierror) = (W::default(), 0, 0);
        let word = W::truncated(old.in_fortran());
        // SAFETY: the arguments are what MPI promises the callback.
        unsafe { by_reference!(copy; A::to_int(object), key.0, state, word; new, flag, ierror) };
        callback_result::<A>(ierror, "attribute's copy callback").map(|()| (flag != 0).then(|| new.stored()))
    });
    let delete = Box::new(move |object, key: KeyvalHandle, old: Value| {
        let mut ierror = 0;
        // SAFETY: as above.
        unsafe { by_reference!(delete; A::to_int(object), key.0, W::truncated(old.in_fortran()), state; ierror) };
        callback_result::<A>(ierror, "attribute's delete callback")
    });
    let key = with(|engine| engine.add_keyval(attribute::Keyval { kind: H::KIND, copy, delete }));
    // SAFETY: the module's contract.
    unsafe { store(to, key.0) };
    Ok(())
}

/// `MPI_COMM_DUP_FN` and its kin.
pub unsafe fn dup_fn<W: Word>(_object: Ref, _keyval: Ref, _state: Ref, old: Ref, new: Ref, flag: Ref, ierror: Ref) {
    // SAFETY: the module's contract.
    unsafe {
        store(new, value::<W>(old));
        store::<c_int>(flag, 1);
        finish(ierror, 0);
    }
}

pub unsafe fn null_copy_fn(_object: Ref, _keyval: Ref, _state: Ref, _old: Ref, _new: Ref, flag: Ref, ierror: Ref) {
    // SAFETY: the module's contract.
    unsafe {
        store::<c_int>(flag, 0);
        finish(ierror, 0);
    }
}

pub unsafe fn null_delete_fn(_object: Ref, _keyval: Ref, _value: Ref, _state: Ref, ierror: Ref) {
    // SAFETY: the module's contract.
    unsafe { finish(ierror, 0) }
}
