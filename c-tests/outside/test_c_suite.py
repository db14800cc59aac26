"""Our own C suite, compiled against a peer's real header and run on our library for its ABI."""

import pytest

from outside.jobs import succeed
from outside.libraries import CHECKOUT, MPICH5, OPENMPI5


@pytest.mark.parametrize("peer", [MPICH5, OPENMPI5], ids=lambda peer: peer.name)
def test_c_suite_passes_when_built_for(peer, ours, announce):
    # The runner itself checks every job's size and the libraries that it maps.
    runner = ["cargo", "run", "-q", "-p", "ferrule-c-tests", "--"]
    options = ["--stage", ours.home, "--mpicc", peer.home / "bin/mpicc"]
    outcome = succeed([*runner, *options], limit=900, cwd=CHECKOUT)
    announce(outcome.stdout.strip().splitlines()[-1])
