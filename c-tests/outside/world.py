"""The small program of the tests of launchers, loaders and build systems."""

from collections.abc import Mapping
from pathlib import Path

from outside.jobs import Command, Outcome, succeed
from outside.libraries import Library
from outside.witness import Launch, Witness

PROJECT = Path(__file__).with_name("inputs") / "project"


def build(library: Library, folder: Path, *flags: str) -> Path:
    program = folder / "world"
    succeed(library.compile_command(program, PROJECT / "world.c", *flags))
    return program


def check(
    witness: Witness, how: Launch, command: Command, env: Mapping[str, str] | None = None
) -> Outcome:
    """Runs `command`, which must start that program."""
    outcome = witness.run(how, command, env=env)
    ranks = how.ranks
    expected = f"{ranks} ranks, {ranks} on this host, sum {sum(range(ranks))}\n"
    assert outcome.stdout == expected, outcome
    return outcome
