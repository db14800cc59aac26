//! Compiles C files, each only when its command, its text or a header that it includes has changed. Changes are judged
//! by content, because staging rewrites `mpi.h` every time.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use crate::cases::entries;
use crate::options::{Options, repository};

pub const WARNINGS: [&str; 3] = ["-Wall", "-Wextra", "-Werror"];

/// MPICH's `MPI_STATUSES_IGNORE` looks to GCC like an empty array, and the tests call deprecated functions on purpose.
const FOREIGN_HEADER_FLAGS: [&str; 3] =
    ["-Wno-stringop-overflow", "-Wno-deprecated-declarations", "-Wno-unknown-warning-option"];

pub struct Compiler {
    mpicc: PathBuf,
    flags: Vec<String>,
    /// Holds all that this wrapper has made.
    pub directory: PathBuf,
    /// Held while making a file that several tests share.
    shared_output: Mutex<()>,
}

impl Compiler {
    pub fn new(options: &Options) -> Result<Self> {
        let (mpicc, flags) = match (&options.foreign_mpicc, options.stage()) {
            (Some(mpicc), _) => (mpicc.clone(), foreign_flags(mpicc)?),
            (None, stage) => (stage.context("no mpicc")?.join("bin/mpicc"), vec!["-DFERRULE_HEADER".into()]),
        };
        let label = mpicc.strip_prefix(repository()).unwrap_or(&mpicc).to_string_lossy().replace('/', "-");
        let directory = repository().join("target/c-tests").join(label.trim_start_matches('-'));
        Ok(Self { mpicc, flags, directory, shared_output: Mutex::new(()) })
    }

    /// Builds `c-tests/NAME.c` with the harness.
    pub fn test_program(&self, name: &str) -> Result<PathBuf> {
        let harness = ["check", "main"].map(|part| self.shared(self.mpicc(), part, ".o", &["-c", "-O2"]));
        let objects = harness.into_iter().collect::<Result<Vec<_>>>()?;
        self.make(self.mpicc(), name, "", &objects, &["-pthread", "-lm", "-ldl"])
    }

    /// Builds the MPI program whose files are those of `c-tests/FOLDER`, one of them `main.c`.
    pub fn folder_program(&self, folder: &str) -> Result<PathBuf> {
        let sources = entries(&repository().join("c-tests").join(folder))?;
        let parts = sources.iter().filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".c"));
        let compile = |part| self.shared(self.mpicc(), &format!("{folder}/{part}"), ".o", &["-c"]);
        let objects = parts.filter(|part| *part != "main").map(compile).collect::<Result<Vec<_>>>()?;
        let _guard = self.shared_output.lock().expect("compiling does not panic");
        self.make(self.mpicc(), &format!("{folder}/main"), "", &objects, &["-pthread"])
    }

    /// Builds a program of `c-tests/runner/programs` that does not use MPI.
    pub fn plain_program(&self, name: &str) -> Result<PathBuf> {
        self.shared(Command::new("cc"), &format!("runner/programs/{name}"), "", &[])
    }

    /// Builds an MPI program of `c-tests/runner/programs`, which has its own `main`.
    pub fn mpi_program(&self, name: &str) -> Result<PathBuf> {
        self.shared(self.mpicc(), &format!("runner/programs/{name}"), "", &[])
    }

    /// Builds a library of `c-tests/runner/programs`, to be preloaded.
    pub fn mpi_tool(&self, name: &str) -> Result<PathBuf> {
        self.shared(self.mpicc(), &format!("runner/programs/{name}"), ".so", &["-shared", "-fPIC"])
    }

    fn mpicc(&self) -> Command {
        let mut command = wrapper(&self.mpicc);
        command.args(&self.flags);
        command
    }

    fn shared(&self, command: Command, name: &str, suffix: &str, flags: &[&str]) -> Result<PathBuf> {
        let _guard = self.shared_output.lock().expect("compiling does not panic");
        self.make(command, name, suffix, &[], flags)
    }

    fn make(&self, mut cc: Command, name: &str, suffix: &str, objects: &[PathBuf], flags: &[&str]) -> Result<PathBuf> {
        let output = self.directory.join(format!("{name}{suffix}"));
        let (depfile, stamp) = (output.with_added_extension("d"), output.with_added_extension("stamp"));
        cc.current_dir(repository()).args(["-std=gnu11", "-D_GNU_SOURCE", "-O1", "-g", "-Ic-tests"]).args(WARNINGS);
        cc.arg("-MMD").arg("-MF").arg(&depfile).arg("-o").arg(&output);
        cc.arg(format!("c-tests/{name}.c")).args(objects).args(flags);

        let recorded = fs::read_to_string(&stamp).ok();
        if output.exists() && recorded.is_some() && recorded == fingerprint(&cc, &depfile, objects).ok() {
            return Ok(output);
        }
        fs::create_dir_all(output.parent().context("an output has a folder")?)?;
        fs::write(&stamp, "")?;
        output_of(&mut cc)?;
        fs::write(&stamp, fingerprint(&cc, &depfile, objects)?)?;
        Ok(output)
    }
}

/// Other MPIs' wrappers may name a compiler that only their packager had.
fn wrapper(mpicc: &Path) -> Command {
    let mut command = Command::new(mpicc);
    command.env("MPICH_CC", "cc").env("OMPI_CC", "cc");
    command
}

/// Includes a run path, which some wrappers leave to the user's environment.
fn foreign_flags(mpicc: &Path) -> Result<Vec<String>> {
    let shown = output_of(wrapper(mpicc).arg("-show"))?;
    let folders = shown.split_whitespace().filter_map(|word| word.strip_prefix("-L"));
    Ok(folders.map(|folder| format!("-Wl,-rpath,{folder}")).chain(FOREIGN_HEADER_FLAGS.map(String::from)).collect())
}

fn fingerprint(command: &Command, depfile: &Path, objects: &[PathBuf]) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    format!("{command:?}").hash(&mut hasher);
    let rule = fs::read_to_string(depfile)?.replace("\\\n", " ").replace("\\ ", "\0");
    let sources = rule.split_whitespace().skip(1).map(|path| repository().join(path.replace('\0', " ")));
    for input in sources.chain(objects.iter().cloned()) {
        fs::read(&input).with_context(|| format!("reading {}", input.display()))?.hash(&mut hasher);
    }
    Ok(format!("{:016x}", hasher.finish()))
}

/// The standard output of a tool that must succeed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
