//! The hosts, and the way to reach them, that the environment gives where the command line does not.

use std::collections::HashMap;

use super::allocation::{self, variable};
use super::hosts;
use super::mapping::HostList;
use super::nodes::{Allocation, Node, Starter};
use super::parser::Parser;
use super::plan::SHARED_ALLOCATION;

/// Whether we were started as a rank of another job.
pub fn is_in_rank() -> bool {
    ["PMI_RANK", "PMIX_RANK"].into_iter().any(|name| std::env::var_os(name).is_some())
}

impl Parser {
    pub(super) fn take_default_hosts(&mut self) -> Result<(), String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        self.plan.remote_shell = self.plan.remote_shell.take().or_else(|| variable("HYDRA_LAUNCHER_EXEC"));
        if let Some(file) = variable("HYDRA_HOST_FILE").filter(|_| self.lacks_hosts()) {
            self.plan.slots = hosts::slots_in_file(file.as_ref()).map_err(|why| format!("HYDRA_HOST_FILE: {why}"))?;
        }
        if let Some(file) = variable("I_MPI_HYDRA_HOST_FILE").filter(|_| self.lacks_hosts() && !is_in_rank()) {
            let slots = hosts::slots_in_file(file.as_ref());
            self.plan.slots = slots.map_err(|why| format!("I_MPI_HYDRA_HOST_FILE: {why}"))?;
        }
        if let Some(file) = self.default_hostfile.take().filter(|file| self.lacks_hosts() && file != "none") {
            // Open MPI installs one that has only comments.
            let entries =
                hosts::entries_in_file(file.as_ref(), true).map_err(|why| format!("the default host file: {why}"))?;
            self.plan.slots = self.slots_of(vec![HostList::new("--default-hostfile", entries, true)]);
        }
        Ok(())
    }

    /// Other launchers' settings name the remote shell only where no flag and no batch system has.
    pub(super) fn take_remote_shell(&mut self) {
        let plan = &mut self.plan;
        if plan.through_srun {
            return;
        }
        if let Some((command, words)) = self.agent.split_first().filter(|_| plan.remote_shell.is_none()) {
            plan.remote_shell = (command != "ssh").then(|| command.into());
            plan.remote_shell_flags.extend_from_slice(words);
        }
        if !self.has_batch_starter {
            plan.remote_shell_flags.append(&mut self.shell_words);
        }
    }

    fn lacks_hosts(&self) -> bool {
        self.plan.slots.is_empty() && self.plan.serve.is_none()
    }

    /// In a batch job, its nodes are the default hosts, and the system's own starter reaches them.
    pub(super) fn take_allocation(&mut self) -> Result<(), String> {
        let is_shared = self.plan.allocation.is_some() && self.plan.allocation == variable(SHARED_ALLOCATION);
        let is_needed = self.lacks_hosts() && !is_shared;
        let has_counts = self.plan.programs.iter().all(|program| program.count != 0);
        let Allocation { nodes, here, starter } = match allocation::find(variable) {
            Ok(Some(allocation)) if self.plan.serve.is_none() => allocation,
            Err(why) if is_needed && has_counts && allocation::is_out_of_reach(variable) => {
                self.plan.warnings.push(format!("{why}; using only this host, as -host localhost does"));
                return Ok(());
            }
            Err(why) if is_needed => return Err(format!("{why}; -hosts or -hostfile names the hosts instead")),
            _ => return Ok(()),
        };
        if is_needed {
            self.plan.slots = nodes.iter().map(|node| node.slots.clone()).collect();
        }
        let (nodes, mut are_ours) = (Names::new(&nodes), true);
        for slots in self.own_slots.iter_mut().chain([&mut self.plan.slots]).flatten() {
            let Some(host) = &slots.host else { continue };
            match nodes.get(host) {
                Some(node) if Some(&node.name) == here.as_ref() => slots.host = None,
                Some(node) => {
                    slots.host = node.slots.host.clone();
                    self.plan.het_groups.extend(node.het_group.map(|group| (node.name.clone(), group)));
                }
                None => are_ours = false,
            }
        }
        if are_ours && self.plan.remote_shell.is_none() && !self.prefers_ssh {
            match starter {
                Starter::None => {}
                Starter::Srun => self.plan.through_srun = true,
                Starter::Shell(file, flags) => {
                    (self.plan.remote_shell, self.has_batch_starter) = (Some(file.into()), true);
                    self.plan.remote_shell_flags = flags.iter().map(ToString::to_string).collect();
                }
            }
        }
        Ok(())
    }
}

/// Finds a node by its name, with or without the domain.
struct Names<'a>(HashMap<&'a str, &'a Node>);

impl<'a> Names<'a> {
    fn new(nodes: &'a [Node]) -> Self {
        let short = nodes.iter().rev().map(|node| (hosts::short_name(&node.name), node));
        Self(short.chain(nodes.iter().rev().map(|node| (&*node.name, node))).collect())
    }

    fn get(&self, host: &str) -> Option<&'a Node> {
        let without_domain = || self.0.get(hosts::short_name(host)).filter(|node| !node.name.contains('.'));
        self.0.get(host).or_else(without_domain).copied()
    }
}
