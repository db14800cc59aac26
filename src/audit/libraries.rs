//! The MPI libraries that we stand in for. `abis.mk` lays the files; a name whose file is absent is left alone.

pub struct Abi {
    /// As `mpiexec --abi` takes it.
    pub name: &'static [u8],
    /// Where its files lie, from the folder of this module.
    pub folder: &'static [u8],
    /// Its sonames, each also the name of our file. The first is the library that holds the code.
    pub sonames: &'static [&'static [u8]],
}

/// The first ABI is the one that a plain `libmpi.so` means until something says otherwise.
pub static ABIS: [Abi; 3] = [
    Abi {
        name: b"mpich",
        folder: b"mpich/",
        sonames: &[
            b"libmpi.so.12",
            b"libmpich.so.12",
            b"libmpicxx.so.12",
            b"libmpichcxx.so.12",
            b"libmpifort.so.12",
            b"libmpichfort.so.12",
        ],
    },
    Abi {
        name: b"openmpi",
        folder: b"openmpi/",
        sonames: &[
            b"libmpi.so.40",
            b"libmpi_cxx.so.40",
            b"libmpi_mpifh.so.40",
            b"libmpi_usempi.so.40",
            b"libmpi_usempi_ignore_tkr.so.40",
            b"libmpi_usempif08.so.40",
        ],
    },
    Abi { name: b"standard", folder: b"../", sonames: &[b"libmpi_abi.so.1"] },
];

/// The ABI and the file of ours that stand in for `requested`: a soname, the same without its version or with a
/// longer one, or a path to any of those. `libmpi.so` belongs to the ABI `current`.
pub fn stand_in(requested: &[u8], current: usize) -> Option<(usize, &'static [u8])> {
    let file = requested.rsplit(|&byte| byte == b'/').next()?;
    if after(file, b"libmpi.so").is_some_and(<[u8]>::is_empty) {
        return Some((current, ABIS.get(current)?.sonames.first()?));
    }
    let matches = |soname: &[u8]| {
        let unversioned = matches!((file, after(soname, file)), ([.., b'.', b's', b'o'], Some([b'.', ..])));
        unversioned || matches!(after(file, soname), Some([] | [b'.', ..]))
    };
    let in_abi = |(index, abi): (usize, &Abi)| Some((index, *abi.sonames.iter().find(|soname| matches(soname))?));
    ABIS.iter().enumerate().find_map(in_abi)
}

/// Like `strip_prefix`, which would call libc's `memcmp`.
pub fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.iter().zip(prefix).all(|(left, right)| left == right).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(requested: &str, current: usize) -> Option<(usize, &'static str)> {
        stand_in(requested.as_bytes(), current).map(|(abi, file)| (abi, str::from_utf8(file).unwrap()))
    }

    #[test]
    fn a_library_is_known_by_soname_by_path_and_with_any_length_of_version() {
        assert_eq!(found("libmpich.so.12", 1), Some((0, "libmpich.so.12")));
        assert_eq!(found("libmpich.so", 1), Some((0, "libmpich.so.12")));
        assert_eq!(found("/usr/lib/libmpi.so.40.30.4", 0), Some((1, "libmpi.so.40")));
        assert_eq!(found("../lib/libmpi_abi.so.1", 0), Some((2, "libmpi_abi.so.1")));
    }

    #[test]
    fn the_plain_name_follows_the_abi_in_use() {
        assert_eq!(found("libmpi.so", 0), Some((0, "libmpi.so.12")));
        assert_eq!(found("/env/lib/libmpi.so", 1), Some((1, "libmpi.so.40")));
    }

    #[test]
    fn other_libraries_are_left_alone() {
        for name in ["", "/", "libmpi", "libmpi.so.1", "libmpi.so.120", "libmpi.so.20", "xlibmpi.so.12", "libmpiP.so"] {
            assert_eq!(found(name, 0), None, "{name}");
        }
    }
}
