"""What each task was given, asked for and used."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import SLICES, Needs, TaskStatus
from tuiplan.planning.fit.routing import memory_need
from tuiplan.store.db.database import Store
from tuiplan.store.queries import selections, tasks
from tuiplan.store.tasks import specs

_AT_ONCE = 20_000
# The last attempt, with the earlier slices of a task that saves its state and goes on.
_WITH_ITS_RUN = f"""
    tasks t LEFT JOIN attempts a ON a.task = t.id AND (
        a.id = {selections.LAST_ATTEMPT}
        OR (a.outcome IN {SLICES} AND a.number > t.floor)
    )
"""
_USED = """
    CASE WHEN count(a.ended) = count(*) THEN round(sum(a.ended - a.started), 3) END,
    CASE WHEN count(a.cpu_seconds) = count(*) THEN round(sum(a.cpu_seconds), 3) END,
    max(a.peak_memory)
"""


class TaskResult(NamedTuple):
    """What a task used. None is unknown, or for `asked_mem`, not asked for. Memory is in MB."""

    status: TaskStatus
    parameters: dict[str, str]
    seconds: float | None
    cpu_seconds: float | None
    asked_mem: int | None
    peak_mem: float | None


def asked_memory(needs: Needs) -> int | None:
    """Return the MB of the whole task. One that fills its nodes has no ranks to multiply by."""
    if not needs.ranks:
        return needs.mem
    return memory_need(needs, needs.ranks, needs.ranks * (needs.threads or 1))


def _decoded(parameters: str | None) -> dict[str, str]:
    return json.loads(parameters) if parameters else {}


def listed(store: Store, which: Selection) -> Iterator[TaskResult]:
    query = f"""
        SELECT t.id, t.needs, t.parameters, {_USED} FROM {_WITH_ITS_RUN}
        WHERE t.id IN ({{}}) GROUP BY t.id
    """
    needs_of = lru_cache(_AT_ONCE)(partial(specs.stored_needs, store))
    statuses = tasks.listed(store, which)
    while part := list(islice(statuses, _AT_ONCE)):
        rows = {row[0]: row for row in store.rows_among(query, [task.id for task in part])}
        for task in part:
            _, needs, parameters, seconds, cpu, peak = rows[task.id]
            asked = asked_memory(needs_of(needs))
            yield TaskResult(task, _decoded(parameters), seconds, cpu, asked, peak)


def _in_parts(store: Store, query: str, values: Sequence[object]) -> Iterator[Any]:
    """Ask for a range of ids at a time, so that the daemon never waits long.

    The query's last two parameters bound the ids.
    """
    for first in range(1, selections.highest_id(store) + 1, _AT_ONCE):
        yield from store.rows(query, *values, first, first + _AT_ONCE - 1)


def parameter_names(store: Store, which: Selection) -> list[str]:
    """Return the tasks' parameters, in the order in which they first appear."""
    condition, values = selections.condition(store, which)
    query = f"""
        SELECT parameters FROM tasks t
        WHERE {condition} AND parameters IS NOT NULL AND t.id BETWEEN ? AND ? ORDER BY t.id
    """
    rows = _in_parts(store, query, values)
    return list(dict.fromkeys(name for (spelt,) in rows for name in _decoded(spelt)))


def of_done(
    store: Store, which: Selection, since: float, until: float
) -> Iterator[tuple[int, int, float | None, float, float | None, float | None]]:
    """Yield group, needs, estimate, seconds, CPU and peak of each task that succeeded then."""
    condition, values = selections.condition(store, which)
    query = f"""
        SELECT t.grp, t.needs, t.time, {_USED}, max(a.ended) FROM {_WITH_ITS_RUN}
        WHERE {condition} AND +t.state = 'done' AND t.id BETWEEN ? AND ?
        GROUP BY t.id
    """
    for group, needs, estimate, seconds, cpu, peak, ended in _in_parts(store, query, values):
        if seconds is not None and since <= ended < until:
            yield group, needs, estimate, seconds, cpu, peak


class GroupResults(NamedTuple):
    id: int
    name: str
    campaign: str
    unfinished: int
    outgrown: int  # the most MB that have proved too little for a task that is not done

    def title(self, with_campaign: bool) -> str:
        return f"{self.campaign}/{self.name}" if with_campaign else self.name


def groups(store: Store, which: Selection) -> dict[int, GroupResults]:
    condition, values = selections.condition(store, which)
    query = f"""
        SELECT g.id, g.name, c.name, coalesce(r.unfinished, 0), coalesce(r.outgrown, 0)
        FROM groups g JOIN campaigns c ON c.id = g.campaign LEFT JOIN (
            SELECT grp, sum(state IN ('pending', 'queued', 'running')) AS unfinished,
                   max(outgrew) AS outgrown
            FROM tasks t WHERE {condition} AND state != 'done' GROUP BY grp
        ) r ON r.grp = g.id
    """
    return {group.id: group for group in store.made(GroupResults, query, *values)}


def needs_among(store: Store, ids: Sequence[int]) -> Iterator[tuple[int, Needs]]:
    decode = msgspec.json.Decoder(Needs).decode
    for number, spec in store.rows_among("SELECT id, spec FROM needs WHERE id IN ({})", ids):
        yield number, decode(spec)


def stretches(
    store: Store, which: Selection, now: float
) -> Iterator[tuple[int, float, float, float]]:
    """Yield the group, cores, start and end of every attempt."""
    condition, values = selections.paid_for(store, which)
    query = f"""
        SELECT t.grp, a.cores, a.started, coalesce(a.ended, max(a.started, ?))
        FROM tasks t CROSS JOIN attempts a ON a.task = t.id
        WHERE {condition} AND t.id BETWEEN ? AND ?
    """
    return _in_parts(store, query, [now, *values])
