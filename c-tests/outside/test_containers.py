"""Jobs whose ranks each have a container, or cannot inspect each other for another reason."""

import re
import shlex
import sys
import tempfile
from pathlib import Path

import pytest

from outside.jobs import run, succeed
from outside.libraries import CHECKOUT, MPICH4, OPENMPI4
from outside.users import as_ordinary_user, public_copy, publish

HERE = Path(__file__).parent
ONE_HOST = "hosts 0 0 0\n"


def after(script, *namespaces):
    return ["unshare", "--map-root-user", *namespaces, "sh", "-ec", f'{script}; exec "$@"', "sh"]


OWN_NAME = "hostname box$PMI_RANK$PMIX_RANK"
CONTAINERS = {
    "user": ["unshare", "--user"],
    "uts": after(OWN_NAME, "--uts"),
    "pid": after(":", "--pid", "--fork"),
    "pid-own-proc": after(":", "--pid", "--fork", "--mount-proc"),
    "no-proc": after("mount -t tmpfs none /proc", "--mount"),
    "network": after(":", "--net"),
    "all": after(OWN_NAME, "--uts", "--pid", "--fork", "--mount-proc", "--ipc", "--net"),
    "all-but-network": after(OWN_NAME, "--uts", "--pid", "--fork", "--mount-proc", "--ipc"),
}


@pytest.fixture(scope="module")
def home(ours):
    """A folder that any user can read, with a copy of our tree and the programs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = public_copy(ours, folder)
        succeed(library.compile_command(folder / "sharing", HERE / "inputs/sharing.c", "-no-pie"))
        ring = CHECKOUT / "c-tests/runner/programs/ring.c"
        succeed(library.compile_command(folder / "ring", ring))
        succeed(["cp", folder / "sharing", folder / "unreadable"])
        publish(folder)
        (folder / "unreadable").chmod(0o111)
        yield folder


@pytest.fixture
def launch(home):
    """Runs a command in a new folder, by default as an ordinary user, with each rank's report."""

    def run_job(*command, user=None, **env):
        work = Path(tempfile.mkdtemp(dir=home))
        work.chmod(0o777)
        words = [*(as_ordinary_user() if user is None else user), *command]
        return run(words, 60, {"FERRULE_BTL_REPORT": "1", "HOME": str(work), **env}, work)

    return run_job


@pytest.fixture
def mpiexec(home):
    return home / "tree/bin/mpiexec"


def expect_shared_memory(outcome):
    assert (outcome.status, outcome.stdout) == (0, ONE_HOST), outcome
    assert "rank 0: sm to ranks 1-2" in outcome.stderr, outcome
    assert "tcp" not in outcome.stderr, outcome


@pytest.mark.parametrize("container", CONTAINERS)
def test_ranks_in_containers_share_memory(container, launch, mpiexec, home):
    program = [*CONTAINERS[container], home / "sharing"]
    expect_shared_memory(launch(mpiexec, "-n", "3", *program, "busy", "spawn", *program))


def test_a_rank_in_a_container_joins_ranks_outside(launch, mpiexec, home):
    inside = [*CONTAINERS["all"], home / "sharing"]
    expect_shared_memory(launch(mpiexec, *inside, ":", "-n", "2", home / "sharing"))


@pytest.mark.parametrize("program", [["unreadable", "busy"], ["sharing", "undumpable", "busy"]])
def test_ranks_that_are_not_dumpable_share_memory(program, launch, mpiexec, home):
    expect_shared_memory(launch(mpiexec, "-n", "3", home / program[0], *program[1:]))


@pytest.mark.parametrize("transports", ["", "self,tcp"], ids=["sm", "tcp"])
def test_a_process_id_from_another_namespace_is_never_copied_from(
    transports, launch, mpiexec, home
):
    # Each rank is process 1 to itself. On one core, long messages go by single copy if they can.
    program = [*CONTAINERS["all-but-network"], home / "sharing"]
    outcome = launch("taskset", "1", mpiexec, "-n", "3", *program, FERRULE_BTL=transports)
    hosts = "hosts 0 1 2\n" if transports else ONE_HOST
    assert (outcome.status, outcome.stdout) == (0, hosts), outcome


