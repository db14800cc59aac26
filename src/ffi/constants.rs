//! The named numbers of `mpi.h`, which every ABI gives its own values.

use std::ffi::c_int;

pub trait Constants {
    const MPI_F_STATUS_SIZE: c_int;
    const MPI_F_SOURCE: c_int;
    const MPI_F_TAG: c_int;
    const MPI_F_ERROR: c_int;

    const MPI_SUCCESS: c_int;
    const MPI_ERR_BUFFER: c_int;
    const MPI_ERR_COUNT: c_int;
    const MPI_ERR_TYPE: c_int;
    const MPI_ERR_TAG: c_int;
    const MPI_ERR_COMM: c_int;
    const MPI_ERR_RANK: c_int;
    const MPI_ERR_REQUEST: c_int;
    const MPI_ERR_ROOT: c_int;
    const MPI_ERR_GROUP: c_int;
    const MPI_ERR_OP: c_int;
    const MPI_ERR_TOPOLOGY: c_int;
    const MPI_ERR_DIMS: c_int;
    const MPI_ERR_ARG: c_int;
    const MPI_ERR_UNKNOWN: c_int;
    const MPI_ERR_TRUNCATE: c_int;
    const MPI_ERR_OTHER: c_int;
    const MPI_ERR_INTERN: c_int;
    const MPI_ERR_PENDING: c_int;
    const MPI_ERR_IN_STATUS: c_int;
    const MPI_ERR_ACCESS: c_int;
    const MPI_ERR_AMODE: c_int;
    const MPI_ERR_ASSERT: c_int;
    const MPI_ERR_BAD_FILE: c_int;
    const MPI_ERR_BASE: c_int;
    const MPI_ERR_CONVERSION: c_int;
    const MPI_ERR_DISP: c_int;
    const MPI_ERR_DUP_DATAREP: c_int;
    const MPI_ERR_FILE_EXISTS: c_int;
    const MPI_ERR_FILE_IN_USE: c_int;
    const MPI_ERR_FILE: c_int;
    const MPI_ERR_INFO_KEY: c_int;
    const MPI_ERR_INFO_NOKEY: c_int;
    const MPI_ERR_INFO_VALUE: c_int;
    const MPI_ERR_INFO: c_int;
    const MPI_ERR_IO: c_int;
    const MPI_ERR_KEYVAL: c_int;
    const MPI_ERR_LOCKTYPE: c_int;
    const MPI_ERR_NAME: c_int;
    const MPI_ERR_NO_MEM: c_int;
    const MPI_ERR_NOT_SAME: c_int;
    const MPI_ERR_NO_SPACE: c_int;
    const MPI_ERR_NO_SUCH_FILE: c_int;
    const MPI_ERR_PORT: c_int;
    const MPI_ERR_QUOTA: c_int;
    const MPI_ERR_READ_ONLY: c_int;
    const MPI_ERR_RMA_ATTACH: c_int;
    const MPI_ERR_RMA_CONFLICT: c_int;
    const MPI_ERR_RMA_RANGE: c_int;
    const MPI_ERR_RMA_SHARED: c_int;
    const MPI_ERR_RMA_SYNC: c_int;
    const MPI_ERR_SERVICE: c_int;
    const MPI_ERR_SIZE: c_int;
    const MPI_ERR_SPAWN: c_int;
    const MPI_ERR_UNSUPPORTED_DATAREP: c_int;
    const MPI_ERR_UNSUPPORTED_OPERATION: c_int;
    const MPI_ERR_WIN: c_int;
    const MPI_ERR_RMA_FLAVOR: c_int;
    const MPI_ERR_PROC_ABORTED: c_int;
    const MPI_ERR_VALUE_TOO_LARGE: c_int;
    const MPI_ERR_SESSION: c_int;
    const MPI_ERR_ERRHANDLER: c_int;
    const MPI_ERR_ABI: c_int;

    const MPIX_ERR_PROC_FAILED: c_int;
    const MPIX_ERR_PROC_FAILED_PENDING: c_int;
    const MPIX_ERR_REVOKED: c_int;
    const MPI_T_ERR_CANNOT_INIT: c_int;
    const MPI_T_ERR_NOT_ACCESSIBLE: c_int;
    const MPI_T_ERR_NOT_INITIALIZED: c_int;
    const MPI_T_ERR_NOT_SUPPORTED: c_int;
    const MPI_T_ERR_MEMORY: c_int;
    const MPI_T_ERR_INVALID: c_int;
    const MPI_T_ERR_INVALID_INDEX: c_int;
    const MPI_T_ERR_INVALID_ITEM: c_int;
    const MPI_T_ERR_INVALID_SESSION: c_int;
    const MPI_T_ERR_INVALID_HANDLE: c_int;
    const MPI_T_ERR_INVALID_NAME: c_int;
    const MPI_T_ERR_OUT_OF_HANDLES: c_int;
    const MPI_T_ERR_OUT_OF_SESSIONS: c_int;
    const MPI_T_ERR_CVAR_SET_NOT_NOW: c_int;
    const MPI_T_ERR_CVAR_SET_NEVER: c_int;
    const MPI_T_ERR_PVAR_NO_WRITE: c_int;
    const MPI_T_ERR_PVAR_NO_STARTSTOP: c_int;
    const MPI_T_ERR_PVAR_NO_ATOMIC: c_int;

