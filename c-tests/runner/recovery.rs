//! Tests of what restarts and checkpoints do at their edges: each is a shell script, and what it must print.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::compile::Compiler;
use crate::job::{Job, Launcher};
use crate::options::repository;
use crate::trial::Trial;

/// Functions for the scripts. `saver` sorts the lines of its ranks, and all print the job's exit code.
const PRELUDE: &str = r#"
replayed() { scene=$1; shift; mpiexec -n 3 --on-failure restart "$@" "$REPLAYED" "$scene"; echo "code $?"; }
saver() { scene=$1; shift; mpiexec -n 2 "$@" "$SAVER" "$scene" >out; code=$?; sort out; echo "code $code"; }
saved() { saver plain --checkpoint-dir saved >/dev/null; }
steps() { mpiexec -n 3 --on-failure restart --checkpoint-dir saved $FLAGS "$STEPPER" "$@"; echo "code $?"; }
saves() { mpiexec -n 2 "$@" "$STEPPER" saves; echo "code $?"; }
await() { until [ -e "$1.awaited" ]; do sleep 0.01; done; }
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
    ("other_output_is_shown_with_a_warning", "replayed print-pid | sort -u | wc -l", "4\n", &["rank 1 printed something else"]),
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

const RESTARTED: &[&str] = &["restarting it"];

#[rustfmt::skip]
const SKIPS: &[Row] = &[
    ("many_collectives_follow", "STEPS=50 steps saves 0 7", "sum 1275\ncode 0\n", RESTARTED),
    ("a_failed_save_fails_again", "steps saves,no-room 1 8", "sum 55, 1 failed\ncode 0\n", RESTARTED),
    ("partitioned_requests_go_on", "steps saves,partitioned 1 7", "sum 55\ncode 0\n", RESTARTED),
    ("persistent_collectives_go_on", "steps saves,persistent 2 7", "sum 55\ncode 0\n", RESTARTED),
    ("a_restored_job_skips_too", "STEPS=4 saves -n 3 --checkpoint-dir saved; FLAGS='--restart saved' steps saves 0 7", "sum 55\ncode 0\n", RESTARTED),
    ("a_late_request_is_named", "steps saves,partitioned-late 1 6", "code 16\n", &["rank 1*cannot be replayed*partitioned request"]),
    ("an_agreement_is_named", "steps saves,agrees 1 6", "code 16\n", &["rank 1*cannot be replayed*agreements"]),
    ("a_late_communicator_only_warns", "steps saves,duplicates-late", "sum 55\ncode 0\n", &["warning*communicator made after"]),
    ("input_of_the_prologue_is_given_again", "seq 100 200 | steps saves,reads-first 0 7", "sum 155\ncode 0\n", RESTARTED),
    ("input_before_a_checkpoint_is_given_again", "seq 11 20 | steps saves,reads-each 0 2", "sum 155\ncode 0\n", RESTARTED),
    ("later_input_is_named", "seq 10 | steps saves,reads-each 0 6", "code 1\n", &["rank 0 cannot be restarted*standard input"]),
    ("input_that_was_read_ahead_is_named", "seq 11 | xargs | steps saves,reads-first,reads-each 0 6", "code 1\n", &["cannot be restarted*standard input"]),
    ("no_line_is_lost_or_doubled", "steps saves,cache,prints 0 8 2>err | sed 's/step //' | xargs; grep -v ferrule err | tr -d '\n'", "making the cache 1 2 3 4 5 6 7 8 9 10 sum 55 code 0\n1.2.3.4.5.6.7.8.9.10.", &[]),
];

