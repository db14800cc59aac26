//! An operation bound to a datatype. Reductions work on packed bytes; a user's function sees them in its own layout.

use std::sync::Arc;

use ferrule_datatype::{Datatype, Kernel, Operation, Predefined};
use once_cell::race::OnceBox;

use super::Held;
use super::op::{self, UserFunction};
use super::scratch::{LINE, Scratch, Span, pieces};
use crate::handle::{OpHandle, TypeHandle};
use crate::types::HeldType;
use crate::{Buffer, Error, Result, types};

/// How many packed bytes are laid out for a user's function at a time.
const LAID_OUT: usize = 64 << 10;

pub struct Reducer {
    /// The packed bytes that are combined as one, and so must not be parted.
    unit: usize,
    method: Method,
}

/// The codes of predefined operations, and of types, differ in their remainders by these.
const OPERATIONS: usize = 32;
const TYPES: usize = 256;
/// Each pair of them that has been used, with its two codes.
static KNOWN: [OnceBox<([u32; 2], Reducer)>; OPERATIONS * TYPES] = [const { OnceBox::new() }; _];

enum Method {
    Kernel(Kernel),
    User(User),
}

struct User {
    function: Arc<UserFunction>,
    handle: TypeHandle,
    held: HeldType,
    /// Whether packed items are already in its layout.
    is_dense: bool,
}

impl Reducer {
    #[inline(always)]
    pub fn new(op: OpHandle, handle: TypeHandle) -> Result<Held<Self>> {
        match Self::place_of(op, handle).get() {
            Some((codes, reducer)) if *codes == [op.0, handle.0] => Ok(Held::Borrowed(reducer)),
            _ => Self::looked_up(op, handle).map(Held::Shared),
        }
    }

    #[inline(always)]
    fn place_of(op: OpHandle, handle: TypeHandle) -> &'static OnceBox<([u32; 2], Reducer)> {
        &KNOWN[op.0 as usize % OPERATIONS * TYPES + handle.0 as usize % TYPES]
    }

    #[inline(never)]
    fn looked_up(op: OpHandle, handle: TypeHandle) -> Result<Arc<Self>> {
        let Some(operation) = Operation::from_code(op.0) else { return op::bind(op, handle) };
        let datatype = types::committed_datatype(handle)?;
        let kernel = datatype.kernel(operation).filter(|_| is_reduction(operation));
        let kernel = kernel.ok_or_else(|| unfit(operation, &datatype))?.packed();
        let bind = || Reducer { unit: kernel.stride(), method: Method::Kernel(kernel) };
        if Predefined::from_code(handle.0).is_some() {
            Self::place_of(op, handle).get_or_init(|| Box::new(([op.0, handle.0], bind())));
        }
        Ok(Arc::new(bind()))
    }

    #[inline(never)]
    pub(super) fn of_function(function: &Arc<UserFunction>, handle: TypeHandle) -> Result<Arc<Self>> {
        let (datatype, held) = (types::committed_datatype(handle)?, types::hold(handle)?);
        let user = User { function: Arc::clone(function), handle, held, is_dense: datatype.dense(2) == Some(0) };
        Ok(Arc::new(Self { unit: datatype.size().max(1), method: Method::User(user) }))
    }

    #[inline(always)]
    pub(super) fn unit(&self) -> usize {
        self.unit
    }

    #[inline(always)]
    pub(super) fn is_programs(&self) -> bool {
        matches!(self.method, Method::User(_))
    }

    /// The most whole units that fit in `len` bytes, but at least one, in bytes.
    #[inline]
    pub(super) fn whole_units(&self, len: usize) -> usize {
        (len - len % self.unit).max(self.unit)
    }

    #[inline(always)]
    fn count_in(&self, span: Span) -> usize {
        if self.unit.is_power_of_two() { span.len() >> self.unit.trailing_zeros() } else { span.len() / self.unit }
    }

    /// Sets `out` to `left op right`. It may be exactly one of them, and must not overlap them otherwise.
    #[inline(always)]
    pub(super) fn apply(&self, left: Span, right: Span, out: Span) {
        assert!(left.len() == out.len() && right.len() == out.len());
        match &self.method {
            Method::Kernel(kernel) => {
                // SAFETY: the three spans hold that many packed items.
                unsafe { kernel.apply(left.start(), right.start(), out.start(), self.count_in(out)) }
            }
            Method::User(user) => self.apply_user(user, left, right, out),
        }
    }

    #[inline(never)]
    fn apply_user(&self, user: &User, left: Span, right: Span, out: Span) {
        if user.is_dense && out.start() != left.start() {
            out.copy_from(right);
            return user.call(left.start(), out.start(), self.count_in(out));
        }
        if user.is_dense {
            return self.apply_over_left(user, right, out);
        }
        self.apply_to_copies(user, left, right, out);
    }

    /// The function overwrites its right operand, so that is copied aside.
    #[inline(never)]
    fn apply_over_left(&self, user: &User, right: Span, out: Span) {
        let step = self.whole_units(LAID_OUT);
        let aside = Scratch::new(step.min(out.len()));
        for piece in pieces(out.len(), step) {
            let (left, result) = (out.part(piece.clone()), aside.span().first(piece.len()));
            result.copy_from(right.part(piece));
            user.call(left.start(), result.start(), self.count_in(result));
            left.copy_from(result);
        }
    }

    #[inline(never)]
    fn apply_to_copies(&self, user: &User, left: Span, right: Span, out: Span) {
        // Sparse types spread out, so the piece is measured by the wider of its two forms.
        let items = (LAID_OUT / self.unit.max(user.held.datatype().extent().unsigned_abs())).max(1);
        for piece in pieces(out.len(), items * self.unit) {
            let [first, second] =
                [left, right].map(|operand| LaidOut::new(user.held.datatype(), operand.part(piece.clone())));
            user.call(first.base, second.base, piece.len() / self.unit);
            out.part(piece).pack(&second.buffer, 0);
        }
    }
}

