//! Finds and parses the project's source files.

use std::path::{Path, PathBuf};

use syn::{Attribute, Expr, ExprLit, Lit};

/// The folder that holds the crates.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn parse(path: &Path) -> Vec<syn::Item> {
    syn::parse_file(&read(path)).unwrap_or_else(|error| panic!("{}: {error}", path.display())).items
}

/// The Rust files below a folder, in a fixed order.
pub fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("the folder is readable").path()).collect();
    paths.sort();
    let expand = |path: PathBuf| if path.is_dir() { rust_files(&path) } else { vec![path] };
    paths.into_iter().flat_map(expand).filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

/// The rest of the documentation line that starts with `label`.
pub fn labelled(attributes: &[Attribute], label: &str) -> Option<String> {
    attributes.iter().find_map(|attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().strip_prefix(label)?.trim().into()),
        _ => None,
    })
}
