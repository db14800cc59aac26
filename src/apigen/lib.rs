//! Runs at build time only. Reads the functions of `ffi/api` and the kinds of `ffi/arg`, whose module documentation
//! gives the rules, and writes each ABI's exports, `mpi.h`, and C programs that check an ABI against a real header.
//! It also lists the tunables for the launcher. It holds no function bodies. It panics on a source that breaks the
//! rules, and names it.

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
mod source;
mod tunables;
mod values;

use std::path::Path;

pub use extensions::Extension;

/// The whole build script of an ABI's library: writes `exports.rs` and `fortran.rs` into `OUT_DIR`, and sets the
/// soname.
pub fn build_library(soname: &str) {
    for input in ["ffi/api", "ffi/arg", observed::DESCRIPTION_FILE] {
        println!("cargo::rerun-if-changed={}", source::root().join(input).display());
    }
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // The library holds the launcher connection and an exit hook, so `dlclose` must not unload it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    let exports = export::all();
    write_output("exports.rs", &rust::module(&exports));
    write_output("fortran.rs", &fortran::entries(&exports, soname));
}

/// For a build script: writes `extensions.rs` into `OUT_DIR`, to be included after `exports.rs`.
pub fn build_extensions(extensions: &[(&str, Extension)]) {
    let exports = export::all();
    let text = extensions::entries(&exports, extensions) + &fortran::extension_entries(&exports, extensions);
    write_output("extensions.rs", &text);
}

/// For a build script: writes `tunables.rs` into `OUT_DIR`, with the tunables of all crates but the `linked` folders.
pub fn build_tunables(linked: &[&str]) {
    println!("cargo::rerun-if-changed={}", source::root().display());
    write_output("tunables.rs", &tunables::module(linked));
}

fn write_output(file: &str, text: &str) {
    let path = Path::new(&std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join(file);
    std::fs::write(&path, text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
}
