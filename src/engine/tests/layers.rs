//! The engine's parts import only downward. A part reaches another by a path, or by a method or field that the other has
//! added to a shared type, so both are looked for. `hooks.rs` is the one way up.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

/// From the bottom up. Any other module belongs to the core, whose modules may use each other.
const ABOVE_THE_CORE: [&str; 10] =
    ["coll", "constructors", "osc", "io", "dynamic", "tool", "observe", "diagnosis", "ft", "world"];
const SHARED_TYPES: [&str; 5] = ["Engine", "Channel", "Comm", "Error", "Transfer"];

/// The texts of the files, by their paths below the crate's root.
type Sources = BTreeMap<String, String>;

fn read_sources(root: &Path, folder: &Path, sources: &mut Sources) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.strip_prefix(root).unwrap().to_str().unwrap().to_owned();
        if path.is_dir() && name != "tests" {
            read_sources(root, &path, sources);
        } else if name.ends_with(".rs") {
            sources.insert(name, fs::read_to_string(path).unwrap());
        }
    }
}

fn engine_sources() -> Sources {
    let (root, mut sources) = (Path::new(env!("CARGO_MANIFEST_DIR")), Sources::new());
    read_sources(root, root, &mut sources);
    sources
}

fn part_of(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap()
}

fn height(part: &str) -> usize {
    ABOVE_THE_CORE.iter().position(|other| *other == part).map_or(0, |place| place + 1)
}

fn last_name(ty: &syn::Type) -> Option<String> {
    let syn::Type::Path(path) = ty else { return None };
    Some(path.path.segments.last()?.ident.to_string())
}

/// The lowest part that declares each name of a method, and the part that each field of the engine belongs to.
fn members(sources: &Sources) -> (BTreeMap<String, String>, BTreeMap<String, String>) {
    let (mut methods, mut fields) = (BTreeMap::<String, String>::new(), BTreeMap::new());
    for (path, text) in sources {
        for item in syn::parse_file(text).unwrap().items {
            match item {
                syn::Item::Impl(block)
                    if last_name(&block.self_ty).is_some_and(|name| SHARED_TYPES.contains(&&*name)) =>
                {
                    for item in block.items {
                        let syn::ImplItem::Fn(method) = item else { continue };
                        let is_private = matches!(method.vis, syn::Visibility::Inherited);
                        let lowest = methods.get(&method.sig.ident.to_string()).map_or(usize::MAX, |part| height(part));
                        if !is_private && height(part_of(path)) < lowest {
                            methods.insert(method.sig.ident.to_string(), part_of(path).to_owned());
                        }
                    }
                }
                syn::Item::Struct(engine) if engine.ident == "Engine" => {
                    for field in engine.fields {
                        let words = words_of(quote::ToTokens::into_token_stream(field.ty));
                        let part = words.into_iter().find(|word| height(word) > 0).unwrap_or_default();
                        fields.insert(field.ident.unwrap().to_string(), part);
                    }
                }
                _ => {}
            }
        }
    }
    (methods, fields)
}

/// The tokens in a row, with brackets as tokens too.
fn words_of(tokens: TokenStream) -> Vec<String> {
    let words = |token| match token {
        TokenTree::Group(group) => [vec!["(".into()], words_of(group.stream()), vec![")".into()]].concat(),
        other => vec![other.to_string()],
    };
    tokens.into_iter().flat_map(words).collect()
}

/// The first name of each path in `rest`, which follows a `::`.
fn first_names(rest: &[String]) -> Vec<&String> {
    if rest[0] != "(" {
        return vec![&rest[0]];
    }
    let (mut depth, mut names) = (0, Vec::new());
    for pair in rest.windows(2) {
        depth += i32::from(pair[0] == "(") - i32::from(pair[0] == ")");
        match depth {
            0 => break,
            1 if pair[0] == "(" || pair[0] == "," => names.push(&pair[1]),
            _ => {}
        }
    }
    names
}

fn upward_uses(sources: &Sources) -> Vec<String> {
    let ((methods, fields), mut found) = (members(sources), Vec::new());
    for (path, text) in sources.iter().filter(|(path, _)| !["hooks.rs", "lib.rs"].contains(&path.as_str())) {
        let words = words_of(text.parse().unwrap());
        for (at, window) in words.windows(4).enumerate() {
            let parts = match [0, 1, 2, 3].map(|place| window[place].as_str()) {
                ["crate" | "super", ":", ":", _] => first_names(&words[at + 3..]),
                ["engine" | "self", ".", name, next] if next != "(" => Vec::from_iter(fields.get(name)),
                ["engine" | "self" | "channel" | "main" | "comm" | "error", ".", name, "("] => {
                    Vec::from_iter(methods.get(name).filter(|_| !text.contains(&format!("fn {name}"))))
                }
                ["Engine" | "Channel", ":", ":", name] => Vec::from_iter(methods.get(name)),
                _ => continue,
            };
            let above = parts.into_iter().filter(|part| height(part) > height(part_of(path)));
            found.extend(above.map(|part| format!("{path} uses {part}: {}", window.concat())));
        }
    }
    found
}

#[test]
fn no_part_uses_a_higher_one() {
    assert_eq!(upward_uses(&engine_sources()), [""; 0]);
}

#[test]
fn each_way_of_reaching_upward_is_caught() {
    let mut sources = engine_sources();
    let mistakes = [
        ("wait/extra.rs", "use crate::{Result, tool};"),
        ("comm/extra.rs", "fn f() { crate::ft::ulfm::become_expendable() }"),
        ("coll/extra.rs", "fn f(engine: &mut Engine) { engine.fail_windows() }"),
        ("p2p/extra.rs", "fn f(engine: &mut Engine) { drop(&engine.observer); }"),
        ("osc/extra.rs", "fn f() { with(Engine::handle_events) }"),
        ("extra.rs", "use super::io;"),
    ];
    sources.extend(mistakes.map(|(path, text)| (path.to_owned(), text.to_owned())));
    let found = upward_uses(&sources);
    for (path, _) in mistakes {
        assert!(found.iter().any(|line| line.starts_with(path)), "{path} is not among {found:?}");
    }
}
