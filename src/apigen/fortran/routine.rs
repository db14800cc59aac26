//! The Fortran routines: one for each name of each C function that Fortran has too.

use super::role::{self, OF_MPI_1, Role};
use crate::export::{Argument, Export};
use crate::kinds::{CParameter, HANDLE_KINDS};

pub struct Parameter<'a> {
    pub role: Role,
    pub argument: &'a Argument,
    pub c: &'a CParameter,
}

pub struct Routine<'a> {
    /// As in C.
    pub name: &'a str,
    /// The name in lower case, without `MPI_`.
    pub stem: String,
    pub export: &'a Export,
    /// One for each C parameter, with those that Fortran lacks.
    pub parameters: Vec<Parameter<'a>>,
}

impl Routine<'_> {
    pub fn has_ierror(&self) -> bool {
        self.export.result.is_none() && self.stem != "pcontrol"
    }

    pub fn is_of_mpi_1(&self) -> bool {
        OF_MPI_1.contains(&self.stem.as_str())
    }

    /// Whether it has a second name, ending in `_cptr`, that takes a `TYPE(C_PTR)`.
    pub fn has_pointer_form(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.role == Role::BasePointer)
    }
}

/// The call, if `ffi/fortran` has a function for the whole routine because its callbacks or values differ from C's.
pub fn own_call(routine: &Routine) -> Option<String> {
    let (owner, operation) = match routine.stem.as_str() {
        "attr_put" => ("comm", "set_attr"),
        "attr_get" => ("comm", "get_attr"),
        "keyval_create" => ("comm", "create_keyval"),
        "errhandler_create" => ("comm", "create_errhandler"),
        stem => stem.split_once('_')?,
    };
    let kind = HANDLE_KINDS.into_iter().find(|kind| kind.eq_ignore_ascii_case(owner))?;
    let word = if routine.is_of_mpi_1() { "c_int" } else { "isize" };
    let (function, object) = match operation {
        "set_attr" | "get_attr" => {
            (format!("{operation}::<ThisAbi, arg::{kind}, {word}>"), format!("error_owner::<ThisAbi, arg::{kind}>(p0)"))
        }
        "create_keyval" => (format!("create_keyval::<ThisAbi, arg::{kind}, {word}>"), "0".into()),
        "create_errhandler" => (format!("create_errhandler::<ThisAbi, arg::{kind}>"), "0".into()),
        "create" if kind == "Op" => ("op_create::<ThisAbi>".into(), "0".into()),
        _ => return None,
    };
    let passed: Vec<_> = (0..routine.parameters.len()).map(|position| format!("p{position}")).collect();
    Some(format!("let result = code::<ThisAbi>({function}({}), {:?}, {object});\n", passed.join(", "), routine.name))
}

/// Where a routine's three callbacks and their state start, and the function that makes C's of them.
pub fn callback_adapter(routine: &Routine) -> Option<(usize, &'static str)> {
    match routine.stem.as_str() {
        "grequest_start" => Some((0, "request_callbacks([p0, p1, p2], p3)")),
        "register_datarep" => Some((1, "datarep_callbacks::<ThisAbi>([p1, p2, p3], p4, &[{NULLS}])")),
        _ => None,
    }
}

fn can_pass_callbacks(routine: &Routine) -> bool {
    let has_some = routine.parameters.iter().any(|parameter| matches!(parameter.role, Role::Procedure | Role::Word));
    !has_some || own_call(routine).is_some() || callback_adapter(routine).is_some()
}

pub fn is_only_in_c(name: &str) -> bool {
    let endings = ["_c", "_c2f", "_f2c", "_toint", "_fromint", "_c2f08", "_f082c", "_f082f", "_f2f08"];
    name.contains("_T_") || endings.iter().any(|ending| name.ends_with(ending))
}

fn one<'a>(export: &'a Export, name: &'a str) -> Option<Routine<'a>> {
    let stem = name.trim_start_matches("MPI_").to_lowercase();
    let flat = export.arguments.iter().flat_map(|argument| argument.parameters.iter().map(move |c| (argument, c)));
    let parameter =
        |(position, (argument, c))| Some(Parameter { role: role::of(&stem, position, argument, c)?, argument, c });
    let parameters = flat.enumerate().map(parameter).collect::<Option<_>>()?;
    let returns_number = export.result.as_ref().is_none_or(|result| ["double", "MPI_Aint"].contains(&&*result.base));
    let routine = Routine { name, stem, export, parameters };
    (returns_number && can_pass_callbacks(&routine)).then_some(routine)
}

/// The names that Fortran should have, each with its export.
fn wanted(exports: &[Export]) -> impl Iterator<Item = (&Export, &str)> {
    let named = exports.iter().flat_map(|export| export.names.iter().map(move |name| (export, name.as_str())));
    named.filter(|(_, name)| !is_only_in_c(name))
}

/// Leaves out a function with a parameter that no rule covers. The test below names it.
pub fn all(exports: &[Export]) -> Vec<Routine<'_>> {
    wanted(exports).filter_map(|(export, name)| one(export, name)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_standard_function_has_a_routine() {
        let exports = crate::export::all();
        let lacking = super::wanted(&exports).filter(|(export, name)| super::one(export, name).is_none());
        let lacking: Vec<_> = lacking.map(|(_, name)| name).filter(|name| name.starts_with("MPI_")).collect();
        assert!(lacking.is_empty(), "apigen/fortran has no rule for a parameter of {lacking:?}");
    }
}
