"""The probes, grouped into the jobs that run them, and the contenders."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from outside.libraries import INTEL, MPICH4, MPICH5, OPENMPI5, Library, ferrule


@dataclass(frozen=True)
class Job:
    """One launch of `program`.c, or of the folder `program`, cut off after `limit` seconds."""

    program: str
    ranks: int
    limit: float
    probes: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    is_for_peers: bool = True
    launcher_flags: tuple[str, ...] = ()
    budget_share: float = 1
    is_wide: bool = False

    def admits(self, contender: "Contender") -> bool:
        if self.program == "recovery":
            # Of the peers, only Open MPI 5 outlives a rank.
            return contender.is_ours or contender.runs_on == OPENMPI5
        if self.is_wide and self.ranks > 2 and contender.runs_on == MPICH4:
            # It never yields its core, so each step takes a time slice.
            return False
        return self.is_for_peers or contender.is_ours

    def runs_wanted(self, contender: "Contender", rounds: int) -> int:
        """Our ratios have targets, so they are medians. Those of others only set the scene."""
        has_target = self.gives_ratios and contender.name == "ferrule"
        return 1 if self.runs_once and not has_target else rounds

    @property
    def has_own_main(self) -> bool:
        return self.program in ("startup", "recovery")

    @property
    def times_own_hops(self) -> bool:
        return self.ranks > 1 and not self.has_own_main

    @property
    def times_whole_job(self) -> bool:
        return self.program == "startup"

    @property
    def gives_ratios(self) -> bool:
        return self.probes[0] in TARGETS

    @property
    def runs_once(self) -> bool:
        """Its figures are memory, ratios, or times that differ by far more than placement."""
        return self.program == "limits" or self.gives_ratios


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

FORMS = ("iallreduce-8", "ibarrier", "persistent-allreduce-8", "persistent-barrier")
SHORT_LIVED = "dup-20-allreduces"
THREADS_TO_SELF = ("self-1-thread", "self-2-threads", "self-second-thread")
THREADS_TO_PEER = ("peer-1-thread", "peer-2-threads", "after-thread-pingpong-8")
MULTIPLE = {"BENCH_THREADS": "1"}


def _named(pattern: str, words: str) -> tuple[str, ...]:
    return tuple(pattern.format(word) for word in words.split())


def _crowded(probes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"crowded-{probe}" for probe in probes)


def _growth(program: str, ranks: int, words: str) -> Job:
    return Job(program, ranks, 8, _named("growth-{}", words))


# A job is lost as a whole when a peer fails in it, so there are several small ones.
GROWTH_JOBS = (
    _growth("queues", 2, "waitsome testsome testall waitall waitany testany"),
    _growth("queues", 2, "persistent matched-probes freed-requests generalized buffered"),
    _growth("queues", 1, "cancel-receives-oldest cancel-receives-newest cancel-receives-scattered"),
    _growth("queues", 2, "cancel-sends-oldest cancel-sends-newest cancel-sends-scattered"),
    _growth("queues", 2, "isendrecv collectives collectives-on-many"),
    _growth("queues", 2, "partitioned partitions"),
    _growth("tables", 1, "attributes keyvals info-oldest info-newest info-scattered"),
    _growth("tables", 1, "errhandlers datatypes groups nested-datatypes"),
    _growth("tables", 1, "error-codes"),
    _growth("tables", 1, "tool-handles"),
    _growth("tables", 2, "regions-rising regions-falling regions-scattered region-accesses"),
    _growth("tables", 2, "communicators windows files"),
)
IDLE_JOBS = tuple(
    Job("idle", 2, 8, _named(f"idle-{kind}-{{}}", "pingpong self"))
    for kind in ("windows", "files", "partitioned", "collectives")
)
OVER_BLOCKING = tuple(f"{probe}-over-blocking" for probe in FORMS)

# The probes that give a ratio of two of a library's own times, and what ours should be.
TARGETS = {
    **{probe: "<= 15" for job in GROWTH_JOBS for probe in job.probes},
    **{probe: "<= 1.1" for job in IDLE_JOBS for probe in job.probes},
    **dict.fromkeys((*OVER_BLOCKING, *_crowded(OVER_BLOCKING)), "<= 1.25"),
    **dict.fromkeys(("self-thread-speedup", "peer-thread-speedup"), ">= 1.6"),
    "after-thread-over-before": "<= 1.1",
}
NEED_FOUR_CORES = ("peer-2-threads", "peer-thread-speedup")

# `--probes scaling` names these.
SCALING_JOBS = (
    Job("forms", 2, 6, (*FORMS, SHORT_LIVED), budget_share=0.5),
    Job("forms", 16, 6, _crowded((*FORMS, SHORT_LIVED)), budget_share=0.5),
    Job("threads", 1, 4, THREADS_TO_SELF, MULTIPLE),
    Job("threads", 2, 4, THREADS_TO_PEER, MULTIPLE),
    Job("forms", 2, 6, OVER_BLOCKING),
    Job("forms", 16, 6, _crowded(OVER_BLOCKING)),
    Job("threads", 1, 4, ("self-thread-speedup",), MULTIPLE),
    # The first of these needs a process in which no second thread has run.
    Job("threads", 2, 6, ("after-thread-over-before", "peer-thread-speedup"), MULTIPLE),
    *IDLE_JOBS,
    *GROWTH_JOBS,
)

# Powers of two, sizes between them, and the first sizes past those where a library may switch.
_SIZES = [8 << power for power in range(22)]
_SIZES += [size * 3 // 2 for size in _SIZES[1:-1]] + [size + 8 for size in _SIZES[7:16]] + [40]
SWEEP = {f"sweep={size}": size for size in sorted(_SIZES)}

GROUPS = {
    "two ranks": (*MESSAGES, "fetch-and-op"),
    "crowded": CROWDED,
    "TCP": TCP,
    "threads": THREADS,
    "thread rates": (*THREADS_TO_SELF, *THREADS_TO_PEER),
    "collective forms": (*FORMS, SHORT_LIVED),
    "sweep": tuple(SWEEP),
}

JOBS = (
    Job("messages", ranks=2, limit=20, probes=MESSAGES),
    Job("messages", 2, 10, tuple(SWEEP), budget_share=0.15),
    Job("one_sided", 2, 8, ("put-8", "get-8", "fetch-and-op")),
    Job("files", 2, 8, ("write-strided-1m",)),
    Job("messages", 16, 6, CROWDED),
    Job("messages", 2, 6, TCP, OVER_TCP),
    Job("messages", 2, 4, THREADS, MULTIPLE),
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
    *SCALING_JOBS,
)


# We run these against ourselves, with and without --on-failure restart.
LOGGED = Job("messages", 2, 10, ("pingpong-8", "stream-8", "pingpong-1m"))
LOGGING = {"FERRULE_FT_ON_FAILURE": "restart"}

# The contender that is another install tree of ours.
BASELINE = "ferrule-base"


@dataclass(frozen=True)
class Contender:
    """Programs compiled for `built_for` and launched by `runs_on`, in one setting."""

    name: str
    built_for: Library
    runs_on: Library
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_ours(self) -> bool:
        return self.runs_on.name in ("ferrule", BASELINE)

    @property
    def is_default(self) -> bool:
        """Our other ABIs run only on request."""
        return self.built_for == self.runs_on

    def is_installed(self) -> bool:
        return self.built_for.is_installed() and self.runs_on.is_installed()


def baseline(stage: Path) -> Contender:
    library = replace(ferrule(stage), name=BASELINE)
    return Contender(BASELINE, library, library)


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
