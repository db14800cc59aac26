//! The predefined datatypes: one table gives each its handle in the standard ABI, its name and what it holds.

use std::sync::OnceLock;

use crate::Datatype;
use crate::scalar::Scalar;

/// What a predefined type holds, which decides the operations that it allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Integer(Scalar),
    Real(Scalar),
    Complex(Scalar),
    Logical(Scalar),
    Byte,
    /// Can be moved, but not computed with.
    Opaque(Scalar),
    /// A value and an index.
    Pair(Predefined, Predefined),
    Marker,
}

macro_rules! predefined {
    ($($variant:ident = $code:literal, $name:literal, $class:expr;)*) => {
        /// A predefined datatype. The discriminant is its handle in the standard ABI.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u16)]
        pub enum Predefined {
            $($variant = $code,)*
        }

        impl Predefined {
            pub const ALL: &'static [Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            #[inline]
            pub(crate) const fn class(self) -> Class {
                use {Class::*, Scalar::*};
                match self {
                    $(Self::$variant => $class,)*
                }
            }
        }
    };
}

predefined! {
    Aint = 0x201, "MPI_AINT", Integer(I64);
    Count = 0x202, "MPI_COUNT", Integer(I64);
    Offset = 0x203, "MPI_OFFSET", Integer(I64);
    Lb = 0x204, "MPI_LB", Marker;
    Ub = 0x205, "MPI_UB", Marker;
    Packed = 0x207, "MPI_PACKED", Opaque(U8);
    Short = 0x208, "MPI_SHORT", Integer(I16);
    Int = 0x209, "MPI_INT", Integer(I32);
    Long = 0x20a, "MPI_LONG", Integer(I64);
    LongLong = 0x20b, "MPI_LONG_LONG_INT", Integer(I64);
    UnsignedShort = 0x20c, "MPI_UNSIGNED_SHORT", Integer(U16);
    Unsigned = 0x20d, "MPI_UNSIGNED", Integer(U32);
    UnsignedLong = 0x20e, "MPI_UNSIGNED_LONG", Integer(U64);
    UnsignedLongLong = 0x20f, "MPI_UNSIGNED_LONG_LONG", Integer(U64);
    Float = 0x210, "MPI_FLOAT", Real(F32);
    CFloatComplex = 0x212, "MPI_C_COMPLEX", Complex(F32);
    CxxFloatComplex = 0x213, "MPI_CXX_FLOAT_COMPLEX", Complex(F32);
    Double = 0x214, "MPI_DOUBLE", Real(F64);
    CDoubleComplex = 0x216, "MPI_C_DOUBLE_COMPLEX", Complex(F64);
    CxxDoubleComplex = 0x217, "MPI_CXX_DOUBLE_COMPLEX", Complex(F64);
    Logical = 0x218, "MPI_LOGICAL", Logical(I32);
    Integer = 0x219, "MPI_INTEGER", Integer(I32);
    Real = 0x21a, "MPI_REAL", Real(F32);
    Complex = 0x21b, "MPI_COMPLEX", Complex(F32);
    DoublePrecision = 0x21c, "MPI_DOUBLE_PRECISION", Real(F64);
    DoubleComplex = 0x21d, "MPI_DOUBLE_COMPLEX", Complex(F64);
    Character = 0x21e, "MPI_CHARACTER", Integer(Scalar::CHAR);
    LongDouble = 0x220, "MPI_LONG_DOUBLE", Real(Scalar::LONG_DOUBLE);
    CLongDoubleComplex = 0x224, "MPI_C_LONG_DOUBLE_COMPLEX", Complex(Scalar::LONG_DOUBLE);
    CxxLongDoubleComplex = 0x225, "MPI_CXX_LONG_DOUBLE_COMPLEX", Complex(Scalar::LONG_DOUBLE);
    FloatInt = 0x228, "MPI_FLOAT_INT", Pair(Self::Float, Self::Int);
    DoubleInt = 0x229, "MPI_DOUBLE_INT", Pair(Self::Double, Self::Int);
    LongInt = 0x22a, "MPI_LONG_INT", Pair(Self::Long, Self::Int);
    TwoInt = 0x22b, "MPI_2INT", Pair(Self::Int, Self::Int);
    ShortInt = 0x22c, "MPI_SHORT_INT", Pair(Self::Short, Self::Int);
    LongDoubleInt = 0x22d, "MPI_LONG_DOUBLE_INT", Pair(Self::LongDouble, Self::Int);
    TwoReal = 0x230, "MPI_2REAL", Pair(Self::Real, Self::Real);
    TwoDoublePrecision = 0x231, "MPI_2DOUBLE_PRECISION", Pair(Self::DoublePrecision, Self::DoublePrecision);
    TwoInteger = 0x232, "MPI_2INTEGER", Pair(Self::Integer, Self::Integer);
    CBool = 0x238, "MPI_C_BOOL", Logical(U8);
    CxxBool = 0x239, "MPI_CXX_BOOL", Logical(U8);
    Wchar = 0x23c, "MPI_WCHAR", Opaque(U32);
    Int8 = 0x240, "MPI_INT8_T", Integer(I8);
    Uint8 = 0x241, "MPI_UINT8_T", Integer(U8);
    Char = 0x243, "MPI_CHAR", Integer(Scalar::CHAR);
    SignedChar = 0x244, "MPI_SIGNED_CHAR", Integer(I8);
    UnsignedChar = 0x245, "MPI_UNSIGNED_CHAR", Integer(U8);
    Byte = 0x247, "MPI_BYTE", Byte;
    Int16 = 0x248, "MPI_INT16_T", Integer(I16);
    Uint16 = 0x249, "MPI_UINT16_T", Integer(U16);
    Int32 = 0x250, "MPI_INT32_T", Integer(I32);
    Uint32 = 0x251, "MPI_UINT32_T", Integer(U32);
    Int64 = 0x258, "MPI_INT64_T", Integer(I64);
    Uint64 = 0x259, "MPI_UINT64_T", Integer(U64);
    Logical1 = 0x2c0, "MPI_LOGICAL1", Logical(I8);
    Integer1 = 0x2c1, "MPI_INTEGER1", Integer(I8);
    Logical2 = 0x2c8, "MPI_LOGICAL2", Logical(I16);
    Integer2 = 0x2c9, "MPI_INTEGER2", Integer(I16);
    Real2 = 0x2ca, "MPI_REAL2", Real(F16);
    Logical4 = 0x2d0, "MPI_LOGICAL4", Logical(I32);
    Integer4 = 0x2d1, "MPI_INTEGER4", Integer(I32);
    Real4 = 0x2d2, "MPI_REAL4", Real(F32);
    Complex4 = 0x2d3, "MPI_COMPLEX4", Complex(F16);
    Logical8 = 0x2d8, "MPI_LOGICAL8", Logical(I64);
    Integer8 = 0x2d9, "MPI_INTEGER8", Integer(I64);
    Real8 = 0x2da, "MPI_REAL8", Real(F64);
    Complex8 = 0x2db, "MPI_COMPLEX8", Complex(F32);
    Logical16 = 0x2e0, "MPI_LOGICAL16", Logical(I128);
    Integer16 = 0x2e1, "MPI_INTEGER16", Integer(I128);
    Real16 = 0x2e2, "MPI_REAL16", Real(F128);
    Complex16 = 0x2e3, "MPI_COMPLEX16", Complex(F64);
    Complex32 = 0x2eb, "MPI_COMPLEX32", Complex(F128);
    Float16 = 0x2f0, "MPIX_C_FLOAT16", Real(F16);
    BFloat16 = 0x2f1, "MPIX_BFLOAT16", Real(Bf16);
}

