//! Writes the extensions of another MPI's ABI, which exist so that every program built for that MPI loads.

use crate::export::Export;
use crate::rust;

/// What stands behind a vendor's name.
#[derive(Clone, Copy)]
pub enum Extension {
    /// Another name for one of our functions.
    Alias(&'static str),
    /// A question about GPUs, whose answer is 0.
    No,
    /// Raises `MPI_ERR_UNSUPPORTED_OPERATION` as a call without an object does.
    Unsupported,
    /// Raises it on the handle of this kind that is the parameter with this index.
    UnsupportedOn(&'static str, usize),
}

/// Their C entries, as Rust.
pub fn entries(exports: &[Export], extensions: &[(&str, Extension)]) -> String {
    let find = |name: &str| exports.iter().find(|export| export.names.iter().any(|known| known == name));
    let one = |&(name, extension): &(&str, Extension)| {
        assert!(find(name).is_none(), "{name} is implemented, and must leave its ABI's extensions.rs");
        let symbols = [name.to_owned(), format!("P{name}")];
        let refusal = |object: &str| format!("ferrule_ffi::unsupported::<ThisAbi>({name:?}, {object})");
        let (parameters, body) = match extension {
            Extension::Alias(target) => {
                let export = find(target).unwrap_or_else(|| panic!("{name} stands for {target}, which is no export"));
                return rust::entries_named(export, symbols);
            }
            Extension::No => (String::new(), "0".into()),
            Extension::Unsupported => (String::new(), refusal("0")),
            // Each parameter before the handle is an integer or a pointer, and so takes one register or word.
            Extension::UnsupportedOn(kind, index) => (
                "_: usize, ".repeat(index) + "handle: <ThisAbi as Abi>::Handle",
                refusal(&format!("ferrule_ffi::object_in::<ThisAbi, arg::{kind}, _>(handle)")),
            ),
        };
        let entry = |symbol| {
            format!("#[unsafe(no_mangle)]\nextern \"C-unwind\" fn {symbol}({parameters}) -> c_int {{ {body} }}\n")
        };
        symbols.map(entry).concat()
    };
    extensions.iter().map(one).collect()
}
