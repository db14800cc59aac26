//! What `mpifort` adds for Fortran. A compiled module suits only the compiler that made it, so for any compiler but the
//! one that the tree was laid with, the module `mpi` is compiled on first use into the user's cache.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs, io};

use crate::{joined, language};

const SOURCE_ENDINGS: [&str; 8] = ["f", "for", "ftn", "f77", "f90", "f95", "f03", "f08"];

pub fn flags(prefix: &Path, compiler: &[OsString], arguments: &[OsString]) -> Vec<OsString> {
    let source = prefix.join("share/ferrule/mpi.F90");
    // A compiler that does not run is reported when it is asked to compile.
    let (Ok(text), Ok(version)) = (fs::read(&source), run(compiler, &["--version".into()], Path::new("."))) else {
        return Vec::new();
    };
    let version = String::from_utf8_lossy(&version.stdout);
    let mut flags = Vec::new();
    let laid_with = fs::read_to_string(source.with_extension("mod.compiler")).unwrap_or_default();
    if laid_with.is_empty() || laid_with != version {
        let mut key = DefaultHasher::new();
        (compiler, &version, text).hash(&mut key);
        match cached_module(compiler, &source, key.finish()) {
            Ok(folder) => flags.push(joined("-I", folder)),
            Err(error) => eprintln!("ferrule: warning: `use mpi` will not compile, though mpif.h will: {error}"),
        }
    }
    if refuses_mismatches(&version) && arguments.iter().any(|argument| includes_header(Path::new(argument))) {
        flags.push("-fallow-argument-mismatch".into());
    }
    flags
}

fn run(compiler: &[OsString], arguments: &[OsString], folder: &Path) -> io::Result<Output> {
    let program = Path::new(&compiler[0]);
    let program = if program.components().count() > 1 { std::path::absolute(program)? } else { program.into() };
    let mut command = Command::new(program);
    command.args(&compiler[1..]).args(arguments).env(language::ACTIVE, "1").env("LC_ALL", "C");
    command.current_dir(folder).output()
}

/// The folder that holds `mpi.mod`. The file appears there in one step, since a parallel build runs many of us.
fn cached_module(compiler: &[OsString], source: &Path, key: u64) -> Result<PathBuf, String> {
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let cache = cache.ok_or("there is no place for the module, because neither XDG_CACHE_HOME nor HOME is set")?;
    let folder = cache.join(format!("ferrule-mpi/fortran-{key:016x}"));
    if folder.join("mpi.mod").exists() {
        return Ok(folder);
    }
    let unwritable = |error| format!("cannot write to {}: {error}; XDG_CACHE_HOME chooses the place", folder.display());
    let scratch = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder)).map_err(unwritable)?;
    let output = run(compiler, &["-c".into(), source.into()], scratch.path()).map_err(|error| error.to_string())?;
    let made = scratch.path().join("mpi.mod");
    if !output.status.success() || !made.exists() {
        let said: Vec<_> = String::from_utf8_lossy(&output.stderr).lines().take(8).map(String::from).collect();
        return Err(format!("{} cannot compile {}\n{}", compiler[0].display(), source.display(), said.join("\n")));
    }
    fs::rename(made, folder.join("mpi.mod")).map_err(unwritable)?;
    Ok(folder)
}

/// From version 10, gfortran refuses a file that passes buffers of two types to a routine with no interface.
fn refuses_mismatches(version: &str) -> bool {
    let number = version.lines().next().and_then(|line| line.strip_prefix("GNU Fortran")?.rsplit_once(") "));
    number.and_then(|(_, number)| number.split('.').next()?.parse::<u32>().ok()).is_some_and(|major| major >= 10)
}

fn includes_header(path: &Path) -> bool {
    let is_source =
        path.extension().is_some_and(|ending| SOURCE_ENDINGS.iter().any(|one| ending.eq_ignore_ascii_case(one)));
    is_source && path.is_file() && fs::read(path).is_ok_and(|text| text.windows(6).any(|word| word == b"mpif.h"))
}
