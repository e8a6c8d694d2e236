"""A task that exits with 0 has succeeded only if it has made its outputs."""

import contextlib
import os
import stat

from tuiplan.protocol import files
from tuiplan.protocol.jobdir import Entry


class Outputs:
    """Notes a task's outputs as an attempt starts. `cwd` is where relative paths start from."""

    def __init__(self, entry: Entry, cwd: str) -> None:
        self._paths = {name: os.path.join(cwd, name) for name in entry["setup"]["outputs"]}
        self._left: dict[str, tuple[int, ...]] = {}  # by an attempt that did not succeed
        for name, path in self._paths.items():
            with contextlib.suppress(OSError):  # the task will tell of that
                os.makedirs(os.path.dirname(os.path.normpath(path)), exist_ok=True)
            if entry.get("unclean") and (stamp := _stamp_of(path)):
                self._left[name] = stamp

    def fault(self) -> str | None:
        """Say what is wrong with the first output that this attempt has not made."""
        for name, path in self._paths.items():
            stamp = _stamp_of(path)
            if stamp is None:
                return f"did not make {name}"
            if stamp == self._left.get(name):
                return f"left {name} as a failed attempt had: delete that"
        return None


def _stamp_of(path: str) -> tuple[int, ...] | None:
    """Return what a write changes: nothing of a directory, and None if the path is missing."""
    with contextlib.suppress(OSError):
        if not os.path.exists(path):  # another node may have made it
            files.listed(os.path.dirname(path))
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):  # its files may change without it
            return ()
        return status.st_ctime_ns, status.st_size, status.st_ino
    return None
