"""A process that cleans up after a runner that is killed, so that no task runs on unrecorded."""

import contextlib
import mmap
import os
import signal
import time

from tuiplan.runner.node import removal
from tuiplan.runner.node.descendants import send
from tuiplan.runner.node.marks import Marks

_ROUNDS_OF_KILLING = 50  # a process may fork while the others are killed


class Guard:
    def __init__(self, workers: int, marks: Marks) -> None:
        # Both processes see these integers, of four bytes each.
        shared = memoryview(mmap.mmap(-1, 4 * (workers + 1))).cast("i")
        self.groups = shared[1:]  # the process group on each worker; 0 when it is idle
        self._terms = shared[:1]
        reader, self._writer = os.pipe()
        if os.fork():
            os.close(reader)
            return
        try:
            os.setpgid(0, 0)
            for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
                signal.signal(number, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, self._note_term)
            os.close(self._writer)
            with open(reader, "rb") as from_runner:
                prefixes = os.fsdecode(from_runner.read()).split("\0")[:-1]
            self._kill_tasks(marks)
            for prefix in prefixes:
                removal.remove_all_named(prefix)
        finally:
            os._exit(0)

    def remove_afterwards(self, prefix: str) -> None:
        """Have all that is named by this path and a suffix removed, once the runner has gone."""
        with contextlib.suppress(BrokenPipeError):
            os.write(self._writer, os.fsencode(prefix) + b"\0")

    def _kill_tasks(self, marks: Marks) -> None:
        send([-group for group in self.groups if group], signal.SIGKILL)
        for _ in range(_ROUNDS_OF_KILLING):
            if not (left := marks.all_alive()):
                return
            send(left, signal.SIGKILL)
            time.sleep(0.02)

    def _note_term(self, *_: object) -> None:
        self._terms[0] = 1

    @property
    def saw_term(self) -> bool:
        """Whether the tasks have had a TERM. The guard has a group of its own, as each task has."""
        return bool(self._terms[0])
