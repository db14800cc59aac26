//! Every spelling of every flag, from Hydra, Intel MPI and Open MPI. One dash or two, and `_` for `-`, are all alike.

use std::ffi::{OsStr, OsString};

use super::output::Stamp;
use super::values::assignment;
use crate::placement::Level;
use crate::stdio::output::Stream;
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
    Soft,
    Hosts,
    HostFile,
    DefaultHostFile,
    RankFile,
    RankMap,
    RankBy,
    Oversubscribe(bool),
    NoLocal,
    CountThreads,
    Architecture,
    MemoryKinds,
    ConfigFile,
    Directory(Scope),
    Search,
    Set(Scope),
    Export,
    Withhold,
    Extend {
        at_start: bool,
    },
    InheritAll(Scope),
    InheritNone(Scope),
    InheritOnly(Scope),
    Tunable,
    /// A parameter of Open MPI 5's launcher.
    LauncherParameter,
    Abi,
    BindTo,
    MapBy,
    Processors,
    Width,
    /// Stands for this flag with this value.
    Short(&'static str, &'static str),
    /// `--ppr VALUE` is `--map-by ppr:VALUE`.
    Ppr,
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
    Timestamp(Stamp),
    FilePattern(Stream),
    OutputFolder,
    OutputList,
    Display,
    DryRun,
    MergeStderr,
    Stdin,
    /// Intel MPI's `-s RANK`, or Open MPI's `-s`, which takes no value.
    StdinOrPreload,
    Timeout,
    Grace,
    Universe,
    Serve,
    RemoteShell,
    RemoteShellWords,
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
    ("soft", Soft),
    ("N ppn perhost grr npernode", CountPer(Level::Machine)),
    ("pernode rr", Short("-ppn", "1")),
    ("npersocket", CountPer(Level::Package)),
    ("host hosts H hostlist", Hosts),
    ("hostfile f machinefile machine", HostFile),
    ("default-hostfile", DefaultHostFile),
    ("rankfile rf", RankFile),
    ("rankmap", RankMap),
    ("rank-by", RankBy),
    ("oversubscribe", Oversubscribe(true)),
    ("nooversubscribe", Oversubscribe(false)),
    ("nolocal skip-launch-node", NoLocal),
    ("use-hwthread-cpus", CountThreads),
    ("arch", Architecture),
    ("memory-alloc-kinds mpi-memory-alloc-kinds", MemoryKinds),
    ("initial-errhandler mpi-initial-errhandler", Alias("mpi_initial_errhandler")),
    ("configfile app", ConfigFile),
    ("wdir wd", Directory(Scope::Program)),
    ("gwdir", Directory(Scope::Job)),
    ("path", Search),
    ("genv", Set(Scope::Job)),
    ("env", Set(Scope::Program)),
    ("x set-env", Export),
    ("unset-env", Withhold),
    ("prepend-env", Extend { at_start: true }),
    ("append-env", Extend { at_start: false }),
    ("genvall", InheritAll(Scope::Job)),
    ("envall", InheritAll(Scope::Program)),
    ("genvnone", InheritNone(Scope::Job)),
    ("envnone", InheritNone(Scope::Program)),
    ("genvlist", InheritOnly(Scope::Job)),
    ("envlist", InheritOnly(Scope::Program)),
    ("mca gmca omca", Tunable),
    ("prtemca gprtemca", LauncherParameter),
    ("abi", Abi),
    ("bind-to binding", BindTo),
    ("bind-to-core", Short("--bind-to", "core")),
    ("bind-to-socket", Short("--bind-to", "socket")),
    ("bind-to-none", Short("--bind-to", "none")),
    ("map-by", MapBy),
    ("bynode", Short("--map-by", "node")),
    ("byslot", Short("--map-by", "slot")),
    ("bycore", Short("--map-by", "core")),
    ("bysocket", Short("--map-by", "socket")),
    ("ppr", Ppr),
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
    ("timestamp-output", Timestamp(Stamp::OpenMpi4)),
    ("prepend-timestamp", Timestamp(Stamp::Intel)),
    ("outfile-pattern outfile", FilePattern(Stream::Stdout)),
    ("errfile-pattern errfile", FilePattern(Stream::Stderr)),
    ("output-filename output-directory", OutputFolder),
    ("output", OutputList),
    ("display", Display),
    ("display-map display-devel-map print-rank-map", Short("--display", "map")),
    ("display-allocation display-devel-allocation", Short("--display", "allocation")),
    ("do-not-launch", DryRun),
    ("s", StdinOrPreload),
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
    ("bootstrap-exec-args", RemoteShellWords),
    ("launcher bootstrap", Launcher),
    ("helper", Helper),
    ("allow-run-as-root q quiet noprefix no-app-prefix novm do-not-resolve hetero-nodes", Needless { values: 0 }),
    ("enable-auto-cleanup disable-x disable-hostname-propagation ordered-output", Needless { values: 0 }),
    ("disable-recovery fwd-mpirun-port use-regexp leave-session-attached no-ready-msg", Needless { values: 0 }),
    ("iface localhost demux rmk prefix pmix-prefix app-pmix-prefix personality topolib", Needless { values: 1 }),
    ("v verbose d debug debug-devel debug-daemons debug-daemons-file tv gdb show-progress", Ignored { values: 0 }),
    ("display-topo display-diffable-map output-proctable print-all-exitcodes prot xml", Ignored { values: 0 }),
    ("disable-auto-cleanup enable-recovery continuous report-state-on-timeout get-stack-traces", Ignored { values: 0 }),
    ("report-child-jobs-separately silent-abort stop-on-exec stop-in-init stop-in-app", Ignored { values: 0 }),
    ("preload-binary set-cwd-to-session-dir index-argv-by-rank hybrid-hosts enable-x aps mps", Ignored { values: 0 }),
    ("enable-instant-on-support pmi-port", Ignored { values: 0 }),
    ("membind gpus-per-proc gpu-support cpu-bind cartofile cf order-nodes max-vm-size", Ignored { values: 1 }),
    ("file runtime-options tune am xterm xml-file report-pid report-uri report-events", Ignored { values: 1 }),
    ("nameserver ompi-server hnp launch-agent preload-files tmpdir max-restarts debugger", Ignored { values: 1 }),
    ("forward-signals spawn-timeout pset gtool gtoolfile", Ignored { values: 1 }),
    ("pmixmca gpmixmca", Ignored { values: 2 }),
];

impl Flag {
    pub fn takes_value(self) -> bool {
        match self {
            Needless { values } | Ignored { values } => values > 0,
            Help | Version | Helper | InheritAll(_) | InheritNone(_) | Short(..) => false,
            Oversubscribe(_) | NoLocal | CountThreads | Timestamp(_) | DryRun | StdinOrPreload => false,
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
