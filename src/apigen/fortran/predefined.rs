//! What Fortran has that no C function stands for: the predefined callbacks, and `MPI_Sizeof`.

/// The predefined callbacks, each with the function of `ffi/fortran` that it is and the number of its arguments.
pub fn callbacks() -> Vec<(String, String, usize)> {
    let families = [("", "c_int"), ("COMM_", "isize"), ("TYPE_", "isize"), ("WIN_", "isize")];
    let of_attributes = families.into_iter().flat_map(|(object, word)| {
        [
            (format!("MPI_{object}DUP_FN"), format!("dup_fn::<{word}>"), 7),
            (format!("MPI_{object}NULL_COPY_FN"), "null_copy_fn".into(), 7),
            (format!("MPI_{object}NULL_DELETE_FN"), "null_delete_fn".into(), 5),
        ]
    });
    of_attributes.chain([("MPI_CONVERSION_FN_NULL".into(), "conversion_fn_null".into(), 7)]).collect()
}

/// The types that our module's `MPI_Sizeof` takes: the keyword, the kind, and the bytes of one element.
pub const SIZED_TYPES: [(&str, usize, usize); 19] = [
    ("character", 1, 1),
    ("logical", 1, 1),
    ("logical", 2, 2),
    ("logical", 4, 4),
    ("logical", 8, 8),
    ("logical", 16, 16),
    ("integer", 1, 1),
    ("integer", 2, 2),
    ("integer", 4, 4),
    ("integer", 8, 8),
    ("integer", 16, 16),
    ("real", 4, 4),
    ("real", 8, 8),
    ("real", 10, 16),
    ("real", 16, 16),
    ("complex", 4, 8),
    ("complex", 8, 16),
    ("complex", 10, 32),
    ("complex", 16, 32),
];
