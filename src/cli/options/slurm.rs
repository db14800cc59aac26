//! The Slurm allocation that `mpiexec` runs in, from the variables that `sbatch` and `salloc` set.

use super::nodes::{Allocation, Node, Starter};
use super::values::{count, expected};
use crate::program::MAX_RANKS;

/// The job's nodes, or those of its first component: `salloc` gives a heterogeneous job no plain list.
pub fn first_list(variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    variable("SLURM_JOB_ID").and(variable("SLURM_JOB_NODELIST").or_else(|| variable("SLURM_JOB_NODELIST_HET_GROUP_0")))
}

/// A task of a job step has no allocation to itself, so an `mpiexec` that `srun` started stays on its node.
pub fn allocation(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Allocation>, String> {
    /// Steps from this number up are Slurm's own, such as the shell of `salloc`.
    const SPECIAL_STEPS: u32 = 0xffff_fff0;
    let is_step = |id: String| id.parse().is_ok_and(|id: u32| id < SPECIAL_STEPS);
    if variable("SLURM_STEP_ID").is_some_and(is_step) && variable("SLURM_PTY_PORT").is_none() {
        return Ok(None);
    }
    let mut nodes = Vec::new();
    match variable("SLURM_HET_SIZE").map(|size| count(&size).map_err(|why| format!("SLURM_HET_SIZE: {why}"))) {
        None | Some(Ok(1)) if variable("SLURM_JOB_NODELIST").is_some() => nodes = component(&variable, None)?,
        size => {
            for group in 0..size.unwrap_or(Ok(1))? {
                nodes.extend(component(&variable, Some(group))?);
            }
        }
    }
    Ok(Some(Allocation { nodes, here: variable("SLURMD_NODENAME"), starter: Starter::Srun }))
}

/// The nodes of a plain job, or of one component of a heterogeneous one, with a slot for each task.
fn component(variable: impl Fn(&str) -> Option<String>, het_group: Option<usize>) -> Result<Vec<Node>, String> {
    let suffix = het_group.map(|group| format!("_HET_GROUP_{group}")).unwrap_or_default();
    let [list, tasks, processors] =
        ["JOB_NODELIST", "TASKS_PER_NODE", "JOB_CPUS_PER_NODE"].map(|name| format!("SLURM_{name}{suffix}"));
    let in_list = |why| format!("{list}: {why}");
    let names = node_names(&variable(&list).ok_or_else(|| format!("{list} is not set"))?).map_err(in_list)?;
    let runs = match [tasks, processors].into_iter().find_map(|name| Some((variable(&name)?, name))) {
        None => vec![(1, names.len())],
        Some((text, name)) => {
            let runs = repeated_counts(&text).map_err(|why| format!("{name}: {why}"))?;
            let length: usize = runs.iter().map(|(_, times)| times).sum();
            if length != names.len() {
                return Err(format!("{name} has {length} nodes, but {list} has {}", names.len()));
            }
            runs
        }
    };
    let counts = runs.into_iter().flat_map(|(each, times)| std::iter::repeat_n(each, times));
    let node = |(name, count): (&String, _)| Ok(Node { het_group, ..Node::new(name, count).map_err(in_list)? });
    names.iter().zip(counts).map(node).collect()
}

/// Expands `a[01-03,7],rack[1-2]n[1-2],b`.
fn node_names(list: &str) -> Result<Vec<String>, String> {
    let mut is_inside = false;
    let is_separator = move |letter| {
        is_inside = letter == '[' || is_inside && letter != ']';
        letter == ',' && !is_inside
    };
    let mut names = Vec::new();
    for mut rest in list.trim().split(is_separator) {
        let mut stems = vec![String::new()];
        while let Some((text, after)) = rest.split_once('[') {
            let (ranges, after) = after.split_once(']').ok_or_else(|| expected("a closing ]", list))?;
            let numbers = numbers(ranges, MAX_RANKS.saturating_sub(names.len()) / stems.len())?;
            stems = stems
                .iter()
                .flat_map(|stem| numbers.iter().map(move |number| format!("{stem}{text}{number}")))
                .collect();
            rest = after;
        }
        names.extend(stems.into_iter().map(|stem| stem + rest));
    }
    if names.iter().any(String::is_empty) { Err(expected("a list of nodes", list)) } else { Ok(names) }
}

/// Expands `01-03,7` to at most `most` numbers, each as wide as the first of its range.
fn numbers(ranges: &str, most: usize) -> Result<Vec<String>, String> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let bounds = low.parse::<usize>().ok().zip(high.parse().ok()).filter(|(low, high)| low <= high);
        let (first, last) = bounds.ok_or_else(|| expected("a range such as 01-16", range))?;
        if last - first >= most - numbers.len() {
            return Err(format!("there are more than {MAX_RANKS} nodes"));
        }
        numbers.extend(
            (first..=last)
                .map(|number| "0".repeat(low.len().saturating_sub(number.to_string().len())) + &number.to_string()),
        );
    }
    Ok(numbers)
}

