//! Writes the exports as Rust. Each has one private body that decodes, calls and raises, and its public names jump to
//! that body, so the library never calls an export that a profiling tool may have replaced.

use std::collections::BTreeSet;

use crate::export::{Argument, Export};
use crate::kinds::CType;
use crate::observed::{self, Names};

const PRELUDE: &str = "\
use std::ffi::{c_char, c_int, c_void};
use ferrule_ffi::arg::{self, FromC, ToC};
use ferrule_ffi::{Abi, Kind, api, observe};
use crate::ThisAbi;
";

/// The source of an ABI's `exports` module.
pub fn module(exports: &[Export]) -> String {
    let types =
        exports.iter().flat_map(|export| export.parameters().map(|parameter| &parameter.ctype).chain(&export.result));
    let named: BTreeSet<_> = types.map(|ctype| ctype.base.as_str()).filter(|base| base.starts_with("MPI")).collect();
    let aliases = named.into_iter().map(|name| format!("type {name} = {};\n", definition(name)));
    let names = Names::load();
    let functions = exports.iter().flat_map(|export| [body(export, &names), entries(export)]);
    PRELUDE.to_owned() + observed::PRELUDE + &aliases.chain(functions).collect::<String>() + &namer(exports)
}

/// The function that finds the MPI call of a stack frame, for the report of a long wait. A table of addresses would
/// need relocations at every start-up.
fn namer(exports: &[Export]) -> String {
    let case = |export: &Export| {
        let (name, prefix) = (&export.names[0], if observed::is_observed(export) { "plain" } else { "body" });
        let polling = observed::polling(export);
        format!("    if start == {prefix}_{name} as *const () as usize {{ return Some(({name:?}, {polling})); }}\n")
    };
    let cases: String = exports.iter().map(case).collect();
    format!(
        "fn call_at(start: usize) -> Option<(&'static str, Polling)> {{\n{cases}    None\n}}\nferrule_ffi::name_calls!(call_at);\n"
    )
}

fn definition(name: &str) -> &'static str {
    match name {
        "MPI_Aint" => "isize",
        "MPI_Count" | "MPI_Offset" => "i64",
        "MPI_Fint" | "MPI_T_cb_safety" | "MPI_T_source_order" => "c_int",
        "MPI_Status" => "<ThisAbi as Abi>::Status",
        _ if name.contains("_function") => "c_void",
        _ if name == "MPI_File" || name.starts_with("MPI_T_") => "*mut c_void",
        _ => "<ThisAbi as Abi>::Handle",
    }
}

fn rust_type(ctype: &CType) -> String {
    let base = match ctype.base.as_str() {
        "int" => "c_int",
        "int[3]" => "[c_int; 3]",
        "char" => "c_char",
        "void" => "c_void",
        "double" => "f64",
        other => other,
    };
    let pointer = |depth| if depth == 0 && ctype.is_const { "*const " } else { "*mut " };
    (0..ctype.stars).rev().map(pointer).collect::<String>() + base
}

/// `(name: Type, ...) -> Type`
fn signature(export: &Export) -> String {
    let declarations =
        export.parameters().map(|parameter| format!("r#{}: {}", parameter.name, rust_type(&parameter.ctype)));
    let result = rust_type(export.result.as_ref().unwrap_or(&CType::int()));
    format!("({}) -> {result}", declarations.collect::<Vec<_>>().join(", "))
}

/// The exported functions, which are also what cbindgen reads.
pub fn entries(export: &Export) -> String {
    entries_named(export, export.symbols())
}

pub fn entries_named(export: &Export, symbols: impl IntoIterator<Item = String>) -> String {
    let (signature, first) = (signature(export), &export.names[0]);
    let passed = passed(export);
    let entry = |symbol| {
        format!(
            "#[unsafe(no_mangle)]\npub unsafe extern \"C-unwind\" fn {symbol}{signature} {{\n    unsafe {{ body_{first}({passed}) }}\n}}\n"
        )
    };
    symbols.into_iter().map(entry).collect()
}

