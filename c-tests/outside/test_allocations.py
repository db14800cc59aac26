"""`mpiexec` in batch jobs on uneven test hosts, and with libraries that cannot join it."""

import shlex
from collections.abc import Callable
from pathlib import Path

import pytest

from outside.jobs import Outcome, run, succeed
from outside.libraries import INTEL, MPICH4, MPICH5, OPENMPI4, OPENMPI5, Library
from outside.world import build

HERE = Path(__file__).parent
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
Script = Callable[..., Outcome]

# The test hosts' stand-ins for remote shells. Each notes how it was called, and goes to a host
# as root, as a batch system's daemon does.
STARTER = f"""#!/bin/sh
printf %s "${{0##*/}}" >>calls-$$
while [ "${{1#host}}" = "$1" ]; do printf ' %s' "$1" >>calls-$$; shift; done
echo >>calls-$$
host=$1
shift
exec {HERE}/with-hosts "${{host%%.*}}" "exec $*"
"""
SSH = "ssh -x -o BatchMode=yes"
PLACE = "sh -c 'echo $(hostname) $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE'"
UNEVEN = ["host1 0/2", "host1 1/2", "host2 0/1", "host3 0/3", "host3 1/3", "host3 2/3"]
LINES = "host1\nhost1\nhost2\nhost3\nhost3\nhost3\n"
GRID_ENGINE = (
    "host1.site 2 all.q@host1.site UNDEFINED\nhost2.site 1 all.q@host2.site 0,0\n"
    "host3.site 2 all.q@host3.site UNDEFINED\nhost3.site 1 long.q@host3.site <NULL>\n"
)
# The variables, the text of the file `nodes`, and how other hosts are reached.
SYSTEMS = {
    "pbs": ({"PBS_NODEFILE": "nodes"}, LINES.replace("\n", ".site\n"), SSH),
    "cobalt": ({"COBALT_NODEFILE": "nodes"}, LINES, SSH),
    "loadleveler": ({"LOADL_HOSTFILE": "nodes"}, LINES, SSH),
    "lsf": ({"LSB_MCPU_HOSTS": "host1 2 host2 1 host3 3 ", "LSB_HOSTS": "host1"}, "", "blaunch"),
    "lsf-file": ({"LSB_DJOB_HOSTFILE": "nodes"}, LINES, "blaunch"),
    "lsf-hosts": ({"LSB_HOSTS": LINES.replace("\n", " ")}, "", "blaunch"),
    "grid-engine": ({"PE_HOSTFILE": "nodes"}, GRID_ENGINE, "qrsh -inherit -V"),
}


@pytest.fixture(scope="module")
def alltoall(ours: Library, tmp_path_factory: pytest.TempPathFactory) -> Path:
    program = tmp_path_factory.mktemp("allocations") / "alltoall"
    succeed(ours.compile_command(program, HERE / "alltoall.c"))
    return program


@pytest.fixture
def script(ours: Library, alltoall: Path, tmp_path: Path) -> Script:
    """Runs a batch script on host1, the first of three. `places` is `mpiexec` with a probe."""
    (tmp_path / "bin").mkdir()
    for name in ("ssh", "blaunch", "qrsh"):
        (tmp_path / "bin" / name).write_text(STARTER)
        (tmp_path / "bin" / name).chmod(0o755)

    def run_script(text: str, enter: str = f"{HERE}/with-hosts host1", **env: str) -> Outcome:
        path = shlex.quote(f"{ours.home}/bin:{alltoall.parent}:{tmp_path}/bin")
        places = f"places() {{ mpiexec -l \"$@\" {PLACE} | sort | cut -d' ' -f2-; }}"
        (tmp_path / "batch").write_text(f"#!/bin/sh -e\nPATH={path}:$PATH\n{places}\n{text}\n")
        (tmp_path / "batch").chmod(0o755)
        hosts: list[str | Path] = [HERE / "isolate", HERE / "with-hosts", "3"]
        return run([*hosts, "sh", "-c", f"{enter} ./batch"], 180, env, tmp_path)

    return run_script


def starters(folder: Path) -> set[str]:
    return {file.read_text().strip() for file in folder.glob("calls-*")}


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_job_fills_its_allocation(system: str, script: Script, tmp_path: Path) -> None:
    variables, nodes, starter = SYSTEMS[system]
    (tmp_path / "nodes").write_text(nodes)
    outcome = script("places; mpiexec alltoall", **variables)
    assert outcome.stdout.splitlines() == [*UNEVEN, "6 ranks, 2 on the first host"], outcome
    # Two jobs, each with two hosts besides the script's.
    assert (starters(tmp_path), len(list(tmp_path.glob("calls-*")))) == ({starter}, 4)


def test_flags_choose_within_an_allocation(script: Script, tmp_path: Path) -> None:
    (tmp_path / "nodes").write_text("host1\nhost2\nhost3\nhost2\nhost1\nhost2\n")
    jobs = {
        "-n 2": "host1 0/1 host2 0/1",
        "": "host1 0/2 host2 0/3 host3 0/1 host2 1/3 host1 1/2 host2 2/3",
        "-n 7": "host1 0/3 host2 0/3 host3 0/1 host2 1/3 host1 1/3 host2 2/3 host1 2/3",
        "-ppn 1": "host1 0/1 host2 0/1 host3 0/1",
        "-hosts host3:2": "host3 0/2 host3 1/2",
        f"-host host3 -n 2 {PLACE} : -host host2 -n 1": "host3 0/2 host3 1/2 host2 0/1",
    }
    outcome = script("\n".join(f"places {flags} | xargs" for flags in jobs), PBS_NODEFILE="nodes")
    assert outcome.stdout.splitlines() == list(jobs.values()), outcome


