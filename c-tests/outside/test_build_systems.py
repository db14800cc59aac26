"""Each build system finds an installed Ferrule among the other MPIs, in C, C++ and Fortran."""

import os
import shutil
from dataclasses import replace

import pytest

from outside import world
from outside.jobs import succeed
from outside.libraries import CHECKOUT, ferrule
from outside.witness import Launch

# Shell commands that leave world-c, world-cc and world-f90 in the folder `out`.
BUILDS = {
    "cmake": "cmake -B out && cmake --build out",
    "cmake-by-prefix": 'PATH=$SYSTEM_PATH cmake -B out -DMPI_HOME="$PREFIX" && cmake --build out',
    "meson": "meson setup out && ninja -C out",
    "meson-by-wrapper": "PKG_CONFIG=false meson setup out && ninja -C out",
    "autoconf": "autoconf && ./configure && make && mkdir out && mv world-* out",
    "pkg-config": """mkdir out &&
        cc world.c -o out/world-c $(pkg-config --cflags --libs mpi-c) &&
        c++ world.cc -o out/world-cc $(pkg-config --cflags --libs mpi-cxx) &&
        gfortran world.f90 -o out/world-f90 $(pkg-config --cflags --libs mpi-fort)""",
}


@pytest.fixture(scope="module")
def installed(ours, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    make = ["make", "--old-file=stage", "install", f"STAGE={ours.home}", f"PREFIX={prefix}"]
    succeed(make, cwd=CHECKOUT)
    return ferrule(prefix)


@pytest.mark.parametrize("system", BUILDS)
def test_builds_and_runs(system, installed, witness, tmp_path):
    prefix, project = installed.home, shutil.copytree(world.PROJECT, tmp_path / "project")
    env = {
        "PREFIX": str(prefix),
        "SYSTEM_PATH": os.environ["PATH"],
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
    }
    succeed(["sh", "-c", BUILDS[system]], 300, env, project)

    # Substitution would hide a program that was linked to another MPI.
    plain = replace(installed, launcher=[*installed.launcher, "--abi", "none"])
    for ending in ("c", "cc", "f90"):
        world.check(witness, Launch(plain, 2, prefix), [project / f"out/world-{ending}"])
