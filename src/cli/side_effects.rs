//! Makes up for two things that glibc does differently as soon as any `LD_AUDIT` module is loaded.

use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;

use elf::ElfStream;
use elf::abi::{DT_NEEDED, SHT_DYNAMIC};
use elf::endian::AnyEndian;

use crate::variables::Environment;

/// Enough for allocators such as jemalloc, and little enough for a thread with the smallest stack.
pub const STATIC_TLS: usize = 4096;
/// Libraries that need far more, and how much.
const LARGE_TLS_USERS: [(&str, usize); 2] = [("libtsan.so", 1 << 20), ("liblsan.so", 128 << 10)];

pub fn compensate(environment: &mut Environment, program: &Path) {
    let needed = needed_libraries(program).unwrap_or_default();
    let large_user = LARGE_TLS_USERS.iter().find(|(name, _)| needed.iter().any(|library| library.starts_with(name)));
    let bytes = large_user.map_or(STATIC_TLS, |(_, bytes)| *bytes);
    for (variable, setting, separator) in settings(bytes) {
        prepend(environment, variable, &setting, separator);
    }
}

/// Variables, what to put at the start of each, and what separates that from the rest.
pub fn settings(static_tls: usize) -> [(&'static str, String, &'static str); 2] {
    [
        // The loader sizes static thread-local storage before it has seen the program's libraries.
        ("GLIBC_TUNABLES", format!("glibc.rtld.optional_static_tls={static_tls}"), ":"),
        // The clean-up that Valgrind asks of libc at exit frees the loader's own memory, and is reported as an error.
        ("VALGRIND_OPTS", "--run-libc-freeres=no".into(), " "),
    ]
}

/// In both variables the last setting wins, so the user's own still do.
fn prepend(environment: &mut Environment, variable: &str, setting: &str, separator: &str) {
    let mut value = OsStr::new(setting).to_owned();
    if let Some(before) = environment.get(OsStr::new(variable)) {
        value.extend([OsStr::new(separator), before]);
    }
    environment.insert(variable.into(), value);
}

pub fn needed_libraries(program: &Path) -> Option<Vec<String>> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    let sections = elf.section_headers();
    let names = *sections.get(sections.iter().find(|section| section.sh_type == SHT_DYNAMIC)?.sh_link as usize)?;
    let entries: Vec<_> = elf.dynamic().ok()??.iter().filter(|entry| entry.d_tag == DT_NEEDED).collect();
    let names = elf.section_data_as_strtab(&names).ok()?;
    Some(entries.iter().flat_map(|entry| names.get(entry.d_val() as usize)).map(Into::into).collect())
}
