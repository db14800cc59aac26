"""Races of prebuilt programs: on us against their own MPI, and on us with logging on and off."""

import re
import statistics
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench import table
from bench.catalogue import LOGGING
from outside.jobs import Command, Outcome, run
from outside.libraries import CHECKOUT, MPICH4, OPENMPI4, Library

INPUTS = CHECKOUT / "c-tests/outside/inputs"
SCALAPACK = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "scalapack")
LIMIT = 30
MOST_ROUNDS = 3

LEGEND = """\
Median seconds of the whole job.
'logging-lammps-2' sets the time of its loop under --on-failure restart against the default."""


@dataclass(frozen=True)
class Race:
    """`read` takes the figure from a run, and raises ValueError if its result is wrong."""

    name: str
    rival: Library | None
    command: Command
    ranks: int
    read: Callable[[Outcome, Path], float]
    files: Mapping[str, str]


def _whole_job(sign: str, report: str | None = None) -> Callable[[Outcome, Path], float]:
    def read(outcome: Outcome, folder: Path) -> float:
        if sign not in ((folder / report).read_text() if report else outcome.stdout):
            raise ValueError(f"it did not say {sign!r}")
        return outcome.seconds

    return read


def _loop_time(outcome: Outcome, _: Path) -> float:
    return float(outcome.stdout.partition("Loop time of ")[2].partition(" ")[0])


def _applications(ranks: int, rows: int) -> list[Race]:
    """The process grid has so many `rows`."""
    columns = ranks // rows
    melt = (INPUTS / "in.lj").read_text().replace("0 8 0 8 0 8", "0 20 0 20 0 20")
    hpcc = re.sub(r"\d+( +rows)", rf"{rows}\1", (INPUTS / "hpccinf.txt").read_text())
    hpcc = re.sub(r"\d+( +columns)", rf"{columns}\1", hpcc)
    # A larger order would not fit the tester's fixed memory.
    orders = " ".join(20 * ["400"])
    lines = [
        "'LU'",
        "'MPI'",
        "'LU.out'",
        6,
        20,
        orders,
        orders,
        1,
        32,
        1,
        1,
        1,
        1,
        1,
        rows,
        columns,
    ]
    # No refinement: its pdlacon reads unset variables, which fails one run in four on any MPI.
    lu = "".join(f"{line}\n" for line in [*lines, 1.0, "F"])
    programs: list[tuple[str, Library, Command, Callable[[Outcome, Path], float]]] = [
        ("lammps", OPENMPI4, ["lmp", "-in", "in.lj"], _whole_job("for 100 steps with 32000")),
        ("hpcc", OPENMPI4, ["hpcc"], _whole_job("Success=1", "hpccoutf.txt")),
        ("xdlu", MPICH4, [SCALAPACK / "mpich-tests/xdlu"], _whole_job("20 tests completed and p")),
    ]
    files = {"in.lj": melt, "hpccinf.txt": hpcc, "LU.dat": lu}
    return [
        Race(f"{name}-{ranks}", rival, command, ranks, read, files)
        for name, rival, command, read in programs
    ]


def races() -> list[Race]:
    applications = [*_applications(2, rows=1), *_applications(8, rows=2)]
    logged = replace(applications[0], name="logging-lammps-2", rival=None, read=_loop_time)
    return [*applications, logged]


def _run(race: Race, library: Library, cores: int) -> float | None:
    """None if it was cut off."""
    bound = library.bind_flags if race.ranks <= cores else ()
    command = [*library.launcher, *bound, "-n", str(race.ranks), *race.command]
    env = {**library.env, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in race.files.items():
            (folder / file).write_text(text)
        outcome = run(command, LIMIT, env, folder)
        if outcome.status is None:
            return None
        try:
            if outcome.status != 0:
                raise ValueError("it failed")
            return race.read(outcome, folder)
        except (ValueError, OSError) as error:
            sys.exit(f"bench: {race.name} on {library.name}: {error}: {outcome}")


def _row(race: Race, ours: Library, rounds: int, cores: int) -> list[str]:
    print(f"bench: {race.name}", file=sys.stderr)
    logging = replace(ours, env=LOGGING)
    sides = [ours, race.rival] if race.rival else [logging, ours]
    runs: list[list[float | None]] = [[], []]
    for _ in range(min(rounds, MOST_ROUNDS)):
        for library, figures in zip(sides, runs, strict=True):
            if None not in figures:
                figures.append(_run(race, library, cores))
    first, second = (
        LIMIT if None in figures else statistics.median(filter(None, figures)) for figures in runs
    )
    late, rival_late = (">" * (None in figures) for figures in runs)
    ratio = "-" if late else "<" * bool(rival_late) + table.figure(first / second)
    times = [late + table.figure(first), rival_late + table.figure(second)]
    return [race.name, *times, sides[1].name, ratio]


def compare(chosen: Sequence[Race], ours: Library, rounds: int, cores: int) -> str:
    rows = [_row(race, ours, rounds, cores) for race in chosen]
    return table.lay_out([["program", "ferrule", "rival", "which", "ratio"], *rows], LEGEND)