/// Reads `2(x3),1` as counts, each with how often it comes.
fn repeated_counts(list: &str) -> Result<Vec<(usize, usize)>, String> {
    let mut counts = Vec::new();
    for entry in list.trim().split(',') {
        let (each, times) = entry.strip_suffix(')').and_then(|entry| entry.split_once("(x")).unwrap_or((entry, "1"));
        counts.push((count(each)?, count(times)?));
    }
    Ok(counts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// `variables` are `NAME=VALUE` words, less the prefix `SLURM_`.
    fn nodes(variables: &str) -> Result<Option<String>, String> {
        let value = |name: &str| {
            variables.split(' ').find_map(|word| word.strip_prefix(name.strip_prefix("SLURM_")?)?.strip_prefix('='))
        };
        let show =
            |found: Allocation| found.nodes.iter().map(|node| format!("{}:{} ", node.name, node.slots.count)).collect();
        super::super::allocation::find(|name| value(name).map(String::from)).map(|found| found.map(show))
    }

    #[test]
    fn lists_and_counts_are_expanded() {
        let found =
            nodes("JOB_ID=1 JOB_NODELIST=a[08-10,7],r[1-2]n[3]x,b TASKS_PER_NODE=2(x3),1,4(x3) JOB_CPUS_PER_NODE=9");
        assert_eq!(found.unwrap().unwrap(), "a08:2 a09:2 a10:2 a7:1 r1n3x:4 r2n3x:4 b:4 ");
        assert_eq!(nodes("JOB_ID=1 JOB_NODELIST=a,b JOB_CPUS_PER_NODE=8(x2)").unwrap().unwrap(), "a:8 b:8 ");
    }

    #[test]
    fn a_heterogeneous_job_has_all_its_components() {
        let first = "JOB_ID=1 JOB_NODELIST=a HET_SIZE=2 JOB_NODELIST_HET_GROUP_0=a TASKS_PER_NODE_HET_GROUP_0=3";
        let second = "JOB_NODELIST_HET_GROUP_1=b[1-2] JOB_CPUS_PER_NODE_HET_GROUP_1=2,1";
        assert_eq!(nodes(&format!("{first} {second}")).unwrap().unwrap(), "a:3 b1:2 b2:1 ");
        let of_salloc = format!("{first} {second}").replace("JOB_NODELIST=a ", "");
        assert_eq!(nodes(&of_salloc).unwrap().unwrap(), "a:3 b1:2 b2:1 ");
        assert_eq!(nodes(first).unwrap_err(), "SLURM_JOB_NODELIST_HET_GROUP_1 is not set");
    }

    #[test]
    fn only_a_script_or_a_shell_has_the_allocation() {
        for (step, has_it) in [("STEP_ID=0", false), ("STEP_ID=0 PTY_PORT=9", true), ("STEP_ID=4294967290", true)] {
            assert_eq!(nodes(&format!("JOB_ID=1 JOB_NODELIST=a {step}")).unwrap().is_some(), has_it, "{step}");
        }
        assert_eq!(nodes("JOB_NODELIST=a"), Ok(None));
    }

    #[test]
    fn a_bad_variable_is_named() {
        for (variables, cause) in [
            ("a[1-2", "SLURM_JOB_NODELIST: expected a closing ]"),
            ("a[3-1]", "not \"3-1\""),
            ("a,,b", "expected a list of nodes"),
            ("a[1-999999999999]", "there are more than"),
            ("a TASKS_PER_NODE=2(x)", "SLURM_TASKS_PER_NODE: expected a number"),
            ("a,b TASKS_PER_NODE=2", "SLURM_TASKS_PER_NODE has 1 nodes, but SLURM_JOB_NODELIST has 2"),
        ] {
            let message = nodes(&format!("JOB_ID=1 JOB_NODELIST={variables}")).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn noise_gives_names_or_an_error(list in r"([aé,\[\]-]|[0-9],|\[[0-9]-[0-9]\]|18446744073709551615){0,6}") {
            if let Ok(names) = node_names(&list) {
                prop_assert!(!names.is_empty() && names.iter().all(|name| !name.is_empty()));
            }
        }
    }
}
