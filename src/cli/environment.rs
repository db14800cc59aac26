//! The environment that ranks start with: the launcher's own, less what other launchers left in it, plus the flags.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ferrule_protocol::MANY_HOSTS_VARIABLE;
use ferrule_sys::tunable;

use crate::failure::{self, Failure};
use crate::options::{Abi, Plan, SHARED_ALLOCATION};
use crate::program::Image;
use crate::rank::Rank;
use crate::tree;
use crate::variables::{self, Environment, Variables};

/// Prefixes of the variables that describe a rank's place in some other job.
const OUTER_JOB: &[&str] = &[
    MANY_HOSTS_VARIABLE,
    ferrule_protocol::contact::CONTACT_VARIABLE,
    ferrule_protocol::LOG_VARIABLE,
    ferrule_sys::clock::ORIGIN_VARIABLE,
    "PMI_",
    "PMIX_",
    "MPI_LOCALNRANKS",
    "MPI_LOCALRANKID",
    "OMPI_COMM_WORLD_",
    "OMPI_WORLD_",
    "OMPI_FIRST_RANKS",
    "OMPI_MCA_ess",
    "OMPI_MCA_orte_ess_",
    "OMPI_MCA_orte_app_num",
    "OMPI_MCA_orte_hnp_uri",
    "OMPI_MCA_orte_local_daemon_uri",
    "OMPI_MCA_num_procs",
    "PRTE_LAUNCHED",
    "MV2_COMM_WORLD_",
    "MPIRUN_RANK",
    "MPIRUN_NPROCS",
    "SLURM_GTIDS",
    "PALS_RANKID",
    "PALS_LOCAL_",
    "PALS_NODEID",
    "PALS_APID",
    "PALS_APINFO",
    "ALPS_APP_PE",
    "JSM_NAMESPACE_",
    "FLUX_TASK_",
    "MP_CHILD",
];

/// Open MPI's library speaks only PMIx, and without a server each rank would run as a world of one. Asked for a
/// component that it lacks, its `MPI_Init` fails and prints the name. That reaches it however it was linked or started.
/// This framework opens before Open MPI 4 starts a daemon, which may lose the message.
const OPEN_MPI_STOP: (&str, &str) =
    ("OMPI_MCA_backtrace", "Open-MPI-cannot-join-a-job-of-Ferrule.Use-its-own-mpirun-or-let-Ferrule-replace-it");

/// Tells the audit module which ABI a plain `libmpi.so` means.
const ABI_VARIABLE: &str = "MPIEXEC_FACE";

/// libfabric sizes its queues for this many peers, 1,024 by default, and takes the number from nowhere else. Too many
/// cost each rank some 10 MiB, and too few may overrun a NIC's queue. The least leaves room for jobs that connect.
const FABRIC_PEERS: &str = "FI_UNIVERSE_SIZE";
const FEWEST_FABRIC_PEERS: usize = 64;

/// Makes the environment for each program of a job, and of the jobs that it spawns.
pub struct Environments<'a> {
    plan: &'a Plan,
    /// How many ranks the job may have with those that it spawns.
    universe: usize,
    audit_module: Option<PathBuf>,
}

impl<'a> Environments<'a> {
    /// Also checks every tunable, so that a fault is reported once and not by each rank.
    pub fn new(plan: &'a Plan, universe: usize) -> Result<Self, Failure> {
        check_tunables(plan).map_err(|bad| Failure::usage(bad.to_string()))?;
        let audit_module = match plan.abi {
            Abi::None => None,
            Abi::Auto => tree::audit_module().inspect_err(|missing| failure::warn(&missing.message)).ok(),
            Abi::Named { name, library } => {
                let library = tree::prefix()?.join(library);
                if !library.exists() {
                    return Err(Failure::usage(format!("--abi {name}: {} is not installed", library.display())));
                }
                Some(tree::audit_module()?)
            }
        };
        Ok(Self { plan, universe, audit_module })
    }

