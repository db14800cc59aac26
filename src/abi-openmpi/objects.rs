//! Open MPI's predefined handles, each the address of an exported object. Only the address counts: nothing reads one.
//!
//! A program copies the objects that it names into its own memory, so they have exactly Open MPI's sizes, and their
//! addresses are known only once the loader has bound them.

use ferrule_ffi::Kind;
use ferrule_ffi::predefined::*;

pub(crate) struct Predefined {
    /// The engine's number.
    pub number: u32,
    pub address: *const u8,
    pub fortran: u8,
}

const fn object_size(number: u32) -> usize {
    const SIZES: [(Kind, usize); 7] = [
        (Kind::Op, 2048),
        (Kind::File, 1536),
        (Kind::Errhandler, 1024),
        (Kind::Comm, 512),
        (Kind::Type, 512),
        (Kind::Win, 512),
        (Kind::Session, 512),
    ];
    let mut row = 0;
    while row < SIZES.len() {
        if SIZES[row].0.covers(number) {
            return SIZES[row].1;
        }
        row += 1;
    }
    256
}

macro_rules! objects {
    ($(($number:ident, $symbol:ident, $fortran:literal),)*) => {
        $(
            // Mutable, so that no two are merged.
            #[unsafe(no_mangle)]
            static mut $symbol: [u64; object_size($number) / 8] = [0; _];
        )*

        /// Where two rows have one number, the first is the handle that the library gives out.
        pub(crate) const PREDEFINED: &[Predefined] =
            &[$(Predefined { number: $number, address: (&raw const $symbol).cast(), fortran: $fortran }),*];
    };
}

/// Pairs of complex numbers, which no standard has had. They are exported, and refused like the null datatype.
const NO_SUCH_TYPE: u32 = MPI_DATATYPE_NULL;
const SHORT_COMPLEX: u32 = MPI_COMPLEX4;
const LONG_COMPLEX: u32 = MPI_C_LONG_DOUBLE_COMPLEX;

