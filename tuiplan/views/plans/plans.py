"""Turns tasks into the planner's input, and a plan into a document or a job's script."""

import math
from array import array
from typing import Any

from tuiplan.home.paths import Home
from tuiplan.model.job import Shape
from tuiplan.model.plan import Layout, PlannedJob, Work
from tuiplan.model.site.machine import Machine
from tuiplan.model.task import Needs, Task
from tuiplan.planning.notes import notes_on
from tuiplan.planning.planner import Plan
from tuiplan.schedulers.choose import open_scheduler
from tuiplan.schedulers.protocol import JobRequest


def work_of(tasks: list[Task]) -> Work:
    """Return the planner's input for tasks that are not stored, numbered from 1."""
    kinds: dict[Needs, int] = {}
    column = [kinds.setdefault(task.needs, len(kinds)) for task in tasks]
    # The tasks' own floats would keep Python from giving back any of the tasks' memory.
    times = array("d", (math.nan if task.time is None else task.time for task in tasks))
    return Work(range(1, len(tasks) + 1), times, column, dict(enumerate(kinds)))


def worker_loads(layout: Layout) -> list[float]:
    loads = [0.0] * len(layout.worker_nodes)
    for worker, seconds in zip(layout.workers, layout.seconds, strict=True):
        loads[worker] += seconds
    return loads


def _job_document(job: PlannedJob, lanes: bool) -> dict[str, Any]:
    shape, layout = job.shape, job.layout
    document: dict[str, Any] = {
        "queue": shape.via or shape.queue,
        "nodes": shape.nodes,
        "cores": shape.nodes * shape.cores,
        "memory_mb": shape.memory and shape.nodes * shape.memory,
        "gpus": shape.nodes * shape.gpus,
        "account": shape.account,
        "procs_per_node": job.procs_per_node,
        "workers": len(layout.worker_nodes),
        "minutes": job.seconds / 60,
        "walltime_minutes": None if math.isinf(shape.walltime) else round(shape.walltime / 60),
        "node_hours": job.node_hours,
        "imbalance": job.imbalance,
        "tasks": len(layout.tasks),
        "scout": bool(job.scouts),
        "priority": job.priority,
        "class": job.resource_class,
    }
    if lanes:
        tasks_of: list[list[int]] = [[] for _ in layout.worker_nodes]
        for task, worker in zip(layout.tasks, layout.workers, strict=True):
            tasks_of[worker].append(task)
        document["lanes"] = tasks_of
        document["worker_minutes"] = [load / 60 for load in worker_loads(layout)]
    return document


def plan_document(plan: Plan, *, lanes: bool = False) -> dict[str, Any]:
    return {
        "node_hours": plan.node_hours,
        "lower_bound_node_hours": plan.lower_bound_node_hours,
        "minutes": plan.seconds / 60,
        "blocked": [{"task": task, "reason": plan.blocked[task]} for task in sorted(plan.blocked)],
        "deferred": len(plan.deferred),
        "later": len(plan.later),
        "notes": notes_on(plan),
        "jobs": [_job_document(job, lanes) for job in plan.jobs],
    }


def script_of(home: Home, machine: Machine, shape: Shape, number: int, name: str = "") -> str:
    """Return a planned job's script, but for its true name and the runner's version."""
    name = f"{name or f'tp{number}'}-xxxxxx"
    runner = (machine.python or "python3", "-I", "-S", str(home.runners / "runner.pyz"))
    request = JobRequest(name=name, shape=shape, directory=home.job(name), runner=runner)
    return open_scheduler(machine, home.jobs).script(request)
