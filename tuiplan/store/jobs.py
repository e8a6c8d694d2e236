"""Stored jobs, and what schedulers and logs report of them."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from tuiplan.model.errors import InputError
from tuiplan.model.job import ENDED, Job, JobReport, JobState, Shape
from tuiplan.model.plan import Layout, Wait
from tuiplan.store.database import Store

_FIELDS = Job.__struct_fields__
_SELECT = f"SELECT {', '.join(_FIELDS)} FROM jobs"
_REPORTED = [name for name in JobReport.__struct_fields__ if name in _FIELDS]
_OWN_WAIT = re.compile(r"limit|held|another job|all that you may|start time|array", re.IGNORECASE)
_SAME_MOMENT = 2
WATCHED = "(live OR open OR unrecorded)"


def encode_shape(shape: Shape) -> str:
    endless = math.isinf(shape.walltime)
    return msgspec.json.encode(
        msgspec.structs.replace(shape, walltime=0) if endless else shape
    ).decode()


@lru_cache(maxsize=1024)
def _decode_shape(text: str) -> Shape:
    shape = msgspec.json.decode(text, type=Shape)
    return shape if shape.walltime else msgspec.structs.replace(shape, walltime=math.inf)


def _job(row: Sequence[Any]) -> Job:
    fields = dict(zip(_FIELDS, row, strict=True))
    fields["state"] = JobState(fields["state"])
    fields["shape"] = fields["shape"] and _decode_shape(fields["shape"])
    fields["scouts"] = tuple(msgspec.json.decode(fields["scouts"] or "[]"))
    for flag in ("managed", "live", "open", "attached", "withdrawn", "unrecorded", "out_of_memory"):
        fields[flag] = bool(fields[flag])
    return Job(**fields)


def where(store: Store, condition: str, *parameters: object) -> list[Job]:
    return [_job(row) for row in store.rows(f"{_SELECT} WHERE {condition}", *parameters)]


def get(store: Store, job: int) -> Job | None:
    return next(iter(where(store, "id = ?", job)), None)


def among(store: Store, ids: Sequence[int]) -> list[Job]:
    found = {row[0]: _job(row) for row in store.rows_among(_SELECT + " WHERE id IN ({})", ids)}
    return [found[job] for job in ids if job in found]


def named(store: Store, name: str) -> Job | None:
    return next(iter(where(store, "managed AND name = ?", name)), None)


def watched(store: Store) -> list[Job]:
    """Those that may be in the queue, may still write, or still lack their last record."""
    return where(store, f"{WATCHED} ORDER BY id")


def planned(store: Store, limit: int = -1) -> list[Job]:
    """In the order to submit them."""
    return where(store, "state = 'planned' ORDER BY id LIMIT ?", limit)


def listed(store: Store, states: Sequence[str] = (), groups: Sequence[str] = ()) -> list[Job]:
    found = where(store, f"state IN ({','.join('?' * len(states))})" if states else "1", *states)
    if groups:
        own = "grp IN (SELECT id FROM groups WHERE name IN ({}))"
        members = store.rows_among(f"SELECT id, job FROM tasks WHERE {own}", groups)
        ran = store.rows_among(f"SELECT DISTINCT job FROM attempts WHERE {own}", groups)
        tasks, holding = {task for task, _ in members}, {row[-1] for row in members + ran}
        found = [
            job
            for job in found
            if job.id in holding
            or (job.state is JobState.PLANNED and not tasks.isdisjoint(layout(store, job.id).tasks))
        ]
    return sorted(found, key=lambda job: job.id)


def counts(store: Store) -> dict[str, int]:
    return dict.fromkeys(map(str, JobState), 0) | dict(
        store.rows("SELECT state, count(*) FROM jobs GROUP BY state")
    )


def layout(store: Store, job: int) -> Layout:
    blob = store.value("SELECT layout FROM layouts WHERE job = ?", job)
    return msgspec.msgpack.decode(blob, type=Layout) if blob else Layout([], [], [], [], [], [])


def update(store: Store, job: int, *, notable: bool = True, **fields: object) -> None:
    if "scheduler_id" in fields:
        fields["number"] = number_of(fields["scheduler_id"])  # type: ignore[arg-type]
    assignments = ", ".join(f"{name} = ?" for name in fields)
    with store.transaction(notable=notable):
        store.change(f"UPDATE jobs SET {assignments} WHERE id = ?", *fields.values(), job)
        if "ended" in fields or "started" in fields:
            store.change(
                "UPDATE jobs SET node_hours = share * max(0, coalesce(ended - started, 0)) / 3600 "
                "WHERE id = ? AND ended IS NOT NULL",
                job,
            )


def number_of(scheduler_id: str | None) -> str | None:
    """PBS shortens the server's name in an id. Grid Engine's `18.2` is an element of an array."""
    return scheduler_id and re.sub(r"\.(?![\d,:-]+$).*", "", scheduler_id)


def differences(job: Job, report: JobReport) -> dict[str, object]:
    """What the report changes. What it leaves unknown stays as it was."""
    fields = {name: getattr(report, name) for name in _REPORTED}
    may_clear = ("reason", "expected_start", *(() if job.managed else ("started", "ended")))
    fields = {
        name: value for name, value in fields.items() if value is not None or name in may_clear
    }
    if job.managed:
        # The scheduler may spell these otherwise, or not yet know what a whole node holds.
        kept = ["name", "scheduler_id"] if job.scheduler_id else ["name"]
        kept += ["cores", "memory", "gpus", "queue"] if report.state is JobState.PENDING else []
        kept += ["state"] if job.claimed and report.state is JobState.PENDING else []
        fields = {name: value for name, value in fields.items() if name not in kept}
    if (
        report.state is JobState.PENDING
        and _OWN_WAIT.search(report.reason or "")
        and report.reason != job.reason
    ):
        fields["own_wait"] = True
    if report.out_of_memory:
        fields["out_of_memory"] = True
    return {name: value for name, value in fields.items() if getattr(job, name, None) != value}


def insert(store: Store, report: JobReport, **more: object) -> int:
    fields = {name: getattr(report, name) for name in _REPORTED}
    own_wait = report.state is JobState.PENDING and bool(_OWN_WAIT.search(report.reason or ""))
    return store.insert(
        "jobs",
        **fields,
        **more,
        managed=False,
        own_wait=own_wait,
        number=number_of(report.scheduler_id),
    )


def same_run(job: Job, report: JobReport) -> bool:
    """Ids are reused, and a job that is requeued runs several times under one."""
    if job.managed:
        return report.name == job.name or (
            not report.name and _near(job.started, report.started, 60)
        )
    if job.cluster and report.cluster and job.cluster != report.cluster:
        return False
    if job.started and report.started:
        return _near(job.started, report.started, _SAME_MOMENT)
    if (
        job.submitted
        and report.submitted
        and not _near(job.submitted, report.submitted, _SAME_MOMENT)
    ):
        return False
    if job.live or job.unrecorded:
        return not job.started or report.state not in (JobState.PENDING,)
    return report.state in ENDED and job.started == report.started


def _near(one: float | None, other: float | None, within: float) -> bool:
    return one is not None and other is not None and abs(one - other) <= within


def find(store: Store, report: JobReport) -> Job | None:
    if ours := named(store, report.name):
        return ours
    alike = where(
        store, "number = ? ORDER BY started IS NULL, id DESC", number_of(report.scheduler_id)
    )
    return next((job for job in alike if same_run(job, report)), None)


def record(store: Store, reports: Iterable[JobReport]) -> tuple[int, int]:
    """Store past jobs. Returns how many were new, and how many known."""
    new = known = 0
    for report in reports:
        if job := find(store, report):
            known += 1
            # A saved listing may be older than what is known, and a live job is the poll's to end.
            if report.state not in (JobState.PENDING, JobState.RUNNING) and not (
                job.live or job.open
            ):
                fields = {
                    name: value
                    for name, value in differences(job, report).items()
                    if value not in (None, "")
                }
                if report.state is JobState.UNKNOWN:
                    fields.pop("state", None)
                if fields:
                    update(store, job.id, **fields)  # type: ignore[arg-type]
        else:
            new += 1
            insert(store, report)
    return new, known


def delete(store: Store, job: int) -> None:
    with store.transaction():
        store.change("DELETE FROM jobs WHERE id = ?", job)
        store.change("DELETE FROM outbox WHERE job = ?", job)


def waits(store: Store, now: float, limit: int = 300) -> list[Wait]:
    """How long the latest jobs waited for reasons other than the user's own."""
    rows = store.rows(
        "SELECT queue, coalesce(share, nodes, 1), coalesce(cores, 1), walltime, submitted, "
        "max(0, coalesce(started, ended, ?) - submitted), started IS NOT NULL FROM jobs WHERE "
        "+state != 'planned' AND submitted IS NOT NULL AND queue IS NOT NULL AND NOT own_wait "
        "AND NOT attached AND (started IS NOT NULL OR live OR withdrawn) ORDER BY id DESC LIMIT ?",
        now,
        limit,
    )
    return [Wait(*row) for row in rows]


