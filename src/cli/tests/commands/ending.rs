//! How a job ends: exit codes, causes, signals, and what is left afterwards.

use rustix::process::Signal;

use crate::job::{Job, Outcome, command, eventually, run, state};

/// Three ranks pass the barrier; then rank 1 does `deed` while the others stay.
fn rank_one(deed: &str) -> Outcome {
    let start = "ulimit -c 0; init; echo before; ask cmd=barrier_in; [ $PMI_RANK = 1 ] || stay; printf last";
    run("-n 3 SCRIPT", &format!("{start}; {deed}"))
}

#[test]
fn a_failed_rank_ends_the_job_with_its_cause_and_all_output() {
    for (deed, code, cause) in [
        ("kill -SEGV $$", 139, "rank 1 was killed by signal 11 (SIGSEGV"),
        ("ask 'cmd=abort exitcode=7'", 7, "rank 1 aborted the job with code 7"),
        ("echo 'cmd=abort exitcode=7' >&$PMI_FD; exit 1", 7, "rank 1 aborted"),
        ("ask 'cmd=abort exitcode=256'", 1, "code 256"),
        ("ask 'cmd=abort exitcode=-1'", 255, "code -1"),
        ("ask 'cmd=abort exitcode=0'", 0, "code 0"),
        ("exit 0", 1, "rank 1 exited with code 0 without calling MPI_Finalize"),
        ("ask cmd=finalize; init; exit 5", 5, "without calling MPI_Finalize"),
        ("ask nonsense", 1, "rank 1 sent a bad PMI request: \"nonsense\""),
        ("head -c 3000000 /dev/zero >&$PMI_FD; stay", 1, "rank 1 sent a bad PMI request"),
    ] {
        let outcome = rank_one(deed);
        outcome.assert_failed(code, cause);
        assert_eq!((outcome.out.matches("before\n").count(), outcome.out.matches("last").count()), (3, 1), "{deed}");
    }
}

#[test]
fn a_rank_that_never_joins_does_not_leave_the_others_waiting() {
    let script = "init; ask cmd=barrier_in";
    run("SCRIPT : true", script).assert_failed(1, "rank 1 exited without calling MPI_Init, while rank 0 waits");
    run("SCRIPT : false", script).assert_failed(1, "rank 1 exited with code 1");
    run("SCRIPT : sleep 1000", "exit 9").assert_failed(9, "rank 0 exited with code 9");
}

#[test]
fn an_error_code_after_finalize_lets_the_others_finish() {
    let outcome = run("-n 2 SCRIPT", "init; ask cmd=finalize; [ $PMI_RANK = 0 ] || exit 4; sleep 1.5; echo done");
    outcome.assert_failed(4, "rank 1 exited with code 4");
    assert_eq!(outcome.out, "done\n");
}

#[test]
fn a_time_limit_ends_the_job() {
    run("--timeout 0.1 -n 2 sleep 1000", "").assert_failed(124, "timed out after 0.1 s");
}

#[test]
fn nothing_survives_the_launcher() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::KILL, -9)] {
        let script = "trap '' INT TERM; sleep 1000 & echo $$; echo $!; wait";
        let mut job = Job::start(&mut command("--grace 0.1 -n 2 SCRIPT", script));
        let processes = [(); 4].map(|()| job.line());
        job.signal(signal);
        assert_eq!(job.finish().code, code);
        eventually("ranks and their children are gone", || processes.iter().all(|pid| state(pid) == 'Z'));
    }
}

#[test]
fn a_process_left_behind_holding_the_output_does_not_hold_the_job() {
    let outcome = run("--grace 0.1 SCRIPT", "sleep 1000 & echo $!");
    assert_eq!(state(outcome.lines()[0]), 'Z');
}

#[test]
fn signals_reach_the_ranks_which_get_time_to_act() {
    let script = "exec 2>&-; trap 'echo usr1' USR1; trap 'sleep 0.$PMI_RANK; echo saved; exit 1' TERM
        echo $$; while :; do sleep 0.05; done";
    let mut job = Job::start(&mut command("--grace 100 -n 2 SCRIPT", script));
    let ranks = [job.line(), job.line()];
    job.signal(Signal::TSTP);
    let launcher = job.child.id().to_string();
    eventually("the job has stopped", || ranks.iter().chain([&launcher]).all(|pid| state(pid) == 'T'));
    job.signal(Signal::CONT);
    job.signal(Signal::USR1);
    assert_eq!([job.line(), job.line()], ["usr1"; 2]);
    job.signal(Signal::TERM);
    let outcome = job.finish();
    outcome.assert_failed(143, "ended by signal 15");
    assert_eq!(outcome.out, "saved\nsaved\n");
}
