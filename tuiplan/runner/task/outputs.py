"""A task that exits with 0 has succeeded only if it has made its outputs."""

import contextlib
import os
import stat

from tuiplan.protocol import files
from tuiplan.protocol.jobdir import Entry


class Outputs:
    """Made as an attempt starts. `cwd` is where its relative paths start from."""

    def __init__(self, entry: Entry, cwd: str) -> None:
        self._paths = {each: os.path.join(cwd, each) for each in entry["setup"]["outputs"]}
        self._left: dict[str, tuple[int, ...]] = {}  # by an attempt that did not succeed
        for name, path in self._paths.items():
            with contextlib.suppress(OSError):  # the task will tell of that
                os.makedirs(os.path.dirname(os.path.normpath(path)), exist_ok=True)
            if entry.get("unclean") and (found := _look(path)):
                self._left[name] = found

    def fault(self) -> str | None:
        """Say what is wrong with the first output that this attempt has not made."""
        for name, path in self._paths.items():
            found = _look(path)
            if found is None:
                return f"did not make {name}"
            if found == self._left.get(name):
                return f"left {name} as a failed attempt had: delete that"
        return None


def _look(path: str) -> tuple[int, ...] | None:
    """What a write changes; nothing for a directory, whose files may change without it."""
    with contextlib.suppress(OSError):
        if not os.path.exists(path):  # another node may have made it
            files.listed(os.path.dirname(path))
        found = os.stat(path)
        return (
            () if stat.S_ISDIR(found.st_mode) else (found.st_ctime_ns, found.st_size, found.st_ino)
        )
    return None
