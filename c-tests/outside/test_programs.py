"""Real programs, prebuilt for another MPI, run unchanged on ours. Each is a row of PROGRAMS."""

import re
import shutil
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from outside.jobs import Command
from outside.libraries import CACHE, INTEL, MPICH4, MPICH5, OPENMPI4, Library
from outside.witness import Launch

INPUTS = Path(__file__).with_name("inputs")
SCALAPACK = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "scalapack")
H5PY_MPICH = replace(MPICH5, launcher=[CACHE / "h5py/bin/mpiexec"], home=CACHE / "h5py")


@dataclass(frozen=True)
class Program:
    """`expects` maps patterns to how many different texts each must match in the output.

    The output is stdout, stderr and the files `reports`. `inputs` are copied from inputs/. With
    `preload`, a file of our tree, the peer's launcher starts the job and only LD_PRELOAD is set.
    """

    name: str
    built_for: Library
    command: Command
    expects: Mapping[str, int]
    ranks: int = 2
    inputs: tuple[str, ...] = ()
    reports: tuple[str, ...] = ()
    preload: str | None = None
    limit: float = 120


def imb(suite, benchmarks, ranks=2):
    command = [INTEL.home / f"bin/IMB-{suite}", "-msglog", "0:12", "-iter", "50"]
    expects = {
        r"^# Benchmarking \w+": benchmarks,
        rf"^# #processes = {ranks}\b": 1,
        r"^# All processes entering MPI_Finalize": 1,
    }
    return Program(f"IMB-{suite}", INTEL, command, expects, ranks)


def xdlu(built_for, flavour):
    outcomes = ("18 tests completed and passed", "0 tests completed and failed", "0 tests skipped")
    command = [SCALAPACK / f"{flavour}-tests/xdlu"]
    expects = {f" {outcome}": 1 for outcome in outcomes}
    return Program(f"xdlu-{flavour}", built_for, command, expects, inputs=("LU.dat",))


NETPIPE = Program(
    "NPmpich2",
    MPICH4,
    ["NPmpich2", "-i", "-u", "65536", "-n", "20"],
    {r"\d+: +\d+ bytes +20 times --> +Integrity check passed": 28, "Integrity check failed": 0},
)

PROGRAMS = [
    NETPIPE,
    replace(NETPIPE, name="NPmpich2-preloaded", preload="lib/ferrule/mpich/libmpich.so.12"),
    replace(
        NETPIPE, name="NPopenmpi", built_for=OPENMPI4, command=["NPopenmpi", *NETPIPE.command[1:]]
    ),
    imb("MPI1", benchmarks=19),
    imb("MPI1", benchmarks=19, ranks=5),
    imb("NBC", benchmarks=13),
    imb("RMA", benchmarks=17),
    xdlu(MPICH4, "mpich"),
    xdlu(OPENMPI4, "openmpi"),
    Program(
        "nwchem",
        MPICH4,
        ["nwchem.mpich", "h2o.nw"],
        {r"Total SCF energy = +-76\.01050499": 1, r"nproc += +2$": 1},
        inputs=("h2o.nw",),
    ),
    Program(
        "hpcc",
        OPENMPI4,
        ["hpcc"],
        {r"^Success=1$": 1, r"^CommWorldProcs=2$": 1, r"FAILED": 0},
        inputs=("hpccinf.txt",),
        reports=("hpccoutf.txt",),
    ),
    Program(
        "lammps",
        OPENMPI4,
        ["lmp", "-in", "in.lj"],
        {r"^ +100 +0\.74456726 .* -4\.6228238 ": 1, r" on 2 procs for 100 steps": 1},
        inputs=("in.lj",),
    ),
    Program(
        "h5py",
        H5PY_MPICH,
        [H5PY_MPICH.home / "bin/python", "hdf5_columns.py"],
        {r"^OK$": 1},
        inputs=("hdf5_columns.py",),
    ),
]


@pytest.mark.also_on_peers
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda row: f"{row.name}-n{row.ranks}")
def test_program(program, tested, launch, witness, tmp_path):
    for name in program.inputs:
        shutil.copy(INPUTS / name, tmp_path)
    how = launch(program.built_for, program.ranks)
    if program.preload and tested(program.built_for) != program.built_for:
        how = Launch(program.built_for, program.ranks, how.home, how.home / program.preload)

    outcome = witness.run(how, program.command, program.limit, {"OMP_NUM_THREADS": "1"})

    reports = [(tmp_path / name).read_text() for name in program.reports]
    output = "\n".join([outcome.stdout, outcome.stderr, *reports])
    found = {
        pattern: len(set(re.findall(pattern, output, re.MULTILINE))) for pattern in program.expects
    }
    assert found == program.expects, outcome
