"""What accounting reads from the store: jobs that ran, their tasks' use, and cached intensity."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from tuiplan.accounting.ledger import Held
from tuiplan.model.selection import Selection
from tuiplan.store import selecting
from tuiplan.store.database import Store
from tuiplan.store.jobs import HELD_PART

# A job that ended with no known start may have run, so it counts as unknown rather than as nothing.
_RAN = (
    "(started IS NOT NULL OR (state IN ('completed', "
    "'failed', 'timeout', 'unknown') AND NOT managed))"
)
_HELD = f"started, until, cores, nodes, gpus, memory, queue, kind, {HELD_PART}"
_UNTIL = """(
    SELECT *, coalesce(ended, CASE WHEN live OR open THEN max(started, ?) END) AS until FROM jobs
) AS jobs"""
# Where `run --here` ran inside a job that is on record too, that job is what was paid for.
_OUTER = (
    "SELECT o.id FROM jobs o WHERE o.number = jobs.number AND NOT o.managed "
    "AND o.started <= jobs.started + 60 AND coalesce(o.ended, 1e18) >= jobs.started"
)
_COUNTED = f"{_RAN} AND NOT (attached AND EXISTS ({_OUTER}))"


class Ran(NamedTuple):
    id: int
    scheduler_id: str | None
    name: str
    state: str
    managed: bool
    resource_class: str | None
    cpu_seconds: float | None


def held(store: Store, now: float) -> list[Held]:
    def make(*row: Any) -> Held:
        return Held._make((*row[:6], row[6] and sys.intern(row[6]), *row[7:]))

    return store.made(make, f"SELECT {_HELD} FROM {_UNTIL} WHERE {_COUNTED} ORDER BY id", now)


def held_by(store: Store, now: float, ids: list[int]) -> dict[int, Held]:
    query = f"SELECT id, {_HELD} FROM {_UNTIL} WHERE {_RAN} AND id IN ({{}})"
    return {row[0]: Held._make(row[1:]) for row in store.rows_among(query, ids, now)}


def ran(store: Store, *, named: bool) -> list[Ran]:
    """The same jobs as `held` gives, in the same order. Names take room, so may be left out."""

    def make(*row: Any) -> Ran:
        return Ran._make((*row[:2], row[2] if named else "", sys.intern(row[3]), *row[4:]))

    query = f"SELECT {', '.join(Ran._fields)} FROM jobs WHERE {_COUNTED} ORDER BY id"
    return store.made(make, query)


def usage(store: Store, now: float) -> list[tuple[int, str, str | None, float]]:
    """For each job: a group and a label, with the core-seconds that such tasks have used in it."""
    return store.rows(
        f"""
        SELECT coalesce(({_OUTER} AND jobs.attached), u.job), g.name, n.label, total(u.core_seconds)
        FROM (
          SELECT job, needs, core_seconds FROM usage
          UNION ALL
          SELECT a.job, t.needs, a.cores * max(0, ? - a.started)
          FROM attempts a INDEXED BY attempts_running JOIN tasks t ON t.id = a.task
          WHERE a.outcome IS NULL
        ) u
        JOIN needs n ON n.id = u.needs JOIN groups g ON g.id = n.grp JOIN jobs ON jobs.id = u.job
        GROUP BY 1, 2, 3
        """,
        now,
    )


def usage_of(
    store: Store, now: float, which: Selection
) -> tuple[list[tuple[int, str, str | None, float]], dict[int, float]]:
    """The same for some tasks; and for each of their jobs, their part of all that ran in it."""
    condition, values = selecting.condition(store, which)
    if not replace(which, campaigns=(), groups=()):  # what was forgotten was still paid for
        condition = condition.replace(selecting.LISTED, "1")
    rows = store.rows(
        f"""
        SELECT coalesce(({_OUTER} AND jobs.attached), u.job), g.name, n.label,
               total(u.used * u.chosen), total(u.used), max(u.chosen)
        FROM (
          SELECT a.job, t.needs, a.cores * max(0.001, coalesce(a.ended, ?) - a.started) AS used,
                 coalesce({condition}, 0) AS chosen
          FROM attempts a JOIN tasks t ON t.id = a.task
        ) u
        JOIN needs n ON n.id = u.needs JOIN groups g ON g.id = n.grp JOIN jobs ON jobs.id = u.job
        GROUP BY 1, 2, 3
        """,
        now,
        *values,
    )
    own, whole = defaultdict[int, float](float), defaultdict[int, float](float)
    for job, _, _, chosen, used, _ in rows:
        own[job] += chosen
        whole[job] += used
    parts = {job: used / whole[job] for job, used in own.items() if used}
    return [row[:4] for row in rows if row[5]], parts


def span(store: Store) -> float | None:
    """When the first job started."""
    return store.value("SELECT min(started) FROM jobs")


def samples(store: Store, series: str) -> list[tuple[float, float]]:
    return store.rows("SELECT at, grams FROM intensity WHERE series = ? ORDER BY at", series)


def save_samples(store: Store, series: str, found: Iterable[tuple[float, float, bool]]) -> None:
    """A forecast never replaces what was measured."""
    with store.transaction():
        store.change_each(
            "INSERT INTO intensity VALUES (?, ?, ?, ?) ON CONFLICT (series, at) "
            "DO UPDATE SET grams = excluded.grams, forecast = excluded.forecast "
            "WHERE forecast >= excluded.forecast",
            ((series, *sample) for sample in found),
        )
