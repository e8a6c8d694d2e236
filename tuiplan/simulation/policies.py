"""Policies: first come first served, EASY backfilling, and Cobalt's utility scheduling."""

import math
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from tuiplan.model.errors import InputError
from tuiplan.simulation.cluster import Cluster, Policy
from tuiplan.simulation.job import SimJob
from tuiplan.simulation.machines import Drain, Pool


def fcfs(cluster: Cluster) -> None:
    waiting = cluster.waiting
    while waiting and (placement := cluster.place(waiting[0])):
        cluster.start(waiting[0], placement, "it is first in the queue")


def shadow(cluster: Cluster, job: SimJob) -> tuple[float, int]:
    """When a job fits in a pool, by the others' requests, and the nodes that are then spare."""
    assert isinstance(cluster.machine, Pool)
    at, free = cluster.now, len(cluster.machine.free)
    busy = [(until, other.nodes) for until, _, other in cluster.running]
    if cluster.repairs:
        busy = sorted(busy + [(until, len(units)) for until, units in cluster.repairs])
    for until, nodes in busy:
        if free >= job.nodes and until > at:
            break
        at, free = max(at, until), free + nodes
    return at, free - job.nodes


def easy(cluster: Cluster) -> None:
    fcfs(cluster)
    if len(cluster.waiting) < 2:
        return
    if not isinstance(cluster.machine, Pool):
        _easy_in_partitions(cluster)
        return
    free, head = cluster.machine.free, cluster.waiting[0]
    idle = len(free)
    if not (small := [job for job in cluster.waiting if job.nodes <= idle] if idle else None):
        return
    at, spare = shadow(cluster, head)
    for job in small:
        in_time = cluster.now + job.request <= at
        if (in_time or job.nodes <= spare) and (placement := cluster.place(job)):
            spare -= 0 if in_time else job.nodes
            how = "ends before" if in_time else "fits beside"
            cluster.start(
                job,
                placement,
                (cluster.explain and f"backfilled, as it {how} job {head.name} at {at:.0f}") or "",
            )


def _easy_in_partitions(cluster: Cluster) -> None:
    head, drain = cluster.waiting[0], cluster.machine.drain(cluster.now, cluster.busy())
    drain.close_for(head)
    for job in list(islice(cluster.waiting, 1, None)):
        _try(cluster, drain, job, f"backfilled around job {head.name}", backfill=True)


def _try(cluster: Cluster, drain: Drain, job: SimJob, why: str, *, backfill: bool = False) -> bool:
    alarm = cluster.failures.alarm(job, cluster.now) if cluster.failures else None
    if placement := drain.place(job, alarm, backfill=backfill):
        cluster.start(job, placement, why)
    return placement is not None


class Waiting(NamedTuple):
    """What a utility function is told of a job. Times are seconds."""

    wait: float
    request: float
    nodes: int
    user: str
    project: str
    queue_priority: float
    job_id: int  # counts submissions
    drain_wait: float  # until there would be room for it


Utility = Callable[[Waiting], float | tuple[float, float]]  # a score, perhaps with a threshold


class UtilityPolicy:
    """A pass starts one job at most, and passes are made until one starts none."""

    def __init__(self, utility: Utility, *, needs_drain_wait: bool = False) -> None:
        self._utility = utility
        self._needs_drain_wait = needs_drain_wait
        self._said: dict[SimJob, str] = {}

    def __call__(self, cluster: Cluster) -> None:
        while cluster.waiting and self._pass(cluster):
            pass

    def _scored(self, job: SimJob, now: float, drain: Drain) -> tuple[float, float, SimJob]:
        drain_wait = drain.wait(job) if self._needs_drain_wait else 0
        facts = (
            job.request,
            job.nodes,
            job.user,
            job.project,
            job.priority,
            job.number,
            drain_wait,
        )
        answer = self._utility(Waiting(now - job.queued, *facts))
        return (*answer, job) if isinstance(answer, tuple) else (answer, answer, job)

    def _pass(self, cluster: Cluster) -> bool:
        if isinstance(cluster.machine, Pool) and not cluster.explain:
            idle = len(cluster.machine.free)
            if all(job.nodes > idle for job in cluster.waiting):
                return False
        drain = cluster.machine.drain(cluster.now, cluster.busy())
        ranked = sorted(
            (self._scored(job, cluster.now, drain) for job in cluster.waiting),
            key=lambda each: -each[0],
        )
        tried = 0  # what could not start cannot later in the pass either, as ever more is closed
        for at, (score, threshold, leader) in enumerate(ranked):
            if at >= tried and _try(
                cluster, drain, leader, f"it leads, with a score of {score:.4g}"
            ):
                return True
            if (
                (closed := drain.close_for(leader))
                and cluster.explain
                and self._said.get(leader) != closed
            ):
                self._said[leader] = closed
                cluster.say(
                    f"job {leader.name} leads with {score:.4g} and cannot start: draining {closed}"
                )
            tried = max(tried, at + 1)
            while tried < len(ranked) and ranked[tried][0] >= threshold:
                other, _, job = ranked[tried]
                if _try(
                    cluster,
                    drain,
                    job,
                    f"its score of {other:.4g} meets job {leader.name}'s threshold",
                ):
                    return True
                tried += 1
        why = "backfilled, as it ends before what is drained is needed"
        return any(_try(cluster, drain, job, why, backfill=True) for _, _, job in ranked)


def _wfp(job: Waiting) -> tuple[float, float]:
    score = (job.wait / job.request) ** 2 * job.nodes
    return score, 0.75 * score


UTILITIES: dict[str, Utility] = {
    "cobalt": lambda job: job.queue_priority + 1 / (job.job_id + 1),
    "wfp": _wfp,
    "wfp3": lambda job: (job.wait / job.request) ** 3 * job.nodes,
    "unicef": lambda job: job.wait / (math.log2(max(2, job.nodes)) * job.request),
}
NAMES = ("fcfs", "easy", *UTILITIES)


def policy_named(name: str) -> Policy:
    name = {"default": "cobalt"}.get(name.lower(), name.lower())
    if name in UTILITIES:
        return UtilityPolicy(UTILITIES[name])
    if name not in NAMES:
        raise InputError(f"unknown policy {name!r}: use {', '.join(NAMES)}, or a Python file")
    return fcfs if name == "fcfs" else easy
