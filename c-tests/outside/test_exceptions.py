"""C++ exceptions that pass through the library, from a program built for each ABI."""

from pathlib import Path

import pytest

from outside.jobs import succeed
from outside.libraries import MPICH4, OPENMPI4

INPUTS = Path(__file__).with_name("inputs")


@pytest.mark.parametrize(
    ("peer", "wrapper"), [(MPICH4, "mpicxx.mpich"), (OPENMPI4, "mpicxx.openmpi")]
)
def test_an_exception_leaves_other_requests_alive(peer, wrapper, launch, witness, tmp_path):
    program = tmp_path / "exceptions"
    flags = ["-Wall", "-Wextra", "-Werror", "-DOMPI_SKIP_MPICXX", "-Wno-stringop-overflow"]
    succeed([wrapper, *flags, INPUTS / "exceptions.cc", "-o", program])
    assert witness.run(launch(peer, 2), [program]).stdout == "OK\n" * 2
