"""Hatchling's build hook: makes the tree of `make install` the wheel's data, which pip unpacks into
the environment's prefix."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

OUR_MPICH = "ferrule/mpich/libmpi.so.12"


class InstallTreeHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="ferrule-wheel-")
        tree = Path(self.scratch.name) / "tree"
        # `make wheel` has installed the tree already.
        if installed := os.environ.get("INSTALLED_TREE"):
            shutil.copytree(installed, tree, symlinks=True)
        else:
            install(Path(self.root), tree)
        replace_links(tree)
        add_library_for_mpi4py(tree / "lib")
        # A folder would be filtered by the rules for selecting sources, which select nothing.
        files = [path for path in tree.rglob("*") if path.is_file()]
        build_data["shared_data"] = {str(path): str(path.relative_to(tree)) for path in files}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag(files)}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()


def install(checkout: Path, tree: Path) -> None:
    if missing := [tool for tool in ("cargo", "cc", "make") if not shutil.which(tool)]:
        raise SystemExit(f"building Ferrule MPI needs {' and '.join(missing)} on PATH")
    make = ["make", "install", "PROFILE=release", "DESTDIR=", f"PREFIX={tree}"]
    subprocess.run(make, cwd=checkout, check=True)


def replace_links(tree: Path) -> None:
    """A wheel cannot hold a link. A second copy of a library would be a second MPI, so the name
    that the linker looks for becomes a linker script."""
    for link in [path for path in tree.rglob("*") if path.is_symlink()]:
        target = link.resolve()
        link.unlink()
        if link.suffix == ".so":
            link.write_text(f"INPUT({target.name})\n")
        else:
            shutil.copy(target, link)


def add_library_for_mpi4py(lib: Path) -> None:
    """mpi4py's wheel tries the environment's lib/libmpi.so.12 before the system's libraries. Ours
    is empty, and needs the real one by its path, since by its soname it would need itself."""
    cc = ["cc", "-shared", "-nostdlib", "-x", "c", os.devnull, "-x", "none", "-Wl,--no-as-needed"]
    with tempfile.TemporaryDirectory() as folder:
        named = f"{folder}/named.so"
        subprocess.run([*cc, f"-Wl,-soname,$ORIGIN/{OUR_MPICH}", "-o", named], check=True)
        subprocess.run([*cc, named, "-o", str(lib / Path(OUR_MPICH).name)], check=True)


def platform_tag(files: list[Path]) -> str:
    """The files need only glibc and libgcc, so the newest symbol of glibc decides."""
    binaries = [str(path) for path in files if path.read_bytes().startswith(b"\x7fELF")]
    needs = subprocess.check_output(["readelf", "--version-info", *binaries], text=True)
    minors = [int(minor) for minor in re.findall(r"\bGLIBC_2\.(\d+)", needs)]
    system = f"manylinux_2_{max(minors)}" if minors else "linux"
    return f"{system}_{platform.machine()}"
