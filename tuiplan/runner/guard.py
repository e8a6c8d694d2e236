"""A process that kills the tasks if their runner is killed, so that none runs on unrecorded."""

import contextlib
import mmap
import os
import signal
from collections.abc import Callable


class Guard:
    def __init__(self, workers: int, tidy: Callable[[], None] | None = None) -> None:
        shared = memoryview(mmap.mmap(-1, 4 * (workers + 1))).cast("i")
        self.groups = shared[1:]  # by worker; 0 when idle
        self._terms = shared[:1]
        reader, self._held_until_exit = os.pipe()
        if os.fork():
            os.close(reader)
            return
        try:
            os.setpgid(0, 0)
            for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
                signal.signal(number, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, self._note_term)
            os.close(self._held_until_exit)
            os.read(reader, 1)
            for group in filter(None, self.groups):
                with contextlib.suppress(OSError):
                    os.killpg(group, signal.SIGKILL)
            if tidy:
                tidy()
        finally:
            os._exit(0)

    def _note_term(self, *_: object) -> None:
        self._terms[0] = 1

    @property
    def saw_term(self) -> bool:
        """It has a group of its own, like a task. So then the tasks have had that TERM too."""
        return bool(self._terms[0])
