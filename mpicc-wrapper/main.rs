//! `mpicc`, `mpicxx` and `mpifort`: runs a compiler with the flags for Ferrule's header and library, or tells a build
//! system what they are. The language comes from the name it is called by, and the paths from where it lies.

mod fortran;
mod language;
mod query;

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use language::Language;
use query::Query;

const LIBRARY: &str = "mpi_abi";
/// With one of these the compiler does not link, and some compilers warn of unused linker flags.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];
/// Alone, these only ask the compiler about itself; a library on the line would make it link.
const ABOUT_COMPILER: [&str; 4] = ["-v", "-V", "--version", "-###"];

/// The parts of a compiler's command line.
struct Line {
    language: &'static Language,
    compiler: Vec<OsString>,
    arguments: Vec<OsString>,
    include: PathBuf,
    lib: PathBuf,
    /// What the language needs besides, before our own folder.
    extra_flags: Vec<OsString>,
}

fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    [flag.as_ref(), value.as_ref()].join(OsStr::new(""))
}

impl Line {
    fn compile_flags(&self) -> Vec<OsString> {
        [self.extra_flags.clone(), vec![joined("-I", &self.include)]].concat()
    }

    fn link_flags(&self) -> Vec<OsString> {
        // `-Wl,` would split the path at a comma.
        let run_path = if self.lib.as_os_str().as_encoded_bytes().contains(&b',') {
            vec!["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), self.lib.clone().into()]
        } else {
            vec!["-Wl,-rpath".into(), joined("-Wl,", &self.lib)]
        };
        [vec![joined("-L", &self.lib)], run_path, vec![joined("-l", LIBRARY)]].concat()
    }

    fn links(&self) -> bool {
        !self.arguments.iter().any(|argument| NO_LINK.iter().any(|flag| argument == flag))
    }

    /// Our folders come before the user's, which may hold another MPI; our library comes after the user's objects.
    fn command(&self, links: bool) -> Vec<OsString> {
        let mut before = self.compile_flags();
        let mut after = if links { self.link_flags() } else { Vec::new() };
        before.extend(after.drain(..after.len().saturating_sub(1)));
        [self.compiler.clone(), before, self.arguments.clone(), after].concat()
    }

    /// What we add to the compiler's answer to a lone `--help` or `--version`. Ours comes last, because build systems
    /// tell compilers apart by how theirs begins.
    fn about_us(&self) -> Option<Vec<u8>> {
        match &self.arguments[..] {
            _ if std::env::var_os(language::ACTIVE).is_some() => None,
            [flag] if flag == "--help" => Some(concat!("\n", include_str!("help.txt")).into()),
            [flag] if flag == "--version" => Some(Query::Version.answer(self)),
            _ => None,
        }
    }

    fn start(words: &[OsString]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env(language::ACTIVE, "1");
        command
    }

    fn run(&self) -> String {
        let idle = self.arguments.iter().all(|argument| ABOUT_COMPILER.iter().any(|flag| argument == flag));
        let words = self.command(self.links() && !idle);
        let error = Self::start(&words).exec();
        let (compiler, variable) = (words[0].display(), self.language.variables[0]);
        format!("cannot run the {} compiler {compiler}: {error}; {variable} chooses another", self.language.name)
    }
}

fn wrap() -> Result<(), String> {
    let mut words = std::env::args_os();
    let language = Language::called(Path::new(&words.next().unwrap_or_default()));
    let program = std::env::current_exe().map_err(|error| format!("cannot find this program's own path: {error}"))?;
    let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/"));
    let (mut query, mut chosen, mut arguments) = (None, None, Vec::new());
    for word in words {
        let text = word.to_str().unwrap_or_default();
        if let Some(compiler) = language.compiler_in_flag(text) {
            chosen = Some(compiler.to_owned());
        } else if let Some(asked) = Query::parse(text)? {
            query = Some(asked);
        } else {
            arguments.push(word);
        }
    }
    let compiler = language.compiler(chosen);
    let extra_flags =
        if language.name == "Fortran" { fortran::flags(prefix, &compiler, &arguments) } else { Vec::new() };
    let line =
        Line { language, compiler, arguments, include: prefix.join("include"), lib: prefix.join("lib"), extra_flags };
    let answer = match query {
        Some(query) => query.answer(&line),
        None => {
            let about_us = line.about_us().ok_or_else(|| line.run())?;
            // Our own answer needs no compiler, and stands whatever the compiler says.
            let _ = Line::start(&[&line.compiler[..], &line.arguments].concat()).status();
            about_us
        }
    };
    match std::io::stdout().write_all(&answer) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write the answer: {error}")),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    wrap().map_or_else(
        |message| {
            eprintln!("ferrule: {message}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