objects! {
    (MPI_OP_NULL, ompi_mpi_op_null, 0),
    (MPI_SUM, ompi_mpi_op_sum, 3),
    (MPI_MIN, ompi_mpi_op_min, 2),
    (MPI_MAX, ompi_mpi_op_max, 1),
    (MPI_PROD, ompi_mpi_op_prod, 4),
    (MPI_BAND, ompi_mpi_op_band, 6),
    (MPI_BOR, ompi_mpi_op_bor, 8),
    (MPI_BXOR, ompi_mpi_op_bxor, 10),
    (MPI_LAND, ompi_mpi_op_land, 5),
    (MPI_LOR, ompi_mpi_op_lor, 7),
    (MPI_LXOR, ompi_mpi_op_lxor, 9),
    (MPI_MINLOC, ompi_mpi_op_minloc, 12),
    (MPI_MAXLOC, ompi_mpi_op_maxloc, 11),
    (MPI_REPLACE, ompi_mpi_op_replace, 13),
    (MPI_NO_OP, ompi_mpi_op_no_op, 14),
    (MPI_COMM_NULL, ompi_mpi_comm_null, 2),
    (MPI_COMM_WORLD, ompi_mpi_comm_world, 0),
    (MPI_COMM_SELF, ompi_mpi_comm_self, 1),
    (MPI_GROUP_NULL, ompi_mpi_group_null, 0),
    (MPI_GROUP_EMPTY, ompi_mpi_group_empty, 1),
    (MPI_WIN_NULL, ompi_mpi_win_null, 0),
    (MPI_FILE_NULL, ompi_mpi_file_null, 0),
    (MPI_SESSION_NULL, ompi_mpi_instance_null, 0),
    (MPI_MESSAGE_NULL, ompi_message_null, 0),
    (MPI_MESSAGE_NO_PROC, ompi_message_no_proc, 1),
    (MPI_INFO_NULL, ompi_mpi_info_null, 0),
    (MPI_INFO_ENV, ompi_mpi_info_env, 1),
    (MPI_ERRHANDLER_NULL, ompi_mpi_errhandler_null, 0),
    (MPI_ERRORS_ARE_FATAL, ompi_mpi_errors_are_fatal, 1),
    (MPI_ERRORS_ABORT, ompi_mpi_errors_abort, 3),
    (MPI_ERRORS_RETURN, ompi_mpi_errors_return, 2),
    (MPI_REQUEST_NULL, ompi_request_null, 0),
    (MPI_DATATYPE_NULL, ompi_mpi_datatype_null, 0),
    (MPI_AINT, ompi_mpi_aint, 66),
    (MPI_COUNT, ompi_mpi_count, 72),
    (MPI_OFFSET, ompi_mpi_offset, 67),
    (MPI_PACKED, ompi_mpi_packed, 2),
    (MPI_SHORT, ompi_mpi_short, 37),
    (MPI_INT, ompi_mpi_int, 39),
    (MPI_LONG, ompi_mpi_long, 41),
    (MPI_LONG_LONG, ompi_mpi_long_long_int, 43),
    (MPI_UNSIGNED_SHORT, ompi_mpi_unsigned_short, 38),
    (MPI_UNSIGNED, ompi_mpi_unsigned, 40),
    (MPI_UNSIGNED_LONG, ompi_mpi_unsigned_long, 42),
    (MPI_UNSIGNED_LONG_LONG, ompi_mpi_unsigned_long_long, 44),
    (MPI_FLOAT, ompi_mpi_float, 45),
    (MPI_C_FLOAT_COMPLEX, ompi_mpi_c_float_complex, 69),
    (MPI_CXX_FLOAT_COMPLEX, ompi_mpi_cxx_cplex, 55),
    (MPI_DOUBLE, ompi_mpi_double, 46),
    (MPI_C_DOUBLE_COMPLEX, ompi_mpi_c_double_complex, 70),
    (MPI_CXX_DOUBLE_COMPLEX, ompi_mpi_cxx_dblcplex, 56),
    (MPI_LOGICAL, ompi_mpi_logical, 6),
    (MPI_INTEGER, ompi_mpi_integer, 7),
    (MPI_REAL, ompi_mpi_real, 13),
    (MPI_COMPLEX, ompi_mpi_cplex, 18),
    (MPI_DOUBLE_PRECISION, ompi_mpi_dblprec, 17),
    (MPI_DOUBLE_COMPLEX, ompi_mpi_dblcplex, 22),
    (MPI_CHARACTER, ompi_mpi_character, 5),
    (MPI_LONG_DOUBLE, ompi_mpi_long_double, 47),
    (MPI_C_LONG_DOUBLE_COMPLEX, ompi_mpi_c_long_double_complex, 71),
    (MPI_CXX_LONG_DOUBLE_COMPLEX, ompi_mpi_cxx_ldblcplex, 57),
    (MPI_FLOAT_INT, ompi_mpi_float_int, 48),
    (MPI_DOUBLE_INT, ompi_mpi_double_int, 49),
    (MPI_LONG_INT, ompi_mpi_long_int, 51),
    (MPI_2INT, ompi_mpi_2int, 52),
    (MPI_SHORT_INT, ompi_mpi_short_int, 53),
    (MPI_LONG_DOUBLE_INT, ompi_mpi_longdbl_int, 50),
    (MPI_2REAL, ompi_mpi_2real, 23),
    (MPI_2DOUBLE_PRECISION, ompi_mpi_2dblprec, 24),
    (MPI_2INTEGER, ompi_mpi_2integer, 25),
    (MPI_C_BOOL, ompi_mpi_c_bool, 68),
    (MPI_CXX_BOOL, ompi_mpi_cxx_bool, 54),
    (MPI_WCHAR, ompi_mpi_wchar, 33),
    (MPI_INT8_T, ompi_mpi_int8_t, 58),
    (MPI_UINT8_T, ompi_mpi_uint8_t, 59),
    (MPI_CHAR, ompi_mpi_char, 34),
    (MPI_SIGNED_CHAR, ompi_mpi_signed_char, 36),
    (MPI_UNSIGNED_CHAR, ompi_mpi_unsigned_char, 35),
    (MPI_BYTE, ompi_mpi_byte, 1),
    (MPI_INT16_T, ompi_mpi_int16_t, 60),
    (MPI_UINT16_T, ompi_mpi_uint16_t, 61),
    (MPI_INT32_T, ompi_mpi_int32_t, 62),
    (MPI_UINT32_T, ompi_mpi_uint32_t, 63),
    (MPI_INT64_T, ompi_mpi_int64_t, 64),
    (MPI_UINT64_T, ompi_mpi_uint64_t, 65),
    (MPI_LOGICAL1, ompi_mpi_logical1, 29),
    (MPI_INTEGER1, ompi_mpi_integer1, 8),
    (MPI_LOGICAL2, ompi_mpi_logical2, 30),
    (MPI_INTEGER2, ompi_mpi_integer2, 9),
    (MPI_REAL2, ompi_mpi_real2, 28),
    (MPI_LOGICAL4, ompi_mpi_logical4, 31),
    (MPI_INTEGER4, ompi_mpi_integer4, 10),
    (MPI_REAL4, ompi_mpi_real4, 14),
    (MPI_COMPLEX4, ompi_mpi_complex4, 73),
    (MPI_LOGICAL8, ompi_mpi_logical8, 32),
    (MPI_INTEGER8, ompi_mpi_integer8, 11),
    (MPI_REAL8, ompi_mpi_real8, 15),
    (MPI_COMPLEX8, ompi_mpi_complex8, 19),
    (MPI_INTEGER16, ompi_mpi_integer16, 12),
    (MPI_REAL16, ompi_mpi_real16, 16),
    (MPI_COMPLEX16, ompi_mpi_complex16, 20),
    (MPI_COMPLEX32, ompi_mpi_complex32, 21),
    (MPI_LB, ompi_mpi_lb, 4),
    (MPI_UB, ompi_mpi_ub, 3),
    (MPIX_C_FLOAT16, ompi_mpi_short_float, 74),
    (SHORT_COMPLEX, ompi_mpi_c_short_float_complex, 75),
    (SHORT_COMPLEX, ompi_mpi_cxx_sfltcplex, 76),
    (LONG_COMPLEX, ompi_mpi_ldblcplex, 71),
    (NO_SUCH_TYPE, ompi_mpi_2cplex, 26),
    (NO_SUCH_TYPE, ompi_mpi_2dblcplex, 27),
}
