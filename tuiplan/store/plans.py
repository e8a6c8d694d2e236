"""The stored plan: jobs that are not yet submitted, and the tasks that fit nowhere."""

import json
from collections.abc import Mapping, Sequence

import msgspec

from tuiplan.model.job import JobState, Phase
from tuiplan.model.plan import PlannedJob
from tuiplan.model.task import TaskCause
from tuiplan.store import gates, jobs, limits, states, submission
from tuiplan.store.database import Store


def drop(store: Store) -> None:
    planned = "SELECT id FROM own_jobs WHERE phase = 'planned'"
    store.change(f"DELETE FROM layouts WHERE job IN ({planned})")
    store.change(f"DELETE FROM seen_jobs WHERE id IN ({planned})")
    store.change("DELETE FROM own_jobs WHERE phase = 'planned'")


def save(store: Store, planned: Sequence[PlannedJob], blocked: Mapping[int, str]) -> None:
    """It takes the place of the last one."""
    drop(store)
    for job in planned:
        number = jobs.insert_own(
            store,
            Phase.PLANNED,
            **jobs.shape_fields(job.shape),
            name="",
            state=JobState.PLANNED,
            pool=job.pool,
            tasks=len(job.layout.tasks),
            workers=len(job.layout.worker_nodes),
            seconds=job.seconds,
            node_hours=job.node_hours,
            share=job.node_hours * 3600 / job.seconds if job.seconds else job.shape.nodes,
            imbalance=job.imbalance,
            priority=job.priority,
            resource_class=job.resource_class,
            scouts=json.dumps(job.scouts) if job.scouts else None,
        )
        store.insert("layouts", job=number, layout=msgspec.msgpack.encode(job.layout))
    store.change("UPDATE seen_jobs SET name = 'tp' || id WHERE state = 'planned'")
    was_blocked = store.column(
        "SELECT id FROM tasks WHERE state = 'blocked' AND blocked_by = 'plan' AND pilot IS NULL"
    )
    freed = [(task,) for task in was_blocked if task not in blocked]
    if freed:
        states.move(store, TaskCause.FITS_AGAIN, "id = ?", freed, also="reason = NULL")
        gates.reopen_if_any_blocked(store)
        if limits.any_set(store):  # this plan has not counted them against a limit
            submission.ask_for_plan(store)
    block(store, blocked)


def block(store: Store, reasons: Mapping[int, str]) -> None:
    if reasons:
        states.move(store, TaskCause.FITS_NOWHERE, "id = ?1", reasons.items(), also="reason = ?2")
        gates.after_changes(store, list(reasons))
