"""Intel's prebuilt benchmarks on two ranks, on us and on Intel MPI."""

import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence

from bench import table
from bench.results import ProbeResults, Sample, median_hop
from outside.jobs import run
from outside.libraries import INTEL, Library

# IMB-P2P has no limit on time, and by default sleeps for a tenth of a second before each size.
SUITES = {
    "imb-mpi1": ("IMB-MPI1", "-time", "0.05"),
    "imb-nbc": ("IMB-NBC", "-time", "0.2"),
    "imb-rma": ("IMB-RMA", "-time", "0.05"),
    "imb-p2p": ("IMB-P2P", "-iter", "1000", "-pause", "0"),
}
TIME_COLUMNS = ("t[usec]", "t_max[usec]", "t_pure[usec]")
# Times are printed with two decimals.
LEAST_TIME = 0.01
LIMIT = 120
MOST_ROUNDS = 3
# Runs that fell in another placement are repeated up to so many times in all.
MOST_TRIES = 8

LEGEND = (
    "The geometric mean of a benchmark's microseconds over all sizes and modes; the median run."
)


def _means(output: str) -> dict[str, float]:
    """A benchmark that has left out a size for lack of time has NaN."""
    times = defaultdict(list)
    name, column = "", 0
    for words in filter(None, map(str.split, output.splitlines())):
        if words[:2] == ["#", "Benchmarking"]:
            name = words[2]
        elif "#repetitions" in words:
            column = next(index for index, word in enumerate(words) if word in TIME_COLUMNS)
        elif name and "limit" in words and words[0].isdigit():
            times[name].append(math.nan)
        elif name and words[0].isdigit() and len(words) > column:
            times[name].append(max(LEAST_TIME, float(words[column])))
    return {name: math.exp(statistics.fmean(map(math.log, found))) for name, found in times.items()}


def _run(suite: str, library: Library, *benchmarks: str) -> dict[str, float]:
    program, *flags = SUITES[suite]
    command = [*library.launcher, *library.bind_flags, "-n", "2", INTEL.home / "bin" / program]
    outcome = run([*command, *flags, *benchmarks], LIMIT, library.env)
    if outcome.status != 0:
        sys.exit(f"bench: {suite} on {library.name}: {outcome}")
    return _means(outcome.stdout)


def _row(suite: str, name: str, ours: Library, rounds: int, hop: Callable[[], float]) -> list[str]:
    results = ProbeResults(runs_once=False)
    for library in MOST_TRIES * [ours, INTEL]:
        if results.needs(library.name, min(rounds, MOST_ROUNDS)):
            before, time = hop(), _run(suite, library, name)[name]
            if not math.isnan(time):
                results.samples[library.name].append(Sample(time, (before, hop())))
    medians = results.medians()
    if len(medians) < 2:
        return [f"{suite} {name}", *"----"]
    first, second = medians[ours.name], medians[INTEL.name]
    figures = (first, second, first / second, median_hop(results.comparable()[ours.name]))
    return [f"{suite} {name}", *map(table.figure, figures)]


def compare(suites: Sequence[str], ours: Library, rounds: int, hop: Callable[[], float]) -> str:
    rows = []
    for suite in suites:
        print(f"bench: {suite}", file=sys.stderr)
        rows += [_row(suite, name, ours, rounds, hop) for name in _run(suite, ours)]
    return table.lay_out([["benchmark", "ferrule", "intel", "ratio", "hop ns"], *rows], LEGEND)
