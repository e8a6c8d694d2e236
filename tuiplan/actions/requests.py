"""Asking for a change, from any host. When one of these returns, the change is safe on disk."""

import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from tuiplan.actions import machines
from tuiplan.actions.apply import Progress, drain
from tuiplan.home import access, inbox
from tuiplan.home.ownership import Deposed
from tuiplan.home.paths import Home
from tuiplan.inputs.fields import parse_fields
from tuiplan.model.actions import Add, AnyAction, Resubmit, Result
from tuiplan.model.errors import InputError
from tuiplan.model.machine import Machine
from tuiplan.model.task import Needs, Setup, Task
from tuiplan.planning.booking import Unfit
from tuiplan.planning.options import queues_for
from tuiplan.runner.environment import outside_any_job
from tuiplan.store import adding, dependencies
from tuiplan.store.database import StoreError

_PATIENCE = 6


def perform(
    home: Home, action: AnyAction, progress: Progress | None = None, *, patience: float = _PATIENCE
) -> Result:
    """`patience` is how long to wait for the answer of an owner on another host."""
    try:
        store = access.own(home)
    except access.OwnedElsewhere:
        store = None
    letter = inbox.post(home, action)
    result = None
    if store:
        with closing(store):
            try:
                drain(store, {letter.id: action}, progress)
                result = inbox.result_of(store, letter.id)
                store.publish_unless_ticking()
            except Deposed:
                pass  # the new owner finds it in the inbox
            except (StoreError, OSError) as error:
                raise StoreError(
                    f"{error}. The request is kept, and will be applied once that is mended"
                ) from error
    deadline = time.monotonic() + patience
    while not (result := result or inbox.answer(home, letter.id)):
        if time.monotonic() >= deadline:
            return Result(waiting=True)
        time.sleep(0.1)
        with suppress(access.OwnedElsewhere, Deposed), closing(access.own(home)) as store:
            drain(store)  # the owner has stopped meanwhile
            store.publish_unless_ticking()
    if result.error:
        raise InputError(result.error)
    return result


def now_in(home: Home) -> float:
    with closing(access.read(home)) as store:
        return store.now()


def origin() -> str:
    """Where tasks that are added now are to run. The shell's spelling of the directory is kept."""
    cwd, spelt = Path.cwd(), os.environ.get("PWD", "")
    if spelt.startswith("/") and Path(spelt).resolve() == cwd:
        cwd = Path(spelt)
    return json.dumps({"cwd": str(cwd), "environment": outside_any_job(os.environ)})


def adding_of(tasks: Sequence[Task], source: str, at: float, *, again: bool = False) -> Add:
    numbers: dict[tuple[int, int], int] = {}
    variants: list[tuple[Needs, Setup]] = []
    kinds = []
    for task in tasks:
        if (key := (id(task.needs), id(task.setup))) not in numbers:
            numbers[key] = len(variants)
            variants.append((task.needs, task.setup))
        kinds.append(numbers[key])
    names, times = [task.name for task in tasks], [task.time for task in tasks]
    return Add(
        at=at,
        source=source.encode(errors="replace").decode(),
        origin=origin(),
        commands=[task.command for task in tasks],
        variants=variants,
        names=names if any(names) else [],
        times=times if times.count(None) < len(times) else [],
        kinds=kinds if len(variants) > 1 else [],
        again=again,
    )


def checked(home: Home, action: Add, machine: Machine | None) -> Add:
    """Refuse here what the owner would, since it may be a while before it looks."""
    for queue in {needs.queue for needs, _ in action.variants}:
        _check_queue(queue, machine)
    with closing(access.read(home)) as store:
        if not inbox.waiting(home) and access.is_ours(home):  # a copy may lack the latest names
            dependencies.check(store, action)
        else:
            dependencies.check_cycles(store, action)
        variants = [
            (
                needs,
                replace(setup, pilot=adding.pilot_name(store, setup.pilot))
                if setup.pilot
                else setup,
            )
            for needs, setup in action.variants
        ]
    return replace(action, variants=variants)


def _check_queue(queue: str | None, machine: Machine | None) -> None:
    try:
        if machine:
            queues_for(Needs(queue=queue), machine)
    except Unfit as error:
        raise InputError(str(error)) from error


def checked_changes(home: Home, action: Resubmit) -> Resubmit:
    changes, machine = action.changes, machines.known(home)
    parse_fields({"queue": changes.queue, "account": changes.account})
    _check_queue(changes.queue, machine if changes.queue and machine.queues else None)
    return action


def outcomes_of_jobs(home: Home, count: int, deliver: Callable[[], None]) -> list[tuple[str, str]]:
    """What the tick made of the last request to submit ordinary jobs again: levels and messages."""
    deliver()
    deadline = time.monotonic() + 5 * _PATIENCE
    while time.monotonic() < deadline:
        with closing(access.read(home)) as store:
            events = store.events(5 * count + 50, store.get("jobs_asked_for", 0))
        if (
            len(
                found := [
                    (level, text) for _, _, level, text in events if " submitted again" in text
                ]
            )
            >= count
        ):
            return found[::-1]
        time.sleep(0.2)
    return [
        ("info", "The daemon will submit it again; the dashboard's events will tell how that went.")
    ]