def spent_node_hours(store: Store) -> tuple[float, float]:
    """By our jobs that have ended, and the most that the others can still cost."""
    query = (
        "SELECT total(node_hours * (ended IS NOT NULL)), total(node_hours * (ended IS NULL)) "
        "FROM jobs WHERE managed AND state != 'planned' AND NOT attached"
    )
    return store.rows(query)[0]


def prunable(store: Store, before: float) -> list[Job]:
    condition = (
        "managed AND state != 'planned' AND NOT pruned AND coalesce(ended, gone, submitted) < ?"
    )
    return where(store, f"NOT {WATCHED} AND {condition}", before)


def mark_pruned(store: Store, ids: Sequence[int]) -> None:
    with store.transaction():
        store.change_each("UPDATE jobs SET pruned = 1 WHERE id = ?", ((job,) for job in ids))
        store.change_each("DELETE FROM layouts WHERE job = ?", ((job,) for job in ids))
        store.change("DELETE FROM chunks WHERE job IN (SELECT id FROM jobs WHERE pruned)")


def planned_first(store: Store, each: int) -> list[Job]:
    """So many of each queue and class, in the order to submit them."""
    kinds = store.rows("SELECT DISTINCT queue, resource_class FROM jobs WHERE state = 'planned'")
    condition = "state = 'planned' AND queue = ? AND resource_class IS ? ORDER BY id LIMIT ?"
    return sorted(
        (job for kind in kinds for job in where(store, condition, *kind, each)),
        key=lambda job: job.id,
    )


def planned_tasks(store: Store) -> int:
    return int(store.value("SELECT total(tasks) FROM jobs WHERE state = 'planned'"))


def waits_for_own_reason(store: Store, job: int) -> bool:
    return bool(store.value("SELECT own_wait FROM jobs WHERE id = ?", job))


def is_pruned(store: Store, job: int) -> bool:
    return bool(store.value("SELECT pruned FROM jobs WHERE id = ?", job))


def resolve(store: Store, word: str) -> Job:
    """By tuiplan's id, or else by the scheduler's or by name."""
    found = where(store, "id = ?", int(word)) if re.fullmatch(r"[0-9]{1,15}", word) else []
    found = found or where(
        store, "number = ? OR name = ? ORDER BY live DESC, id DESC LIMIT 1", number_of(word), word
    )
    if not found:
        raise InputError(f"there is no job {word}: `tuiplan jobs` lists them")
    return found[0]
