//! The `ferrule` command.

use std::process::Command;

use crate::job::{Job, Outcome, run};

fn ferrule(words: &[&str], budget: &str) -> Outcome {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ferrule"));
    Job::start(command.args(words).env("FERRULE_BTL_SM_BUFFER_BUDGET", budget)).finish()
}

#[test]
fn the_manual_lists_the_tunables_as_they_are_declared() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/tunables.md")).unwrap();
    assert_eq!(page, ferrule(&["info", "--markdown"], "1k").out, "docs/tunables.md is stale: run `make docs`");
}

#[test]
fn info_shows_the_values_in_force_and_refuses_a_bad_one() {
    let info = ferrule(&["info"], "1024");
    assert!(info.out.starts_with("Ferrule MPI ") && info.out.contains("btl_sm_buffer_budget = 1k "), "{info:?}");
    ferrule(&["info"], "much").assert_failed(2, "tunable btl_sm_buffer_budget is \"much\"");
}

#[test]
fn both_commands_explain_themselves() {
    assert!(run("--help", "").out.starts_with("Usage: mpiexec"));
    let banner = run("--version", "");
    assert_eq!(banner.out.lines().next(), Some(concat!("mpiexec: Ferrule MPI ", env!("CARGO_PKG_VERSION"))));
    // Front ends choose their flags by these names.
    assert!(["Open MPI", "MPICH", "HYDRA"].iter().all(|name| banner.lines().concat().contains(name)), "{banner:?}");
    let unknown = ferrule(&["inof"], "1k");
    assert!(unknown.code == 2 && unknown.err.contains("\"inof\"\nUsage: ferrule"), "{unknown:?}");
}
