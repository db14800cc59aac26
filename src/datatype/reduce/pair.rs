//! Operations on value-index pairs. Each picks one of its two operands whole.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ptr;

use super::Operation;
use super::number::with_number;
use crate::scalar::Scalar;

#[derive(Clone, Copy, Debug)]
pub(super) struct Pairs {
    operation: Operation,
    value: Scalar,
    index: Scalar,
    index_at: u8,
    stride: u8,
}

#[repr(C, packed)]
struct Pair<V>(V, i32);

impl Pairs {
    pub fn new(operation: Operation, value: Scalar, index: Scalar) -> Option<Self> {
        let (index_at, stride) = value.pair_layout(index);
        matches!(operation, Operation::MinLoc | Operation::MaxLoc | Operation::Replace | Operation::NoOp)
            .then_some(Self { operation, value, index, index_at: index_at as u8, stride: stride as u8 })
    }

    pub fn packed(self) -> Self {
        Self { index_at: self.value.size() as u8, stride: (self.value.size() + self.index.size()) as u8, ..self }
    }

    pub fn stride(self) -> usize {
        self.stride.into()
    }

    /// Has the contract of `Kernel::apply`.
    pub unsafe fn apply(self, left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        use Scalar::{F32, F64, I32, I64};
        // SAFETY: the contract is the same, and each arm names the pair's types.
        unsafe {
            match (self.operation, self.value, self.index) {
                (Operation::MaxLoc, F64, I32) => self.pick::<f64, true>(left, right, out, count),
                (Operation::MinLoc, F64, I32) => self.pick::<f64, false>(left, right, out, count),
                (Operation::MaxLoc, F32, I32) => self.pick::<f32, true>(left, right, out, count),
                (Operation::MinLoc, F32, I32) => self.pick::<f32, false>(left, right, out, count),
                (Operation::MaxLoc, I64, I32) => self.pick::<i64, true>(left, right, out, count),
                (Operation::MinLoc, I64, I32) => self.pick::<i64, false>(left, right, out, count),
                (Operation::MaxLoc, I32, I32) => self.pick::<i32, true>(left, right, out, count),
                (Operation::MinLoc, I32, I32) => self.pick::<i32, false>(left, right, out, count),
                _ => self.sweep(left, right, out, count),
            }
        }
    }

    /// [`Self::sweep`] for the common pairs, with no branch on which operand wins, since that follows no pattern.
    unsafe fn pick<V: Copy + PartialOrd, const IS_MAX: bool>(
        self,
        left: *const u8,
        right: *const u8,
        out: *mut u8,
        count: usize,
    ) {
        // SAFETY: the caller gives `count` pairs at each pointer, in which the index follows the value with no gap.
        let load = |pair: *const u8| unsafe { pair.cast::<Pair<V>>().read_unaligned() };
        for item in 0..count {
            let at = item * usize::from(self.stride);
            let (left, right) = (left.wrapping_add(at), right.wrapping_add(at));
            let (Pair(one, one_index), Pair(other, other_index)) = (load(left), load(right));
            let (one_is_nan, other_is_nan) = (one.partial_cmp(&one).is_none(), other.partial_cmp(&other).is_none());
            let right_wins = if one_is_nan | other_is_nan {
                other_is_nan && (!one_is_nan || other_index < one_index)
            } else {
                (if IS_MAX { other > one } else { other < one }) | ((one == other) & (other_index < one_index))
            };
            let winner = load(select_unpredictable(right_wins, right, left));
            // SAFETY: as above.
            unsafe { out.add(at).cast::<Pair<V>>().write_unaligned(winner) };
        }
    }

    unsafe fn sweep(self, left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        let index_at = usize::from(self.index_at);
        for at in (0..count).map(|item| item * self.stride()) {
            // SAFETY: the caller gives `count` pairs at each pointer, and `copy` lets the winner be `out` itself.
            unsafe {
                let (left, right, out) = (left.add(at), right.add(at), out.add(at));
                let right_wins = match self.operation {
                    Operation::Replace => true,
                    Operation::NoOp => false,
                    operation => match rank(self.value, right, left, operation == Operation::MaxLoc) {
                        Ordering::Equal => rank(self.index, right.add(index_at), left.add(index_at), false).is_lt(),
                        order => order.is_lt(),
                    },
                };
                let winner = if right_wins { right } else { left };
                ptr::copy(winner, out, self.value.size());
                ptr::copy(winner.add(index_at), out.add(index_at), self.index.size());
            }
        }
    }
}

/// Orders the numbers at two addresses so that the winner is the lesser. A NaN beats any number and ties with a NaN.
#[inline(always)]
unsafe fn rank(scalar: Scalar, one: *const u8, other: *const u8, descending: bool) -> Ordering {
    with_number!(scalar, T => {
        // SAFETY: the caller gives a number of this type at each address.
        let (one, other) = unsafe { (one.cast::<T>().read_unaligned(), other.cast::<T>().read_unaligned()) };
        let is_number = |value: T| value.partial_cmp(&value).is_some();
        match one.partial_cmp(&other) {
            Some(order) if descending => order.reverse(),
            Some(order) => order,
            None => is_number(one).cmp(&is_number(other)),
        }
    })
}
