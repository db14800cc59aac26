"""The random tester over libfabric and on uneven hosts, and on MPICH 5 to show that it is right."""

import os
from pathlib import Path

import pytest

from outside.jobs import Outcome, succeed
from outside.libraries import CHECKOUT, MPICH5, Library
from outside.test_transports import TRANSPORTS

HERE = Path(__file__).parent
RUNNER = ["cargo", "run", "-q", "-p", "ferrule-c-tests", "--"]
FIRST_SEED = int(os.environ.get("RANDOM_SEED", "1"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("RANDOM_SEEDS", "1")))


@pytest.fixture(scope="module")
def tester(ours: Library, tmp_path_factory: pytest.TempPathFactory) -> Path:
    program = tmp_path_factory.mktemp("random") / "random"
    sources = sorted((CHECKOUT / "c-tests/random").glob("*.c"))
    succeed([ours.home / "bin/mpicc", "-O1", "-D_GNU_SOURCE", "-pthread", "-o", program, *sources])
    return program


def plan(seed: int, ranks: int) -> list[str]:
    return ["--seed", str(100 * seed + ranks), "--steps", "16"]


def expect_all_to_pass(outcome: Outcome, ranks: int) -> None:
    assert outcome.stdout.count(" passed ") == ranks, outcome
    assert not outcome.stderr, outcome


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("name", "ranks"), [("ofi-rxm", 3), ("ofi-net-registered", 2)])
def test_a_plan_passes_over(
    name: str, ranks: int, seed: int, tester: Path, ours: Library, tmp_path: Path
) -> None:
    job = [*ours.launcher, "-n", str(ranks), tester, *plan(seed, ranks)]
    outcome = succeed([HERE / "isolate", *job], env=TRANSPORTS[name], cwd=tmp_path)
    expect_all_to_pass(outcome, ranks)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("hosts", "ranks"), [("host1:3,host2:1,host3:3", 7), ("host1:2,host2:1", 5)]
)
def test_a_plan_passes_on_uneven_hosts(
    hosts: str, ranks: int, seed: int, tester: Path, ours: Library, tmp_path: Path
) -> None:
    """With more ranks than slots, a host's ranks are not consecutive."""
    job = [*ours.launcher, "-hosts", hosts, "-n", str(ranks), tester, *plan(seed, ranks)]
    command = [HERE / "isolate", HERE / "with-hosts", "3", *job]
    outcome = succeed(command, env={"HYDRA_LAUNCHER_EXEC": str(HERE / "with-hosts")}, cwd=tmp_path)
    expect_all_to_pass(outcome, ranks)


def test_the_tester_is_right_by_mpich() -> None:
    peer = ["--mpicc", MPICH5.home / "bin/mpicc", "--peer", MPICH5.home / "bin/mpiexec"]
    # MPICH spins, so it gets no more ranks than a small machine has cores.
    tests = ["random::a_plan_passes/n1", "random::a_plan_passes/n2"]
    succeed([HERE / "isolate", *RUNNER, *peer, "--jobs", "1", *tests], limit=900, cwd=CHECKOUT)
