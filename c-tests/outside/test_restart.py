"""`--on-failure restart` under prebuilt programs and across hosts. The C suite has the rest."""

import re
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
