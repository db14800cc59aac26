//! Arithmetic on each machine number, defined so that neither the order of the operands nor the instructions that the
//! compiler picks can change a bit of the result.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::{Add, Mul, Neg};

use half::{bf16, f16};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Quad, X87DoubleExtended};

pub(super) trait Number: Copy + PartialOrd {
    fn sum(self, other: Self) -> Self;
    fn product(self, other: Self) -> Self;
    fn least(self, other: Self) -> Self;
    fn greatest(self, other: Self) -> Self;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Number for $integer {
            #[inline(always)]
            fn sum(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn product(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
            #[inline(always)]
            fn least(self, other: Self) -> Self {
                self.min(other)
            }
            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                self.max(other)
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

macro_rules! reals {
    ($($real:ty),*) => {$(
        impl Real for $real {
            #[inline(always)]
            fn unless_nan(self, one: Self, other: Self) -> Self {
                if one.is_nan() | other.is_nan() { Self::NAN } else { self }
            }
        }

        impl Number for $real {
            #[inline(always)]
            fn sum(self, other: Self) -> Self {
                (self + other).settled()
            }
            #[inline(always)]
            fn product(self, other: Self) -> Self {
                (self * other).settled()
            }
            // The two choices differ only for zeros of opposite sign, where their bits decide, and for NaNs.
            #[inline(always)]
            fn least(self, other: Self) -> Self {
                let one = if self < other { self } else { other };
                let another = if other < self { other } else { self };
                Self::from_bits(one.to_bits() | another.to_bits()).unless_nan(self, other)
            }
            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                let one = if self > other { self } else { other };
                let another = if other > self { other } else { self };
                Self::from_bits(one.to_bits() & another.to_bits()).unless_nan(self, other)
            }
        }
    )*};
}

pub(super) trait Real: Number + Add<Output = Self> + Mul<Output = Self> + Neg<Output = Self> {
    /// This number, or the one NaN if either of the others is any NaN.
    fn unless_nan(self, one: Self, other: Self) -> Self;

    /// Which NaN the hardware gives depends on the order of the operands, which the compiler is free to swap.
    #[inline(always)]
    fn settled(self) -> Self {
        self.unless_nan(self, self)
    }

    #[inline(always)]
    fn complex_product([a, b]: [Self; 2], [c, d]: [Self; 2]) -> [Self; 2] {
        [(a * c + -(b * d)).settled(), (a * d + b * c).settled()]
    }
}

// The half types compute in `f32`, which has more than twice their digits: rounding twice then equals rounding once.
reals!(f16, bf16, f32, f64, F80, F128);

pub(super) type F80 = Soft<X87DoubleExtended>;
pub(super) type F128 = Soft<Quad>;

/// Sixteen bytes that hold a number of format `F`, computed with in software. A result's padding is zero.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Soft<F>(u128, PhantomData<F>);

impl<F: Float> Soft<F> {
    const MASK: u128 = u128::MAX >> (128 - F::BITS);
    /// The exponent is all ones, as is the significand down to the quiet bit.
    const NAN: Self = Self::from_bits(Self::MASK >> 1 & u128::MAX << (F::PRECISION - 2));

    const fn from_bits(bits: u128) -> Self {
        Self(bits, PhantomData)
    }

    fn to_bits(self) -> u128 {
        self.0 & Self::MASK
    }

    fn value(self) -> F {
        F::from_bits(self.to_bits())
    }

    fn is_nan(self) -> bool {
        self.value().is_nan()
    }
}

impl<F: Float> PartialEq for Soft<F> {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl<F: Float> PartialOrd for Soft<F> {
    #[inline(never)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.value().partial_cmp(&other.value())
    }
}

impl<F: Float> Add for Soft<F> {
    type Output = Self;

    #[inline(never)]
    fn add(self, other: Self) -> Self {
        Self::from_bits((self.value() + other.value()).value.to_bits())
    }
}

impl<F: Float> Mul for Soft<F> {
    type Output = Self;

    #[inline(never)]
    fn mul(self, other: Self) -> Self {
        Self::from_bits((self.value() * other.value()).value.to_bits())
    }
}

impl<F: Float> Neg for Soft<F> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::from_bits((-self.value()).to_bits())
    }
}

/// Evaluates `$body` with `$number` naming the Rust type of `$scalar`.
macro_rules! with_number {
    ($scalar:expr, $number:ident => $body:expr) => {
        $crate::reduce::number::with_number!(@arms $scalar, $number, $body,
            I8 i8, I16 i16, I32 i32, I64 i64, I128 i128, U8 u8, U16 u16, U32 u32, U64 u64, F16 half::f16,
            Bf16 half::bf16, F32 f32, F64 f64, F80 $crate::reduce::number::F80, F128 $crate::reduce::number::F128)
    };
    (@arms $scalar:expr, $number:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $scalar {
            $($crate::scalar::Scalar::$variant => {
                type $number = $rust;
                $body
            })*
        }
    };
}

pub(super) use with_number;
