//! Copies the `tunable!` declarations of the crates that a program does not link, so that it can list and check them.

use std::path::Path;

use syn::Item;

use crate::source;

/// The source of a module that registers the tunables of every crate in `src` but the `linked` ones.
pub fn module(linked: &[&str]) -> String {
    let root = source::root();
    let mut text = String::from("use ferrule_sys::tunable;\nuse ferrule_sys::tunable::Kind;\n");
    for path in source::rust_files(&root) {
        let relative = path.strip_prefix(&root).expect("the file is below the root");
        // The search spares parsing most files.
        if !linked.iter().any(|folder| relative.starts_with(folder)) && source::read(&path).contains("tunable!") {
            text += &declarations(relative, &source::parse(&path));
        }
    }
    text
}

/// Each has a block of its own, since files reuse the names of their statics. A compile error shows the comment.
fn declarations(path: &Path, items: &[Item]) -> String {
    let copy = |item: &Item| match item {
        Item::Macro(call) if call.mac.path.segments.last().is_some_and(|name| name.ident == "tunable") => format!(
            "const _: () = {{ tunable!({}); }}; // From src/{}; see the rule at `tunable!`.\n",
            call.mac.tokens,
            path.display()
        ),
        Item::Mod(module) if let Some((_, items)) = &module.content => declarations(path, items),
        _ => String::new(),
    };
    items.iter().map(copy).collect()
}
