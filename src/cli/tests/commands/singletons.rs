//! MPI programs that cannot join their job, on mocks of libraries whose `MPI_Init` makes a world of one.

use std::fs::{Permissions, copy, set_permissions};
use std::os::unix::fs::PermissionsExt;

use crate::job::{Job, command, run};
use crate::substitution::compile;

const MAIN: &str = "int MPI_Init(void); int main(void) { return MPI_Init(); }";
const INIT: &str = "int MPI_Init(void) { return 0; }";

#[test]
fn worlds_of_one_fail_the_job_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    for (name, soname) in [("open", "libmpi.so.40"), ("unknown", "libothermpi.so.1"), ("mpich", "libmpi.so.12")] {
        let library = root.join(soname);
        compile(INIT, &library, &["-shared", "-fPIC", &format!("-Wl,-soname,{soname}")]);
        compile(MAIN, &root.join(name), &[library.to_str().unwrap(), &format!("-Wl,-rpath,{}", root.display())]);
    }
    compile(&format!("{INIT} {MAIN}"), &root.join("static"), &[]);
    copy(root.join("open"), root.join("setuid")).unwrap();
    set_permissions(root.join("setuid"), Permissions::from_mode(0o4700)).unwrap();
    let run = |flags: &str| Job::start(command(flags, "").current_dir(root).env_remove("LD_AUDIT")).finish();
    for (program, cause) in [
        ("./open", "./open was built for Open MPI, whose library needs its own mpirun; without --abi none"),
        ("./setuid", "it is set-user-id"),
        ("./unknown", "./unknown uses an MPI library that Ferrule cannot replace"),
        ("env A=1 ./static", "./static has an MPI linked in"),
        ("env -i A=1 ./mpich", "env cleared the environment, where ./mpich finds its launcher"),
    ] {
        run(&format!("-n 2 {program}")).assert_failed(1, cause);
        run(&format!("true : {program}")).assert_failed(1, "rank 1 ran without joining the job");
        assert!(run(program).lines().is_empty(), "{program}");
    }
    // The first could have joined, and has ended early as with --help.
    for harmless in ["./mpich", "env -i true", "test -x ./open"] {
        assert!(run(&format!("-n 2 {harmless}")).lines().is_empty(), "{harmless}");
    }
}

#[test]
fn open_mpis_library_is_stopped_only_in_a_job_of_several_ranks() {
    let script = r#"echo "${OMPI_MCA_backtrace:0:20}"; "$MPIEXEC" --abi none sh -c 'echo ${OMPI_MCA_backtrace-free}'"#;
    assert_eq!(run("SCRIPT : true", script).lines(), ["Open-MPI-cannot-join", "free"]);
}
