"""The witness must notice the two ways in which a substitution fails silently."""

import pytest

from outside.jobs import succeed
from outside.libraries import CHECKOUT, MPICH4, MPICH5, OPENMPI5
from outside.witness import Launch, WitnessError

pytestmark = pytest.mark.also_on_peers


@pytest.fixture
def mpich4_program(tmp_path):
    program = tmp_path / "startup"
    succeed(MPICH4.compile_command(program, CHECKOUT / "c-tests/bench/startup.c"))
    return program


def test_another_library_is_noticed(witness, mpich4_program):
    with pytest.raises(WitnessError, match=r"but maps .*libmpich"):
        witness.run(Launch(MPICH4, 2, MPICH5.home), [mpich4_program, "2"])


def test_worlds_of_one_are_noticed(witness, mpich4_program):
    without_pmi = ["env", "-u", "PMI_FD", "-u", "PMI_RANK", "-u", "PMI_SIZE"]
    with pytest.raises(WitnessError, match=r"saw \['rank 0 of 1', 'rank 0 of 1'\]"):
        witness.run(Launch(MPICH4, 2, MPICH4.home), [*without_pmi, mpich4_program, "1"])


def test_a_world_of_pointer_handles_is_read(witness, tmp_path):
    program = tmp_path / "startup"
    succeed(OPENMPI5.compile_command(program, CHECKOUT / "c-tests/bench/startup.c"))
    outcome = witness.run(Launch(OPENMPI5, 3, OPENMPI5.home), [program, "3"])
    assert "library Open MPI" in outcome.stdout
