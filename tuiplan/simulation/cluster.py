"""Runs a cluster's jobs event by event, on a virtual clock."""

import math
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from heapq import heappop, heappush
from typing import NamedTuple

from tuiplan.simulation.failures import Failures
from tuiplan.simulation.job import Run, SimJob
from tuiplan.simulation.machines import LEAST_AHEAD, Alarm, FlatMachine, Partitions, Placement

Policy = Callable[["Cluster"], None]  # one pass: starts what it will


class _Kind(Enum):
    END = auto()
    FAILURE = auto()
    REPAIRED = auto()


class _Event(NamedTuple):
    at: float
    sequence: int  # settles ties, in the order of scheduling
    kind: _Kind
    job: SimJob
    unit: int  # that fails


class Cluster:
    """Within one second, submissions come first and then ends. A pass follows each event."""

    def __init__(
        self,
        machine: FlatMachine | Partitions,
        policy: Policy,
        arrivals: Iterable[SimJob] = (),
        failures: Failures | None = None,
    ) -> None:
        """`arrivals` come in the order of their submission, and may be endless."""
        self.machine = machine
        self.failures = failures
        self.now = -math.inf
        self.waiting: deque[SimJob] = deque()
        self.running: list[tuple[float, int, SimJob]] = []  # by the end of each one's request
        self.repairs: list[tuple[float, list[int]]] = []
        self.lost_node_seconds = 0.0
        self.explain: Callable[[str], None] | None = None
        self.on_start: Callable[[SimJob], None] | None = None
        self.on_end: Callable[[SimJob], bool] | None = None  # True: do not requeue it if it failed
        self._policy = policy
        self._arrivals: Iterator[SimJob] = iter(arrivals)
        self._arriving = next(self._arrivals, None)
        self._events: list[_Event] = []
        self._submitted = self._sequence = 0

    @property
    def next_event(self) -> float:
        arrival = self._arriving.submit if self._arriving else math.inf
        return min(arrival, self._events[0].at) if self._events else arrival

    def advance(self, until: float = math.inf) -> None:
        while (at := self.next_event) <= until and at < math.inf:
            if at > self.now:
                self.now = at
                self._free_those_due()
            if (job := self._arriving) and job.submit <= at:
                self._arriving = next(self._arrivals, None)
                self.submit(job)
            else:
                self._happen(heappop(self._events))
                self._policy(self)
        if until < math.inf:
            self.now = max(self.now, until)

    def _free_those_due(self) -> None:
        """A job whose request runs out this second counts as gone from its start."""
        due = self.running[: bisect_left(self.running, (self.now, math.inf))]
        for _, _, job in due:
            assert job.start is not None
            if job.start + job.left <= self.now:
                self._end(job, failed=False)

    def _happen(self, event: _Event) -> None:
        if event.kind is _Kind.REPAIRED:
            _, units = self.repairs.pop(0)
            self.machine.release(units)
        elif event.job.start is None:  # it has ended already
            return
        elif event.kind is _Kind.END:
            self._end(event.job, failed=False)
        else:
            self.fail(event.job, event.unit)

    def _schedule(self, at: float, kind: _Kind, job: SimJob, unit: int = 0) -> None:
        self._sequence += 1
        heappush(self._events, _Event(at, self._sequence, kind, job, unit))

    def submit(self, job: SimJob) -> None:
        self._submitted += 1
        job.number, job.queued, job.left = self._submitted, self.now, job.run
        self.waiting.append(job)
        self._policy(self)

    def place(self, job: SimJob) -> Placement | None:
        return self.machine.place(job, self.alarm(job))

    def alarm(self, job: SimJob) -> Alarm | None:
        return self.failures.alarm(job, self.now) if self.failures else None

    def start(self, job: SimJob, placement: Placement, why: str) -> None:
        self.waiting.remove(job)
        self.machine.take(placement.units)
        job.start, (job.units, job.where) = self.now, placement
        insort(self.running, (self.now + job.request, job.number, job))
        end = self.now + job.left
        failure, unit = math.inf, 0
        if self.failures:
            failure, unit = min((self.failures.next_on(unit, self.now), unit) for unit in job.units)
        self._schedule(min(failure, end), _Kind.FAILURE if failure < end else _Kind.END, job, unit)
        if self.explain:
            self.say(f"job {job.name} starts on {job.where or f'{job.nodes} nodes'}: {why}")
        if self.on_start:
            self.on_start(job)

    def say(self, text: str) -> None:
        if self.explain:
            self.explain(f"{self.now:.0f} {text}")

    def _end(self, job: SimJob, *, failed: bool, broken: Sequence[int] = ()) -> bool:
        """Free the job's units but for the broken ones. True if it must not run again."""
        assert job.start is not None
        del self.running[bisect_left(self.running, (job.start + job.request, job.number))]
        job.runs.append(Run(job.start, self.now, job.where, failed))
        final = bool(self.on_end and self.on_end(job))
        self.machine.release(
            [unit for unit in job.units if unit not in broken] if broken else job.units
        )
        job.start, job.units = None, []
        return final

    def fail(self, job: SimJob, unit: int) -> None:
        assert job.start is not None
        failures, ran = self.failures or Failures({}), self.now - job.start
        broken = list(self.machine.out_of_service(job, unit))
        self.repairs.append((self.now + failures.repair, broken))
        self._schedule(self.now + failures.repair, _Kind.REPAIRED, job)
        where = self.machine.unit_names[unit]
        self.say(f"job {job.name} is lost after {ran:.0f} s, as node or partition {where} fails")
        kept = failures.kept(ran)
        self.lost_node_seconds += (ran - kept) * job.nodes
        if not self._end(job, failed=True, broken=broken):
            job.left, job.queued = job.left - kept, self.now
            self._submitted += 1
            job.number = self._submitted
            self.waiting.append(job)

    def remove(self, job: SimJob) -> None:
        """End a job now, or take it out of the queue."""
        if job.start is not None:
            self._end(job, failed=False)
        elif job in self.waiting:
            self.waiting.remove(job)
        self._policy(self)

    def busy(self) -> Iterator[tuple[float, list[int]]]:
        """Yield what is in use, with when it should be free."""
        for until, _, job in self.running:
            yield max(until, self.now + LEAST_AHEAD), job.units
        yield from self.repairs