@pytest.mark.parametrize(
    ("flags", "starter"),
    [("-hosts host2", "blaunch"), ("-hosts host3", SSH), ("-launcher ssh", SSH)],
)
def test_the_systems_starter_serves_only_its_hosts(
    flags: str, starter: str, script: Script, tmp_path: Path
) -> None:
    outcome = script(f"mpiexec {flags} true", LSB_MCPU_HOSTS="host1.site 1 host2.site 1")
    assert (outcome.status, starters(tmp_path)) == (0, {starter}), outcome


def test_only_a_lone_rank_has_the_allocation_to_itself(script: Script) -> None:
    text = "for n in 1 2; do mpiexec -n $n mpiexec hostname | sort | xargs; done"
    outcome = script(text, LSB_HOSTS="host1 host2 host3")
    assert outcome.stdout.splitlines() == ["host1 host2 host3", "host1 host2"], outcome


def test_an_ordinary_user_fills_an_allocation(
    script: Script, ours: Library, alltoall: Path, tmp_path: Path
) -> None:
    # The user gets a copy of the tree, and remote shells that root has started for it.
    (tmp_path / "nodes").write_text(LINES)
    (tmp_path / "rsh").write_text('#!/bin/sh\ncat <"$1.out" &\nexec cat >"$1.in"\n')
    text = f"""
        mount -t tmpfs -o mode=1777 tmpfs /mnt
        cp -r {shlex.quote(str(ours.home))} /mnt/tree
        install -m 755 rsh nodes {alltoall} /mnt
        cd /mnt
        for host in host2 host3; do
            mkfifo -m 666 $host.in $host.out
            nsenter --net=/run/netns/$host unshare --uts sh -c "hostname $host
                exec {AS_NOBODY} tree/bin/mpiexec --helper <$host.in >$host.out" &
        done
        {AS_NOBODY} tree/bin/mpiexec -launcher-exec ./rsh ./alltoall"""
    outcome = script(text, PBS_NODEFILE="nodes")
    assert (outcome.status, outcome.stdout) == (0, "6 ranks, 2 on the first host\n"), outcome


def test_a_heterogeneous_slurm_job_has_all_its_components(script: Script, tmp_path: Path) -> None:
    parts = (
        "--nodelist host1 --ntasks 2 : --nodelist host2 --ntasks 1 : --nodelist host3 --ntasks 3"
    )
    submit = f'sbatch --quiet --wait --output out {parts} "$0"; cat out'
    slurm = "mpiexec -l sh -c 'echo $SLURMD_NODENAME $SLURM_NODEID $SLURM_LOCALID $SLURM_PROCID'"
    text = f"places; mpiexec alltoall; {slurm} | sort | tail -n 1"
    outcome = script(text, enter=f"{HERE}/with-slurm sh -c '{submit}'")
    expected = [*UNEVEN, "6 ranks, 2 on the first host", "[5] host3 2 2 5"]
    assert (outcome.stdout.splitlines(), starters(tmp_path)) == (expected, set()), outcome


def test_a_heterogeneous_salloc_has_all_its_components(script: Script) -> None:
    parts = "-w host1 -n 2 : -w host2 -n 1 : -w host3 -n 3"
    outcome = script("places", enter=f"{HERE}/with-slurm salloc --quiet {parts}")
    assert outcome.stdout.splitlines() == UNEVEN, outcome


@pytest.mark.parametrize("peer", [OPENMPI4, OPENMPI5], ids=lambda peer: peer.name)
def test_open_mpis_own_library_runs_only_alone(
    peer: Library, ours: Library, tmp_path: Path
) -> None:
    program = build(peer, tmp_path)
    for words in (
        ["--abi", "none", "-n", "2", str(program)],
        ["--abi", "none", "-n", "2", "sh", "-c", str(program)],
        ["-n", "2", "env", "-u", "LD_AUDIT", str(program)],
    ):
        outcome = run([*ours.launcher, *words], 60, peer.env)
        assert outcome.status not in {0, None}, outcome
        assert not outcome.stdout, outcome
        assert "Open-MPI-cannot-join-a-job-of-Ferrule" in outcome.stderr, outcome
    outcome = run([*ours.launcher, "--abi", "none", program], 60, peer.env)
    assert outcome.stdout == "1 ranks, 1 on this host, sum 0\n", outcome


@pytest.mark.parametrize("peer", [MPICH4, MPICH5, INTEL], ids=lambda peer: peer.name)
def test_mpichs_own_library_joins(peer: Library, ours: Library, tmp_path: Path) -> None:
    outcome = run([*ours.launcher, "--abi", "none", "-n", "3", build(peer, tmp_path)], 60, peer.env)
    assert (outcome.status, outcome.stdout) == (0, "3 ranks, 3 on this host, sum 3\n"), outcome
