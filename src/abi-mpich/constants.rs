//! MPICH's constants, which Intel MPI shares.

use std::ffi::c_int;

use ferrule_ffi::Constants;

use crate::ThisAbi;

impl Constants for ThisAbi {
    const MPI_F_STATUS_SIZE: c_int = 5;
    const MPI_F_SOURCE: c_int = 2;
    const MPI_F_TAG: c_int = 3;
    const MPI_F_ERROR: c_int = 4;

    const MPI_SUCCESS: c_int = 0;
    const MPI_ERR_BUFFER: c_int = 1;
    const MPI_ERR_COUNT: c_int = 2;
    const MPI_ERR_TYPE: c_int = 3;
    const MPI_ERR_TAG: c_int = 4;
    const MPI_ERR_COMM: c_int = 5;
    const MPI_ERR_RANK: c_int = 6;
    const MPI_ERR_REQUEST: c_int = 19;
    const MPI_ERR_ROOT: c_int = 7;
    const MPI_ERR_GROUP: c_int = 8;
    const MPI_ERR_OP: c_int = 9;
    const MPI_ERR_TOPOLOGY: c_int = 10;
    const MPI_ERR_DIMS: c_int = 11;
    const MPI_ERR_ARG: c_int = 12;
    const MPI_ERR_UNKNOWN: c_int = 13;
    const MPI_ERR_TRUNCATE: c_int = 14;
    const MPI_ERR_OTHER: c_int = 15;
    const MPI_ERR_INTERN: c_int = 16;
    const MPI_ERR_PENDING: c_int = 18;
    const MPI_ERR_IN_STATUS: c_int = 17;
    const MPI_ERR_ACCESS: c_int = 20;
    const MPI_ERR_AMODE: c_int = 21;
    const MPI_ERR_ASSERT: c_int = 53;
    const MPI_ERR_BAD_FILE: c_int = 22;
    const MPI_ERR_BASE: c_int = 46;
    const MPI_ERR_CONVERSION: c_int = 23;
    const MPI_ERR_DISP: c_int = 52;
    const MPI_ERR_DUP_DATAREP: c_int = 24;
    const MPI_ERR_FILE_EXISTS: c_int = 25;
    const MPI_ERR_FILE_IN_USE: c_int = 26;
    const MPI_ERR_FILE: c_int = 27;
    const MPI_ERR_INFO_KEY: c_int = 29;
    const MPI_ERR_INFO_NOKEY: c_int = 31;
    const MPI_ERR_INFO_VALUE: c_int = 30;
    const MPI_ERR_INFO: c_int = 28;
    const MPI_ERR_IO: c_int = 32;
    const MPI_ERR_KEYVAL: c_int = 48;
    const MPI_ERR_LOCKTYPE: c_int = 47;
    const MPI_ERR_NAME: c_int = 33;
    const MPI_ERR_NO_MEM: c_int = 34;
    const MPI_ERR_NOT_SAME: c_int = 35;
    const MPI_ERR_NO_SPACE: c_int = 36;
    const MPI_ERR_NO_SUCH_FILE: c_int = 37;
    const MPI_ERR_PORT: c_int = 38;
    const MPI_ERR_QUOTA: c_int = 39;
    const MPI_ERR_READ_ONLY: c_int = 40;
    const MPI_ERR_RMA_ATTACH: c_int = 56;
    const MPI_ERR_RMA_CONFLICT: c_int = 49;
    const MPI_ERR_RMA_RANGE: c_int = 55;
    const MPI_ERR_RMA_SHARED: c_int = 57;
    const MPI_ERR_RMA_SYNC: c_int = 50;
    const MPI_ERR_SERVICE: c_int = 41;
    const MPI_ERR_SIZE: c_int = 51;
    const MPI_ERR_SPAWN: c_int = 42;
    const MPI_ERR_UNSUPPORTED_DATAREP: c_int = 43;
    const MPI_ERR_UNSUPPORTED_OPERATION: c_int = 44;
    const MPI_ERR_WIN: c_int = 45;
    const MPI_ERR_RMA_FLAVOR: c_int = 58;
    const MPI_ERR_PROC_ABORTED: c_int = 76;
    const MPI_ERR_VALUE_TOO_LARGE: c_int = 77;
    const MPI_ERR_SESSION: c_int = 75;
    const MPI_ERR_ERRHANDLER: c_int = 80;
    const MPI_ERR_ABI: c_int = 81;