#[inline(always)]
fn is_reduction(operation: Operation) -> bool {
    !matches!(operation, Operation::Replace | Operation::NoOp)
}

#[cold]
fn unfit(operation: Operation, datatype: &Datatype) -> Error {
    let name = operation.name();
    if is_reduction(operation) {
        error!(Op, "op is {name}, which is not defined for {datatype:?}")
    } else {
        error!(Op, "op is {name}, which is only for one-sided accumulation")
    }
}

impl User {
    #[inline(always)]
    fn call(&self, left: *const u8, right: *mut u8, count: usize) {
        if (1..=self.function.max_count).contains(&count) && Predefined::from_code(self.handle.0).is_some() {
            return (self.function.call)(left, right, count, self.handle);
        }
        self.call_in_pieces(left, right, count);
    }

    #[inline(never)]
    fn call_in_pieces(&self, left: *const u8, right: *mut u8, count: usize) {
        types::with_live_handle(self.handle, &self.held, |handle| {
            for items in pieces(count, self.function.max_count) {
                let offset = (items.start as isize).wrapping_mul(self.held.datatype().extent());
                (self.function.call)(left.wrapping_offset(offset), right.wrapping_offset(offset), items.len(), handle);
            }
        });
    }
}

/// A copy of packed items in their type's layout, with an aligned base.
struct LaidOut {
    base: *mut u8,
    buffer: Buffer,
    _memory: Scratch,
}

impl LaidOut {
    fn new(datatype: &Datatype, packed: Span) -> Self {
        let count = packed.len() / datatype.size();
        let (low, len) = datatype.footprint(count).expect("the program's own buffer holds these items");
        // A function that assigns whole structures also writes their padding, which may lie outside the data.
        let margin = datatype.extent().unsigned_abs().min(LAID_OUT);
        let memory = Scratch::new(len + 2 * margin + LINE);
        let base = memory.span().start().wrapping_add(margin).wrapping_offset(low.wrapping_neg());
        let base = base.wrapping_add(base.addr().wrapping_neg() % LINE);
        // SAFETY: the items' footprint lies within the memory, which lives as long as the buffer.
        let buffer = unsafe { Buffer::typed(base, count, datatype) };
        packed.unpack(&buffer, 0);
        Self { base, buffer, _memory: memory }
    }
}

/// Sets `count` items at `inout` to `input op inout`.
///
/// # Safety
/// As for [`Buffer::typed`], for both addresses.
#[inline(always)]
pub unsafe fn reduce_local(
    input: *const u8,
    inout: *mut u8,
    count: usize,
    handle: TypeHandle,
    op: OpHandle,
) -> Result<()> {
    let reducer = Reducer::new(op, handle)?;
    // SAFETY: passed on from the caller.
    unsafe {
        match &reducer.method {
            Method::Kernel(kernel)
                if input != inout
                    && !inout.is_null()
                    && let Some(run) = types::run(input, count, handle.0) =>
            {
                let len = run.as_slice().len();
                kernel.apply(input, inout, inout, if len == count * reducer.unit { count } else { len / reducer.unit });
                Ok(())
            }
            _ => reduce_any(&reducer, input, inout, count, handle),
        }
    }
}

/// # Safety
/// As for [`reduce_local`].
#[inline(never)]
unsafe fn reduce_any(
    reducer: &Reducer,
    input: *const u8,
    inout: *mut u8,
    count: usize,
    handle: TypeHandle,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    let (left, right) =
        unsafe { (types::buffer(input, count, handle, "inbuf")?, types::buffer(inout, count, handle, "inoutbuf")?) };
    require!(input != inout || left.is_empty(), Buffer, "inbuf and inoutbuf are the same memory");
    match (&reducer.method, Span::of(&left).zip(Span::of(&right))) {
        (Method::User(user), _) => user.call(input, inout, count),
        (Method::Kernel(_), Some((left, right))) => reducer.apply(left, right, right),
        (Method::Kernel(_), None) => {
            let (left, result) = (Scratch::packed(&left), Scratch::packed(&right));
            reducer.apply(left.span(), result.span(), result.span());
            result.span().unpack(&right, 0);
        }
    }
    Ok(())
}
