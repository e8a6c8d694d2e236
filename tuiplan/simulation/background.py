"""Makes up other users' jobs: mostly small and short, and asking for more time than they use."""

import math
import random
from collections.abc import Iterator
from itertools import count

from tuiplan.simulation.job import SimJob


def other_users(
    seed: int, units: int, start: float, load: float, node: int = 1, hours: float = 1
) -> Iterator[SimJob]:
    """Yield endless arrivals that keep `load` of the machine busy. A node has `node` units."""
    rng, submit = random.Random(seed), start
    for number in count(1):
        nodes = min(max(1, units // node // 3), int(2 ** rng.expovariate(0.8)))
        run = math.ceil(min(6, rng.lognormvariate(-0.8, 0.9)) * hours * 3600)
        yield SimJob(
            f"other-{number}", submit, run, math.ceil(run * rng.uniform(1.1, 2.5)), nodes * node
        )
        submit += math.ceil(rng.uniform(0.2, 1.8) * run * nodes * node / (units * load))
