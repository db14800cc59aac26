//! The properties of the Fortran compiler that the Fortran datatypes assume. They are gfortran's defaults, and fixed.

use crate::Result;
use crate::info::Info;

pub fn describe() -> Info {
    let mut info = Info::default();
    for (name, size) in [("logical", 4), ("integer", 4), ("real", 4), ("double_precision", 8)] {
        info.set(&format!("mpi_{name}_size"), size);
    }
    let sized = [
        ("logical", &[1, 2, 4, 8, 16][..]),
        ("integer", &[1, 2, 4, 8, 16]),
        ("real", &[2, 4, 8, 16]),
        ("complex", &[4, 8, 16, 32]),
    ];
    for (name, sizes) in sized {
        sizes.iter().for_each(|size| info.set(&format!("mpi_{name}{size}_supported"), true));
    }
    info.set("mpi_double_complex_supported", true);
    info
}

/// Accepts a compiler's description if its sizes are ours.
pub fn confirm(theirs: &Info) -> Result<()> {
    for (key, ours) in describe().iter().filter(|(key, _)| key.ends_with("_size")) {
        let value = theirs.get(key).unwrap_or(ours);
        require!(value.trim() == ours, Abi, "{key} is {value}, but is already set to {ours}");
    }
    Ok(())
}

/// The bytes of a `LOGICAL` of `size` bytes.
pub fn logical(size: i32, truth: bool) -> Result<Vec<u8>> {
    require!([1, 2, 4, 8, 16].contains(&size), Arg, "logical_size is {size}, but must be 1, 2, 4, 8 or 16");
    let mut bytes = vec![0; size as usize];
    bytes[if cfg!(target_endian = "little") { 0 } else { size as usize - 1 }] = truth.into();
    Ok(bytes)
}
