"""Groups a packing's blocks into jobs."""

import math
from typing import NamedTuple

import numpy as np

from tuiplan.planning.fit.limits import startup
from tuiplan.planning.pack.packing import Packing
from tuiplan.planning.pack.workload import Workload


class Draft(NamedTuple):
    """A job, before its tasks are listed and its request is sized."""

    packing: Packing
    blocks: np.ndarray
    nodes: int
    used: np.ndarray  # of its fullest node
    busiest: float  # the time of its busiest worker
    seconds: float  # that, and its start-up
    share: float  # nodes, or the part of them that it pays for

    @property
    def cost(self) -> float:
        return self.share * self.seconds

    def split(self, count: int) -> list["Draft"]:
        """Return so many narrower jobs of the same length. Each block must be one node."""
        if count <= 1:
            return [self]
        paid = self.share / self.nodes
        return [
            self._replace(blocks=blocks, nodes=len(blocks), share=paid * len(blocks))
            for blocks in np.array_split(self.blocks, count)
        ]


def runs_of_blocks(packing: Packing, worth: float) -> list[np.ndarray]:
    """Sort the blocks, busiest first, and cut wherever a job of its own saves over `worth`."""
    workload = packing.workload
    shares, min_nodes = workload.share(packing.used), workload.limits.min_nodes
    runs, todo = [], [np.lexsort((-shares, -packing.loads))]
    while todo:
        run = todo.pop()
        seconds, nodes = packing.loads[run] + workload.startup, np.cumsum(packing.spans[run])
        # For a cut after each block, the nodes that are paid for before it and after it.
        heads = np.maximum(nodes, min_nodes) * np.maximum.accumulate(shares[run])
        largest_after = np.maximum.accumulate(shares[run][::-1])[-2::-1]
        tails = np.maximum(nodes[-1] - nodes[:-1], min_nodes) * largest_after
        costs = heads[:-1] * seconds[0] + tails * seconds[1:]
        if len(costs) and costs.min() < heads[-1] * seconds[0] - worth:
            cut = int(costs.argmin()) + 1
            todo += [run[cut:], run[:cut]]
        else:
            runs.append(run)
    return runs


def cut_into_jobs(packing: Packing, runs: list[np.ndarray], most_nodes: float) -> list[Draft]:
    """Cut each run into even jobs. Returns none if one would start too slowly to end in time."""
    workload = packing.workload
    blocks = np.concatenate(runs)
    nodes_through = np.cumsum(packing.spans[blocks])
    firsts, first = [], 0
    for run_end in np.cumsum([len(run) for run in runs]):
        while first < run_end:
            firsts.append(first)
            before = nodes_through[first - 1] if first else 0
            left = nodes_through[run_end - 1] - before
            nodes = max(math.ceil(left / math.ceil(left / most_nodes)), workload.fewest_nodes)
            reach = int(nodes_through.searchsorted(before + nodes, "right"))
            first = min(run_end, max(first + 1, reach))
    counts = np.maximum(np.add.reduceat(packing.spans[blocks], firsts), workload.limits.min_nodes)
    used = np.maximum.reduceat(packing.used[blocks], firsts)
    busiest = np.maximum.reduceat(packing.loads[blocks], firsts)
    shares = counts * workload.share(used)
    drafts = []
    for index, (first, end) in enumerate(zip(firsts, [*firsts[1:], len(blocks)], strict=True)):
        nodes, load, share = int(counts[index]), float(busiest[index]), float(shares[index])
        seconds = startup(workload.node, nodes) + load
        if nodes > workload.step_nodes and seconds - workload.startup > workload.max_horizon:
            return []
        drafts.append(Draft(packing, blocks[first:end], nodes, used[index], load, seconds, share))
    return drafts


def one_job_each(workload: Workload) -> list[Draft]:
    """Draft a job for each task. All the tasks must have the same booking."""
    (width,) = workload.widths
    numbers = np.arange(workload.count)
    packing = Packing(workload, [numbers], [numbers], np.full(workload.count, width.span))
    return cut_into_jobs(packing, list(numbers[:, None]), workload.fewest_nodes)
