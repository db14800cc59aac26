//! The C functions that the signatures stand for: one for each kind of handle, form and width.

use crate::kinds::{CParameter, CType, Form, Kinds, Variant};
use crate::signatures::{self, Kind, Labels, Signature};

pub struct Argument {
    pub name: String,
    pub kind: Kind,
    pub parameters: Vec<CParameter>,
    /// It is the `Form` of a persistent export.
    pub is_init: bool,
}

pub struct Export {
    /// The C name, and then its aliases.
    pub names: Vec<String>,
    /// The Rust function's path below `api`, with its type arguments.
    pub function: String,
    /// The function of `ffi::shortcut` to try first.
    pub shortcut: Option<String>,
    pub arguments: Vec<Argument>,
    /// `None` for an error code.
    pub result: Option<CType>,
    pub variant: Variant,
    pub labels: Labels,
}

impl Export {
    pub fn parameters(&self) -> impl Iterator<Item = &CParameter> {
        self.arguments.iter().flat_map(|argument| &argument.parameters)
    }

    /// Whether it belongs to the tool interface, which has its own error codes.
    pub fn is_mpi_t(&self) -> bool {
        self.names[0].starts_with("MPI_T_")
    }

    /// Every exported name, with the profiling ones.
    pub fn symbols(&self) -> impl Iterator<Item = String> {
        self.names.iter().flat_map(|name| [name.clone(), format!("P{name}")])
    }
}

pub fn all() -> Vec<Export> {
    let kinds = Kinds::load();
    let mut exports = Vec::new();
    for signature in signatures::all() {
        let handles: Vec<_> = signature.handles.iter().map(String::as_str).collect();
        for (index, handle) in if handles.is_empty() { vec![""] } else { handles }.into_iter().enumerate() {
            let used: Vec<_> = signature.parameters.iter().map(|(_, kind)| kind.for_handle(handle)).collect();
            let widths = if used.iter().any(|kind| kinds.has_large_form(kind)) { 2 } else { 1 };
            let forms = used.iter().map(|kind| kinds.forms(kind)).max().unwrap_or(1);
            for form in Form::ALL.into_iter().take(forms) {
                for large in [false, true].into_iter().take(widths) {
                    let mut export = one(&kinds, &signature, handle, Variant { large, form });
                    if index == 0 && form == Form::Blocking && !large {
                        export.names.extend(signature.aliases.iter().cloned());
                    }
                    exports.push(export);
                }
            }
        }
    }
    exports.sort_by(|left, right| left.names.cmp(&right.names));
    exports
}

fn one(kinds: &Kinds, signature: &Signature, handle: &str, variant: Variant) -> Export {
    let argument = |(name, kind): &(String, Kind)| {
        let name = if name == "handle" && !handle.is_empty() { handle_parameter(handle) } else { name.clone() };
        let kind = kind.for_handle(handle);
        let is_init = variant.form == Form::Persistent && kinds.forms(&kind) > 1;
        Argument { parameters: kinds.expand(&kind, &name, variant), name, kind, is_init }
    };
    let type_argument = |generic: &String| if generic == "H" { format!("arg::{handle}") } else { "ThisAbi".into() };
    let type_arguments: Vec<_> = signature.generics.iter().map(type_argument).collect();
    Export {
        names: vec![c_name(&signature.name, handle, variant)],
        function: format!("{}{}::<{}>", signature.module, signature.name, type_arguments.join(", ")),
        shortcut: signature.shortcut.clone(),
        variant,
        labels: signature.labels.clone(),
        arguments: signature.parameters.iter().map(argument).collect(),
        result: signature
            .result
            .as_ref()
            .map(|kind| kinds.expand(&kind.for_handle(handle), "", variant).remove(0).ctype),
    }
}

fn handle_parameter(handle: &str) -> String {
    if handle == "Type" { "datatype".into() } else { handle.to_lowercase() }
}

fn c_name(function: &str, handle: &str, variant: Variant) -> String {
    let (prefix, function) = function.strip_prefix("mpix_").map_or(("MPI", function), |rest| ("MPIX", rest));
    let stem = if handle.is_empty() { function.to_owned() } else { format!("{handle}_{function}") };
    let mut stem = match variant.form {
        Form::Blocking => stem,
        Form::Nonblocking => format!("i{stem}"),
        Form::Persistent => format!("{stem}_init"),
    };
    stem[..1].make_ascii_uppercase();
    format!("{prefix}_{stem}{}", if variant.large { "_c" } else { "" })
}
