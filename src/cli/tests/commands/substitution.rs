//! The audit module at work, in a tree whose libraries are mocks that only say who they are.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::job::{Job, MPIEXEC};

/// Prints who answers for the library that it is linked to, or for each that it is told to open.
const PROGRAM: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
const char *who(void);
int main(int argc, char **argv) {
    if (argc == 1) puts(who());
    for (int i = 1; i < argc; i++) puts(((const char *(*)(void))dlsym(dlopen(argv[i], RTLD_NOW), "who"))());
}"#;

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn compile(source: &str, output: &Path, flags: &[&str]) {
    std::fs::create_dir_all(output.parent().unwrap()).unwrap();
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    succeed(Command::new("cc").arg(file.path()).arg("-o").arg(output).args(flags));
}

fn library(path: PathBuf, who: &str) {
    let soname = format!("-Wl,-soname,{}", path.file_name().unwrap().display());
    compile(&format!("const char *who(void) {{ return \"{who}\"; }}"), &path, &["-shared", "-fPIC", &soname]);
}

/// Lays the commands, the module and the libraries of two ABIs in `prefix`.
fn lay(prefix: &Path) {
    let scratch = tempfile::tempdir().unwrap();
    let module = "lib/ferrule/libferrule_audit.so";
    let mut make = Command::new("make");
    make.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).env_remove("MAKEFLAGS");
    succeed(make.arg(format!("STAGE={}", scratch.path().display())).arg(scratch.path().join(module)));
    library(prefix.join("lib/ferrule/mpich/libmpi.so.12"), "our mpich");
    library(prefix.join("lib/libmpi_abi.so.1"), "our standard");
    std::fs::copy(scratch.path().join(module), prefix.join(module)).unwrap();
    std::fs::create_dir(prefix.join("bin")).unwrap();
    std::fs::hard_link(MPIEXEC, prefix.join("bin/mpiexec")).unwrap();
    std::fs::hard_link(env!("CARGO_BIN_EXE_ferrule"), prefix.join("bin/ferrule")).unwrap();
}

#[test]
fn programs_land_on_our_libraries_however_they_ask() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let root = folder.path();
    lay(&root.join("our tree"));
    for name in ["libmpi.so.12", "libmpi.so.40", "libmpi_abi.so.1"] {
        library(root.join("other").join(name), "theirs");
    }
    let theirs = root.join("other/libmpi.so.12");
    let flags = [theirs.to_str().unwrap(), "-Wl,--disable-new-dtags,-rpath,$ORIGIN/other", "-ldl"];
    compile(PROGRAM, &root.join("program"), &flags);
    compile(&format!("{PROGRAM} const char *who(void) {{ return 0; }}"), &root.join("unlinked"), &["-ldl"]);
    for (name, bytes) in [("liballocator.so", 3000), ("libtsan.so.0", 800_000)] {
        let source = format!("static __thread char big[{bytes}]; char *get(void) {{ return big; }}");
        let soname = format!("-Wl,-soname,{name}");
        let path = root.join("other").join(name);
        compile(&source, &path, &["-shared", "-fPIC", "-ftls-model=initial-exec", &soname]);
        let flags = [&["-Wl,--no-as-needed", path.to_str().unwrap()], &flags[..]].concat();
        compile(PROGRAM, &root.join(format!("tls-{bytes}")), &flags);
    }
    for (line, expected) in [
        ("mpiexec env ./tls-3000", "our mpich"),
        ("mpiexec ./tls-800000", "our mpich"),
        ("./program", "theirs"),
        ("mpiexec ./program", "our mpich"),
        ("mpiexec env sh -c ./program", "our mpich"),
        ("mpiexec --abi none ./program", "theirs"),
        ("mpiexec mpiexec --abi none ./program", "theirs"),
        ("mpiexec ./unlinked libmpi.so", "our mpich"),
        ("mpiexec ./program \"$PWD/other/libmpi_abi.so.1\"", "our standard"),
        ("mpiexec --abi standard ./unlinked libmpi.so", "our standard"),
        ("mpiexec ./program libmpi.so.40", "theirs"),
        ("eval \"$(ferrule env)\"; ./program", "our mpich"),
    ] {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("PATH=\"$PWD/our tree/bin:$PATH\"; {line}")).current_dir(root);
        assert_eq!(Job::start(shell.env_remove("LD_AUDIT")).finish().lines(), [expected], "{line}");
    }
}
