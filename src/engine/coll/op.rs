//! The program's own reduction operations.

use std::sync::Arc;

use ferrule_datatype::Operation;
use ferrule_sys::directory::{Directory, SharedTable};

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
}

static DIRECTORY: Directory<UserOp> = Directory::new();

pub(super) struct Ops(SharedTable<UserOp>);

impl Default for Ops {
    fn default() -> Self {
        Self(SharedTable::new(&DIRECTORY, Kind::Op as u8, &[]))
    }
}

pub fn create(function: UserFunction, commutes: bool) -> OpHandle {
    let op = UserOp { function: Arc::new(function), commutes };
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

pub(super) fn function(handle: OpHandle) -> Result<Arc<UserFunction>> {
    look_up(handle, |op| Arc::clone(&op.function))
}

fn look_up<T>(handle: OpHandle, read: impl FnOnce(&UserOp) -> T) -> Result<T> {
    // SAFETY: the program must not free a handle while it passes it.
    unsafe { DIRECTORY.get(handle.0) }.map(read).ok_or_else(|| handle.invalid())
}
