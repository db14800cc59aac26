//! Finds, compiles and runs the C tests, on Ferrule or on a peer. docs/testing.md is the manual.

mod cases;
mod chaos;
mod compile;
mod diagnosis;
mod interface;
mod job;
mod options;
mod plumbing;
mod random;
mod recovery;
mod transports;
mod trial;
mod whole_job;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use options::Options;

fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("ferrule-c-tests: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<bool> {
    let options = Options::parse()?;
    let compiler = compile::Compiler::new(&options)?;
    let launcher = job::Launcher::new(&options, &compiler)?;
    let mut trials = random::trials(&options, &compiler, &launcher);
    if let Some(stage) = options.stage() {
        trials.extend(whole_job::trials(&options, &compiler, &launcher));
        trials.extend(diagnosis::trials(&options, &compiler, &launcher));
        if options.foreign_mpicc.is_none() {
            trials.extend(plumbing::trials(&compiler, &launcher));
            trials.extend(interface::trials(stage, &compiler));
            trials.extend(chaos::trials(&compiler, &launcher));
            trials.extend(recovery::trials(stage, &compiler, &launcher));
            trials.extend(transports::trials(stage, &compiler, &launcher));
        }
    }
    trials.retain(|trial| options.selects(&trial.name));
    trials.extend(cases::trials(&options, &compiler, &launcher)?);
    trials.retain(|trial| !options.without.iter().any(|text| trial.name.contains(text)));
    ensure!(!trials.is_empty(), "no test's name contains {}", options.filters.join(" or "));
    if options.list {
        trials.iter().for_each(|trial| println!("{}", trial.name));
        return Ok(true);
    }
    Ok(trial::run_all(&trials, options.jobs))
}
