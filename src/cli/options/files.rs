//! Reads the text files that flags name, and splits a config file into the words of a command line.

use std::ffi::OsString;
use std::path::Path;

/// The file's text, with plain line ends and blanks whichever editor saved it.
pub fn read(file: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    if text.contains('\0') {
        return Err(format!("{} holds a NUL byte; save it as UTF-8 text", file.display()));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "))
}

/// Each line is one program, quoted as in a shell; `#` starts a comment and a final `\` continues the line.
pub fn config_words(file: &Path) -> Result<Vec<OsString>, String> {
    let text = read(file)?;
    let mut words = Vec::new();
    let mut line = String::new();
    for (part, number) in text.lines().chain([""]).zip(1..) {
        if part.trim_start().starts_with('#') {
            continue;
        }
        if let Some(start) = part.trim_end().strip_suffix('\\') {
            line += start;
            continue;
        }
        line += part;
        let split = shlex::split(&std::mem::take(&mut line));
        let split = split.ok_or_else(|| format!("{}, line {number}: a quote is not closed", file.display()))?;
        if !split.is_empty() && !words.is_empty() {
            words.push(":".into());
        }
        words.extend(split.into_iter().map(OsString::from));
    }
    if words.is_empty() { Err(format!("{} names no program", file.display())) } else { Ok(words) }
}
