//! Runs at build time only. Reads the functions of `ffi/api` and the kinds of `ffi/arg`, whose module documentation
//! gives the rules, and writes a face's exports, `mpi.h`, and C programs that check a face against a real header.
//! It holds no function bodies. A source that breaks the rules is a panic that names it.

pub mod assertions;
mod export;
mod extensions;
pub mod fortran;
#[cfg(feature = "header")]
pub mod header;
mod kinds;
mod observed;
mod rust;
mod signatures;
mod values;

use std::path::{Path, PathBuf};

pub use extensions::{Extension, build_extensions};

/// The folder that holds the crates.
fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The Rust files below a folder, in a fixed order.
fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("the folder is readable").path()).collect();
    paths.sort();
    let expand = |path: PathBuf| if path.is_dir() { rust_files(&path) } else { vec![path] };
    paths.into_iter().flat_map(expand).filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

/// The whole build script of a face: writes `exports.rs` and `fortran.rs` into `OUT_DIR`, and gives the library its soname.
pub fn build_face(soname: &str) {
    for folder in ["ffi/api", "ffi/arg"] {
        println!("cargo::rerun-if-changed={}", sources().join(folder).display());
    }
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // The library holds the launcher connection and an exit hook, so `dlclose` must not unload it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    let exports = export::all();
    write_output("exports.rs", &rust::module(&exports));
    write_output("fortran.rs", &fortran::entries(&exports, soname));
}

fn write_output(file: &str, text: &str) {
    let path = Path::new(&std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join(file);
    std::fs::write(&path, text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
}