    const MPIX_ERR_PROC_FAILED: c_int = 101;
    const MPIX_ERR_PROC_FAILED_PENDING: c_int = 102;
    const MPIX_ERR_REVOKED: c_int = 103;
    const MPI_T_ERR_CANNOT_INIT: c_int = 61;
    const MPI_T_ERR_NOT_ACCESSIBLE: c_int = 79;
    const MPI_T_ERR_NOT_INITIALIZED: c_int = 60;
    const MPI_T_ERR_NOT_SUPPORTED: c_int = 78;
    const MPI_T_ERR_MEMORY: c_int = 59;
    const MPI_T_ERR_INVALID: c_int = 74;
    const MPI_T_ERR_INVALID_INDEX: c_int = 62;
    const MPI_T_ERR_INVALID_ITEM: c_int = 63;
    const MPI_T_ERR_INVALID_SESSION: c_int = 67;
    const MPI_T_ERR_INVALID_HANDLE: c_int = 64;
    const MPI_T_ERR_INVALID_NAME: c_int = 73;
    const MPI_T_ERR_OUT_OF_HANDLES: c_int = 65;
    const MPI_T_ERR_OUT_OF_SESSIONS: c_int = 66;
    const MPI_T_ERR_CVAR_SET_NOT_NOW: c_int = 68;
    const MPI_T_ERR_CVAR_SET_NEVER: c_int = 69;
    const MPI_T_ERR_PVAR_NO_WRITE: c_int = 71;
    const MPI_T_ERR_PVAR_NO_STARTSTOP: c_int = 70;
    const MPI_T_ERR_PVAR_NO_ATOMIC: c_int = 72;

    const MPI_ERR_LASTCODE: c_int = 0x3fffffff;

    const MPI_MAX_DATAREP_STRING: c_int = 128;
    const MPI_MAX_ERROR_STRING: c_int = 512;
    const MPI_MAX_INFO_KEY: c_int = 255;
    const MPI_MAX_INFO_VAL: c_int = 1024;
    const MPI_MAX_LIBRARY_VERSION_STRING: c_int = 8192;
    const MPI_MAX_OBJECT_NAME: c_int = 128;
    const MPI_MAX_PORT_NAME: c_int = 256;
    const MPI_MAX_PROCESSOR_NAME: c_int = 128;
    const MPI_MAX_STRINGTAG_LEN: c_int = 256;
    const MPI_MAX_PSET_NAME_LEN: c_int = 256;

    const MPI_BSEND_OVERHEAD: c_int = 96;

    const MPI_MODE_APPEND: c_int = 128;
    const MPI_MODE_CREATE: c_int = 1;
    const MPI_MODE_DELETE_ON_CLOSE: c_int = 16;
    const MPI_MODE_EXCL: c_int = 64;
    const MPI_MODE_RDONLY: c_int = 2;
    const MPI_MODE_RDWR: c_int = 8;
    const MPI_MODE_SEQUENTIAL: c_int = 256;
    const MPI_MODE_UNIQUE_OPEN: c_int = 32;
    const MPI_MODE_WRONLY: c_int = 4;
    const MPI_MODE_NOCHECK: c_int = 1024;
    const MPI_MODE_NOPRECEDE: c_int = 8192;
    const MPI_MODE_NOPUT: c_int = 4096;
    const MPI_MODE_NOSTORE: c_int = 2048;
    const MPI_MODE_NOSUCCEED: c_int = 16384;

    const MPI_ANY_SOURCE: c_int = -2;
    const MPI_ANY_TAG: c_int = -1;
    const MPI_PROC_NULL: c_int = -1;
    const MPI_ROOT: c_int = -3;
    const MPI_UNDEFINED: c_int = -32766;

