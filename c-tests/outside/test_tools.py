"""`mpiexec --check`, `--profile` and `--trace` on every ABI, from Fortran and across hosts."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from outside.jobs import run, succeed
from outside.libraries import CHECKOUT, MPICH4, OPENMPI4

HERE = Path(__file__).parent
SOURCE = CHECKOUT / "c-tests/runner/programs/observed.c"
TOOLS = ["--check", "--profile", "--trace", "trace.json"]


@pytest.fixture(scope="module")
def program(ours, tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "observed"
    succeed(ours.compile_command(path, "-pthread", SOURCE))
    return path


def functions(outcome):
    """The calls, bytes sent and bytes received in each row of the profile."""
    rows = re.findall(r"^ferrule: +(MPI_\w+) +(\d+) .* (\d+) +(\d+)$", outcome.stderr, re.MULTILINE)
    return {name: tuple(map(int, numbers)) for name, *numbers in rows}


def read_trace(folder):
    """The slices, and a count of the arrows as (sender, its call, receiver, its call, bytes)."""
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    names = {it["pid"]: it["args"]["name"] for it in events if it["name"] == "process_name"}
    whole = [{**it, "rank": names[it["pid"]]} for it in events if it["ph"] == "X"]
    slices, marks = ([it for it in whole if it["cat"] == kind] for kind in ["mpi", "message"])

    def call_at(end):
        (call,) = (
            it
            for it in slices
            if it["tid"] == end["tid"] and it["ts"] <= end["ts"] <= it["ts"] + it["dur"]
        )
        return call["rank"], call["name"]

    starts, finishes = ({it["id"]: it for it in events if it["ph"] == phase} for phase in "sf")
    assert starts.keys() == finishes.keys()
    places = [sorted((it["tid"], it["ts"]) for it in ends) for ends in [marks, finishes.values()]]
    assert places[0] == places[1]
    # A clock that was not compared with the launcher's would be out by hours.
    assert all(abs(finishes[key]["ts"] - starts[key]["ts"]) < 120e6 for key in starts)
    return slices, Counter(
        (*call_at(starts[key]), *call_at(finishes[key]), starts[key]["args"]["bytes"])
        for key in starts
    )


def expect_the_known_job(outcome, folder):
    assert outcome.status == 0, outcome
    assert "check:" not in outcome.stderr, outcome
    assert outcome.stderr.count("profile of 3 ranks:") == 1, outcome
    assert functions(outcome) == {
        **dict.fromkeys(["MPI_Init_thread", "MPI_Comm_rank", "MPI_Comm_size"], (3, 0, 0)),
        "MPI_Irecv": (60, 0, 60_000),
        "MPI_Send": (60, 60_000, 0),
        "MPI_Wait": (60, 0, 0),
        "MPI_Ssend": (1, 100_000, 0),
        "MPI_Recv": (1, 0, 100_000),
        "MPI_Allreduce": (3, 96, 96),
        "MPI_Finalize": (3, 0, 0),
    }
    pairs = re.findall(r"rank (\d) -> rank (\d) +(\d+) +(\d+)", outcome.stderr)
    ring = [(str(rank), str((rank + 1) % 3), "20", "20000") for rank in range(3)]
    assert pairs == [("0", "2", "1", "100000"), *ring]

    slices, arrows = read_trace(folder)
    calls = {name: count for name, (count, _, _) in functions(outcome).items()}
    assert Counter(it["name"] for it in slices) == calls
    assert len({it["tid"] for it in slices}) == 6
    assert arrows == {
        ("rank 0", "MPI_Ssend", "rank 2", "MPI_Recv", 100_000): 1,
        **{(f"rank {a}", "MPI_Send", f"rank {b}", "MPI_Wait", 1000): 20 for a, b, _, _ in ring},
    }


@pytest.mark.parametrize("built_for", [None, MPICH4, OPENMPI4], ids=["ours", "mpich", "openmpi"])
def test_every_abi_is_observed(built_for, ours, tmp_path):
    succeed((built_for or ours).compile_command(tmp_path / "observed", "-pthread", SOURCE))
    outcome = run([*ours.launcher, *TOOLS, "-n", "3", "./observed"], 60, cwd=tmp_path)
    expect_the_known_job(outcome, tmp_path)


def test_hosts_with_clocks_of_their_own_share_a_timeline(ours, program, tmp_path):
    hosts = HERE / "with-hosts"
    first = [*ours.launcher, *TOOLS, "-launcher-exec", hosts, "-hosts", "host1:2,host2:1"]
    shifted = ["unshare", "--time", "--fork", "--monotonic", "36000"]
    job = [*first, "-n", "2", program, ":", "-n", "1", *shifted, program]
    expect_the_known_job(run([HERE / "isolate", hosts, "2", *job], 120, cwd=tmp_path), tmp_path)


def test_fortran_is_observed(ours, tmp_path):
    sources = [CHECKOUT / f"c-tests/fortran/{name}.f90" for name in ["with_header", "check"]]
    program = CHECKOUT / "c-tests/fortran/messages.f90"
    succeed([ours.home / "bin/mpifort", *sources, program, "-o", "messages"], cwd=tmp_path)
    outcome = succeed([*ours.launcher, *TOOLS, "-n", "3", "./messages"], cwd=tmp_path)
    assert functions(outcome)["MPI_Finalize"] == (3, 0, 0), outcome
    slices, arrows = read_trace(tmp_path)
    assert {it["name"] for it in slices} == functions(outcome).keys()
    sent, received = (sum(row[column] for row in functions(outcome).values()) for column in (1, 2))
    assert 0 < sum(count * arrow[-1] for arrow, count in arrows.items()) <= min(sent, received)


@pytest.mark.parametrize(("how", "status"), [("abort", 7), ("segv", 139)])
def test_a_failed_job_leaves_what_was_seen(how, status, ours, program, tmp_path):
    outcome = run([*ours.launcher, *TOOLS, "-n", "3", program, how], 60, cwd=tmp_path)
    assert outcome.status == status, outcome
    assert "profile of 3 ranks, up to the job's failure" in outcome.stderr, outcome
    assert functions(outcome)["MPI_Send"] == (60, 60_000, 0), outcome
    assert read_trace(tmp_path)[1].total() == 61


def test_leaked_handles_are_warnings(ours, program):
    outcome = succeed([*ours.launcher, "--check", "-n", "3", program, "leak"])
    assert outcome.stderr.replace("ferrule: check: warning: ", "").splitlines() == [
        "rank 0 leaked 1 communicator from MPI_Comm_dup, never freed; 2 other ranks leaked 2 more",
        "rank 1 leaked 3 datatypes from MPI_Type_contiguous, never freed",
        "rank 0 leaked 1 request from MPI_Recv_init, never freed; 2 other ranks leaked 2 more",
    ]


def test_the_check_finds_nothing_in_lammps(ours, tmp_path):
    shutil.copy(HERE / "inputs/in.lj", tmp_path)
    outcome = succeed([*ours.launcher, "--check", "-n", "2", "lmp", "-in", "in.lj"], cwd=tmp_path)
    assert " on 2 procs for 100 steps" in outcome.stdout, outcome
    assert outcome.stderr == ""


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--trace", "missing/t"], "cannot write the trace to missing/t: No such file"),
        (["--trace", "/dev/full"], "cannot write the trace to /dev/full: No space"),
        (["--profile", "--on-failure", "restart"], "--profile cannot be used with --on-failure"),
    ],
)
def test_what_cannot_work_is_refused_before_the_job_runs(flags, words, ours, tmp_path):
    outcome = run([*ours.launcher, *flags, "echo", "ran"], 60, cwd=tmp_path)
    assert (outcome.status != 0, outcome.stdout) == (True, ""), outcome
    assert words in outcome.stderr, outcome
