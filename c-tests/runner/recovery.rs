//! Tests of what restarts and checkpoints do at their edges: each is a shell script, and what it must print.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::compile::Compiler;
use crate::job::{Job, Launcher};
use crate::options::repository;
use crate::trial::Trial;

/// Functions for the scripts. `saver` sorts the lines of its ranks, and both print the job's exit code.
const PRELUDE: &str = r#"
replayed() { scene=$1; shift; mpiexec -n 3 --on-failure restart "$@" "$REPLAYED" "$scene"; echo "code $?"; }
saver() { scene=$1; shift; mpiexec -n 2 "$@" "$SAVER" "$scene" >out; code=$?; sort out; echo "code $code"; }
saved() { saver plain --checkpoint-dir saved >/dev/null; }
"#;

const FIRST_ROUND: &str = "rank 0: round 1, \"a\", sparse 10 0, sum 44850, note 101\n\
                           rank 1: round 1, \"a\", sparse 11 0, sum 45150, note 100\ncode 0\n";
const SECOND_ROUND: &str = "rank 0: round 2, \"ab\", sparse 20 0, sum 89700, note 201\n\
                            rank 1: round 2, \"ab\", sparse 21 0, sum 90300, note 200\ncode 0\n";

/// A name, a script, the end of its standard output, and patterns for lines of its standard error. With no patterns, that
/// must be empty.
type Row = (&'static str, &'static str, &'static str, &'static [&'static str]);

const RESTARTS: &[Row] = &[
    ("a_restart_is_one_line", "replayed plain 2>err; wc -l <err; cat err >&2", "done: 0\ncode 0\n1\n", &["rank 1 was killed by*SIGKILL*restarting it"]),
    ("input_is_given_again", "seq 100000 | replayed input --stdin 1", "done: 450000\ncode 0\n", &["restarting"]),
    ("restarts_are_capped", "replayed always --mca ft_max_restarts 2", "code 137\n", &["(2 of at most 2)", "after 2 restarts (ft_max_restarts)"]),
    ("a_forked_child_leaves_the_log_alone", "replayed fork", "done: 0\ncode 0\n", &["restarting"]),
    ("an_abort_is_final", "replayed abort 2>err; grep -c restart err", "code 5\n0\n", &[]),
    ("other_data_stops_the_job", "replayed pid", "code 1\n", &["rank 1: the replay has diverged*other data"]),
    ("data_need_not_be_compared", "replayed pid --mca ft_replay_compares_data 0", "done: 0\ncode 0\n", &["restarting"]),
    ("another_call_stops_the_job", "replayed other-call", "code 1\n", &["diverged*about to call MPI_Wtime*send to rank"]),
    ("other_output_is_a_warning", "replayed print-pid | wc -l", "3\n", &["rank 1 printed something else"]),
    ("a_window_is_named", "replayed window", "code 16\n", &["rank 0: warning*made a window", "rank 1*cannot be replayed*made a window"]),
    ("a_file_is_named", "replayed file", "code 16\n", &["rank 0: warning*MPI file", "rank 1*cannot be replayed*MPI file"]),
    ("threads_are_named", "replayed threads", "code 16\n", &["rank 1: warning*threads", "rank 1*cannot be replayed*threads"]),
    ("spawn_is_refused", "replayed spawn | grep -c done", "0\n", &["MPI_Comm_spawn*--on-failure restart cannot spawn"]),
    ("a_full_log_warns_and_the_job_goes_on", "replayed flood-and-live --mca ft_log_limit 64k", "done: 0\ncode 0\n", &["rank 0: warning*ft_log_limit"]),
    ("a_full_log_cannot_serve_a_restart", "replayed flood --mca ft_log_limit 64k", "code 1\n", &["rank 0: cannot send again*rank 1*ft_log_limit"]),
    ("a_missing_folder_for_logs_is_named", "replayed plain --mca ft_log_dir no/such", "code 126\n", &["message log in no/such (ft_log_dir)"]),
    ("logs_leave_no_file", "mkdir logs; replayed plain --mca ft_log_dir logs; ls -A logs", "code 0\n", &["restarting"]),
    ("a_device_is_refused", "replayed plain --mca btl self,mx | grep -c done", "0\n", &["mx cannot start*only over sm and tcp"]),
    ("a_program_alone_is_refused", "FERRULE_FT_ON_FAILURE=restart \"$REPLAYED\" plain || echo refused", "refused\n", &["only Ferrule's mpiexec"]),
    (
        "checkpoints_keep_the_log_within_its_limit",
        "export CHAOS_LIVES=lives CHAOS_KILLS=; run() { mpiexec -n 3 --on-failure restart --mca ft_log_limit 16m \"$@\" 2>&1; }
         run \"$CHAOS\" 60 0 0 | grep -c ft_log_limit; run --checkpoint-dir saved \"$CHAOS\" 200 4 0 | grep -c 'ferrule\\|balance 0'",
        "3\n3\n",
        &[],
    ),
];

const CHECKPOINTS: &[Row] = &[
    ("memory_and_messages_come_back", "saved; saver plain --restart saved", FIRST_ROUND, &[]),
    (
        "a_restarted_job_saves_the_next",
        "saved; saver plain --restart saved; saver plain --restart saved",
        SECOND_ROUND,
        &[],
    ),
    ("only_the_last_is_kept", "saved; saver plain --restart saved; ls saved", "checkpoint-2\nmanifest\n", &[]),
    ("version_1_is_read", "saver plain --restart \"$SAMPLES/1\" --checkpoint-dir next", SECOND_ROUND, &[]),
    (
        "a_full_disk_keeps_the_last",
        "saved; saver no-room --restart saved; saver plain --restart saved",
        FIRST_ROUND,
        &["rank 0 goes on", "rank 1 goes on"],
    ),
    (
        "a_kill_while_writing_keeps_the_last",
        "saved; saver killed-writing --restart saved; saver plain --restart saved",
        FIRST_ROUND,
        &["rank 1 was killed by*SIGXFSZ"],
    ),
    (
        "a_forgotten_restart_flag_loses_nothing",
        "saved; saved; saver plain --restart saved",
        FIRST_ROUND,
        &["saved\" holds a checkpoint of another job*--restart"],
    ),
    (
        "an_empty_folder_starts_afresh",
        "mkdir saved; saver plain --restart saved; saver plain --restart saved",
        FIRST_ROUND,
        &["holds no checkpoint"],
    ),
    ("a_missing_folder_is_named", "saver plain --restart no/such | grep -c rank", "0\n", &["no folder*no/such"]),
    (
        "another_rank_count_is_named",
        "saved; saver plain --restart saved -n 3 | grep -c rank",
        "0\n",
        &["is of 2 ranks, but this job has 3"],
    ),
    (
        "a_damaged_file_is_named",
        "saved; printf x | dd of=saved/checkpoint-1/rank-1 bs=1 seek=999 conv=notrunc; saver plain --restart saved | grep -c rank",
        "0\n",
        &["checkpoint-1/rank-1\" is damaged"],
    ),
    (
        "a_missing_file_is_named",
        "saved; rm saved/*/rank-1; saver plain --restart saved | grep -c rank",
        "0\n",
        &["cannot read*checkpoint-1/rank-1"],
    ),
    (
        "another_size_is_named",
        "saved; saver shorter --restart saved | grep -c rank",
        "0\n",
        &["\"field\" has 2392 bytes, but 2400"],
    ),
    (
        "an_unregistered_name_is_named",
        "saved; saver fewer --restart saved | grep -c rank",
        "0\n",
        &["holds \"field\", which is not registered"],
    ),
    (
        "a_name_that_was_not_saved_is_named",
        "saved; saver more --restart saved | grep -c rank",
        "0\n",
        &["\"note\" is registered, but is not in"],
    ),
    ("saving_needs_a_folder", "saver plain | grep -c 'code 0'", "0\n", &["MPIX_Checkpoint_save*--checkpoint-dir"]),
    (
        "saving_comes_after_restoring",
        "saver save-first --checkpoint-dir saved | grep -c rank",
        "0\n",
        &["MPIX_Checkpoint_restore must be called first"],
    ),
    (
        "an_active_request_is_refused",
        "saver pending --checkpoint-dir saved | grep -c 'code 0'",
        "0\n",
        &["1 requests are active"],
    ),
    (
        "a_message_that_could_not_come_back_is_refused",
        "saver late-message --checkpoint-dir saved | grep -c 'code 0'",
        "0\n",
        &["in flight on a communicator made after"],
    ),
];

pub fn trials<'a>(stage: &'a Path, compiler: &'a Compiler, launcher: &'a Launcher) -> Vec<Trial<'a>> {
    let groups = [("restart", RESTARTS), ("checkpoint", CHECKPOINTS)].into_iter();
    let rows = groups.flat_map(|(group, rows)| rows.iter().map(move |row| (format!("{group}::{}", row.0), row)));
    rows.map(|(name, row)| Trial::new(name, move || run(row, stage, compiler, launcher))).collect()
}

fn run((_, script, ending, says): &Row, stage: &Path, compiler: &Compiler, launcher: &Launcher) -> Result<()> {
    let mut settings = vec![
        format!("PATH={}:{}", stage.join("bin").display(), std::env::var("PATH")?),
        format!("SAMPLES={}", repository().join("c-tests/runner/checkpoints").display()),
        "FERRULE_BTL=".into(),
    ];
    for program in ["replayed", "saver", "chaos"] {
        settings.push(format!("{}={}", program.to_uppercase(), compiler.mpi_program(program)?.display()));
    }
    let command = ["sh", "-c", &format!("{PRELUDE}{script}")].map(Into::into).into();
    let outcome = launcher.run(&Job { command, settings, ranks: None, seconds: Some(120) })?;
    ensure!(outcome.stdout.ends_with(ending), "the output should end with {ending:?}\n{outcome}");
    ensure!(!says.is_empty() || outcome.stderr.is_empty(), "it should have said nothing\n{outcome}");
    outcome.expect_to_say(says)
}
