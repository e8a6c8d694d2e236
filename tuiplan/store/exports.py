"""A home's tasks, attempts and jobs as versioned JSON, and back."""

import json
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from tuiplan.model.actions import Result
from tuiplan.model.errors import InputError
from tuiplan.model.task import Needs, Setup, TaskState
from tuiplan.store import dependencies, jobs, submission
from tuiplan.store.database import Store

FORMAT, VERSION = "tuiplan-export", 1

_TABLES = (
    "batches",
    "groups",
    "needs",
    "waits",
    "setups",
    "tasks",
    "jobs",
    "attempts",
    "usage",
    "intensity",
)
_TIMES = {
    "at",
    "submitted",
    "expected_start",
    "started",
    "ended",
    "claimed",
    "seen",
    "gone",
    "start_by",
    "held_until",
}
_ROWS_AT_ONCE = 20_000


def _columns(store: Store, table: str) -> list[str]:
    return [row[1] for row in store.rows(f"PRAGMA table_info({table})")]


def export(store: Store) -> Iterator[bytes]:
    """Give it a copy or a snapshot. Inherited environments are left out: they may hold secrets."""
    yield json.dumps({"format": FORMAT, "version": VERSION, "home": store.get("home")})[
        :-1
    ].encode()
    for table in _TABLES:
        yield f', "{table}": ['.encode()
        columns, separator = _columns(store, table), b""
        condition = "state != 'planned'" if table == "jobs" else "1"
        for rows in store.parts(f"SELECT * FROM {table} WHERE {condition}", _ROWS_AT_ONCE):
            records = [dict(zip(columns, row, strict=True)) for row in rows]
            for record in records:
                if table == "batches":
                    record["origin"] = json.dumps({"cwd": json.loads(record["origin"])["cwd"]})
                for name in _TIMES & record.keys():
                    record[name] = _iso(record[name])
            yield separator + msgspec.json.encode(records)[1:-1]
            separator = b","
        yield b"]"
    yield b"}\n"


def _iso(at: float | None) -> object:
    return None if at is None else datetime.fromtimestamp(at, UTC)


def restore(store: Store, data: bytes, environment: str, now: float) -> Result:
    try:
        document = msgspec.json.decode(data, type=dict[str, Any])
        if document.get("format") != FORMAT:
            raise InputError("this JSON is not an export of tuiplan's")
        if document["version"] > VERSION:
            raise InputError(
                f"the export has version {document['version']}, "
                "from a newer tuiplan. Upgrade tuiplan"
            )
        return _restore(store, document, json.loads(environment), now)
    except InputError:
        raise
    except (
        msgspec.DecodeError,
        KeyError,
        TypeError,
        ValueError,
        OverflowError,
        sqlite3.Error,
    ) as error:
        raise InputError(f"the export is damaged: {error!r}") from error


def _restore(
    store: Store, document: dict[str, Any], environment: dict[str, str], now: float
) -> Result:
    sizes = len(document["tasks"]), len(document["jobs"])
    if document["home"] in (store.get("home"), *store.get("restored", [])):
        return Result(known=sum(sizes))
    if document["tasks"] and store.value("SELECT 1 FROM tasks"):
        raise InputError(
            "an export with tasks needs a home that has none: choose another with --home"
        )
    _prepare(document, environment)
    ids = _restore_jobs(store, document["jobs"])
    for table in (table for table in _TABLES if table != "jobs"):
        columns = _columns(store, table)
        store.change_each(
            f"REPLACE INTO {table} VALUES ({','.join('?' * len(columns))})",
            (
                [ids.get(each[name]) if name == "job" else each[name] for name in columns]
                for each in document[table]
            ),
        )
    if document["tasks"]:
        store.change_each(
            "REPLACE INTO counts SELECT id, ?, 0 FROM groups", ((state,) for state in TaskState)
        )
        store.change("REPLACE INTO counts SELECT grp, state, count(*) FROM tasks GROUP BY 1, 2")
        dependencies.update_gates(store)
    store.set("restored", [*store.get("restored", []), document["home"]])
    if any(record["state"] == "pending" for record in document["tasks"]):
        reason = (
            "unfinished tasks were restored, "
            "and their old home may still run them. Then `tuiplan resume`"
        )
        submission.pause(store, now, reason, by_user=True)
    return Result(count=sizes[0], jobs=sizes[1])


def _restore_jobs(store: Store, records: list[dict[str, Any]]) -> dict[int, int]:
    """Their ids here. One that this home has already seen as the user's own gives way."""
    columns, ids = _columns(store, "jobs"), {}
    before = store.value("SELECT max(id) FROM jobs") or 0
    for record in records:
        for twin in jobs.where(
            store,
            "number = ? AND started IS ? AND NOT managed",
            record["number"],
            record["started"],
        ):
            if twin.id <= before:
                jobs.delete(store, twin.id)
        if record["live"] or record["open"]:
            record["state"] = "unknown"
        record |= {"live": 0, "open": 0, "unrecorded": 0, "pruned": 1}
        old, taken = record["id"], jobs.get(store, record["id"])
        ids[old] = store.insert(
            "jobs", **{name: record[name] for name in columns} | ({"id": None} if taken else {})
        )
    return ids


def _prepare(document: dict[str, Any], environment: dict[str, str]) -> None:
    """Make the records rows again. Nothing that was under way can be followed from here."""
    for table in _TABLES:
        for record in document[table]:
            for name in _TIMES & record.keys():
                record[name] = record[name] and datetime.fromisoformat(record[name]).timestamp()
    for record in document["batches"]:
        record["origin"] = json.dumps({**json.loads(record["origin"]), "environment": environment})
    for table, kind in (("needs", Needs), ("setups", Setup)):
        for record in document[table]:
            msgspec.json.decode(record["spec"], type=kind)
    for record in document["tasks"]:
        if TaskState(record["state"]) in (TaskState.QUEUED, TaskState.RUNNING):
            record["state"] = "pending"
    for record in document["attempts"]:
        record["outcome"] = record["outcome"] or "interrupted"
