"""Our C suite over each network transport."""

import os
import re

import pytest

from outside.jobs import run, succeed
from outside.libraries import CHECKOUT

MX_EMULATOR = "lib/ferrule/mx-emulator/libmyriexpress.so"

TRANSPORTS = {
    "tcp": {"FERRULE_BTL": "self,tcp"},
    "mx": {
        "FERRULE_BTL": "self,mx",
        "MX_EMULATOR_NICS": "10G:00aa01,2G:00aa02",
        "MX_EMULATOR_REORDER": "1",
    },
    "ofi-rxm": {"FERRULE_BTL": "self,ofi", "FERRULE_BTL_OFI_PROVIDER": "tcp;ofi_rxm"},
    "ofi-net-registered": {
        "FERRULE_BTL": "self,ofi",
        "FERRULE_BTL_OFI_PROVIDER": "net",
        "FERRULE_BTL_OFI_REGISTER": "true",
    },
}


def settings(name, ours):
    return {**TRANSPORTS[name], "FERRULE_BTL_MX_LIBRARY": str(ours.home / MX_EMULATOR)}


@pytest.fixture(scope="module")
def programs(ours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transports")
    for name in ["ring", "collective"]:
        succeed(ours.compile_command(folder / name, CHECKOUT / f"c-tests/runner/programs/{name}.c"))
    return folder


@pytest.mark.parametrize("name", TRANSPORTS)
def test_the_named_transport_carries_the_bytes(name, programs, ours):
    command = [*ours.launcher, "--report", "-n", "2", programs / "ring", "1000000", "3"]
    report = succeed(command, env=settings(name, ours)).stderr
    lines = re.findall(rf"rank 0: {name.split('-')[0]}: .*sent (.*)", report)
    assert sum(map(int, re.findall(r"\d+", " ".join(lines)))) >= 3_000_000, report


@pytest.mark.parametrize("name", ["tcp", "mx", "ofi-rxm"])
def test_the_suite_passes_over(name, ours, announce):
    """All of it if WHOLE_SUITE is set. Else point-to-point, and layers that share the transport."""
    runner = ["cargo", "run", "-q", "-p", "ferrule-c-tests", "--", "--stage", ours.home]
    if not os.environ.get("WHOLE_SUITE"):
        runner += ["p2p/", "osc/transfer", "job::a_crash", "--without", "past_4_gib"]
        # These variants change only what happens in shared memory.
        runner += ["--without", "/nocma", "--without", "FORCE_MESSAGES"]
    outcome = succeed(runner, limit=3600, env=settings(name, ours), cwd=CHECKOUT)
    announce(outcome.stdout.strip().splitlines()[-1])


def test_a_provider_that_stalls_is_refused(programs, ours):
    env = {"FERRULE_BTL": "self,ofi", "FERRULE_BTL_OFI_PROVIDER": "udp;ofi_rxd"}
    outcome = run([*ours.launcher, "-n", "2", programs / "ring", "8", "1"], 60, env)
    assert outcome.status not in (0, None), outcome
    assert "jobs stall on the provider udp;ofi_rxd" in outcome.stderr, outcome


def test_a_rank_looks_up_only_the_peers_that_it_calls(programs, ours):
    command = [*ours.launcher, "-n", "32", programs / "ring", "8", "1"]
    log = succeed(
        command, env={"FERRULE_BTL": "self,tcp", "FERRULE_LOG": "ferrule_rte=debug"}
    ).stderr
    # Its neighbours in the ring, and its partners in the five steps of the final barrier.
    assert 0 < log.count("asking the launcher for the address") <= 32 * (2 + 5), log


# Joins the job as its last rank, with the business card in $0 or with none, and then does nothing.
IMPOSTOR = """
    ask() { echo "$1" >&"$PMI_FD"; read -r reply <&"$PMI_FD"; }
    ask "cmd=init pmi_version=1 pmi_subversion=1"
    ask cmd=get_my_kvsname
    [ -z "$0" ] || ask "cmd=put kvsname=${reply#*kvsname=} key=ferrule-$PMI_RANK value=$0"
    ask cmd=barrier_in
    exec sleep 100
"""


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ("", "rank 3 published no address"),
        ("wire:0-sparc/", "version and architecture are 0-sparc"),
    ],
)
def test_a_collective_with_an_unreachable_member_ends_the_job(card, cause, programs, ours):
    # The program has errors returned, and ignores them.
    command = [*ours.launcher, "-n", "3", programs / "collective", "allreduce", "1"]
    outcome = run([*command, ":", "bash", "-c", IMPOSTOR, card], 60)
    assert outcome.status == 1, outcome
    assert re.search(f"cannot go on: cannot reach rank 3: .*{cause}", outcome.stderr), outcome
