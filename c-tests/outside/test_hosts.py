"""Jobs on several test hosts, which are network namespaces that `with-hosts` makes."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from outside.jobs import run, succeed
from outside.libraries import CACHE, CHECKOUT, MPICH4

HERE = Path(__file__).parent
WITH_HOSTS = HERE / "with-hosts"
MPI4PY = CACHE / "mpi4py-tests/test"
FOUR = "host1:2,host2:2,host3:2,host4:2"
SOURCES = {
    "ring": CHECKOUT / "c-tests/runner/programs/ring.c",
    "fault": CHECKOUT / "c-tests/runner/programs/fault.c",
    "collective": CHECKOUT / "c-tests/runner/programs/collective.c",
    "keep_running": HERE / "inputs/keep_running.c",
    "waits": CHECKOUT / "c-tests/runner/programs/waits.c",
    "alltoall": HERE / "alltoall.c",
}


@pytest.fixture(scope="module")
def programs(ours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    for name, source in SOURCES.items():
        succeed(ours.compile_command(folder / name, source))
    return folder


@pytest.fixture
def script(ours, programs, tmp_path):
    """Runs a shell script beside the hosts, which go when it ends. `mpiexec` in it is ours."""

    def run_script(text, hosts=4, limit=120, **env):
        path = f"PATH={shlex.quote(f'{ours.home}/bin:{programs}')}:$PATH:/usr/sbin"
        command = [HERE / "isolate", WITH_HOSTS, str(hosts), "sh", "-c", f"{path}\n{text}"]
        return run(command, limit, {"HYDRA_LAUNCHER_EXEC": str(WITH_HOSTS), **env}, tmp_path)

    return run_script


HYDRA = f"{MPICH4.launcher[0]} -launcher rsh -iface switch"


@pytest.mark.parametrize("launcher", ["mpiexec", HYDRA], ids=["ours", "hydra"])
def test_a_job_mixes_shared_memory_and_tcp(launcher, script):
    outcome = script(f"{launcher} -hosts {FOUR} -n 8 ring 1000000 3", FERRULE_BTL_REPORT="true")
    assert outcome.status == 0, outcome
    for rank in range(8):
        assert f"rank {rank}: sm to ranks {rank ^ 1}\n" in outcome.stderr, outcome
        (sent,) = re.findall(rf"rank {rank}: tcp: sent (\d+) bytes", outcome.stderr)
        assert (int(sent) >= 3_000_000) == (rank % 2 == 1), outcome


def test_ranks_go_where_the_host_file_says(script, tmp_path):
    (tmp_path / "hosts").write_text("\ufeff# ours\r\nhost2\tslots=2\r\n\r\nhost1\r\nhost2\r\n")
    outcome = script("mpiexec -f hosts -l -n 5 sh -c 'echo $(hostname) $MPI_LOCALRANKID' | sort")
    places = ["host2 0", "host2 1", "host1 0", "host2 2", "host2 3"]
    assert outcome.stdout.splitlines() == [f"[{n}] {place}" for n, place in enumerate(places)]


def test_input_and_output_pass_whole(script):
    rank = '[ $PMI_RANK = 0 ] && exec cat; seq -f "%gx" 50000 >&2'
    outcome = script(f"seq 300000 | mpiexec -hosts host1,host2,host3 sh -c '{rank}'")
    assert outcome.status == 0, outcome
    assert outcome.stdout.split() == [str(n) for n in range(1, 300_001)]
    assert sorted(outcome.stderr.split()) == sorted(2 * [f"{n}x" for n in range(1, 50_001)])


@pytest.mark.parametrize(("kind", "code", "cause"), [("segv", 139, "SEGV"), ("abort", 7, "code 7")])
def test_a_failed_rank_ends_the_job(kind, code, cause, script):
    outcome = script(f"mpiexec -hosts host1,host2,host3,host4 fault {kind}")
    assert outcome.status == code, outcome
    assert re.search(f"rank 1 .*{cause}", outcome.stderr.splitlines()[-1]), outcome
    assert outcome.stderr.endswith("(on host host2)\n"), outcome


def test_a_deadlock_is_proved_across_hosts(script):
    layouts = ("host1:2,host2:2", "host1,host2")
    outcome = script("; ".join(f"mpiexec -hosts {hosts} waits wrong-tag" for hosts in layouts))
    assert outcome.stderr.count("ferrule: deadlock: every rank is blocked") == 2, outcome
    assert "  ranks 0,2-3: in MPI_Finalize" in outcome.stderr, outcome
    assert outcome.stderr.count("rank 1 holds an unreceived message from rank 0 with tag 7") == 2


def test_a_host_that_cannot_be_reached_is_named(script):
    outcome = script("mpiexec -hosts host1,host9 ring 1 1")
    assert outcome.status == 1, outcome
    assert "lost host host9: no helper started" in outcome.stderr, outcome


HARMS = {
    "killed": ("kill -KILL $(ip netns pids host2)", 1, "lost host host2: its connection ended"),
    "frozen": ("kill -STOP $(ip netns pids host2)", 1, "lost host host2: it has been silent"),
    "launcher-ended": ("kill -TERM $job", 143, "signal 15"),
    "launcher-killed": ("kill -KILL $job", 137, ""),
}


@pytest.mark.parametrize(("harm", "code", "says"), HARMS.values(), ids=HARMS)
def test_no_process_is_left_on_a_reachable_host(harm, code, says, script):
    outcome = script(f"""
        mpiexec --mca mpiexec_host_timeout 5 -hosts host1,host2,host3 \\
            sh -c 'touch up-$PMI_RANK; exec sleep 100' &
        job=$!
        until [ -e up-0 ] && [ -e up-1 ] && [ -e up-2 ]; do sleep 0.05; done
        {harm}
        wait $job
        echo $?
        until [ -z "$(ip netns pids host1)$(ip netns pids host3)" ]; do sleep 0.05; done
        ip netns pids host2 | xargs -r kill -KILL 2>/dev/null || true
    """, limit=60)  # fmt: skip
    assert (outcome.status, outcome.stdout) == (0, f"{code}\n"), outcome
    assert says in outcome.stderr, outcome


def test_256_ranks_on_16_hosts(script):
    hosts = ",".join(f"host{number}:16" for number in range(1, 17))
    outcome = script(f"mpiexec -hosts {hosts} alltoall", hosts=16, limit=300)
    assert (outcome.status, outcome.stdout) == (0, "256 ranks, 16 on the first host\n"), outcome


# Starts sshd on two hosts. The `ssh` on the path only adds our keys to the real one.
SSHD = """
    unset HYDRA_LAUNCHER_EXEC
    for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
    mkdir -p /run/sshd bin
    echo "* $(cat host.pub)" >known
    printf '#!/bin/sh\\nexec %s -F none -i %s -o UserKnownHostsFile=%s "$@"\\n' \\
        "$(command -v ssh)" "$PWD/user" "$PWD/known" >bin/ssh
    chmod +x bin/ssh
    for n in 1 2; do
        $WITH_HOSTS host$n exec "$(command -v sshd)" -D -f /dev/null -h "$PWD/host" \\
            -o "AuthorizedKeysFile=$PWD/user.pub" -o StrictModes=no -o "PidFile=$PWD/pid$n" \\
            -o UsePAM=yes -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no &
        until [ -s pid$n ]; do sleep 0.05; done
    done
    trap 'kill $(cat pid1 pid2)' EXIT
    PATH=$PWD/bin:$PATH
