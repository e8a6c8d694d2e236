"""Hearing of preemption in a batch script, where Slurm gives notice to a job's steps alone."""

import contextlib
import os
import signal

from tuiplan.protocol.jobdir import Header
from tuiplan.runner.start.spawning import spawn_from_path
from tuiplan.runner.task.attempt import Attempt


class PreemptionStep:
    """A step that does nothing, and that the notice ends."""

    def __init__(self, header: Header) -> None:
        is_in_script = header["shape"]["launched"] or header["shares"] == 1
        self._command = header["traits"].get("notice_step") if is_in_script else None
        self._pid: int | None = None
        self._has_come = False

    def listen(self) -> None:
        """Start the step. It costs the scheduler something, so only tasks that can save ask."""
        if not self._command:
            return
        command, self._command = self._command, None
        with contextlib.suppress(OSError):  # the task is still warned before its job's time is up
            self._pid = spawn_from_path(dict(os.environ), command, {1: 0, 2: 0})

    def has_come(self, pid: int, status: int) -> bool:
        """Tell whether a child that has ended is the step, and was ended by the notice."""
        if pid == self._pid:
            self._pid = None
            self._has_come = os.waitstatus_to_exitcode(status) == 128 + signal.SIGTERM
            return self._has_come
        return False

    def came_to(self, attempt: Attempt) -> bool:
        return self._has_come and attempt.started.has_steps

    def end(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGTERM)
