"""The probes, grouped into the jobs that run them, and the contenders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from outside.libraries import INTEL, MPICH4, MPICH5, OPENMPI5, Library, ferrule


@dataclass(frozen=True)
class Job:
    """One launch of `program`.c, cut off after `limit` seconds."""

    program: str
    ranks: int
    limit: float
    probes: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    is_for_peers: bool = True
    launcher_flags: tuple[str, ...] = ()

    def admits(self, contender: "Contender") -> bool:
        if self.program == "recovery":
            # Of the peers, only Open MPI 5 outlives a rank.
            return contender.is_ours or contender.runs_on == OPENMPI5
        return self.is_for_peers or contender.is_ours

    @property
    def has_own_main(self) -> bool:
        return self.program in ("startup", "recovery")

    budget_share: float = 1

    @property
    def times_whole_job(self) -> bool:
        return self.program == "startup"

    @property
    def runs_once(self) -> bool:
        """Its figures are memory, or times that differ by far more than noise or placement."""
        return self.program == "limits"


# Each library reads its own of these, and then talks over loopback even within a host.
OVER_TCP = {
    "FERRULE_BTL": "self,tcp",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "MPIR_CVAR_NOLOCAL": "1",
    "UCX_TLS": "tcp,self",
    "I_MPI_FABRICS": "ofi",
    "FI_PROVIDER": "tcp",
}

MESSAGES = (
    *(f"pingpong-{size}" for size in ("8", "256", "4k", "64k", "1m", "16m")),
    *(f"stream-{size}" for size in ("8", "4k", "1m")),
    *("sendrecv-64k", "match-reverse", "barrier", "bcast-1m", "alltoall-16k"),
    *(f"allreduce-{size}" for size in ("8", "16k", "4m")),
    *("vector", "comm-dup"),
)
CROWDED = ("crowded-allreduce-8", "crowded-ring-4k", "crowded-alltoall-1k")
TCP = ("tcp-pingpong-8", "tcp-pingpong-1m", "tcp-stream-8")
THREADS = ("multiple-pingpong-8", "threads-pingpong-8")

# Powers of two, sizes between them, and the first sizes past those where a library may switch.
_SIZES = [8 << power for power in range(22)]
_SIZES += [size * 3 // 2 for size in _SIZES[1:-1]] + [size + 8 for size in _SIZES[7:16]] + [40]
SWEEP = {f"sweep={size}": size for size in sorted(_SIZES)}

GROUPS = {
    "two ranks": (*MESSAGES, "fetch-and-op"),
    "crowded": CROWDED,
    "TCP": TCP,
    "threads": THREADS,
    "sweep": tuple(SWEEP),
}

JOBS = (
    Job("messages", ranks=2, limit=20, probes=MESSAGES),
    Job("messages", 2, 10, tuple(SWEEP), budget_share=0.15),
    Job("one_sided", 2, 8, ("put-8", "get-8", "fetch-and-op")),
    Job("files", 2, 8, ("write-strided-1m",)),
    Job("messages", 16, 6, CROWDED),
    Job("messages", 2, 6, TCP, OVER_TCP),
    Job("messages", 2, 4, THREADS, {"BENCH_THREADS": "1"}),
    Job("startup", 2, 6, ("startup-2",)),
    Job("startup", 64, 6, ("startup-64",)),
    Job("recovery", 4, 10, ("recovery-4",), launcher_flags=("--with-ft", "ulfm")),
    Job("limits", 2, 3, ("flood-1m-kib",)),
    # A library that holds no sender back would take gibibytes.
    Job("limits", 2, 15, ("flood-10m-kib",), is_for_peers=False),
    Job(
        "limits",
        ranks=2,
        limit=2.5,
        probes=(
            *("busy-strided-16m", "busy-window"),
            *("posted-20k", "unexpected-20k", "posted-200k", "unexpected-200k"),
        ),
    ),
    Job("limits", 2, 2, ("dup-free-kib", "dup-max-kib")),
    Job("limits", 64, 4, ("init-64-kib",)),
)


# We run these against ourselves, with and without --on-failure restart.
LOGGED = Job("messages", 2, 10, ("pingpong-8", "stream-8", "pingpong-1m"))
LOGGING = {"FERRULE_FT_ON_FAILURE": "restart"}


@dataclass(frozen=True)
class Contender:
    """Programs compiled for `built_for` and launched by `runs_on`, in one setting."""

    name: str
    built_for: Library
    runs_on: Library
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_ours(self) -> bool:
        return self.runs_on.name == "ferrule"

    @property
    def is_default(self) -> bool:
        """Our other faces run only on request."""
        return self.built_for == self.runs_on

    def is_installed(self) -> bool:
        return self.built_for.is_installed() and self.runs_on.is_installed()


def contenders(stage: Path) -> list[Contender]:
    ours = ferrule(stage)
    return [
        Contender("ferrule", ours, ours),
        Contender("ferrule-mpich", MPICH4, ours),
        Contender("ferrule-openmpi", OPENMPI5, ours),
        Contender("mpich4", MPICH4, MPICH4),
        Contender("mpich5", MPICH5, MPICH5),
        Contender("openmpi5", OPENMPI5, OPENMPI5),
        Contender("openmpi5-nocma", OPENMPI5, OPENMPI5, {"OMPI_MCA_smsc": "^cma"}),
        Contender("intel", INTEL, INTEL),
    ]
