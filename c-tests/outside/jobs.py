"""Runs a command under a time limit, and ends all that it started when the limit passes."""

import contextlib
import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

DYING_LIMIT = 5
TOOL_LIMIT = 120


class JobError(Exception):
    """A command that had to succeed did not."""


@dataclass(frozen=True)
class Outcome:
    """How a command ended. `status` is None if it was cut off."""

    command: str
    status: int | None
    seconds: float
    stdout: str
    stderr: str

    def __str__(self) -> str:
        ending = "was cut off" if self.status is None else f"exited with {self.status}"
        output = self.stdout[-4000:] + self.stderr[-8000:]
        return f"{self.command}\n{ending} after {self.seconds:.1f} s\n{output}"


def run(
    command: Command,
    limit: float,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Outcome:
    """Runs `command` for at most `limit` seconds, with `env` added to the environment."""
    words = [str(word) for word in command]
    environment = {**os.environ, **(env or {})}
    with (
        tempfile.TemporaryFile("w+", errors="replace") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment, cwd=cwd
        )
        ended = False
        try:
            ended = _ends_within(process.pid, limit)
            seconds = time.perf_counter() - start
        finally:
            if not ended:
                _kill_tree(process.pid)
            status = process.wait()
        stdout.seek(0)
        stderr.seek(0)
        return Outcome(
            shlex.join(words), status if ended else None, seconds, stdout.read(), stderr.read()
        )


def succeed(
    command: Command,
    limit: float = TOOL_LIMIT,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Outcome:
    """Like `run`, but raises JobError unless the command exits with 0."""
    outcome = run(command, limit, env, cwd)
    if outcome.status != 0:
        raise JobError(outcome)
    return outcome


def _ends_within(pid: int, limit: float) -> bool:
    # Popen.wait(timeout) polls with growing sleeps, which would blur the time of a short job.
    descriptor = os.pidfd_open(pid)
    try:
        return bool(select.select([descriptor], [], [], limit)[0])
    finally:
        os.close(descriptor)


def _kill_tree(root: int) -> None:
    # Launchers give ranks sessions of their own, so a signal to the group would miss them.
    tree = _freeze_tree(root)
    for pid in tree:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for pid in tree:
        with contextlib.suppress(ProcessLookupError):
            _ends_within(pid, DYING_LIMIT)


def _freeze_tree(pid: int) -> list[int]:
    """Stops a process, so that it starts no child after we have looked, and then its children."""
    try:
        os.kill(pid, signal.SIGSTOP)
    except ProcessLookupError:
        return []
    return [pid, *(member for child in _children(pid) for member in _freeze_tree(child))]


def _children(pid: int) -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                children.append(int(stat.parent.name))
    return children
