"""Telling a task's own end from its job's.

A scheduler that ends a job may signal the tasks a moment before their runner. Whatever status they
then exit with says nothing of their work, so each end is held for that moment.
"""

import heapq
import math
import signal
from collections.abc import Iterator

from tuiplan.protocol.jobdir import Record
from tuiplan.runner.task.verdict import JOB_ENDED

# Grid Engine warns with USR1 and USR2, and PBS and Slurm with TERM.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_BY_SIGNAL = {128 + number for number in (*STOP_SIGNALS, signal.SIGKILL)}

_HOLD, _HOLD_IF_SIGNALLED = 0.2, 2.0  # seconds
_HOLD_AFTER_CONTINUE = 3.0  # Slurm sends CONT to every process before it sends TERM to any

KILLED = 128 + signal.SIGKILL  # as an exit code


class Endings:
    """Holds the ends of attempts until they can be believed. Times are on the monotonic clock."""

    def __init__(self) -> None:
        self.signalled_at = math.inf
        self.continued_at = -math.inf
        self._held: list[tuple[float, int, Record]] = []

    def __bool__(self) -> bool:
        return bool(self._held)

    @property
    def next_due(self) -> float:
        if not self._held:
            return math.inf
        return max(self._held[0][0], self.continued_at + _HOLD_AFTER_CONTINUE)

    def hold(self, end: Record, exited: float, *, may_have_saved: bool = False) -> None:
        is_suspect = may_have_saved or end["exit_code"] in _BY_SIGNAL
        due = exited + (_HOLD_IF_SIGNALLED if is_suspect else _HOLD)
        heapq.heappush(self._held, (due, end["task"], end))

    def judged(self, now: float) -> Iterator[Record]:
        """Yield the ends that are due, as interruptions if the job was signalled meanwhile."""
        while self._held and min(self.next_due, self.signalled_at) <= now:
            due, _, end = heapq.heappop(self._held)
            if self.continued_at <= due:
                due = max(due, self.continued_at + _HOLD_AFTER_CONTINUE)
            if self.signalled_at <= due:
                end.update(JOB_ENDED.as_record())
            yield end
