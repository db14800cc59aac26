//! The signatures of the public functions in `ffi/api`.

use std::path::Path;

use syn::ext::IdentExt;
use syn::{FnArg, GenericArgument, Item, ItemFn, Pat, PathArguments, ReturnType, Type, Visibility};

use crate::source;

/// A parameter's type, such as `Out<Count>`. The ABI's own type parameter is left out.
#[derive(Clone, Debug)]
pub struct Kind {
    pub name: String,
    pub inner: Option<Box<Kind>>,
}

impl Kind {
    fn of(written: &Type) -> Option<Self> {
        let Type::Path(path) = written else { return None };
        let segment = path.path.segments.last()?;
        let inner = match &segment.arguments {
            PathArguments::AngleBracketed(arguments) => arguments.args.iter().find_map(|argument| match argument {
                GenericArgument::Type(inner) => Self::of(inner).filter(|inner| inner.name != "A"),
                _ => None,
            }),
            _ => None,
        };
        Some(Self { name: segment.ident.to_string(), inner: inner.map(Box::new) })
    }

    /// Whether this kind, or one inside it, has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.name == name || self.inner.as_ref().is_some_and(|inner| inner.contains(name))
    }

    /// With a kind of handle in place of `H`.
    pub fn for_handle(&self, handle: &str) -> Self {
        let name = if self.name == "H" { handle } else { &self.name };
        Self { name: name.into(), inner: self.inner.as_ref().map(|inner| Box::new(inner.for_handle(handle))) }
    }
}

pub struct Signature {
    /// The module's path below `api`, each part followed by `::`.
    pub module: String,
    pub name: String,
    pub generics: Vec<String>,
    pub parameters: Vec<(String, Kind)>,
    /// `None` for an error code.
    pub result: Option<Kind>,
    /// From the `For:` line.
    pub handles: Vec<String>,
    /// From the `Also:` line.
    pub aliases: Vec<String>,
    /// From the `Shortcut:` line.
    pub shortcut: Option<String>,
    pub labels: Labels,
}

/// What a function's documentation tells the observer. Each word is a variant of the enum with the label's name.
#[derive(Clone)]
pub struct Labels {
    pub pattern: Option<String>,
    pub effect: Option<String>,
    pub polling: Option<String>,
    /// There is no line `Observed: never.`
    pub is_observed: bool,
}

pub fn all() -> Vec<Signature> {
    let root = source::root().join("ffi/api");
    source::rust_files(&root).iter().flat_map(|path| in_file(&root, path)).collect()
}

fn in_file(root: &Path, path: &Path) -> Vec<Signature> {
    let items = source::parse(path);
    let relative = path.strip_prefix(root).expect("the file is below the root").with_extension("");
    let parts = relative.iter().filter(|part| *part != "mod");
    let module: String = parts.map(|part| format!("{}::", part.display())).collect();
    let functions = items.iter().filter_map(|item| match item {
        Item::Fn(function) if matches!(function.vis, Visibility::Public(_)) => Some(function),
        _ => None,
    });
    functions.map(|function| read(&module, function)).collect()
}

fn read(module: &str, function: &ItemFn) -> Signature {
    let name = function.sig.ident.to_string();
    let parameter = |input: &FnArg| {
        let FnArg::Typed(typed) = input else { return None };
        let Pat::Ident(pattern) = &*typed.pat else { return None };
        let written = pattern.ident.unraw().to_string();
        Some((written.trim_start_matches('_').to_owned(), Kind::of(&typed.ty)?))
    };
    let parameters = function.sig.inputs.iter().map(parameter).collect::<Option<_>>();
    let ReturnType::Type(_, result) = &function.sig.output else { panic!("{module}{name} returns nothing") };
    Signature {
        module: module.into(),
        generics: function.sig.generics.type_params().map(|generic| generic.ident.to_string()).collect(),
        parameters: parameters.unwrap_or_else(|| panic!("each parameter of {module}{name} must be `name: Kind`")),
        result: Kind::of(result).filter(|result| result.name != "Result"),
        handles: listed(function, "For:"),
        aliases: listed(function, "Also:"),
        shortcut: listed(function, "Shortcut:").pop(),
        labels: Labels {
            pattern: listed(function, "Pattern:").pop(),
            effect: listed(function, "Effect:").pop(),
            polling: listed(function, "Polling:").pop(),
            is_observed: listed(function, "Observed:") != ["never"],
        },
        name,
    }
}

/// The names in a line of documentation like `For: Comm, Win.`
fn listed(function: &ItemFn, label: &str) -> Vec<String> {
    let line = source::labelled(&function.attrs, label).unwrap_or_default();
    line.split([',', '.', ' ']).filter(|name| !name.is_empty()).map(String::from).collect()
}
