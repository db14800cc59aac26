//! Writes a C program that checks an ABI against the `mpi.h` that it is compiled with. A prototype that differs is a
//! compile error; a value or layout that differs is printed, and the program fails.

use crate::export::{self, Export};
use crate::kinds::CType;
use crate::values::{self, Definition, Value};

/// What to check of one ABI.
pub struct Abi {
    pub name: &'static str,
    value_files: &'static [&'static str],
    /// C expressions that must hold.
    layout: &'static [&'static str],
}

pub const ABIS: [Abi; 3] = [
    Abi {
        name: "standard",
        value_files: &["constants.rs", "ffi/predefined.rs"],
        layout: &[
            "sizeof(MPI_Status) == 32 && offsetof(MPI_Status, MPI_SOURCE) == 0",
            "offsetof(MPI_Status, MPI_TAG) == 4 && offsetof(MPI_Status, MPI_ERROR) == 8",
            "sizeof(MPI_Comm) == sizeof(void *) && sizeof(MPI_Request) == sizeof(void *)",
            "(intptr_t)MPI_UNWEIGHTED == 10 && (intptr_t)MPI_WEIGHTS_EMPTY == 11",
            "(intptr_t)MPI_COMM_DUP_FN == 1 && (intptr_t)MPI_T_PVAR_ALL_HANDLES == 1",
        ],
    },
    Abi {
        name: "mpich",
        value_files: &["abi-mpich/constants.rs", "abi-mpich/handles.rs"],
        layout: &[
            "sizeof(MPI_Status) == 20 && offsetof(MPI_Status, MPI_SOURCE) == 8",
            "offsetof(MPI_Status, MPI_TAG) == 12 && offsetof(MPI_Status, MPI_ERROR) == 16",
            "sizeof(MPI_Comm) == sizeof(int) && sizeof(MPI_Request) == sizeof(int)",
            "MPI_FILE_NULL == NULL",
        ],
    },
    Abi {
        name: "openmpi",
        value_files: &["abi-openmpi/constants.rs", "abi-openmpi/objects.rs"],
        layout: &[
            "sizeof(MPI_Status) == 24 && offsetof(MPI_Status, MPI_SOURCE) == 0",
            "offsetof(MPI_Status, MPI_TAG) == 4 && offsetof(MPI_Status, MPI_ERROR) == 8",
            "sizeof(MPI_Comm) == sizeof(void *) && sizeof(MPI_Request) == sizeof(void *)",
            "(intptr_t)MPI_UNWEIGHTED == 2 && (intptr_t)MPI_WEIGHTS_EMPTY == 3",
            "(intptr_t)MPI_T_PVAR_ALL_HANDLES == -1",
            "OMPI_COMM_TYPE_HWTHREAD == 1 && OMPI_COMM_TYPE_SOCKET == 6 && OMPI_COMM_TYPE_HOST == 9",
        ],
    },
];

const COMMON_LAYOUT: [&str; 2] = [
    "sizeof(MPI_Aint) == sizeof(void *) && sizeof(MPI_Count) == 8 && sizeof(MPI_Offset) == 8",
    "sizeof(MPI_File) == sizeof(void *) && sizeof(MPI_T_pvar_handle) == sizeof(void *)",
];

/// `header` is the preprocessed `mpi.h` with its macros (`cc -E -dD`). Older headers lack some names, and only those
/// that it mentions are checked.
pub fn program(abi: &Abi, header: &str) -> String {
    let words: std::collections::HashSet<_> =
        header.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    // Open MPI defines what MPI-3.0 removed as macros that stop the compiler.
    let is_value = |name: &str| words.contains(name) && !header.contains(&format!("#define {name} THIS_SYMBOL_WAS"));
    let is_function = |name: &str| words.contains(name) && !header.contains(&format!("#define {name}("));
    let mut source = String::from("#include <mpi.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <stdio.h>\n\n");
    let mut prototypes = 0;
    for export in export::all() {
        // MPI_Pcontrol is variadic in C, and the `_c` names of the partitioned calls vary between headers.
        for name in export.names.iter().take(1).filter(|name| is_function(name) && *name != "MPI_Pcontrol") {
            source += &prototype(name, &export);
            prototypes += 1;
        }
    }
    let values = abi.value_files.iter().flat_map(|path| values::in_file(path));
    let equalities = values.filter(|value| is_value(&value.name)).map(|Value { name, definition }| match definition {
        Definition::Address(symbol) => format!("(void *){name} == (void *)&{symbol}"),
        Definition::Number(number) => format!("(uint32_t){name} == {number}u"),
        Definition::Constant { value, .. } => format!("(intptr_t){name} == {value}"),
    });
    let checks: Vec<_> =
        equalities.chain(abi.layout.iter().chain(&COMMON_LAYOUT).map(|fact| (*fact).to_owned())).collect();
    source += "\nint main(void)\n{\n    int failed = 0;\n";
    for check in &checks {
        source += &format!("    if (!({check}))\n        failed++, puts(\"does not hold: {check}\");\n");
    }
    let totals = format!("{prototypes} prototypes and {} values", checks.len());
    source + &format!("    printf(\"checked {totals}; %d differ\\n\", failed);\n    return failed != 0;\n}}\n")
}

/// A second declaration, which conflicts with the header's unless they agree.
fn prototype(name: &str, export: &Export) -> String {
    let parameters: Vec<_> = export.parameters().map(|parameter| c_type(&parameter.ctype)).collect();
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    format!("{} {name}({parameters});\n", c_type(export.result.as_ref().unwrap_or(&CType::int())))
}

fn c_type(CType { is_const, base, stars }: &CType) -> String {
    match base.as_str() {
        "int[3]" => "int (*)[3]".into(),
        _ => format!("{}{base}{}", if *is_const { "const " } else { "" }, "*".repeat(*stars)),
    }
}
