"""A runner's small files, on its node's own disk, where they cost the shared one nothing."""

import contextlib
import os


def _can_hold_programs(directory: str) -> bool:
    no_programs = getattr(os, "ST_NOEXEC", 0)
    return os.access(directory, os.W_OK) and not os.statvfs(directory).f_flag & no_programs


class Scratch:
    """The directory is made when it is first needed."""

    def __init__(self, last_resort: str = ".") -> None:
        places = (os.environ.get("TMPDIR", ""), "/tmp", "/dev/shm")
        parent = next(filter(_can_hold_programs, places), last_resort)
        # Hidden, as a task may clear `$TMPDIR/*` in the belief that it is its own.
        self._directory = os.path.abspath(os.path.join(parent, f".tuiplan-{os.urandom(6).hex()}"))
        self._is_made = False
        self._kept: dict[str, str] = {}

    def path(self, name: str) -> str:
        if not self._is_made:
            os.mkdir(self._directory, 0o700)
            self._is_made = True
        return os.path.join(self._directory, name)

    def write(self, name: str, text: str, mode: int = 0o600) -> str:
        path = self.path(name)
        with open(path, "wb") as file:
            file.write(os.fsencode(text))
        os.chmod(path, mode)
        return path

    def keep(self, text: str) -> str:
        """One file for all tasks that need this text."""
        if text not in self._kept:
            self._kept[text] = self.write(f"kept-{len(self._kept)}", text)
        return self._kept[text]

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            for name in os.listdir(self._directory):
                os.unlink(os.path.join(self._directory, name))
            os.rmdir(self._directory)
