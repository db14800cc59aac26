"""The wide benchmark: the jobs that a seed draws from the table in `families`."""

from collections import defaultdict

from bench.catalogue import Job
from bench.families import collectives, datatypes, file_access, point_to_point, windows

ROWS = {
    "point_to_point": point_to_point.ROWS,
    "datatypes": datatypes.ROWS,
    "collectives": collectives.ROWS,
    "windows": windows.ROWS,
    "file_access": file_access.ROWS,
}
GROUP_NAMES = {
    "point_to_point": "point-to-point and datatypes",
    "datatypes": "point-to-point and datatypes",
    "file_access": "files",
}


def jobs(seed: int) -> list[Job]:
    drawn: dict[tuple[str, int], dict[str, None]] = defaultdict(dict)
    for program, rows in ROWS.items():
        for row in rows:
            for ranks, probe in row.draw(seed):
                drawn[program, ranks][probe] = None
    return [
        Job(program, ranks, 5 + len(probes) / 4, tuple(probes), budget_share=0.2, is_wide=True)
        for (program, ranks), probes in drawn.items()
    ]


def groups(drawn: list[Job]) -> dict[str, tuple[str, ...]]:
    """The probes that share a mean."""
    found: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for job in drawn:
        name = GROUP_NAMES.get(job.program, job.program)
        if job.program == "collectives":
            name += " on 2 ranks" if job.ranks == 2 else ", oversubscribed"
        found[name] += job.probes
    return dict(found)
