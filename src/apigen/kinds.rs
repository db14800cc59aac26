//! The C parameters that each kind stands for, from the `C:` lines in `ffi/arg`.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use syn::Item;
use syn::parse::ParseStream;

use crate::signatures::Kind;
use crate::source;

pub const HANDLE_KINDS: [&str; 11] =
    ["Comm", "Type", "Group", "Op", "Info", "Errhandler", "Request", "Message", "Session", "Win", "File"];

/// A C type: its base name, with any `const` and stars.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CType {
    pub is_const: bool,
    pub base: String,
    pub stars: usize,
}

impl CType {
    pub fn int() -> Self {
        Self { is_const: false, base: "int".into(), stars: 0 }
    }

    /// The kind of handle that this is, or points to.
    pub fn handle_kind(&self) -> Option<&'static str> {
        let name = self.base.strip_prefix("MPI_")?.replace("Datatype", "Type");
        HANDLE_KINDS.into_iter().find(|kind| *kind == name)
    }
}

#[derive(Clone)]
pub struct CParameter {
    pub name: String,
    pub ctype: CType,
}

/// Which of a function's exports is being made.
#[derive(Clone, Copy)]
pub struct Variant {
    pub large: bool,
    pub form: Form,
}

/// In the order of a template's alternatives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::Blocking, Self::Nonblocking, Self::Persistent];
}

pub struct Kinds(HashMap<String, String>);

/// The name and template of the kind that an item declares. A macro call may declare one, as its first argument.
fn declared_by(item: &Item) -> Option<(String, String)> {
    let (name, attributes) = match item {
        Item::Struct(item) => (&item.ident, &item.attrs),
        Item::Enum(item) => (&item.ident, &item.attrs),
        Item::Type(item) => (&item.ident, &item.attrs),
        Item::Macro(call) => {
            let split = |input: ParseStream| Ok((input.parse::<Item>()?, input.parse::<TokenStream>()?));
            return declared_by(&call.mac.parse_body_with(split).ok()?.0);
        }
        _ => return None,
    };
    Some((name.to_string(), source::labelled(attributes, "C:")?.trim_matches('`').into()))
}

impl Kinds {
    pub fn load() -> Self {
        let files = source::rust_files(&source::root().join("ffi/arg"));
        let mut templates = HashMap::new();
        for (name, template) in files.iter().flat_map(|path| source::parse(path)).filter_map(|item| declared_by(&item))
        {
            assert!(templates.insert(name.clone(), template).is_none(), "two kinds are called {name}");
        }
        Self(templates)
    }

    fn template(&self, kind: &Kind) -> &str {
        self.0.get(&kind.name).unwrap_or_else(|| panic!("the kind {} has no `C:` line in ffi/arg", kind.name))
    }

    pub fn has_large_form(&self, kind: &Kind) -> bool {
        self.template(kind).contains('|') || kind.inner.as_ref().is_some_and(|inner| self.has_large_form(inner))
    }

    pub fn forms(&self, kind: &Kind) -> usize {
        self.template(kind).split(';').count()
    }

    /// The C parameters of the Rust parameter `name`.
    pub fn expand(&self, kind: &Kind, name: &str, variant: Variant) -> Vec<CParameter> {
        let alternatives: Vec<_> = self.template(kind).split(';').map(str::trim).collect();
        let template = alternatives[(variant.form as usize).min(alternatives.len() - 1)];
        let inner = || kind.inner.as_ref().unwrap_or_else(|| panic!("the kind {} needs a parameter", kind.name));
        if template == "T" {
            return self.expand(inner(), name, variant);
        }
        let declarations = template.split(',').map(str::trim).filter(|declaration| !declaration.is_empty());
        let parse = |declaration: &str| {
            let (is_const, rest) = declaration.strip_prefix("const ").map_or((false, declaration), |rest| (true, rest));
            let (bases, declarator) = rest.split_once(' ').unwrap_or((rest, ""));
            let (small, large) = bases.split_once('|').unwrap_or((bases, bases));
            let stars = declarator.matches('*').count();
            let ctype = match if variant.large { large } else { small } {
                "T" => {
                    let pointee = self.expand(inner(), name, variant).remove(0).ctype;
                    CType { is_const: is_const || pointee.is_const, stars: stars + pointee.stars, base: pointee.base }
                }
                base if base.contains("{H}") => CType { is_const, base: base.replace("{H}", &inner().name), stars },
                base => CType { is_const, base: base.into(), stars },
            };
            let name = match (declarator.trim_start_matches('*'), name) {
                ("", _) => name.into(),
                ("{}type", "data") => "datatype".into(),
                (pattern, "data") => pattern.replace("{}", ""),
                (pattern, _) => pattern.replace("{}", name),
            };
            CParameter { name, ctype }
        };
        declarations.map(parse).collect()
    }
}
