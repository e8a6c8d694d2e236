"""Turning drafts into planned jobs, with their tasks listed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from tuiplan.model.job import Shape
from tuiplan.model.plan import Booking, Layout, PlannedJob
from tuiplan.planning.pack.drafts import Draft
from tuiplan.planning.pack.packing import Packing
from tuiplan.planning.pack.workload import LFS, Pool


@dataclass(frozen=True)
class Columns:
    """For each task, by its position in the work."""

    ids: np.ndarray
    seconds: np.ndarray
    booked: np.ndarray
    bookings: list[Booking]
    followers: dict[int, list[int]]  # tasks that were packed as one with another of their tag


def planned_jobs(
    jobs: list[Draft], columns: Columns, shape: Shape
) -> Iterator[tuple[PlannedJob, np.ndarray]]:
    """Each job with its tasks' positions. `shape` gives what all of them share."""
    for packing in {id(job.packing): job.packing for job in jobs}.values():
        own = [job for job in jobs if job.packing is packing]
        yield from _of_one_packing(packing, own, columns, shape)


def _of_one_packing(
    packing: Packing, jobs: list[Draft], columns: Columns, shape: Shape
) -> Iterator[tuple[PlannedJob, np.ndarray]]:
    pool = packing.pool
    offsets = np.cumsum([0, *map(len, packing.block_of)])
    lane = np.concatenate([each + at for each, at in zip(packing.lane_of, offsets, strict=False)])
    items = np.concatenate([width.items for width in pool.widths])
    if columns.followers:
        extra = [columns.followers.get(item, []) for item in items.tolist()]
        lane = np.concatenate([lane, np.repeat(lane, [len(each) for each in extra])])
        items = np.concatenate([items, np.array([i for each in extra for i in each], dtype=int)])
    block = np.concatenate(packing.block_of)
    spans = np.repeat([width.span for width in pool.widths], np.diff(offsets))
    ranks = np.repeat([width.ranks for width in pool.widths], np.diff(offsets))
    job_of, last_node = np.zeros((2, len(packing.spans)), dtype=np.int64)
    for number, job in enumerate(jobs):
        job_of[job.blocks] = number
        last_node[job.blocks] = np.cumsum(packing.spans[job.blocks]) - 1
    # Number the workers that have tasks, job by job and node by node.
    lanes = np.flatnonzero(np.bincount(lane, minlength=len(block)))
    lanes = lanes[np.lexsort((last_node[block[lanes]], job_of[block[lanes]]))]
    worker_of = np.zeros(len(block), dtype=np.int64)
    worker_of[lanes] = np.arange(len(lanes))
    order = np.argsort(worker_of[lane], kind="stable")
    items, workers = items[order], worker_of[lane[order]]
    first_workers = np.searchsorted(job_of[block[lanes]], np.arange(len(jobs) + 1))
    first_items = np.searchsorted(workers, first_workers)
    nodes = last_node[block[lanes]] - spans[lanes] + 1
    for number, job in enumerate(jobs):
        mine, its = (
            slice(*first_items[number : number + 2]),
            slice(*first_workers[number : number + 2]),
        )
        if not len(items[mine]):
            continue
        kinds, booked = np.unique(columns.booked[items[mine]], return_inverse=True)
        seconds = columns.seconds[items[mine]]
        layout = Layout(
            tasks=columns.ids[items[mine]].tolist(),
            seconds=seconds.tolist(),
            workers=(workers[mine] - its.start).tolist(),
            booked=booked.tolist(),
            bookings=[columns.bookings[kind] for kind in kinds],
            worker_nodes=nodes[its].tolist(),
        )
        mean = float(seconds.sum()) / len(layout.worker_nodes)
        # A worker that has one long task has no others to make up for an error in it.
        longest = np.bincount(workers[mine] - its.start, seconds**2).max()
        planned = PlannedJob(
            shape=_shape(job, shape, job.busiest**2 / longest if longest else 1),
            layout=layout,
            seconds=job.seconds,
            node_hours=job.cost / 3600,
            procs_per_node=int(np.bincount(nodes[its], ranks[lanes[its]]).max()),
            imbalance=max(1.0, job.busiest / mean) if mean else 1.0,
        )
        yield planned, items[mine]


def _shape(job: Draft, common: Shape, tasks_per_worker: float) -> Shape:
    pool = job.packing.pool
    walltime = pool.walltime(job.nodes, job.busiest, tasks_per_worker)
    return sized(replace(common, nodes=job.nodes, walltime=walltime), pool, job.used)


def sized(shape: Shape, pool: Pool, used: np.ndarray) -> Shape:
    """Asking for what it takes to use so much of each node."""
    size = pool.to_ask(used, shape.nodes)
    return replace(
        shape,
        via=pool.queue.via,
        exclusive=pool.queue.exclusive,
        cores=size.cores,
        memory=math.ceil(size.mem) if pool.capacity.mem < math.inf else None,
        gpus=size.gpus,
        lfs=math.ceil(used[LFS]),
        slots=None if shape.alone else pool.slots(size, shape.nodes),
    )
