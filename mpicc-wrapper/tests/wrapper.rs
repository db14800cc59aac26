//! Runs the wrapper from a tree of its own, with `echo` as the compiler.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// Runs `line` from a tree in a folder called `prefix`, and returns what it prints with `@` for the tree's parent.
fn wrap(prefix: &str, variables: &[(&str, &str)], line: &str) -> Result<String, String> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let root = folder.path().canonicalize().unwrap();
    let bin = root.join(prefix).join("bin");
    std::fs::create_dir_all(&bin).unwrap();
    std::fs::hard_link(env!("CARGO_BIN_EXE_mpicc"), bin.join("mpicc")).unwrap();
    let mut words = line.split(' ');
    let mut command = Command::new(bin.join("mpicc"));
    command.arg0(words.next().unwrap()).args(words).env_clear().envs(variables.iter().copied());
    let output = command.env("PATH", format!("{}:{}", bin.display(), env!("PATH"))).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().trim_end().replace(root.to_str().unwrap(), "@");
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

const LINK: &str = "-L@/p/lib -Wl,-rpath -Wl,@/p/lib";

#[test]
fn the_library_is_added_only_when_linking() {
    let echo = |line| wrap("p", &[("FERRULE_CC", "echo cc")], line).unwrap();
    assert_eq!(echo("mpicc a.c -o a -lm"), format!("cc -I@/p/include {LINK} a.c -o a -lm -lmpi_abi"));
    assert_eq!(echo("mpicc -c a.c"), "cc -I@/p/include -c a.c");
    assert_eq!(echo("mpicc -v"), "cc -I@/p/include -v");
}

#[test]
fn both_dialects_of_query_are_answered() {
    let whole = format!("cc -I@/p/include {LINK} -lmpi_abi");
    for (query, answer) in [
        ("-show", &*whole),
        ("--showme", &whole),
        ("-link_info", &whole),
        ("-compile-info", "cc -I@/p/include"),
        ("-show -c a.c", "cc -I@/p/include -c a.c"),
        ("-showme:compile", "-I@/p/include"),
        ("--showme:link", &format!("{LINK} -lmpi_abi")),
        ("--showme:incdirs", "@/p/include"),
        ("--showme:libdirs", "@/p/lib"),
        ("--showme:libs", "mpi_abi"),
        ("--showme:version", concat!("Ferrule MPI ", env!("CARGO_PKG_VERSION"), " (Language: C)")),
    ] {
        // The folder that the tests are built in may itself need quotes.
        assert_eq!(wrap("p", &[], &format!("mpicc {query}")).unwrap().replace('"', ""), answer);
    }
    assert!(wrap("p", &[], "mpicc --showme:all").unwrap_err().contains("unknown query --showme:all"));
}

#[test]
fn help_and_version_follow_the_compilers_own() {
    let version = concat!("Ferrule MPI ", env!("CARGO_PKG_VERSION"), " (Language: C)");
    let with = |compiler, line| wrap("p", &[("FERRULE_CC", compiler)], line).unwrap();
    assert_eq!(with("echo cc", "mpicc --version"), format!("cc --version\n{version}"));
    assert!(with("echo cc", "mpicc --help").starts_with("cc --help\n\nUsage: mpicc"));
    assert_eq!(with("no-such-compiler", "mpicc --version"), version);
    assert_eq!(with("mpicc", "mpicc --version").matches(version).count(), 1);
}

#[test]
fn blanks_and_commas_in_the_prefix_survive() {
    let link = |prefix| wrap(prefix, &[], "mpicc --showme:link").unwrap();
    assert_eq!(link("a b"), r#"-L"@/a b/lib" -Wl,-rpath -Wl,"@/a b/lib" -lmpi_abi"#);
    assert_eq!(link("a, b"), r#"-L"@/a, b/lib" -Xlinker -rpath -Xlinker "@/a, b/lib" -lmpi_abi"#);
}

#[test]
fn the_compiler_follows_the_name_the_variables_and_the_flag() {
    let set = [("OMPI_CC", "o"), ("MPICH_CC", "m"), ("FERRULE_CC", ""), ("OMPI_CXX", "ccache x")];
    for (command, compiler) in
        [("mpicc", "m"), ("mpicc -cc=f", "f"), ("/bin/mpic++", "ccache x"), ("mpif77", "gfortran")]
    {
        assert_eq!(wrap("p", &set, &format!("{command} --showme:command")).unwrap(), compiler);
    }
}

#[test]
fn a_missing_compiler_is_named_and_the_wrapper_does_not_wrap_itself() {
    let message = wrap("p", &[("MPICH_FC", "no-such-compiler")], "mpifort a.f").unwrap_err();
    assert!(message.contains("Fortran compiler no-such-compiler") && message.contains("FERRULE_FC"), "{message}");
    assert_eq!(
        wrap("p", &[("FERRULE_CC", "mpicc")], "mpicc -dumpversion").map(|version| version.is_empty()),
        Ok(false)
    );
}
