//! Tests of an MPI job in a shell's hands: in a pipeline, and under signals to its launcher.

use anyhow::{Result, ensure};

use crate::compile::Compiler;
use crate::job::{Job, Launcher};
use crate::trial::Trial;

/// `job KIND` runs `streams.c` on 4 ranks, and `tally` counts lines by their length and letters.
const PRELUDE: &str = r#"
    program=$0
    job() { "$CHECK_STAGE/bin/mpiexec" -n 4 "$program" "$1"; }
    tally() { sort | uniq -c | awk '{ print $1, length($2), substr($2, 1, 1) substr($2, length($2)) }'; }
    # Ends a job with a signal, and prints its exit code and the files that it leaves, once its ranks are gone.
    end_with() {
        mkdir home && : >ranks
        (cd home && TMPDIR=. HOME=. exec env --default-signal "$CHECK_STAGE/bin/mpiexec" -n 4 "$program" stay) >ranks &
        until [ "$(wc -l <ranks)" = 4 ]; do sleep 0.05; done
        kill -s "$1" $!
        wait $!
        echo $?
        for pid in $(cat ranks); do
            while grep -qs '^State:.[^Z]' /proc/"$pid"/status; do sleep 0.05; done
        done
        ls -A home
    }
"#;

/// A name, a script, and all that it must print on standard output.
const TESTS: [(&str, &str, &str); 7] = [
    ("only_rank_0_reads_a_long_input", "seq 200000 | job input | sort", "0\n0\n0\n200000\n"),
    ("long_lines_stay_whole", "job lines | tally", "200 10000 AA\n200 10000 BB\n200 10000 CC\n200 10000 DD\n"),
    (
        "a_prompt_appears_before_its_answer",
        "{ until grep -qs many out; do sleep 0.05; done; seq 3; } | job prompt >out; cat out",
        "how many? 3\n",
    ),
    (
        "an_abort_loses_no_output",
        "job abort >out; echo $?; tally <out",
        "7\n200 10000 AA\n200 10000 BB\n200 10000 CC\n200 10000 DD\n1 9 ud\n",
    ),
    ("a_closed_pipe_ends_the_job", "{ job endless; echo $? >code; } | head -c 3; cat code", "AAA141\n"),
    ("an_interrupt_leaves_nothing", "end_with INT", "130\n"),
    ("a_killed_launcher_leaves_nothing", "end_with KILL", "137\n"),
];

pub fn trials<'a>(compiler: &'a Compiler, launcher: &'a Launcher) -> Vec<Trial<'a>> {
    let trial = |(name, script, expected)| {
        Trial::new(format!("plumbing::{name}"), move || run(compiler, launcher, script, expected))
    };
    TESTS.into_iter().map(trial).collect()
}

fn run(compiler: &Compiler, launcher: &Launcher, script: &str, expected: &str) -> Result<()> {
    let script = format!("{PRELUDE}{script}");
    let command = vec!["sh".into(), "-c".into(), script.into(), compiler.mpi_program("streams")?.into()];
    let outcome = launcher.run(&Job { command, ..Job::default() })?;
    ensure!(outcome.stdout == expected, "expected {expected:?}\n{outcome}");
    Ok(())
}
