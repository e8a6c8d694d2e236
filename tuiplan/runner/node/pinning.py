"""Giving each task its own cores, among those that the job may use."""

import contextlib
import fcntl
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

_TOPOLOGY = "/sys/devices/system/cpu"


class Core(NamedTuple):
    """What the scheduler counts as one CPU: a hardware thread, or all those of a physical core."""

    numa: int
    physical: str  # what its siblings share
    cpus: tuple[int, ...]


def threads_of(cpus: Iterable[int], root: str = _TOPOLOGY) -> list[Core]:
    """Return each hardware thread as a Core, with siblings next to each other."""
    threads = []
    for cpu in sorted(cpus):
        numa, siblings = 0, str(cpu)
        with contextlib.suppress(OSError):  # a container may hide them
            names = os.listdir(f"{root}/cpu{cpu}")
            numa = next((int(name[4:]) for name in names if name.startswith("node")), 0)
            with open(f"{root}/cpu{cpu}/topology/thread_siblings_list") as file:
                siblings = file.read().strip()
        threads.append(Core(numa, siblings, (cpu,)))
    order = {thread.physical: at for at, thread in reversed(list(enumerate(threads)))}
    return sorted(threads, key=lambda thread: (thread.numa, order[thread.physical]))


def cores_for(granted: int, threads: list[Core]) -> list[Core]:
    """Return physical cores if there are enough, or else threads, or none if those are too few."""
    physical: dict[str, Core] = {}
    for thread in threads:
        siblings = physical[thread.physical].cpus if thread.physical in physical else ()
        physical[thread.physical] = thread._replace(cpus=siblings + thread.cpus)
    if len(physical) >= granted:
        return list(physical.values())
    return threads if len(threads) >= granted else []


class Pins:
    """Hands out cores. Runners that see each other's cores agree through the file `lock`."""

    def __init__(self, cores: list[Core], lock: int | None = None) -> None:
        self._order = {core: at for at, core in enumerate(cores)}
        self._free = list(cores)
        self._lock = lock
        self.all_cpus = cpus_of(cores)

    @contextlib.contextmanager
    def running_on(self, cpus: list[int]) -> Iterator[None]:
        """Move the runner to these CPUs for a while, as a program counts its cores at birth."""
        os.sched_setaffinity(0, cpus or self.all_cpus)
        try:
            yield
        finally:
            os.sched_setaffinity(0, self.all_cpus)

    def take(self, count: int) -> list[Core]:
        """Take cores in the fullest NUMA node with room, or else in the fewest; none if too few."""
        room = Counter(core.numa for core in self._free)

        def preference(core: Core) -> tuple[bool, int, int]:
            fits = room[core.numa] >= count
            return not fits, room[core.numa] if fits else -room[core.numa], self._order[core]

        taken = []
        for core in sorted(self._free, key=preference):
            if self._set_lock(core, fcntl.LOCK_EX | fcntl.LOCK_NB):
                taken.append(core)
                self._free.remove(core)
                if len(taken) == count:
                    return taken
        self.give_back(taken)
        return []

    def give_back(self, cores: Iterable[Core]) -> None:
        for core in cores:
            self._set_lock(core, fcntl.LOCK_UN)
            self._free.append(core)

    def _set_lock(self, core: Core, how: int) -> bool:
        try:
            if self._lock is not None:
                fcntl.lockf(self._lock, how, 1, core.cpus[0])
        except (BlockingIOError, PermissionError):
            return False
        return True


def pins_for(granted: int, wanted: bool | None, whole_node: bool) -> Pins | None:
    """Return pins if they are `wanted`, or if no other job can be using the same cores."""
    if wanted is False or not hasattr(os, "sched_getaffinity"):
        return None
    if not (cores := cores_for(granted, threads_of(os.sched_getaffinity(0)))):
        return None
    if whole_node or len(cores) == granted:
        return Pins(cores)
    if not wanted:
        return None
    flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
    return Pins(cores, os.open(f"/tmp/tuiplan-pins-{os.getuid()}", flags, 0o600))


def cpus_of(cores: Iterable[Core]) -> list[int]:
    return [cpu for core in cores for cpu in core.cpus]


def move(pid: int, cpus: Collection[int]) -> None:
    """Move all threads of a running process to these CPUs."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            os.sched_setaffinity(int(thread), cpus)