    const MPI_ERR_LASTCODE: c_int;

    const MPI_MAX_DATAREP_STRING: c_int;
    const MPI_MAX_ERROR_STRING: c_int;
    const MPI_MAX_INFO_KEY: c_int;
    const MPI_MAX_INFO_VAL: c_int;
    const MPI_MAX_LIBRARY_VERSION_STRING: c_int;
    const MPI_MAX_OBJECT_NAME: c_int;
    const MPI_MAX_PORT_NAME: c_int;
    const MPI_MAX_PROCESSOR_NAME: c_int;
    const MPI_MAX_STRINGTAG_LEN: c_int;
    const MPI_MAX_PSET_NAME_LEN: c_int;

    const MPI_BSEND_OVERHEAD: c_int;

    const MPI_MODE_APPEND: c_int;
    const MPI_MODE_CREATE: c_int;
    const MPI_MODE_DELETE_ON_CLOSE: c_int;
    const MPI_MODE_EXCL: c_int;
    const MPI_MODE_RDONLY: c_int;
    const MPI_MODE_RDWR: c_int;
    const MPI_MODE_SEQUENTIAL: c_int;
    const MPI_MODE_UNIQUE_OPEN: c_int;
    const MPI_MODE_WRONLY: c_int;
    const MPI_MODE_NOCHECK: c_int;
    const MPI_MODE_NOPRECEDE: c_int;
    const MPI_MODE_NOPUT: c_int;
    const MPI_MODE_NOSTORE: c_int;
    const MPI_MODE_NOSUCCEED: c_int;

    const MPI_ANY_SOURCE: c_int;
    const MPI_ANY_TAG: c_int;
    const MPI_PROC_NULL: c_int;
    const MPI_ROOT: c_int;
    const MPI_UNDEFINED: c_int;

    const MPI_THREAD_SINGLE: c_int;
    const MPI_THREAD_FUNNELED: c_int;
    const MPI_THREAD_SERIALIZED: c_int;
    const MPI_THREAD_MULTIPLE: c_int;

    const MPI_ORDER_C: c_int;
    const MPI_ORDER_FORTRAN: c_int;

    const MPI_DISTRIBUTE_NONE: c_int;
    const MPI_DISTRIBUTE_BLOCK: c_int;
    const MPI_DISTRIBUTE_CYCLIC: c_int;
    const MPI_DISTRIBUTE_DFLT_DARG: c_int;

    const MPI_COMBINER_NAMED: c_int;
    const MPI_COMBINER_DUP: c_int;
    const MPI_COMBINER_CONTIGUOUS: c_int;
    const MPI_COMBINER_VECTOR: c_int;
    const MPI_COMBINER_HVECTOR: c_int;
    const MPI_COMBINER_INDEXED: c_int;
    const MPI_COMBINER_HINDEXED: c_int;
    const MPI_COMBINER_INDEXED_BLOCK: c_int;
    const MPI_COMBINER_HINDEXED_BLOCK: c_int;
    const MPI_COMBINER_STRUCT: c_int;
    const MPI_COMBINER_SUBARRAY: c_int;
    const MPI_COMBINER_DARRAY: c_int;
    const MPI_COMBINER_F90_REAL: c_int;
    const MPI_COMBINER_F90_COMPLEX: c_int;
    const MPI_COMBINER_F90_INTEGER: c_int;
    const MPI_COMBINER_RESIZED: c_int;
    const MPI_COMBINER_VALUE_INDEX: c_int;

    const MPI_TYPECLASS_INTEGER: c_int;
    const MPI_TYPECLASS_REAL: c_int;
    const MPI_TYPECLASS_COMPLEX: c_int;
    const MPI_IDENT: c_int;
    const MPI_CONGRUENT: c_int;
    const MPI_SIMILAR: c_int;
    const MPI_UNEQUAL: c_int;
    const MPI_CART: c_int;
    const MPI_GRAPH: c_int;
    const MPI_DIST_GRAPH: c_int;

    const MPI_COMM_TYPE_SHARED: c_int;
    const MPI_COMM_TYPE_HW_UNGUIDED: c_int;
    const MPI_COMM_TYPE_HW_GUIDED: c_int;
    const MPI_COMM_TYPE_RESOURCE_GUIDED: c_int;

