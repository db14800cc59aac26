//! Tests that the header and the libraries offer the whole of MPI-5.0, and that our tests use the whole of it.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::cases::{entries, test_files};
use crate::compile::{Compiler, WARNINGS, output_of};
use crate::options::repository;
use crate::trial::Trial;

/// The C functions of MPI-5.0, one on each line.
const FUNCTIONS: &str = include_str!("functions.txt");

/// A name, a compiler, and how to tell it the language.
const DIALECTS: [(&str, &str, [&str; 2]); 3] =
    [("c89", "cc", ["-xc", "-std=c89"]), ("c11", "cc", ["-xc", "-std=c11"]), ("cxx", "c++", ["-xc++", "-std=c++11"])];

pub fn trials<'a>(stage: &'a Path, compiler: &'a Compiler) -> Vec<Trial<'a>> {
    let mut trials = Vec::new();
    for (dialect, cc, flags) in DIALECTS {
        let name = format!("interface::the_header_is_clean_{dialect}");
        trials.push(match Command::new(cc).arg("--version").output() {
            Ok(_) => Trial::new(name, move || compile_dialect(stage, cc, flags)),
            Err(_) => Trial::left_out(name, &format!("there is no {cc}")),
        });
    }
    trials.push(Trial::new("interface::every_abi_exports_every_function".into(), || check_libraries(stage)));
    trials.push(Trial::new("interface::some_test_uses_every_function".into(), || check_coverage(compiler)));
    trials
}

fn compile_dialect(stage: &Path, cc: &str, flags: [&str; 2]) -> Result<()> {
    let mut command = Command::new(cc);
    command.args(flags).args(WARNINGS).args(["-pedantic", "-fsyntax-only", "-I"]).arg(stage.join("include"));
    output_of(command.arg(repository().join("c-tests/runner/programs/dialect.c"))).map(drop)
}

fn check_libraries(stage: &Path) -> Result<()> {
    let mut libraries = vec![stage.join("lib/libmpi_abi.so.1")];
    for folder in entries(&stage.join("lib/ferrule"))?.iter().filter(|path| path.is_dir()) {
        let is_main_library = |path: &Path| path.file_stem() == Some("libmpi.so".as_ref());
        libraries.extend(entries(folder)?.into_iter().filter(|path| is_main_library(path)));
    }
    ensure!(libraries.len() > 1, "no library for other MPIs' programs is in {}", stage.display());
    for library in libraries {
        let exports = symbols(&library, "--defined-only")?;
        expect_all(&exports, "", &format!("{} lacks", library.display()))?;
        expect_all(&exports, "P", &format!("{} lacks the profiling name of", library.display()))?;
    }
    Ok(())
}

fn check_coverage(compiler: &Compiler) -> Result<()> {
    let mut imports = HashSet::new();
    for file in test_files()? {
        imports.extend(symbols(&compiler.test_program(&file.name)?, "--undefined-only")?);
    }
    expect_all(&imports, "", "no test imports")
}

fn expect_all(symbols: &HashSet<String>, prefix: &str, complaint: &str) -> Result<()> {
    let missing: Vec<_> = FUNCTIONS.lines().filter(|name| !symbols.contains(&format!("{prefix}{name}"))).collect();
    let total = FUNCTIONS.lines().count();
    ensure!(missing.is_empty(), "{complaint} {} of {total} functions: {}", missing.len(), missing.join(" "));
    Ok(())
}

fn symbols(binary: &Path, which: &str) -> Result<HashSet<String>> {
    let listing = output_of(Command::new("nm").args(["--dynamic", which]).arg(binary))?;
    Ok(listing.lines().filter_map(|line| line.split_whitespace().last()).map(String::from).collect())
}
