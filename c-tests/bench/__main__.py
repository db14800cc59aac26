"""Times Ferrule and each installed peer on the same probes. Run nothing else meanwhile."""

import argparse
import dataclasses
import fnmatch
import os
import sys
import tempfile
from pathlib import Path

from bench import catalogue, plot, programs, summary, table
from bench.contest import Contest
from outside.libraries import INSTALL, RELEASE_STAGE, Library, ferrule

LOGGED = {f"logging-{probe}": probe for probe in catalogue.LOGGED.probes}
PROBES = [probe for job in catalogue.JOBS for probe in job.probes]
PROBES += [*LOGGED, *(race.name for race in programs.races())]
SCALING = [probe for job in catalogue.SCALING_JOBS for probe in job.probes]
SETS = {"scaling": SCALING, "speed": [probe for probe in PROBES if probe not in SCALING]}


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return float(text)


def _parse() -> argparse.Namespace:
    names = [contender.name for contender in catalogue.contenders(RELEASE_STAGE)]
    parser = argparse.ArgumentParser(
        prog="c-tests/bench/run",
        description=__doc__,
        epilog=f"Probes: {', '.join(PROBES)}. Contenders: {', '.join(names)}.",
    )
    add = parser.add_argument
    add("-p", "--probes", default="*", help="names, patterns, `scaling` or `speed`, with commas")
    add("-c", "--contenders", help="names or patterns (default: ferrule and every installed peer)")
    add("-r", "--rounds", type=int, default=5, help="runs behind each median (default: 5)")
    add("--budget", type=_positive, default=0.06, help="timed seconds per run (default: 0.06)")
    add("--patience", type=_positive, default=1.0, help="multiplies the jobs' time limits")
    add("--stage", type=Path, default=RELEASE_STAGE, help="our install tree")
    add("--baseline", type=Path, help="another install tree of ours, to compare with")
    add("--plot", type=Path, help="draws the sweep into this SVG file")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds is {options.rounds}, but must be at least 1")
    if options.baseline and not catalogue.baseline(options.baseline).is_installed():
        parser.error(f"--baseline is {options.baseline}, which has no bin/mpiexec")
    return options


def _select(kind: str, names: list[str], patterns: str) -> set[str]:
    chosen: set[str] = set()
    for pattern in patterns.split(","):
        matches = [name for name in SETS.get(pattern, []) if name in names]
        matches += fnmatch.filter(names, pattern)
        if not matches:
            sys.exit(f"bench: no {kind} matches '{pattern}'; there are {', '.join(names)}")
        chosen.update(matches)
    return chosen


def _choose_jobs(chosen: set[str]) -> list[catalogue.Job]:
    return [
        dataclasses.replace(job, probes=probes)
        for job in catalogue.JOBS
        if (probes := tuple(probe for probe in job.probes if probe in chosen))
    ]


def _choose_contenders(patterns: str | None, stage: Path) -> list[catalogue.Contender]:
    everyone = catalogue.contenders(stage)
    if patterns:
        names = _select("contender", [contender.name for contender in everyone], patterns)
    else:
        names = {contender.name for contender in everyone if contender.is_default}
    chosen = []
    for contender in (contender for contender in everyone if contender.name in names):
        if contender.is_installed():
            chosen.append(contender)
        elif contender.is_ours and not contender.runs_on.is_installed():
            sys.exit(f"bench: there is no install tree in {stage}; run `make stage`")
        else:
            hint = f"{INSTALL} {contender.built_for.name}"
            print(f"bench: {contender.name} is left out; it needs `{hint}`", file=sys.stderr)
    if not chosen:
        sys.exit("bench: none of the chosen contenders is installed")
    return chosen


def _with_and_without_logging(ours: Library) -> list[catalogue.Contender]:
    sides = {"logging": catalogue.LOGGING, "ferrule": {}}
    return [catalogue.Contender(name, ours, ours, env) for name, env in sides.items()]


def _show(contest: Contest, picture: Path | None) -> None:
    ratios = {probe: it for probe, it in contest.results.items() if probe in catalogue.TARGETS}
    times = {probe: it for probe, it in contest.results.items() if probe not in ratios}
    parts = []
    if times:
        parts += [
            table.render(times, contest.contenders),
            summary.render(times, contest.contenders),
        ]
    if times and {"ferrule", catalogue.BASELINE} <= {it.name for it in contest.contenders}:
        parts.append(table.render_pair(times, "ferrule", catalogue.BASELINE))
        parts.append(summary.slower(times, "ferrule", catalogue.BASELINE))
    if ratios:
        parts.append(table.render_ratios(ratios, contest.contenders))
    short_of_cores = [probe for probe in catalogue.NEED_FOUR_CORES if probe in contest.results]
    if short_of_cores and len(contest.spare_cores) < 2:
        parts.append(f"Threads had to share cores in {', '.join(short_of_cores)}: four are needed.")
    print(*filter(None, parts), sep="\n\n", end="\n\n", flush=True)
    if picture and (curves := summary.curves(contest.results, contest.contenders)):
        picture.write_text(plot.draw(curves))


def main() -> int:
    options = _parse()
    chosen = _select("probe", PROBES, options.probes)
    ours = ferrule(options.stage.resolve())
    contenders = _choose_contenders(options.contenders, options.stage.resolve())
    baselines = [catalogue.baseline(options.baseline.resolve())] if options.baseline else []
    allowed = sorted(os.sched_getaffinity(0))
    cores, spare_cores = allowed[:2], allowed[2:4]
    if len(cores) < 2:
        sys.exit("bench: two cores are needed, but only one is allowed")
    os.sched_setaffinity(0, cores)

    def hold(jobs: list[catalogue.Job], among: list[catalogue.Contender]) -> Contest:
        with tempfile.TemporaryDirectory() as folder:
            contest = Contest(
                jobs, among, cores, options.budget, options.patience, Path(folder), spare_cores
            )
            contest.build()
            contest.run(options.rounds)
        return contest

    contests = []
    if jobs := _choose_jobs(chosen):
        contests.append(hold(jobs, contenders + baselines))
        _show(contests[-1], options.plot)
    if probes := tuple(probe for name, probe in LOGGED.items() if name in chosen):
        job = dataclasses.replace(catalogue.LOGGED, probes=probes)
        others = [dataclasses.replace(it, env=catalogue.LOGGING) for it in baselines]
        contests.append(hold([job], _with_and_without_logging(ours) + others))
        for other in ("ferrule", *(it.name for it in others)):
            print(table.render_pair(contests[-1].results, "logging", other), end="\n\n")
    if races := [race for race in programs.races() if race.name in chosen]:
        print(programs.compare(races, ours, options.rounds, len(cores)))
    return int(any(contest.we_failed for contest in contests))


if __name__ == "__main__":
    sys.exit(main())
