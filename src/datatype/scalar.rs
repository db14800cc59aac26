//! The few machine numbers that all predefined types come down to.

use std::ffi::c_char;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    /// The x87 format: ten bytes of number and six of padding.
    F80,
    F128,
}

impl Scalar {
    pub const CHAR: Self = if c_char::MIN == 0 { Self::U8 } else { Self::I8 };
    pub const LONG_DOUBLE: Self = if cfg!(target_arch = "x86_64") { Self::F80 } else { Self::F128 };

    /// The size, which is also the alignment.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 | Self::F80 | Self::F128 => 16,
        }
    }

    /// Where `index` lies in a C struct of `self` and `index`, and that struct's size.
    pub const fn pair_layout(self, index: Self) -> (usize, usize) {
        let index_at = self.size().next_multiple_of(index.size());
        (index_at, (index_at + index.size()).next_multiple_of(self.size()))
    }
}

/// The bits of an x87 number that are not padding.
pub(crate) const F80_BITS: u128 = (1 << 80) - 1;
