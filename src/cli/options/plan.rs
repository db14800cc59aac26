//! What a command line asks for, with no trace of the dialect that it was written in.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use crate::layout::Slots;
use crate::placement::{Binding, Pin};
use crate::program::Program;
use crate::stdio::files::Redirection;
use crate::stdio::pattern::Pattern;
use crate::variables::Variables;

/// Names the batch job whose hosts the ranks share. An `mpiexec` that one of them runs stays on its host.
pub const SHARED_ALLOCATION: &str = "MPIEXEC_SHARED_ALLOCATION";

#[derive(Debug, Default)]
pub struct Plan {
    pub programs: Vec<Program>,
    /// Empty if no host was named.
    pub slots: Vec<Slots>,
    /// Runs a command on another host. The default is `ssh`.
    pub remote_shell: Option<OsString>,
    /// What goes between that command and the host.
    pub remote_shell_flags: Vec<String>,
    /// Whether `srun` takes the place of that command.
    pub through_srun: bool,
    /// For each host of a heterogeneous Slurm job, its component.
    pub het_groups: BTreeMap<String, usize>,
    /// Stands for the batch job that we run in.
    pub allocation: Option<String>,
    pub variables: Variables,
    pub abi: Abi,
    pub binding: Binding,
    /// For each rank, the processors that a rankfile gives it. Empty without one.
    pub pins: Vec<Option<Pin>>,
    pub report_bindings: bool,
    /// What to print of the hosts before the job starts.
    pub display: String,
    pub is_dry_run: bool,
    /// What goes before each line of output.
    pub tag: Option<Pattern>,
    pub redirection: Redirection,
    pub merge_stderr: bool,
    /// The rank that reads standard input, if any does.
    pub stdin: Option<usize>,
    pub timeout: Option<Duration>,
    /// How long ranks have to end after a signal.
    pub grace: Duration,
    pub universe: Option<usize>,
    /// The PMI socket of a program that was started without a launcher and wants to spawn.
    pub serve: Option<i32>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Abi {
    #[default]
    Auto,
    None,
    Named {
        name: &'static str,
        library: &'static str,
    },
}