    const MPI_LOCK_EXCLUSIVE: c_int;
    const MPI_LOCK_SHARED: c_int;

    const MPI_WIN_FLAVOR_CREATE: c_int;
    const MPI_WIN_FLAVOR_ALLOCATE: c_int;
    const MPI_WIN_FLAVOR_DYNAMIC: c_int;
    const MPI_WIN_FLAVOR_SHARED: c_int;
    const MPI_WIN_UNIFIED: c_int;
    const MPI_WIN_SEPARATE: c_int;

    const MPI_SEEK_CUR: c_int;
    const MPI_SEEK_END: c_int;
    const MPI_SEEK_SET: c_int;
    const MPI_KEYVAL_INVALID: c_int;
    const MPI_TAG_UB: c_int;
    const MPI_IO: c_int;
    const MPI_HOST: c_int;
    const MPI_WTIME_IS_GLOBAL: c_int;
    const MPI_APPNUM: c_int;
    const MPI_LASTUSEDCODE: c_int;
    const MPI_UNIVERSE_SIZE: c_int;

    const MPIX_FT: c_int;
    const MPI_WIN_BASE: c_int;
    const MPI_WIN_DISP_UNIT: c_int;
    const MPI_WIN_SIZE: c_int;
    const MPI_WIN_CREATE_FLAVOR: c_int;
    const MPI_WIN_MODEL: c_int;

    const MPI_T_CB_REQUIRE_NONE: c_int;
    const MPI_T_CB_REQUIRE_MPI_RESTRICTED: c_int;
    const MPI_T_CB_REQUIRE_THREAD_SAFE: c_int;
    const MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE: c_int;

    const MPI_T_SOURCE_ORDERED: c_int;
    const MPI_T_SOURCE_UNORDERED: c_int;

    const MPI_T_VERBOSITY_USER_BASIC: c_int;
    const MPI_T_VERBOSITY_USER_DETAIL: c_int;
    const MPI_T_VERBOSITY_USER_ALL: c_int;
    const MPI_T_VERBOSITY_TUNER_BASIC: c_int;
    const MPI_T_VERBOSITY_TUNER_DETAIL: c_int;
    const MPI_T_VERBOSITY_TUNER_ALL: c_int;
    const MPI_T_VERBOSITY_MPIDEV_BASIC: c_int;
    const MPI_T_VERBOSITY_MPIDEV_DETAIL: c_int;
    const MPI_T_VERBOSITY_MPIDEV_ALL: c_int;

    const MPI_T_BIND_NO_OBJECT: c_int;
    const MPI_T_BIND_MPI_COMM: c_int;
    const MPI_T_BIND_MPI_DATATYPE: c_int;
    const MPI_T_BIND_MPI_ERRHANDLER: c_int;
    const MPI_T_BIND_MPI_FILE: c_int;
    const MPI_T_BIND_MPI_GROUP: c_int;
    const MPI_T_BIND_MPI_OP: c_int;
    const MPI_T_BIND_MPI_REQUEST: c_int;
    const MPI_T_BIND_MPI_WIN: c_int;
    const MPI_T_BIND_MPI_MESSAGE: c_int;
    const MPI_T_BIND_MPI_INFO: c_int;
    const MPI_T_BIND_MPI_SESSION: c_int;

    const MPI_T_SCOPE_CONSTANT: c_int;
    const MPI_T_SCOPE_READONLY: c_int;
    const MPI_T_SCOPE_LOCAL: c_int;
    const MPI_T_SCOPE_GROUP: c_int;
    const MPI_T_SCOPE_GROUP_EQ: c_int;
    const MPI_T_SCOPE_ALL: c_int;
    const MPI_T_SCOPE_ALL_EQ: c_int;

    const MPI_T_PVAR_CLASS_STATE: c_int;
    const MPI_T_PVAR_CLASS_LEVEL: c_int;
    const MPI_T_PVAR_CLASS_SIZE: c_int;
    const MPI_T_PVAR_CLASS_PERCENTAGE: c_int;
    const MPI_T_PVAR_CLASS_HIGHWATERMARK: c_int;
    const MPI_T_PVAR_CLASS_LOWWATERMARK: c_int;
    const MPI_T_PVAR_CLASS_COUNTER: c_int;
    const MPI_T_PVAR_CLASS_AGGREGATE: c_int;
    const MPI_T_PVAR_CLASS_TIMER: c_int;
    const MPI_T_PVAR_CLASS_GENERIC: c_int;

    const MPI_IN_PLACE: isize;
    const MPI_BUFFER_AUTOMATIC: isize;
    const MPI_STATUS_IGNORE: isize;
    const MPI_STATUSES_IGNORE: isize;
    const MPI_DISPLACEMENT_CURRENT: isize;
}
