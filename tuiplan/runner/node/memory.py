"""How much memory processes use, and how many of them the kernel has killed for lack of it."""

import os
import re

from tuiplan.resources.cgroups import own_groups
from tuiplan.runner.node import processes
from tuiplan.runner.node.processes import Members, Process

MOST_EXPENDABLE = 1000  # as oom_score_adj: the kernel kills such a process before all others

# The files of a cgroup, in versions 2 and 1.
_COUNTERS = ("memory.events", "memory.oom_control")
_LIMITS = ("memory.max", "memory.limit_in_bytes")
_NO_LIMIT = 2**60


def used_mb(members: Members) -> float:
    """Return the memory that the kernel cannot drop, with each shared page counted once.

    It is slow, as the kernel walks through every page.
    """
    shares = {pid: _share_mb(process) for pid, process in members.items() if process.resident_mb}
    # One that has ended meanwhile, or has started another program, has left its part of shared
    # pages to those that were read later.
    return sum(share for pid, share in shares.items() if _has_kept_its_memory(members[pid]))


def _share_mb(process: Process) -> float:
    text = processes.read(f"/proc/{process.pid}/smaps_rollup")
    parts = re.findall(rb"^Pss_(?:Anon|Shmem): +(\d+)", text, re.M)
    # Before Linux 5.3 the kinds of page are not told apart.
    parts = parts or re.findall(rb"^Pss: +(\d+)", text, re.M)
    return sum(map(int, parts)) / 1024 if parts else process.resident_mb


def _has_kept_its_memory(before: Process) -> bool:
    now = processes.look_at(before.pid)
    return bool(now and now.resident_mb and now.stack_address == before.stack_address)


def own_expendability() -> int:
    return int(processes.read("/proc/self/oom_score_adj") or 0)


def set_expendability(pid: int, value: int) -> bool:
    """Tell the kernel how readily to kill a process, and the children that it starts from now."""
    try:
        with open(f"/proc/{pid}/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"%d" % min(value, MOST_EXPENDABLE))
    except OSError:
        return False
    return True


class KillCounter:
    """The kernel's count of kills for memory: in the runner's cgroup, or else on the whole host.

    The count rises before the victim gets its signal. So once a process has been reaped, the
    count already includes it.
    """

    def __init__(self) -> None:
        groups = list(own_groups({"memory"}))
        paths = [f"{group}/{name}" for group in groups for name in _COUNTERS]
        counters = (path for path in [*paths, "/proc/vmstat"] if _count_in(processes.read(path)))
        self._descriptor = os.open(next(counters, os.devnull), os.O_RDONLY)
        limits = [processes.read(f"{group}/{name}").strip() for group in groups for name in _LIMITS]
        # With no limit around the runner, the kills may as well be of other people's programs.
        self.counts_only_ours = any(text.isdigit() and int(text) < _NO_LIMIT for text in limits)
        self._taken = self._count()

    def _count(self) -> bytes:
        try:
            return _count_in(os.pread(self._descriptor, 1 << 14, 0))
        except OSError:  # the scheduler is taking the cgroup down
            return b""

    def has_risen(self) -> bool:
        """Whether there has been a kill since `take_kills` was last called."""
        return self._count() not in (self._taken, b"")

    def take_kills(self) -> bool:
        """Tell whether the count has risen, and count from now."""
        count = self._count() or self._taken
        has_risen, self._taken = count != self._taken, count
        return has_risen


def _count_in(text: bytes) -> bytes:
    return text.partition(b"\noom_kill ")[2].partition(b"\n")[0]
