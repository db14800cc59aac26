"""Random kills under --on-failure continue, over devices and across test hosts, and the policy's
refusal of other launchers. ULFM_SEEDS is how many seeds each way runs."""

import os
from pathlib import Path

import pytest

from outside.jobs import run, succeed
from outside.libraries import CHECKOUT, MPICH4
from outside.test_transports import TRANSPORTS, settings

HERE = Path(__file__).parent
SEEDS = range(int(os.environ.get("ULFM_SEEDS", "2")))
CASE = ["survivors_of_random_kills_shrink_and_finish", "8"]


@pytest.fixture(scope="module")
def recovery(ours, tmp_path_factory):
    program, tests = tmp_path_factory.mktemp("ulfm") / "recovery", CHECKOUT / "c-tests"
    sources = [tests / name for name in ("ft/recovery.c", "check.c", "main.c")]
    succeed(ours.compile_command(program, "-DFERRULE_HEADER", f"-I{tests}", *sources))
    return program


def expect_recoveries(command, env, folder):
    for seed in SEEDS:
        outcome = run(command, 120, {**env, "CHAOS_SEED": str(seed)}, folder)
        deaths = outcome.stderr.count("the job goes on without it\n")
        assert (outcome.status, outcome.stdout, deaths) == (0, 2 * "passed\n", 6), (
            f"seed {seed}: {outcome}"
        )


@pytest.mark.parametrize("name", ["sm", "tcp", "mx", "ofi-rxm"])
def test_survivors_finish_over(name, recovery, ours, tmp_path):
    command = [*ours.launcher, "--with-ft", "ulfm", "-n", "8", recovery, *CASE]
    expect_recoveries(command, settings(name, ours) if name in TRANSPORTS else {}, tmp_path)


def test_survivors_finish_across_hosts(recovery, ours, tmp_path):
    command = [HERE / "isolate", HERE / "with-hosts", "3", *ours.launcher, "--on-failure"]
    command += ["continue", "-hosts", "host1:3,host2:3,host3:2", "-n", "8", recovery, *CASE]
    expect_recoveries(command, {"HYDRA_LAUNCHER_EXEC": str(HERE / "with-hosts")}, tmp_path)


@pytest.mark.parametrize("launcher", [[], [*MPICH4.launcher, "-n", "2"]], ids=["none", "hydra"])
def test_the_policy_needs_our_launcher(launcher, recovery):
    outcome = run([*launcher, recovery, *CASE], 60, {"FERRULE_FT_ON_FAILURE": "continue"})
    assert outcome.status not in (0, None), outcome
    assert "ft_on_failure is continue, which needs Ferrule's mpiexec" in outcome.stderr, outcome
