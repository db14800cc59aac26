//! One program of a job: what was asked for, and the file and strings that `exec` needs for it.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::failure::Failure;
use crate::side_effects;
use crate::variables::{Environment, Variables};

/// The most ranks in one job: Linux has no more process ids.
pub const MAX_RANKS: usize = 1 << 22;

/// A program as the command line or a spawn request describes it.
#[derive(Debug, Default, PartialEq)]
pub struct Program {
    pub count: usize,
    /// Its name and its arguments; never empty.
    pub words: Vec<OsString>,
    pub directory: Option<PathBuf>,
    /// Folders to search before `PATH`.
    pub search: Option<OsString>,
    pub variables: Variables,
}

/// A program that has been found and is ready to start.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Image {
    pub count: usize,
    pub file: CString,
    pub words: Vec<CString>,
    pub environment: Vec<CString>,
    pub directory: Option<CString>,
}

impl Image {
    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        self.environment.iter().find_map(|entry| entry.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.variable(name).is_some()
    }
}

impl Program {
    pub fn prepare(&self, mut environment: Environment) -> Result<Image, Failure> {
        let directory = self.directory.as_deref().map(working_directory).transpose()?;
        if let Some(directory) = &directory {
            environment.insert("PWD".into(), directory.into());
        }
        let file = self.find(directory.as_deref(), environment.get(OsStr::new("PATH")))?;
        if environment.contains_key(OsStr::new("LD_AUDIT")) {
            side_effects::compensate(&mut environment, &file);
        }
        let entry = |(name, value): (&OsString, &OsString)| c_string([&**name, &**value].join(OsStr::new("=")));
        Ok(Image {
            count: self.count,
            file: c_string(file)?,
            words: self.words.iter().map(c_string).collect::<Result<_, _>>()?,
            environment: environment.iter().map(entry).collect::<Result<_, _>>()?,
            directory: directory.map(c_string).transpose()?,
        })
    }

    /// Looks along the search paths if the name is bare, then in the working directory, then in the launcher's.
    pub fn find(&self, directory: Option<&Path>, path: Option<&OsString>) -> Result<PathBuf, Failure> {
        let name = Path::new(&self.words[0]);
        let bare = !name.as_os_str().as_bytes().contains(&b'/');
        let path = path.cloned().or_else(|| std::env::var_os("PATH")).unwrap_or_else(|| "/usr/bin:/bin".into());
        let searched = self.search.iter().chain([&path]).filter(|_| bare).flat_map(std::env::split_paths);
        let mut refusal = None;
        for folder in searched.chain(directory.map(Path::to_owned)).chain([".".into()]) {
            let Ok(file) = std::path::absolute(folder.join(name)) else { continue };
            match file.metadata() {
                Ok(found) if found.is_dir() => refusal = refusal.or(Some("it is a directory")),
                Ok(_) if access(&file, Access::EXEC_OK).is_ok() => return Ok(file),
                Ok(_) => refusal = Some("it is not executable"),
                Err(_) => {}
            }
        }
        let missing = if bare { "it is not in PATH or the working directory" } else { "there is no such file" };
        let (code, reason) = refusal.map_or((127, missing), |reason| (126, reason));
        Err(Failure { code, message: format!("cannot run {}: {reason}", name.display()) })
    }
}

fn working_directory(directory: &Path) -> Result<PathBuf, Failure> {
    // The dot makes the check fail for a plain file too.
    let entered = access(directory.join("."), Access::EXEC_OK).map_err(Into::into);
    let found = entered.and_then(|()| directory.canonicalize());
    found.map_err(|error| Failure::system(&format!("enter the working directory {}", directory.display()), error))
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString, Failure> {
    let text = text.as_ref();
    CString::new(text.as_bytes()).map_err(|_| Failure::usage(format!("{text:?} holds a NUL byte")))
}
