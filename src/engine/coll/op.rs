//! The program's own reduction operations.

use std::sync::{Arc, OnceLock};

use ferrule_datatype::{Operation, Predefined};
use ferrule_sys::directory::{Directory, SharedTable};

use super::Reducer;
use crate::handle::{Handle, Kind, OpHandle, TypeHandle};
use crate::{Result, with};

/// Sets each of a number of items at the second address to `first op second`.
pub type Call = dyn Fn(*const u8, *mut u8, usize, TypeHandle) + Send + Sync;

pub struct UserFunction {
    pub call: Box<Call>,
    /// The largest count that the function's prototype can take.
    pub max_count: usize,
}

struct UserOp {
    function: Arc<UserFunction>,
    /// Only reported: operands are always combined in rank order.
    commutes: bool,
    /// The function bound to the first predefined type that it was used with, which is mostly the only one.
    bound: OnceLock<(TypeHandle, Arc<Reducer>)>,
}

static DIRECTORY: Directory<UserOp> = Directory::new();

pub(super) struct Ops(SharedTable<UserOp>);

impl Default for Ops {
    fn default() -> Self {
        Self(SharedTable::new(&DIRECTORY, Kind::Op as u8, &[]))
    }
}

pub fn create(function: UserFunction, commutes: bool) -> OpHandle {
    let op = UserOp { function: Arc::new(function), commutes, bound: OnceLock::new() };
    OpHandle(with(|engine| engine.coll.ops.0.insert(op)))
}

/// Reductions that are under way keep the function.
pub fn free(handle: OpHandle) -> Result<()> {
    if let Some(operation) = Operation::from_code(handle.0) {
        return Err(error!(Op, "op is {}, which is predefined and cannot be freed", operation.name()));
    }
    with(|engine| engine.coll.ops.0.remove(handle.0)).map(drop).ok_or_else(|| handle.invalid())
}

pub fn commutes(handle: OpHandle) -> Result<bool> {
    match Operation::from_code(handle.0) {
        Some(operation) => Ok(!matches!(operation, Operation::Replace | Operation::NoOp)),
        None => look_up(handle, |op| op.commutes),
    }
}

#[inline]
pub(super) fn bind(handle: OpHandle, datatype: TypeHandle) -> Result<Arc<Reducer>> {
    look_up(handle, |op| match op.bound.get() {
        Some((first, reducer)) if *first == datatype => Ok(Arc::clone(reducer)),
        _ => Reducer::of_function(&op.function, datatype).inspect(|reducer| {
            if Predefined::from_code(datatype.0).is_some() {
                op.bound.get_or_init(|| (datatype, Arc::clone(reducer)));
            }
        }),
    })?
}

#[inline]
fn look_up<T>(handle: OpHandle, read: impl FnOnce(&UserOp) -> T) -> Result<T> {
    // SAFETY: the program must not free a handle while it passes it.
    unsafe { DIRECTORY.get(handle.0) }.map(read).ok_or_else(|| handle.invalid())
}
