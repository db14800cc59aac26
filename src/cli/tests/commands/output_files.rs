//! Output that goes to files, or has the time before each line.

use std::path::Path;

use crate::job::{Job, Outcome, command, remote_shell, run};

const BOTH: &str = "echo out $PMI_RANK; echo err $PMI_RANK >&2";

fn run_in(folder: &Path, flags: &str, script: &str) -> Outcome {
    Job::start(command(flags, script).current_dir(folder)).finish()
}

fn read(folder: &Path, name: &str) -> String {
    std::fs::read_to_string(folder.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

#[test]
fn open_mpis_flag_copies_each_stream_of_each_rank_to_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let flags = format!("{} -H far:5,localhost:6 -wdir / --output-filename a:%r SCRIPT", remote_shell(folder.path()));
    let outcome = run_in(folder.path(), &flags, BOTH);
    assert_eq!((outcome.code, outcome.out.lines().count(), outcome.err.lines().count()), (0, 11, 11));
    assert_eq!(read(folder.path(), "a:%r/1/rank.03/stdout"), "out 3\n");
    assert_eq!(read(folder.path(), "a:%r/1/rank.10/stderr"), "err 10\n");
    for (flags, name, text) in [
        ("--output-filename d:nojobid,nocopy --merge-stderr-to-stdout", "d/rank.0/stdout", "out 0\nerr 0\n"),
        ("--output tag,dir=d:NOCOPY", "d/1/rank.0/stderr", "[1,0]<stderr>: err 0\n"),
        ("--output file=f:nocopy", "f.1.0.out", "out 0\n"),
    ] {
        assert_eq!(run_in(folder.path(), &format!("{flags} SCRIPT"), BOTH).lines(), [""; 0]);
        assert_eq!(read(folder.path(), name), text);
    }
}

#[test]
fn hydras_patterns_take_a_stream_away_and_replace_an_earlier_file() {
    let top = tempfile::tempdir().unwrap();
    let folder = top.path().join("100%r");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("o.1.0.%"), "from an earlier job\n").unwrap();
    let outcome = run_in(&folder, "-n 2 -l -outfile-pattern o.%r.%g.%% SCRIPT", &format!("{BOTH}; printf unfinished"));
    assert_eq!((outcome.code, &*outcome.out, outcome.err.lines().count()), (0, "", 2));
    assert_eq!(read(&folder, "o.1.0.%"), "[1] out 1\n[1] unfinished");
}

#[test]
fn a_file_that_ranks_and_hosts_share_has_every_line_whole() {
    let folder = tempfile::tempdir().unwrap();
    let flags = format!(
        "{} -hosts far:2,localhost:2,near -outfile-pattern all -errfile-pattern all SCRIPT",
        remote_shell(folder.path())
    );
    let script = "printf \"%70000s\\n\" '' | tr ' ' $PMI_RANK; echo $PMI_RANK >&2";
    assert_eq!(run_in(folder.path(), &flags, script).lines(), [""; 0]);
    let text = read(folder.path(), "all");
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    assert!(lines == Vec::from_iter((0..5).flat_map(|rank| [1, 70000].map(|length| rank.to_string().repeat(length)))));
}

#[test]
fn a_file_that_cannot_be_written_is_named_and_fails_the_job() {
    run("-outfile-pattern /dev/null/%r true", "").assert_failed(1, "cannot write output to /dev/null/0");
    let full = run("-outfile-pattern /dev/full SCRIPT", "echo out; stay");
    full.assert_failed(1, "No space left");
    assert!(full.err.contains("cannot write output to /dev/full"), "{full:?}");
}

#[test]
fn time_stamps_come_in_each_launchers_form() {
    for (flags, form) in [
        ("--timestamp-output", "%a %b %e %T %Y<stdout>:"),
        ("--timestamp-output --tag-output", "%a %b %e %T %Y[1,0]<stdout>:"),
        ("--output timestamp,rank", "[%a %b %e %T %Y][0]<stdout>: "),
        ("-prepend-timestamp -l", "%F %T : [0] "),
    ] {
        // The rank prints how each second of the next minutes would be stamped.
        let script = format!(
            "now=$EPOCHSECONDS; for second in {{-1..200}}; do printf '%({form})T|' $((now + second)); done; echo"
        );
        let mut command = command(&format!("{flags} SCRIPT"), &script);
        let out = Job::start(command.env("TZ", "XYZ-5:30").env("LC_ALL", "C")).finish().out;
        let (stamp, times) = out.split_at(out.find('|').unwrap() / 2);
        assert!(times.split('|').any(|time| time == stamp), "{flags}: {stamp}");
    }
    let out = run("-prepend-pattern %t: SCRIPT", "sleep 1; echo late").out;
    assert!(out.strip_suffix(":late\n").unwrap().parse::<u32>().unwrap() >= 1, "{out}");
}
