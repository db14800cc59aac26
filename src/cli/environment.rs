//! The environment that ranks start with: the launcher's own, less what other launchers left in it, plus the flags.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ferrule_sys::tunable;

use crate::failure::{self, Failure};
use crate::options::{Abi, Plan, Variables};
use crate::tree;

pub type Environment = BTreeMap<OsString, OsString>;

/// Tells a job that fits on one host to start its networks all the same, since its parent or child may not.
const MANY_HOSTS: &str = "MPIEXEC_MANY_HOSTS";

/// Prefixes of the variables that describe a rank's place in some other job.
const OUTER_JOB: [&str; 10] = [
    MANY_HOSTS,
    ferrule_rte::CONTACT_VARIABLE,
    ferrule_rte::LOG_VARIABLE,
    ferrule_sys::clock::ORIGIN_VARIABLE,
    "PMI_",
    "PMIX_",
    "OMPI_COMM_WORLD_",
    "OMPI_UNIVERSE_SIZE",
    "MPI_LOCALNRANKS",
    "MPI_LOCALRANKID",
];

/// Tells the audit module which face answers to a plain `libmpi.so`.
const FACE_VARIABLE: &str = "MPIEXEC_FACE";

/// libfabric sizes its queues for this many peers, 1,024 by default, and takes the number from nowhere else. Too many
/// cost each rank some 10 MiB, and too few may overrun a card's queue. The least leaves room for jobs that connect.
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
            Abi::Face { name, library } => {
                let library = tree::prefix()?.join(library);
                if !library.exists() {
                    return Err(Failure::usage(format!("--abi {name}: {} is not installed", library.display())));
                }
                Some(tree::audit_module()?)
            }
        };
        Ok(Self { plan, universe, audit_module })
    }

    pub fn with(&self, own: &Variables) -> Environment {
        let global = &self.plan.variables;
        let only = own.inherit_only.as_ref().or(global.inherit_only.as_ref());
        let inherited = |name: &OsString| match only {
            Some(names) => names.contains(name),
            None => !OUTER_JOB.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())),
        };
        let mut environment: Environment = std::env::vars_os().filter(|(name, _)| inherited(name)).collect();
        environment.extend(global.set.iter().chain(&own.set).cloned());
        let has_many_hosts = self.plan.slots.iter().any(|slots| slots.host != self.plan.slots[0].host);
        if has_many_hosts {
            environment.insert(MANY_HOSTS.into(), "1".into());
        }
        let transports = environment.get(OsStr::new(&tunable::variable_for("btl")));
        if has_many_hosts || transports.is_some_and(|list| list.to_string_lossy().contains("ofi")) {
            environment.entry(FABRIC_PEERS.into()).or_insert(self.universe.max(FEWEST_FABRIC_PEERS).to_string().into());
        }
        self.substitute(&mut environment);
        environment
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
            Abi::Face { name, .. } => environment.insert(FACE_VARIABLE.into(), name.into()),
            Abi::Auto | Abi::None => environment.remove(OsStr::new(FACE_VARIABLE)),
        };
    }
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
