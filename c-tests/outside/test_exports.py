"""Our libraries for other MPIs' ABIs give a program all that the real libraries do."""

import re
import sysconfig
from pathlib import Path

import pytest

from outside.jobs import succeed
from outside.libraries import CHECKOUT, INTEL, MPICH4, MPICH5, OPENMPI4, OPENMPI5

INPUTS = Path(__file__).with_name("inputs")
SYSTEM = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
OUR_MPICH, OUR_OPENMPI = "lib/ferrule/mpich/libmpi.so.12", "lib/ferrule/openmpi/libmpi.so.40"
LIBRARIES = {
    "mpich4": (MPICH4, SYSTEM / "libmpich.so.12", OUR_MPICH),
    "mpich5": (MPICH5, MPICH5.home / "lib/libmpi.so.12", OUR_MPICH),
    "intel": (INTEL, INTEL.home / "lib/libmpi.so.12", OUR_MPICH),
    "openmpi4": (OPENMPI4, SYSTEM / "libmpi.so.40", OUR_OPENMPI),
    "openmpi5": (OPENMPI5, OPENMPI5.home / "lib/libmpi.so.40", OUR_OPENMPI),
}


def exports(library):
    """Each symbol's size if it is data, and else None."""
    table = succeed(["nm", "--dynamic", "--defined-only", "--portability", library]).stdout
    rows = map(str.split, table.splitlines())
    return {row[0]: None if row[1] in "TW" else row[3:] for row in rows}


def is_fortran(name, size):
    """Open MPI exports some Fortran routines in capitals, which gfortran never uses."""
    return size is None and name.isupper() and name.startswith("MPI_")


@pytest.mark.parametrize(("peer", "real", "library"), LIBRARIES.values(), ids=LIBRARIES)
def test_every_public_name_is_exported(peer, real, library, ours, announce):
    headers = ["-include", "mpi.h", *(["-include", "mpi-ext.h"] if library == OUR_OPENMPI else [])]
    header = succeed([*peer.compiler, "-E", "-dD", *headers, "-xc", "/dev/null"]).stdout
    # QMPI is MPICH's experimental interface for tools, and MPIR_F08 serves its own mpi_f08 module.
    declared = set(re.findall(r"\b(?!QMPI|MPIR_F08)\w+", header))
    public = {
        name: size
        for name, size in exports(real).items()
        if (name in declared or re.match(r"P?MPIX?_", name)) and not is_fortran(name, size)
    }
    announce(f"{len(public)} names")
    assert {"MPI_Send", "PMPI_Send"} <= set(public)
    offered = exports(ours.home / library)
    assert sorted(name for name, size in public.items() if offered.get(name, "") != size) == []


def test_the_mpich_abi_does_not_pass_for_open_mpi(ours):
    assert [name for name in exports(ours.home / OUR_MPICH) if name.startswith("ompi_")] == []


@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_the_manual_lists_what_is_unsupported(abi):
    table = (CHECKOUT / f"src/abi-{abi}/extensions.rs").read_text()
    unsupported = re.findall(r'"(\w+)", Unsupported', table)
    listed = re.findall(r"`(O?MPIX?_[\w*]+)`", (CHECKOUT / "docs/substitution.md").read_text())
    pattern = re.compile("|".join(name.replace("*", r"\w*") for name in listed))
    assert unsupported
    assert [name for name in unsupported if not pattern.fullmatch(name)] == []


@pytest.mark.parametrize("peer", [MPICH5, OPENMPI4, OPENMPI5], ids=lambda peer: peer.name)
def test_extensions_work_or_raise(peer, launch, witness, tmp_path):
    program = tmp_path / "extensions"
    succeed(peer.compile_command(program, INPUTS / "extensions.c", "-Wl,-z,now"))
    assert witness.run(launch(peer, 2), [program]).stdout == "OK\n" * 2


@pytest.mark.also_on_peers
def test_the_cxx_imports_of_open_mpi_work(launch, witness, tmp_path):
    program = tmp_path / "wrappers"
    succeed(["mpicxx.openmpi", INPUTS / "wrappers.cc", "-o", program])
    assert witness.run(launch(OPENMPI4, 2), [program]).stdout == "OK\n" * 2


@pytest.mark.also_on_peers
def test_fortran_integers_are_those_of_open_mpi(launch, witness, tmp_path):
    include = OPENMPI5.home / "include"
    fortran = "".join(
        (include / f"mpif-{part}.h").read_text() for part in ("handles", "io-handles")
    )
    kinds = dict(
        re.findall(
            r"define (\w+) +OMPI_PREDEFINED_GLOBAL\( *MPI_(\w+)", (include / "mpi.h").read_text()
        )
    )
    # Pairs of complex numbers are unsupported, and the rest are absent from this build's mpi.h.
    absent = r"MPI_(2COMPLEX|2DOUBLE_COMPLEX|LB|UB|INTEGER16|REAL2|COMPLEX4)"
    checks = [
        f"assert(MPI_{kind}_c2f({name}) == {value} && MPI_{kind}_f2c({value}) == {name});"
        for name, value in re.findall(r"parameter \((\w+)=(\d+)\)", fortran)
        if (kind := kinds.get(name, "").replace("Datatype", "Type"))
        and not re.fullmatch(absent, name)
    ]
    assert len(checks) > 90
    source, program = tmp_path / "integers.c", tmp_path / "integers"
    start = ["#include <assert.h>", "#include <mpi.h>", "int main(void) {", "MPI_Init(0, 0);"]
    source.write_text("\n".join([*start, *checks, "return MPI_Finalize(); }"]))
    succeed(OPENMPI5.compile_command(program, source))
    witness.run(launch(OPENMPI5, 1), [program])
