//! The command line.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lexopt::prelude::*;

const USAGE: &str = "\
usage: ferrule-c-tests [OPTIONS] [FILTER...]
Runs the tests whose names contain any FILTER, or all of them.

  --stage DIR      the Ferrule tree to test (default: target/stage/dev)
  --mpicc PROGRAM  compile with another MPI's wrapper, and still run on Ferrule
  --peer MPIEXEC   with --mpicc: run on that MPI itself, in a network namespace that has only loopback
  --ignore-marks   with --peer: also run the cases marked as ours alone, or as wrong on that peer
  --jobs N         how many tests run at once (default: 2)
  --without TEXT   leave out the tests whose names contain TEXT
  --list           print the names and run nothing";

/// What the tests run on.
pub enum Target {
    Stage(PathBuf),
    Peer { mpiexec: PathBuf },
}

pub struct Options {
    pub target: Target,
    pub foreign_mpicc: Option<PathBuf>,
    pub jobs: NonZeroUsize,
    pub ignore_marks: bool,
    pub list: bool,
    pub filters: Vec<String>,
    pub without: Vec<String>,
}

impl Options {
    pub fn parse() -> Result<Self> {
        let mut stage = repository().join("target/stage/dev");
        let (mut foreign_mpicc, mut peer, mut ignore_marks) = (None, None, false);
        let (mut jobs, mut list, mut filters) = (NonZeroUsize::MIN.saturating_add(1), false, Vec::new());
        let mut without = Vec::new();
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("stage") => stage = parser.value()?.into(),
                Long("mpicc") => foreign_mpicc = Some(program(parser.value()?.into())?),
                Long("peer") => peer = Some(program(parser.value()?.into())?),
                Long("jobs") => jobs = parser.value()?.parse()?,
                Long("ignore-marks") => ignore_marks = true,
                Long("without") => without.push(parser.value()?.string()?),
                Long("list") => list = true,
                Long("help") | Short('h') => {
                    println!("{USAGE}");
                    std::process::exit(0);
                }
                Value(filter) => filters.push(filter.string()?),
                _ => return Err(argument.unexpected().into()),
            }
        }
        ensure!(peer.is_none() || foreign_mpicc.is_some(), "--peer needs --mpicc, the same MPI's compiler wrapper");
        let target = match peer {
            Some(mpiexec) => Target::Peer { mpiexec },
            None => Target::Stage(
                stage
                    .canonicalize()
                    .with_context(|| format!("no tree at {}; `make stage` lays it", stage.display()))?,
            ),
        };
        Ok(Self { target, foreign_mpicc, jobs, ignore_marks, list, filters, without })
    }

    pub fn stage(&self) -> Option<&Path> {
        match &self.target {
            Target::Stage(stage) => Some(stage),
            Target::Peer { .. } => None,
        }
    }

    pub fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// Whether a filter may select some job of this case. Its jobs' names are known only once it is compiled.
    pub fn may_select_jobs_of(&self, case: &str) -> bool {
        let names_a_job = |filter: &String| filter.match_indices('/').any(|(at, _)| case.ends_with(&filter[..at]));
        self.selects(case) || self.filters.iter().any(names_a_job)
    }
}

/// Jobs run in other directories, so a path is made absolute. A bare name is left for `PATH`.
fn program(path: PathBuf) -> Result<PathBuf> {
    Ok(if path.components().count() > 1 { std::path::absolute(path)? } else { path })
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the runner is two folders down")
}
