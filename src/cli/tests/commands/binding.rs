//! The processors that ranks get from rankfiles and from variables.

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::job::{Job, command, remote_shell};

/// Two processors that we may use; one twice if there is no other.
fn two_processors() -> [usize; 2] {
    let mask = sched_getaffinity(None).unwrap();
    let mut allowed = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu));
    let first = allowed.next().unwrap();
    [first, allowed.next().unwrap_or(first)]
}

/// For each rank of a job on those two, whether it may use the first and the second.
fn masks(flags: &str, variables: &[(&str, &str)]) -> Vec<[bool; 2]> {
    let [first, second] = two_processors();
    let script = "echo $PMI_RANK $(awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status)";
    let mut command = command(&format!("--cpu-set {first},{second} {flags} SCRIPT"), script);
    let outcome = Job::start(command.envs(variables.iter().copied())).finish();
    let has = |line: &str, cpu: usize| line.split([' ', ',', '-']).skip(1).any(|word| word == cpu.to_string());
    outcome.lines().into_iter().map(|line| [has(line, first), has(line, second)]).collect()
}

fn first_and_second() -> [[bool; 2]; 2] {
    let [first, second] = two_processors();
    [[true, first == second], [first == second, true]]
}

#[test]
fn a_rankfile_binds_each_rank_on_its_own_host() {
    let folder = tempfile::tempdir().unwrap();
    let (file, [first, second]) = (folder.path().join("ranks"), first_and_second());
    let flags = format!("{} --use-hwthread-cpus --rankfile {}", remote_shell(folder.path()), file.display());
    std::fs::write(&file, "rank 0=far slot=1\nrank 1=localhost slot=1\nrank 2=far slot=0\nrank 3=far slot=*\n")
        .unwrap();
    assert_eq!(masks(&flags, &[]), [second, second, first, [true; 2]]);
    std::fs::write(&file, "rank 0=far slot=1000:0\n").unwrap();
    let outcome = Job::start(&mut command(&format!("{flags} true"), "")).finish();
    outcome.assert_failed(2, "host far: cannot bind rank 0 as the rankfile says: there is no socket 1000");
}

#[test]
fn ranks_that_openmp_would_pin_to_one_core_get_a_share_each() {
    let ([first, second], both) = (first_and_second(), [true; 2]);
    for (flags, variables, expected) in [
        ("-n 2", &[("OMP_PROC_BIND", "true")][..], &[first, second][..]),
        ("-n 3 -x OMP_PLACES=cores", &[], &[first, second, first]),
        ("-n 1", &[("OMP_PROC_BIND", "spread")], &[both]),
        ("-n 2", &[("OMP_PROC_BIND", "FALSE"), ("OMP_PLACES", "cores")], &[both; 2]),
        ("-n 2", &[("OMP_PROC_BIND", "true"), ("OMP_PLACES", "{0},{1}")], &[both; 2]),
        ("-n 2 --bind-to none", &[("OMP_PROC_BIND", "true")], &[both; 2]),
    ] {
        assert_eq!(masks(flags, variables), expected, "{flags} {variables:?}");
    }
}

#[test]
fn other_launchers_variables_bind_unless_a_flag_does() {
    let ([first, second], both) = (first_and_second(), [true; 2]);
    let reversed = format!("{1},{0}", two_processors()[0], two_processors()[1]);
    for (variables, expected) in [
        (&[("OMPI_MCA_hwloc_base_binding_policy", "hwthread")][..], [first, second]),
        (&[("HYDRA_BINDING", "rr")], [first, second]),
        (&[("I_MPI_PIN_DOMAIN", "omp"), ("OMP_NUM_THREADS", "1")], [first, second]),
        (&[("I_MPI_PIN_PROCESSOR_LIST", &reversed)], [second, first]),
        (&[("I_MPI_PIN_DOMAIN", "auto"), ("I_MPI_PIN", "off")], [both; 2]),
    ] {
        assert_eq!(masks("-n 2", variables), expected, "{variables:?}");
        assert_eq!(masks("-n 2 --bind-to none", variables), [both; 2], "{variables:?}");
    }
}
