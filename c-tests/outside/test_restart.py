"""`--on-failure restart` under prebuilt programs and across hosts. The C suite has the rest."""

import re
import sys
from pathlib import Path

import pytest

from outside.jobs import run, succeed
from outside.libraries import CHECKOUT

HERE = Path(__file__).parent
RESTART = ["--on-failure", "restart"]
RESTARTED = re.compile(r"^ferrule: rank (\d+) was killed by signal 9 .*restarting it", re.MULTILINE)
THERMO = re.compile(r"^ +\d+(?: +-?[\d.]+){5} *$", re.MULTILINE)

# The rank is killed once step 200 of 600 is in the log file, while the run goes on.
KILLED_ONCE = """
if [ "$PMI_RANK" = "$VICTIM" ] && mkdir killed 2>/dev/null; then
    (until grep -qs '^ *200 ' log.lammps; do sleep 0.002; done; kill -9 $$) &
fi
exec lmp -in in.lj
"""


@pytest.mark.parametrize("victim", ["0", "2"])
def test_lammps_prints_the_same_after_a_kill(victim, ours, tmp_path):
    script = (HERE / "inputs/in.lj").read_text()
    longer = script.replace("run 100", "thermo 50\nthermo_modify flush yes\nrun 600")
    (tmp_path / "in.lj").write_text(longer)
    mpiexec = [*ours.launcher, "-n", "4"]
    expected = THERMO.findall(succeed([*mpiexec, "lmp", "-in", "in.lj"], cwd=tmp_path).stdout)
    (tmp_path / "log.lammps").unlink()

    command = [*mpiexec, *RESTART, "sh", "-c", KILLED_ONCE]
    outcome = succeed(command, env={"VICTIM": victim}, cwd=tmp_path)
    assert RESTARTED.findall(outcome.stderr) == [victim], outcome
    assert len(expected) == 13
    assert THERMO.findall(outcome.stdout) == expected, outcome
    assert THERMO.findall((tmp_path / "log.lammps").read_text()) == expected


@pytest.mark.parametrize("steps_between_checkpoints", ["0", "7"])
def test_ranks_restart_on_other_hosts(steps_between_checkpoints, ours, tmp_path):
    chaos = tmp_path / "chaos"
    succeed(ours.compile_command(chaos, CHECKOUT / "c-tests/runner/programs/chaos.c"))
    hosts = [HERE / "isolate", HERE / "with-hosts", "2", *ours.launcher]
    hosts += ["-launcher-exec", HERE / "with-hosts", "-hosts", "host1:2,host2:2"]

    def run_with(kills, *flags):
        env = {"CHAOS_KILLS": kills, "CHAOS_LIVES": f"{tmp_path}/lives{len(flags)}-"}
        if steps_between_checkpoints != "0":
            env["FERRULE_FT_CHECKPOINT_DIR"] = f"{tmp_path}/saved{len(flags)}"
        outcome = run([*hosts, *flags, chaos, "100", steps_between_checkpoints, "0"], 120, env)
        assert outcome.status == 0, outcome
        return outcome

    expected = run_with("")
    outcome = run_with("0:1:60000 3:1:60000 3:2:20000 1:1:120000", *RESTART)
    assert sorted(RESTARTED.findall(outcome.stderr)) == ["0", "1", "3", "3"], outcome
    assert sorted(outcome.stdout.splitlines()) == sorted(expected.stdout.splitlines())


# Each appends the numbers to 6 to the file `result`, and is killed once after 4.
APPENDERS = {
    "append.f90": """
program append
  include 'mpif.h'
  call MPI_Init(ierror)
  open(10, file='result', position='append')
  do i = 1, 6
    write(10, '(I0)') i
    flush(10)
    call MPI_Barrier(MPI_COMM_WORLD, ierror)
    if (i == 4) call execute_command_line('mkdir killed 2>/dev/null && kill -9 0; true')
  end do
  call MPI_Finalize(ierror)
end program
""",
    "append.cpp": """
#include <csignal>
#include <fstream>
#include <mpi.h>
#include <sys/stat.h>
int main() {
    MPI_Init(nullptr, nullptr);
    std::ofstream result("result", std::ios::app);
    for (int i = 1; i <= 6; i++) {
        result << i << std::endl;
        MPI_Barrier(MPI_COMM_WORLD);
        if (i == 4 && mkdir("killed", 0700) == 0) std::raise(SIGKILL);
    }
    return MPI_Finalize();
}
""",
    "append.py": """
import ctypes, os, sys
mpi = ctypes.CDLL(sys.argv[1])
mpi.MPI_Init(None, None)
for i in range(1, 7):
    with open("result", "a") as result:
        print(i, file=result)
    if i == 4 and not os.path.exists("killed"):
        os.mkdir("killed")
        os.kill(os.getpid(), 9)
mpi.MPI_Finalize()
""",
}