"""


def test_a_job_starts_through_sshd(script):
    job = "mpiexec -hosts 10.77.0.1:2,10.77.0.2:3 alltoall"
    outcome = script(SSHD + job, hosts=2, WITH_HOSTS=str(WITH_HOSTS))
    assert (outcome.status, outcome.stdout) == (0, "5 ranks, 2 on the first host\n"), outcome


def test_a_host_that_is_cut_off_is_named(script):
    outcome = script(SSHD + """
        mpiexec --mca mpiexec_host_timeout 8 -hosts 10.77.0.1,10.77.0.2 \\
            sh -c 'echo $$ >up-$PMI_RANK; exec sleep 100' &
        until [ -s up-0 ] && [ -s up-1 ]; do sleep 0.05; done
        ip link set host2 down
        wait $!
        echo $?
        while ip netns pids host1 | grep -qx "$(cat up-0)"; do sleep 0.05; done
        ip netns pids host2 | grep -vx "$(cat pid2)" | xargs -r kill -KILL
    """, hosts=2, limit=60, WITH_HOSTS=str(WITH_HOSTS))  # fmt: skip
    assert outcome.stdout == "1\n", outcome
    assert "lost host 10.77.0.2: it has been silent for 8 s" in outcome.stderr, outcome


def test_a_link_that_fails_ends_the_job(script):
    # The launcher does not use the link, so only the ranks can notice.
    outcome = script("""
        mpiexec --mca btl_tcp_silence_timeout 4 -hosts host1,host2 keep_running >said &
        until [ -s said ]; do sleep 0.05; done
        ip link set host2 down
        wait $!
    """, hosts=2, limit=60)  # fmt: skip
    assert outcome.status == 1, outcome
    assert re.search("lost the tcp connection to rank [01]", outcome.stderr), outcome


RDMA_DRIVER = "mount -t tmpfs none /sys/class && mkdir -p /sys/class/infiniband/irdma0"


def test_an_idle_rdma_driver_leaves_the_job_on_tcp(script):
    rank = f"unshare --mount sh -c '{RDMA_DRIVER} && exec ring 1000 1'"
    outcome = script(f"mpiexec --report -hosts host1,host2 {rank}", hosts=2)
    assert outcome.status == 0, outcome
    assert "rank 0: tcp to ranks 1\n" in outcome.stderr, outcome
    assert "libfabric finds no fabric's hardware" in outcome.stderr, outcome


# libfabric is given an interface from which no packet gets anywhere, and no refusal comes back.
DEAD_FABRIC = """
    for n in 1 2; do
        printf '%s\\n' 'link add dead0 up type veth peer name dead1' 'link set dead1 up' \\
            "address add 10.99.0.$n/24 dev dead0" \\
            "neighbour add 10.99.0.$((3 - n)) lladdr 2:0:0:0:0:1 dev dead0" | ip -n host$n -batch -
    done
    export FERRULE_BTL_OFI_PROVIDER='tcp;ofi_rxm' FI_TCP_IFACE=dead0
    export FERRULE_BTL_OFI_CONNECT_TIMEOUT=1
