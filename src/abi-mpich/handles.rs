//! MPICH's predefined handles. Every other handle is the engine's own number, which lies outside MPICH's ranges.

use ferrule_ffi::Kind;
use ferrule_ffi::predefined::*;

/// The engine's number and MPICH's. A file is a pointer, and the null one is 0.
const HANDLES: &[(u32, u32)] = &[
    (MPI_OP_NULL, 0x1800_0000),
    (MPI_SUM, 0x5800_0003),
    (MPI_MIN, 0x5800_0002),
    (MPI_MAX, 0x5800_0001),
    (MPI_PROD, 0x5800_0004),
    (MPI_BAND, 0x5800_0006),
    (MPI_BOR, 0x5800_0008),
    (MPI_BXOR, 0x5800_000a),
    (MPI_LAND, 0x5800_0005),
    (MPI_LOR, 0x5800_0007),
    (MPI_LXOR, 0x5800_0009),
    (MPI_MINLOC, 0x5800_000b),
    (MPI_MAXLOC, 0x5800_000c),
    (MPI_REPLACE, 0x5800_000d),
    (MPI_NO_OP, 0x5800_000e),
    (MPI_COMM_NULL, 0x0400_0000),
    (MPI_COMM_WORLD, 0x4400_0000),
    (MPI_COMM_SELF, 0x4400_0001),
    (MPI_GROUP_NULL, 0x0800_0000),
    (MPI_GROUP_EMPTY, 0x4800_0000),
    (MPI_WIN_NULL, 0x2000_0000),
    (MPI_SESSION_NULL, 0x3800_0000),
    (MPI_MESSAGE_NULL, 0x2c00_0000),
    (MPI_MESSAGE_NO_PROC, 0x6c00_0000),
    (MPI_INFO_NULL, 0x1c00_0000),
    (MPI_INFO_ENV, 0x5c00_0001),
    (MPI_ERRHANDLER_NULL, 0x1400_0000),
    (MPI_ERRORS_ARE_FATAL, 0x5400_0000),
    (MPI_ERRORS_ABORT, 0x5400_0003),
    (MPI_ERRORS_RETURN, 0x5400_0001),
    (MPI_REQUEST_NULL, 0x2c00_0000),
    (MPI_DATATYPE_NULL, 0x0c00_0000),
    (MPI_AINT, 0x4c00_0843),
    (MPI_COUNT, 0x4c00_0845),
    (MPI_OFFSET, 0x4c00_0844),
    (MPI_PACKED, 0x4c00_010f),
    (MPI_SHORT, 0x4c00_0203),
    (MPI_INT, 0x4c00_0405),
    (MPI_LONG, 0x4c00_0807),
    (MPI_LONG_LONG, 0x4c00_0809),
    (MPI_UNSIGNED_SHORT, 0x4c00_0204),
    (MPI_UNSIGNED, 0x4c00_0406),
    (MPI_UNSIGNED_LONG, 0x4c00_0808),
    (MPI_UNSIGNED_LONG_LONG, 0x4c00_0819),
    (MPI_FLOAT, 0x4c00_040a),
    (MPI_C_FLOAT_COMPLEX, 0x4c00_0840),
    (MPI_CXX_FLOAT_COMPLEX, 0x4c00_0834),
    (MPI_DOUBLE, 0x4c00_080b),
    (MPI_C_DOUBLE_COMPLEX, 0x4c00_1041),
    (MPI_CXX_DOUBLE_COMPLEX, 0x4c00_1035),
    (MPI_LOGICAL, 0x4c00_041d),
    (MPI_INTEGER, 0x4c00_041b),
    (MPI_REAL, 0x4c00_041c),
    (MPI_COMPLEX, 0x4c00_081e),
    (MPI_DOUBLE_PRECISION, 0x4c00_081f),
    (MPI_DOUBLE_COMPLEX, 0x4c00_1022),
    (MPI_CHARACTER, 0x4c00_011a),
    (MPI_LONG_DOUBLE, 0x4c00_100c),
    (MPI_C_LONG_DOUBLE_COMPLEX, 0x4c00_2042),
    (MPI_CXX_LONG_DOUBLE_COMPLEX, 0x4c00_2036),
    (MPI_FLOAT_INT, 0x8c00_0000),
    (MPI_DOUBLE_INT, 0x8c00_0001),
    (MPI_LONG_INT, 0x8c00_0002),
    (MPI_2INT, 0x4c00_0816),
    (MPI_SHORT_INT, 0x8c00_0003),
    (MPI_LONG_DOUBLE_INT, 0x8c00_0004),
    (MPI_2REAL, 0x4c00_0821),
    (MPI_2DOUBLE_PRECISION, 0x4c00_1023),
    (MPI_2INTEGER, 0x4c00_0820),
    (MPI_C_BOOL, 0x4c00_013f),
    (MPI_CXX_BOOL, 0x4c00_0133),
    (MPI_WCHAR, 0x4c00_040e),
    (MPI_INT8_T, 0x4c00_0137),
    (MPI_UINT8_T, 0x4c00_013b),
    (MPI_CHAR, 0x4c00_0101),
    (MPI_SIGNED_CHAR, 0x4c00_0118),
    (MPI_UNSIGNED_CHAR, 0x4c00_0102),
    (MPI_BYTE, 0x4c00_010d),
    (MPI_INT16_T, 0x4c00_0238),
    (MPI_UINT16_T, 0x4c00_023c),
    (MPI_INT32_T, 0x4c00_0439),
    (MPI_UINT32_T, 0x4c00_043d),
    (MPI_INT64_T, 0x4c00_083a),
    (MPI_UINT64_T, 0x4c00_083e),
    (MPI_LOGICAL1, 0x4c00_0147),
    (MPI_INTEGER1, 0x4c00_012d),
    (MPI_LOGICAL2, 0x4c00_0248),
    (MPI_INTEGER2, 0x4c00_022f),
    (MPI_REAL2, 0x4c00_0226),
    (MPI_LOGICAL4, 0x4c00_0449),
    (MPI_INTEGER4, 0x4c00_0430),
    (MPI_REAL4, 0x4c00_0427),
    (MPI_COMPLEX4, 0x4c00_042e),
    (MPI_LOGICAL8, 0x4c00_084a),
    (MPI_INTEGER8, 0x4c00_0831),
    (MPI_REAL8, 0x4c00_0829),
    (MPI_COMPLEX8, 0x4c00_0828),
    (MPI_LOGICAL16, 0x4c00_104b),
    (MPI_INTEGER16, 0x4c00_1032),
    (MPI_REAL16, 0x4c00_102b),
    (MPI_COMPLEX16, 0x4c00_102a),
    (MPI_COMPLEX32, 0x4c00_202c),
    (MPI_LB, 0x4c00_0010),
    (MPI_UB, 0x4c00_0011),
    (MPIX_C_FLOAT16, 0x4c00_0246),
    (MPIX_BFLOAT16, 0x4c00_024c),
];

