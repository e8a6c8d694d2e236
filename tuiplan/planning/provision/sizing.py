"""Adapting the planner's jobs to pools, in which a job may take other tasks than its own."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from tuiplan.model.job import Job, Shape
from tuiplan.model.machine import Machine
from tuiplan.model.plan import Layout, PlannedJob
from tuiplan.planning.fit.job_space import longest_allowed, time_for_tasks
from tuiplan.planning.fit.limits import BALANCED_ALLOWANCE, BALANCED_SPARE, UNKNOWN_WALL
from tuiplan.planning.pack.layouts import sized
from tuiplan.planning.pack.workload import Pool
from tuiplan.rules.asking import queue_of
from tuiplan.rules.limits import applying, broken_by, tightest

_MOST_PARTS = 16
_AMPLE, _AMPLE_AT_LEAST = 4, 2 * 3600  # times the planned walltime; seconds


def _with_walltime(job: PlannedJob, seconds: float, machine: Machine) -> PlannedJob:
    seconds = min(longest_allowed(job.shape, machine), math.ceil(seconds / 60) * 60.0)
    return replace(job, shape=replace(job.shape, walltime=max(seconds, job.shape.walltime)))


def long_enough(job: PlannedJob, machine: Machine, longest: float, after: float) -> PlannedJob:
    """For a runner to start its longest task, and for so many seconds of what comes after."""
    if math.isinf(job.shape.walltime):
        return job
    if after > 0:
        job = _with_walltime(job, job.shape.walltime + after, machine)
    while (lacking := longest - time_for_tasks(job.shape, machine)) > 0:
        if job.shape.walltime >= longest_allowed(job.shape, machine):
            break
        job = _with_walltime(job, job.shape.walltime + max(1, lacking), machine)
    return job


def with_time_to_spare(
    job: PlannedJob, machine: Machine, most: float, *, outlasted: bool
) -> PlannedJob:
    """Where a job starts at once, time that it does not use costs nothing."""
    if "max_time" not in tightest(
        applying(machine, queue_of(job.shape, machine))
    ):  # a guess might be refused
        return job
    # Under a limit on running minutes, it would keep other jobs waiting, or wait for them.
    most = min(most, longest_allowed(job.shape, machine, 1 / _MOST_PARTS))
    ample = max(_AMPLE * job.shape.walltime, _AMPLE_AT_LEAST)
    return _with_walltime(job, min(math.inf if outlasted else ample, UNKNOWN_WALL, most), machine)


def _used(shape: Shape) -> np.ndarray:
    return np.array([shape.cores, shape.memory or 0, shape.gpus, shape.lfs], dtype=float)


def _resized(job: PlannedJob, pool: Pool, used: np.ndarray) -> PlannedJob:
    node_hours = job.shape.nodes * float(pool.share(used)) * job.seconds / 3600
    return replace(job, shape=sized(job.shape, pool, used), node_hours=node_hours)


def wide_enough(
    job: PlannedJob, pool: Pool, wishes: Sequence[np.ndarray], machine: Machine
) -> PlannedJob:
    """With the first of these on each node that wastes little, for tasks that come later."""
    for wish in wishes:
        wider = _resized(job, pool, np.maximum(_used(job.shape), np.minimum(pool.room, wish)))
        growth = wider.node_hours / max(job.node_hours, 1e-9)
        is_filled = len(job.layout.tasks) >= 2 * growth * len(job.layout.worker_nodes)
        allowed = BALANCED_ALLOWANCE * job.node_hours + BALANCED_SPARE / 3600
        if (is_filled or wider.node_hours <= allowed) and not broken_by(wider.shape, machine):
            return wider
    return job


def beside(job: PlannedJob, pool: Pool, running: Sequence[Job], largest: np.ndarray) -> PlannedJob:
    """With no queue to wait in, a job takes what the running ones have left of the host."""
    free = pool.room - sum(_used(each.shape) for each in running if each.shape)
    if running and job.shape.nodes == 1 and (free >= largest).all():
        return _resized(job, pool, np.minimum(_used(job.shape), free))
    return job


def split(jobs: list[PlannedJob], slots: float, min_nodes: int) -> list[PlannedJob]:
    """Into as many as may be out at once, so that a straggler holds few nodes."""
    nodes = sum(job.shape.nodes for job in jobs)
    parts = min(slots, _MOST_PARTS)
    if parts <= len(jobs):
        return jobs
    size = max(min_nodes, math.ceil(nodes / parts))
    while sum(max(1, job.shape.nodes // size) for job in jobs) > parts:
        size += 1
    return [part for job in jobs for part in _parts(job, max(1, job.shape.nodes // size))]


def _parts(job: PlannedJob, count: int) -> Iterator[PlannedJob]:
    if count == 1 or job.shape.shares == 1:
        yield job
        return
    layout = job.layout
    workers, homes = np.array(layout.workers), np.array(layout.worker_nodes)
    columns = [np.array(each) for each in (layout.tasks, layout.seconds, layout.booked)]
    for nodes in np.array_split(np.arange(job.shape.nodes), count):
        own = np.flatnonzero(np.isin(homes, nodes))
        if not len(own):
            continue
        mine = np.isin(workers, own)
        tasks, seconds, booked = (column[mine].tolist() for column in columns)
        lanes = np.searchsorted(own, workers[mine])
        loads = np.bincount(lanes, seconds)
        yield replace(
            job,
            shape=replace(job.shape, nodes=len(nodes)),
            layout=Layout(
                *(tasks, seconds, lanes.tolist(), booked),
                *(layout.bookings, (homes[own] - nodes[0]).tolist()),
            ),
            node_hours=job.node_hours * len(nodes) / job.shape.nodes,
            imbalance=float(loads.max() / loads.mean()) if loads.any() else 1,
        )