@pytest.mark.parametrize("source", APPENDERS)
def test_nothing_is_appended_twice_in_any_language(source, ours, tmp_path):
    (tmp_path / source).write_text(APPENDERS[source])
    (tmp_path / "result").write_text("old\n")
    tools = Path(ours.launcher[0]).parent
    command = [sys.executable, source, tools.parent / "lib/libmpi_abi.so"]
    if compiler := {"append.f90": "mpifort", "append.cpp": "mpicxx"}.get(source):
        succeed([tools / compiler, source, "-o", "append"], cwd=tmp_path)
        command = ["./append"]
    outcome = succeed([*ours.launcher, "-n", "1", *RESTART, *command], cwd=tmp_path)
    assert RESTARTED.findall(outcome.stderr) == ["0"], outcome
    assert (tmp_path / "result").read_text().split() == ["old", *"123456"]


@pytest.mark.parametrize(
    ("words", "status", "last"), [("header,appends,prints", 0, 10), ("shares,prints", 1, 5)]
)
def test_files_and_lines_are_guarded_on_other_hosts(words, status, last, ours, tmp_path):
    stepper = tmp_path / "stepper"
    succeed(ours.compile_command(stepper, CHECKOUT / "c-tests/runner/programs/stepper.c"))
    hosts = [HERE / "isolate", HERE / "with-hosts", "2", *ours.launcher]
    hosts += ["-launcher-exec", HERE / "with-hosts", "-hosts", "host1:1,host2:2"]
    outcome = run([*hosts, *RESTART, stepper, f"cache,{words}", "0", "5"], 120, cwd=tmp_path)
    assert outcome.status == status, outcome
    assert ("which rank 2 also uses" in outcome.stderr) == bool(status), outcome
    steps = [str(step) for step in range(1, last + 1)]
    assert (tmp_path / "result").read_text().split()[: last + 1] == ["0", *steps]
    assert re.findall(r"step (\d+)", outcome.stdout) == steps, outcome


@pytest.mark.parametrize(
    ("container", "kill"), [(["-Ur"], ["0", "5"]), (["-Urpf", "--mount-proc"], [])]
)
def test_ranks_in_containers_get_their_logs(container, kill, ours, tmp_path):
    stepper = tmp_path / "stepper"
    succeed(ours.compile_command(stepper, CHECKOUT / "c-tests/runner/programs/stepper.c"))
    mpiexec = [*ours.launcher, "-n", "2", *RESTART, "--checkpoint-dir", "saved"]
    outcome = succeed([*mpiexec, "unshare", *container, stepper, "saves", *kill], cwd=tmp_path)
    assert RESTARTED.findall(outcome.stderr) == kill[:1], outcome
    assert outcome.stdout == "sum 55\n"


# Each prints the numbers to 3 into a buffer, saves after 1, and is killed once after 2.
PRINTERS = {
    "print.cpp": """
#include <csignal>
#include <iostream>
#include <mpi.h>
#include <sys/stat.h>
int main() {
    int i = 0, restored;
    std::ios::sync_with_stdio(false);
    MPI_Init(nullptr, nullptr);
    MPIX_Checkpoint_register("i", &i, 1, MPI_INT);
    MPIX_Checkpoint_restore(&restored);
    while (i < 3) {
        std::cout << ++i << '\\n';
        if (i == 1) MPIX_Checkpoint_save();
        if (i == 2 && mkdir("killed", 0700) == 0) std::raise(SIGKILL);
    }
    return MPI_Finalize();
}
""",
    "print.py": """
import ctypes, os, sys
mpi, restored = ctypes.CDLL(sys.argv[1]), ctypes.c_int()
sys.stdout = open(1, "w")
mpi.MPI_Init(None, None)
mpi.MPIX_Checkpoint_restore(ctypes.byref(restored))
if not restored:
    print(1)
    mpi.MPIX_Checkpoint_save()
print(2)
if not os.path.exists("killed"):
    os.mkdir("killed")
    os.kill(os.getpid(), 9)
print(3)
mpi.MPI_Finalize()
""",
}


@pytest.mark.parametrize("source", PRINTERS)
def test_a_skip_loses_no_buffered_line(source, ours, tmp_path):
    (tmp_path / source).write_text(PRINTERS[source])
    tools = Path(ours.launcher[0]).parent
    command = [sys.executable, source, tools.parent / "lib/libmpi_abi.so"]
    if source == "print.cpp":
        succeed([tools / "mpicxx", source, "-o", "print"], cwd=tmp_path)
        command = ["./print"]
    mpiexec = [*ours.launcher, "-n", "1", *RESTART, "--checkpoint-dir", "saved"]
    outcome = succeed([*mpiexec, *command], cwd=tmp_path)
    assert RESTARTED.findall(outcome.stderr) == ["0"], outcome
    assert outcome.stdout.split() == ["1", "2", "3"]
