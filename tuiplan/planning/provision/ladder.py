"""Jobs for a busy queue: a mix of widths and lengths, so that one of them fits the next gap.

Any of them runs any task, and those that no work is left for are cancelled, so asking is cheap.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tuiplan.model.job import Job, Shape
from tuiplan.model.machine import Machine
from tuiplan.model.plan import Layout, PlannedJob
from tuiplan.planning.fit.limits import BALANCED_SPARE, STARTUP_STEP, UNKNOWN_WALL, usable_count
from tuiplan.planning.pack.lanes import level
from tuiplan.planning.pack.layouts import sized
from tuiplan.planning.pack.workload import how_many_fit
from tuiplan.planning.provision.demand import Demand, Wanted
from tuiplan.rules.timing import GAP_FILLERS

FEWEST_SLOTS = 4  # with fewer jobs at once, none can be spared for a narrow or short one
MOST_WAITING = 20
_WIDTHS = (1, 0.5, 0.25)  # of the widest
_LENGTHS = 4
_PART_OF_MACHINE = 1 / 7  # for the widest; wider ones seldom find a gap
_OVERHEADS_IN_WIDEST = 38  # the work, over what the widest spends on starting and draining
_STAKE = 0.3  # of the work, that overheads would take if all that wait were to start
_LONGEST = 8 * 3600
_LONGEST_OVER_SHORTEST = 36
_SMALLEST_PART = 8  # cores; a node is not cut finer


class Rung(NamedTuple):
    nodes: float
    walltime: float


def _minutes(seconds: float) -> float:
    return math.ceil(seconds / 60 - 1e-9) * 60.0


class Ladder:
    """For some of a pool's tasks, all of which fit in a node."""

    def __init__(self, demand: Demand, wanted: Wanted, items: np.ndarray, machine: Machine) -> None:
        self._demand, self._wanted, self._items, self._machine = demand, wanted, items, machine
        self.pool, seconds = demand.pool(wanted, items), demand.seconds[items]
        self._mean = np.average(
            demand.vectors[demand.choice_of[items]], axis=0, weights=seconds + 1e-9
        )
        self._largest = demand.vectors[np.unique(demand.choice_of[wanted.items])].max(axis=0)
        self._workers = max(1, int(how_many_fit(self.pool.room, self._mean)))  # on a node
        self._overhead = max(1, self.pool.startup + float(seconds.mean()) / 2)  # for each node

    @property
    def nodes_wanted(self) -> float:
        """The most that are worth having in the queue at once."""
        affordable = (_STAKE * self.pool.work + BALANCED_SPARE) / self._overhead
        return min(affordable, len(self._items) / self._workers, 2 * self.pool.nodes_at_once)

    def _widths(self) -> list[float]:
        pool = self.pool
        scarcity = max(1, MOST_WAITING / pool.limits.jobs_at_once)
        widest = scarcity * min(
            pool.work / self._overhead / _OVERHEADS_IN_WIDEST,
            usable_count(pool.queue, pool.node) * _PART_OF_MACHINE,
        )
        widest = max(widest, min(1, len(self._items) / self._workers))
        widest = min(widest, pool.most_nodes, pool.nodes_at_once, STARTUP_STEP - 1)
        least = 1 if pool.queue.exclusive else min(1, widest, _SMALLEST_PART / pool.node.cores)
        widths = [max(least, widest * part) for part in _WIDTHS]
        if pool.limits.min_nodes > 1:
            widths = [max(each, pool.limits.min_nodes) for each in widths]
        return [each if each < 1 else int(each + 0.4) for each in widths]

    def _lengths(self, narrowest: float) -> list[float]:
        pool, promised = self.pool, self._demand.promised[self._items]
        shortest = max(5 * pool.startup, pool.startup + 1.3 * float(np.quantile(promised, 0.9)) + 3)
        alone = pool.startup + 1.3 * pool.work / narrowest
        longest = max(3 * shortest, min(_LONGEST, alone))
        longest = max(longest, pool.startup + 1.5 * float(self._demand.seconds[self._items].max()))
        longest = min(pool.limits.time, max(longest, pool.startup + 30 + float(promised.max())))
        shortest = min(longest, max(shortest, longest / _LONGEST_OVER_SHORTEST))
        lengths = np.geomspace(longest, shortest, _LENGTHS)
        least = _minutes(max(1, pool.limits.min_time))
        return [min(pool.limits.time, max(least, _minutes(each))) for each in lengths]

    def rungs(self, waiting: Sequence[Job]) -> list[PlannedJob]:
        """Those that the waiting jobs lack most. Easy ones start first, and need replacing most."""
        widths = self._widths()
        lengths = self._lengths(widths[-1])
        if self._machine.fills_gaps:  # the scheduler then finds the length by itself
            ladder = Counter(Rung(nodes, lengths[0]) for nodes in widths)
        else:
            ladder = Counter(Rung(nodes, length) for length in lengths for nodes in widths)
        have = Counter(_nearest(ladder, job) for job in waiting)
        nodes, chosen = sum(job.share or 1 for job in waiting), list[Rung]()
        while len(waiting) + len(chosen) < MOST_WAITING:
            lacking = {rung.walltime for rung in ladder} - {rung.walltime for rung in have}
            if nodes >= self.nodes_wanted and not lacking:
                break
            among = [each for each in ladder if each.walltime in lacking] or list(ladder)
            chosen.append(rung := min(among, key=lambda each: have[each] / ladder[each]))
            have[rung] += 1
            nodes += rung.nodes
        least = lengths[-1] if self._machine.fills_gaps and lengths[-1] < lengths[0] else None
        return self._jobs(chosen, least)

    def gap_fillers(self, waiting: Sequence[Job], outlasted: float) -> list[PlannedJob]:
        """For tasks with unknown times, whose long jobs are kept off nodes that are idle."""
        pool = self.pool
        nodes = min(pool.limits.min_nodes, self._widths()[0])
        least = max(pool.limits.min_time, 3 * outlasted, 3 * pool.startup)
        have = {job.walltime for job in waiting}
        lengths = [
            each
            for each in GAP_FILLERS
            if least <= each < min(pool.limits.time, UNKNOWN_WALL) and each not in have
        ]
        return self._jobs([Rung(nodes, each) for each in lengths], None)

    def narrower(self, waiting: Sequence[Job]) -> list[PlannedJob]:
        """A job of half the width of the narrowest that waits, if there can be one."""
        shapes = [job.shape for job in waiting if job.shape]
        least = min(shapes, key=lambda shape: shape.nodes * shape.cores)
        nodes = least.nodes // 2 or least.cores / self.pool.capacity.cores / 2
        (job,) = self._jobs([Rung(nodes, min(least.walltime, self._lengths(nodes)[0]))], None)
        return [job] if job.shape.nodes * job.shape.cores < least.nodes * least.cores else []

    def _jobs(self, rungs: list[Rung], min_walltime: float | None) -> list[PlannedJob]:
        return [
            self._job(rung, self._items[at % len(self._items) :: len(rungs)], min_walltime)
            for at, rung in enumerate(rungs)
        ]

    def _job(self, rung: Rung, items: np.ndarray, min_walltime: float | None) -> PlannedJob:
        """`items` are its likely tasks, if they fit."""
        pool, demand = self.pool, self._demand
        nodes, each = math.ceil(rung.nodes), max(1, round(self._workers * min(1, rung.nodes)))
        used = np.minimum(pool.room, np.maximum(self._mean * each, self._largest))
        usable = max(1, rung.walltime - pool.startup)
        items = items[demand.promised[items] <= usable]
        seconds = np.minimum(demand.seconds[items], usable)
        count = max(1, int(np.searchsorted(np.cumsum(seconds), nodes * each * usable)))
        items, seconds = items[:count], seconds[:count]
        order = np.argsort(-seconds, kind="stable")
        items, seconds = items[order], seconds[order]
        lanes = level(seconds, nodes * each) if len(items) else np.zeros(0, dtype=int)
        loads = np.bincount(lanes, seconds, nodes * each)
        kinds, booked = np.unique(demand.choice_of[items], return_inverse=True)
        total = min(rung.walltime, pool.startup + max(1, float(loads.max())))
        shape = Shape(
            queue=pool.queue.name,
            account=pool.queue.account,
            directives=self._wanted.needs.directives,
            gpu_model=self._wanted.option.gpu_model,
            kind=self._wanted.option.kind,
            nodes=nodes,
            cores=0,
            walltime=rung.walltime,
            min_walltime=min_walltime,
        )
        return PlannedJob(
            shape=sized(shape, pool, used),
            layout=Layout(
                tasks=demand.ids[items].tolist(),
                seconds=seconds.tolist(),
                workers=lanes.tolist(),
                booked=booked.tolist(),
                bookings=[demand.bookings[kind] for kind in kinds],
                worker_nodes=[worker // each for worker in range(nodes * each)],
            ),
            seconds=total,
            node_hours=nodes * float(pool.share(used)) * total / 3600,
            procs_per_node=each,
            imbalance=float(loads.max() / loads[loads > 0].mean()) if loads.any() else 1,
            priority=int(demand.priorities[self._items].max()),
            resource_class=self._wanted.option.resource_class,
            pool=self._wanted.name,
        )


def _nearest(ladder: Counter[Rung], job: Job) -> Rung:
    def distance(rung: Rung) -> float:
        wide = math.log(rung.nodes / (job.share or 1))
        return abs(wide) + abs(math.log(rung.walltime / (job.walltime or UNKNOWN_WALL)))

    return min(ladder, key=distance)
