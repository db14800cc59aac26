//! Other MPIs' named settings, from `--mca` and from their variables, as our flags and tunables. A flag comes before
//! `--mca`, and that before a variable. A variable that was meant for another MPI and that we cannot read is a warning.

use std::ffi::{OsStr, OsString};

use ferrule_protocol::transports::Transport;
use ferrule_sys::tunable;

use super::defaults::is_in_rank;
use super::flags::{self, Flag};
use super::parser::Parser;
use super::values::{count, expected, switch, words};
use crate::placement::{Level, Share, parse_processors};

const MCA_PREFIXES: [&str; 2] = ["OMPI_MCA_", "PRTE_MCA_"];

#[derive(Clone, Copy)]
enum Setting {
    /// The value of this flag, or whether it is given.
    AsFlag(&'static str),
    /// The value of this tunable.
    AsTunable(&'static str),
    /// Gives this tunable the value of the first pair that has the setting's. Any other leaves it.
    Choosing(&'static str, &'static [(&'static str, &'static str)]),
    Provider,
    DefaultSlots,
    PhysicalRankfile,
    Agent,
    AgentWords,
    Exports,
    Launcher,
    PerHost,
    PinnedProcessors,
    PinDomain,
}
use Setting::*;

const SINGLE_COPY: &str = "btl_sm_single_copy";
const FABRICS: &[(&str, &str)] = &[("ofi ofi:ofi", "^sm"), ("tcp tcp:tcp", "self,tcp"), ("shm:tcp", "self,sm,tcp")];

/// Names in lower case are Open MPI's parameters, and the others are variables.
const SETTINGS: &[(&str, Setting)] = &[
    ("rmaps_base_mapping_policy rmaps_default_mapping_policy HYDRA_MAPPING", AsFlag("--map-by")),
    ("rmaps_base_ranking_policy rmaps_default_ranking_policy", AsFlag("--rank-by")),
    ("hwloc_base_binding_policy hwloc_default_binding_policy HYDRA_BINDING", AsFlag("--bind-to")),
    ("hwloc_base_report_bindings", AsFlag("--report-bindings")),
    ("hwloc_base_use_hwthreads_as_cpus", AsFlag("--use-hwthread-cpus")),
    ("rmaps_base_oversubscribe", AsFlag("--oversubscribe")),
    ("rmaps_base_no_oversubscribe", AsFlag("--nooversubscribe")),
    ("rmaps_rank_file_path orte_rankfile", AsFlag("--rankfile")),
    ("rmaps_rank_file_physical", PhysicalRankfile),
    ("orte_default_hostfile prte_default_hostfile", AsFlag("--default-hostfile")),
    ("orte_set_default_slots prte_set_default_slots", DefaultSlots),
    ("orte_tag_output", AsFlag("--tag-output")),
    ("orte_timestamp_output", AsFlag("--timestamp-output")),
    ("orte_output_filename", AsFlag("--output-filename")),
    ("mca_base_env_list", Exports),
    ("plm_rsh_agent plm_ssh_agent orte_rsh_agent I_MPI_HYDRA_BOOTSTRAP_EXEC", Agent),
    ("plm_rsh_args plm_ssh_args", AgentWords),
    ("HYDRA_LAUNCHER_EXTRA_ARGS HYDRA_LAUNCH_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", AgentWords),
    ("HYDRA_LAUNCHER HYDRA_BOOTSTRAP I_MPI_HYDRA_BOOTSTRAP", Launcher),
    ("I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT", AsFlag("--timeout")),
    ("MPIEXEC_UNIVERSE_SIZE", AsFlag("-usize")),
    ("I_MPI_PERHOST", PerHost),
    ("I_MPI_PIN_DOMAIN", PinDomain),
    ("I_MPI_PIN_PROCESSOR_LIST", PinnedProcessors),
    ("btl_vader_eager_limit", AsTunable("btl_sm_eager_limit")),
    ("btl_vader_max_send_size", AsTunable("btl_sm_max_send_size")),
    ("btl_vader_single_copy_mechanism", Choosing(SINGLE_COPY, &[("none emulated", "false")])),
    ("btl_sm_single_copy_mechanism", Choosing(SINGLE_COPY, &[("none emulated", "false")])),
    ("smsc", Choosing(SINGLE_COPY, &[("none ^cma", "false")])),
    ("MPIR_CVAR_CH4_CMA_ENABLE", AsTunable(SINGLE_COPY)),
    ("mpi_ft_enable", Choosing("ft_on_failure", &[("1 true yes on", "continue")])),
    ("MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", AsTunable("btl_tcp_if_include")),
    ("mtl_ofi_provider_include MPIR_CVAR_OFI_USE_PROVIDER I_MPI_OFI_PROVIDER", Provider),
    ("I_MPI_FABRICS", Choosing("btl", FABRICS)),
    ("I_MPI_SHM", Choosing("btl", &[("0 no off disable", "^sm")])),
    ("MPIR_CVAR_NOLOCAL MPIR_CVAR_NO_LOCAL MPICH_NOLOCAL MPICH_NO_LOCAL", Choosing("btl", &[("1 true yes on", "^sm")])),
];

/// Open MPI's parameters that choose or quieten parts which we do not have, and so ask nothing of us.
const NEEDLESS: &str = "pml mtl osc coll oob plm routed coll_hcoll_enable coll_ucc_enable mpi_warn_on_fork \
    mpi_yield_when_idle orte_base_help_aggregate orte_keep_fqdn_hostnames prte_keep_fqdn_hostnames plm_rsh_no_tree_spawn \
    plm_ssh_no_tree_spawn plm_rsh_num_concurrent btl_base_warn_component_unused opal_warn_on_missing_libcuda \
    mca_base_component_show_load_errors oob_tcp_if_include oob_tcp_if_exclude";

/// Open MPI's transports between hosts.
const OTHER_NETWORKS: &str = "openib uct ucx usnic ugni portals4 scif udapl mvapi gm elan sctp";

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn find(name: &str) -> Option<Setting> {
    SETTINGS.iter().find(|(names, _)| is_among(name, names)).map(|(_, setting)| *setting)
}

/// Leaves out the transports that only other libraries have. If no network is left, the choice is ours again.
fn our_transports(list: &str) -> String {
    let is_ours = |name: &str| Transport::ALL.iter().any(|transport| transport.name() == name);
    let names = list.split(',').map(str::trim).map(|name| if name == "smcuda" { "sm" } else { name });
    let (others, kept): (Vec<_>, Vec<_>) = names.partition(|name| is_among(name, OTHER_NETWORKS) && !is_ours(name));
    match list.starts_with('^') {
        true => list.into(),
        false if !others.is_empty() && kept.iter().all(|name| is_among(name, "self sm vader")) => String::new(),
        false => kept.join(","),
    }
}

impl Parser {
    /// Takes a pair from `--mca`. `only_known` leaves out a name that is neither a tunable nor a setting.
    pub(super) fn take_parameter(&mut self, name: &str, value: OsString, only_known: bool) -> bool {
        let name = name.to_lowercase();
        let is_known = find(&name).is_some() || is_among(&name, NEEDLESS) || name.starts_with("btl_openib_");
        match &*name {
            _ if is_known => self.parameters.push((name, value)),
            _ if only_known => return false,
            "btl" => {
                self.parameters.push((name, value.clone()));
                self.tune("btl", our_transports(&value.to_string_lossy()).into());
            }
            _ => self.tune(&name, value),
        }
        true
    }

    /// A variable as the ranks will see it.
    fn variable(&self, name: &str) -> Option<OsString> {
        let given = self.plan.variables.set.iter().rfind(|(set, _)| set == name);
        given.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name)).filter(|value| !value.is_empty())
    }

