"""Runs things as an ordinary user, who can read neither root's processes nor root's files."""

import shutil
from pathlib import Path

from outside.jobs import succeed
from outside.libraries import Library, ferrule

NOBODY = 65534


def has_other_users() -> bool:
    """Inside a user namespace that maps only root, there is no other user to become."""
    return Path("/proc/self/uid_map").read_text().split()[2] != "1"


def as_ordinary_user(*capabilities: str) -> list[str]:
    """The words that go before a command."""
    if not has_other_users():
        return ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
    kept = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    identity = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return ["setpriv", *identity, f"--inh-caps={kept}", f"--ambient-caps={kept}"]


def public_copy(ours: Library, folder: Path) -> Library:
    """Our tree again, in `folder`. Call `publish` once the programs are there too."""
    return ferrule(shutil.copytree(ours.home, folder / "tree", symlinks=True))


def publish(folder: Path) -> None:
    succeed(["chmod", "-R", "a+rX", folder])
