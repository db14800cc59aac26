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
    add("-p", "--probes", default="*", help="names or patterns, with commas (default: all)")
    add("-c", "--contenders", help="likewise (default: ferrule and every installed peer)")
    add("-r", "--rounds", type=int, default=5, help="runs behind each median (default: 5)")
    add("--budget", type=_positive, default=0.06, help="timed seconds per run (default: 0.06)")
    add("--patience", type=_positive, default=1.0, help="multiplies the jobs' time limits")
    add("--stage", type=Path, default=RELEASE_STAGE, help="our install tree")
    add("--plot", type=Path, help="draws the sweep into this SVG file")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds is {options.rounds}, but must be at least 1")
    return options


def _select(kind: str, names: list[str], patterns: str) -> set[str]:
    chosen: set[str] = set()
    for pattern in patterns.split(","):
        matches = fnmatch.filter(names, pattern)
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
    print(table.render(contest.results, contest.contenders), end="\n\n")
    print(summary.render(contest.results, contest.contenders), end="\n\n", flush=True)
    if picture and (curves := summary.curves(contest.results, contest.contenders)):
        picture.write_text(plot.draw(curves))


def main() -> int:
    options = _parse()
    chosen = _select("probe", PROBES, options.probes)
    ours = ferrule(options.stage.resolve())
    contenders = _choose_contenders(options.contenders, options.stage.resolve())
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("bench: two cores are needed, but only one is allowed")
    os.sched_setaffinity(0, cores)

    def hold(jobs: list[catalogue.Job], among: list[catalogue.Contender]) -> Contest:
        with tempfile.TemporaryDirectory() as folder:
            contest = Contest(jobs, among, cores, options.budget, options.patience, Path(folder))
            contest.build()
            contest.run(options.rounds)
        return contest

    contests = []
    if jobs := _choose_jobs(chosen):
        contests.append(hold(jobs, contenders))
        _show(contests[-1], options.plot)
    if probes := tuple(probe for name, probe in LOGGED.items() if name in chosen):
        job = dataclasses.replace(catalogue.LOGGED, probes=probes)
        contests.append(hold([job], _with_and_without_logging(ours)))
        print(table.render_pair(contests[-1].results, "logging", "ferrule"), end="\n\n")
    if races := [race for race in programs.races() if race.name in chosen]:
        print(programs.compare(races, ours, options.rounds, len(cores)))
    return int(any(contest.we_failed for contest in contests))


if __name__ == "__main__":
    sys.exit(main())
