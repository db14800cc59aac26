//! The questions that build systems ask a wrapper, in MPICH's dialect and in Open MPI's.

use std::ffi::{OsStr, OsString};

use crate::{LIBRARY, Line};

#[derive(Clone, Copy)]
pub enum Query {
    Command,
    CompileCommand,
    LinkCommand,
    Compiler,
    CompileFlags,
    LinkFlags,
    IncludeFolders,
    LibraryFolders,
    Libraries,
    Version,
}

const QUERIES: [(&str, Query); 13] = [
    ("show", Query::Command),
    ("showme", Query::Command),
    ("compile-info", Query::CompileCommand),
    ("link-info", Query::LinkCommand),
    ("show-compile-info", Query::CompileFlags),
    ("show-link-info", Query::LinkFlags),
    ("showme:command", Query::Compiler),
    ("showme:compile", Query::CompileFlags),
    ("showme:link", Query::LinkFlags),
    ("showme:incdirs", Query::IncludeFolders),
    ("showme:libdirs", Query::LibraryFolders),
    ("showme:libs", Query::Libraries),
    ("showme:version", Query::Version),
];

impl Query {
    pub fn parse(word: &str) -> Result<Option<Self>, String> {
        let Some(name) = word.strip_prefix("--").or(word.strip_prefix('-')) else { return Ok(None) };
        let name = name.replace('_', "-");
        let query = QUERIES.iter().find(|(spelling, _)| *spelling == name).map(|(_, query)| *query);
        if query.is_none() && name.starts_with("showme:") {
            let known: Vec<_> = QUERIES.iter().filter_map(|(spelling, _)| spelling.strip_prefix("showme:")).collect();
            return Err(format!("unknown query {word}; --showme: takes {}", known.join(", ")));
        }
        Ok(query)
    }

    pub fn answer(self, line: &Line) -> Vec<u8> {
        let words: Vec<OsString> = match self {
            Self::Command => line.command(line.links()),
            Self::CompileCommand => line.command(false),
            Self::LinkCommand => line.command(true),
            Self::Compiler => line.compiler.clone(),
            Self::CompileFlags => line.compile_flags(),
            Self::LinkFlags => line.link_flags(),
            Self::IncludeFolders => vec![line.include.clone().into()],
            Self::LibraryFolders => vec![line.lib.clone().into()],
            Self::Libraries => vec![LIBRARY.into()],
            Self::Version => {
                return format!("Ferrule MPI {} (Language: {})\n", env!("CARGO_PKG_VERSION"), line.language.name)
                    .into();
            }
        };
        let mut text = words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(&b' ');
        text.push(b'\n');
        text
    }
}

/// Quotes only where a shell needs it, and in the one form that CMake also reads: `-I"a path"`.
fn quoted(word: &OsStr) -> Vec<u8> {
    let word = word.as_encoded_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"-_+=/.,:@%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.into();
    }
    let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag.as_bytes())).unwrap_or_default();
    let mut text = format!("{flag}\"").into_bytes();
    for byte in &word[flag.len()..] {
        text.extend(b"\"$`\\".contains(byte).then_some(b'\\'));
        text.push(*byte);
    }
    text.push(b'"');
    text
}
