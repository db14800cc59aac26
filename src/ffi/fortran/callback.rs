//! Error handlers, reductions, generalized requests and data representations whose callbacks are Fortran's.

use std::ffi::c_int;
use std::mem::transmute;

use ferrule_engine::coll::op::{self, UserFunction};
use ferrule_engine::handle::{Handle, Kind, TypeHandle};
use ferrule_engine::{Result, with};

use super::{Fortran, Ref, finish, store, value};
use crate::arg::code_to_c;

/// Calls a subroutine with references to copies of the first arguments, and to the variables after them.
macro_rules! by_reference {
    ($subroutine:expr; $($input:expr),*; $($output:ident),*) => {
        $subroutine($(std::ptr::from_mut(&mut { $input }).cast(),)* $((&raw mut $output).cast()),*)
    };
}
pub(super) use by_reference;

type Takes2 = unsafe extern "C-unwind" fn(Ref, Ref);
type Takes3 = unsafe extern "C-unwind" fn(Ref, Ref, Ref);
type Takes4 = unsafe extern "C-unwind" fn(Ref, Ref, Ref, Ref);
type Takes7 = unsafe extern "C-unwind" fn(Ref, Ref, Ref, Ref, Ref, Ref, Ref);

fn address_of<T>(variable: &mut T) -> Ref {
    std::ptr::from_mut(variable).cast()
}

pub unsafe fn create_errhandler<A: Fortran, H: Handle>(function: Ref, errhandler: Ref) -> Result<()> {
    // SAFETY: the module's contract.
    let function = unsafe { transmute::<Ref, Takes2>(function) };
    let call = move |object, code| {
        let mut code = code_to_c::<A>(code);
        // SAFETY: the arguments are what MPI promises a handler.
        unsafe { by_reference!(function; A::to_int(object); code) };
        crate::arg::code_from_c::<A>(code)
    };
    let handle = with(|engine| engine.add_errhandler(H::KIND, Box::new(call)));
    // SAFETY: the module's contract.
    unsafe { store(errhandler, A::to_int(handle.0)) };
    Ok(())
}

pub unsafe fn op_create<A: Fortran>(function: Ref, commute: Ref, to: Ref) -> Result<()> {
    // SAFETY: the module's contract.
    let (function, commutes) = unsafe { (transmute::<Ref, Takes4>(function), value::<c_int>(commute) != 0) };
    let call = move |left: *const u8, right: *mut u8, count: usize, datatype: TypeHandle| {
        let (mut count, mut datatype) = (count as c_int, A::to_int(datatype.0));
        // SAFETY: the arguments are what MPI promises the function.
        unsafe { function(left as Ref, right.cast(), address_of(&mut count), address_of(&mut datatype)) }
    };
    let handle = op::create(UserFunction { call: Box::new(call), max_count: c_int::MAX as usize }, commutes);
    // SAFETY: the module's contract.
    unsafe { store(to, A::to_int(handle.0)) };
    Ok(())
}

/// Three subroutines and the `extra_state` variable that they are passed and may change. This is the state of the C
/// callbacks that stand in for them.
struct Subroutines([Ref; 3], Ref);

/// The C arguments of `MPI_Grequest_start`.
pub fn request_callbacks(subroutines: [Ref; 3], state: Ref) -> [Ref; 4] {
    unsafe extern "C-unwind" fn query(Subroutines(all, state): &Subroutines, status: Ref) -> c_int {
        let mut ierror = 0;
        // SAFETY: the arguments are what MPI promises the callback.
        unsafe { transmute::<Ref, Takes3>(all[0])(*state, status, address_of(&mut ierror)) };
        ierror
    }

    /// The last callback of a request, which frees the state.
    unsafe extern "C-unwind" fn free(own: Box<Subroutines>) -> c_int {
        let mut ierror = 0;
        // SAFETY: as in `query`.
        unsafe { transmute::<Ref, Takes2>(own.0[1])(own.1, address_of(&mut ierror)) };
        ierror
    }

    unsafe extern "C-unwind" fn cancel(Subroutines(all, state): &Subroutines, mut complete: c_int) -> c_int {
        let mut ierror = 0;
        // SAFETY: as in `query`.
        unsafe { transmute::<Ref, Takes3>(all[2])(*state, address_of(&mut complete), address_of(&mut ierror)) };
        ierror
    }

    [query as Ref, free as Ref, cancel as Ref, Box::into_raw(Box::new(Subroutines(subroutines, state))).cast()]
}

fn type_integer<A: Fortran>(datatype: A::Handle) -> c_int {
    A::to_int(A::decode(Kind::Type, datatype).unwrap_or(Kind::Type.null()))
}

/// The C arguments of `MPI_Register_datarep`. `nulls` are the addresses of `MPI_CONVERSION_FN_NULL`. A representation
/// is never unregistered, so its state is never freed.
pub unsafe fn datarep_callbacks<A: Fortran>(subroutines: [Ref; 3], state: Ref, nulls: &[Ref]) -> [Ref; 4] {
    unsafe extern "C-unwind" fn convert<A: Fortran, const WHICH: usize>(
        userbuf: Ref,
        datatype: A::Handle,
        mut count: c_int,
        filebuf: Ref,
        mut position: i64,
        Subroutines(all, state): &Subroutines,
    ) -> c_int {
        let (mut datatype, mut ierror) = (type_integer::<A>(datatype), 0);
        let [datatype, count, position] =
            [address_of(&mut datatype), address_of(&mut count), address_of(&mut position)];
        // SAFETY: the arguments are what MPI promises the callback.
        unsafe {
            let subroutine = transmute::<Ref, Takes7>(all[WHICH]);
            subroutine(userbuf, datatype, count, filebuf, position, *state, address_of(&mut ierror));
        }
        ierror
    }

    unsafe extern "C-unwind" fn extent<A: Fortran>(datatype: A::Handle, extent: Ref, own: &Subroutines) -> c_int {
        let (mut datatype, mut ierror) = (type_integer::<A>(datatype), 0);
        // SAFETY: as in `convert`.
        unsafe {
            transmute::<Ref, Takes4>(own.0[2])(address_of(&mut datatype), extent, own.1, address_of(&mut ierror))
        };
        ierror
    }

    // The program's variable may be gone by the time that a file is read.
    // SAFETY: the module's contract.
    let state = Box::into_raw(Box::new(unsafe { value::<isize>(state) })).cast();
    let unless_null = |which: usize, c: Ref| if nulls.contains(&subroutines[which]) { std::ptr::null_mut() } else { c };
    let (read, write) = (unless_null(0, convert::<A, 0> as Ref), unless_null(1, convert::<A, 1> as Ref));
    [read, write, extent::<A> as Ref, Box::into_raw(Box::new(Subroutines(subroutines, state))).cast()]
}

/// `MPI_CONVERSION_FN_NULL`, which is recognised by its address and converts nothing.
pub unsafe fn conversion_fn_null(_: Ref, _: Ref, _: Ref, _: Ref, _: Ref, _: Ref, ierror: Ref) {
    // SAFETY: the module's contract.
    unsafe { finish(ierror, 0) }
}
