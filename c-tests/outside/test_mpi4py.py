"""mpi4py's own tests, from its source archive, against its prebuilt wheel on both foreign ABIs."""

import json
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from outside.libraries import CACHE, MPICH5, OPENMPI5

HERE = Path(__file__).parent
SUITE = CACHE / "mpi4py-tests/test"
ALLOWED_SKIPS = tomllib.loads((HERE / "mpi4py_skips.toml").read_text())["skip"]

# Every module that is not named here only passes messages, so the parts add up to the whole suite.
PARTS = {
    "one_sided": ["rma", "rma_nb", "win", "util_sync"],
    "files": ["file", "io"],
    "dynamic": ["dynproc", "spawn", "util_pool"],
    "fault_tolerance": ["ulfm"],
    "every_object": [
        *("attributes", "cffi", "ctypes", "errhandler", "exceptions", "handle"),
        *("mpiapi", "msgspec", "objmodel", "subclass"),
    ],
}
PEERS = {"mpich": MPICH5, "openmpi": OPENMPI5}
JOBS = [("mpich", "messages", ranks) for ranks in (1, 2, 3)]
JOBS += [("mpich", part, ranks) for part in PARTS for ranks in (1, 2)]
JOBS += [("openmpi", part, 2) for part in ("messages", *PARTS)]
JOBS += [("openmpi", "fault_tolerance", 3)]


def selection(part):
    if part in PARTS:
        return [f"-i^test_{module}.py" for module in PARTS[part]]
    return [f"-e^test_{module}.py" for modules in PARTS.values() for module in modules]


def is_allowed(test, reason, ranks, abi):
    return any(
        any(fnmatchcase(test, pattern) for pattern in skip["tests"])
        and reason in skip["says"]
        and ranks in skip.get("ranks", [ranks])
        and abi in skip.get("abis", [abi])
        for skip in ALLOWED_SKIPS
    )


@pytest.mark.also_on_peers
@pytest.mark.parametrize(
    ("abi", "part", "ranks"), JOBS, ids=["{}-{}-n{}".format(*job) for job in JOBS]
)
def test_mpi4py(abi, part, ranks, launch, witness, announce, tmp_path):
    how = launch(PEERS[abi], ranks, spawns=part == "dynamic")
    env = {"MPI4PY_TEST_SPAWN": "1", "PYTHONPATH": str(SUITE)}
    command = [CACHE / "mpi4py/bin/python", HERE / "inputs/record_mpi4py.py"]
    # A rank that goes on after a failure would leave the others waiting; --failfast aborts the job.
    command += ["--failfast", "--no-builddir", *selection(part)]
    on_peer = how.launcher == PEERS[abi]
    if on_peer:
        env["LD_LIBRARY_PATH"] = str(how.home / "lib")
    elif abi != "mpich":
        # The wheel has a module for each ABI, and takes the one that suits its libmpi.so.
        command = ["--abi", abi, *command]
        # Open MPI's header lacks this split type, so that module passes MPI_UNDEFINED for it.
        command += ["-x", "testSplitTypeResourceGuided"]
    if abi == "mpich" and ranks > 1:
        # That module never calls MPIX_Comm_iagree, so this starts an Iallreduce and a Barrier in
        # different orders on different ranks, which the standard forbids and we report.
        command += ["-x", "testIAgree"]

    witness.run(how, command, limit=400, env=env)

    records = [json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in range(ranks)]
    skips = {(test, reason) for record in records for test, reason in record["skips"]}
    announce(f"{records[0]['tests']} tests, {len(skips)} skipped")
    assert all(record["tests"] > 0 and f".{abi}." in record["module"] for record in records)
    if on_peer:
        return  # The list of skips describes Ferrule; a peer has its own.
    unexpected = [
        f"{test}: {why}" for test, why in sorted(skips) if not is_allowed(test, why, ranks, abi)
    ]
    assert not unexpected, "skips that mpi4py_skips.toml does not allow:\n" + "\n".join(unexpected)
