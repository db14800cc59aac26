//! Jobs that spawn others, under the launcher or from a singleton that it serves.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use crate::job::{Job, MPIEXEC, PRELUDE, TIME_LIMIT, command, state};

/// A request for two ranks of `program`, which is given `-c 'eval "$CHILD"'`.
fn request(program: &str) -> String {
    format!(
        "mcmd=spawn\nnprocs=2\nexecname={program}\ntotspawns=1\nspawnssofar=1\narg1=-c\narg2=eval \"$CHILD\"\nargcnt=2\n\
         preput_num=1\npreput_key_0=PORT\npreput_val_0=p7\ninfo_num=1\ninfo_key_0=wdir\ninfo_val_0=/proc\nendcmd"
    )
}

fn parent(program: &str, child: &str, then: &str) -> crate::job::Outcome {
    let mut command = command("SCRIPT", &format!("init; ask \"$REQUEST\"; {then}"));
    Job::start(command.env("REQUEST", request(program)).env("CHILD", format!("{PRELUDE}{child}"))).finish()
}

/// Acts as a program without a launcher that has spawned two ranks of `child`.
fn singleton(child: &str) -> (Job, BufReader<UnixStream>) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    let mut command = Command::new("bash");
    command.args(["-c", "exec \"$0\" --abi none --serve-fd 5 5<&0 </dev/null", MPIEXEC]);
    let job = Job::start(command.env("CHILD", format!("{PRELUDE}{child}")).stdin(OwnedFd::from(theirs)));
    let mut socket = BufReader::new(ours);
    assert!(ask(&mut socket, "cmd=init pmi_version=1 pmi_subversion=1").contains("rc=0"));
    assert_eq!(ask(&mut socket, &request("bash")), "cmd=spawn_result rc=0");
    (job, socket)
}

fn ask(socket: &mut BufReader<UnixStream>, lines: &str) -> String {
    writeln!(socket.get_ref(), "{lines}").unwrap();
    socket.lines().next().unwrap().unwrap()
}

#[test]
fn spawned_ranks_form_a_job_and_find_what_the_parent_put() {
    let child = r#"init; ask cmd=barrier_in; ask cmd=get_my_kvsname; ask "cmd=get kvsname=${reply##*=} key=PORT"
        echo "$PMI_RANK/$PMI_SIZE $PMI_SPAWNED ${reply##*=} $PWD"; ask cmd=finalize"#;
    let outcome = parent("bash", child, "echo $reply; ask cmd=finalize");
    assert_eq!(outcome.lines(), ["0/2 1 p7 /proc", "1/2 1 p7 /proc", "cmd=spawn_result rc=0"]);
}

#[test]
fn spawned_ranks_have_open_mpis_variables_for_their_own_job() {
    let outcome = parent("bash", "echo $OMPI_COMM_WORLD_{RANK,SIZE,LOCAL_RANK,NODE_RANK}", "ask cmd=finalize");
    assert_eq!(outcome.lines(), ["0 2 0 1", "1 2 1 2"]);
}

#[test]
fn a_spawn_of_too_many_fails_and_the_job_goes_on() {
    let mut command = command("SCRIPT", "init; ask \"$REQUEST\"; echo $reply; ask cmd=finalize");
    let outcome = Job::start(command.env("REQUEST", request("true").replace("nprocs=2", "nprocs=4194304"))).finish();
    assert!(outcome.lines()[0].contains("rc=-1 msg=4194304_ranks_are_too_many"), "{outcome:?}");
}

#[test]
fn a_missing_program_fails_the_spawn_and_not_the_job() {
    let outcome = parent("/no/program", "", "echo $reply; ask cmd=finalize");
    assert_eq!(outcome.lines(), ["cmd=spawn_result rc=-1 msg=cannot_run_/no/program:_there_is_no_such_file"]);
}

#[test]
fn a_spawned_rank_that_dies_ends_every_job() {
    let outcome = parent("bash", "[ $PMI_RANK = 0 ] && stay; kill -KILL $$", "stay");
    outcome.assert_failed(137, "rank 1 of spawned job 1 was killed by signal 9");
}

#[test]
fn a_singletons_children_finish_after_it_has_finalized() {
    let (job, mut socket) = singleton(
        "until ask 'cmd=lookup_name service=go'; [[ $reply = *rc=0* ]]; do sleep 0.05; done
        sleep 0.2; echo done",
    );
    assert!(ask(&mut socket, "cmd=publish_name service=go port=now").contains("rc=0"));
    assert_eq!(ask(&mut socket, "cmd=finalize"), "cmd=finalize_ack");
    drop(socket);
    assert_eq!(job.finish().lines(), ["done"; 2]);
}

#[test]
fn a_singletons_children_are_killed_when_it_vanishes() {
    let (mut job, socket) = singleton("echo $$; stay");
    let children = [job.line(), job.line()];
    drop(socket);
    job.finish().assert_failed(1, "rank 0 ended without calling MPI_Finalize");
    assert_eq!(children.map(|pid| state(&pid)), ['Z'; 2]);
}
