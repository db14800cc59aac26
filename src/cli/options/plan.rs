//! What a command line asks for, with no trace of the dialect that it was written in.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use crate::layout::Slots;
use crate::placement::Binding;
use crate::program::Program;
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
    pub remote_shell_flags: &'static [&'static str],
    /// Whether `srun` takes the place of that command.
    pub through_srun: bool,
    /// For each host of a heterogeneous Slurm job, its component.
    pub het_groups: BTreeMap<String, usize>,
    /// Stands for the batch job that we run in.
    pub allocation: Option<String>,
    pub variables: Variables,
    pub abi: Abi,
    pub binding: Binding,
    pub report_bindings: bool,
    pub tag: Option<Tag>,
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

/// What goes before each line of output.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Tag {
    /// Hydra's form, where `%r` stands for the rank.
    Pattern(String),
    /// Open MPI's form: `[job,rank]<stdout>:`.
    JobRankStream,
}
