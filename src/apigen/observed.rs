//! Writes the way that an export takes while calls are observed: through `ffi::observe`, to which it describes itself.

use crate::export::{Argument, Export};
use crate::kinds::CParameter;

pub const PRELUDE: &str = "\
static OBSERVED: observe::Face = observe::Face::new::<Face>(|kind, word| Face::decode(kind, word as _));
";

/// Calls that return no error code only look something up, and `MPI_Abort` must work in a signal handler.
pub fn is_observed(export: &Export) -> bool {
    export.result.is_none() && !export.names[0].starts_with("MPI_T_") && export.names[0] != "MPI_Abort"
}

/// Statements that run the function `plain`, which has the export's parameters.
pub fn statements(export: &Export, plain: &str) -> String {
    let path = export.function.split("::<").next().unwrap_or_default();
    let operation = path.rsplit("::").next().unwrap_or_default();
    let described = export.arguments.iter().flat_map(|argument| {
        argument.parameters.iter().map(|parameter| format!(" {}{}", parameter.name, mark(argument, parameter)))
    });
    let description = format!("{} {operation}{}", export.names[0], described.collect::<String>());
    let words: String = export.parameters().map(|parameter| format!("r#{} as usize, ", parameter.name)).collect();
    let restored: String = (0..export.parameters().count()).map(|index| format!("_words[{index}] as _, ")).collect();
    format!(
        "    static MEMO: observe::Memo = observe::Memo::new();\n    observe::call(&OBSERVED, &MEMO, {description:?}, &[{words}], |_words| {plain}({restored}))\n"
    )
}

/// See `ffi::observe::site`.
fn mark(argument: &Argument, parameter: &CParameter) -> String {
    const HANDLES: &str = "Request Comm Group Datatype Op Info Errhandler Message Session Win File";
    let (base, stars) = (parameter.ctype.base.trim_start_matches("MPI_"), parameter.ctype.stars);
    let is_handle = HANDLES.split(' ').any(|handle| handle == base);
    let kind = if base == "Datatype" { "Type" } else { base };
    match (argument.kind.name.as_str(), stars) {
        (_, 0) if base == "Comm" => ":Comm".into(),
        (_, 1) if ["Count", "Aint"].contains(&base) => ":wide".into(),
        ("InOut" | "OneRequest" | "Requests" | "ConstRequests", 1) if is_handle => format!(":-{kind}"),
        ("Array" | "OutArray", _) => String::new(),
        (_, 1) if is_handle && !parameter.ctype.is_const => format!(":+{kind}"),
        _ => String::new(),
    }
}
