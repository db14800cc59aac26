"""Lays the results out as a Markdown table: medians, our ratio to the best peer, and the hop."""

from collections.abc import Mapping, Sequence

from bench.catalogue import TARGETS, Contender
from bench.results import ProbeResults, median_hop

LEGEND = """\
Median microseconds per operation, or KiB of memory for a probe whose name ends in -kib.
A ratio is our figure over the best peer's: below 1 we are faster or smaller.
'runs' is the fewest behind any median of the row, all from the placement whose hop is shown.
'cut off' and '>' mark a job that passed its time limit, '-' one with no run in that placement."""


def render(results: Mapping[str, ProbeResults], contenders: Sequence[Contender]) -> str:
    ours = [contender.name for contender in contenders if contender.is_ours]
    peers = [contender.name for contender in contenders if not contender.is_ours]
    ratios = [name.replace("ferrule", "ratio") for name in ours]
    rows = [["probe", *ours, *peers, *ratios, "best peer", "hop ns", "runs"]]
    rows += [[probe, *_cells(result, ours, peers)] for probe, result in results.items()]
    return lay_out(rows, LEGEND)


def render_ratios(results: Mapping[str, ProbeResults], contenders: Sequence[Contender]) -> str:
    """For the probes of `TARGETS`."""
    names = [contender.name for contender in contenders]
    rows = [["probe", *names, "our target", "met"]]
    for probe, result in results.items():
        sense, bound = TARGETS[probe].split()
        ours, verdict = result.medians().get("ferrule"), "-"
        if ours is not None:
            is_met = ours <= float(bound) if sense == "<=" else ours >= float(bound)
            verdict = "yes" if is_met else "NO"
        rows.append([probe, *_cells(result, [], names)[: len(names)], TARGETS[probe], verdict])
    return lay_out(rows, "Each figure is a ratio of two of that library's own times.")


def render_pair(results: Mapping[str, ProbeResults], first: str, second: str) -> str:
    """Sets one of our settings against another."""
    rows = [["probe", first, second, "ratio", "hop ns", "runs"]]
    for probe, result in results.items():
        cells = _cells(result, [first], [second])
        rows.append([probe, *cells[:3], *cells[4:]])
    return lay_out(rows, "Median microseconds per operation.")


def lay_out(rows: list[list[str]], legend: str) -> str:
    """The first row is the heading."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = [
        "| " + " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + " |"
        for row in rows
    ]
    return "\n".join([*lines, "", legend])


def _cells(result: ProbeResults, ours: list[str], peers: list[str]) -> list[str]:
    samples = {name: found for name, found in result.comparable().items() if found}
    medians = result.medians()
    bounds = {name: out.at_least for name, out in result.dropouts.items() if out.at_least}
    best = min((peer for peer in peers if peer in medians), key=medians.__getitem__, default=None)

    def time(name: str) -> str:
        if name in medians:
            return figure(medians[name])
        if name in bounds:
            return f">{figure(bounds[name])}"
        return result.dropouts[name].label if name in result.dropouts else "-"

    def ratio(name: str) -> str:
        if name in medians and best and medians[best] > 0:
            return figure(medians[name] / medians[best])
        if name in medians and peers and all(peer in bounds for peer in peers):
            return f"<{figure(medians[name] / min(bounds[peer] for peer in peers))}"
        return "-"

    everyone = [sample for found in samples.values() for sample in found]
    return [
        *map(time, ours + peers),
        *map(ratio, ours),
        best or "-",
        f"{median_hop(everyone):.0f}" if everyone and not result.runs_once else "-",
        str(min(map(len, samples.values()), default=0)),
    ]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