const FIRST_CODE: u32 = 0x200;
const SLOTS: usize = 0x100;

#[derive(Clone, Copy)]
#[repr(align(8))]
struct Slot {
    predefined: Option<Predefined>,
    size: u8,
    /// Zero where the type has padding or no data.
    dense_size: u8,
    is_integer: bool,
}

const VACANT: Slot = Slot { predefined: None, size: 0, dense_size: 0, is_integer: false };

static TABLE: [Slot; SLOTS] = {
    let mut table = [VACANT; SLOTS];
    let mut next = 0;
    while next < Predefined::ALL.len() {
        let predefined = Predefined::ALL[next];
        let scalar = predefined.scalar();
        let (size, extent) = match predefined.class() {
            Class::Marker => (0, 0),
            Class::Complex(_) => (2 * scalar.size(), 2 * scalar.size()),
            Class::Pair(_, index) => (scalar.size() + index.scalar().size(), scalar.pair_layout(index.scalar()).1),
            _ => (scalar.size(), scalar.size()),
        };
        let dense_size = if size == extent { size as u8 } else { 0 };
        let is_integer = matches!(predefined.class(), Class::Integer(_));
        table[predefined.slot()] = Slot { predefined: Some(predefined), size: size as u8, dense_size, is_integer };
        next += 1;
    }
    table
};

#[inline]
const fn look_up(code: u32) -> &'static Slot {
    let slot = code.wrapping_sub(FIRST_CODE) as usize;
    if slot < SLOTS { &TABLE[slot] } else { &VACANT }
}

impl Predefined {
    #[inline]
    pub const fn from_code(code: u32) -> Option<Self> {
        look_up(code).predefined
    }

    /// The size, if `code` names a predefined type that has data and no padding.
    #[inline]
    pub const fn dense_size(code: u32) -> Option<usize> {
        match look_up(code).dense_size {
            0 => None,
            size => Some(size as usize),
        }
    }

    #[inline]
    pub const fn size(self) -> usize {
        TABLE[self.slot()].size as usize
    }

    pub fn datatype(self) -> Datatype {
        self.as_datatype().clone()
    }

    /// [`Self::datatype`] without the cost of counting a reference.
    pub fn as_datatype(self) -> &'static Datatype {
        static BUILT: [OnceLock<Datatype>; SLOTS] = [const { OnceLock::new() }; SLOTS];
        BUILT[self.slot()].get_or_init(|| Datatype::named(self))
    }

    /// The named pair type of this value and index, if there is one.
    pub fn pair_of(value: Self, index: Self) -> Option<Self> {
        Self::ALL.iter().copied().find(|pair| pair.class() == Class::Pair(value, index))
    }

    /// The types of a pair type's value and index.
    pub const fn pair_parts(self) -> Option<(Self, Self)> {
        match self.class() {
            Class::Pair(value, index) => Some((value, index)),
            _ => None,
        }
    }

    #[inline]
    pub const fn is_integer(self) -> bool {
        look_up(self as u32).is_integer
    }

    /// Whether `MPI_Compare_and_swap` takes this type: integers, logicals and bytes.
    pub const fn is_discrete(self) -> bool {
        matches!(self.class(), Class::Integer(_) | Class::Logical(_) | Class::Byte)
    }

    /// The machine number that the type starts with.
    pub(crate) const fn scalar(self) -> Scalar {
        match self.class() {
            Class::Integer(scalar)
            | Class::Real(scalar)
            | Class::Complex(scalar)
            | Class::Logical(scalar)
            | Class::Opaque(scalar) => scalar,
            Class::Pair(value, _) => value.scalar(),
            Class::Byte | Class::Marker => Scalar::U8,
        }
    }

    #[inline]
    const fn slot(self) -> usize {
        self as usize - FIRST_CODE as usize
    }
}
