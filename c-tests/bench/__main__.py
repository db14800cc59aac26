"""Times Ferrule and each installed peer on the same probes. Run nothing else meanwhile."""

import argparse
import dataclasses
import fnmatch
import os
import sys
import tempfile
from pathlib import Path

from bench import catalogue, imb, plot, programs, summary, table, wide
from bench.contest import Contest, time_hop
from bench.results import by_placement
from outside.libraries import INSTALL, RELEASE_STAGE, Library, ferrule

LOGGED = {f"logging-{probe}": probe for probe in catalogue.LOGGED.probes}
FIXED = [probe for job in catalogue.JOBS for probe in job.probes]
FIXED += [*LOGGED, *(race.name for race in programs.races()), *imb.SUITES]
SCALING = [probe for job in catalogue.SCALING_JOBS for probe in job.probes]
QUICK_SHARE = 6


def _sets(drawn: list[catalogue.Job]) -> dict[str, list[str]]:
    """The words that stand for many probes."""
    every = [probe for job in drawn for probe in job.probes]
    sets = {
        "scaling": SCALING,
        "speed": [probe for probe in FIXED if probe not in SCALING],
        "wide": every,
        "quick": [*catalogue.GROUPS["two ranks"], *every[::QUICK_SHARE]],
    }
    for job in drawn:
        sets.setdefault(job.program, []).extend(job.probes)
    return sets


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return float(text)


def _parse() -> argparse.Namespace:
    names = [contender.name for contender in catalogue.contenders(RELEASE_STAGE)]
    parser = argparse.ArgumentParser(
        prog="c-tests/bench/run",
        description=__doc__,
        epilog=f"Sets of probes: {', '.join(_sets(wide.jobs(1)))}. Contenders: {', '.join(names)}.",
    )
    add = parser.add_argument
    add("-p", "--probes", default="*", help="names, patterns or sets, with commas")
    add("--seed", type=int, default=1, help="draws the wide probes' sizes and ranks (default: 1)")
    add("--list", action="store_true", help="prints the chosen probes, and runs nothing")
    add("-c", "--contenders", help="names or patterns (default: ferrule and every installed peer)")
    add("-r", "--rounds", type=int, help="runs behind each median (default: 5, or 2 for -p quick)")
    add("--budget", type=_positive, default=0.06, help="timed seconds per run (default: 0.06)")
    add("--patience", type=_positive, default=1.0, help="multiplies the jobs' time limits")
    add("--stage", type=Path, default=RELEASE_STAGE, help="our install tree")
    add("--baseline", type=Path, help="another install tree of ours, to compare with")
    add("--plots", type=Path, help="draws pingpong.svg and ratios.svg into this folder")
    options = parser.parse_args()
    if options.rounds is None:
        options.rounds = 2 if options.probes == "quick" else 5
    if options.rounds < 1:
        parser.error(f"--rounds is {options.rounds}, but must be at least 1")
    if options.baseline and not catalogue.baseline(options.baseline).is_installed():
        parser.error(f"--baseline is {options.baseline}, which has no bin/mpiexec")
    return options


def _select(kind: str, names: list[str], patterns: str, sets: dict[str, list[str]]) -> set[str]:
    chosen: set[str] = set()
    for pattern in patterns.split(","):
        matches = sets.get(pattern) or fnmatch.filter(names, pattern)
        if not matches:
            sys.exit(f"bench: no {kind} matches '{pattern}'; see --help and --list")
        chosen.update(matches)
    return chosen


def _choose_jobs(jobs: list[catalogue.Job], chosen: set[str]) -> list[catalogue.Job]:
    return [
        dataclasses.replace(job, probes=probes)
        for job in jobs
        if (probes := tuple(probe for probe in job.probes if probe in chosen))
    ]


def _choose_contenders(patterns: str | None, stage: Path) -> list[catalogue.Contender]:
    everyone = catalogue.contenders(stage)
    if patterns:
        names = _select("contender", [contender.name for contender in everyone], patterns, {})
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


def _show(contest: Contest, groups: summary.Groups) -> None:
    ratios = {probe: it for probe, it in contest.results.items() if probe in catalogue.TARGETS}
    times = {probe: it for probe, it in contest.results.items() if probe not in ratios}
    parts = []
    if times:
        parts += [
            table.render(times, contest.contenders),
            summary.render(times, contest.contenders, groups),
        ]
        if len(placements := by_placement(times)) > 1:
            parts += [
                f"At a hop of {hop}:\n{summary.render(part, contest.contenders, groups)}"
                for hop, part in placements.items()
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


def _draw(contest: Contest, groups: summary.Groups, folder: Path) -> None:
    if curves := summary.curves(contest.results, contest.contenders):
        (folder / "pingpong.svg").write_text(plot.draw(curves))
    if ratios := summary.by_group(contest.results, "ferrule", contest.contenders, groups):
        means = {group: summary.mean(found) for group, found in ratios.items()}
        (folder / "ratios.svg").write_text(plot.draw_ratios(ratios, means))


def main() -> int:
    options = _parse()
    drawn = wide.jobs(options.seed)
    sets = _sets(drawn)
    probes = [*FIXED, *sets["wide"]]
    chosen = _select("probe", probes, options.probes, sets)
    if options.list:
        print(*(probe for probe in probes if probe in chosen), sep="\n")
        return 0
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
    if jobs := _choose_jobs([*catalogue.JOBS, *drawn], chosen):
        contests.append(hold(jobs, contenders + baselines))
        groups = {**catalogue.GROUPS, **wide.groups(drawn)}
        _show(contests[-1], groups)
        if options.plots:
            _draw(contests[-1], groups, options.plots)
    if logged := tuple(probe for name, probe in LOGGED.items() if name in chosen):
        job = dataclasses.replace(catalogue.LOGGED, probes=logged)
        others = [dataclasses.replace(it, env=catalogue.LOGGING) for it in baselines]
        contests.append(hold([job], _with_and_without_logging(ours) + others))
        for other in ("ferrule", *(it.name for it in others)):
            print(table.render_pair(contests[-1].results, "logging", other), end="\n\n")
    if races := [race for race in programs.races() if race.name in chosen]:
        print(programs.compare(races, ours, options.rounds, len(cores)), end="\n\n")
    if suites := [suite for suite in imb.SUITES if suite in chosen]:
        with tempfile.TemporaryDirectory() as folder:
            print(imb.compare(suites, ours, options.rounds, lambda: time_hop(Path(folder), cores)))
    return int(any(contest.we_failed for contest in contests))


if __name__ == "__main__":
    sys.exit(main())
