"""What a launcher's words among a task's errors say of its ranks, which the runner cannot see."""

import contextlib
import os
import re

_OUT_OF_MEMORY = re.compile(rb"srun: error: .*: Out Of Memory|error: Detected \d+ oom[-_]kill")
_LONGEST_LINE = 300
_READ_OF_A_FILE = 1 << 20  # bytes, from its end


class LaunchErrors:
    """`refusal` is what the launcher says once the job may start no more steps."""

    def __init__(self, refusal: str, path: str | None) -> None:
        """`path` is the file that the errors go to, if they do not pass through the runner."""
        self.rank_lacked_memory = self.was_refused = False
        self._refusal = refusal.encode()
        self._path = path
        self._earlier_size = _size_of(path)
        self._unfinished = b""

    def read(self, data: bytes) -> None:
        text = self._unfinished + data
        self._unfinished = text[-_LONGEST_LINE:]
        self.rank_lacked_memory |= bool(_OUT_OF_MEMORY.search(text))
        self.was_refused |= bool(self._refusal) and self._refusal in text

    def read_file(self, *, was_appended_to: bool) -> None:
        if not self._path or not (size := _size_of(self._path)):
            return
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            file.seek(max(self._earlier_size if was_appended_to else 0, size - _READ_OF_A_FILE))
            self.read(file.read(_READ_OF_A_FILE))


def _size_of(path: str | None) -> int:
    return os.path.getsize(path) if path and os.path.isfile(path) else 0
