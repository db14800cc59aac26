"""Launches a job with witness.c preloaded, and checks what its ranks saw.

Under the wrong launcher a program silently becomes N worlds of one, and a loader's rule can
silently put it back on its own library. Either way it would pass, so every job is witnessed.
"""

import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from outside.jobs import Command, Outcome, succeed
from outside.libraries import Library

# MPI libraries, their language bindings, and the runtimes that come in with the peers.
MPI_FILE = re.compile(r"/.*/lib(?:mpi|fmpich|ferrule|open-pal|open-rte|uc[pst]\.)[^/\s]*")


class WitnessError(Exception):
    """The job did not run as one world on the expected library."""


@dataclass(frozen=True)
class Launch:
    """`ranks` ranks under the launcher of `launcher`, all of whose MPI files must be in `home`."""

    launcher: Library
    ranks: int
    home: Path
    preload: Path | None = None
    spawns: bool = False


@dataclass(frozen=True)
class Witness:
    """Runs jobs in `folder`; `shared_object` is witness.c compiled."""

    shared_object: Path
    folder: Path

    def run(
        self,
        launch: Launch,
        command: Command,
        limit: float = 60,
        env: Mapping[str, str] | None = None,
    ) -> Outcome:
        records = Path(tempfile.mkdtemp(prefix="witness-", dir=self.folder))
        preloads = [self.shared_object, *([launch.preload] if launch.preload else [])]
        environment = {
            **launch.launcher.env,
            **(env or {}),
            "LD_PRELOAD": ":".join(map(str, preloads)),
            "WITNESS_FOLDER": str(records),
        }
        job = [*launch.launcher.launcher, "-n", str(launch.ranks), *command]
        outcome = succeed(job, limit, environment, self.folder)
        _check([record.read_text() for record in records.iterdir()], launch)
        return outcome


def _check(records: list[str], launch: Launch) -> None:
    seen: Counter[str] = Counter()
    for record in records:
        identity, _, maps = record.partition("\n")
        who = "rank {} of {}".format(*identity.split())
        seen[who] += 1
        files = sorted(set(MPI_FILE.findall(maps)))
        if not files or not all(Path(file).is_relative_to(launch.home.resolve()) for file in files):
            raise WitnessError(f"{who} should map MPI from {launch.home} alone, but maps {files}")
    world = Counter(f"rank {rank} of {launch.ranks}" for rank in range(launch.ranks))
    if not (seen >= world if launch.spawns else seen == world):
        raise WitnessError(f"expected a world of {launch.ranks}, but saw {sorted(seen.elements())}")
