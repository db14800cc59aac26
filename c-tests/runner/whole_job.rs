//! Tests of what only someone outside a job can see: its exit code, what it prints, and how it can be started.

use anyhow::{Result, ensure};

use crate::compile::Compiler;
use crate::job::{Job, Launcher, Outcome};
use crate::options::Options;
use crate::trial::Trial;

#[derive(Clone, Copy)]
struct Jobs<'a> {
    compiler: &'a Compiler,
    launcher: &'a Launcher<'a>,
}

type Test = fn(Jobs) -> Result<()>;

pub fn trials<'a>(options: &Options, compiler: &'a Compiler, launcher: &'a Launcher) -> Vec<Trial<'a>> {
    let mut tests: Vec<(&str, Test)> = vec![
        ("a_crash_exits_139_and_names_the_rank", |jobs| {
            jobs.fault("segv", |code| code == 139, &["rank 1", "SEGV", "not blocked in MPI"])
        }),
        ("an_abort_exits_with_its_code", |jobs| {
            jobs.fault("abort", |code| code == 7, &["rank 1", "abort", "7", "in MPI_Abort at go_wrong (fault.c:"])
        }),
        ("an_exit_without_finalize_fails", |jobs| {
            jobs.fault("exit", |code| code != 0, &["rank 1", "MPI_Finalize", "at go_wrong (fault.c:"])
        }),
        ("a_fatal_error_names_rank_call_and_value", |jobs| {
            let line = "ferrule: rank 1: MPI_Send: dest is 4, but MPI_COMM_WORLD has ranks 0 to 3";
            jobs.fault("bad-rank", |code| code != 0, &[line])
        }),
        ("a_bad_tunable_is_an_error_that_names_it", |jobs| jobs.bad_tunable(Some(3))),
        ("an_unknown_tunable_is_one_warning", |jobs| jobs.unknown_tunable(Some(3))),
    ];
    // These load a library before our launcher can substitute it, or with no launcher at all.
    if options.foreign_mpicc.is_none() {
        tests.extend::<[(&str, Test); _]>([
            ("a_preloaded_tool_sees_each_call_once", |jobs| jobs.preloaded_tool()),
            ("a_program_alone_is_a_world_of_one", |jobs| jobs.world_of_one()),
            ("a_program_alone_refuses_a_bad_tunable", |jobs| jobs.bad_tunable(None)),
            ("a_program_alone_warns_of_an_unknown_tunable", |jobs| jobs.unknown_tunable(None)),
        ]);
    }
    let jobs = Jobs { compiler, launcher };
    tests.into_iter().map(|(name, test)| Trial::new(format!("job::{name}"), move || test(jobs))).collect()
}

impl Jobs<'_> {
    /// Rank 1 of 4 goes wrong, and one line of the job's standard error must hold all the words, in any case.
    fn fault(self, kind: &str, is_right_code: fn(i32) -> bool, words: &[&str]) -> Result<()> {
        let command = vec![self.compiler.mpi_program("fault")?.into(), kind.into()];
        let outcome = self.launcher.run(&Job { command, ranks: Some(4), seconds: Some(20), ..Job::default() })?;
        ensure!(outcome.status.code().is_some_and(is_right_code), "wrong exit code\n{outcome}");
        let says_all = |line: &str| words.iter().all(|word| line.to_lowercase().contains(&word.to_lowercase()));
        ensure!(outcome.stderr.lines().any(says_all), "no line has all of {words:?}\n{outcome}");
        Ok(())
    }

    fn tour(self, ranks: Option<u32>, settings: &[&str]) -> Result<Outcome> {
        let command = vec![self.compiler.mpi_program("tour")?.into()];
        let settings = settings.iter().map(ToString::to_string).collect();
        self.launcher.run(&Job { command, ranks, settings, ..Job::default() })
    }

    fn world_of_one(self) -> Result<()> {
        let outcome = self.tour(None, &[])?;
        expect_tour(&outcome, 1)?;
        ensure!(outcome.stderr.is_empty(), "a healthy job prints nothing\n{outcome}");
        Ok(())
    }

    fn bad_tunable(self, ranks: Option<u32>) -> Result<()> {
        let outcome = self.tour(ranks, &["FERRULE_BTL_SM_EAGER_LIMIT=plenty"])?;
        ensure!(!outcome.status.success() && outcome.stdout.is_empty(), "the job should not have run\n{outcome}");
        ensure!(outcome.stderr.contains("btl_sm_eager_limit is \"plenty\""), "the tunable is not named\n{outcome}");
        Ok(())
    }

    fn unknown_tunable(self, ranks: Option<u32>) -> Result<()> {
        let outcome = self.tour(ranks, &["FERRULE_NO_SUCH_THING=1"])?;
        expect_tour(&outcome, ranks.unwrap_or(1))?;
        let is_one_warning = outcome.stderr.lines().count() == 1 && outcome.stderr.contains("no_such_thing");
        ensure!(is_one_warning, "expected one line that names the tunable\n{outcome}");
        Ok(())
    }

    fn preloaded_tool(self) -> Result<()> {
        const CALLS: &str = "saw Init Comm_rank Comm_size Comm_dup Comm_split Irecv Send Wait Sendrecv \
                             Allgather Allreduce Bcast Barrier Comm_free Comm_free Finalize";
        let preload = format!("LD_PRELOAD={}", self.compiler.mpi_tool("profiler")?.display());
        let outcome = self.tour(Some(3), &[&preload])?;
        expect_tour(&outcome, 3)?;
        let reports: Vec<_> = outcome.stdout.lines().filter(|line| line.starts_with("saw")).collect();
        ensure!(reports == [CALLS; 3], "each rank should have said: {CALLS}\n{outcome}");
        Ok(())
    }
}

fn expect_tour(outcome: &Outcome, size: u32) -> Result<()> {
    ensure!(outcome.status.success(), "{outcome}");
    let mut reports: Vec<_> = outcome.stdout.lines().filter(|line| line.starts_with("rank")).collect();
    reports.sort_unstable();
    let sum: u32 = (0..size).sum();
    let expected: Vec<_> =
        (0..size).map(|rank| format!("rank {rank} of {size}: left {}, sum {sum}", (rank + size - 1) % size)).collect();
    ensure!(reports == expected, "expected {expected:?}\n{outcome}");
    Ok(())
}
