"""The programs of c-tests/fortran, built with each ABI's own wrapper and run on Ferrule."""

import re
from pathlib import Path

import pytest

from outside.jobs import run, succeed
from outside.libraries import CHECKOUT
from outside.witness import Launch

SOURCES = CHECKOUT / "c-tests/fortran"
RANKS = 3
PEERS = ["mpich", "openmpi"]
ABIS = ["standard", *PEERS]
PROGRAMS = [
    "messages",
    "collectives",
    "strings",
    "callbacks",
    "windows",
    "files",
    "spawning",
    "with_c",
]
CASES = [
    *((abi, name, "header") for abi in ABIS for name in PROGRAMS),
    *((abi, name, "module") for abi in ABIS for name in [*PROGRAMS, "sizes"]),
    *((abi, "recent", binding) for abi in ABIS[:2] for binding in ["header", "module"]),
]
# This does not compile, because MPICH 4.0's module lacks MPI_CONVERSION_FN_NULL.
CASES.remove(("mpich", "files", "module"))
ORIGINALS = {
    "mpich": ("libmpichfort.so.12", "mpich/libmpi.so.12"),
    "openmpi": ("libmpi_mpifh.so.40", "openmpi/libmpi.so.40"),
}


@pytest.fixture
def build(ours, tmp_path):
    def compile_program(abi, sources, *flags, env=None):
        wrappers = [ours.home / "bin/mpicc", ours.home / "bin/mpifort"]
        mpicc, mpifort = wrappers if abi == "standard" else [f"mpicc.{abi}", f"mpif90.{abi}"]
        files = [SOURCES / source for source in sources]
        in_c = files[-1].with_suffix(".c")
        if in_c.exists():
            succeed([mpicc, "-Wall", "-Wextra", "-Werror", "-c", in_c, "-o", tmp_path / "c.o"])
            files.append(tmp_path / "c.o")
        # Open MPI's wrapper leaves this to the user of mpif.h.
        if abi == "openmpi" and "with_module.f90" not in sources:
            flags = (*flags, "-fallow-argument-mismatch")
        command = [mpifort, "-O1", "-Wl,-z,now", *flags, *files, "-o", "program"]
        succeed(command, env=env, cwd=tmp_path)
        return tmp_path / "program"

    return compile_program


@pytest.fixture
def passes(ours, witness):
    def check(program, spawns=False):
        launch = Launch(ours, RANKS, ours.home, spawns=spawns)
        assert witness.run(launch, [program]).stdout == "ok\n"

    return check


def sources_of(name, binding="module"):
    return [f"with_{binding}.f90", "check.f90", f"{name}.f90"]


@pytest.mark.parametrize(("abi", "name", "binding"), CASES)
def test_program_passes(abi, name, binding, build, passes):
    passes(build(abi, sources_of(name, binding)), spawns=name == "spawning")


@pytest.mark.parametrize("abi", ABIS)
@pytest.mark.parametrize("flags", [["-no-pie"], ["-ffixed-line-length-132"]], ids=" ".join)
def test_fixed_form_passes(abi, flags, build, passes):
    passes(build(abi, ["fixed_form.f"], *flags))


@pytest.mark.parametrize("abi", PEERS)
def test_mpi_f08_may_be_linked_but_a_call_is_refused(abi, build, passes, ours):
    program = build(abi, sources_of("uses_f08"))
    passes(program)
    outcome = run([*ours.launcher, "-n", "1", program, "call"], limit=30)
    assert outcome.status == 1, outcome
    assert "module mpi_f08, which Ferrule does not have" in outcome.stderr


def test_the_module_refuses_a_wrong_call(ours, tmp_path):
    source = tmp_path / "wrong.f90"
    source.write_text("use mpi\ncall MPI_Barrier(MPI_COMM_WORLD)\nend\n")
    outcome = run([ours.home / "bin/mpifort", "-c", source], limit=60, cwd=tmp_path)
    assert outcome.status != 0
    assert "ierror" in outcome.stderr


@pytest.fixture
def other_compiler(tmp_path):
    """gfortran under another version, which logs its arguments."""
    compiler = tmp_path / "other-fortran"
    compiler.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exec echo Other 1.0\n'
        f'echo "$@" >>"{tmp_path}/log"\nexec gfortran "$@"\n'
    )
    compiler.chmod(0o755)
    return str(compiler)


def test_another_compiler_gets_its_own_module_once(other_compiler, build, passes, tmp_path):
    env = {"FERRULE_FC": other_compiler, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    build("standard", sources_of("sizes"), env=env)
    passes(build("standard", sources_of("sizes"), env=env))
    (module,) = (tmp_path / "cache").rglob("mpi.mod")
    first, *uses = (tmp_path / "log").read_text().splitlines()
    assert first.endswith("mpi.F90")
    assert [line.split()[0] for line in uses] == [f"-I{module.parent}"] * 2


def test_a_cache_that_cannot_be_written_is_explained(other_compiler, ours):
    env = {"FERRULE_FC": other_compiler, "XDG_CACHE_HOME": "/dev/null"}
    outcome = succeed([ours.home / "bin/mpifort", "-show"], env=env)
    assert "`use mpi` will not compile" in outcome.stderr
    assert "cannot write to /dev/null/ferrule-mpi" in outcome.stderr


def exported(library: Path) -> set[str]:
    return set(succeed(["nm", "-D", "--defined-only", "-j", library]).stdout.split())


@pytest.mark.parametrize("abi", PEERS)
def test_every_routine_of_the_original_is_exported(abi, ours):
    original, main = ORIGINALS[abi]
    theirs = exported(Path(succeed(["cc", f"-print-file-name={original}"]).stdout.strip()))
    library = ours.home / "lib/ferrule" / main
    routine = re.compile(r"p?mpix?_[a-z0-9_]+|P?MPIX?_[A-Z0-9_]+")
    wanted = {name for name in theirs if routine.fullmatch(name)}
    assert "mpi_send_" in wanted
    assert sorted(wanted - exported(library) - exported(library.with_name(original))) == []
