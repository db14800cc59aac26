"""Command lines that were written for other launchers place ranks as those launchers do."""

from dataclasses import dataclass, field
from pathlib import Path

import pytest

from outside import world
from outside.jobs import succeed
from outside.libraries import MPICH4, OPENMPI4, Library

HERE = Path(__file__).parent
# The launchers put flags of ssh before the host.
SSH = f"""#!/bin/sh
while [ "${{1#host}}" = "$1" ]; do shift; done
exec {HERE}/with-hosts "$@"
"""
PLACE = """#!/bin/sh
rank=${OMPI_COMM_WORLD_RANK:-$PMI_RANK}
echo "$(hostname)" "$(taskset -pc $$ | sed 's/.*: //')" >"place.$rank"
"""
PEERS = {
    "mpirun": f"{OPENMPI4.launcher[0]} --allow-run-as-root --mca plm_rsh_no_tree_spawn 1"
    " --mca oob_tcp_if_include 10.77.0.0/24",
    "hydra": f"{MPICH4.launcher[0]} -launcher-exec $PWD/ssh -iface switch",
}
UNEVEN = "# the cluster\nhost1 slots=3\nhost2 slots=1 max_slots=8\n\nhost3 slots=2\n"
UNBOUND = "-bind-to none -map-by slot"
HOROVOD = (
    f"--allow-run-as-root --tag-output -np 3 -H host1:2,host2:2 {UNBOUND} -mca pml ob1"
    " -mca btl ^openib --timestamp-output -mca plm_rsh_args '-p 12345'"
    " -mca btl_tcp_if_include eth0 -x NCCL_SOCKET_IFNAME=eth0 --output-filename logs -x PATH"
)
KUBEFLOW = {
    "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
    "OMPI_MCA_orte_default_hostfile": "file",
    "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
    "OMPI_MCA_orte_set_default_slots": "2",
}


@dataclass(frozen=True)
class Line:
    """`hosts` has the number of each rank's host, and `text` is that of the file `file`."""

    peer: str
    flags: str
    hosts: str
    text: str = ""
    env: dict[str, str] = field(default_factory=dict)


LINES = {
    "horovod": Line("mpirun", HOROVOD, "112"),
    "kubeflow": Line(
        "mpirun",
        f"--allow-run-as-root -np 4 {UNBOUND} -x NCCL_DEBUG=INFO -mca pml ob1 -mca btl ^openib",
        "1122",
        "host1 slots=2\nhost2 slots=2\n",
        KUBEFLOW,
    ),
    "default-slots": Line("mpirun", UNBOUND, "1122", "host1\nhost2\n", KUBEFLOW),
    "by-node": Line("mpirun", "--hostfile file --map-by node --bind-to none", "123131", UNEVEN),
    "rank-by": Line("mpirun", f"--hostfile file {UNBOUND} --rank-by node -n 5", "12311", UNEVEN),
    "excess": Line("mpirun", f"-H host1,host2,host1 {UNBOUND} --oversubscribe -n 6", "111122"),
    "rankfile": Line(
        "mpirun",
        "--rankfile file",
        "212",
        "rank 0=host2 slot=0\n# and\nrank 2=host2 slot=0:*\nrank 1=host1 slot=0:0\n",
    ),
    "hydra": Line("hydra", "-f file -n 6", "112311", "host1:2 # two\nhost2\nhost3:1\n"),
    "kubeflow-hydra": Line(
        "hydra", "-n 3", "112", "host1:2\nhost2:2\n", {"HYDRA_HOST_FILE": "file"}
    ),
}


def on_hosts(script: str, folder: Path, env: dict[str, str]) -> tuple[str, str]:
    """Runs a script beside three test hosts, and returns its two streams."""
    for name, text in {"ssh": SSH, "place": PLACE}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    hosts: list[str | Path] = [HERE / "isolate", HERE / "with-hosts", "3"]
    outcome = succeed([*hosts, "sh", "-ec", f"PATH=$PWD:$PATH; {script}"], 120, env, folder)
    return outcome.stdout, outcome.stderr


def files_in(folder: Path) -> list[Path]:
    return sorted(file.relative_to(folder) for file in folder.rglob("*"))


@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_ranks_are_placed_as_by_the_lines_own_launcher(
    line: Line, ours: Library, tmp_path: Path
) -> None:
    places, complaints = {}, {}
    for name, launcher in {"theirs": PEERS[line.peer], "ours": ours.launcher[0]}.items():
        folder = tmp_path / name
        folder.mkdir()
        (folder / "file").write_text(line.text)
        _, complaints[name] = on_hosts(f"{launcher} {line.flags} ./place", folder, line.env)
        places[name] = [file.read_text().split() for file in sorted(folder.glob("place.*"))]
    assert [host for host, _ in places["ours"]] == [f"host{number}" for number in line.hosts]
    assert (places["ours"], complaints["ours"]) == (places["theirs"], "")
    assert files_in(tmp_path / "ours") == files_in(tmp_path / "theirs")


def test_a_list_with_a_network_that_we_lack_still_joins_the_hosts(
    ours: Library, tmp_path: Path
) -> None:
    flags = "-H host1:2,host2 --map-by node --mca pml ob1 --mca btl vader,self,openib"
    job = f"{ours.launcher[0]} {flags} {world.build(ours, tmp_path)}"
    assert on_hosts(job, tmp_path, {}) == ("3 ranks, 2 on this host, sum 3\n", "")
