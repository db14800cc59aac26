"""One binary forms one world under every launcher, or stops and says why."""

import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from outside import world
from outside.jobs import run, succeed
from outside.libraries import CHECKOUT, MPICH4, MPICH5, OPENMPI4, OPENMPI5
from outside.witness import Launch

RANKS = 3
PEERS = {"hydra4": MPICH4, "hydra5": MPICH5, "mpirun4": OPENMPI4, "mpirun5": OPENMPI5}
FOREIGN = [*PEERS, "srun-pmi2", "srun-pmix"]


@pytest.fixture(scope="module")
def slurm():
    """The variables that lead to a running Slurm, which ends when its input closes."""
    command = [Path(__file__).with_name("with-slurm"), "sh", "-c", 'echo "$SLURM_CONF"; cat']
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as script:
        configuration = script.stdout.readline().strip()
        assert configuration, "Slurm did not start"
        yield {"SLURM_CONF": configuration}


@pytest.fixture
def launcher(request, ours):
    name = request.param
    if name.startswith("srun-"):
        srun = ["srun", f"--mpi={name.removeprefix('srun-')}"]
        return replace(ours, launcher=srun, env=request.getfixturevalue("slurm"))
    return PEERS.get(name, ours)


def under(*names):
    return pytest.mark.parametrize("launcher", names, indirect=True)


@pytest.fixture(scope="module")
def program(ours, tmp_path_factory):
    return world.build(ours, tmp_path_factory.mktemp("launchers"))


@under("ours", *FOREIGN)
def test_each_job_is_one_world_with_an_id_of_its_own(launcher, program, ours, witness):
    ids = set()
    for _ in range(2):
        how = Launch(launcher, RANKS, ours.home)
        log = world.check(witness, how, [program], {"FERRULE_LOG": "ferrule_rte=debug"}).stderr
        jobs = re.findall(r"Job \{ id: (\d+), rank: \d+, size: \d+, local_size: (\d+)", log)
        assert jobs == [(jobs[0][0], str(RANKS))] * RANKS, log
        ids.add(jobs[0][0])
    assert len(ids) == 2


@under(*FOREIGN)
@pytest.mark.parametrize("built_for", [MPICH4, OPENMPI4], ids=lambda peer: peer.name)
def test_ferrule_env_switches_a_batch_script_over(launcher, built_for, ours, witness, tmp_path):
    script = ["sh", "-c", 'eval "$("$0" env)" && exec "$@"', ours.home / "bin/ferrule"]
    batch = replace(launcher, launcher=[*script, *launcher.launcher])
    world.check(witness, Launch(batch, RANKS, ours.home), [world.build(built_for, tmp_path)])


@under("hydra4", "mpirun4")
@pytest.mark.parametrize(
    ("built_for", "file"), [(MPICH4, "mpich/libmpich.so.12"), (OPENMPI4, "openmpi/libmpi.so.40")]
)
def test_preloading_is_enough(launcher, built_for, file, ours, witness, tmp_path):
    how = Launch(launcher, RANKS, ours.home, preload=ours.home / "lib/ferrule" / file)
    world.check(witness, how, [world.build(built_for, tmp_path)])


@under("mpirun4", "srun-pmi2", "srun-pmix")
def test_our_launcher_runs_inside_a_job(launcher, program, ours, witness):
    nested = replace(launcher, launcher=[*launcher.launcher, "-n", "1", *ours.launcher])
    world.check(witness, Launch(nested, RANKS, ours.home), [program])


@pytest.fixture(scope="module")
def sharing(ours, tmp_path_factory):
    program = tmp_path_factory.mktemp("sharing") / "sharing"
    succeed(ours.compile_command(program, Path(__file__).with_name("inputs") / "sharing.c"))
    return program


@under("ours", *FOREIGN)
def test_a_program_that_a_rank_starts_is_a_world_of_one(launcher, program, sharing, tmp_path):
    # The second has the environment as it was before MPI_Init, as from Python's os.environ.
    helpers = f"{program} && env -u MPIEXEC_JOINED {program}"
    command = [*launcher.launcher, "-n", "2", sharing, "run", helpers]
    lines = succeed(command, 60, launcher.env, tmp_path).stdout.splitlines()
    assert sorted(lines) == [*8 * ["1 ranks, 1 on this host, sum 0"], "hosts 0 0"]


@under("ours", "hydra4", "mpirun4")
def test_a_rank_may_start_a_job_of_its_own(launcher, program, sharing, tmp_path):
    inner = shlex.join(map(str, [*MPICH4.launcher, "-n", "2", program]))
    command = [*launcher.launcher, "-n", "2", sharing, "run", f"{inner} </dev/null"]
    lines = succeed(command, 60, launcher.env, tmp_path).stdout.splitlines()
    assert sorted(lines) == [*4 * ["2 ranks, 2 on this host, sum 1"], "hosts 0 0"]


@under("ours", *FOREIGN)
def test_a_wrapper_may_close_descriptors(launcher, program):
    wrapper = [sys.executable, "-c", "import subprocess, sys; subprocess.check_call(sys.argv[1:])"]
    outcome = succeed([*launcher.launcher, "-n", "3", *wrapper, program], 60, launcher.env)
    assert outcome.stdout == "3 ranks, 3 on this host, sum 3\n", outcome


@under("ours", *FOREIGN)
def test_a_wrapper_may_clear_the_environment(launcher, program):
    wrapper = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:], env={})"]
    outcome = succeed([*launcher.launcher, "-n", "3", *wrapper, program], 60, launcher.env)
    assert outcome.stdout == "3 ranks, 3 on this host, sum 3\n", outcome


@under("hydra4", "mpirun4", "mpirun5")
def test_a_rank_ends_with_its_last_thread(launcher, ours, tmp_path):
    tests, program = CHECKOUT / "c-tests", tmp_path / "first_thread"
    sources = [tests / name for name in ("environment/first_thread.c", "check.c", "main.c")]
    succeed(ours.compile_command(program, "-D_GNU_SOURCE", f"-I{tests}", *sources))
    case = ["the_first_thread_may_exit_before_init", "2"]
    outcome = succeed([*launcher.launcher, "-n", "2", program, *case], 60, launcher.env)
    assert outcome.stdout == 2 * "passed\n", outcome


def failure(launcher, *command):
    outcome = run([*launcher.launcher, "-n", str(RANKS), *command], 60, launcher.env)
    assert outcome.status not in (0, None), outcome
    assert "sum" not in outcome.stdout, outcome
    return outcome


@under(*FOREIGN)
def test_an_abort_ends_the_job(launcher, program):
    assert "ferrule: rank 2: MPI_Abort" in failure(launcher, program, "abort").stderr


@under("srun-none")
def test_a_job_with_no_way_to_join_is_refused(launcher, program):
    assert "use srun --mpi=pmi2" in failure(launcher, program).stderr


@under("hydra4")
def test_a_job_that_offers_only_a_port_is_refused(launcher, program):
    assert "without -pmi-port" in failure(launcher, "-pmi-port", program).stderr


@under("mpirun4")
def test_a_missing_libpmix_is_named(launcher, program, tmp_path):
    missing = f"FERRULE_RTE_PMIX_LIBRARY={tmp_path}/absent.so"
    assert "absent.so: cannot open" in failure(launcher, "env", missing, program).stderr