CLOSING = [sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"]


def test_a_closed_descriptor_is_copied_into_a_network_namespace(launch, mpiexec, home):
    program = [*CLOSING, "unshare", "--net", home / "sharing"]
    expect_shared_memory(launch(mpiexec, "-n", "3", *program, user=[]))


def test_a_container_that_is_cut_off_from_mpiexec_names_the_cure(launch, mpiexec, home):
    program = [*CLOSING, *CONTAINERS["network"], home / "sharing"]
    outcome = launch(mpiexec, "-n", "2", *program, user=[])
    assert outcome.status not in (0, None), outcome
    assert re.search("another network namespace; .* close_fds=False", outcome.stderr), outcome


def test_a_container_may_have_an_empty_environment(launch, mpiexec, home):
    program = ["env", "-i", *CONTAINERS["all"], home / "sharing"]
    expect_shared_memory(launch(mpiexec, "-n", "3", *program))


def test_ranks_in_time_namespaces_share_the_clock(launch, mpiexec, ours, tmp_path):
    tests, program = CHECKOUT / "c-tests", tmp_path / "clock"
    sources = [tests / name for name in ("environment/clock.c", "check.c", "main.c")]
    succeed(ours.compile_command(program, "-D_GNU_SOURCE", f"-I{tests}", *sources))
    case = [program, "the_ranks_of_a_host_share_the_origin", "4"]
    shifted = [[":", "unshare", "--time", f"--monotonic={by}", *case] for by in (-2, 3, 9999)]
    outcome = launch(mpiexec, *case, *(word for words in shifted for word in words), user=[])
    assert (outcome.status, outcome.stdout) == (0, 4 * "passed\n"), outcome


def test_hydra_starts_ranks_in_containers(launch, home):
    program = [*CONTAINERS["all-but-network"], home / "sharing", "busy"]
    expect_shared_memory(launch(*MPICH4.launcher, "-n", "3", *program))


def test_mpirun_starts_ranks_in_containers(launch, home):
    # As root, since PMIx refuses a client that takes itself for another user.
    program = [*CONTAINERS["all-but-network"], home / "sharing", "busy"]
    expect_shared_memory(launch(*OPENMPI4.launcher, "-n", "3", *program, user=[], **OPENMPI4.env))


def test_tcp_reaches_ranks_that_shared_memory_cannot(launch, home):
    # Hydra takes them for one host, but each has its own network, and no right to the others.
    inside = shlex.join(map(str, ["unshare", "--user", home / "sharing"]))
    rank = f"exec nsenter --net=/run/netns/host$((PMI_RANK + 1)) {inside}"
    hosts = [HERE / "isolate", HERE / "with-hosts", "3"]
    outcome = launch(*hosts, *MPICH4.launcher, "-n", "3", "sh", "-c", rank, user=[])
    assert (outcome.status, outcome.stdout) == (0, "hosts 0 1 2\n"), outcome
    assert "rank 0: tcp to ranks 1-2" in outcome.stderr, outcome


def test_a_rank_that_nothing_reaches_is_named(launch, home):
    outcome = launch(*MPICH4.launcher, "-n", "2", *CONTAINERS["network"], home / "ring", "8", "1")
    assert outcome.status not in (0, None), outcome
    assert re.search("cannot reach rank [01]: sm: .*; tcp: ", outcome.stderr), outcome


# Sends requests without the secret to every socket of ours in the test's own network namespace.
OUTSIDER = """
import re, socket
names = re.findall(r"@(ferrule/\\w+)", open("/proc/net/unix").read())
for name in names:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    caller = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    caller.connect("\\0" + name)
    socket.send_fds(caller, [bytes(16)], [theirs.fileno()])
    theirs.close()
    assert socket.recv_fds(ours, 100, 1)[:2] == (b"", [])
print(len(names))
"""


def test_a_process_without_the_secret_gets_no_descriptor(launch, mpiexec, home):
    ask = shlex.join([sys.executable, "-c", OUTSIDER])
    outsider = f'[ "$PMI_RANK" != 0 ] || [ -e asked ] || {ask} >asked'
    job = shlex.join(map(str, [mpiexec, "-n", "3", home / "sharing", "run", outsider]))
    outcome = launch(HERE / "isolate", "sh", "-c", f"{job} && cat asked", user=[])
    # The three ranks and the launcher.
    assert (outcome.status, outcome.stdout) == (0, f"{ONE_HOST}4\n"), outcome