fn decode(argument: &Argument) -> String {
    let names: Vec<_> = argument.parameters.iter().map(|parameter| format!("r#{}", parameter.name)).collect();
    let raw = if let [only] = &names[..] { only.clone() } else { format!("({})", names.join(", ")) };
    let raw = if argument.is_init { format!("arg::Init({raw})") } else { raw };
    let decoded = format!("FromC::<ThisAbi, _>::from_c({raw}, {:?})", argument.name);
    format!("            match {decoded} {{ Ok(value) => value, Err(error) => break 'call Err(error) }},\n")
}

fn body(export: &Export, names: &Names) -> String {
    let (name, function) = (&export.names[0], &export.function);
    let call = format!("api::{function}(\n{}        )", export.arguments.iter().map(decode).collect::<String>());
    let (call, ending) = match &export.result {
        // Such a function has no way to report a bad argument, and returns a value that is no handle.
        Some(_) => (format!("ToC::<ThisAbi, _>::to_c({call}, \"\")"), "result.unwrap_or(std::mem::zeroed())".into()),
        None => (call, format!("match result {{ Ok(()) => 0, Err(error) => {} }}", failure(export))),
    };
    let general = format!("    let result = 'call: {{\n        {call}\n    }};\n    {ending}\n");
    let Some(shortcut) = &export.shortcut else { return general_path(export, "body", &general, names) };
    let arguments: String = export.arguments.iter().map(decode).collect();
    let first = format!(
        "    let done = 'call: {{\n        Ok(ferrule_ffi::shortcut::{shortcut}(\n{arguments}        ))\n    }};\n    if let Ok(true) = done {{ 0 }} else {{ general_{name}({}) }}\n",
        passed(export)
    );
    // A short one is copied into the public names, which saves a jump.
    private(export, "body", &first).replacen("#[inline(never)]", "#[inline]", 1)
        + &general_path(export, "general", &general, names)
}

/// The function `{prefix}_{name}`, which runs `statements` directly or through the observer.
fn general_path(export: &Export, prefix: &str, statements: &str, names: &Names) -> String {
    if !observed::is_observed(export) {
        return private(export, prefix, statements);
    }
    let (name, signature, passed) = (&export.names[0], signature(export), passed(export));
    // Behind a shortcut, the test must stay out of the shortcut's code.
    let inline = if export.shortcut.is_some() { "never" } else { "always" };
    let choice = format!("if observe::is_on() {{ observed_{name}({passed}) }} else {{ plain_{name}({passed}) }}");
    format!(
        "#[inline({inline})]\nunsafe extern \"C-unwind\" fn {prefix}_{name}{signature} {{ unsafe {{ {choice} }} }}\n"
    ) + &private(export, "plain", statements)
        + "#[cold]\n"
        + &private(export, "observed", &observed::statements(export, &format!("plain_{name}"), names))
}

fn private(export: &Export, prefix: &str, statements: &str) -> String {
    let (name, signature) = (&export.names[0], signature(export));
    format!(
        "#[inline(never)]\nunsafe extern \"C-unwind\" fn {prefix}_{name}{signature} {{ unsafe {{\n{statements}}} }}\n"
    )
}

/// The export's parameters, as the arguments of a call.
fn passed(export: &Export) -> String {
    export.parameters().map(|parameter| format!("r#{}", parameter.name)).collect::<Vec<_>>().join(", ")
}

/// The expression that turns `error` into a code.
fn failure(export: &Export) -> String {
    let name = &export.names[0];
    if export.is_mpi_t() {
        return "ferrule_ffi::tool_code::<ThisAbi>(error)".into();
    }
    // MPI_File_open has a communicator, but its errors belong to files.
    let is_of_files =
        name.starts_with("MPI_File_") && name != "MPI_File_create_errhandler" || name.contains("_datarep");
    let owners: &[&str] = if is_of_files { &["File"] } else { &["Comm", "Win", "File", "Session"] };
    let object = export.arguments.iter().find_map(|argument| {
        let (finder, kind) = match (argument.kind.name.as_str(), &argument.kind.inner) {
            ("InOut", Some(inner)) => ("object_at", inner.name.as_str()),
            (kind, _) => ("object_in", kind),
        };
        owners.contains(&kind).then(|| format!("ferrule_ffi::{finder}::<ThisAbi, arg::{kind}, _>(r#{})", argument.name))
    });
    let object = object.unwrap_or_else(|| if is_of_files { "Kind::File.null()" } else { "0" }.into());
    format!("ferrule_ffi::raise::<ThisAbi>(error, {name:?}, {object})")
}
