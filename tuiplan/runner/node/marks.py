"""A number that a process hands down to all its descendants, and that others can read.

It is kept in the soft limit on file locks, which Linux has ignored since 2.4. Unlike a process
group, a session or a variable, that survives `setsid`, a double fork and `env -i`, and unlike a
cgroup it needs no administrator.
"""

import os
import re
import resource
import sys
from collections.abc import Callable, Container

from tuiplan.runner.node import processes
from tuiplan.runner.node.processes import Members

_RLIMIT_LOCKS = 10  # Python has no name for it
_MARKS_OF_A_RUNNER = 2**32


class Marks:
    """The marks of one runner. They are a random range, so no other runner on the host has them."""

    def __init__(self) -> None:
        first = (2**29 + int.from_bytes(os.urandom(3))) * _MARKS_OF_A_RUNNER
        self._all = range(first, first + _MARKS_OF_A_RUNNER)
        self._unused = iter(self._all)
        self._own_limit = resource.getrlimit(_RLIMIT_LOCKS) if sys.platform == "linux" else (0, 0)
        self._can_mark = self._own_limit[1] == resource.RLIM_INFINITY

    def start_marked(self, start: Callable[[], int]) -> tuple[int, int]:
        """Call `start`, which makes a process, and return that process's pid and mark."""
        mark = next(self._unused)
        if not self._can_mark:
            return start(), mark
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))
        try:
            return start(), mark
        finally:
            resource.setrlimit(_RLIMIT_LOCKS, self._own_limit)

    def of(self, pid: int) -> int | None:
        """Return the mark of a process, if it has one of this runner's."""
        return mark if (mark := _mark_of(pid)) in self._all else None

    def all_alive(self) -> Members:
        """Return every live process of the host that has one of this runner's marks."""
        return _marked(self._all) if self._can_mark else {}


def kin_of(pid: int) -> Members:
    """Return all live processes of the attempt that this one belongs to."""
    kin = _marked([mark]) if (mark := _mark_of(pid)) else {}
    return processes.with_descendants(each.pid for each in kin.values() if each.parent not in kin)


def _mark_of(pid: int) -> int:
    match = re.search(rb"^Max file locks +(\d+)", processes.read(f"/proc/{pid}/limits"), re.M)
    return int(match[1]) if match else 0


def _marked(marks: Container[int]) -> Members:
    """Return the processes with these marks. It is slow, as it reads every process of the host."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    marked = (processes.look_at(pid) for pid in pids if _mark_of(pid) in marks)
    return {process.pid: process for process in marked if process}
