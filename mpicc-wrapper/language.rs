//! The three languages, and how the compiler for each is chosen.

use std::ffi::OsString;
use std::path::Path;

/// Set for the compiler that we run. If that is a wrapper again, as after `FERRULE_CC=mpicc`, it takes the default
/// compiler and does not call itself for ever.
pub const ACTIVE: &str = "MPICC_WRAPPING";

pub struct Language {
    pub name: &'static str,
    /// How the wrapper's name starts.
    commands: &'static [&'static str],
    /// MPICH's flags that name a compiler.
    flags: &'static [&'static str],
    /// The variables that name a compiler; the first that is set wins.
    pub variables: &'static [&'static str],
    default: &'static str,
}

static C: Language = Language {
    name: "C",
    commands: &[],
    flags: &["-cc="],
    variables: &["FERRULE_CC", "MPICH_CC", "OMPI_CC"],
    default: "cc",
};

static OTHERS: [Language; 2] = [
    Language {
        name: "C++",
        commands: &["mpicxx", "mpic++", "mpiCC"],
        flags: &["-cxx="],
        variables: &["FERRULE_CXX", "MPICH_CXX", "OMPI_CXX"],
        default: "c++",
    },
    Language {
        name: "Fortran",
        commands: &["mpif"],
        flags: &["-fc=", "-f90=", "-f77="],
        variables: &["FERRULE_FC", "MPICH_FC", "OMPI_FC", "MPICH_F90", "MPICH_F77", "OMPI_F77"],
        default: "gfortran",
    },
];

impl Language {
    pub fn called(command: &Path) -> &'static Self {
        let name = command.file_name().unwrap_or_default().to_string_lossy();
        OTHERS.iter().find(|language| language.commands.iter().any(|start| name.starts_with(start))).unwrap_or(&C)
    }

    pub fn compiler_in_flag<'a>(&self, word: &'a str) -> Option<&'a str> {
        self.flags.iter().find_map(|flag| word.strip_prefix(flag))
    }

    /// The compiler's command, which may be several words (`ccache gcc`) or one path with blanks in it.
    pub fn compiler(&self, chosen: Option<String>) -> Vec<OsString> {
        let variables = if std::env::var_os(ACTIVE).is_some() { &[] } else { self.variables };
        let mut choices = chosen.into_iter().chain(variables.iter().flat_map(std::env::var));
        let command = choices.find(|command| !command.trim().is_empty()).unwrap_or_else(|| self.default.into());
        if Path::new(&command).is_file() {
            vec![command.into()]
        } else {
            command.split_whitespace().map(Into::into).collect()
        }
    }
}
