//! What a rank finds when it starts.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::job::{Job, MPIEXEC, PRELUDE, command, remote_shell, run};

const EXCHANGE: &str = r#"
    init; ask cmd=get_my_kvsname; space=${reply##*=}
    ask "cmd=put kvsname=$space key=k$PMI_RANK value=v$PMI_RANK"; ask cmd=barrier_in
    ask "cmd=get kvsname=$space key=k$(( (PMI_RANK + 1) % PMI_SIZE ))"; echo "$PMI_RANK ${reply##*=} $(ulimit -Sn)"
    ask cmd=finalize"#;

fn with_limit(limit: &str, ranks: usize) -> crate::job::Outcome {
    let line = format!("ulimit {limit}; exec \"$0\" --abi none -n {ranks} bash -c \"$1\"");
    Job::start(Command::new("bash").args(["-c", &line, MPIEXEC, &format!("{PRELUDE}{EXCHANGE}")])).finish()
}

#[test]
fn programs_share_one_world_and_keep_their_own_settings() {
    let script = r#"init; ask cmd=get_appnum; echo "$PMI_RANK/$PMI_SIZE ${reply##*=} $A $B $PWD"; ask cmd=finalize"#;
    let outcome = run("-genv A all -gwdir / -n 2 -env B one SCRIPT : -wdir /proc -env B two SCRIPT", script);
    assert_eq!(outcome.lines(), ["0/3 0 all one /", "1/3 0 all one /", "2/3 1 all two /proc"]);
}

#[test]
fn hundreds_of_ranks_run_under_the_usual_soft_limit_and_inherit_it() {
    let mut expected: Vec<_> = (0..640).map(|rank| format!("{rank} v{} 1024", (rank + 1) % 640)).collect();
    expected.sort();
    assert_eq!(with_limit("-Sn 1024", 640).lines(), expected);
}

#[test]
fn a_low_hard_limit_is_first_worked_round_and_then_named() {
    let tight = with_limit("-n 64", 20);
    assert_eq!((tight.code, tight.out.lines().count()), (0, 20));
    assert!(tight.err.contains("lines of output may mix"), "{tight:?}");
    with_limit("-n 64", 60).assert_failed(1, "the hard limit (ulimit -Hn) is 64");
}

#[test]
fn another_launchers_variables_are_removed() {
    let mut command = command("printenv", "");
    let stale = ["PMIX_RANK", "OMPI_COMM_WORLD_SIZE", "PMI_SPAWNED", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID", "KEPT"];
    let outcome = Job::start(command.envs(stale.map(|name| (name, "stale")))).finish();
    assert_eq!(Vec::from_iter(outcome.lines().into_iter().filter(|line| line.ends_with("=stale"))), ["KEPT=stale"]);
}

#[test]
fn scripts_find_their_place_in_any_launchers_variables() {
    let folder = tempfile::tempdir().unwrap();
    let script = "for p in OMPI MV2; do printenv ${p}_COMM_WORLD_{RANK,SIZE,LOCAL_RANK,LOCAL_SIZE}; done |
        xargs echo $SLURM_{PROCID,LOCALID,NODEID} $OMPI_{UNIVERSE_SIZE,COMM_WORLD_NODE_RANK}";
    let flags = format!(
        "{} -hosts far,localhost:2 -usize 9 -x PMI_RANK=7 -n 2 SCRIPT : -n 2 SCRIPT",
        remote_shell(folder.path())
    );
    let mut command = command(&flags, script);
    let outcome =
        Job::start(command.envs(["PROCID", "LOCALID", "NODEID"].map(|name| (format!("SLURM_{name}"), "0")))).finish();
    let line =
        |(rank, local, node)| format!("{rank} {local} {node} 9 {local}{}", format!(" {rank} 4 {local} 2").repeat(2));
    assert_eq!(outcome.lines(), [(0, 0, 0), (1, 0, 1), (2, 1, 1), (3, 1, 0)].map(line));
    assert_eq!(run("-x PMI_RANK=7 SCRIPT", "echo $PMI_RANK ${SLURM_PROCID-unset}").lines(), ["0 unset"]);
}

#[test]
fn an_allocation_that_cannot_be_read_is_named_unless_hosts_are_given() {
    for (variable, value, cause) in [
        ("PBS_NODEFILE", "/no/file", "PBS_NODEFILE: cannot read /no/file"),
        ("PBS_NODEFILE", "/dev/null", "PBS_NODEFILE: /dev/null names no host"),
        ("PE_HOSTFILE", "/dev/null", "PE_HOSTFILE: \"/dev/null\" names no host"),
        ("LSB_MCPU_HOSTS", "localhost 2 localhost", "LSB_MCPU_HOSTS: expected a host and its count"),
        ("LSB_MCPU_HOSTS", "localhost 4000000", "4000000 ranks are too many for this host"),
    ] {
        Job::start(command("true", "").env(variable, value)).finish().assert_failed(2, cause);
        assert_eq!(Job::start(command("-host localhost echo ran", "").env(variable, value)).finish().lines(), ["ran"]);
    }
}

#[test]
fn a_counted_job_runs_here_with_a_warning_if_the_node_file_is_out_of_reach() {
    let start = |variable, file| Job::start(command("-n 2 echo ran", "").env(variable, file)).finish();
    for variable in ["PBS_NODEFILE", "PE_HOSTFILE", "LSB_DJOB_HOSTFILE"] {
        let outcome = start(variable, "/no/file");
        assert_eq!((outcome.code, &*outcome.out), (0, "ran\nran\n"));
        assert!(outcome.err.contains(variable) && outcome.err.contains("using only this host"));
        start(variable, "/dev/null").assert_failed(2, "names no host");
    }
}

#[test]
fn a_job_that_the_host_cannot_run_is_refused_before_any_rank_starts() {
    for ranks in [4_194_304, 60_000] {
        let outcome = with_limit("-n 256 -v 500000", ranks);
        assert!(
            outcome.code != 0 && outcome.out.is_empty() && outcome.err.contains(&format!("{ranks} ranks")),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_signal_ends_a_launch_that_is_under_way() {
    // The first rank sends it, long before the last one's turn.
    let outcome = run("--report-bindings SCRIPT : -n 900 sleep 1000", "kill -TERM $PPID; stay");
    outcome.assert_failed(143, "ended by signal 15");
    assert!(outcome.err.contains("rank 0 may run") && !outcome.err.contains("rank 900 may run"));
    let outcome = run("--report-bindings --timeout 0.001 -n 901 sleep 1000", "");
    outcome.assert_failed(124, "timed out");
    assert!(!outcome.err.contains("rank 900 may run"));
}

#[test]
fn libfabric_is_told_the_size_of_a_job_that_may_use_it() {
    for (flags, size) in [
        ("--mca btl self,sm", "unset"),
        ("--mca btl self,ofi -usize 2", "64"),
        ("--mca btl self,ofi -usize 3000", "3000"),
        ("--mca btl self,ofi -x FI_UNIVERSE_SIZE=5", "5"),
    ] {
        let mut command = command(&format!("{flags} SCRIPT"), r#"echo "${FI_UNIVERSE_SIZE-unset}""#);
        assert_eq!(Job::start(command.env_remove("FI_UNIVERSE_SIZE")).finish().lines(), [size], "{flags}");
    }
}

#[test]
fn only_listed_variables_are_passed_on_when_asked() {
    let mut command = command("-genvlist A -x C SCRIPT", r#"echo "$A,$B,$C""#);
    assert_eq!(Job::start(command.envs([("A", "1"), ("B", "2"), ("C", "3")])).finish().lines(), ["1,,3"]);
}

#[test]
fn a_nested_launcher_runs_a_world_of_its_own() {
    let script = r#"init; ask cmd=get_my_kvsname; echo "$reply"; ask cmd=finalize
        if [ "$PMI_SIZE" = 2 ]; then "$MPIEXEC" --abi none -n 3 bash -c "$BASH_EXECUTION_STRING"; fi"#;
    let outcome = run("-n 2 SCRIPT", script);
    let mut sizes: Vec<_> = outcome.lines().chunk_by(|left, right| left == right).map(<[_]>::len).collect();
    sizes.sort_unstable();
    assert_eq!(sizes, [2, 3, 3]);
}

#[test]
fn ranks_are_bound_only_when_asked_and_have_no_signal_blocked() {
    let own = std::fs::read_to_string("/proc/self/status").unwrap();
    let own = own.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap();
    assert_eq!(run("-n 3 grep Cpus_allowed_list /proc/self/status", "").lines(), [own; 3]);
    let first = own.split(['\t', ',', '-']).nth(1).unwrap();
    let bound = run("--bind-to hwthread grep Cpus_allowed_list /proc/self/status", "");
    assert_eq!(bound.lines(), [format!("Cpus_allowed_list:\t{first}")]);
    assert_eq!(run("grep SigBlk /proc/self/status", "").lines(), ["SigBlk:\t0000000000000000"]);
}

#[test]
fn a_program_that_cannot_run_is_named_once_and_nothing_else_starts() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text, mode) in [("data", "", 0o644), ("orphan", "#!/no/shell\n", 0o755)] {
        std::fs::write(folder.path().join(name), text).unwrap();
        std::fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    for (flags, code, cause) in [
        ("echo started : -n 4 absent", 127, "cannot run absent: it is not in PATH"),
        ("./data", 126, "it is not executable"),
        ("/", 126, "it is a directory"),
        ("-n 2 orphan", 127, "its interpreter is missing"),
        ("-wdir data true", 1, "cannot enter the working directory data"),
        ("--nonsense true", 2, "unknown flag"),
    ] {
        let outcome = Job::start(command(flags, "").current_dir(&folder)).finish();
        outcome.assert_failed(code, cause);
        assert_eq!((&*outcome.out, outcome.err.lines().count()), ("", 1));
    }
}

#[test]
fn tunables_are_checked_once_for_all_ranks() {
    let tunable = ferrule_sys::tunable::variable_for("no_such_thing");
    let outcome = Job::start(command("-n 3 --mca no_such_thing 1 true", "").env(tunable, "2")).finish();
    assert_eq!(outcome.code, 0);
    assert_eq!(outcome.err, "ferrule: warning: ignoring unknown tunable no_such_thing; `ferrule info` lists them\n");
    run("-n 3 --mca btl_sm_buffer_budget much true", "").assert_failed(2, "tunable btl_sm_buffer_budget is \"much\"");
    assert_eq!(run("--mca btl_sm_buffer_budget 1k printenv FERRULE_BTL_SM_BUFFER_BUDGET", "").lines(), ["1k"]);
}
