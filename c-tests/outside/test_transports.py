"""Our C suite over each network transport."""

import re

import pytest

from outside.jobs import succeed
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
def ring(ours, tmp_path_factory):
    program = tmp_path_factory.mktemp("transports") / "ring"
    succeed(ours.compile_command(program, CHECKOUT / "c-tests/runner/programs/ring.c"))
    return program


@pytest.mark.parametrize("name", TRANSPORTS)
def test_the_named_transport_carries_the_bytes(name, ring, ours):
    command = [*ours.launcher, "--report", "-n", "2", ring, "1000000", "3"]
    report = succeed(command, env=settings(name, ours)).stderr
    lines = re.findall(rf"rank 0: {name.split('-')[0]}: .*sent (.*)", report)
    assert sum(map(int, re.findall(r"\d+", " ".join(lines)))) >= 3_000_000, report


@pytest.mark.parametrize("name", ["tcp", "mx", "ofi-rxm"])
def test_point_to_point_passes_over(name, ours, announce):
    runner = ["cargo", "run", "-q", "-p", "ferrule-c-tests", "--", "--stage", ours.home, "p2p/"]
    runner += ["--without", "/nocma"]  # That variant changes only shared memory.
    if name != "tcp":
        # A device's sends allocate, and the software devices take minutes over 4 GiB.
        runner += ["--without", "p2p/allocation", "--without", "past_4_gib"]
    outcome = succeed(runner, limit=600, env=settings(name, ours), cwd=CHECKOUT)
    announce(outcome.stdout.strip().splitlines()[-1])
