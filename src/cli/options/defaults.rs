//! The hosts, and the way to reach them, that the environment gives where the command line does not.

use std::collections::HashSet;

use super::{Parser, hosts, slurm};
use crate::layout::Slots;

impl Parser {
    pub(super) fn take_hydra_defaults(&mut self) -> Result<(), String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        self.plan.remote_shell = self.plan.remote_shell.take().or_else(|| variable("HYDRA_LAUNCHER_EXEC"));
        if let Some(file) =
            variable("HYDRA_HOST_FILE").filter(|_| self.plan.slots.is_empty() && self.plan.serve.is_none())
        {
            self.plan.slots = hosts::slots_in_file(file.as_ref()).map_err(|why| format!("HYDRA_HOST_FILE: {why}"))?;
        }
        Ok(())
    }

    /// In a Slurm allocation, its nodes are the default hosts, and `srun` reaches them.
    pub(super) fn take_allocation(&mut self) -> Result<(), String> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let allocation = if self.plan.serve.is_none() { slurm::allocation(variable)? } else { None };
        let Some(slurm::Allocation { nodes, here }) = allocation else { return Ok(()) };
        let plan = &mut self.plan;
        if plan.slots.is_empty() {
            let slots =
                |(name, count): &(String, _)| hosts::slots_of_host(name).map(|slots| Slots { count: *count, ..slots });
            plan.slots = nodes
                .iter()
                .map(slots)
                .collect::<Result<_, _>>()
                .map_err(|why| format!("SLURM_JOB_NODELIST: {why}"))?;
        }
        plan.slots.iter_mut().for_each(|slots| drop(slots.host.take_if(|host| Some(&*host) == here.as_ref())));
        let names: HashSet<_> = nodes.iter().map(|(name, _)| name).collect();
        let are_ours = plan.slots.iter().flat_map(|slots| &slots.host).all(|host| names.contains(host));
        plan.through_srun |= are_ours && plan.remote_shell.is_none() && !self.prefers_ssh;
        Ok(())
    }
}
