//! Output and input, through pipes and through a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Signal, ioctl_tiocsctty, setsid};
use rustix::pty::{self, OpenptFlags};

use crate::job::{Job, command, eventually, remote_shell, run};

#[test]
fn lines_of_any_length_stay_whole() {
    let script = "for length in 1 5000 70000 2500000; do printf \"%${length}s\\n\" '' | tr ' ' $PMI_RANK; done";
    let line = |rank: usize| [1, 5000, 70000, 2_500_000].map(|length| rank.to_string().repeat(length));
    assert!(run("-n 3 SCRIPT", script).lines() == (0..3).flat_map(line).collect::<Vec<_>>());
}

#[test]
fn one_ranks_bytes_pass_unchanged() {
    let outcome = run("SCRIPT", r"printf 'a\0b\r\n\nc'; printf warning >&2");
    assert_eq!((outcome.code, &*outcome.out, &*outcome.err), (0, "a\0b\r\n\nc", "warning"));
}

#[test]
fn tags_come_in_both_dialects() {
    let script = "echo out; echo err >&2";
    assert_eq!(
        run("-l --merge-stderr-to-stdout -n 2 SCRIPT", script).lines(),
        ["[0] err", "[0] out", "[1] err", "[1] out"]
    );
    let tagged = run("--tag-output SCRIPT", script);
    assert_eq!((&*tagged.out, &*tagged.err), ("[1,0]<stdout>:out\n", "[1,0]<stderr>:err\n"));
}

#[test]
fn a_prompt_appears_before_its_answer_and_only_rank_0_reads() {
    let script = "if [ $PMI_RANK = 0 ]; then printf 'lines? '; wc -l; else ! read -r; fi";
    let mut job = Job::start(command("-n 3 SCRIPT", script).stdin(Stdio::piped()));
    let mut prompt = [0; 7];
    job.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"lines? ");
    job.child.stdin.take().unwrap().write_all("line\n".repeat(200_000).as_bytes()).unwrap();
    assert_eq!(job.finish().lines(), ["200000"]);
}

#[test]
fn a_terminal_feeds_rank_0_and_its_interrupt_key_ends_the_job() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut keyboard = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&keyboard).unwrap();
    let terminal = || pty::ioctl_tiocgptpeer(&keyboard, flags).unwrap();
    let mut command = command("SCRIPT", "[ -t 1 ] && echo \"got $(cat).\"; stay");
    command.stdin(terminal()).stdout(terminal()).stderr(terminal()).env("MPIEXEC_TIMEOUT", "120");
    // SAFETY: both are plain system calls.
    unsafe { command.pre_exec(|| Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?)) };
    let job = Job { child: command.spawn().unwrap(), stdout: None };
    drop(command);
    keyboard.write_all(b"typed\n\x04").unwrap();
    let mut screen = Vec::new();
    while !screen.ends_with(b"got typed.\r\n") {
        let mut byte = [0];
        keyboard.read_exact(&mut byte).unwrap();
        screen.extend(byte);
    }
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(job.finish().code, 130);
}

#[test]
fn a_closed_pipe_ends_the_job() {
    let mut job = Job::start(&mut command("yes : sleep 1000", ""));
    assert_eq!(job.line(), "y");
    job.stdout = None;
    job.finish().assert_failed(141, "output pipe was closed");
}

#[test]
fn a_reader_that_has_stopped_does_not_make_the_launcher_deaf() {
    let mut job = Job::start(&mut command("--grace 0.1 -n 2 yes", ""));
    assert_eq!(job.line(), "y");
    let _unread = job.stdout.take();
    job.signal(Signal::TERM);
    job.finish().assert_failed(143, "ended by signal 15");
}

/// Prints the most memory that the launcher has had, in KiB, on standard error.
const PEAK: &str = r#"peak() { awk '/VmHWM/ { print $2 }' /proc/$PPID/status >&2; }"#;

#[test]
fn output_that_cannot_be_shown_yet_holds_back_the_ranks_and_is_not_lost() {
    const MEGABYTE: u64 = 1_000_000;
    let gush = r#"yes "$(printf %0999d 0)" | head -c 100000000"#;
    for (flags, script, least) in [
        (
            "-n 2",
            format!("if [ $PMI_RANK = 0 ]; then printf working...; sleep 1; else sleep 0.2; {gush}; fi"),
            100 * MEGABYTE,
        ),
        ("-n 2", "head -c 60000000 /dev/zero".into(), 120 * MEGABYTE),
        ("-n 120", "head -c 1000000 /dev/zero".into(), 120 * MEGABYTE),
        (
            &*format!("-prepend-pattern {}", "t".repeat(1999)),
            "head -c 60000 /dev/zero | tr '\\0' '\\n'".into(),
            120 * MEGABYTE,
        ),
    ] {
        let mut job = Job::start(&mut command(&format!("{flags} SCRIPT"), &format!("{PEAK}; {script}; peak")));
        let bytes = std::io::copy(&mut job.stdout.take().unwrap(), &mut std::io::sink()).unwrap();
        assert!((least..least + 1000).contains(&bytes), "{bytes} bytes from {script}");
        let outcome = job.finish();
        let peak = outcome.err.lines().map(|line| line.trim_start_matches('t').parse::<u64>().unwrap()).max().unwrap();
        assert!(outcome.code == 0 && peak < 48 << 10, "{peak} KiB for {script}");
    }
}

#[test]
fn the_time_limit_holds_while_the_last_output_waits_for_its_reader() {
    let mut job = Job::start(&mut command("--timeout 1 seq 100000", ""));
    let _unread = job.stdout.take();
    job.finish().assert_failed(124, "timed out");
}

#[test]
fn another_host_serves_its_ranks_while_their_output_waits() {
    let folder = tempfile::tempdir().unwrap();
    // The rank asks once `yes` has written nothing for a while.
    let script = r#"trap ': >ended; exit' TERM; yes & written() { grep wchar /proc/$!/io; }
        until before=$(written); sleep 0.3; [ "$before" = "$(written)" ]; do :; done
        init; : >served; wait"#;
    let mut command = command(&format!("{} -host far SCRIPT", remote_shell(folder.path())), script);
    let mut job = Job::start(command.current_dir(&folder));
    let _unread = job.stdout.take();
    eventually("the rank has an answer", || folder.path().join("served").exists());
    job.signal(Signal::TERM);
    eventually("the rank has the signal", || folder.path().join("ended").exists());
    job.finish().assert_failed(143, "ended by signal 15");
}

#[test]
fn a_slow_reader_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let job = Job::start(command("--grace 0 SCRIPT", "seq 100000; : >written").current_dir(&folder));
    eventually("the rank has written all", || folder.path().join("written").exists());
    assert!(job.finish().out == (1..=100_000).map(|number| format!("{number}\n")).collect::<String>());
}
