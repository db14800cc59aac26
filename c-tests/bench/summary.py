"""Condenses the results: each group's mean and worst ratio, and the sweep's steepest step."""

import itertools
import statistics
from collections.abc import Mapping, Sequence

from bench.catalogue import SWEEP, Contender
from bench.plot import Curves
from bench.results import ProbeResults

# One probe that we win by a hundredfold must not hide the rest.
LEAST_RATIO = 0.2
SLOWER = 1.05

Groups = Mapping[str, Sequence[str]]


def curves(results: Mapping[str, ProbeResults], contenders: Sequence[Contender]) -> Curves:
    sweep = {size: results[probe].medians() for probe, size in SWEEP.items() if probe in results}
    found = {
        name: {size: medians[name] for size, medians in sweep.items() if name in medians}
        for name in (contender.name for contender in contenders)
    }
    return {name: curve for name, curve in found.items() if len(curve) > 1}


def _ratios(results: Mapping[str, ProbeResults], name: str, peers: list[str]) -> dict[str, float]:
    timed = {probe: result.medians() for probe, result in results.items() if not result.runs_once}
    return {
        probe: medians[name] / min(rivals)
        for probe, medians in timed.items()
        if name in medians and (rivals := [medians[peer] for peer in peers if peer in medians])
    }


def _steepest_step(curve: Mapping[int, float]) -> str:
    steps = {
        (size, larger): curve[larger] / curve[size] / (larger / size)
        for size, larger in itertools.pairwise(sorted(curve))
    }
    size, larger = max(steps, key=steps.__getitem__)
    growth = steps[size, larger]
    return (
        f"steepest step of the sweep: {size} to {larger} bytes, {growth:.2f} times the time a byte"
    )


def slower(results: Mapping[str, ProbeResults], name: str, baseline: str) -> str:
    ratios = _ratios(results, name, [baseline])
    found = [f"{probe} ({ratio:.2f})" for probe, ratio in ratios.items() if ratio > SLOWER]
    heading = f"{name} is over {SLOWER - 1:.0%} slower than {baseline}"
    return f"{heading} in {len(found)} of {len(ratios)} probes: {', '.join(found) or 'none'}"


def by_group(
    results: Mapping[str, ProbeResults], name: str, contenders: Sequence[Contender], groups: Groups
) -> dict[str, dict[str, float]]:
    """The ratios of `name` to the best peer, for each group that has any."""
    ratios = _ratios(results, name, [it.name for it in contenders if not it.is_ours])
    found = {
        group: {probe: ratios[probe] for probe in probes if probe in ratios}
        for group, probes in groups.items()
    }
    return {group: ratios for group, ratios in found.items() if ratios}


def mean(ratios: Mapping[str, float]) -> float:
    return statistics.geometric_mean(max(LEAST_RATIO, ratio) for ratio in ratios.values())


def render(
    results: Mapping[str, ProbeResults], contenders: Sequence[Contender], groups: Groups
) -> str:
    lines = []
    for name in (contender.name for contender in contenders if contender.is_ours):
        for group, ratios in by_group(results, name, contenders, groups).items():
            worst_first = sorted(ratios, key=ratios.__getitem__, reverse=True)
            losses = [probe for probe in worst_first if ratios[probe] > SLOWER]
            named = ", ".join(f"{probe} {ratios[probe]:.2f}" for probe in losses or worst_first[:1])
            lines.append(
                f"{name}: {group}, {len(ratios)} of {len(groups[group])} probes: "
                f"geometric mean {mean(ratios):.2f}, {len(losses)} above {SLOWER}; worst: {named}"
            )
        if curve := curves(results, contenders).get(name):
            lines.append(f"{name}: {_steepest_step(curve)}")
    return "\n".join(lines)
