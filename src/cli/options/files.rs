//! Reads the text files that name hosts or programs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const LONGEST: usize = 64 << 20;

/// The file's text, with plain line ends whichever editor saved it. A byte that is no text becomes U+FFFD.
pub fn read(file: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    (File::open(file).and_then(|opened| opened.take(LONGEST as u64 + 1).read_to_end(&mut bytes)))
        .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    if bytes.len() > LONGEST {
        return Err(format!("{} is longer than {} MiB", file.display(), LONGEST >> 20));
    }
    // A byte order mark selects UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(format!("{} holds a NUL byte; save it as UTF-8 text", file.display()));
    }
    // Files that were joined have a mark each, and DOS ends one with Ctrl-Z.
    Ok(text.replace(['\u{feff}', '\u{1a}'], "").replace("\r\n", "\n").replace('\r', "\n"))
}
