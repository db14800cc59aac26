//! The predefined operations, and the kernel for each legal pair of operation and type.

mod lanes;
mod number;
mod pair;
#[cfg(test)]
mod tests;

use crate::predefined::Class;
use crate::tree::Element;
use crate::{Datatype, Predefined};
use lanes::{Isa, Lanes};
use pair::Pairs;

macro_rules! operations {
    ($($variant:ident = $code:literal, $name:literal;)*) => {
        /// A predefined operation. The discriminant is its handle in the standard ABI.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u16)]
        pub enum Operation {
            $($variant = $code,)*
        }

        impl Operation {
            #[cfg(test)]
            const ALL: &'static [Self] = &[$(Self::$variant,)*];

            #[inline]
            pub const fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

operations! {
    Sum = 0x21, "MPI_SUM";
    Min = 0x22, "MPI_MIN";
    Max = 0x23, "MPI_MAX";
    Prod = 0x24, "MPI_PROD";
    Band = 0x28, "MPI_BAND";
    Bor = 0x29, "MPI_BOR";
    Bxor = 0x2a, "MPI_BXOR";
    Land = 0x30, "MPI_LAND";
    Lor = 0x31, "MPI_LOR";
    Lxor = 0x32, "MPI_LXOR";
    MinLoc = 0x38, "MPI_MINLOC";
    MaxLoc = 0x39, "MPI_MAXLOC";
    Replace = 0x3c, "MPI_REPLACE";
    NoOp = 0x3d, "MPI_NO_OP";
}

/// One operation on arrays of one type. `MPI_REPLACE` gives the right operand and `MPI_NO_OP` the left.
///
/// A result's bits depend only on its two operands. A floating-point result that is not a number is always the same
/// NaN; minimum and maximum let a NaN win, and put -0 below +0.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(Body);

#[derive(Clone, Copy, Debug)]
enum Body {
    /// An item of `size` bytes is `per_item` lanes.
    Lanes {
        run: Lanes,
        per_item: u8,
        size: u8,
    },
    Pairs(Pairs),
}

/// The kernel for a legal pair. Beyond the standard, characters and Fortran's and the address integers count as C
/// integers, as programs written for other libraries expect.
pub fn kernel(operation: Operation, predefined: Predefined) -> Option<Kernel> {
    kernel_for(Isa::best(), operation, predefined)
}

fn kernel_for(isa: Isa, operation: Operation, predefined: Predefined) -> Option<Kernel> {
    use Operation::*;
    let size = predefined.size() as u8;
    let (run, per_item) = match (operation, predefined.class()) {
        (_, Class::Marker) => return None,
        (_, Class::Pair(value, index)) => return Kernel::for_pair(operation, value, index),
        (Replace, _) => (lanes::keep_right as Lanes, size),
        (NoOp, _) => (lanes::keep_left as Lanes, size),
        (Sum | Prod | Min | Max, Class::Integer(scalar) | Class::Real(scalar)) => {
            (isa.arithmetic(operation, scalar), 1)
        }
        (Sum, Class::Complex(scalar)) => (isa.arithmetic(Sum, scalar), 2),
        (Prod, Class::Complex(scalar)) => (isa.complex_product(scalar)?, 1),
        (Band | Bor | Bxor, Class::Integer(_) | Class::Byte) => (isa.bitwise(operation, size), 1),
        (Land | Lor | Lxor, Class::Integer(_) | Class::Logical(_)) => (isa.bitwise(operation, size), 1),
        _ => return None,
    };
    Some(Kernel(Body::Lanes { run, per_item, size }))
}

impl Datatype {
    /// The kernel for the one predefined type or value-index pair that this type is made of, if the pairing is legal.
    pub fn kernel(&self, operation: Operation) -> Option<Kernel> {
        self.0.facts.element?.kernel(operation)
    }
}

impl Element {
    pub fn kernel(self, operation: Operation) -> Option<Kernel> {
        match self {
            Element::Named(predefined) => kernel(operation, predefined),
            Element::Pair(value, index) => Kernel::for_pair(operation, value, index),
        }
    }
}

impl Kernel {
    fn for_pair(operation: Operation, value: Predefined, index: Predefined) -> Option<Self> {
        Pairs::new(operation, value.scalar(), index.scalar()).map(|pairs| Self(Body::Pairs(pairs)))
    }

    /// Sets `out[i]` to `left[i] op right[i]` for `count` items that lie one extent apart. A pair's padding is not
    /// written.
    ///
    /// # Safety
    /// The items must be readable at `left` and `right` and writable at `out`, at any alignment. `out` may be exactly
    /// `left` or `right`, and must not overlap them otherwise.
    #[inline]
    pub unsafe fn apply(self, left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        // SAFETY: both kinds of kernel ask just what this function does.
        unsafe {
            match self.0 {
                Body::Lanes { run, per_item, .. } => run(left, right, out, count * usize::from(per_item)),
                Body::Pairs(pairs) => pairs.apply(left, right, out, count),
            }
        }
    }

    /// The same operation on packed items, in which pairs have no padding.
    #[inline]
    pub fn packed(self) -> Self {
        match self.0 {
            Body::Lanes { .. } => self,
            Body::Pairs(pairs) => Self(Body::Pairs(pairs.packed())),
        }
    }

    /// The bytes from one item to the next.
    #[inline]
    pub fn stride(self) -> usize {
        match self.0 {
            Body::Lanes { size, .. } => size.into(),
            Body::Pairs(pairs) => pairs.stride(),
        }
    }
}
