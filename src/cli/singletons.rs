//! Finds MPI programs that ran without joining their job, each rank as a singleton. A rank that ends without contacting
//! the launcher may be any plain command, so its file is read to tell them apart.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::endian::AnyEndian;

use crate::failure::Failure;
use crate::pmi::Member;
use crate::pmi::server::{Phase, Server};
use crate::process::Exit;
use crate::program::{Image, Program};
use crate::side_effects::needed_libraries;
use crate::termination::{self, Termination};

const INITS: [&str; 5] = ["MPI_Init", "MPI_Init_thread", "MPI_Session_init", "mpi_init_", "mpi_init_thread_"];
/// Libraries that join our jobs even if they are not ours.
const JOINERS: [&str; 5] =
    ["libmpi_abi.so.1", "libmpi.so.12", "libmpich.so.12", "libmpifort.so.12", "libmpichfort.so.12"];

/// For the first rank of each program: its image, unless it is meant to be alone, and why it cannot join.
#[derive(Default)]
pub struct Singletons(BTreeMap<Member, (Option<Image>, OnceCell<Option<String>>)>);

impl Singletons {
    pub fn add_job(&mut self, mut first: Member, images: &[Image]) {
        let is_alone = first == Member(0) && matches!(images, [Image { count: 1, .. }]);
        for image in images {
            self.0.insert(first, ((!is_alone).then(|| image.clone()), OnceCell::new()));
            first.0 += image.count;
        }
    }

    /// Fails a rank that could not have joined, or adds that to the cause of its failure.
    pub fn review(&self, server: &Server, member: Member, exit: Exit, ending: Termination) -> Termination {
        let is_silent = matches!(exit, Exit::Code(_)) && server.phase(member) == Phase::Started;
        let program = self.0.range(..=member).next_back().filter(|_| is_silent);
        let cause = program.and_then(|(_, (image, cause))| cause.get_or_init(|| why_alone(image.as_ref()?)).as_ref());
        match (cause, ending) {
            (None, ending) => ending,
            (Some(cause), Termination::Normal) => {
                let message = format!("{} ran without joining the job: {cause}", termination::name(server, member));
                Termination::Failed(Failure { code: 1, message })
            }
            (Some(cause), ending) => ending.adding(&format!(" without joining the job: {cause}")),
        }
    }
}

/// Why the image runs an MPI program that cannot join, if it does.
fn why_alone(image: &Image) -> Option<String> {
    let words: Vec<_> = image.words.iter().map(|word| OsStr::from_bytes(word.as_bytes())).collect();
    let wrapper = Wrapper::of(&words);
    let file = match &wrapper {
        None => PathBuf::from(OsStr::from_bytes(image.file.as_bytes())),
        Some(wrapper) => {
            let directory = image.directory.as_ref().map(|folder| Path::new(OsStr::from_bytes(folder.as_bytes())));
            Program { words: vec![wrapper.program.into()], ..Program::default() }.find(directory, None).ok()?
        }
    };
    let name = wrapper.as_ref().map_or(words[0], |wrapper| wrapper.program).display();
    let symbols = Symbols::of(&file).filter(|symbols| symbols.has_init)?;
    if let Some(Wrapper { clears: true, .. }) = wrapper {
        return Some(format!("{} cleared the environment, where {name} finds its launcher", words[0].display()));
    }
    let needed = needed_libraries(&file).unwrap_or_default();
    if symbols.has_pmi || needed.iter().any(|library| JOINERS.contains(&&**library)) {
        return None;
    }
    let is_open_mpi = |library: &String| library.starts_with("libmpi") && library.ends_with(".so.40");
    if !needed.iter().any(is_open_mpi) {
        let kind = if symbols.defines_init { "has an MPI linked in" } else { "uses an MPI library" };
        return Some(format!("{name} {kind} that Ferrule cannot replace; use its own launcher, or rebuild with mpicc"));
    }
    let hint = if file.metadata().ok()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 {
        "it is set-user-id or set-group-id, so Ferrule cannot replace that library"
    } else if !image.has_variable("LD_AUDIT") && !image.has_variable("LD_PRELOAD") {
        "without --abi none Ferrule replaces that library"
    } else {
        return None;
    };
    Some(format!("{name} was built for Open MPI, whose library needs its own mpirun; {hint}"))
}

/// `env` or `sudo` in front of a program.
struct Wrapper<'a> {
    program: &'a OsStr,
    /// Whether the program starts without our variables.
    clears: bool,
}

impl<'a> Wrapper<'a> {
    fn of(words: &[&'a OsStr]) -> Option<Self> {
        let mut clears = match Path::new(words[0]).file_name()?.as_bytes() {
            b"env" => false,
            b"sudo" => true,
            _ => return None,
        };
        let mut words = words[1..].iter();
        loop {
            let program = *words.next()?;
            match program.as_bytes() {
                b"-" | b"-i" | b"--ignore-environment" => clears = true,
                b"-E" | b"--preserve-env" => clears = false,
                b"-u" | b"--unset" | b"--user" | b"-g" | b"--group" => _ = words.next(),
                word if word.starts_with(b"-") || word.contains(&b'=') => {}
                _ => return Some(Self { program, clears }),
            }
        }
    }
}

/// What a program's symbols say of its MPI.
#[derive(Default)]
struct Symbols {
    has_init: bool,
    defines_init: bool,
    /// It has a client of our protocol linked in, as a static MPICH has.
    has_pmi: bool,
}

impl Symbols {
    fn of(file: &Path) -> Option<Self> {
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(file).ok()?).ok()?;
        let mut found = Self::default();
        for is_dynamic in [true, false] {
            let table = if is_dynamic { elf.dynamic_symbol_table() } else { elf.symbol_table() };
            let Some((symbols, names)) = table.ok()? else { continue };
            for symbol in symbols.iter() {
                let name = names.get(symbol.st_name as usize).unwrap_or_default();
                // Where MPI is optional, a program has a weak reference or a pointer of that name.
                let is_needed = symbol.is_undefined() && symbol.st_bind() != elf::abi::STB_WEAK;
                let is_defined = !symbol.is_undefined() && symbol.st_symtype() == elf::abi::STT_FUNC;
                found.has_init |= INITS.contains(&name) && (is_needed || is_defined);
                found.defines_init |= INITS.contains(&name) && is_defined;
                found.has_pmi |= name == "PMI_Init";
            }
        }
        Some(found)
    }
}
