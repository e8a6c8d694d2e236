"""The plan for some tasks, with its predicted cost. Nothing is stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from tuiplan.accounting.ledger import MEASURES, predicted
from tuiplan.actions import grid, machines
from tuiplan.home.paths import Home
from tuiplan.inputs.tasks import TaskReader
from tuiplan.model.errors import InputError
from tuiplan.model.machine import Machine
from tuiplan.model.plan import Plan, Work
from tuiplan.planning import planner
from tuiplan.planning.booking import Unfit
from tuiplan.planning.options import queues_for
from tuiplan.store import work
from tuiplan.store.database import Store
from tuiplan.views.plans import work_of


class Preview(NamedTuple):
    machine: Machine
    plan: Plan
    cost: dict[str, float | None]
    intensity: str  # where the grid's figure came from


def preview(
    home: Home,
    store: Store,
    read: TaskReader | None,
    machine_file: Path | None,
    planning: Mapping[str, Any],
) -> Preview:
    """By default of the pending tasks, on the home's machine. `planning` overrides its settings."""
    now = store.now()
    if machine_file:
        machine = machines.elsewhere(machine_file, home)
    else:
        machine = machines.adjusted(machines.load(home, save=False), store, now)
    machine = replace(machine, planning=replace(machine.planning, **planning))
    tasks = _given(read, machine, now) if read else work.ready(store, now, held_too=True)
    made = planner.plan(tasks, machine, None if machine_file else work.situation(store, tasks, now))
    beside = Home(machine_file.parent) if machine_file else home
    intensity = grid.series(beside, store, machine.carbon)
    book = predicted(made.jobs, machine, intensity, now)
    cost = {measure: book.total(measure) for measure in MEASURES}
    return Preview(machine, made, cost, intensity.source)


def _given(read: TaskReader, machine: Machine, now: float) -> Work:
    tasks = work_of(read(machine.kernels, now)[0])
    try:
        for needs in {needs.queue: needs for needs in tasks.needs.values()}.values():
            queues_for(needs, machine)
    except Unfit as error:
        raise InputError(str(error)) from error
    return tasks
