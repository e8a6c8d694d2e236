"""Stored jobs, and what schedulers and logs report of them."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from tuiplan.model.errors import InputError
from tuiplan.model.job import ENDED, Job, JobCause, JobReport, JobState, Phase, Shape
from tuiplan.model.plan import Layout, Wait
from tuiplan.protocol import jobdir
from tuiplan.rules.lifecycles import next_phase
from tuiplan.store.db import settings
from tuiplan.store.db.database import Store

_FIELDS = Job.__struct_fields__
_SELECT = f"SELECT {', '.join(_FIELDS)} FROM jobs"
_FLAGS = [field.name for field in msgspec.structs.fields(Job) if field.type is bool]
# Once reported, these stay true.
_EVER = ("own_wait", "out_of_memory", "node_failed", "preempted")
_REPORTED = [
    name for name in JobReport.__struct_fields__ if name in _FIELDS and name != "suspended"
]
_ONLY_OURS = {
    *_FIELDS[_FIELDS.index("phase") :],
    *("cause", "kind", "time_factor", "pruned", "version"),
}
# After a job has given nodes back, a report that does not say so tells only of the rest.
_OF_THE_WHOLE_RUN = (
    *("submitted", "started", "nodes", "cores", "memory", "gpus", "hosts"),
    *("given_back", "given_back_at"),
)
_SAME_MOMENT = 2
WATCHED = "(live OR open OR unrecorded)"
# The part of its nodes that a job held, on average, from `started` to `until`.
HELD_PART = """
    CASE WHEN given_back AND until > max(started, given_back_at)
    THEN 1 - given_back * (until - max(started, given_back_at)) / (nodes * (until - started))
    ELSE 1 END
"""
_WATCHED_IDS = """
    SELECT id FROM seen_jobs WHERE live OR unrecorded
    UNION SELECT id FROM own_jobs WHERE phase IN ('in_doubt', 'waiting', 'started')
"""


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
    fields["scouts"] = tuple(msgspec.json.decode(fields["scouts"])) if fields["scouts"] else ()
    fields["phase"] = fields["phase"] and Phase(fields["phase"])
    for flag in _FLAGS:
        fields[flag] = bool(fields[flag])
    return Job(**fields)


def shape_fields(shape: Shape) -> dict[str, object]:
    return {
        "shape": encode_shape(shape),
        "queue": shape.queue,
        "account": shape.account,
        "kind": shape.kind,
        "nodes": shape.nodes,
        "cores": shape.nodes * shape.cores,
        "memory": shape.memory and shape.nodes * shape.memory,
        "gpus": shape.nodes * shape.gpus,
        "walltime": None if math.isinf(shape.walltime) else shape.walltime,
    }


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
    return where(store, f"id IN ({_WATCHED_IDS}) ORDER BY id")


def out(store: Store, *phases: Phase) -> list[Job]:
    """Ours that are in these phases: by default, all that may still run tasks."""
    phases = phases or (Phase.IN_DOUBT, Phase.WAITING, Phase.STARTED)
    ids = f"SELECT id FROM own_jobs WHERE phase IN ({','.join('?' * len(phases))})"
    return where(store, f"id IN ({ids}) ORDER BY id", *phases)


def closed_names(store: Store) -> set[str]:
    return set(store.column("SELECT name FROM jobs WHERE managed AND NOT open"))


def planned(store: Store, limit: int = -1) -> list[Job]:
    """In the order to submit them."""
    return where(store, "state = 'planned' ORDER BY id LIMIT ?", limit)


def listed(
    store: Store,
    states: Sequence[str] = (),
    groups: Sequence[str] = (),
    campaigns: Sequence[int] = (),
) -> list[Job]:
    found = where(store, f"state IN ({','.join('?' * len(states))})" if states else "1", *states)
    if groups or campaigns:
        named = f"name IN ({','.join('?' * len(groups))})" if groups else "1"
        within = f"campaign IN ({','.join(map(str, campaigns))})" if campaigns else "1"
        own = f"grp IN (SELECT id FROM groups WHERE {named} AND {within})"
        members = store.rows(f"SELECT id, job FROM tasks WHERE {own}", *groups)
        ran = store.rows(f"SELECT DISTINCT job FROM attempts WHERE {own}", *groups)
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
        store.rows("SELECT state, count(*) FROM seen_jobs GROUP BY state")
    )


def layout(store: Store, job: int) -> Layout:
    blob = store.value("SELECT layout FROM layouts WHERE job = ?", job)
    return msgspec.msgpack.decode(blob, type=Layout) if blob else Layout([], [], [], [], [], [])


def _parted(fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Columns of `seen_jobs`, and of `own_jobs`."""
    seen = {name: value for name, value in fields.items() if name not in _ONLY_OURS}
    if "scheduler_id" in seen:
        seen["number"] = number_of(seen["scheduler_id"])
    return seen, {name: value for name, value in fields.items() if name in _ONLY_OURS}


