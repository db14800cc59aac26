"""Ferrule and its peers: where each is installed, and how to compile for it and launch on it."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from outside.jobs import Command

CHECKOUT = Path(__file__).resolve().parents[2]
INSTALL = CHECKOUT / "c-tests/outside/install"
CACHE = Path(subprocess.check_output([INSTALL, "--where"], text=True).strip())
RELEASE_STAGE = CHECKOUT / "target/stage/release"


@dataclass(frozen=True)
class Library:
    """One MPI. A peer's `name` is also that of its recipe in `install`.

    All of its shared libraries are under `home`.
    """

    name: str
    compiler: Command
    launcher: Command
    home: Path
    link_flags: Command = ()
    bind_flags: Command = ("--bind-to", "core")
    env: Mapping[str, str] = field(default_factory=dict)

    def is_installed(self) -> bool:
        return Path(self.launcher[0]).exists()

    def compile_command(self, program: Path, *arguments: str | Path) -> Command:
        warnings = ("-Wall", "-Wextra", "-Werror")
        return [*self.compiler, "-O2", *warnings, *arguments, "-o", program, *self.link_flags]


def ferrule(stage: Path) -> Library:
    """Our library in the install tree `stage`."""
    return Library("ferrule", [stage / "bin/mpicc"], [stage / "bin/mpiexec"], stage)


def _cached(name: str, *flags: str, bind_flags: Command, env: Mapping[str, str]) -> Library:
    # These packages' own mpicc scripts want their makers' compilers.
    prefix = CACHE / name
    return Library(
        name,
        compiler=["cc", "-isystem", prefix / "include"],
        launcher=[prefix / "bin/mpiexec", *flags],
        home=prefix,
        link_flags=[f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"],
        bind_flags=bind_flags,
        env=env,
    )


MPICH4 = Library("mpich4", ["mpicc.mpich"], ["/usr/bin/mpiexec.mpich"], Path("/usr/lib"))
MPICH5 = _cached("mpich5", bind_flags=["--bind-to", "core"], env={})
OPENMPI4 = Library(
    "openmpi4",
    ["mpicc.openmpi"],
    ["/usr/bin/mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe"],
    Path("/usr/lib"),
    env={"OMPI_MCA_oob_tcp_if_include": "lo"},
)
OPENMPI5 = _cached(
    "openmpi5",
    "--allow-run-as-root",
    "--oversubscribe",
    bind_flags=["--bind-to", "core:overload-allowed"],
    env={"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"},
)
INTEL = _cached(
    "intel",
    bind_flags=["-genv", "I_MPI_PIN", "1"],
    env={
        "I_MPI_ROOT": str(CACHE / "intel"),
        "I_MPI_FABRICS": "shm",
        "LD_LIBRARY_PATH": str(CACHE / "intel/lib"),
    },
)
