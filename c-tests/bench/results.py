"""Keeps the timings, and picks out those that may be compared: the ones from one placement.

A virtual machine's cores move nearer and further apart, and every figure moves with them. The
cache-line hop before and after a run tells where they were.
"""

import bisect
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

# Hops of one placement differ by less than this factor; near and far differ by about four.
PLACEMENT_SPREAD = 1.6


@dataclass(frozen=True)
class Sample:
    microseconds: float
    hops: tuple[float, float]


@dataclass(frozen=True)
class Dropout:
    """Why a contender no longer runs a probe, and the least that the probe would have taken."""

    label: str
    at_least: float | None = None


class ProbeResults:
    """All that is known of one probe, by contender."""

    def __init__(self, runs_once: bool) -> None:
        self.runs_once = runs_once
        self.samples: dict[str, list[Sample]] = defaultdict(list)
        self.dropouts: dict[str, Dropout] = {}

    def comparable(self) -> dict[str, list[Sample]]:
        """The samples of the placement in which the worst-served contender has the most."""
        if self.runs_once:
            return self.samples
        placements = [
            self._within(min(sample.hops))
            for samples in self.samples.values()
            for sample in samples
        ]
        return max(placements, key=self._coverage, default={})

    def medians(self) -> dict[str, float]:
        return {name: median_time(found) for name, found in self.comparable().items() if found}

    def needs(self, contender: str, wanted: int) -> bool:
        return contender not in self.dropouts and len(self.comparable().get(contender, [])) < wanted

    def only(self, least_hop: float) -> "ProbeResults":
        """Those of one placement, or none unless each contender has some there."""
        part, samples = ProbeResults(self.runs_once), self._within(least_hop)
        if all(samples.values()):
            part.samples, part.dropouts = samples, self.dropouts
        return part

    def _within(self, least: float) -> dict[str, list[Sample]]:
        most = least * PLACEMENT_SPREAD
        return {
            name: [sample for sample in samples if all(least <= hop <= most for hop in sample.hops)]
            for name, samples in self.samples.items()
        }

    def _coverage(self, placement: dict[str, list[Sample]]) -> tuple[int, int]:
        counts = [len(samples) for name, samples in placement.items() if name not in self.dropouts]
        return min(counts, default=0), sum(map(len, placement.values()))


def by_placement(results: Mapping[str, ProbeResults]) -> dict[str, dict[str, ProbeResults]]:
    """The results of each placement that holds a twentieth of the runs, by its usual hop."""
    timed = [it for it in results.values() if not it.runs_once]
    hops = sorted(min(run.hops) for it in timed for runs in it.samples.values() for run in runs)
    found, fewest = {}, len(hops) / 20
    while hops:
        ends = [bisect.bisect(hops, hop * PLACEMENT_SPREAD) for hop in hops]
        start = max(range(len(hops)), key=lambda index: ends[index] - index)
        if ends[start] - start < fewest:
            break
        usual = hops[(start + ends[start]) // 2]
        least = usual / PLACEMENT_SPREAD**0.5
        found[f"{usual:.0f} ns"] = {probe: it.only(least) for probe, it in results.items()}
        del hops[start : ends[start]]
    return found


def median_time(samples: list[Sample]) -> float:
    return statistics.median(sample.microseconds for sample in samples)


def median_hop(samples: list[Sample]) -> float:
    return statistics.median(hop for sample in samples for hop in sample.hops)
