//! The program's error handlers, attribute callbacks and keys, and generalized requests, wrapped for the engine.
//! Callbacks may unwind, since C++ programs throw from them.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::mem::transmute;
use std::sync::Arc;

use ferrule_engine::handle::{Handle, KeyvalHandle, Kind};
use ferrule_engine::object::attribute::{self, PredefinedKey, Value};
use ferrule_engine::object::errhandler::HandlerFunction;
use ferrule_engine::request::{Generalized, Status};
use ferrule_engine::{Result, error};

use super::{CallbackHandle, FromC, Name, ToC, callback_result, code_to_c, null_pointer, read_status, write_status};
use crate::Abi;

type Pointer = *mut c_void;

/// C: `MPI_{H}_errhandler_function *`
pub struct ErrorFunction<H>(pub HandlerFunction, PhantomData<H>);

impl<A: Abi, H: CallbackHandle> FromC<A, Pointer> for ErrorFunction<H> {
    unsafe fn from_c(raw: Pointer, name: Name) -> Result<Self> {
        // SAFETY: the program passed a function of this type, or null.
        let function: Option<unsafe extern "C-unwind" fn(Pointer, *mut c_int, ...)> = unsafe { transmute(raw) };
        let function = function.ok_or_else(|| null_pointer(name))?;
        let call = move |object, code| {
            let (mut handle, mut code) = (H::encode::<A>(object), code_to_c::<A>(code));
            // SAFETY: the arguments are what MPI promises a handler.
            unsafe { function((&raw mut handle).cast(), &mut code) };
            super::code_from_c::<A>(code)
        };
        Ok(Self(Box::new(call), PhantomData))
    }
}

/// C: `MPI_{H}_copy_attr_function *copy_fn, MPI_{H}_delete_attr_function *delete_fn, int *keyval, void *extra_state`
pub struct NewKeyval<H> {
    pub keyval: attribute::Keyval,
    pub out: super::Out<Keyval>,
    kind: PhantomData<H>,
}

/// C: `MPI_Copy_function *copy_fn, MPI_Delete_function *delete_fn, int *keyval, void *extra_state`
pub type DeprecatedKeyval = NewKeyval<super::Comm>;

type CopyFunction<C> = unsafe extern "C-unwind" fn(C, c_int, usize, usize, *mut usize, *mut c_int) -> c_int;
type DeleteFunction<C> = unsafe extern "C-unwind" fn(C, c_int, usize, usize) -> c_int;

impl<A: Abi, H: CallbackHandle> FromC<A, (Pointer, Pointer, *mut c_int, Pointer)> for NewKeyval<H> {
    unsafe fn from_c((copy, delete, out, state): (Pointer, Pointer, *mut c_int, Pointer), _: Name) -> Result<Self> {
        let (copy, delete, state) = (copy as usize, delete as usize, state as usize);
        let copy = Box::new(move |object, key: KeyvalHandle, value: Value| {
            if copy == 0 || Some(copy) == A::DUP_FN {
                return Ok((copy != 0).then_some(value));
            }
            let (mut copied, mut flag) = (0, 0);
            // SAFETY: the program passed a function of this type, and gets the arguments that MPI promises.
            let code = unsafe {
                let function = transmute::<usize, CopyFunction<H::C<A>>>(copy);
                function(H::encode::<A>(object), key.0 as c_int, state, value.in_c(), &mut copied, &mut flag)
            };
            let copied = if copied == value.in_c() { value } else { Value::Pointer(copied) };
            callback_result::<A>(code, "attribute's copy callback").map(|()| (flag != 0).then_some(copied))
        });
        let delete = Box::new(move |object, key: KeyvalHandle, value: Value| {
            if delete == 0 {
                return Ok(());
            }
            // SAFETY: as above.
            let code = unsafe {
                transmute::<usize, DeleteFunction<H::C<A>>>(delete)(
                    H::encode::<A>(object),
                    key.0 as c_int,
                    value.in_c(),
                    state,
                )
            };
            callback_result::<A>(code, "attribute's delete callback")
        });
        // SAFETY: passed on from the caller.
        let out = unsafe { FromC::<A, _>::from_c(out, "keyval") }?;
        Ok(Self { keyval: attribute::Keyval { kind: H::KIND, copy, delete }, out, kind: PhantomData })
    }
}

/// An attribute key. The null handle is `MPI_KEYVAL_INVALID`.
/// C: `int`
#[derive(Clone, Copy)]
pub enum Keyval {
    Created(KeyvalHandle),
    Predefined(PredefinedKey),
}

