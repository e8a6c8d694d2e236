"""Predicts when jobs would finish, within the user's limits and after their waits in the queue."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tuiplan.model.plan import Situation
from tuiplan.planning.estimate.queue_waits import QueueWaits
from tuiplan.planning.pack.workload import Workload


@dataclass(frozen=True)
class Outlook:
    jobs: float  # that may run at once
    nodes: float  # that may run at once
    waits: QueueWaits

    @classmethod
    def on_empty_machine(cls, workload: Workload) -> "Outlook":
        return cls(workload.limits.jobs_at_once, workload.nodes_at_once, QueueWaits())

    @classmethod
    def in_situation(cls, workload: Workload, situation: Situation) -> "Outlook":
        queued = sum(job.elements for job in situation.jobs if job.queue == workload.queue.name)
        jobs = max(1, workload.limits.jobs_at_once - queued)
        return cls(jobs, workload.nodes_at_once, workload.option.waits(situation))

    def part(self, fraction: float, fewest_nodes: int) -> "Outlook":
        """Return what falls to a workload that has this fraction of the queue's work."""
        if fraction == 1:
            return self
        jobs, nodes = self.jobs, self.nodes
        if jobs < math.inf:
            jobs = max(1, round(jobs * fraction))
        if nodes < math.inf:
            nodes = min(nodes, max(fewest_nodes, round(nodes * fraction)))
        return Outlook(
            jobs, nodes, replace(self.waits, idle_nodes=self.waits.idle_nodes * fraction)
        )

    def finish(self, jobs: Iterable[tuple[float, float]]) -> float:
        """Return the end of the last of these jobs, given as nodes and seconds in their order."""
        running: list[tuple[float, float]] = []  # a heap of ends, with the nodes that they free
        ends: list[float] = []  # a heap of the ends of the jobs that hold a place in the queue
        free, idle = self.nodes, self.waits.idle_nodes
        place_at = nodes_at = last_end = 0.0
        for nodes, seconds in jobs:
            if len(ends) >= self.jobs:
                place_at = heapq.heappop(ends)
            while running and free < nodes - 1e-9:
                ended, released = heapq.heappop(running)
                nodes_at, free = max(nodes_at, ended), free + released
            idle -= nodes
            seconds *= max(1, nodes / self.nodes)  # so that no gain is seen in passing the limit
            wait = self.waits.wait(nodes, seconds) if idle < 0 else 0
            end = max(nodes_at, place_at + wait) + seconds
            heapq.heappush(running, (end, nodes))
            heapq.heappush(ends, end)
            free, last_end = free - nodes, max(last_end, end)
        return last_end
