"""Looking at stored tasks, their attempts and their output."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tuiplan.model.errors import InputError
from tuiplan.model.task import Attempt, Task, TaskState, TaskStatus
from tuiplan.model.text import suggestion
from tuiplan.store import adding
from tuiplan.store.database import Store

_ROWS_AT_ONCE = 20_000
_LAST_ATTEMPT = "(SELECT max(id) FROM attempts WHERE task = t.id)"
_STATUS = (
    "SELECT t.id, t.name, g.name, t.command, t.state, t.reason, t.exit_code, t.attempts, t.job, "
    "a.host, a.started, a.ended FROM tasks t CROSS JOIN groups g ON g.id = t.grp "
    f"LEFT JOIN attempts a ON t.attempts AND a.id = {_LAST_ATTEMPT}"
)
_STATES = {str(state): state for state in TaskState}
ORDERS = {
    "id": "t.id",
    "state": "t.state",
    "group": "(SELECT name FROM groups WHERE id = t.grp)",
    "name": "coalesce(t.name, t.command)",
    "attempts": "t.attempts",
    "time": f"(SELECT ended - started FROM attempts WHERE t.attempts AND id = {_LAST_ATTEMPT})",
}


@dataclass(frozen=True)
class Filter:
    """Any of each field's values, and all of the words."""

    states: Sequence[str] = ()
    groups: Sequence[str] = ()
    jobs: Sequence[int] = ()
    hosts: Sequence[str] = ()
    exit_codes: Sequence[int] = ()
    reasons: Sequence[str] = ()
    words: Sequence[str] = ()  # in the name, the command or the reason

    def sql(self) -> tuple[str, list[object]]:
        parts, values = ["1"], list[object]()
        for given, condition in (
            (self.states, "t.state IN ({})"),
            (self.groups, "t.grp IN (SELECT id FROM groups WHERE name IN ({}))"),
            (self.jobs, "t.job IN ({})"),
            (
                self.hosts,
                f"t.attempts AND (SELECT host FROM attempts WHERE id = {_LAST_ATTEMPT}) IN ({{}})",
            ),
            (self.exit_codes, "t.exit_code IN ({})"),
            (self.reasons, "t.reason IN ({})"),
        ):
            if given:
                parts.append(condition.format(",".join("?" * len(given))))
                values += given
        for word in self.words:
            parts.append(
                r"t.command || ' ' || coalesce(t.name, '') || ' ' || coalesce(t.reason, '') LIKE ?"
                r" ESCAPE '\'"
            )
            values.append("%" + re.sub(r"([%_\\])", r"\\\1", word) + "%")
        return " AND ".join(parts), values


def _status(row: Sequence[Any]) -> TaskStatus:
    return TaskStatus(*row[:4], _STATES[row[4]], *row[5:])  # type: ignore[call-arg]


def counts(store: Store) -> dict[str, int]:
    return dict.fromkeys(_STATES, 0) | dict(
        store.rows("SELECT state, sum(n) FROM counts GROUP BY state")
    )


def counts_by_group(store: Store, limit: int = -1) -> dict[str, dict[str, int]]:
    """The latest groups."""
    found: dict[str, dict[str, int]] = {}
    for name, state, count in store.rows(
        "SELECT g.name, c.state, c.n FROM (SELECT * FROM groups ORDER BY id DESC LIMIT ?) g "
        "JOIN counts c ON c.grp = g.id ORDER BY g.id",
        limit,
    ):
        found.setdefault(name, {})[state] = count
    return found


def highest_id(store: Store) -> int:
    return store.value("SELECT max(id) FROM tasks") or 0


def listed(store: Store, which: Filter) -> Iterator[TaskStatus]:
    """Read in parts, so that a slow reader never keeps the daemon waiting."""
    condition, values = which.sql()
    query, after = f"{_STATUS} WHERE {condition} AND t.id > ? ORDER BY t.id LIMIT ?", 0
    while rows := store.rows(query, *values, after, _ROWS_AT_ONCE):
        after = rows[-1][0]
        yield from map(_status, rows)


