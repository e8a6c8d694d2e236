"""Campaigns through the real tick: among the KTH trace's jobs, and with poor estimates."""

import math
import os
import random
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np

from benchmarks.harness import report, shared
from tuiplan.demo.campaign import run_campaign, simulated_machine
from tuiplan.inputs.machine import find_machine_file, parse_machine_file
from tuiplan.inputs.traces import Trace, read_trace
from tuiplan.model.task import Needs, Task
from tuiplan.schedulers.simulated.backend import Simulated
from tuiplan.schedulers.simulated.runners import Doing
from tuiplan.simulation.cluster import Cluster
from tuiplan.simulation.job import SimJob
from tuiplan.simulation.machines import Pool
from tuiplan.simulation.policies import easy
from tuiplan.simulation.replay import fresh

TRACE = "reference/traces/KTH-SP2-1996.swf"
SIZES = (20, 100, 400)  # node-hours
MOMENTS = int(os.environ.get("TUIPLAN_BENCH_MOMENTS", "40"))
SEED = 2026  # the planner's constants were chosen on the moments of seed 1
KTH = """
scheduler = "simulated"
[node]
count = 100
cores = 1
startup = "2m"
[queues.batch]
max_nodes = 64
max_time = "12h"
submit_limit = 20
exclusive = true
"""


@cache
def _trace() -> Trace:
    return read_trace(shared(TRACE))


def _fixed(at: int, node_hours: float, count: int, nodes: int) -> float:
    """Minutes for perfectly divisible work in so many equal jobs."""
    run = 120 + node_hours * 3600 / count / nodes
    cluster = Cluster(Pool(100), easy, fresh(_trace().jobs))
    cluster.advance(at)
    jobs = [SimJob("fixed", at, run, 1.2 * run, nodes) for _ in range(count)]
    for job in jobs:
        cluster.submit(job)
    while not all(job.runs for job in jobs):
        cluster.advance(cluster.next_event)
    return (cluster.now - at) / 60


def trial(at: int, node_hours: int) -> tuple[float, float, float]:
    """Our finish and that of 20 jobs of 8, over one large job's; and our cost over the tasks'."""
    rng, needs = random.Random(at), Needs()
    tasks = [
        Task(f"work {number}", None, rng.uniform(300, 900), needs)
        for number in range(node_hours * 6)
    ]
    own = sum(task.time for task in tasks) / 3600
    file = parse_machine_file(KTH, "KTH")
    result = run_campaign(
        file, Simulated(simulated_machine(file), start=at, others=fresh(_trace().jobs)), tasks
    )
    assert result["done"] == len(tasks)
    large = _fixed(at, own, 1, 64)
    return result["minutes"] / large, _fixed(at, own, 20, 8) / large, result["node_hours"] / own


def busy(seed: int, moments: int, sizes: Sequence[int] = SIZES) -> None:
    rng, last = random.Random(seed), int(_trace().jobs[-1].submit)
    starts = [rng.randrange(last // 20, last * 19 // 20) for _ in range(moments)]
    with ProcessPoolExecutor(2) as pool:
        trials = np.array([list(pool.map(trial, starts, [size] * moments)) for size in sizes])
    ours, fixed, costs = np.log(trials[..., 0]), np.log(trials[..., 1]), trials[..., 2]
    for at, size in enumerate(sizes):
        report(
            f"{size} node-hours: finish over one large job's",
            math.exp(ours[at].mean()),
            detail=f"cost {costs[at].mean():.3f}; 20 jobs of 8: {math.exp(fixed[at].mean()):.3f}",
        )
    error = ours.mean(axis=0).std(ddof=1) / math.sqrt(moments)
    report(
        "all sizes: finish over one large job's",
        math.exp(ours.mean()),
        at_most=0.5,
        detail=f"standard error {error:.0%}; 20 jobs of 8: {math.exp(fixed.mean()):.3f}",
    )
    report("node-hours over the tasks' own, worst", costs.max(), at_most=1.25)


def poorly_known(estimated: bool) -> float:
    """Node-hours over the bound, for 50,000 tasks of 1 to 20 minutes on Cori."""
    rng, needs = random.Random(3), Needs()
    true = [60 + 1140 * rng.random() for _ in range(50_000)]
    tasks = [
        Task(f"work {at}", None, each * math.exp(rng.gauss(0, 0.3)) if estimated else None, needs)
        for at, each in enumerate(true)
    ]
    file = parse_machine_file(
        find_machine_file("cori-haswell").read_text() + '[planning]\nobjective = "cost"', "Cori"
    )
    cluster = Simulated(
        simulated_machine(file),
        start=1e9,
        behaviour=lambda entry, _: Doing(true[entry["task"] - 1]),
    )
    result = run_campaign(file, cluster, tasks)
    assert result["done"] == len(tasks)
    return result["node_hours"] / (
        (sum(true) + 120 * math.ceil(sum(true) / (718 * 60))) / 32 / 3600
    )


def main() -> None:
    report("estimates 30% off: node-hours over the bound", poorly_known(True), at_most=1.10)
    report("no estimates: node-hours over the bound", poorly_known(False), at_most=1.20)
    if shared(TRACE):
        busy(SEED, MOMENTS)