    /// For a program with the variables `own`, in a job with `counts` ranks of each program.
    pub fn with(&self, own: &Variables, counts: &[usize], is_spawned: bool) -> Environment {
        let global = &self.plan.variables;
        let only = own.inherit_only.as_ref().or(global.inherit_only.as_ref());
        let inherited = |name: &OsString| match only {
            Some(names) => names.contains(name),
            None => !OUTER_JOB.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())),
        };
        let mut environment: Environment = std::env::vars_os().filter(|(name, _)| inherited(name)).collect();
        environment.retain(|name, _| {
            !global.withheld.iter().chain(&own.withheld).any(|pattern| variables::matches(pattern, name))
        });
        environment.extend(global.set.iter().chain(&own.set).cloned());
        let has_many_hosts = self.plan.slots.iter().any(|slots| slots.host != self.plan.slots[0].host);
        if has_many_hosts {
            environment.insert(MANY_HOSTS_VARIABLE.into(), "1".into());
        }
        let transports = environment.get(OsStr::new(&tunable::variable_for("btl")));
        if has_many_hosts || transports.is_some_and(|list| list.to_string_lossy().contains("ofi")) {
            environment.entry(FABRIC_PEERS.into()).or_insert(self.universe.max(FEWEST_FABRIC_PEERS).to_string().into());
        }
        self.describe_job(&mut environment, counts, is_spawned);
        self.substitute(&mut environment);
        environment
    }

    fn describe_job(&self, environment: &mut Environment, counts: &[usize], is_spawned: bool) {
        let size: usize = counts.iter().sum();
        let (stop, reason) = OPEN_MPI_STOP;
        environment.retain(|name, value| name != stop || value != reason);
        let mut set = |name: &str, value: String| environment.insert(name.into(), value.into());
        set("OMPI_UNIVERSE_SIZE", self.universe.max(size + usize::from(is_spawned)).to_string());
        set("OMPI_NUM_APP_CTX", counts.len().to_string());
        set("OMPI_APP_CTX_NUM_PROCS", counts.iter().map(usize::to_string).collect::<Vec<_>>().join(" "));
        if size > 1 || is_spawned {
            set(stop, reason.into());
            if let Some(allocation) = &self.plan.allocation {
                set(SHARED_ALLOCATION, allocation.clone());
            }
        }
    }

    /// Puts our audit module in place of any that `ferrule env` or an outer launcher named, and keeps other tools'.
    fn substitute(&self, environment: &mut Environment) {
        let before = environment.remove(OsStr::new("LD_AUDIT")).unwrap_or_default();
        let others = std::env::split_paths(&before)
            .filter(|module| module.file_name().is_some_and(|name| name != tree::AUDIT_MODULE));
        let modules: Vec<_> = self.audit_module.iter().cloned().chain(others).map(OsString::from).collect();
        if !modules.is_empty() {
            environment.insert("LD_AUDIT".into(), modules.join(OsStr::new(":")));
        }
        match self.plan.abi {
            Abi::Named { name, .. } => environment.insert(ABI_VARIABLE.into(), name.into()),
            Abi::Auto | Abi::None => environment.remove(OsStr::new(ABI_VARIABLE)),
        };
    }
}

/// The variables in which launchers tell a rank its place, as `NAME=VALUE`. They replace those of its image.
/// `node_rank` is its number among the ranks of all jobs on this host.
pub fn of_rank(rank: &Rank, image: &Image, node_rank: usize) -> Vec<CString> {
    let places = [
        ("PMI_RANK OMPI_COMM_WORLD_RANK MV2_COMM_WORLD_RANK", rank.rank),
        ("PMI_SIZE OMPI_COMM_WORLD_SIZE MV2_COMM_WORLD_SIZE", rank.size),
        ("MPI_LOCALRANKID OMPI_COMM_WORLD_LOCAL_RANK MV2_COMM_WORLD_LOCAL_RANK", rank.local_rank),
        ("MPI_LOCALNRANKS OMPI_COMM_WORLD_LOCAL_SIZE MV2_COMM_WORLD_LOCAL_SIZE", rank.local_size),
        ("OMPI_COMM_WORLD_NODE_RANK", node_rank),
    ];
    let places = places.into_iter().flat_map(|(names, number)| names.split(' ').map(move |name| (name, number)));
    // A batch script has these, all 0. Programs that see Slurm expect them, so they are corrected and not removed.
    let slurm = [("SLURM_PROCID", rank.rank), ("SLURM_LOCALID", rank.local_rank), ("SLURM_NODEID", rank.node)];
    let numbers = places.chain(slurm.into_iter().filter(|(name, _)| image.has_variable(name)));
    let mut variables: Vec<_> = numbers.map(|(name, number)| format!("{name}={number}")).collect();
    if image.has_variable("SLURMD_NODENAME") {
        let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        variables.push(format!("SLURMD_NODENAME={}", std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| host())));
    }
    variables.into_iter().flat_map(CString::new).collect()
}

fn check_tunables(plan: &Plan) -> Result<(), tunable::BadValue> {
    let prefix = tunable::variable_for("");
    let mut warnings = BTreeSet::from_iter(tunable::load_environment()?);
    let scopes = plan.programs.iter().map(|program| &program.variables);
    for (variable, value) in scopes.chain([&plan.variables]).flat_map(|scope| &scope.set) {
        let Some(name) = variable.to_str().and_then(|variable| variable.strip_prefix(&prefix)) else { continue };
        match tunable::find(name) {
            Some(tunable) => tunable.set(&value.to_string_lossy())?,
            // The log filter is read by the ranks, but is no tunable.
            None if name == "LOG" => {}
            None => drop(warnings.insert(tunable::unknown_name_warning(name))),
        }
    }
    warnings.iter().for_each(|warning| failure::warn(warning));
    Ok(())
}