def matching(
    store: Store, which: Filter, order: str = "id", descending: bool = False
) -> Sequence[int]:
    """The ids alone, packed, since a screen shows few of them at a time."""
    highest = highest_id(store)
    if which == Filter() and order == "id":
        return range(highest, 0, -1) if descending else range(1, highest + 1)
    condition, values = which.sql()
    direction = "DESC" if descending else ""
    query = f"SELECT t.id FROM tasks t WHERE {condition} ORDER BY {ORDERS[order]} {direction}, t.id"
    return store.packed(query, *values)


def among(store: Store, ids: Sequence[int]) -> list[TaskStatus]:
    found = {row[0]: _status(row) for row in store.rows_among(_STATUS + " WHERE t.id IN ({})", ids)}
    return [found[task] for task in ids if task in found]


def as_given(store: Store, task: int) -> Task:
    command, name, time, needs, setup = store.rows(
        "SELECT command, name, time, needs, setup FROM tasks WHERE id = ?", task
    )[0]
    return Task(
        command, name, time, adding.stored_needs(store, needs), adding.stored_setup(store, setup)
    )


def resolve(store: Store, words: Sequence[str | int]) -> list[int]:
    """Ids, ranges of ids (`5-9`) and names. Raises if one of them is no task's."""
    highest, found = highest_id(store), list[int]()
    for word in map(str, words):
        span = re.fullmatch(r"([0-9]{1,12})(?:-([0-9]{1,12}))?", word)
        if span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= highest:
            found += range(int(span[1]), int(span[2] or span[1]) + 1)
        elif named := store.column(
            "SELECT id FROM tasks WHERE name = ?", word.encode(errors="replace").decode()
        ):
            found += named
        elif span:
            raise InputError(
                f"there is no task {word}: "
                + (f"ids go from 1 to {highest}" if highest else "none was added")
            )
        else:
            names = store.column("SELECT name FROM tasks WHERE name IS NOT NULL LIMIT 5000")
            raise InputError(f"no task is named {word!r}{suggestion(word, names)}")
    return list(dict.fromkeys(found))


def check_groups(store: Store, names: Sequence[str]) -> None:
    known = store.column("SELECT name FROM groups") if names else []
    for name in names:
        if name not in known:
            raise InputError(f"there is no group {name!r}{suggestion(name, known[-5000:])}")


_ATTEMPT = f"SELECT {', '.join(Attempt.__struct_fields__)} FROM attempts"


def attempts(store: Store, task: int) -> list[Attempt]:
    return [
        Attempt(*row) for row in store.rows(f"{_ATTEMPT} WHERE task = ? ORDER BY number, id", task)
    ]


def timeline(
    store: Store, job: int
) -> list[tuple[int, int, int, float, float | None, str | None, str | None]]:
    """Each attempt of a job: node, worker, task, start, end, outcome and host."""
    return store.rows(
        "SELECT node, worker, task, started, ended, outcome, host FROM attempts WHERE job = ?", job
    )


def chunks(store: Store, attempt: Attempt, stream: int, after: int = -1) -> list[tuple[int, int]]:
    """Where an attempt's output lies in its node's log."""
    return store.rows(
        "SELECT start, size FROM chunks "
        "WHERE task = ? AND number = ? AND job = ? AND stream = ? AND start > ? ORDER BY start",
        *(attempt.task, attempt.number, attempt.job, stream, after),
    )


class Cause(NamedTuple):
    state: str
    reason: str
    tasks: int
    example: int


def causes(store: Store, limit: int = 20) -> list[Cause]:
    """Why tasks failed or are blocked, the commonest first."""
    rows = store.rows(
        "SELECT state, coalesce(reason, ''), count(*), min(id) FROM tasks "
        "WHERE state IN ('failed', 'blocked') GROUP BY 1, 2 ORDER BY 3 DESC LIMIT ?",
        limit,
    )
    return [Cause(*row) for row in rows]


def rates(store: Store, now: float, depth: int = 5000) -> dict[str, float]:
    """Tasks that each group finishes in a second, judged by the latest attempts."""
    rows = store.rows(
        "SELECT g.name, sum(a.outcome IS 'done'), min(a.started) "
        "FROM (SELECT grp, outcome, started "
        "FROM attempts ORDER BY id DESC LIMIT ?) a JOIN groups g ON g.id = a.grp GROUP BY 1",
        depth,
    )
    return {group: done / (now - since) for group, done, since in rows if done and now > since}


def last_end(store: Store) -> float | None:
    return store.value("SELECT max(ended) FROM attempts")