"""


def test_tcp_takes_over_from_a_fabric_that_does_not_answer(script):
    outcome = script(f"{DEAD_FABRIC} mpiexec --report -hosts host1,host2 ring 1000 1", hosts=2)
    assert outcome.status == 0, outcome
    assert "rank 0: tcp to ranks 1\n" in outcome.stderr, outcome
    assert "rank 0: ofi: card 0" in outcome.stderr, outcome


@pytest.mark.parametrize("policy", ["abort", "continue"])
def test_a_peer_that_the_only_fabric_does_not_reach_is_named(policy, script):
    job = f"mpiexec --on-failure {policy} --mca btl self,ofi -hosts host1,host2 ring 1000 1"
    outcome = script(DEAD_FABRIC + job, hosts=2)
    assert outcome.status not in (0, None), outcome
    silence = r"rank [01]: (ofi: )?no answer in 1 s \(btl_ofi_connect_timeout\)"
    assert re.search(silence, outcome.stderr), outcome


def test_long_messages_are_striped_by_bandwidth(script):
    speeds = {"LINKS": "2", "FERRULE_BTL_TCP_IF_BANDWIDTH": "eth0:10000,eth1:2500"}
    count = "cat /sys/class/net/eth[01]/statistics/tx_bytes"
    job = f"mpiexec --report -hosts host1,host2 ring 1000000 100 && {WITH_HOSTS} host1 '{count}'"
    outcome = script(job, hosts=2, **speeds)
    assert outcome.status == 0, outcome
    fast, slow = map(int, re.findall(r"rank 0: tcp: eth.* carried (\d+) bytes", outcome.stderr))
    # The first messages go whole, while the links are being dialled.
    assert fast == 4 * slow > 0, outcome
    seen_fast, seen_slow = map(int, outcome.stdout.split())
    assert seen_fast >= fast, outcome
    assert seen_slow >= slow, outcome


def test_mpiexec_fills_a_slurm_allocation_of_two_nodes(script, tmp_path):
    (tmp_path / "batch").write_text(
        "#!/bin/sh -e\n"
        "mpiexec -l hostname | sort\n"
        "head -c 3000000 /dev/urandom >noise\n"
        "mpiexec -hosts host2 cat <noise | cmp - noise\n"
        "mpiexec alltoall\n"
        "srun --mpi=pmi2 alltoall\n"
        "srun --mpi=pmix collective allgather 1000\n"
        "mpiexec -hosts host2 -n 2 fault abort 2>/dev/null || echo $?\n"
    )
    # No sshd runs, so only srun can start the helper.
    submit = "sbatch --quiet --wait --nodes 2 --ntasks-per-node 2 --output out batch; cat out"
    job = f"unset HYDRA_LAUNCHER_EXEC; {HERE}/with-slurm sh -c '{submit}'"
    outcome = script(job, hosts=2, limit=180)
    places = ["[0] host1", "[1] host1", "[2] host2", "[3] host2"]
    expected = [*places, *2 * ["4 ranks, 2 on the first host"], "7"]
    assert outcome.stdout.splitlines() == expected, outcome


IN_BLOCKS, IN_TURN = "host1:4,host2:4,host3:4,host4:4", "host1,host2,host3,host4"
# How many times a block of so many ints crosses the network, among 16 ranks on 4 hosts. With ranks
# in turn, 12 of the 15 joins in a reduction's tree have their two sides on different hosts.
CROSSINGS = {
    IN_BLOCKS: {
        "bcast 50000": 3,
        "allgather 5000": 3 * 16,
        "gather 5000": 12,
        "reduce 50000": 3,
        "allreduce 2000": 8,
        "allreduce 200000": 6,
        "reduce_scatter 5000": 6 * 16,
    },
    IN_TURN: {
        "bcast 50000": 3,
        "allgather 5000": 3 * 16,
        "gather 5000": 12,
        "allreduce 2000": 12 + 3,
        "allreduce 200000": 12 + 3,
    },
    # Ranks that share no memory ignore hosts.
    f"{IN_BLOCKS} --mca btl self,tcp": {"allreduce 2000": 16 * 4},
    f"{IN_BLOCKS} --mca coll_hosts_enable false": {"allreduce 2000": 16 * 2},
}


@pytest.mark.parametrize("hosts", CROSSINGS, ids=["blocks", "turn", "no-sm", "disabled"])
def test_collectives_cross_the_network_seldom(hosts, script):
    job = f"mpiexec --report -n 16 -hosts {hosts} collective"
    outcome = script("\n".join(f"{job} {call} 2>&1 && echo end" for call in CROSSINGS[hosts]))
    found = {}
    for call, report in zip(CROSSINGS[hosts], outcome.stdout.split("end\n")[:-1], strict=True):
        sent = sum(map(int, re.findall(r"tcp: sent (\d+) bytes", report)))
        found[call] = round(sent / (4 * int(call.split()[1])))
    assert found == CROSSINGS[hosts], outcome


def mpi4py_modules():
    """All its point-to-point and collective modules if WHOLE_SUITE is set, else one of each."""
    if not os.environ.get("WHOLE_SUITE"):
        return ["test_p2p_obj_matched.py", "test_cco_obj.py"]
    found = [path.name for kind in ("p2p", "cco") for path in MPI4PY.glob(f"test_{kind}_*.py")]
    assert found, f"mpi4py's tests are not in {MPI4PY}"
    return sorted(found)


@pytest.mark.parametrize("module", mpi4py_modules())
def test_mpi4py_passes_across_hosts(module, script, tmp_path, announce):
    command = [CACHE / "mpi4py/bin/python", HERE / "inputs/record_mpi4py.py", "--failfast"]
    command += ["--no-builddir", f"-i^{module}"]
    job = f"mpiexec --report -hosts host1:2,host2,host3,host4 {shlex.join(map(str, command))}"
    outcome = script(job, limit=900, PYTHONPATH=str(MPI4PY))
    assert outcome.status == 0, outcome
    for route in ["rank 0: sm to ranks 1\n", "rank 0: tcp to ranks 2-4\n"]:
        assert route in outcome.stderr, outcome
    records = [json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in range(5)]
    assert all(record["tests"] > 0 and not record["skips"] for record in records), records
    announce(f"{records[0]['tests']} tests")


UNEVEN, FOURS = "host1,host2:2,host3,host4:2", "host1:4,host2:4,host3:4"
SUITE_PARTS = {
    # What is left out needs all ranks on one host, or only varies when shared memory is used.
    "collectives": (UNEVEN, "coll/ --without coll/shared_memory: --without FERRULE_COLL_SM"),
    # Each host has subtrees of the reduction's tree, which it reduces in shared memory.
    "subtrees": (FOURS, "coll/bitwise_sums differ_are_an_error --without FERRULE_COLL_SM_ENABLE"),
    "spawning": (UNEVEN, "dynamic/spawn"),
}


@pytest.mark.parametrize("part", SUITE_PARTS)
def test_the_suite_passes_across_hosts(part, script, ours, tmp_path, announce):
    hosts, cases = SUITE_PARTS[part]
    (tmp_path / "hosts").write_text(hosts.replace(",", "\n") + "\n")
    runner = f"cargo run -q -p ferrule-c-tests -- --stage {shlex.quote(str(ours.home))}"
    text = f"cd {shlex.quote(str(CHECKOUT))} && {runner} {cases}"
    outcome = script(text, limit=600, HYDRA_HOST_FILE=str(tmp_path / "hosts"))
    assert outcome.status == 0, outcome
    announce(outcome.stdout.strip().splitlines()[-1])