#[rustfmt::skip]
const FILES: &[Row] = &[
    ("a_file_of_its_own_is_written_again", "steps holds-output 0 5; xargs <result", "code 0\n1 2 3 4 5 6 7 8 9 10\n", RESTARTED),
    ("nothing_is_appended_twice", "echo old >result; steps appends 0 5; xargs <result", "code 0\nold 1 2 3 4 5 6 7 8 9 10\n", RESTARTED),
    ("a_file_opened_before_init_is_shortened", "steps appends-early 0 5; xargs <result", "code 0\n0 1 2 3 4 5 6 7 8 9 10\n", RESTARTED),
    ("a_new_file_is_new_again", "steps header-if-new,appends 0 5; xargs <result", "code 0\n0 1 2 3 4 5 6 7 8 9 10\n", RESTARTED),
    ("an_exclusive_file_is_made_again", "steps creates 0 5; cat result", "code 0\n0\n", RESTARTED),
    ("a_change_in_place_is_undone", "echo 100 >result; steps counts 0 5; cat result", "code 0\n110\n", RESTARTED),
    ("a_draft_is_renamed_again", "steps renames 0 5; cat result", "code 0\n10\n", RESTARTED),
    ("input_is_read_again", "echo 100 >input; steps reads-input,opens-to-update 0 5", "sum 155\ncode 0\n", RESTARTED),
    (
        "a_script_appends_once",
        r#"mpiexec -n 2 --on-failure restart sh -c 'exec "$STEPPER" prints 0 5 >>log$PMI_RANK 2>/dev/null'; sed 's/step //' log0 | xargs"#,
        "1 2 3 4 5 6 7 8 9 10 sum 55\n",
        RESTARTED,
    ),
    ("a_shared_file_is_left_whole", "steps shares 0 5; head -6 result | xargs", "code 1\n0 1 2 3 4 5\n", &["rank 0 cannot be restarted*result*rank 2 also uses"]),
    ("a_shared_file_is_not_appended_to", "steps shares 2 5; xargs <result", "code 1\n0 1 2 3 4 5\n", &["rank 2 cannot be restarted*result*rank 0 also uses"]),
    ("a_shared_file_is_not_removed", "steps cleans 0 5; xargs <result", "code 1\n1 2 3 4 5\n", &["cannot be restarted*result*rank 2 also uses"]),
    ("others_than_its_users_restart", "steps shares 1 5; xargs <result", "code 0\n0 1 2 3 4 5 6 7 8 9 10\n", RESTARTED),
    ("overwritten_input_is_named", "echo 100 >input; steps overwrites-input 0 5; cat input", "code 1\n101\n", &["would read*input*no longer as"]),
    ("a_backup_is_not_replaced", "echo old >result; steps backs-up 0 5; cat backup", "code 1\nold\n", &["cannot be restarted*removed or renamed*result"]),
    ("consumed_input_is_named", "echo 1 >part.0; echo 2 >part.1; steps merges 0 5; cat result", "code 1\n3\n", &["cannot be restarted*removed or renamed*part.0"]),
    ("input_consumed_by_a_prologue_is_named", "echo 1 >part.0; steps saves,merges 0 8; cat result", "code 1\n1\n", &["cannot be restarted*removed or renamed*part.0"]),
    (
        "old_output_may_be_removed",
        r#"echo old >result; mpiexec -n 1 --on-failure restart sh -c 'rm result; exec "$STEPPER" appends 0 5'; xargs <result"#,
        "sum 55\n1 2 3 4 5 6 7 8 9 10\n",
        RESTARTED,
    ),
    ("names_are_made_again", "echo 1 >input; steps makes-names 0 5; cat folder/result", "code 0\n1\n", RESTARTED),
    ("half_written_output_is_not_found", "steps output-if-new 0 5; xargs <result", "code 0\n1 2 3 4 5 6 7 8 9 10\n", RESTARTED),
    ("a_dump_is_removed_again", "steps saves,rotates 0 8; ls dump*", "code 0\ndump10\n", RESTARTED),
    (
        "a_short_marker_stays",
        r#"mpiexec -n 1 --on-failure restart sh -c '[ -e begun ] || { echo yes >begun; kill -9 $$; }; exec "$STEPPER" plain'"#,
        "sum 55\n",
        RESTARTED,
    ),
    (
        "a_used_descriptor_is_named",
        r#"mpiexec -n 2 --on-failure restart sh -c 'echo $PMI_RANK >&9; exec "$STEPPER" plain 0 5' 9>out; sort out | xargs"#,
        "0 1\n",
        &["cannot be restarted*out*descriptor 9"],
    ),
    ("an_unused_descriptor_is_no_obstacle", "steps plain 0 5 9>lock", "sum 55\ncode 0\n", RESTARTED),
    (
        "a_detached_process_outlives_the_job",
        r#"mkfifo go; export LATER=': >late.awaited; read word <&8; echo $word >result'
           mpiexec -n 1 --on-failure restart sh -c 'setsid sh -c "$LATER; : >done.awaited" >log 2>&1 &
               until [ -e late.awaited ]; do sleep 0.01; done' 8<>go
           echo later >go; await done; cat result"#,
        "later\n",
        &[],
    ),
    ("appends_go_on_from_the_checkpoint", "steps saves,appends 0 8; xargs <result", "code 0\n1 2 3 4 5 6 7 8 9 10\n", RESTARTED),
    ("changes_in_place_go_on_from_the_checkpoint", "echo 100 >result; steps saves,counts 0 8; cat result", "code 0\n110\n", RESTARTED),
    ("the_prologue_does_not_empty_a_file", "steps saves,header,appends 0 7; xargs <result", "code 1\n0 1 2 3 4 5 6 7\n", &["would change*result*skip what"]),
    ("a_skip_does_not_empty_a_file", "steps saves,empties-late,appends 0 6; xargs <result", "code 1\n0 1 2 3 4 5 6\n", &["would change*result*skip what"]),
    ("output_that_is_open_at_a_checkpoint_is_left_whole", "steps saves,holds-output 0 7; xargs <result", "code 1\n1 2 3 4 5 6 7\n", &["cannot be restarted*result"]),
    ("input_that_is_open_at_a_checkpoint_is_named", "seq 11 >input; steps saves,holds-input 0 6", "code 1\n", &["input*open at its checkpoint"]),
    ("the_watch_can_be_turned_off", "FLAGS='--mca ft_watch_files 0' steps appends 0 5; wc -l <result", "code 0\n15\n", RESTARTED),
];