    const MPI_THREAD_SINGLE: c_int = 0;
    const MPI_THREAD_FUNNELED: c_int = 1;
    const MPI_THREAD_SERIALIZED: c_int = 2;
    const MPI_THREAD_MULTIPLE: c_int = 3;

    const MPI_ORDER_C: c_int = 56;
    const MPI_ORDER_FORTRAN: c_int = 57;

    const MPI_DISTRIBUTE_NONE: c_int = 123;
    const MPI_DISTRIBUTE_BLOCK: c_int = 121;
    const MPI_DISTRIBUTE_CYCLIC: c_int = 122;
    const MPI_DISTRIBUTE_DFLT_DARG: c_int = -49767;

    const MPI_COMBINER_NAMED: c_int = 1;
    const MPI_COMBINER_DUP: c_int = 2;
    const MPI_COMBINER_CONTIGUOUS: c_int = 3;
    const MPI_COMBINER_VECTOR: c_int = 4;
    const MPI_COMBINER_HVECTOR: c_int = 6;
    const MPI_COMBINER_INDEXED: c_int = 7;
    const MPI_COMBINER_HINDEXED: c_int = 9;
    const MPI_COMBINER_INDEXED_BLOCK: c_int = 10;
    const MPI_COMBINER_HINDEXED_BLOCK: c_int = 19;
    const MPI_COMBINER_STRUCT: c_int = 12;
    const MPI_COMBINER_SUBARRAY: c_int = 13;
    const MPI_COMBINER_DARRAY: c_int = 14;
    const MPI_COMBINER_F90_REAL: c_int = 15;
    const MPI_COMBINER_F90_COMPLEX: c_int = 16;
    const MPI_COMBINER_F90_INTEGER: c_int = 17;
    const MPI_COMBINER_RESIZED: c_int = 18;
    const MPI_COMBINER_VALUE_INDEX: c_int = 20;

    const MPI_TYPECLASS_INTEGER: c_int = 2;
    const MPI_TYPECLASS_REAL: c_int = 1;
    const MPI_TYPECLASS_COMPLEX: c_int = 3;
    const MPI_IDENT: c_int = 0;
    const MPI_CONGRUENT: c_int = 1;
    const MPI_SIMILAR: c_int = 2;
    const MPI_UNEQUAL: c_int = 3;
    const MPI_CART: c_int = 2;
    const MPI_GRAPH: c_int = 1;
    const MPI_DIST_GRAPH: c_int = 3;

    const MPI_COMM_TYPE_SHARED: c_int = 1;
    const MPI_COMM_TYPE_HW_UNGUIDED: c_int = 3;
    const MPI_COMM_TYPE_HW_GUIDED: c_int = 2;
    const MPI_COMM_TYPE_RESOURCE_GUIDED: c_int = 4;

    const MPI_LOCK_EXCLUSIVE: c_int = 234;
    const MPI_LOCK_SHARED: c_int = 235;

    const MPI_WIN_FLAVOR_CREATE: c_int = 1;
    const MPI_WIN_FLAVOR_ALLOCATE: c_int = 2;
    const MPI_WIN_FLAVOR_DYNAMIC: c_int = 3;
    const MPI_WIN_FLAVOR_SHARED: c_int = 4;
    const MPI_WIN_UNIFIED: c_int = 2;
    const MPI_WIN_SEPARATE: c_int = 1;

    const MPI_SEEK_CUR: c_int = 602;
    const MPI_SEEK_END: c_int = 604;
    const MPI_SEEK_SET: c_int = 600;
    const MPI_KEYVAL_INVALID: c_int = 0x24000000;
    const MPI_TAG_UB: c_int = 0x64400001;
    const MPI_IO: c_int = 0x64400005;
    const MPI_HOST: c_int = 0x64400003;
    const MPI_WTIME_IS_GLOBAL: c_int = 0x64400007;
    const MPI_APPNUM: c_int = 0x6440000d;
    const MPI_LASTUSEDCODE: c_int = 0x6440000b;
    const MPI_UNIVERSE_SIZE: c_int = 0x64400009;

