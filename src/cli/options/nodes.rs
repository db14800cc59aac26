//! The nodes of a batch job, whichever system runs it.

use std::path::PathBuf;

use super::hosts;
use crate::layout::Slots;

#[derive(Debug, Default)]
pub struct Allocation {
    /// In the order in which ranks fill them. A host may come more than once.
    pub nodes: Vec<Node>,
    /// The system's name for this machine, which need not be its host name.
    pub here: Option<String>,
    pub starter: Starter,
}

#[derive(Debug)]
pub struct Node {
    /// As the system spells it.
    pub name: String,
    pub slots: Slots,
    /// Its component of a heterogeneous Slurm job.
    pub het_group: Option<usize>,
}

/// The system's own way to run a command on a node of the job.
#[derive(Debug, Default, PartialEq)]
pub enum Starter {
    /// It has none that carries standard input, which a helper needs.
    #[default]
    None,
    Srun,
    /// A stand-in for `rsh`, and the flags that go before the host.
    Shell(PathBuf, &'static [&'static str]),
}

impl Node {
    pub fn new(name: &str, count: usize) -> Result<Self, String> {
        Ok(Self { name: name.into(), slots: Slots { count, ..hosts::slots_of_host(name)? }, het_group: None })
    }
}
