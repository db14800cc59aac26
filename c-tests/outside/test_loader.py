"""Plain `mpiexec` reaches a prebuilt program, however that comes to load its MPI."""

import re
import sys
from dataclasses import replace

import pytest

from outside import world
from outside.jobs import succeed
from outside.libraries import INTEL, MPICH4, MPICH5, OPENMPI4, OPENMPI5

PEERS = [MPICH4, MPICH5, INTEL, OPENMPI4, OPENMPI5]
every_peer = pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.name)


@every_peer
def test_through_a_script_and_env(peer, launch, witness, tmp_path):
    script = tmp_path / "script"
    script.write_text(f'#!/bin/sh\nenv SOME=thing "{world.build(peer, tmp_path)}"\nexit $?\n')
    script.chmod(0o755)
    world.check(witness, launch(peer, 2), [script])


@every_peer
def test_through_dlopen(peer, launch, witness, tmp_path):
    module = world.build(peer, tmp_path, "-shared", "-fPIC")
    call = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).main(0, None))"
    world.check(witness, launch(peer, 2), [sys.executable, "-c", call, module])


@pytest.mark.parametrize("peer", [MPICH5, OPENMPI5], ids=lambda peer: peer.name)
@pytest.mark.parametrize("placement", ["-pie", "-no-pie"])
def test_past_rpath_with_every_import_bound_at_once(peer, placement, launch, witness, tmp_path):
    program = world.build(peer, tmp_path, placement, "-Wl,--disable-new-dtags,-z,now")
    assert {"(RPATH)", "(BIND_NOW)"} <= set(succeed(["readelf", "-d", program]).stdout.split())
    world.check(witness, launch(peer, 2), [program])


@pytest.mark.parametrize(
    ("peer", "wrapper"), [(MPICH4, "mpicxx.mpich"), (OPENMPI4, "mpicxx.openmpi")]
)
def test_a_cxx_program_needs_no_part_of_its_own_mpi(peer, wrapper, launch, witness, tmp_path):
    flags = ["-xc++", "-Wno-cast-function-type", "-Wl,--no-as-needed,-z,now"]
    program = tmp_path / "world"
    compiler = replace(peer, compiler=[wrapper, *flags])
    succeed(compiler.compile_command(program, world.PROJECT / "world.c"))
    assert re.search(r"libmpi(ch|_)cxx", succeed(["readelf", "-d", program]).stdout)
    world.check(witness, launch(peer, 2), [program])
