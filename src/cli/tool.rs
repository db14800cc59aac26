//! The subcommands of `ferrule`. Each returns the text to print.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use ferrule_sys::tunable;

use crate::diagnosis::status;
use crate::failure::{self, Failure};
use crate::options::completion;
use crate::{side_effects, tree};

pub const VERSION: &str = concat!("Ferrule MPI ", env!("CARGO_PKG_VERSION"));

const HELP: &str = "\
Usage: ferrule COMMAND

  info              the version, paths, ABIs and tunables
  info --markdown   the tunables as a page of the manual
  env               shell commands that put every MPI program on Ferrule: eval \"$(ferrule env)\"
  status [JOB]      where the ranks of your running jobs are; JOB is the process id of an mpiexec
  complete LINE     what may follow a command line; the shells' completions call it
  --version, --help
";

pub fn answer(words: &[OsString]) -> Result<Vec<u8>, Failure> {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    match words.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
        ["info"] => info().map(Vec::from),
        ["info", "--markdown"] => Ok(manual_page().into()),
        ["env"] => shell_commands(),
        ["status"] => status::fetch(None).map(Vec::from),
        ["status", job] if !job.starts_with('-') => status::fetch(Some(job)).map(Vec::from),
        ["complete", line] if !line.starts_with('-') => Ok(completion::complete(line).into()),
        ["--version" | "-V" | "version"] => Ok(format!("{VERSION}\n").into()),
        [] | ["help"] | [.., "--help" | "-h"] => Ok(HELP.into()),
        _ => Err(Failure::usage(format!("unknown command \"{}\"\n{}", words.join(" "), HELP.trim_end()))),
    }
}

fn info() -> Result<String, Failure> {
    let warnings = tunable::load_environment().map_err(|bad| Failure::usage(bad.to_string()))?;
    warnings.iter().for_each(|warning| failure::warn(warning));
    let prefix = tree::prefix()?;
    let mut text = format!("{VERSION}\n\nPaths\n  {:10}{}\n", "prefix", prefix.display());
    for (name, folder) in [("commands", "bin"), ("headers", "include"), ("libraries", "lib")] {
        text += &format!("  {name:10}{}\n", prefix.join(folder).display());
    }
    text += "\nABIs\n";
    for (name, library) in tree::ABIS {
        let library = prefix.join(library);
        let place = if library.exists() { library.display().to_string() } else { "not installed".into() };
        text += &format!("  {name:10}{place}\n");
    }
    text += "\nTunables (set one with FERRULE_NAME=VALUE or mpiexec --mca name VALUE)\n";
    for tunable in tunable::all() {
        let (value, default) = (tunable.text(), tunable.default_text());
        let changed = if value == default { String::new() } else { format!("; default \"{default}\"") };
        text += &format!("  {} = {value}  ({}{changed})\n", tunable.name, tunable.kind.describe());
        text += &format!("      {}\n", tunable.help);
    }
    Ok(text)
}

fn manual_page() -> String {
    let mut text = String::from(
        "# Tunables\n\n<!-- Written by `make docs` from the declarations in the source. -->\n\n\
         Set a tunable with `mpiexec --mca name VALUE`, or with the variable `FERRULE_NAME` (the name in capitals).\n\
         `ferrule info` shows the values in force. A size may end in `k`, `m` or `g`.\n\n\
         | Name | Default | Values | Meaning |\n|---|---|---|---|\n",
    );
    for tunable in tunable::all() {
        let default = Some(tunable.default_text()).filter(|default| !default.is_empty());
        let default = default.map_or("empty".into(), |default| format!("`{default}`"));
        let help = tunable.help.replace('|', "\\|");
        text += &format!("| `{}` | {default} | {} | {help} |\n", tunable.name, tunable.kind.describe());
    }
    text
}

fn shell_commands() -> Result<Vec<u8>, Failure> {
    let prefix = tree::prefix()?;
    let paths = [
        ("PATH", prefix.join("bin")),
        ("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")),
        ("LD_AUDIT", tree::audit_module()?),
    ];
    let mut text = Vec::new();
    let paths = paths.map(|(variable, path)| (variable, OsString::from(path), ":"));
    let settings = side_effects::settings(side_effects::STATIC_TLS);
    let settings = settings.map(|(variable, setting, separator)| (variable, setting.into(), separator));
    for (variable, addition, separator) in paths.into_iter().chain(settings) {
        let quoted = shlex::bytes::try_quote(addition.as_bytes()).expect("a path holds no NUL");
        text.extend(format!("export {variable}=").bytes());
        text.extend(quoted.iter());
        text.extend(format!("\"${{{variable}:+{separator}${variable}}}\";\n").bytes());
    }
    Ok(text)
}
