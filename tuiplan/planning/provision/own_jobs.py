"""Jobs for tasks that run alone: one for each task, of that task's size."""

import numpy as np

from tuiplan.planning.pack.drafts import Draft, drafts
from tuiplan.planning.pack.packing import Packing
from tuiplan.planning.pack.workload import Pool

MOST_PLANNED = 500  # in a pool at once; the others are planned as those jobs go out


def one_for_each(pool: Pool) -> list[Draft]:
    """Draft a job for each task. All the pool's tasks must have the same booking."""
    (width,) = pool.widths
    each = np.arange(pool.count)
    packing = Packing(pool, [each], [each], np.full(pool.count, width.span))
    return drafts(packing, list(each[:, None]), pool.fewest_nodes) or []