def _write(store: Store, job: int, fields: dict[str, Any]) -> None:
    for table, own in zip(("seen_jobs", "own_jobs"), _parted(fields), strict=True):
        if own:
            assignments = ", ".join(f"{name} = ?" for name in own)
            store.change(f"UPDATE {table} SET {assignments} WHERE id = ?", *own.values(), job)
    if fields.keys() & {"ended", "started", "given_back", "given_back_at"}:
        # What it did cost or, if it still runs on fewer nodes, the most that it now can.
        store.change(
            f"""
            UPDATE own_jobs
            SET node_hours = share / 3600 * (
                SELECT max(0, coalesce(until - started, 0)) * {HELD_PART}
                FROM (SELECT *, coalesce(ended, started + walltime) AS until FROM seen_jobs)
                WHERE id = ?1
            )
            WHERE id = ?1 AND (
                SELECT ended IS NOT NULL OR (given_back AND started + walltime)
                FROM seen_jobs WHERE id = ?1
            )
            """,
            job,
        )


def update(store: Store, job: int, *, notable: bool = True, **fields: Any) -> None:
    """Anything but its phase, which only `step` changes."""
    assert "phase" not in fields
    with store.transaction(notable=notable):
        _write(store, job, fields)


def step(store: Store, job: Job, cause: JobCause, **fields: Any) -> Job:
    """Take a job of ours to its next phase, and return it. Raises if it has no such step."""
    with store.transaction():
        phase = Phase(store.value("SELECT phase FROM own_jobs WHERE id = ?", job.id))
        phase = next_phase(phase, cause)
        _write(store, job.id, {**fields, "phase": phase, "cause": cause})
        settings.TURNOVER.add(store, phase in (Phase.STARTED, Phase.WITHDRAWN, Phase.SETTLED))
    return among(store, [job.id])[0]


def insert_own(store: Store, phase: Phase, **fields: Any) -> int:
    seen, own = _parted(fields)
    number = store.insert("seen_jobs", **seen, managed=True)
    return store.insert("own_jobs", **own, id=number, phase=phase)


def insert_ended(store: Store, fields: dict[str, Any]) -> int:
    """A job from another home, by the columns of the view `jobs`. It is not followed here."""
    fields = dict(fields)
    phase = Phase.WITHDRAWN if fields.pop("withdrawn") else Phase.SETTLED
    del fields["open"]
    if fields.pop("managed"):
        return insert_own(store, phase, **fields)
    return store.insert("seen_jobs", **_parted(fields)[0], managed=False)


def number_of(scheduler_id: str | None) -> str | None:
    """PBS shortens the server's name in an id. Grid Engine's `18.2` is an element of an array."""
    return scheduler_id and re.sub(r"\.(?![\d,:-]+$).*", "", scheduler_id)


def differences(job: Job, report: JobReport) -> dict[str, Any]:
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
    if job.given_back and not report.given_back:
        fields = {name: value for name, value in fields.items() if name not in _OF_THE_WHOLE_RUN}
    fields = {name: value for name, value in fields.items() if value or name not in _EVER}
    return {name: value for name, value in fields.items() if getattr(job, name) != value}


def insert(store: Store, report: JobReport, **more: object) -> int:
    """One that is not ours."""
    fields = {name: getattr(report, name) for name in _REPORTED}
    number = number_of(report.scheduler_id)
    return store.insert("seen_jobs", **fields, **more, managed=False, number=number)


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
        if report.given_back:
            _drop_stretches(store, report)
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
                    fields.pop("reason", None)
                elif job.state is JobState.UNKNOWN:
                    fields["reason"] = report.reason
                if fields:
                    update(store, job.id, notable=True, **fields)
        else:
            new += 1
            insert(store, report)
    return new, known


def _drop_stretches(store: Store, whole: JobReport) -> None:
    """A file that gave no counts of nodes recorded each size of this run by itself."""
    later = "number = ? AND NOT managed AND NOT live AND started > ? AND ended <= ?"
    start = (whole.started or math.inf) + _SAME_MOMENT
    for job in where(store, later, number_of(whole.scheduler_id), start, whole.ended):
        delete(store, job.id)


def delete(store: Store, job: int) -> None:
    with store.transaction():
        store.change("DELETE FROM seen_jobs WHERE id = ?", job)
        store.change("DELETE FROM own_jobs WHERE id = ?", job)
        store.change("DELETE FROM layouts WHERE job = ?", job)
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
        store.change_each("UPDATE own_jobs SET pruned = 1 WHERE id = ?", ((job,) for job in ids))
        store.change_each("DELETE FROM layouts WHERE job = ?", ((job,) for job in ids))
        store.change("DELETE FROM chunks WHERE job IN (SELECT id FROM own_jobs WHERE pruned)")


def planned_first(store: Store, each: int) -> list[Job]:
    """So many of each pool, in the order to submit them."""
    pools = store.column("SELECT DISTINCT pool FROM own_jobs WHERE phase = 'planned'")
    condition = "state = 'planned' AND pool = ? ORDER BY id LIMIT ?"
    found = [job for pool in pools for job in where(store, condition, pool, each)]
    return sorted(found, key=lambda job: job.id)


def planned_pools(store: Store) -> set[str]:
    return set(store.column("SELECT DISTINCT pool FROM own_jobs WHERE phase = 'planned'"))


def takes_new_bundles(store: Store, job: int) -> bool:
    """Whether a job that is out has this release's runner."""
    return store.value("SELECT version FROM own_jobs WHERE id = ?", job) == jobdir.VERSION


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
