"""Campaigns through the real tick: among the KTH trace's jobs, and with poor estimates."""

import importlib.util
import math
import os
import random
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from types import ModuleType

import numpy as np

from benchmarks.harness import report, shared
from tuiplan.demo.campaign import run_campaign, simulated_machine
from tuiplan.inputs.machine.machine_file import find_machine_file, parse_machine_file
from tuiplan.model.task import Needs, Task
from tuiplan.schedulers.simulated.backend import Simulated
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.simulation.job import SimJob

MODEL = "reference/pilots_model.py"
SIZES = (20, 100, 400)  # node-hours
MOMENTS = int(os.environ.get("TUIPLAN_BENCH_MOMENTS", "10"))
SEED = 2612  # the ladder's constants were chosen on the moments of seeds 1 and 11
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
def _model() -> ModuleType:
    """An idealised model of pools among the trace's jobs, with a ladder of shapes."""
    spec = importlib.util.spec_from_file_location("pilots_model", shared(MODEL))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def trial(at: int, node_hours: int) -> tuple[float, float, float]:
    """Our finish and the model's, over one large job's; and our cost over the tasks' own."""
    model, rng, needs = _model(), random.Random(at + node_hours), Needs()
    times = [rng.randint(300, 900) for _ in range(node_hours * 6)]
    others = list(model.background(at))
    file = parse_machine_file(KTH, "KTH")
    jobs = [SimJob("other", submit, run, limit, size) for submit, (size, limit, run) in others]
    result = run_campaign(
        file,
        Simulated(simulated_machine(file), start=at, others=jobs),
        [Task(f"work {number}", None, each, needs) for number, each in enumerate(times)],
    )
    assert result["done"] == len(times)
    ladder, _, _ = model.finish(others, at, times, model.scaled(model.LADDER, node_hours))
    large = model.one_large_job(others, at, times)
    return 60 * result["minutes"] / large, ladder / large, 3600 * result["node_hours"] / sum(times)


def busy(seed: int, moments: int, sizes: Sequence[int] = SIZES, processes: int = 2) -> None:
    rng = random.Random(seed)
    starts = [rng.randrange(20 * 86400, 300 * 86400) for _ in range(moments)]
    with ProcessPoolExecutor(processes) as pool:
        for size in sizes:
            ours, ladder, costs = np.array(list(pool.map(trial, starts, [size] * moments))).T
            ratios = np.log(ours / ladder)
            report(
                f"{size} node-hours: finish over the model's ladder's",
                math.exp(ratios.mean()),
                at_most=1,
                detail=f"standard error {ratios.std(ddof=1) / math.sqrt(moments):.1%}; over one "
                f"large job's {np.exp(np.log(ours).mean()):.3f}",
            )
            report(
                f"{size} node-hours: cost over the tasks' own, worst",
                costs.max(),
                at_most=1.15,
                detail=f"mean {costs.mean():.3f}",
            )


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
        behaviour=lambda entry, _: SimOutcome(true[entry["task"] - 1]),
    )
    result = run_campaign(file, cluster, tasks)
    assert result["done"] == len(tasks)
    return result["node_hours"] / (
        (sum(true) + 120 * math.ceil(sum(true) / (718 * 60))) / 32 / 3600
    )


def main() -> None:
    report("estimates 30% off: node-hours over the bound", poorly_known(True), at_most=1.02)
    report("no estimates: node-hours over the bound", poorly_known(False), at_most=1.05)
    if shared(MODEL):
        busy(SEED, MOMENTS)
