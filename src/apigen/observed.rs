//! Writes the path that an export takes while calls are observed: through `ffi::observe`, with its description. That
//! follows from the kinds of its parameters, and from the labels in its documentation where the kinds do not tell.

use syn::Item;

use crate::export::{Argument, Export};
use crate::kinds::{CParameter, Form};
use crate::source;

/// The file below `src` that declares the types of a description.
pub const DESCRIPTION_FILE: &str = "ffi/observe/description.rs";

pub const PRELUDE: &str = "\
use observe::{Access, Description, Effect, Name, Pattern, Polling};
static OBSERVED: observe::AbiInfo = observe::AbiInfo::new::<ThisAbi>(|kind, word| ThisAbi::decode(kind, word as _));
";

/// Calls that return no error code only look something up.
pub fn is_observed(export: &Export) -> bool {
    export.result.is_none() && !export.is_mpi_t() && export.labels.is_observed
}

/// The variants of `Name`: the parameters that the observer reads.
pub struct Names(Vec<String>);

impl Names {
    pub fn load() -> Self {
        let variants = source::parse(&source::root().join(DESCRIPTION_FILE)).into_iter().find_map(|item| match item {
            Item::Enum(item) if item.ident == "Name" => Some(item.variants),
            _ => None,
        });
        let variants = variants.unwrap_or_else(|| panic!("{DESCRIPTION_FILE} has no enum Name"));
        Self(variants.iter().map(|variant| variant.ident.to_string()).collect())
    }

    fn of(&self, parameter: &CParameter) -> &str {
        let letters = parameter.name.replace('_', "");
        self.0.iter().find(|variant| variant.eq_ignore_ascii_case(&letters)).map_or("Other", String::as_str)
    }
}

/// Statements that run the function `plain`, which has the export's parameters.
pub fn statements(export: &Export, plain: &str, names: &Names) -> String {
    let (name, effect, pattern, polling) = (&export.names[0], effect(export), pattern(export), polling(export));
    let (is_large_count, exposes_memory) = (export.variant.large, exposes_memory(export));
    let description = format!(
        "&Description {{ effect: Effect::{effect}, pattern: Pattern::{pattern}, polling: {polling}, \
         is_large_count: {is_large_count}, exposes_memory: {exposes_memory} }}"
    );
    let describe = |argument, c| format!("(Name::{}, Access::{}), ", names.of(c), access(effect, argument, c));
    let parameters: String = (export.arguments.iter())
        .flat_map(|argument| argument.parameters.iter().map(move |parameter| describe(argument, parameter)))
        .collect();
    let words: String = export.parameters().map(|parameter| format!("r#{} as usize, ", parameter.name)).collect();
    let restored: String = (0..export.parameters().count()).map(|index| format!("_words[{index}] as _, ")).collect();
    format!(
        "    observe::call(&OBSERVED, {name:?}, {description}, &[{parameters}], &[{words}], |_words| {plain}({restored}))\n"
    )
}

pub fn polling(export: &Export) -> String {
    format!("Polling::{}", export.labels.polling.as_deref().unwrap_or("None"))
}

/// Whether a parameter is of this kind, or of one that holds it.
fn has(export: &Export, kind: &str) -> bool {
    export.arguments.iter().any(|argument| argument.kind.contains(kind))
}

/// Whether it returns a handle of this kind through a parameter.
fn creates(export: &Export, handle: &str) -> bool {
    export.arguments.iter().any(|argument| argument.kind.contains("Out") && argument.kind.contains(handle))
}

fn effect(export: &Export) -> &str {
    match (&export.labels.effect, export.variant.form) {
        (Some(label), _) => label,
        (None, Form::Persistent) => "Persistent",
        (None, Form::Nonblocking) => "Nonblocking",
        (None, Form::Blocking) if creates(export, "Request") => "Nonblocking",
        (None, Form::Blocking) => "Blocking",
    }
}

fn pattern(export: &Export) -> &str {
    if let Some(label) = &export.labels.pattern {
        return label;
    }
    let has = |kind| has(export, kind);
    assert!(!has("CollectiveForm"), "{} is a collective, and needs a `Pattern:` line", export.names[0]);
    let (sends, receives) = (has("SendBuffer") && has("Dest"), has("RecvBuffer") && (has("Source") || has("Message")));
    let takes_comm = export.arguments.iter().any(|argument| argument.kind.name == "Comm");
    match () {
        _ if sends && receives => "SendReceive",
        _ if receives && has("Dest") => "SendReceiveReplace",
        _ if sends => "Send",
        _ if receives => "Receive",
        _ if has("ReadItems") => "FileRead",
        _ if has("WriteItems") => "FileWrite",
        _ if has("SentItems") && has("FetchedItems") => "GetAccumulate",
        _ if has("SentItems") => "Put",
        _ if has("FetchedItems") => "Get",
        _ if takes_comm && ["Comm", "Win", "File"].iter().any(|handle| creates(export, handle)) => "Barrier",
        _ => "None",
    }
}

/// Whether it adds `size` bytes to a window.
fn exposes_memory(export: &Export) -> bool {
    has(export, "Win")
        && export.arguments.iter().any(|argument| argument.name == "size" && argument.kind.name == "Aint")
}

fn access(effect: &str, argument: &Argument, parameter: &CParameter) -> String {
    let ctype = &parameter.ctype;
    match (argument.kind.name.as_str(), ctype.handle_kind(), ctype.stars) {
        (_, Some("Comm"), 0) => "Comm".into(),
        (_, Some("Request"), 0) if effect == "Inspect" => "Inspected".into(),
        (_, None, 1) if ["MPI_Count", "MPI_Aint"].contains(&ctype.base.as_str()) => "WideArray".into(),
        ("InOut" | "OneRequest" | "Requests" | "ConstRequests", Some(kind), 1) => format!("InOut(Kind::{kind})"),
        ("Array" | "OutArray", ..) => "Plain".into(),
        (_, Some(kind), 1) if !ctype.is_const && effect != "Lookup" => format!("Out(Kind::{kind})"),
        _ => "Plain".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_follows_from_the_declaration() {
        let exports = crate::export::all();
        for (name, expected) in [
            ("MPI_Ssend", "Blocking Send"),
            ("MPI_Issend_c", "Nonblocking Send"),
            ("MPI_Send_init", "Persistent Send"),
            ("MPI_Recv_init", "Persistent Receive"),
            ("MPI_Imrecv", "Nonblocking Receive"),
            ("MPI_Isendrecv", "Nonblocking SendReceive"),
            ("MPI_Sendrecv_replace", "Blocking SendReceiveReplace"),
            ("MPI_Gatherv_init_c", "Persistent Gather"),
            ("MPI_Comm_idup", "Nonblocking Barrier"),
            ("MPI_File_open", "Blocking Barrier"),
            ("MPI_Comm_create_group", "Blocking None"),
            ("MPI_File_iwrite_at", "Nonblocking FileWrite"),
            ("MPI_Rget_accumulate", "Nonblocking GetAccumulate"),
            ("MPI_Improbe", "MatchedProbe None"),
        ] {
            let export = exports.iter().find(|export| export.names[0] == name).unwrap();
            assert_eq!(format!("{} {}", effect(export), pattern(export)), expected, "{name}");
        }
    }

    #[test]
    fn every_name_that_the_observer_reads_is_some_parameter() {
        let (names, exports) = (Names::load(), crate::export::all());
        let used: Vec<_> = exports.iter().flat_map(Export::parameters).map(|parameter| names.of(parameter)).collect();
        assert_eq!(names.0.iter().find(|name| !used.contains(&name.as_str())), None);
    }
}