    const MPIX_FT: c_int = 0x644000ff;
    const MPI_WIN_BASE: c_int = 0x66000001;
    const MPI_WIN_DISP_UNIT: c_int = 0x66000005;
    const MPI_WIN_SIZE: c_int = 0x66000003;
    const MPI_WIN_CREATE_FLAVOR: c_int = 0x66000007;
    const MPI_WIN_MODEL: c_int = 0x66000009;

    const MPI_T_CB_REQUIRE_NONE: c_int = 0;
    const MPI_T_CB_REQUIRE_MPI_RESTRICTED: c_int = 1;
    const MPI_T_CB_REQUIRE_THREAD_SAFE: c_int = 2;
    const MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE: c_int = 3;

    const MPI_T_SOURCE_ORDERED: c_int = 0;
    const MPI_T_SOURCE_UNORDERED: c_int = 1;

    const MPI_T_VERBOSITY_USER_BASIC: c_int = 221;
    const MPI_T_VERBOSITY_USER_DETAIL: c_int = 222;
    const MPI_T_VERBOSITY_USER_ALL: c_int = 223;
    const MPI_T_VERBOSITY_TUNER_BASIC: c_int = 224;
    const MPI_T_VERBOSITY_TUNER_DETAIL: c_int = 225;
    const MPI_T_VERBOSITY_TUNER_ALL: c_int = 226;
    const MPI_T_VERBOSITY_MPIDEV_BASIC: c_int = 227;
    const MPI_T_VERBOSITY_MPIDEV_DETAIL: c_int = 228;
    const MPI_T_VERBOSITY_MPIDEV_ALL: c_int = 229;

    const MPI_T_BIND_NO_OBJECT: c_int = 9700;
    const MPI_T_BIND_MPI_COMM: c_int = 9701;
    const MPI_T_BIND_MPI_DATATYPE: c_int = 9702;
    const MPI_T_BIND_MPI_ERRHANDLER: c_int = 9703;
    const MPI_T_BIND_MPI_FILE: c_int = 9704;
    const MPI_T_BIND_MPI_GROUP: c_int = 9705;
    const MPI_T_BIND_MPI_OP: c_int = 9706;
    const MPI_T_BIND_MPI_REQUEST: c_int = 9707;
    const MPI_T_BIND_MPI_WIN: c_int = 9708;
    const MPI_T_BIND_MPI_MESSAGE: c_int = 9709;
    const MPI_T_BIND_MPI_INFO: c_int = 9710;
    const MPI_T_BIND_MPI_SESSION: c_int = 9711;

    const MPI_T_SCOPE_CONSTANT: c_int = 60438;
    const MPI_T_SCOPE_READONLY: c_int = 60439;
    const MPI_T_SCOPE_LOCAL: c_int = 60440;
    const MPI_T_SCOPE_GROUP: c_int = 60441;
    const MPI_T_SCOPE_GROUP_EQ: c_int = 60442;
    const MPI_T_SCOPE_ALL: c_int = 60443;
    const MPI_T_SCOPE_ALL_EQ: c_int = 60444;

    const MPI_T_PVAR_CLASS_STATE: c_int = 240;
    const MPI_T_PVAR_CLASS_LEVEL: c_int = 241;
    const MPI_T_PVAR_CLASS_SIZE: c_int = 242;
    const MPI_T_PVAR_CLASS_PERCENTAGE: c_int = 243;
    const MPI_T_PVAR_CLASS_HIGHWATERMARK: c_int = 244;
    const MPI_T_PVAR_CLASS_LOWWATERMARK: c_int = 245;
    const MPI_T_PVAR_CLASS_COUNTER: c_int = 246;
    const MPI_T_PVAR_CLASS_AGGREGATE: c_int = 247;
    const MPI_T_PVAR_CLASS_TIMER: c_int = 248;
    const MPI_T_PVAR_CLASS_GENERIC: c_int = 249;

    const MPI_IN_PLACE: isize = -1;
    const MPI_BUFFER_AUTOMATIC: isize = -2;
    const MPI_STATUS_IGNORE: isize = 1;
    const MPI_STATUSES_IGNORE: isize = 1;
    const MPI_DISPLACEMENT_CURRENT: isize = -54278278;
}
