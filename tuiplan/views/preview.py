"""The plan for some tasks, with its predicted cost. Nothing is stored."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from tuiplan.accounting.ledger import MEASURES, predicted
from tuiplan.actions import grid, machines
from tuiplan.home.paths import Home
from tuiplan.inputs.tasks import TaskReader
from tuiplan.model.actions import Add
from tuiplan.model.errors import InputError
from tuiplan.model.machine import Machine
from tuiplan.model.plan import Plan, Work
from tuiplan.model.task import Task
from tuiplan.planning import planner
from tuiplan.planning.fit.booking import Unfit
from tuiplan.planning.fit.options import queues_for
from tuiplan.store import campaigns, repeats, selecting, work
from tuiplan.store.database import Store
from tuiplan.store.placing import Addressed
from tuiplan.views.plans import work_of


class Preview(NamedTuple):
    machine: Machine
    plan: Plan
    cost: dict[str, float | None]
    intensity: str  # where the grid's figure came from
    known: int = 0  # of the given tasks, those that were added before and are left out


def preview(
    home: Home,
    store: Store,
    read: TaskReader | None,
    machine_file: Path | None,
    planning: Mapping[str, Any],
    as_action: Callable[[list[Task], str], Add],
) -> Preview:
    """By default of the pending tasks, on the home's machine. `planning` overrides its settings."""
    now = store.now()
    if machine_file:
        machine = machines.elsewhere(machine_file, home)
    else:
        machine = machines.adjusted(machines.load(home, save=False), store, now)
    machine = replace(machine, planning=replace(machine.planning, **planning))
    known = 0
    if read:
        given, source, *_ = read(machine.kernels, now)
        given = given if machine_file else machines.under_shell(home, given)
        tasks = _checked(work_of(given), machine)
        if not machine_file and selecting.highest_id(store):
            tasks = _new(store, tasks, as_action(given, source))
            known = len(given) - len(tasks.ids)
        del given  # the planner can use their memory
    else:
        tasks = work.ready(store, now, held_too=True)
    made = planner.plan(tasks, machine, None if machine_file else work.situation(store, tasks, now))
    beside = Home(machine_file.parent) if machine_file else home
    intensity = grid.series(beside, store, machine.carbon)
    book = predicted(made.jobs, machine, intensity, now)
    cost = {measure: book.total(measure) for measure in MEASURES}
    return Preview(machine, made, cost, intensity.source, known)


def _new(store: Store, tasks: Work, action: Add) -> Work:
    """Those that `add` would add, with their numbers and what their campaigns have learnt."""
    known, default = repeats.known_tasks(store, action), Addressed(store, action).default
    new = [at for at in range(len(tasks.ids)) if at not in known]
    kinds, number_of = [tasks.kinds[at] for at in new], cache(partial(campaigns.find, store))
    needs = {kind: tasks.needs[kind] for kind in set(kinds)}
    return Work(
        [tasks.ids[at] for at in new],
        [tasks.times[at] for at in new],
        kinds,
        {
            kind: work.in_campaign(own, number_of(own.campaign or default))
            for kind, own in needs.items()
        },
    )


def _checked(tasks: Work, machine: Machine) -> Work:
    try:
        for needs in {needs.queue: needs for needs in tasks.needs.values()}.values():
            queues_for(needs, machine)
    except Unfit as error:
        raise InputError(str(error)) from error
    return tasks
