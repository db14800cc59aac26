"""The fast path's cost in instructions, which callgrind counts exactly whatever the load."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from outside.jobs import succeed
from outside.libraries import MPICH5, OPENMPI5
from outside.witness import Launch

MOST_INSTRUCTIONS = 200

# For each ABI, the peer whose header it has and our library's file; None for our own mpicc.
ABIS = {
    "standard": None,
    "mpich": (MPICH5, "lib/ferrule/mpich/libmpi.so.12"),
    "openmpi": (OPENMPI5, "lib/ferrule/openmpi/libmpi.so.40"),
}


def count_instructions(compiler, how, witness):
    """The average instructions of MPI_Send and of MPI_Recv, with all that they call."""
    program = witness.folder / "instructions"
    source = Path(__file__).with_name("instructions.c")
    succeed(compiler.compile_command(program, source, "-Wl,-z,now"))
    for pipe in ("sent", "received"):
        os.mkfifo(witness.folder / pipe)
    callgrind = ["valgrind", "--quiet", "--tool=callgrind", "--toggle-collect=counted_*"]
    witness.run(how, [*callgrind, "--compress-strings=no", program], limit=120)

    profiles = "".join(path.read_text() for path in witness.folder.glob("callgrind.out.*"))
    counts = {}
    for caller, function in (("counted_send", "MPI_Send"), ("counted_receive", "MPI_Recv")):
        # Under the caller: the callee's name, the number of calls, then their whole cost.
        call = rf"^fn={caller}\n(?:.+\n)*?cfn=.*\ncalls=(\d+) .*\n\S+ (\d+)$"
        ((calls, cost),) = re.findall(call, profiles, re.MULTILINE)
        counts[function] = int(cost) / int(calls)
    return counts


@pytest.mark.parametrize("abi", ABIS)
def test_small_send_and_receive_are_short(abi, ours, witness, announce):
    compiler = ours
    if ABIS[abi]:
        peer, file = ABIS[abi]
        library = ours.home / file
        compiler = replace(peer, link_flags=[library, f"-Wl,-rpath,{library.parent}"])
    # The program is linked to our library already, and valgrind needs no redirecting.
    launcher = replace(ours, launcher=[*ours.launcher, "--abi", "none"])

    counts = count_instructions(compiler, Launch(launcher, 2, ours.home), witness)

    announce(", ".join(f"{function} {count:.1f}" for function, count in counts.items()))
    assert max(counts.values()) <= MOST_INSTRUCTIONS, f"{counts}; profiles in {witness.folder}"
