"""Where simulated jobs run: a flat pool of nodes, or nested partitions.

Both are made of units, which are what fails: a node, or a partition that has no children.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from tuiplan.model.errors import InputError
from tuiplan.simulation.job import SimJob

LEAST_AHEAD = 300  # a job past its request is expected to last this much longer

Alarm = Callable[[int], bool]  # whether a unit is predicted to fail under the job


class Placement(NamedTuple):
    units: list[int]
    where: str


class Drain(Protocol):
    """One pass of utility scheduling: what has been closed for the jobs that lead."""

    def place(
        self, job: SimJob, alarm: Alarm | None, *, backfill: bool = False
    ) -> Placement | None: ...

    def close_for(self, job: SimJob) -> str | None:
        """Drain for a job. Returns what was closed, in words, or None if nothing more was."""

    def wait(self, job: SimJob) -> float:
        """Until there would be room for it."""


class Pool:
    def __init__(self, nodes: int) -> None:
        self.nodes = self.largest = nodes
        self.unit_names = [str(node) for node in range(nodes)]
        self.free = list(range(nodes - 1, -1, -1))

    def place(self, job: SimJob, alarm: Alarm | None = None) -> Placement | None:
        if job.nodes > len(self.free):
            return None
        if alarm:
            self.free.sort(key=alarm, reverse=True)
        return Placement(self.free[-job.nodes :], "")

    def take(self, units: list[int]) -> None:
        """Those of the last placement."""
        del self.free[-len(units) :]

    def release(self, units: list[int]) -> None:
        self.free += units

    def out_of_service(self, job: SimJob, unit: int) -> list[int]:
        return [unit]

    def drain(self, now: float, busy: Iterable[tuple[float, list[int]]]) -> Drain:
        return _PoolDrain(self, now, sorted((until, len(units)) for until, units in busy))


class _PoolDrain:
    """The first leader closes the idle nodes that it will need, and the next one the rest."""

    def __init__(self, pool: Pool, now: float, busy: list[tuple[float, int]]) -> None:
        self._pool, self._now, self._busy = pool, now, busy
        self._open = len(pool.free)
        self._until: float | None = None

    def place(
        self, job: SimJob, alarm: Alarm | None, *, backfill: bool = False
    ) -> Placement | None:
        in_time = backfill and self._until is not None and self._now + job.request <= self._until
        return self._pool.place(job, alarm) if in_time or job.nodes <= self._open else None

    def _room_at(self, job: SimJob) -> tuple[float, int]:
        at, free = self._now, len(self._pool.free)
        for until, nodes in self._busy:
            if free >= job.nodes and until > at:
                break
            at, free = until, free + nodes
        return at, free - job.nodes

    def close_for(self, job: SimJob) -> str | None:
        was_open = self._open
        if self._until is None:
            self._until, spare = self._room_at(job)
            self._open = min(self._open, spare)
        elif not was_open:
            return None
        else:
            self._open = 0
        return f"{was_open - self._open} idle nodes, until {self._until:.0f}"

    def wait(self, job: SimJob) -> float:
        return self._room_at(job)[0] - self._now


class Partitions:
    """Using a partition blocks every other that shares a unit with it."""

    def __init__(self, leaves: Mapping[str, int], children: Mapping[str, Sequence[str]]) -> None:
        self.unit_names = list(leaves)
        self.units = {name: frozenset([unit]) for unit, name in enumerate(leaves)}
        waiting = dict(children)
        while waiting:
            ready = [
                name
                for name, own in waiting.items()
                if own and all(each in self.units for each in own)
            ]
            if not ready:
                raise InputError(
                    f"partition {next(iter(waiting))} has a child that is unknown, "
                    "or itself, or none"
                )
            for name in ready:
                self.units[name] = frozenset().union(
                    *(self.units[each] for each in waiting.pop(name))
                )
        sizes = list(leaves.values())
        self.size = {name: sum(sizes[unit] for unit in units) for name, units in self.units.items()}
        self.nodes, self.largest = sum(sizes), max(self.size.values())
        everything = self.units.items()
        self.parents = {
            name: [other for other, more in everything if units < more]
            for name, units in everything
        }
        self.children = {
            name: [other for other, less in everything if less < units]
            for name, units in everything
        }
        self._used: set[int] = set()
        self._fitting: dict[int, list[str]] = {}

    def right_sized(self, job: SimJob) -> list[str]:
        """The greatest name first, which is how ties go."""
        if job.nodes not in self._fitting:
            size = min(size for size in self.size.values() if size >= job.nodes)
            self._fitting[job.nodes] = sorted(
                (name for name in self.size if self.size[name] == size), reverse=True
            )
        return self._fitting[job.nodes]

    def idle(self, name: str) -> bool:
        return self._used.isdisjoint(self.units[name])

    def score(self, name: str, alarm: Alarm | None) -> float:
        """Lowest wins: spare the idle parents, the large ones most, and avoid what may fail."""
        parents = self.parents[name]
        blocking = sum(self.idle(parent) + 0.01 * len(self.children[parent]) for parent in parents)
        return round(
            blocking + bool(alarm and any(map(alarm, self.units[name]))) * max(1, len(parents)), 9
        )

    def place(
        self, job: SimJob, alarm: Alarm | None = None, allowed: Callable[[str], bool] | None = None
    ) -> Placement | None:
        names = [
            name
            for name in self.right_sized(job)
            if self.idle(name) and (not allowed or allowed(name))
        ]
        best = min(names, key=lambda name: self.score(name, alarm), default=None)
        return Placement(sorted(self.units[best]), best) if best is not None else None

    def take(self, units: list[int]) -> None:
        self._used.update(units)

    def release(self, units: list[int]) -> None:
        self._used.difference_update(units)

    def out_of_service(self, job: SimJob, unit: int) -> list[int]:
        return job.units

    def drain(self, now: float, busy: Iterable[tuple[float, list[int]]]) -> Drain:
        return _PartitionDrain(self, now, {unit: until for until, units in busy for unit in units})


class _PartitionDrain:
    def __init__(self, machine: Partitions, now: float, busy: dict[int, float]) -> None:
        self._machine, self._now = machine, now
        self._free_at = {
            name: max(busy.get(unit, now) for unit in units)
            for name, units in machine.units.items()
        }
        self._closed: dict[int, float] = {}  # unit -> when the job that it drains for can start
        self._drained: set[str] = set()

    def place(
        self, job: SimJob, alarm: Alarm | None, *, backfill: bool = False
    ) -> Placement | None:
        def allowed(name: str) -> bool:
            times = [
                self._closed[unit] for unit in self._machine.units[name] if unit in self._closed
            ]
            return not times or (backfill and self._now + job.request <= min(times))

        return self._machine.place(job, alarm, allowed)

    def close_for(self, job: SimJob) -> str | None:
        name = min(self._machine.right_sized(job), key=self._free_at.__getitem__)
        if name in self._drained:
            return None
        self._drained.add(name)
        for unit in self._machine.units[name]:
            self._closed.setdefault(unit, self._free_at[name])
        return f"{name}, until {self._free_at[name]:.0f}"

    def wait(self, job: SimJob) -> float:
        return min(self._free_at[name] for name in self._machine.right_sized(job)) - self._now
