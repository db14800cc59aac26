"""Builds the probes and runs the contenders in turn, noting the hop around every probe."""

import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.catalogue import BASELINE, Contender, Job
from bench.results import Dropout, ProbeResults, Sample
from outside.jobs import TOOL_LIMIT, Outcome, run, succeed

SOURCES = Path(__file__).resolve().parent
OVERTIME_SHARE = 0.5
LEAST_OVERTIME = 20
# As in harness.h.
REFUSED = -1


def time_hop(folder: Path, cores: Sequence[int]) -> float:
    """The nanoseconds in which a cache line crosses. The program is kept in `folder`."""
    program = folder / "hop"
    if not program.exists():
        succeed(["cc", "-O2", "-pthread", SOURCES / "hop.c", "-o", program])
    return statistics.median(map(float, succeed([program, *map(str, cores)]).stdout.split()))


@dataclass
class Contest:
    """`budget` is the seconds that a probe is timed for in one run; `patience` scales limits."""

    jobs: Sequence[Job]
    contenders: Sequence[Contender]
    cores: Sequence[int]
    budget: float
    patience: float
    folder: Path
    spare_cores: Sequence[int] = ()
    results: dict[str, ProbeResults] = field(init=False)
    we_failed: bool = False

    def __post_init__(self) -> None:
        self.results = {
            probe: ProbeResults(job.runs_once) for job in self.jobs for probe in job.probes
        }

    def build(self) -> None:
        for job in self.jobs:
            sources = sorted(SOURCES.glob(f"{job.program}/*.c")) or [SOURCES / f"{job.program}.c"]
            if not job.has_own_main:
                sources.append(SOURCES / "harness.c")
            for contender in filter(job.admits, self.contenders):
                program = self._program(job, contender)
                if program.exists():
                    continue
                command = contender.built_for.compile_command(program, *sources, f"-I{SOURCES}")
                outcome = run(command, TOOL_LIMIT)
                if outcome.status != 0:
                    self._fail(contender, job.probes, "no build", outcome)

    def run(self, rounds: int) -> None:
        """Runs `rounds` rounds, then for a while repeats runs that fell in another placement."""
        start = time.monotonic()
        for number in range(1, rounds + 1):
            print(f"bench: round {number} of {rounds}", file=sys.stderr)
            self._run_round(rounds)
        end = time.monotonic()
        deadline = end + max((end - start) * OVERTIME_SHARE, LEAST_OVERTIME)
        while rounds > 1 and time.monotonic() < deadline and self._run_round(rounds):
            print("bench: repeated runs that fell in another placement", file=sys.stderr)

    def _run_round(self, rounds: int) -> bool:
        """Runs whoever has fewer than `rounds` comparable runs, and says whether anyone had."""
        ran = False
        for job in self.jobs:
            for contender in self.contenders:
                wanted = job.runs_wanted(contender, rounds)
                probes = [p for p in job.probes if self.results[p].needs(contender.name, wanted)]
                while probes and job.admits(contender):
                    probes = self._run(job, contender, probes)
                    ran = True
        return ran

    def _run(self, job: Job, contender: Contender, probes: list[str]) -> list[str]:
        """Returns the probes that did not get their turn, because one before them failed."""
        library = contender.runs_on
        ranks = str(job.ranks)
        command = [*library.launcher, *library.bind_flags, *job.launcher_flags, "-n", ranks]
        command += [self._program(job, contender), ranks, *map(str, self.cores)]
        budget = self.budget * job.budget_share
        command += ["once" if job.runs_once else str(budget), *probes]
        env = {**library.env, **contender.env, **job.env, "TMPDIR": str(self.folder)}
        env["BENCH_CORES"] = " ".join(map(str, [*self.cores, *self.spare_cores]))
        if job.ranks > len(self.cores) and not contender.is_ours:
            # Open MPI counts the machine's cores, not ours, to decide this.
            env["OMPI_MCA_mpi_yield_when_idle"] = "1"
        timed = 0 if job.runs_once else 2 * budget * len(probes)
        limit = (job.limit + timed) * self.patience

        before = self._hop(job)
        outcome = run(command, limit, env, self.folder)
        hops = (before, self._hop(job))

        lines = [line.split() for line in outcome.stdout.splitlines() if line.startswith("probe ")]
        times = {words[1]: float(words[2]) for words in lines}
        own_hops = {words[1]: (float(words[3]), float(words[4])) for words in lines if words[3:]}
        is_right_library = ("library Ferrule MPI" in outcome.stdout) == contender.is_ours
        unreached = []
        if job.is_wide and is_right_library and "library " in outcome.stdout:
            probes, unreached = probes[: len(times) + 1], probes[len(times) + 1 :]
        if outcome.status is not None and (outcome.status != 0 or not is_right_library):
            failed = probes[-1:] if job.is_wide and is_right_library and times else probes
            self._fail(contender, failed, "FAILED", outcome)
            probes = probes[: -len(failed)]
        if job.times_whole_job and outcome.status == 0:
            times = dict.fromkeys(probes, outcome.seconds * 1e6)
        for probe in probes:
            result = self.results[probe]
            if times.get(probe) == REFUSED:
                result.dropouts[contender.name] = Dropout("refused")
            elif probe in times:
                around = own_hops[probe] if job.times_own_hops else hops
                result.samples[contender.name].append(Sample(times[probe], around))
            else:
                at_least = limit * 1e6 if job.times_whole_job else None
                result.dropouts[contender.name] = Dropout("cut off", at_least)
        return unreached

    def _fail(
        self, contender: Contender, probes: Sequence[str], label: str, outcome: Outcome
    ) -> None:
        print(f"bench: {contender.name}: {probes[0]}: {label}: {outcome}", file=sys.stderr)
        self.we_failed |= contender.is_ours and contender.name != BASELINE
        for probe in probes:
            self.results[probe].samples.pop(contender.name, None)
            self.results[probe].dropouts[contender.name] = Dropout(label)

    def _program(self, job: Job, contender: Contender) -> Path:
        return self.folder / f"{job.program}-{contender.built_for.name}"

    def _hop(self, job: Job) -> float:
        return 0 if job.runs_once or job.times_own_hops else time_hop(self.folder, self.cores)