enumeration!(PredefinedKey, Keyval, {
    TagUb = MPI_TAG_UB,
    Host = MPI_HOST,
    Io = MPI_IO,
    WtimeIsGlobal = MPI_WTIME_IS_GLOBAL,
    UniverseSize = MPI_UNIVERSE_SIZE,
    LastUsedCode = MPI_LASTUSEDCODE,
    Appnum = MPI_APPNUM,
    FaultTolerant = MPIX_FT,
    WinBase = MPI_WIN_BASE,
    WinSize = MPI_WIN_SIZE,
    WinDispUnit = MPI_WIN_DISP_UNIT,
    WinCreateFlavor = MPI_WIN_CREATE_FLAVOR,
    WinModel = MPI_WIN_MODEL,
});

impl Keyval {
    /// For calls that would change the attribute or the key.
    pub fn created(self) -> Result<KeyvalHandle> {
        match self {
            Keyval::Created(key) => Ok(key),
            Keyval::Predefined(_) => Err(error!(Keyval, "keyval is predefined, and cannot be changed")),
        }
    }
}

impl<A: Abi> FromC<A, c_int> for Keyval {
    #[inline(always)]
    unsafe fn from_c(raw: c_int, name: Name) -> Result<Self> {
        if raw == A::MPI_KEYVAL_INVALID {
            return Err(KeyvalHandle::NULL.invalid());
        }
        if Kind::Keyval.covers(raw as u32) && raw != 0 {
            return Ok(Self::Created(KeyvalHandle(raw as u32)));
        }
        // SAFETY: an integer holds no pointer.
        let predefined = unsafe { FromC::<A, _>::from_c(raw, name) };
        predefined.map(Self::Predefined).map_err(|_| error!(Keyval, "{name} is {raw}, which is not an attribute key"))
    }
}

impl<A: Abi> ToC<A, c_int> for Keyval {
    fn to_c(self, name: Name) -> Result<c_int> {
        match self {
            Keyval::Created(KeyvalHandle::NULL) => Ok(A::MPI_KEYVAL_INVALID),
            Keyval::Created(key) => Ok(key.0 as c_int),
            Keyval::Predefined(key) => ToC::<A, _>::to_c(key, name),
        }
    }
}

/// C: `MPI_Grequest_query_function *query_fn, MPI_Grequest_free_function *free_fn, MPI_Grequest_cancel_function *cancel_fn, void *extra_state`
pub struct RequestFunctions(pub Arc<dyn Generalized>);

struct CGeneralized<A: Abi> {
    query: Option<unsafe extern "C-unwind" fn(usize, *mut A::Status) -> c_int>,
    free: Option<unsafe extern "C-unwind" fn(usize) -> c_int>,
    cancel: Option<unsafe extern "C-unwind" fn(usize, c_int) -> c_int>,
    state: usize,
}

impl<A: Abi> FromC<A, (Pointer, Pointer, Pointer, Pointer)> for RequestFunctions {
    #[expect(clippy::missing_transmute_annotations, reason = "the fields give the types")]
    unsafe fn from_c((query, free, cancel, state): (Pointer, Pointer, Pointer, Pointer), _: Name) -> Result<Self> {
        // SAFETY: the program passed functions of these types, or null.
        Ok(Self(Arc::new(unsafe {
            CGeneralized::<A> {
                query: transmute(query),
                free: transmute(free),
                cancel: transmute(cancel),
                state: state as usize,
            }
        })))
    }
}

impl<A: Abi> Generalized for CGeneralized<A> {
    fn query(&self) -> (Status, Result<()>) {
        let mut status = A::Status::default();
        write_status::<A>(&mut status, Status::EMPTY);
        // SAFETY: the arguments are what MPI promises the callback.
        let code = self.query.map_or(A::MPI_SUCCESS, |query| unsafe { query(self.state, &mut status) });
        (read_status::<A>(status), callback_result::<A>(code, "request's query callback"))
    }

    fn free(&self) -> Result<()> {
        // SAFETY: as in `query`.
        let code = self.free.map_or(A::MPI_SUCCESS, |free| unsafe { free(self.state) });
        callback_result::<A>(code, "request's free callback")
    }

    fn cancel(&self, complete: bool) -> Result<()> {
        // SAFETY: as in `query`.
        let code = self.cancel.map_or(A::MPI_SUCCESS, |cancel| unsafe { cancel(self.state, complete.into()) });
        callback_result::<A>(code, "request's cancel callback")
    }
}
