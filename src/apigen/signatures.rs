//! The signatures of the public functions in `ffi/api`.

use std::path::Path;

use syn::{Expr, FnArg, GenericArgument, Item, ItemFn, Lit, Meta, Pat, PathArguments, ReturnType, Type, Visibility};

/// A parameter's type, such as `Out<Count>`. The face's own type parameter is left out.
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
}

pub fn all() -> Vec<Signature> {
    let root = crate::sources().join("ffi/api");
    crate::rust_files(&root).iter().flat_map(|path| in_file(&root, path)).collect()
}

fn in_file(root: &Path, path: &Path) -> Vec<Signature> {
    let file = syn::parse_file(&crate::read(path)).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let relative = path.strip_prefix(root).expect("the file is below the root").with_extension("");
    let parts = relative.iter().filter(|part| *part != "mod");
    let module: String = parts.map(|part| format!("{}::", part.display())).collect();
    let functions = file.items.iter().filter_map(|item| match item {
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
        let written = pattern.ident.to_string();
        Some((written.trim_start_matches("r#").trim_start_matches('_').to_owned(), Kind::of(&typed.ty)?))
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
        name,
    }
}

/// The names in a line of documentation like `For: Comm, Win.`
fn listed(function: &ItemFn, label: &str) -> Vec<String> {
    let lines = function.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) => match &pair.value {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) => {
                Some(line.value().trim().strip_prefix(label)?.to_owned())
            }
            _ => None,
        },
        _ => None,
    });
    lines
        .flat_map(|line| {
            line.split([',', '.', ' ']).filter(|name| !name.is_empty()).map(String::from).collect::<Vec<_>>()
        })
        .collect()
}
