"""Under every launcher, an ordinary user's ranks learn which of them share a host."""

import re
import shlex
import tempfile
from pathlib import Path

import pytest

from outside.jobs import run, succeed
from outside.libraries import CHECKOUT, INTEL, MPICH4, MPICH5, OPENMPI4, OPENMPI5
from outside.users import as_ordinary_user, has_other_users, public_copy, publish

HERE = Path(__file__).parent
INTS = 20000

# For each rank, the first rank of its host.
UNEVEN = [0, 0, 0, 3, 4, 4]
IN_TURN = [0, 1, 2, 0, 1, 2, 0]
SLOTS = "host1:3,host2:1,host3:2"


def hydra(peer):
    return f"{peer.launcher[0]} -launcher rsh -launcher-exec $AGENT -iface switch"


def mpirun(peer, agent, *flags):
    return " ".join([*map(str, peer.launcher), f"{agent} $AGENT --bind-to none", *flags])


MPIRUN4 = mpirun(
    OPENMPI4,
    "--mca plm_rsh_agent",
    "--mca plm_rsh_no_tree_spawn 1 --mca oob_tcp_if_include 10.77.0.0/24",
)
MPIRUN5 = mpirun(
    OPENMPI5,
    "--prtemca plm_ssh_agent",
    "--prtemca plm_ssh_no_tree_spawn 1 --prtemca prte_if_include 10.77.0.0/24",
)
LAUNCHES = {
    "ours": (f"mpiexec -launcher-exec $AGENT -hosts {SLOTS}", UNEVEN),
    "hydra4": (f"{hydra(MPICH4)} -hosts {SLOTS} -n 6", UNEVEN),
    "hydra5": (f"{hydra(MPICH5)} -hosts {SLOTS} -n 6", UNEVEN),
    "hydra5-in-turn": (f"{hydra(MPICH5)} -hosts host1,host2,host3 -n 7", IN_TURN),
    "intel": (f"env I_MPI_ROOT={INTEL.home} {hydra(INTEL)} -machinefile machines", UNEVEN),
    "mpirun4": (f"{MPIRUN4} -H {SLOTS} -n 6", UNEVEN),
    "mpirun5": (f"{MPIRUN5} -H {SLOTS} -n 6", UNEVEN),
}


def ordinary(*capabilities):
    """Whoever is root only in a user namespace is an ordinary user already."""
    return shlex.join(as_ordinary_user(*capabilities)) if has_other_users() else ""


@pytest.fixture(scope="module")
def home(ours):
    """A folder that any user can read, with a copy of our tree, the programs and a remote shell."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = public_copy(ours, folder)
        collective = CHECKOUT / "c-tests/runner/programs/collective.c"
        for source in (HERE / "inputs/sharing.c", collective, HERE / "inputs/project/world.c"):
            succeed(library.compile_command(folder / source.stem, source))
        # On a host, the user keeps only the right to read the peers' installations.
        (folder / "agent").write_text(
            "#!/bin/sh\n"
            'while [ "${1#-}" != "$1" ]; do shift; done\n'
            "host=$1; shift\n"
            "exec nsenter --net=/run/netns/$host unshare --uts sh -c 'hostname $0 && exec \"$@\"' "
            '$host setpriv --ambient-caps=-sys_admin sh -c "$*"\n'
        )
        (folder / "agent").chmod(0o755)
        publish(folder)
        yield folder


@pytest.fixture
def script(home):
    """Runs a shell script beside three hosts, in a new folder."""

    def run_script(text):
        work = Path(tempfile.mkdtemp(dir=home))
        work.chmod(0o1777)
        (work / "machines").write_text(SLOTS.replace(",", "\n") + "\n")
        (work / "script").write_text(f"PATH={home}/tree/bin:$PATH:/usr/sbin\n{text}")
        env = {"AGENT": str(home / "agent"), "HOME": str(work), "TMPDIR": str(work)}
        return run(
            [HERE / "isolate", HERE / "with-hosts", "3", "sh", "-e", "script"], 120, env, work
        )

    return run_script


def jobs(launcher, home):
    return f"""
        {launcher} {home}/sharing
        {launcher} env FERRULE_BTL_REPORT=1 {home}/collective allgather {INTS} 2>&1
        echo end
    """


def expect_layout(outcome, layout, times=1):
    assert outcome.status == 0, outcome
    reports = outcome.stdout.split("end\n")[:-1]
    assert len(reports) == times, outcome
    for report in reports:
        assert f"hosts {' '.join(map(str, layout))}\n" in report, outcome
        # Each rank's block goes once to each other host.
        sent = sum(map(int, re.findall(r"tcp: sent (\d+) bytes", report)))
        assert round(sent / (4 * INTS)) == len(layout) * (len(set(layout)) - 1), outcome


@pytest.mark.parametrize("name", LAUNCHES)
def test_the_layout_is_learnt(name, script, home):
    launcher, layout = LAUNCHES[name]
    # The launcher itself must be able to enter the hosts.
    user = ordinary("dac_read_search", "sys_admin")
    expect_layout(script(jobs(f"{user} {launcher}", home)), layout)


def test_the_layout_is_learnt_under_srun(script, home):
    srun = f"{ordinary()} srun --nodelist ./nodes --distribution arbitrary -n 6"
    # The loader would take this file, which is not the libpmix that Slurm uses.
    decoy = "env LD_LIBRARY_PATH=$PWD"
    steps = jobs(f"{srun} --mpi=pmi2", home) + jobs(f"{srun} --mpi=pmix {decoy}", home)
    outcome = script(f"""
        printf 'host%s\\n' 1 1 1 2 3 3 >nodes
        cc -shared -x c /dev/null -o libpmix.so.2
        {HERE}/with-slurm sh -ec {shlex.quote(steps)}
    """)
    expect_layout(outcome, UNEVEN, times=2)


@pytest.mark.parametrize("mapping", ["", "(matrix,0)"], ids=["missing", "unknown"])
def test_the_business_cards_tell_a_layout_that_the_launcher_does_not(mapping, script, home):
    relay = shlex.join(["python3", str(HERE / "inputs/other_mapping.py"), mapping])
    launcher = f"{hydra(MPICH4)} -hosts {SLOTS} -n 6 {relay}"
    expect_layout(script(jobs(launcher, home)), UNEVEN)


def test_a_wrapper_may_close_descriptors_on_every_host(script, home):
    twice = "import subprocess, sys; [subprocess.run(sys.argv[1:], check=True) for _ in 'ab']"
    outcome = script(f'{LAUNCHES["ours"][0]} python3 -c "{twice}" {home}/world')
    assert (outcome.status, outcome.stdout) == (0, 2 * "6 ranks, 3 on this host, sum 15\n"), outcome
