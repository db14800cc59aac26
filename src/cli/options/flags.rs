//! Every spelling of every flag, from Hydra, Intel MPI and Open MPI. One dash or two, and `_` for `-`, are all alike.

use std::ffi::{OsStr, OsString};

use super::values::assignment;
use crate::placement::Level;
use Flag::*;

#[derive(Clone, Copy, Debug)]
pub enum Scope {
    Job,
    Program,
}

#[derive(Clone, Copy, Debug)]
pub enum Flag {
    Help,
    Version,
    Count,
    CountPer(Level),
    Hosts,
    HostFile,
    ConfigFile,
    Directory(Scope),
    Search,
    Set(Scope),
    Export,
    InheritAll(Scope),
    InheritNone(Scope),
    InheritOnly(Scope),
    Tunable,
    Abi,
    BindTo,
    BindToLevel(Level),
    MapBy,
    Processors,
    Width,
    /// Turns on the tunable of this name.
    Switch(&'static str),
    /// Gives its value to the tunable of this name.
    Alias(&'static str),
    /// The same for a folder, which is named from the launcher's working directory.
    Folder(&'static str),
    WithFt,
    ReportBindings,
    Label,
    Pattern,
    TagOutput,
    MergeStderr,
    Stdin,
    Timeout,
    Grace,
    Universe,
    Serve,
    RemoteShell,
    Launcher,
    Helper,
    /// Asks for what we do anyway, or for something of the launcher that ours does not need.
    Needless {
        values: usize,
    },
    /// Accepted so that scripts run, but not honoured.
    Ignored {
        values: usize,
    },
}

const FLAGS: &[(&str, Flag)] = &[
    ("help h", Help),
    ("version V info", Version),
    ("n np c", Count),
    ("N ppn perhost npernode", CountPer(Level::Machine)),
    ("npersocket", CountPer(Level::Package)),
    ("host hosts H hostlist", Hosts),
    ("hostfile f machinefile machine default-hostfile", HostFile),
    ("configfile app", ConfigFile),
    ("wdir wd", Directory(Scope::Program)),
    ("gwdir", Directory(Scope::Job)),
    ("path", Search),
    ("genv", Set(Scope::Job)),
    ("env", Set(Scope::Program)),
    ("x", Export),
    ("genvall", InheritAll(Scope::Job)),
    ("envall", InheritAll(Scope::Program)),
    ("genvnone", InheritNone(Scope::Job)),
    ("envnone", InheritNone(Scope::Program)),
    ("genvlist", InheritOnly(Scope::Job)),
    ("envlist", InheritOnly(Scope::Program)),
    ("mca gmca omca", Tunable),
    ("abi", Abi),
    ("bind-to binding", BindTo),
    ("bind-to-core", BindToLevel(Level::Core)),
    ("bind-to-socket", BindToLevel(Level::Package)),
    ("bind-to-none", BindToLevel(Level::Machine)),
    ("map-by", MapBy),
    ("cpu-set cpu-list", Processors),
    ("cpus-per-proc cpus-per-rank", Width),
    ("report", Switch("btl_report")),
    ("check", Switch("mpi_check")),
    ("profile", Switch("mpi_profile")),
    ("trace", Alias("mpi_trace")),
    ("report-bindings", ReportBindings),
    ("l prepend-rank", Label),
    ("prepend-pattern", Pattern),
    ("tag-output", TagOutput),
    ("merge-stderr-to-stdout", MergeStderr),
    ("stdin", Stdin),
    ("timeout", Timeout),
    ("grace", Grace),
    ("on-failure", Alias("ft_on_failure")),
    ("checkpoint-dir", Folder("ft_checkpoint_dir")),
    ("restart", Folder("ft_restart_dir")),
    ("with-ft", WithFt),
    ("usize", Universe),
    ("serve-fd", Serve),
    ("launcher-exec bootstrap-exec", RemoteShell),
    ("launcher bootstrap", Launcher),
    ("helper", Helper),
    ("oversubscribe allow-run-as-root use-hwthread-cpus q quiet byslot noprefix", Needless { values: 0 }),
    ("enable-auto-cleanup disable-x disable-hostname-propagation ordered-output", Needless { values: 0 }),
    ("iface localhost demux rmk prefix", Needless { values: 1 }),
    ("v verbose d debug display-map display-allocation print-rank-map print-all-exitcodes", Ignored { values: 0 }),
    ("bynode rr nooversubscribe nolocal pernode bycore bysocket timestamp-output xml enable-x", Ignored { values: 0 }),
    ("disable-auto-cleanup enable-recovery continuous report-state-on-timeout get-stack-traces", Ignored { values: 0 }),
    (
        "rank-by rankfile rf membind topolib output output-filename outfile-pattern errfile-pattern",
        Ignored { values: 1 },
    ),
    ("arch soft file display runtime-options tune am xterm report-pid report-uri tmpdir", Ignored { values: 1 }),
    ("nameserver ompi-server", Ignored { values: 1 }),
    ("prtemca pmixmca gpmixmca", Ignored { values: 2 }),
];

impl Flag {
    pub fn takes_value(self) -> bool {
        match self {
            Needless { values } | Ignored { values } => values > 0,
            Help | Version | Helper | InheritAll(_) | InheritNone(_) | BindToLevel(_) => false,
            Switch(_) | ReportBindings | Label | TagOutput | MergeStderr => false,
            _ => true,
        }
    }
}

pub fn spellings() -> impl Iterator<Item = (&'static str, Flag)> {
    FLAGS.iter().flat_map(|&(names, flag)| names.split(' ').map(move |name| (name, flag)))
}

/// Returns the flag as it was typed, its meaning, and the value joined to it (`--np=4`, `-n4`).
pub fn look_up(word: &OsStr) -> Result<(String, Flag, Option<OsString>), String> {
    let (typed, attached) = assignment(word)?;
    let typed = typed.to_string_lossy().into_owned();
    let name = typed.strip_prefix("--").unwrap_or(&typed[1..]).replace('_', "-");
    if let Some((_, flag)) = spellings().find(|(spelling, _)| *spelling == name) {
        return Ok((typed, flag, attached));
    }
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    if attached.is_none() && ["n", "np"].contains(&stem) {
        return Ok((format!("-{stem}"), Count, Some(name[stem.len()..].into())));
    }
    let distance = |spelling: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), spelling);
    let nearest = spellings().map(|(spelling, _)| spelling).min_by_key(distance).unwrap_or("help");
    let dashes = if nearest.len() > 2 && typed.starts_with("--") { "--" } else { "-" };
    Err(format!("unknown flag {typed}; the nearest is {dashes}{nearest}, and `mpiexec --help` lists them"))
}
