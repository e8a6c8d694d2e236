"""Room that a runner sets aside, in which it can record the ends of its tasks on a full disk."""

import contextlib
import os

MOST_UNSYNCED = 1 << 16  # bytes of records, beside those of the tasks that still run
_BYTES_FOR_A_WORKER = 2048


def path_of(directory: str, node: int) -> str:
    return os.path.join(directory, f"reserve-{node}")


class Reserve:
    """A file of fixed size. Making one raises OSError if the room cannot be had."""

    def __init__(self, directory: str, node: int, workers: int) -> None:
        self._path = path_of(directory, node)
        self.size = 2 * MOST_UNSYNCED + _BYTES_FOR_A_WORKER * workers
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            self.keep(b"")
        except OSError:
            self.remove()
            raise

    def keep(self, lines: bytes) -> None:
        """Write over what is there, which takes no new room."""
        rest = lines[-self.size :].ljust(self.size)
        while rest:
            rest = rest[os.pwrite(self._descriptor, rest, self.size - len(rest)) :]
        os.fsync(self._descriptor)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self._descriptor)
        with contextlib.suppress(OSError):
            os.unlink(self._path)
