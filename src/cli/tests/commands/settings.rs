//! The settings and variables of other MPIs, as job scripts and front ends give them.

use std::process::Command;

use crate::job::{Job, Outcome, command, run};

/// `variables` are `NAME=VALUE` words.
fn with(variables: &str, flags: &str, script: &str) -> Outcome {
    let variables = variables.split_whitespace().map(|word| word.split_once('=').unwrap());
    Job::start(command(flags, script).envs(variables)).finish()
}

#[test]
fn they_become_our_tunables_unless_those_are_set() {
    for (variables, flags, expected) in [
        ("OMPI_MCA_btl=self,tcp,openib", "", "BTL=self,tcp"),
        ("", "--mca pml ob1 --mca btl vader,self,openib", "BTL="),
        ("", "--mca pml ucx --mca btl ^vader,tcp,openib,uct", ""),
        ("OMPI_MCA_pml=ucx OMPI_MCA_btl=self", "", ""),
        ("OMPI_MCA_btl=self,tcp", "--mca btl self,sm", "BTL=self,sm"),
        ("OMPI_MCA_btl=self,tcp FERRULE_BTL=^mx", "", "BTL=^mx"),
        ("OMPI_MCA_btl_tcp_if_exclude=lo,docker0", "", "BTL_TCP_IF_EXCLUDE=lo,docker0"),
        ("OMPI_MCA_btl_vader_single_copy_mechanism=none", "", "BTL_SM_SINGLE_COPY=false"),
        ("FERRULE_BTL_SM_EAGER_LIMIT=1k", "--mca btl_vader_eager_limit 4096", "BTL_SM_EAGER_LIMIT=4096"),
        ("OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_no_such_thing=1 I_MPI_FABRICS=shm:ofi", "", ""),
        ("", "-genv I_MPI_FABRICS shm:tcp", "BTL=self,sm,tcp"),
        ("I_MPI_OFI_PROVIDER=psm3", "", "BTL_OFI_PROVIDER=psm3"),
        ("MPIR_CVAR_NOLOCAL=1", "", "BTL=^sm"),
        ("", "-initial-errhandler mpi_errors_return", "MPI_INITIAL_ERRHANDLER=mpi_errors_return"),
    ] {
        let outcome = with(
            variables,
            &format!("{flags} SCRIPT"),
            "printenv | grep -E '^FERRULE_(BTL|MPI_INITIAL)' | cut -d_ -f2-",
        );
        assert_eq!(outcome.lines().join(" "), expected, "{variables} {flags}");
    }
}

#[test]
fn a_bad_value_is_an_error_in_a_flag_and_a_warning_in_another_mpis_variable() {
    run("--mca btl self,openib,tpc true", "").assert_failed(2, "\"tpc\" is not a transport");
    run("--mca rmaps_base_mapping_policy cores true", "").assert_failed(2, "--mca rmaps_base_mapping_policy: expected");
    for variable in ["OMPI_MCA_btl", "OMPI_MCA_btl_sm_eager_limit", "I_MPI_PIN_DOMAIN", "I_MPI_PERHOST"] {
        let outcome = with(&format!("{variable}=odd"), "echo ran", "");
        assert_eq!((outcome.code, &*outcome.out), (0, "ran\n"));
        assert!(outcome.err.starts_with(&format!("ferrule: warning: ignoring {variable}: ")), "{outcome:?}");
    }
}

#[test]
fn kubeflows_variables_name_the_hosts_and_the_way_to_them() {
    let folder = tempfile::tempdir().unwrap();
    // It stands in for ssh, and notes how it was called.
    let ssh = r#"printf '#!/bin/bash\necho "${*:1:$#-1}" >>calls\nexec sh -c "exec ${!#}"\n' >ssh; chmod +x ssh"#;
    assert!(Command::new("sh").args(["-c", ssh]).current_dir(&folder).status().unwrap().success());
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let words = "-o ConnectionAttempts=10 -i '$(key)'";
    for (hosts, [file, slots, extra]) in [
        ("a\nb\n", ["OMPI_MCA_orte_default_hostfile", "OMPI_MCA_orte_set_default_slots", "OMPI_MCA_plm_rsh_args"]),
        ("a\nb\n", ["I_MPI_HYDRA_HOST_FILE", "I_MPI_PERHOST", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"]),
        ("a:3\nb:3\n", ["HYDRA_HOST_FILE", "UNUSED", "HYDRA_LAUNCH_EXTRA_ARGS"]),
    ] {
        std::fs::write(folder.path().join("hosts"), hosts).unwrap();
        std::fs::write(folder.path().join("calls"), "").unwrap();
        let mut command = command("--display-map -n 4 true", "");
        command.envs([(file, "hosts"), (slots, "3"), (extra, words), ("PATH", &path)]).current_dir(&folder);
        assert_eq!(Job::start(&mut command).finish().lines(), ["a: ranks 0-2", "b: ranks 3"], "{file}");
        let calls = std::fs::read_to_string(folder.path().join("calls")).unwrap();
        assert!(calls.contains("-x -o BatchMode=yes -o ConnectionAttempts=10 -i $(key) b\n"), "{calls}");
    }
}

#[test]
fn a_launcher_in_a_rank_does_not_take_the_outer_jobs_layout() {
    let (variable, flags) = ("OMPI_MCA_rmaps_base_mapping_policy=ppr:3:node", "echo ran");
    assert_eq!(with(variable, flags, "").lines(), ["ran"; 3]);
    assert_eq!(with(&format!("{variable} PMIX_RANK=0"), flags, "").lines(), ["ran"]);
}

#[test]
fn open_mpis_flags_edit_the_environment() {
    let flags = "-genvnone -x MY_* --prepend-env LIST[:] a --append-env LIST[,] c --mca mca_base_env_list D=4;E SCRIPT";
    let script = "echo $MY_A $MY_B $LIST $D $E $F";
    assert_eq!(with("MY_A=1 MY_B=2 LIST=b E=5 F=6", flags, script).lines(), ["1 2 a:b,c 4 5"]);
    assert_eq!(with("MY_A=1 MY_B=2 F=6", "--unset-env MY_* SCRIPT", script).lines(), ["6"]);
}

#[test]
fn a_dry_run_shows_the_map_and_starts_nothing() {
    assert_eq!(run("-H a:2 --display-map --do-not-launch echo ran", "").lines(), ["a: ranks 0-1"]);
}
