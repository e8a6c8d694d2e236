"""A resubmission with any other fields, or with descendants, as an action."""

from collections.abc import Mapping

from msgspec.structs import replace

from tuiplan.actions import requests, selecting
from tuiplan.inputs.records import TaskMaker
from tuiplan.model.actions import Revise
from tuiplan.model.errors import InputError
from tuiplan.model.job import Changes
from tuiplan.model.selection import Selection
from tuiplan.model.task import TaskState
from tuiplan.store import campaigns, outputs, parents, tasks
from tuiplan.store.database import Store


def amending(
    store: Store,
    selection: Selection,
    fields: Mapping[str, object],
    kernels: Mapping[str, Mapping[str, object]],
    *,
    descendants: bool,
) -> tuple[Revise, int]:
    """The fields are only for the selected tasks. Also how many were left, since they run."""
    now = store.now()
    with store.snapshot():
        ids = selecting.to_resubmit(store, selection)
        lost = outputs.lost_to_others(store)
        found = [each for each in tasks.among(store, ids) if each.id not in lost]
        chosen = [each for each in found if each.state is not TaskState.RUNNING]
        redo = [each.id for each in chosen]
        redo += parents.descendants(store, redo) if descendants else []
        seen = campaigns.edits(store, campaigns.of_tasks(store, redo).values())
        old = [tasks.as_given(store, each.id) for each in chosen] if fields else []
    maker, new = TaskMaker({}, kernels, now), []
    for each, task in zip(chosen, old, strict=False):
        try:
            own = replace(task, needs=replace(task.needs, campaign=each.campaign))
            new.append(maker.changed(own, fields))
        except InputError as error:
            raise InputError(f"task {each.id}: {error}") from error
    _refuse_shared_outputs(fields, len(new))
    given = requests.with_pilots_named(store, requests.adding_of(new, "a resubmission", now))
    action = Revise(
        at=now,
        tasks=given,
        ids=redo[: len(new)],
        redo=redo,
        keep_origins=True,
        seen=seen,
    )
    return action, len(found) - len(chosen)


def _refuse_shared_outputs(fields: Mapping[str, object], count: int) -> None:
    if count > 1 and fields.get("outputs"):
        raise InputError(f"outputs: {count:,} tasks are selected, and only one can make a file")


def as_fields(changes: Changes) -> dict[str, object]:
    """As a task file would spell them."""
    units = {"time": "{:f}s", "timeout": "{:f}s"}
    return {
        name: units.get(name, "{}").format(value)
        for name in changes.__struct_fields__
        if (value := getattr(changes, name)) is not None
    }
