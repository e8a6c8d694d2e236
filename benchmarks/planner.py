"""The planner on desispec's 48 workloads for Cori Haswell, and on a million tasks."""

import heapq
import json
import math
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks.harness import TUIPLAN, measure, report
from tuiplan.actions.machines import undetected
from tuiplan.inputs.machine.machine_file import find_machine_file, read_machine_file
from tuiplan.model.plan import Work
from tuiplan.model.site.machine import Objective, Planning
from tuiplan.model.task import Needs
from tuiplan.planning.planner import Plan, plan

BASELINE = Path(__file__).parent.parent / "tests/reference/planner-baseline.json"
CORI = undetected(read_machine_file(find_machine_file("cori-haswell")))
_MINUTES = {
    "uniform": lambda u: 1 + 19 * u,
    "lognormal": lambda u: 4 * math.exp(statistics.NormalDist().inv_cdf(u)),
    "bimodal": lambda u: 1 + 2 * u / 0.9 if u < 0.9 else 18 + 6 * (u - 0.9) / 0.1,
    "heavy": lambda u: (1 - u) ** (-1 / 1.2),
}


def minutes(workload: str, tasks: int, queue: str) -> list[float]:
    rng, cap = random.Random(1), 25 if queue == "debug" else 600
    draw = next(each for name, each in _MINUTES.items() if workload.startswith(name))
    return [round(min(cap, draw(rng.random())), 3) for _ in range(tasks)]


def workloads() -> Iterator[list[dict[str, Any]]]:
    """The baseline's two cases for each: with desispec's balancing, and without."""
    cases: dict[tuple[object, ...], list[dict[str, Any]]] = {}
    for case in json.loads(BASELINE.read_text())["cases"]:
        cases.setdefault(
            tuple(case[key] for key in ("procs_per_task", "queue", "workload", "tasks")), []
        ).append(case)
    yield from cases.values()


def plan_of(case: dict[str, Any], objective: Objective) -> Plan:
    times = minutes(case["workload"], case["tasks"], case["queue"])
    assert math.isclose(sum(times), case["sum_minutes"], rel_tol=1e-6)
    needs = Needs(queue=case["queue"], ranks=case["procs_per_task"], mpi=case["procs_per_task"] > 1)
    work = Work(range(len(times)), [60 * each for each in times], [0] * len(times), {0: needs})
    return plan(work, replace(CORI, planning=Planning(objective=objective, margin=0)))


def faults(made: Plan, case: dict[str, Any]) -> int:
    queue = CORI.queues[case["queue"]]
    over = sum(
        not job.seconds - 1e-6 <= job.shape.walltime <= queue.max_time
        or job.shape.nodes > queue.max_nodes
        for job in made.jobs
    )
    return over + (
        sorted(task for job in made.jobs for task in job.layout.tasks) != list(range(case["tasks"]))
    )


def main() -> None:
    bad, over_bound, over_cost, over_desispec = 0, [], [], []
    for cases in workloads():
        cost, balanced, quick = (plan_of(cases[0], aim) for aim in ("cost", "balanced", "time"))
        bad += sum(faults(made, cases[0]) for made in (cost, balanced, quick))
        over_bound.append(cost.node_hours / cases[0]["lower_bound_node_hours"])
        over_cost.append((balanced.node_hours - 5 / 60) / cost.node_hours)
        valid = [
            case for case in cases if case.get("worst_minutes", math.inf) <= case["limit_minutes"]
        ]
        over_desispec += [round(quick.seconds / 60, 3) / case["worst_minutes"] for case in valid]
    report("plans over a limit, or with tasks lost or doubled", bad, at_most=0)
    report("cost: node-hours over the bound, median", statistics.median(over_bound), at_most=1.01)
    report("cost: node-hours over the bound, worst", max(over_bound), at_most=1.10)
    report("balanced: less 5 node-minutes, over cost's, worst", max(over_cost), at_most=1.15)
    report(
        "time: finish over desispec's, worst",
        max(over_desispec),
        at_most=1,
        detail=f"{len(over_desispec)} valid plans",
    )
    _million()
    _distinct("mem", 2000, lambda at: Needs(mem=100 + 3 * at))
    _distinct("after", 20_000, lambda at: Needs(after=(f"task{at}",)))


def _distinct(field: str, count: int, needs: Callable[[int], Needs]) -> None:
    def seconds(tasks: int) -> float:
        kinds = {at: needs(at) for at in range(tasks)}
        began = time.process_time()
        plan(Work(range(tasks), [300.0] * tasks, range(tasks), kinds), CORI)
        return time.process_time() - began

    few, many = seconds(count), seconds(4 * count)
    report(
        f"{4 * count:,} tasks with their own {field}, over {count:,}",
        many / few,
        at_most=6,
        detail=f"{many:.2f} s, {few:.2f} s",
    )


def _million() -> None:
    times = minutes("uniform", 1_000_000, "regular")
    began = time.perf_counter()
    heap = [(0.0, worker) for worker in range(4096)]
    for each in sorted(times, reverse=True):
        load, worker = heapq.heappop(heap)
        heapq.heappush(heap, (load + each, worker))
    baseline = time.perf_counter() - began
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "tasks.jsonl")
        path.write_text(
            "".join(
                f'{{"command": "work {at}", "time": {each}}}\n' for at, each in enumerate(times)
            )
        )
        used = measure(
            TUIPLAN,
            "plan",
            path,
            "--machine",
            "cori-haswell",
            "--margin",
            0,
            "--json",
            "--home",
            scratch,
        )
    report(
        "plan of 1,000,000 tasks over a heapq pass",
        used.wall / baseline,
        at_most=4,
        detail=f"{used.wall:.1f} s, {baseline:.1f} s",
    )
    report("its memory, MB", used.memory, at_most=1024)
