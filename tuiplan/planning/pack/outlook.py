"""When jobs would finish: within the user's limits and, on a busy machine, after their waits."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tuiplan.model.plan import Situation, Wait
from tuiplan.planning.fit.limits import usable_count
from tuiplan.planning.pack.workload import Pool

# With backfilling, a job waits for a hole of its size and length.
_NODES_POWER = 0.8
_TIME_POWER = 0.5
_BUSY_WAIT = 4 * 3600  # for all of a full machine and an hour, until waits have been seen
_WAIT_WORTH_HEEDING = 120
_HALF_LIFE = 2 * 86400


@dataclass(frozen=True)
class Outlook:
    jobs: float  # that may run at once
    nodes: float  # that may run at once
    machine: float = math.inf
    idle: float = math.inf
    congestion: float = 0  # the wait of a job of the whole machine and an hour

    @classmethod
    def empty(cls, pool: Pool) -> "Outlook":
        return cls(pool.limits.jobs_at_once, pool.nodes_at_once)

    @classmethod
    def seen(cls, pool: Pool, situation: Situation) -> "Outlook":
        name, count = pool.queue.name, usable_count(pool.queue, pool.node)
        others = [job for job in situation.jobs if job.queue == name]
        jobs = max(1, pool.limits.jobs_at_once - sum(job.elements for job in others))
        machine = count if count < math.inf else max(100, min(pool.most_nodes, 10_000))
        waits = [wait for wait in situation.waits if wait.queue == name]
        idle = situation.idle_nodes.get(name)
        held = sum(job.nodes or 0 for job in others if job.managed and job.started)
        taken = 0 if idle is None else max(0, 1 - (idle + held) / machine)  # by others
        prior = _BUSY_WAIT * taken
        congestion = _congestion(waits, machine, situation.now, prior)
        if congestion < _WAIT_WORTH_HEEDING:
            return cls(jobs, pool.nodes_at_once)
        # Nodes that stay idle while jobs of the user's wait are being kept for somebody else.
        waiting = sum(job.nodes or 1 for job in others if job.started is None)
        return cls(jobs, pool.nodes_at_once, machine, max(0, (idle or 0) - waiting), congestion)

    def part(self, fraction: float, pool: Pool) -> "Outlook":
        """What falls to a pool that has this part of the queue's work."""
        jobs = self.jobs if math.isinf(self.jobs) else max(1, round(self.jobs * fraction))
        nodes = self.nodes * fraction
        nodes = min(
            self.nodes, max(pool.fewest_nodes, nodes if math.isinf(nodes) else round(nodes))
        )
        return (
            self
            if fraction == 1
            else replace(self, jobs=jobs, nodes=nodes, idle=self.idle * fraction)
        )

    def wait(self, nodes: float, seconds: float) -> float:
        return self.congestion * _difficulty(nodes, seconds, self.machine)

    def finish(self, jobs: Iterable[tuple[float, float]]) -> float:
        """The end of the last of these (nodes, seconds), submitted in order."""
        running: list[tuple[float, float]] = []
        free, idle, slot_at, nodes_at, last = self.nodes, self.idle, 0.0, 0.0, 0.0
        slots: list[float] = []
        for nodes, seconds in jobs:
            if len(slots) >= self.jobs:
                slot_at = heapq.heappop(slots)
            while running and free < nodes - 1e-9:
                ended, released = heapq.heappop(running)
                nodes_at, free = max(nodes_at, ended), free + released
            idle -= nodes
            seconds *= max(1, nodes / self.nodes)  # so that no gain is seen in passing the limit
            end = max(nodes_at, slot_at + (self.wait(nodes, seconds) if idle < 0 else 0)) + seconds
            heapq.heappush(running, (end, nodes))
            heapq.heappush(slots, end)
            free, last = free - nodes, max(last, end)
        return last


def _difficulty(nodes: float, seconds: float, machine: float) -> float:
    return float((nodes / machine) ** _NODES_POWER * (seconds / 3600) ** _TIME_POWER)


def _congestion(waits: list[Wait], machine: float, now: float, prior: float) -> float:
    """Recent waits over what their shapes explain. The prior counts as one middling job."""
    explained = _difficulty(machine / 10, 3600, machine)
    waited = prior * explained
    for wait in waits:
        weight = 0.5 ** (max(0, now - wait.submitted - wait.seconds) / _HALF_LIFE)
        waited += weight * wait.seconds
        if wait.started:  # one that still waits adds to the time, but not to the count
            walltime = min(wait.walltime or 3600, 30 * 86400)
            explained += weight * _difficulty(wait.nodes, walltime, machine)
    return waited / explained
