//! The hosts, and the way to reach them, that the environment gives where the command line does not.

use std::collections::HashMap;

use super::nodes::{Allocation, Node, Starter};
use super::parser::Parser;
use super::plan::SHARED_ALLOCATION;
use super::{allocation, hosts};

impl Parser {
    pub(super) fn take_hydra_defaults(&mut self) -> Result<(), String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        self.plan.remote_shell = self.plan.remote_shell.take().or_else(|| variable("HYDRA_LAUNCHER_EXEC"));
        if let Some(file) = variable("HYDRA_HOST_FILE").filter(|_| self.lacks_hosts()) {
            self.plan.slots = hosts::slots_in_file(file.as_ref()).map_err(|why| format!("HYDRA_HOST_FILE: {why}"))?;
        }
        Ok(())
    }

    fn lacks_hosts(&self) -> bool {
        self.plan.slots.is_empty() && self.plan.serve.is_none()
    }

    /// In a batch job, its nodes are the default hosts, and the system's own starter reaches them.
    pub(super) fn take_allocation(&mut self) -> Result<(), String> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        self.plan.allocation = allocation::identity(variable).map(|identity| identity.to_string());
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
                    (self.plan.remote_shell, self.plan.remote_shell_flags) = (Some(file.into()), flags);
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
