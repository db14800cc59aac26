//! The Fortran routines: one for each name of each C function that Fortran has too.

use super::role::{self, OF_MPI_1, Role};
use crate::export::{Argument, Export};
use crate::kinds::CParameter;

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
    (returns_number && super::entry::can_pass_callbacks(&routine)).then_some(routine)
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
