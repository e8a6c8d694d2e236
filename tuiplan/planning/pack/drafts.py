"""Grouping a packing's blocks into jobs."""

import math
from typing import NamedTuple

import numpy as np

from tuiplan.planning.fit.limits import startup
from tuiplan.planning.pack.packing import Packing


class Draft(NamedTuple):
    """A job, before its tasks are listed."""

    packing: Packing
    blocks: np.ndarray
    nodes: int
    used: np.ndarray  # of its fullest node
    busiest: float
    seconds: float
    share: float  # nodes, or the part of them that it pays for

    @property
    def cost(self) -> float:
        return self.share * self.seconds


def runs_of_blocks(packing: Packing, worth: float) -> list[np.ndarray]:
    """Blocks, busiest first, cut wherever a job of its own saves more than `worth`."""
    pool, shares = packing.pool, packing.pool.share(packing.used)
    runs, todo = [], [np.lexsort((-shares, -packing.loads))]
    while todo:
        run = todo.pop()
        seconds, nodes = packing.loads[run] + pool.startup, np.cumsum(packing.spans[run])
        rest = nodes[-1] - nodes[:-1]
        heads = np.maximum(nodes, pool.limits.min_nodes) * np.maximum.accumulate(shares[run])
        tails = (
            np.maximum(rest, pool.limits.min_nodes)
            * np.maximum.accumulate(shares[run][::-1])[-2::-1]
        )
        costs = heads[:-1] * seconds[0] + tails * seconds[1:]
        if len(costs) and costs.min() < heads[-1] * seconds[0] - worth:
            cut = int(costs.argmin()) + 1
            todo += [run[cut:], run[:cut]]
        else:
            runs.append(run)
    return runs


def drafts(packing: Packing, runs: list[np.ndarray], size: float) -> list[Draft] | None:
    """Cut each run into even jobs of at most `size` nodes. None if one would start too slowly."""
    pool = packing.pool
    order = np.concatenate(runs)
    ends = np.cumsum(packing.spans[order])
    firsts, at = [], 0
    for last in np.cumsum([len(run) for run in runs]):
        while at < last:
            firsts.append(at)
            before = ends[at - 1] if at else 0
            left = ends[last - 1] - before
            nodes = max(math.ceil(left / math.ceil(left / size)), pool.fewest_nodes)
            at = min(last, max(at + 1, int(ends.searchsorted(before + nodes, "right"))))
    counts = np.maximum(np.add.reduceat(packing.spans[order], firsts), pool.limits.min_nodes)
    used = np.maximum.reduceat(packing.used[order], firsts)
    busiest = np.maximum.reduceat(packing.loads[order], firsts)
    shares = counts * pool.share(used)
    jobs = []
    for index, (first, last) in enumerate(zip(firsts, [*firsts[1:], len(order)], strict=True)):
        nodes, load = int(counts[index]), float(busiest[index])
        seconds = startup(pool.node, nodes) + load
        if nodes > pool.step_nodes and seconds - pool.startup > pool.max_horizon:
            return None
        share = float(shares[index])
        jobs.append(Draft(packing, order[first:last], nodes, used[index], load, seconds, share))
    return jobs
