"""Jobs in the conditions of a container: little or no /dev/shm, no network, few rights."""

import tempfile
from pathlib import Path

import pytest

from outside.jobs import run, succeed
from outside.libraries import CHECKOUT
from outside.users import as_ordinary_user, public_copy, publish

TESTS = CHECKOUT / "c-tests"

EXCHANGE = ("constrained", "every_pair_exchanges_a_mebibyte", 16)
SHARED_WINDOW = ("windows", "one_rank_holds_a_large_shared_window", 4)

NO_DEV_SHM = """
    mkdir dev
    mount -t tmpfs tmpfs dev
    touch dev/null
    mount --bind /dev/null dev/null
    mount --rbind dev /dev
    test ! -e /dev/shm"""


def after(script, *namespaces):
    return ["unshare", *namespaces, "sh", "-ec", f'{script}\nexec "$@"', "sh"]


HARDSHIPS = {
    "small-dev-shm": after("mount -t tmpfs -o size=64m tmpfs /dev/shm", "--mount"),
    "no-dev-shm": after(NO_DEV_SHM, "--mount"),
    "no-single-copy": ["../nocma"],
    "loopback-down": ["unshare", "--net"],
    "1024-descriptors": after("ulimit -n 1024"),
    "ordinary-user": as_ordinary_user(),
}
HARDSHIPS["all-at-once"] = [word for words in HARDSHIPS.values() for word in words]


@pytest.fixture(scope="module")
def home(ours):
    """A folder that any user can read, with a copy of our tree and the programs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = public_copy(ours, folder)
        harness = ["-D_GNU_SOURCE", f"-I{TESTS}", TESTS / "check.c", TESTS / "main.c"]
        for source in (TESTS / "limits/constrained.c", TESTS / "osc/windows.c"):
            succeed(library.compile_command(folder / source.stem, source, *harness))
        succeed(["cc", TESTS / "runner/programs/nocma.c", "-o", folder / "nocma"])
        publish(folder)
        yield folder


def launch(home, wrapper, program, case, ranks):
    work = Path(tempfile.mkdtemp(dir=home))
    work.chmod(0o755)
    job = [home / "tree/bin/mpiexec", "-n", str(ranks), home / program, case, str(ranks)]
    return run([*wrapper, *job], limit=180, cwd=work)


@pytest.mark.parametrize("job", [EXCHANGE, SHARED_WINDOW], ids=["exchange", "shared-window"])
@pytest.mark.parametrize("hardship", HARDSHIPS)
def test_a_job_passes_in_silence(hardship, job, home):
    outcome = launch(home, HARDSHIPS[hardship], *job)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "passed\n" * job[2], ""), outcome


def test_640_ranks_run_with_1024_descriptors(home):
    wrapper = HARDSHIPS["1024-descriptors"]
    outcome = launch(home, wrapper, "constrained", "every_rank_reaches_the_first", 640)
    assert (outcome.status, outcome.stdout) == (0, "passed\n" * 640), outcome


def test_more_senders_than_a_segment_holds_is_an_error_that_says_so(home):
    outcome = launch(
        home, ["prlimit", "--fsize=3000000"], "constrained", "every_rank_reaches_the_first", 8
    )
    assert outcome.status not in (0, None), outcome
    assert "has room for only 3 senders under its limit on file size (ulimit -f)" in outcome.stderr