#[rustfmt::skip]
const ENDS_AND_LIMITS: &[Row] = &[
    ("a_line_less_loses_none", "steps cache,prints 0 5 2>&1 | grep -o 'step [0-9]*' | sed 's/step //' | xargs", "1 2 3 4 5 6 7 8 9 10\n", &[]),
    (
        "checkpoints_wait_for_the_reader_of_output",
        r#"STEPS=900 steps saves,floods | { until [ -s reached ]; do sleep 0.01; done
               until [ "$last" = "$(cat reached)." ]; do last=$(cat reached).; sleep 1; done
               [ "$(cat reached)" = 900 ] || echo held; tail -2; }"#,
        "held\nsum 405450\ncode 0\n",
        &[],
    ),
    ("a_name_is_published_once", "steps publishes 0 5", "sum 55\ncode 0\n", RESTARTED),
    ("a_kill_in_a_destructor_is_outlived", "steps killed-in-destructor", "sum 55\ncode 0\n", RESTARTED),
    ("a_crash_in_a_destructor_fails", "FLAGS='--mca ft_max_restarts 1' steps crashes-in-destructor", "code 139\n", &["rank 1*SIGSEGV*after 1 restarts"]),
    ("a_crash_after_the_last_wait_fails", "steps crashes-last", "code 139\n", &["rank 1*SIGSEGV*other ranks are exiting"]),
    ("a_crash_at_exit_fails_under_continue", "FLAGS='--on-failure continue' steps saves,crashes-in-destructor", "sum 55\ncode 139\n", &["rank 1*SIGSEGV"]),
    ("a_replay_that_quits_fails", "steps quits-if-begun 1 10", "code 1\n", &["rank 1 exited before MPI_Init in its replay"]),
    ("address_space_may_be_limited", "ulimit -v 1000000; steps saves 0 5", "sum 55\ncode 0\n", RESTARTED),
    ("file_size_may_be_limited", "ulimit -f 100000; steps saves 0 5", "sum 55\ncode 0\n", RESTARTED),
    ("descriptors_may_be_few", "ulimit -n 48; steps saves 0 5", "sum 55\ncode 0\n", RESTARTED),
    ("tmpdir_may_be_unusable", "TMPDIR=/no/such steps saves 0 5", "sum 55\ncode 0\n", RESTARTED),
    ("input_that_was_not_kept_is_named", "seq 100000 | replayed input --stdin 1 --mca ft_log_limit 64k", "code 1\n", &["standard input could not be kept*ft_log_limit"]),
];

