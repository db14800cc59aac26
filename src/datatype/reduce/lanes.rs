//! Element-wise loops over machine numbers, each compiled for the base instruction set and, where the numbers fit
//! vector lanes, for AVX2 as well.

use std::ops::{BitAnd, BitOr, BitXor};
use std::ptr;

use super::Operation;
use super::number::{F80, F128, Number, Real, with_number};
use crate::scalar::Scalar;

/// Takes `left`, `right`, `out` and a number of lanes, under the contract of `Kernel::apply`.
pub(super) type Lanes = unsafe fn(*const u8, *const u8, *mut u8, usize);

/// An instruction set that this processor has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Isa {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
}

/// An operation on one lane. It must give the same bits with its operands swapped.
trait Combine<T> {
    fn combine(left: T, right: T) -> T;
}

trait Bits: Copy + PartialEq + From<bool> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> {
    #[inline(always)]
    fn is_true(self) -> bool {
        self != false.into()
    }
}

impl<T: Copy + PartialEq + From<bool> + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>> Bits for T {}

macro_rules! combiners {
    ($($name:ident<$number:ident: $bound:ident> on $lane:ty = |$left:ident, $right:ident| $body:expr;)*) => {$(
        struct $name;

        impl<$number: $bound> Combine<$lane> for $name {
            #[inline(always)]
            fn combine($left: $lane, $right: $lane) -> $lane {
                $body
            }
        }
    )*};
}

combiners! {
    Sum<T: Number> on T = |a, b| a.sum(b);
    Product<T: Number> on T = |a, b| a.product(b);
    Least<T: Number> on T = |a, b| a.least(b);
    Greatest<T: Number> on T = |a, b| a.greatest(b);
    ComplexProduct<T: Real> on [T; 2] = |a, b| T::complex_product(a, b);
    And<T: Bits> on T = |a, b| a & b;
    Or<T: Bits> on T = |a, b| a | b;
    Xor<T: Bits> on T = |a, b| a ^ b;
    Both<T: Bits> on T = |a, b| (a.is_true() & b.is_true()).into();
    Either<T: Bits> on T = |a, b| (a | b).is_true().into();
    JustOne<T: Bits> on T = |a, b| (a.is_true() ^ b.is_true()).into();
}

impl Isa {
    #[inline]
    pub fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            return Self::Avx2;
        }
        Self::Portable
    }

    /// `operation` is a sum, a product, a minimum or a maximum.
    pub fn arithmetic(self, operation: Operation, scalar: Scalar) -> Lanes {
        with_number!(scalar, T => match operation {
            Operation::Sum => self.lanes::<T, Sum>(),
            Operation::Prod => self.lanes::<T, Product>(),
            Operation::Min => self.lanes::<T, Least>(),
            _ => self.lanes::<T, Greatest>(),
        })
    }

    pub fn complex_product(self, part: Scalar) -> Option<Lanes> {
        Some(match part {
            Scalar::F16 => portable::<[half::f16; 2], ComplexProduct>,
            Scalar::F32 => self.lanes::<[f32; 2], ComplexProduct>(),
            Scalar::F64 => self.lanes::<[f64; 2], ComplexProduct>(),
            Scalar::F80 => portable::<[F80; 2], ComplexProduct>,
            Scalar::F128 => portable::<[F128; 2], ComplexProduct>,
            _ => return None,
        })
    }

    /// `operation` is bitwise or logical, on integers of `size` bytes.
    pub fn bitwise(self, operation: Operation, size: u8) -> Lanes {
        match size {
            1 => self.bitwise_on::<u8>(operation),
            2 => self.bitwise_on::<u16>(operation),
            4 => self.bitwise_on::<u32>(operation),
            8 => self.bitwise_on::<u64>(operation),
            _ => self.bitwise_on::<u128>(operation),
        }
    }

    fn bitwise_on<T: Bits>(self, operation: Operation) -> Lanes {
        match operation {
            Operation::Band => self.lanes::<T, And>(),
            Operation::Bor => self.lanes::<T, Or>(),
            Operation::Bxor => self.lanes::<T, Xor>(),
            Operation::Land => self.lanes::<T, Both>(),
            Operation::Lor => self.lanes::<T, Either>(),
            _ => self.lanes::<T, JustOne>(),
        }
    }

    fn lanes<T: Copy, C: Combine<T>>(self) -> Lanes {
        #[cfg(target_arch = "x86_64")]
        if const { align_of::<T>() <= 8 } && self == Self::Avx2 {
            return avx2::<T, C>;
        }
        portable::<T, C>
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2<T: Copy, C: Combine<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    // SAFETY: the contract is the same.
    unsafe { portable::<T, C>(left, right, out, count) }
}

#[inline(always)]
unsafe fn portable<T: Copy, C: Combine<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    // SAFETY: the caller gives `count` lanes at each pointer, and each lane is read before it is written.
    unsafe {
        // The compiler's own test for overlap would send work in place to a scalar loop, so that gets a loop in which
        // it can see that the two pointers are one.
        if ptr::eq(left, out) || ptr::eq(right, out) {
            sweep::<T, C>(out, if ptr::eq(left, out) { right } else { left }, out, count);
        } else {
            sweep::<T, C>(left, right, out, count);
        }
    }
}

#[inline(always)]
unsafe fn sweep<T: Copy, C: Combine<T>>(left: *const T, right: *const T, out: *mut T, count: usize) {
    for lane in 0..count {
        // SAFETY: the caller gives `count` lanes at each pointer.
        unsafe {
            out.add(lane)
                .write_unaligned(C::combine(left.add(lane).read_unaligned(), right.add(lane).read_unaligned()));
        }
    }
}

pub(super) unsafe fn keep_left(left: *const u8, _: *const u8, out: *mut u8, bytes: usize) {
    if !ptr::eq(left, out) && bytes > 0 {
        // SAFETY: the caller gives `bytes` bytes at each, which do not overlap unless they are the same.
        unsafe { ptr::copy_nonoverlapping(left, out, bytes) }
    }
}

pub(super) unsafe fn keep_right(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the contract is the same for both operands.
    unsafe { keep_left(right, left, out, bytes) }
}
