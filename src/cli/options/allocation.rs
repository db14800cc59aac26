//! The batch job that `mpiexec` runs in, from the variables of its system. Where several systems' are set, the first
//! counts in Hydra's order: Slurm, LoadLeveler, LSF, Grid Engine, PBS, Cobalt.

use std::path::{Path, PathBuf};

use super::nodes::{Allocation, Node, Starter};
use super::values::{count, expected};
use super::{files, hosts, slurm};
use crate::layout::Slots;

type Reader = fn(&str) -> Result<Vec<Node>, String>;

/// The variables that list a job's hosts.
const LISTS: [(&str, Reader); 7] = [
    ("LOADL_HOSTFILE", node_file),
    ("LSB_MCPU_HOSTS", names_and_counts),
    ("LSB_DJOB_HOSTFILE", node_file),
    ("LSB_HOSTS", names),
    ("PE_HOSTFILE", grid_engine_file),
    ("PBS_NODEFILE", node_file),
    ("COBALT_NODEFILE", node_file),
];

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A number that differs between batch jobs, and between lists of hosts; `None` outside any.
pub fn identity(variable: impl Fn(&str) -> Option<String>) -> Option<u64> {
    let lists: String =
        LISTS.iter().map(|(name, _)| *name).filter_map(&variable).chain(slurm::first_list(&variable)).collect();
    let ids: String = ["SLURM_JOB_ID", "LSB_JOBID", "LSB_JOBINDEX"].into_iter().filter_map(&variable).collect();
    (!lists.is_empty()).then(|| ferrule_sys::host::digest(&(lists + &ids)))
}

/// Whether the hosts are in a file that cannot be opened, as in a container or on a job's other nodes.
pub fn is_out_of_reach(variable: impl Fn(&str) -> Option<String>) -> bool {
    let list = LISTS.iter().find_map(|(name, _)| Some((name, variable(name)?)));
    slurm::first_list(&variable).is_none()
        && list.is_some_and(|(name, file)| name.ends_with("FILE") && std::fs::File::open(file).is_err())
}

pub fn find(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Allocation>, String> {
    if slurm::first_list(&variable).is_some() {
        return slurm::allocation(variable);
    }
    let Some((name, read, value)) = LISTS.iter().find_map(|&(name, read)| Some((name, read, variable(name)?))) else {
        return Ok(None);
    };
    let nodes = read(&value).map_err(|why| format!("{name}: {why}"))?;
    if nodes.is_empty() {
        return Err(format!("{name}: \"{value}\" names no host"));
    }
    let shell = |folder: Option<String>, command, flags| {
        let path = variable("PATH").unwrap_or_default();
        let folders = folder.map(PathBuf::from).into_iter().chain(std::env::split_paths(&path));
        let file = folders.map(|folder| folder.join(command)).find(|file| file.is_file());
        file.map_or(Starter::None, |file| Starter::Shell(file, flags))
    };
    let starter = match name {
        "PE_HOSTFILE" => {
            let folder = variable("SGE_ROOT").zip(variable("ARC")).map(|(root, arc)| format!("{root}/bin/{arc}"));
            shell(folder, "qrsh", &["-inherit", "-V"])
        }
        _ if name.starts_with("LSB_") => shell(variable("LSF_BINDIR"), "blaunch", &[]),
        _ => Starter::None,
    };
    Ok(Some(Allocation { nodes, here: None, starter }))
}

/// A line for each slot. Scripts often point the variable at a host file of their own.
fn node_file(file: &str) -> Result<Vec<Node>, String> {
    let node = |slots: Slots| Node { name: slots.host.clone().unwrap_or_default(), slots, het_group: None };
    Ok(hosts::slots_in_file(file.as_ref())?.into_iter().map(node).collect())
}

/// Reads `a a b`.
fn names(list: &str) -> Result<Vec<Node>, String> {
    list.split_whitespace().map(|name| Node::new(name, 1)).collect()
}

/// Reads `a 2 b 1`.
fn names_and_counts(list: &str) -> Result<Vec<Node>, String> {
    list.split_whitespace().collect::<Vec<_>>().chunks(2).map(name_and_count).collect()
}

/// Reads lines of `HOST SLOTS QUEUE PROCESSORS`.
fn grid_engine_file(file: &str) -> Result<Vec<Node>, String> {
    let text = files::read(Path::new(file))?;
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).zip(1..);
    (lines.filter(|(words, _)| !words.is_empty()))
        .map(|(words, number)| name_and_count(&words).map_err(|why| format!("{file}, line {number}: {why}")))
        .collect()
}

fn name_and_count(words: &[&str]) -> Result<Node, String> {
    match words {
        [name, slots, ..] => Node::new(name, count(slots)?),
        _ => Err(expected("a host and its count", &words.concat())),
    }
}