#[rustfmt::skip]
const TWO_JOBS: &[Row] = &[
    (
        "a_running_job_keeps_its_folder",
        "START_AT=go STEPS=6 saves --checkpoint-dir saved >late & await go; late=$!
         END_AT=end STEPS=3 saves --checkpoint-dir saved & await end; touch go; wait $late; touch end; wait
         grep -c sum late; STEPS=0 saves --restart saved",
        "0\nsum 6\ncode 0\n",
        &["another job is saving in*saved"],
    ),
    (
        "a_job_that_has_ended_keeps_its_checkpoint",
        "START_AT=go STEPS=6 saves --checkpoint-dir saved & await go; STEPS=3 saves --checkpoint-dir saved; touch go; wait
         STEPS=0 saves --restart saved",
        "sum 6\ncode 0\n",
        &["another job has saved a checkpoint in*saved"],
    ),
    (
        "one_of_two_restarts_goes_on",
        "STEPS=3 saves --checkpoint-dir saved; START_AT=go STEPS=9 saves --restart saved & await go
         STEPS=6 saves --restart saved; touch go; wait; STEPS=0 saves --restart saved",
        "sum 21\ncode 0\n",
        &["another job has saved a checkpoint in*saved"],
    ),
    (
        "a_killed_job_leaves_no_lock",
        r#"mpiexec -n 2 --checkpoint-dir saved "$STEPPER" saves 0 4; saves --restart saved"#,
        "sum 55\ncode 0\n",
        &["rank 0 was killed"],
    ),
];

const CHECKPOINTS: &[Row] = &[
    (
        "idle_requests_and_windows_are_no_obstacle",
        r#"for idle in partitioned partitioned-late persistent window; do
               for last in 4 10; do mkdir -p $idle; STEPS=$last mpiexec -n 3 --restart $idle "$STEPPER" saves,$idle; done
           done | xargs"#,
        "sum 10 sum 55 sum 10 sum 55 sum 10 sum 55 sum 10 sum 55\n",
        &["holds no checkpoint"],
    ),
    (
        "input_is_not_read_twice",
        r#"reads() { mpiexec -n 2 "$@" "$STEPPER" saves,reads-each; }; seq 11 20 | STEPS=4 reads --checkpoint-dir saved
           seq 11 20 | reads --restart saved; seq 14 20 | reads --restart saved --mca ft_restart_checks_input 0"#,
        "sum 50\nsum 155\n",
        &["had read standard input*ft_restart_checks_input"],
    ),
    (
        "a_prologue_reads_its_input_again",
        r#"for last in 4 10; do seq 100 200 | STEPS=$last mpiexec -n 2 --restart . "$STEPPER" saves,reads-first; done"#,
        "sum 110\nsum 155\n",
        &["holds no checkpoint"],
    ),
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
    let groups = [
        ("restart", RESTARTS),
        ("restart", ENDS_AND_LIMITS),
        ("restart::skip", SKIPS),
        ("restart::files", FILES),
        ("checkpoint", CHECKPOINTS),
        ("checkpoint::two_jobs", TWO_JOBS),
    ]
    .into_iter();
    let rows = groups.flat_map(|(group, rows)| rows.iter().map(move |row| (format!("{group}::{}", row.0), row)));
    rows.map(|(name, row)| Trial::new(name, move || run(row, stage, compiler, launcher))).collect()
}

fn run((_, script, ending, says): &Row, stage: &Path, compiler: &Compiler, launcher: &Launcher) -> Result<()> {
    let mut settings = vec![
        format!("PATH={}:{}", stage.join("bin").display(), std::env::var("PATH")?),
        format!("SAMPLES={}", repository().join("c-tests/runner/checkpoints").display()),
        "FERRULE_BTL=".into(),
    ];
    for program in ["replayed", "saver", "stepper", "chaos"] {
        settings.push(format!("{}={}", program.to_uppercase(), compiler.mpi_program(program)?.display()));
    }
    let command = ["sh", "-c", &format!("{PRELUDE}{script}")].map(Into::into).into();
    let outcome = launcher.run(&Job { command, settings, ranks: None, seconds: Some(120) })?;
    ensure!(outcome.stdout.ends_with(ending), "the output should end with {ending:?}\n{outcome}");
    ensure!(!says.is_empty() || outcome.stderr.is_empty(), "it should have said nothing\n{outcome}");
    outcome.expect_to_say(says)
}