    fn parameter_variable(&self, name: &str) -> Option<(String, OsString)> {
        let mut variables = MCA_PREFIXES.iter().map(|prefix| format!("{prefix}{name}"));
        variables.find_map(|variable| self.variable(&variable).map(|value| (variable, value)))
    }

    pub(super) fn take_settings(&mut self) -> Result<(), String> {
        let parameters = std::mem::take(&mut self.parameters);
        let given = |wanted| parameters.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value.clone());
        // With another PML, Open MPI's messages do not take the transports in its list, which often rules them all out.
        let pml = given("pml").or_else(|| Some(self.parameter_variable("pml")?.1)).unwrap_or_default();
        let skips_list = is_among(&pml.to_string_lossy(), "ucx cm yalla");
        if skips_list && given("pml").is_some() && given("btl").is_some() {
            self.plan.variables.set.retain(|(name, _)| *name != *tunable::variable_for("btl"));
        }
        for (name, value) in parameters.iter().rev() {
            let Some(setting) = find(name) else { continue };
            self.take_setting(setting, value, true).map_err(|why| format!("--mca {name}: {why}"))?;
        }
        // A program that runs alone and spawns has read none of these, and its children must agree with it.
        if self.plan.serve.is_some() {
            return Ok(());
        }
        let same_names = tunable::all().into_iter().map(|tunable| (tunable.name, AsTunable(tunable.name)));
        let others = SETTINGS.iter().flat_map(|&(names, setting)| names.split(' ').map(move |name| (name, setting)));
        let is_in_rank = is_in_rank();
        for (name, setting) in same_names.filter(|(name, _)| *name != "btl" || !skips_list).chain(others) {
            // How the outer job was laid out says nothing of this one.
            if is_in_rank && !matches!(setting, AsTunable(_) | Choosing(..) | Provider | Agent | AgentWords) {
                continue;
            }
            let found = match name.starts_with(char::is_uppercase) {
                true => self.variable(name).map(|value| (name.into(), value)),
                false => self.parameter_variable(name),
            };
            let Some((variable, value)) = found else { continue };
            if let Err(why) = self.take_setting(setting, &value, false) {
                self.plan.warnings.push(format!("ignoring {variable}: {why}"));
            }
        }
        Ok(())
    }

    /// Does nothing if something that comes first has settled the matter. `is_typed` says that it is from `--mca`.
    fn take_setting(&mut self, setting: Setting, value: &OsStr, is_typed: bool) -> Result<(), String> {
        let text = &*value.to_string_lossy();
        let lower = &*text.trim().to_lowercase();
        match setting {
            // The hosts of a batch job come before those of the installation.
            AsFlag("--default-hostfile") if self.plan.allocation.is_some() => {}
            AsFlag(typed) => {
                let flag = flags::look_up(typed.as_ref())?.1;
                if !self.has_taken(flag) && (flag.takes_value() || switch(text)?) {
                    self.take_flag(typed, flag, flag.takes_value().then(|| value.into()))?;
                }
            }
            AsTunable("btl") => self.suggest("btl", &our_transports(text), is_typed)?,
            AsTunable(name) => self.suggest(name, text, is_typed)?,
            Choosing(name, choices) => {
                if let Some((_, chosen)) = choices.iter().find(|(values, _)| is_among(lower, values)) {
                    self.suggest(name, chosen, is_typed)?;
                }
            }
            // Only Intel's own libfabric has `mlx`, and we take no list.
            Provider if lower == "mlx" || text.contains(',') => {}
            Provider => self.suggest("btl_ofi_provider", text, is_typed)?,
            DefaultSlots if self.mapping.default_slots.is_none() => {
                let objects = Level::named(lower.trim_end_matches('s')).map(|level| level.count(&self.plan.binding));
                self.mapping.default_slots = Some(objects.map_or_else(|| count(text), Ok)?);
            }
            PhysicalRankfile => self.mapping.is_physical |= switch(text)?,
            // Open MPI takes a list of alternatives, such as `ssh : rsh`.
            Agent if self.agent.is_empty() => self.agent = words(text.split(" : ").next().unwrap_or_default())?,
            // Slurm and sites set these to flags of `srun`. No flag of `ssh` has two dashes.
            AgentWords if self.shell_words.is_empty() && (is_typed || !text.trim_start().starts_with("--")) => {
                self.shell_words = words(text)?;
            }
            Exports => {
                let given = std::mem::take(&mut self.plan.variables.set);
                let programs = std::mem::take(&mut self.plan.programs);
                let result =
                    text.split(';').filter(|item| !item.is_empty()).try_for_each(|item| self.export(item.as_ref()));
                self.plan.programs = programs;
                self.plan.variables.set.extend(given);
                result?;
            }
            Launcher if is_among(lower, "ssh fork") => {
                self.take_setting(AsFlag("-launcher"), lower.as_ref(), is_typed)?
            }
            PerHost if self.leaves_density_open() => self.mapping.density = Some((count(text)?, Level::Machine)),
            PinnedProcessors if self.leaves_pinning_open() => {
                let list = parse_processors(text).ok_or_else(|| expected("processor numbers such as 0,2-3", text))?;
                self.plan.binding.explicit = list.into_iter().map(|processor| vec![processor]).collect();
            }
            PinDomain if self.leaves_pinning_open() => self.take_domain(lower)?,
            DefaultSlots | Agent | AgentWords | Launcher | PerHost | PinnedProcessors | PinDomain => {}
        }
        Ok(())
    }

    /// Sets a tunable that has not been set by its own name.
    fn suggest(&mut self, name: &str, value: &str, is_typed: bool) -> Result<(), String> {
        let variable = tunable::variable_for(name);
        let is_given = self.plan.variables.set.iter().any(|(set, _)| *set == *variable);
        if is_given || !is_typed && std::env::var_os(&variable).is_some() {
            return Ok(());
        }
        let tunable = tunable::find(name).expect("the table names tunables");
        let before = tunable.text();
        tunable.set(value).and_then(|()| tunable.set(&before)).map_err(|bad| bad.to_string())?;
        self.tune(name, value.into());
        Ok(())
    }

    /// For Intel MPI, a machine file and a batch job count for more than `I_MPI_PERHOST`.
    fn leaves_density_open(&self) -> bool {
        self.mapping.density.is_none() && !self.has_machine_file && self.plan.allocation.is_none()
    }

    fn leaves_pinning_open(&self) -> bool {
        let is_off = self.variable("I_MPI_PIN").is_some_and(|pin| switch(&pin.to_string_lossy()) == Ok(false));
        !is_off && !self.plan.binding.is_chosen() && !self.has_taken(Flag::MapBy)
    }

    /// Reads Intel MPI's `socket`, `auto`, `omp` or `4:compact`.
    fn take_domain(&mut self, domain: &str) -> Result<(), String> {
        let threads = self.variable("OMP_NUM_THREADS").map(|threads| threads.to_string_lossy().into_owned());
        let binding = &mut self.plan.binding;
        match (domain.strip_suffix(":compact").unwrap_or(domain), threads) {
            ("auto", _) => binding.share = Some(Share::Even),
            ("omp", Some(threads)) => {
                binding.share = Some(Share::Of(count(threads.split(',').next().unwrap_or_default())?))
            }
            ("omp" | "node", _) => binding.bind = Some(Level::Machine),
            ("core", _) => binding.bind = Some(Level::Core),
            ("socket" | "sock", _) => binding.bind = Some(Level::Package),
            ("numa", _) => binding.bind = Some(Level::Numa),
            (cache @ ("cache1" | "cache2" | "cache3"), _) => binding.bind = Level::named(&cache.replace("cache", "l")),
            (size, _) => {
                let known = "auto, omp, core, socket, numa, node, cache1 to cache3 or a number";
                binding.share = Some(Share::Of(count(size).map_err(|_| expected(known, domain))?));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_names_real_flags_and_tunables() {
        for (names, setting) in SETTINGS {
            match *setting {
                AsFlag(typed) => assert!(flags::look_up(typed.as_ref()).is_ok(), "{names}"),
                AsTunable(name) | Choosing(name, _) => assert!(tunable::find(name).is_some(), "{names}"),
                _ => assert!(names.split(' ').all(|name| tunable::find(name).is_none()), "{names}"),
            }
        }
    }

    #[test]
    fn other_libraries_transports_are_left_out_of_a_list() {
        for (list, ours) in [
            ("vader,self,openib", ""),
            ("openib, tcp,smcuda,self", "tcp,sm,self"),
            ("^openib,tcp", "^openib,tcp"),
            ("self,vader", "self,vader"),
            ("self,openib,tpc", "self,tpc"),
        ] {
            assert_eq!(our_transports(list), ours);
        }
    }
}
