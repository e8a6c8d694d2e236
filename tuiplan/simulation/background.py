"""Other users' jobs, made up: mostly small and short, with requests well above their run times."""

import math
import random
from collections.abc import Iterator
from itertools import count

from tuiplan.simulation.job import SimJob


def other_users(
    seed: int, units: int, start: float, load: float, node: int = 1, hours: float = 1
) -> Iterator[SimJob]:
    """Endless arrivals that would keep `load` of the machine busy. `node` is a node's units."""
    rng, at = random.Random(seed), start
    for number in count(1):
        nodes = min(max(1, units // node // 3), int(2 ** rng.expovariate(0.8)))
        run = math.ceil(min(6, rng.lognormvariate(-0.8, 0.9)) * hours * 3600)
        yield SimJob(
            f"other-{number}", at, run, math.ceil(run * rng.uniform(1.1, 2.5)), nodes * node
        )
        at += math.ceil(rng.uniform(0.2, 1.8) * run * nodes * node / (units * load))
