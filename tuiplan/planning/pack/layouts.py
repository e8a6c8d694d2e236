"""Lists the tasks of drafted jobs, worker by worker."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tuiplan.model.plan import Booking, Layout
from tuiplan.planning.pack.drafts import Draft


@dataclass(frozen=True)
class Columns:
    """What a layout says of each task, by its position in the work."""

    ids: np.ndarray
    seconds: np.ndarray
    booked: np.ndarray  # index into `bookings`
    bookings: list[Booking]
    # For a task that stands in for others of its tag in a packing: those others.
    riders: dict[int, list[int]] = field(default_factory=dict)

    def with_riders(self, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the tasks and then their riders, and for each the index of its stand-in."""
        indices = np.arange(len(tasks))
        if not self.riders:
            return tasks, indices
        riders = [self.riders.get(task, []) for task in tasks.tolist()]
        more = np.array([rider for party in riders for rider in party], dtype=int)
        stand_ins = np.repeat(indices, [len(party) for party in riders])
        return np.concatenate([tasks, more]), np.concatenate([indices, stand_ins])

    def layout(self, tasks: np.ndarray, workers: np.ndarray, worker_nodes: np.ndarray) -> Layout:
        bookings, booked = np.unique(self.booked[tasks], return_inverse=True)
        return Layout(
            tasks=self.ids[tasks].tolist(),
            seconds=self.seconds[tasks].tolist(),
            workers=workers.tolist(),
            booked=booked.tolist(),
            bookings=[self.bookings[index] for index in bookings],
            worker_nodes=worker_nodes.tolist(),
        )


class Placed(NamedTuple):
    """A drafted job with its tasks."""

    draft: Draft
    tasks: np.ndarray
    workers: np.ndarray  # for each task
    worker_nodes: np.ndarray
    procs_per_node: int


def imbalance(loads: np.ndarray) -> float:
    """Return the busiest worker's time over the mean of those that have work."""
    return max(1.0, float(loads.max() / loads[loads > 0].mean())) if loads.any() else 1.0


def place_tasks(drafts: list[Draft], columns: Columns) -> Iterator[Placed]:
    """Yield each draft that has any tasks, with them."""
    by_packing = defaultdict(list)
    for draft in drafts:
        by_packing[id(draft.packing)].append(draft)
    for siblings in by_packing.values():
        yield from _place_one_packing(siblings, columns)


def _place_one_packing(drafts: list[Draft], columns: Columns) -> Iterator[Placed]:
    packing = drafts[0].packing
    widths = packing.workload.widths
    # Number the lanes of all widths in one sequence.
    counts = [len(blocks) for blocks in packing.block_of]
    offsets = np.cumsum(counts) - counts
    lane_of = np.concatenate([*map(np.add, packing.lane_of, offsets)])
    block_of = np.concatenate(packing.block_of)
    spans = np.repeat([width.span for width in widths], counts)
    ranks = np.repeat([width.ranks for width in widths], counts)
    tasks, stand_ins = columns.with_riders(packing.workload.tasks)
    lane_of = lane_of[stand_ins]
    job_of, last_node = np.zeros((2, len(packing.spans)), dtype=np.int64)  # for each block
    for number, draft in enumerate(drafts):
        job_of[draft.blocks] = number
        last_node[draft.blocks] = np.cumsum(packing.spans[draft.blocks]) - 1
    # The lanes that have tasks become workers, numbered job by job and node by node.
    lanes = np.flatnonzero(np.bincount(lane_of, minlength=len(block_of)))
    lanes = lanes[np.lexsort((last_node[block_of[lanes]], job_of[block_of[lanes]]))]
    worker_of = np.zeros(len(block_of), dtype=np.int64)
    worker_of[lanes] = np.arange(len(lanes))
    order = np.argsort(worker_of[lane_of], kind="stable")
    tasks, workers = tasks[order], worker_of[lane_of[order]]
    first_workers = np.searchsorted(job_of[block_of[lanes]], np.arange(len(drafts) + 1))
    first_tasks = np.searchsorted(workers, first_workers)
    first_nodes = last_node[block_of[lanes]] - spans[lanes] + 1
    for number, draft in enumerate(drafts):
        its_tasks = slice(first_tasks[number], first_tasks[number + 1])
        its_workers = slice(first_workers[number], first_workers[number + 1])
        if len(nodes := first_nodes[its_workers]):
            procs = int(np.bincount(nodes, ranks[lanes[its_workers]]).max())
            numbered = workers[its_tasks] - its_workers.start
            yield Placed(draft, tasks[its_tasks], numbered, nodes, procs)
