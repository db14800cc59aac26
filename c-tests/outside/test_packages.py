"""The wheel and the tarball work where a user puts them, while other MPIs are installed."""

import json
import os
import shutil
import sys
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from outside import world
from outside.jobs import succeed
from outside.libraries import CACHE, CHECKOUT, MPICH4, OPENMPI4, ferrule
from outside.witness import Launch

OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": (CACHE / "wheels/files").as_uri()}
PYTHON_WORLD = Path(__file__).with_name("inputs") / "python_world.py"


@pytest.fixture(scope="module")
def dist(ours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    settings = [f"STAGE={ours.home}", f"DIST={folder}", f"PYTHON={sys.executable}"]
    succeed(["make", "--old-file=stage", "wheel", "tarball", *settings], 300, OFFLINE, CHECKOUT)
    return folder


@pytest.fixture(scope="module")
def wheel(dist, tmp_path_factory):
    (file,) = dist.glob("*.whl")
    environment = tmp_path_factory.mktemp("wheel") / "an environment"
    succeed([sys.executable, "-m", "venv", environment])
    succeed([environment / "bin/pip", "install", file, "mpi4py"], env=OFFLINE)
    return ferrule(environment)


@pytest.fixture(scope="module")
def tarball(dist, tmp_path_factory):
    (file,) = dist.glob("*.tar.gz")
    folder = tmp_path_factory.mktemp("tarball") / "a folder"
    folder.mkdir()
    succeed(["tar", "-xzf", file, "-C", folder])
    (prefix,) = folder.iterdir()
    return ferrule(prefix)


@pytest.fixture(params=["wheel", "tarball"])
def package(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("wrapper", "source"), [("mpicc", "world.c"), ("mpicxx", "world.cc"), ("mpifort", "world.f90")]
)
def test_compiles_and_runs(package, wrapper, source, witness, tmp_path):
    program = tmp_path / "world"
    succeed([package.home / "bin" / wrapper, world.PROJECT / source, "-o", program])
    # Substitution would hide a program that was linked to another MPI.
    plain = replace(package, launcher=[package.home / "bin/mpirun", "--abi", "none"])
    world.check(witness, Launch(plain, 4, package.home), [program])


@pytest.mark.parametrize("peer", [MPICH4, OPENMPI4], ids=lambda peer: peer.name)
def test_runs_a_program_built_for_another_mpi(package, peer, witness, tmp_path):
    world.check(witness, Launch(package, 4, package.home), [world.build(peer, tmp_path)])


def test_cmake_finds_it(package, witness, tmp_path):
    project = shutil.copytree(world.PROJECT, tmp_path / "project")
    env = {"PATH": f"{package.home}/bin:{os.environ['PATH']}"}
    succeed(["sh", "-c", "cmake -B out && cmake --build out --target world-c"], 300, env, project)
    plain = replace(package, launcher=[*package.launcher, "--abi", "none"])
    world.check(witness, Launch(plain, 2, package.home), [project / "out/world-c"])


@pytest.mark.parametrize(
    ("launcher", "arguments", "size"),
    [
        pytest.param([], [], 1, id="alone"),
        pytest.param([], ["spawn"], 4, id="spawning"),
        pytest.param(["bin/mpiexec", "-n", "4"], [], 4, id="mpiexec"),
        pytest.param([*MPICH4.launcher, "-n", "4"], [], 4, id="hydra"),
    ],
)
def test_mpi4py_needs_only_the_wheel(wheel, launcher, arguments, size):
    command = [*launcher, wheel.home / "bin/python", PYTHON_WORLD, *arguments]
    seen = json.loads(succeed(command, cwd=wheel.home).stdout)
    assert seen["size"] == size
    assert seen["library"].startswith("Ferrule MPI")
    assert seen["files"]
    assert all(Path(file).is_relative_to(wheel.home.resolve()) for file in seen["files"]), seen


def test_every_installed_file_is_in_both(dist):
    (wheel,), (tarball,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(tarball) as tarred:
        in_wheel = {name.partition(".data/data/")[2] for name in zipped.namelist()} - {""}
        in_tarball = {entry.name.partition("/")[2] for entry in tarred if not entry.isdir()}
    assert in_wheel == in_tarball | {"lib/libmpi.so.12"}
    assert "lib/ferrule/libferrule_audit.so" in in_tarball
    assert "-py3-none-manylinux_2_" in wheel.name


def test_carries_the_licences(package):
    manual = package.home / "share/doc/ferrule-mpi"
    assert (manual / "LICENSE").read_text() == (CHECKOUT / "LICENSE").read_text()
    notices = (manual / "NOTICES").read_text()
    for crate in ("rustix", "memmap2", "rustc_apfloat"):
        assert f"\n==== {crate} v" in notices
    assert "proptest" not in notices


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("mpirun -n 2 --on-failure r", "restart"),
        ("mpiexec -n 2 mpifo", "mpifort"),
        ("ferrule st", "status"),
    ],
)
@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_shells_complete(tarball, shell, line, offered, tmp_path):
    scripts = {
        "bash": """source "$SHARE/bash-completion/completions/${LINE%% *}"
            COMP_LINE=$LINE COMP_POINT=${#LINE} _ferrule "${LINE%% *}" "${LINE##* }"
            printf '%s\\n' "${COMPREPLY[@]}" """,
        "fish": """set fish_complete_path $SHARE/fish/vendor_completions.d
            complete --do-complete $LINE""",
    }
    env = {
        "PATH": f"{tarball.home}/bin:{os.environ['PATH']}",
        "SHARE": str(tarball.home / "share"),
        "HOME": str(tmp_path),
        "LINE": line,
    }
    rows = succeed([shell, "-c", scripts[shell]], env=env).stdout.splitlines()
    words = [row.split("\t")[0] for row in rows]
    assert offered in words
    assert all(word.startswith(line.split()[-1]) for word in words), words
