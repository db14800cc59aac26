//! The source of the module `mpi`: the declarations of `mpif.h`, and an interface for each subroutine. It defines no
//! procedure, so compiling it yields `mpi.mod` and nothing that a program must link.

use super::include;
use super::predefined::SIZED_TYPES;
use super::role::{Role, Shape};
use super::routine::{self, Parameter, Routine};

/// The standard's `LOGICAL` arguments, for a kind that does not say so itself.
const LOGICALS: [&str; 7] = ["flag", "periods", "remain_dims", "reorder", "high", "commute", "weighted"];

pub fn text() -> String {
    let exports = crate::export::all();
    let subroutines = routine::all(&exports).into_iter().filter(|routine| routine.export.result.is_none());
    let interfaces: String = subroutines.map(|routine| interfaces(&routine)).collect();
    let sync = subroutine("MPI_F_sync_reg", &[("buf", unchecked("type(*)", "buf"))]);
    format!(
        "! Ferrule MPI: the module `mpi`. Generated; do not edit.\nmodule mpi\nimplicit none\n{}{interfaces}{}{}{}end module\n",
        include::body(),
        with_profiling_name("MPI_F_sync_reg", &sync),
        sizeof("MPI"),
        sizeof("PMPI"),
    )
}

fn with_profiling_name(name: &str, subroutine: &str) -> String {
    format!("interface\n{subroutine}end interface\nprocedure({name}) :: P{name}\n")
}

/// The standard's name for a dummy argument, which a program may use as a keyword. C's name is free, and may differ.
fn keyword(routine: &Routine, parameter: &Parameter) -> String {
    let (owner, operation) = routine.stem.split_once('_').unwrap_or_default();
    let is_of_object = matches!(owner, "comm" | "type" | "win" | "file" | "session");
    match parameter.c.name.as_str() {
        "indx" => "index".into(),
        "count" if routine.stem.ends_with("some") => "incount".into(),
        "file" if operation == "call_errhandler" => "fh".into(),
        "function" if is_of_object => format!("{owner}_errhandler_fn"),
        name @ ("copy_fn" | "delete_fn") if is_of_object => format!("{owner}_{}", name.replace("_fn", "_attr_fn")),
        name @ ("keyval" | "name") if is_of_object => format!("{owner}_{name}"),
        name => name.into(),
    }
}

fn interfaces(routine: &Routine) -> String {
    let present = || routine.parameters.iter().filter(|parameter| parameter.role != Role::Absent);
    let keywords: Vec<_> = present().map(|parameter| keyword(routine, parameter)).collect();
    let written = |name: &str, base_pointer: &str| {
        let dummy = |(parameter, name): (_, &'_ String)| declaration(routine, parameter, name, base_pointer);
        let mut dummies: Vec<_> =
            keywords.iter().map(String::as_str).zip(present().zip(&keywords).map(dummy)).collect();
        dummies.extend(routine.has_ierror().then(|| ("ierror", "integer :: ierror".into())));
        subroutine(name, &dummies)
    };
    let address = "integer(MPI_ADDRESS_KIND)";
    if !routine.has_pointer_form() {
        return with_profiling_name(routine.name, &written(routine.name, address));
    }
    let generic = |name: String| {
        let specifics = written(&name, address) + &written(&format!("{name}_cptr"), "type(c_ptr)");
        format!("interface {name}\n{specifics}end interface\n")
    };
    generic(routine.name.into()) + &generic(format!("P{}", routine.name))
}

/// `dummies` are names with their declarations.
fn subroutine(name: &str, dummies: &[(&str, String)]) -> String {
    let rows: Vec<_> =
        dummies.chunks(4).map(|row| row.iter().map(|dummy| dummy.0).collect::<Vec<_>>().join(", ")).collect();
    let declarations: String = dummies.iter().map(|dummy| format!("  {}\n", dummy.1)).collect();
    let uses = if declarations.contains("c_ptr") { "  use, intrinsic :: iso_c_binding, only: c_ptr\n" } else { "" };
    let imports = "  import :: MPI_ADDRESS_KIND, MPI_OFFSET_KIND, MPI_COUNT_KIND, MPI_STATUS_SIZE\n";
    format!("subroutine {name}({})\n{uses}{imports}{declarations}end subroutine\n", rows.join(", &\n    "))
}

/// An argument of any type, kind and rank. Each compiler has its own directive for that, and skips the others.
fn unchecked(of: &str, name: &str) -> String {
    format!("{of} :: {name}(*)\n  !GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n  !DIR$ IGNORE_TKR {name}")
}

fn declaration(routine: &Routine, parameter: &Parameter, name: &str, base_pointer: &str) -> String {
    let number = match parameter.c.ctype.base.as_str() {
        _ if parameter.argument.kind.contains("Flag") || LOGICALS.contains(&name) => "logical",
        _ if routine.is_of_mpi_1() => "integer",
        "MPI_Aint" | "void" => "integer(MPI_ADDRESS_KIND)",
        "MPI_Offset" => "integer(MPI_OFFSET_KIND)",
        "MPI_Count" => "integer(MPI_COUNT_KIND)",
        "double" => "double precision",
        _ => "integer",
    };
    let (of, dimensions) = match &parameter.role {
        Role::Choice | Role::UnusedChoice => return unchecked("type(*)", name),
        Role::Numbers(Shape::Either) => return unchecked(number, name),
        Role::Procedure => ("external", ""),
        Role::BasePointer => (base_pointer, ""),
        Role::Status(Shape::Scalar) => ("integer", "(MPI_STATUS_SIZE)"),
        Role::Status(_) => ("integer", "(MPI_STATUS_SIZE, *)"),
        Role::Text | Role::OutText => ("character(len=*)", ""),
        Role::Commands | Role::Arguments | Role::ArgumentTable => ("character(len=*)", "(*)"),
        Role::Numbers(Shape::Array) | Role::Narrow(Shape::Array) | Role::Index(Shape::Array) => (number, "(*)"),
        Role::NumbersOrSentinel | Role::Handles(..) => (number, "(*)"),
        _ => (number, ""),
    };
    format!("{of} :: {name}{dimensions}")
}

fn sizeof(prefix: &str) -> String {
    let specific = |(keyword, kind, _): (&str, usize, usize)| {
        let length = if keyword == "character" { "len=*, " } else { "" };
        let dummies = [
            ("x", format!("{keyword}({length}kind={kind}) :: x(..)")),
            ("size", "integer :: size".into()),
            ("ierror", "integer :: ierror".into()),
        ];
        let text = subroutine(&format!("{prefix}_Sizeof_{keyword}{kind}"), &dummies);
        // Only some machines have the widest kinds.
        let family = if matches!(keyword, "real" | "complex") { "REAL" } else { "INT" };
        if kind > 8 { format!("#ifdef __GFC_{family}_{kind}__\n{text}#endif\n") } else { text }
    };
    format!("interface {prefix}_Sizeof\n{}end interface\n", SIZED_TYPES.map(specific).concat())
}
