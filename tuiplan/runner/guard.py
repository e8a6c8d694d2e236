"""A process that kills the tasks if their runner is killed, so that none runs on unrecorded."""

import contextlib
import mmap
import os
import signal


class Guard:
    def __init__(self, workers: int) -> None:
        self.groups = memoryview(mmap.mmap(-1, 4 * workers)).cast("i")  # by worker; 0 when idle
        reader, self._held_until_exit = os.pipe()
        if os.fork():
            os.close(reader)
            return
        try:
            os.setpgid(0, 0)
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
                signal.signal(number, signal.SIG_IGN)
            os.close(self._held_until_exit)
            os.read(reader, 1)
            for group in filter(None, self.groups):
                with contextlib.suppress(OSError):
                    os.killpg(group, signal.SIGKILL)
        finally:
            os._exit(0)
