"""Drafts the first jobs for tasks whose times are unknown: wide, yet cheap if they prove instant.

Budgets are in node-seconds.
"""

import math
from dataclasses import replace

import numpy as np

from tuiplan.planning import tuning
from tuiplan.planning.fit.limits import whole_minutes
from tuiplan.planning.pack.drafts import Draft, cut_into_jobs
from tuiplan.planning.pack.layouts import Columns
from tuiplan.planning.pack.outlook import Outlook
from tuiplan.planning.pack.packing import spread_over
from tuiplan.planning.pack.workload import Workload


def first_wave(
    workload: Workload, columns: Columns, outlook: Outlook, budget: float, nodes_out: int
) -> list[Draft]:
    """Draft one wave of jobs for all the tasks, or none if `nodes_out` are that wave already.

    A second wave would stake more on a mere guess, so the times in `columns` shrink to fit one.
    """
    lacking = min(_first_width(workload, budget), outlook.nodes) - nodes_out
    if nodes_out and lacking < workload.fewest_nodes:
        return []
    nodes = int(min(lacking, outlook.jobs * workload.most_nodes))
    packing = spread_over(workload, max(nodes, workload.fewest_nodes))
    nodes = int(packing.spans.sum())
    excess = packing.loads.max() / (longest_walltime(workload, nodes, budget) - workload.startup)
    if excess > 1:
        tasks, _ = columns.with_riders(workload.tasks)
        columns.seconds[tasks] /= excess
        widths = [replace(width, times=width.times / excess) for width in workload.widths]
        packing = replace(packing, workload=replace(workload, widths=widths))
    size = math.ceil(nodes / min(outlook.jobs, tuning.SCOUT_JOBS))
    size = int(min(size, workload.most_nodes, workload.step_nodes))
    return cut_into_jobs(packing, [np.arange(len(packing.spans))], size)


def _first_width(workload: Workload, budget: float) -> int:
    """Return the nodes to hold until something is known."""
    nodes = np.clip(tuning.SCOUT_STAKE / max(workload.startup, 1), *tuning.SCOUT_NODES)
    affordable = budget / min(tuning.SCOUT_USEFUL_WALLTIME, workload.limits.time)
    return max(workload.fewest_nodes, int(min(nodes, affordable)))


def longest_walltime(workload: Workload, nodes: float, budget: float) -> float:
    """Return what is allowed and affordable, so that a long task is not cut off."""
    affordable = min(tuning.UNKNOWN_WALL, budget / nodes) // 60 * 60
    shortest = whole_minutes(max(workload.limits.min_time, workload.startup + 1))
    return min(workload.limits.time, max(shortest, affordable))