/// Above the number of every predefined handle.
const NUMBERS: usize = 0x300;

static TO_MPICH: [u32; NUMBERS] = {
    let (mut table, mut row) = ([0; NUMBERS], 0);
    while row < HANDLES.len() {
        table[HANDLES[row].0 as usize] = HANDLES[row].1;
        row += 1;
    }
    table
};

/// Tells the predefined handles of one kind apart: the low bits count them, and the top two are 0 for the null handle,
/// 2 for a pair type and 1 for the rest.
const fn position(handle: u32) -> usize {
    ((handle >> 30) << 7 | handle & 0x7f) as usize
}

const fn numbers_of(kind: Kind) -> [u16; 512] {
    let (mut table, mut row) = ([0; 512], 0);
    while row < HANDLES.len() {
        if kind.covers(HANDLES[row].0) {
            table[position(HANDLES[row].1)] = HANDLES[row].0 as u16;
        }
        row += 1;
    }
    table
}

static TYPES: [u16; 512] = numbers_of(Kind::Type);
static OPS: [u16; 512] = numbers_of(Kind::Op);

#[inline(always)]
pub(crate) fn decode(kind: Kind, handle: u32) -> Option<u32> {
    let is_it = |number: &u32| TO_MPICH.get(*number as usize) == Some(&handle) && handle != 0;
    let predefined = match kind {
        Kind::Type => Some(TYPES[position(handle)].into()).filter(is_it),
        Kind::Op => Some(OPS[position(handle)].into()).filter(is_it),
        // The other kinds have so few that this unrolls into comparisons with constants.
        _ => [1, 2, 3, 0]
            .map(|offset| kind.null() + offset)
            .into_iter()
            .filter(|number| kind.covers(*number))
            .find(is_it),
    };
    predefined.or((handle as usize >= NUMBERS).then_some(handle))
}

#[inline(always)]
pub(crate) fn encode(number: u32) -> u32 {
    TO_MPICH.get(number as usize).copied().unwrap_or(number)
}
