"""The first jobs for tasks whose times are unknown: wide, yet cheap if the tasks prove instant."""

import math

import numpy as np

from tuiplan.planning.fit.limits import UNKNOWN_WALL
from tuiplan.planning.pack.drafts import Draft, drafts
from tuiplan.planning.pack.packing import Packing
from tuiplan.planning.pack.workload import Pool

_STAKE = 30 * 60  # node-seconds of start-up that may turn out to be wasted
_FEWEST_NODES = 4
_MOST_NODES = 32
_MOST_JOBS = 8
_USEFUL_WALLTIME = 3600  # a small budget buys fewer nodes rather than shorter jobs


def first_width(pool: Pool, budget: float) -> int:
    """The nodes to hold until something is known. `budget` is in node-seconds."""
    nodes = min(max(_STAKE / max(pool.startup, 1), _FEWEST_NODES), _MOST_NODES)
    affordable = budget / min(_USEFUL_WALLTIME, pool.limits.time)
    return max(pool.fewest_nodes, int(min(nodes, affordable)))


def longest_walltime(pool: Pool, nodes: float, budget: float) -> float:
    """What is allowed and affordable, so that a long task is not cut off."""
    affordable = min(UNKNOWN_WALL, budget / nodes)
    least = math.ceil(max(pool.limits.min_time, pool.startup + 1) / 60) * 60
    return min(pool.limits.time, max(least, affordable // 60 * 60))


def small_jobs(packing: Packing, slots: float) -> list[Draft]:
    """Small jobs start sooner, and a long task then holds few nodes."""
    pool = packing.pool
    size = math.ceil(int(packing.spans.sum()) / min(slots, _MOST_JOBS))
    size = int(min(size, pool.most_nodes, pool.step_nodes))
    return drafts(packing, [np.arange(len(packing.spans))], size) or []
