"""Runs tasks through the real tick on a simulated cluster, in a throw-away home."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tuiplan.actions import machines, requests
from tuiplan.daemon.service.ticker import Ticker
from tuiplan.home.paths import Home
from tuiplan.inputs.machine.machine_file import find_machine_file, read_machine_file
from tuiplan.inputs.machine.overlay import MachineFile
from tuiplan.inputs.past.traces import Trace
from tuiplan.inputs.tasks.task_files import Reading, read_tasks
from tuiplan.model.errors import InputError
from tuiplan.model.site.machine import Machine
from tuiplan.model.task import Task
from tuiplan.schedulers.simulated.backend import Simulated, cores_in, main_node
from tuiplan.simulation.cluster import Cluster, Policy
from tuiplan.simulation.failures import Failures
from tuiplan.simulation.job import SimJob
from tuiplan.store.jobs import jobs
from tuiplan.store.queries import tasks


@contextlib.contextmanager
def throw_away_home() -> Iterator[Home]:
    """Make a home, in memory if there is room, since nothing in it needs to last."""
    memory = "/dev/shm"
    roomy = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 2 << 30
    with tempfile.TemporaryDirectory(
        prefix="tuiplan-simulated-", dir=memory if roomy else None
    ) as path:
        home = Home(Path(path))
        home.create()
        yield home


def as_simulated(file: MachineFile) -> MachineFile:
    """Strip from any machine's file whatever would reach outside the simulation."""
    return MachineFile(file.place, file.settings | {"scheduler": "simulated", "carbon": {}})


def add_tasks(home: Home, given: Sequence[Task], source: str, at: float, adder: int = 0) -> None:
    origin = json.dumps({"adder": adder, "cwd": "/", "real": "/demo", "environment": {}})
    requests.perform(home, replace(requests.adding_of(given, source, at), origin=origin))


def run_campaign(file: MachineFile, cluster: Simulated, given: Sequence[Task]) -> dict[str, Any]:
    """Add the tasks at the cluster's present moment, and run them to the end."""
    began = cluster.now
    with (
        throw_away_home() as home,
        Ticker(home, scheduler=cluster, file=as_simulated(file)) as ticker,
    ):
        add_tasks(home, given, "the campaign", began)
        for _ in ticker.run_ahead():
            pass
        store = ticker.store
        ended, counts = tasks.last_end(store), tasks.counts(store)
        ran = [job for job in jobs.listed(store) if job.managed and job.started is not None]
        return {
            "minutes": None if ended is None else (ended - began) / 60,
            "node_hours": sum(job.node_hours or 0 for job in ran),
            "jobs": len(ran),
            "done": counts["done"],
            "tasks": len(given),
            "blocked": counts["blocked"],
        }


def simulated_machine(file: MachineFile) -> Machine:
    machine = machines.undetected(as_simulated(file))
    if not machines.is_complete(machine):
        raise InputError(
            f"{file.place}: a simulation needs a queue to use, and [node] with its cores"
        )
    return machine


def among_trace(
    trace: Trace, task_file: Path, machine_name: str, at: float | None, nodes: int | None
) -> tuple[Callable[[list[SimJob], Policy, Failures | None], tuple[Cluster, dict[str, Any]]], int]:
    """Return a function that runs tasks among a trace's jobs, and the cluster's cores.

    The trace's jobs are changed to count cores.
    """
    file = read_machine_file(find_machine_file(machine_name))
    machine = simulated_machine(file)
    node = main_node(machine)
    per_unit = 1 if trace.counts_cores else node.cores
    size = nodes or trace.nodes
    cores = size * per_unit if size and not node.count else cores_in(machine)
    if not node.count:
        file = MachineFile(file.place, file.settings | {"user_nodes": max(1, cores // node.cores)})
    given = read_tasks(task_file, Reading(kernels=machine.kernels))
    for job in trace.jobs:
        job.nodes *= per_unit

    def run(
        others: list[SimJob], policy: Policy, failures: Failures | None
    ) -> tuple[Cluster, dict[str, Any]]:
        start = others[0].submit if at is None else at
        cluster = Simulated(
            machine, start=start, others=others, policy=policy, failures=failures, cores=cores
        )
        return cluster.cluster, run_campaign(file, cluster, given)

    return run, cores
