"""Which task starts next, and where. The simulated backend follows the same rule."""

import math
from bisect import bisect_right, insort
from collections.abc import Mapping
from heapq import heappop, heappush
from typing import Any, NamedTuple

_CRUMB = 1e-6  # thirds of a GPU do not add up exactly


class Demand(NamedTuple):
    """What a task holds on one node."""

    ranks: int
    cores: int
    mem: int
    gpus: float
    lfs: int


def demands(booking: Mapping[str, Any]) -> tuple[Demand, ...]:
    """A booking, node by node, the fullest first."""
    ranks, nodes = booking.get("ranks", 1), booking.get("nodes", 1)
    ppn = booking.get("ppn") or ranks
    gpus = booking.get("gpus", 0)
    # srun gives a step the same number of GPUs on each of its nodes.
    gpus_each = math.ceil(gpus * ppn / ranks - _CRUMB) if nodes > 1 else gpus
    return tuple(
        Demand(
            here,
            here * (booking.get("cpus") or booking.get("threads", 1)),
            booking.get("mem", 0) * here // ranks,
            gpus_each,
            booking.get("lfs", 0) * here // ranks,
        )
        for here in [ppn] * (nodes - 1) + [ranks - ppn * (nodes - 1)]
    )


class Room:
    """What is free on one node."""

    def __init__(self, cores: int, mem: int | None = None, gpus: int = 0, lfs: int = 0) -> None:
        self.cores = cores
        self.mem = mem or math.inf
        self.lfs = lfs or math.inf
        self.gpus = [1.0] * gpus

    def offer(self, demand: Demand) -> tuple[int, ...] | None:
        """The GPUs that the demand would get, or None if it does not fit."""
        if demand.cores > self.cores or demand.mem > self.mem or demand.lfs > self.lfs:
            return None
        if not demand.gpus:
            return ()
        part, count = min(demand.gpus, 1), math.ceil(demand.gpus)
        fitting = [gpu for gpu, free in enumerate(self.gpus) if free + _CRUMB >= part]
        fitting.sort(key=self.gpus.__getitem__)  # fill a shared GPU before opening another
        return tuple(fitting[:count]) if len(fitting) >= count else None

    def change(self, demand: Demand, gpus: tuple[int, ...], sign: int) -> None:
        self.cores += sign * demand.cores
        self.mem += sign * demand.mem
        self.lfs += sign * demand.lfs
        for gpu in gpus:
            self.gpus[gpu] += sign * min(demand.gpus, 1)


class Place(NamedTuple):
    node: int
    demand: Demand
    gpus: tuple[int, ...]


class Choice(NamedTuple):
    key: int
    seconds: float
    worker: int
    places: tuple[Place, ...]


class Chooser:
    """One queue: the longest task that fits the free cores, memory, GPUs and time left."""

    def __init__(self, rooms: list[Room]) -> None:
        self._rooms = rooms
        self._free_cores = sum(room.cores for room in rooms)
        # (priority, demands) -> (seconds, -key), rising, so that equal tasks start in order
        self._queues: dict[tuple[int, tuple[Demand, ...]], list[tuple[float, int]]] = {}
        self._sorted = False
        self._idle_workers: list[int] = []
        self._workers = 0
        self._finished = 0
        self._expected = self._taken = 0.0

    def add(self, key: int, seconds: float, needs: tuple[Demand, ...], priority: int = 0) -> None:
        queue = self._queues.setdefault((priority, needs), [])
        if self._sorted:
            insort(queue, (seconds, -key))
        else:
            queue.append((seconds, -key))

    def take(self, time_left: float) -> Choice | None:
        """Book the next task. The first of all can always start, or it would never be tried."""
        if not self._free_cores:
            return None
        if not self._sorted:
            for queue in self._queues.values():
                queue.sort()
            self._sorted = True
        longest = (time_left / self._pace() if self._workers else math.inf, 1)
        candidates = [
            (kind[0], queue[position - 1], position - 1, kind)
            for kind, queue in self._queues.items()
            if (position := bisect_right(queue, longest))
        ]
        for _, (seconds, key), position, kind in sorted(candidates, reverse=True):
            if places := self._place(kind[1]):
                del self._queues[kind][position]
                if not self._queues[kind]:
                    del self._queues[kind]
                self._change(places, -1)
                return Choice(-key, seconds, self._worker(), places)
        return None

    def release(self, choice: Choice, seconds: float | None = None) -> None:
        """Free a task's place. `seconds` is how long it took, if it succeeded."""
        self._change(choice.places, +1)
        heappush(self._idle_workers, choice.worker)
        if seconds is not None:
            self._finished += 1
            self._expected += choice.seconds
            self._taken += seconds

    def _pace(self) -> float:
        """Where tasks have been slower than expected, the next is judged to be so too."""
        if self._finished < 3 or self._expected < 1:
            return 1.0
        return max(1.0, self._taken / self._expected)

    def _worker(self) -> int:
        if self._idle_workers:
            return heappop(self._idle_workers)
        self._workers += 1
        return self._workers - 1

    def _place(self, needs: tuple[Demand, ...]) -> tuple[Place, ...]:
        """The fullest nodes that fit, which keeps whole nodes free for wide tasks."""
        rooms = self._rooms
        unused = sorted(range(len(rooms)), key=lambda node: rooms[node].cores)
        places = []
        for demand in needs:
            for node in unused:
                if (gpus := rooms[node].offer(demand)) is not None:
                    places.append(Place(node, demand, gpus))
                    unused.remove(node)
                    break
            else:
                return ()
        return tuple(places)

    def _change(self, places: tuple[Place, ...], sign: int) -> None:
        for node, demand, gpus in places:
            self._rooms[node].change(demand, gpus, sign)
            self._free_cores += sign * demand.cores


def usable_time(walltime: float) -> float:
    """How long after its start a job's runners stop, to be gone before the scheduler kills them."""
    return walltime - min(30, max(3, walltime / 100))
