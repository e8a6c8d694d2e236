"""Cancelling and resubmitting tasks.

Each task's attempts are numbered. An action names the last attempt that it covers, so it means
the same when it is replayed before the journals that it came after.
"""

from collections.abc import Sequence
from functools import cache

import msgspec
from msgspec.structs import replace

from tuiplan.model.job import Changes
from tuiplan.store import adding, dependencies
from tuiplan.store.database import Store

UNFINISHED = "('pending', 'queued', 'running', 'blocked')"
UNSUCCESSFUL = "('failed', 'blocked', 'cancelled')"
NOT_IN_A_JOB = "('pending', 'done', 'failed', 'blocked', 'cancelled')"
# A task that is blocked only by a parent is freed with it, and keeps its own needs.
FAILED = "('failed', 'blocked') AND blocked_by IS NOT 'after'"


def select(
    store: Store,
    states: str,
    *,
    tasks: Sequence[int] = (),
    groups: Sequence[str] = (),
    jobs: Sequence[int] = (),
    everything: bool = False,
) -> dict[int, int]:
    """The tasks in those states, each with its last attempt, that of a waiting job included."""
    query = f"SELECT id, serial + (state = 'queued') FROM tasks WHERE state IN {states}"
    by_state = query.replace("WHERE state", "WHERE +state")  # keeps SQLite off that index
    return dict(
        store.rows(query)
        if everything
        else store.rows_among(by_state + " AND id IN ({})", tasks)
        + store.rows_among(by_state + " AND job IN ({})", jobs)
        + store.rows_among(query + " AND grp IN (SELECT id FROM groups WHERE name IN ({}))", groups)
    )


def cancel(store: Store, serials: dict[int, int]) -> None:
    rows = [(serial, task) for task, serial in serials.items()]
    _tell_runners(store, rows)
    store.change_each(
        "UPDATE tasks SET state = 'cancelled', reason = 'cancelled by you', blocked_by = NULL, "
        "serial = max(serial, ?) WHERE id = ? AND state != 'done'",
        rows,
    )
    dependencies.update_gates(store)


def _tell_runners(store: Store, rows: list[tuple[int, int]]) -> None:
    store.change_each(
        "INSERT INTO outbox (job, task, attempt) SELECT job, id, ? FROM tasks "
        "WHERE id = ? AND state IN ('queued', 'running')",
        rows,
    )


def resubmit(store: Store, serials: dict[int, int], changes: Changes) -> None:
    store.change_each(
        "UPDATE tasks SET state = 'pending', reason = NULL, exit_code = NULL, blocked_by = NULL, "
        "pilot = NULL, setbacks = 0, outlasted = NULL, serial = max(serial, ?1), floor = ?1, "
        "time = coalesce(?2, time), outgrew = CASE WHEN ?3 IS NULL THEN outgrew END WHERE id = ?4",
        ((serial, changes.time, changes.mem, task) for task, serial in serials.items()),
    )
    needs: dict[str, object] = {
        name: value for name in ("mem", "queue", "account") if (value := getattr(changes, name))
    }
    if changes.mem:
        needs |= {"mem_per_rank": None, "mem_per_core": None}

    @cache
    def new_needs(old: int, group: int) -> int:
        if not needs:
            return old
        return adding.needs_id(store, replace(adding.stored_needs(store, old), **needs), group)

    @cache
    def new_setup(old: int) -> int:
        if changes.timeout is None:
            return old
        setup = replace(adding.stored_setup(store, old), timeout=changes.timeout or None)
        return store.insert("setups", spec=adding.spec(setup))

    if needs or changes.timeout is not None:
        rows = store.rows_among(
            "SELECT needs, grp, setup, id FROM tasks WHERE id IN ({})", list(serials)
        )
        store.change_each(
            "UPDATE tasks SET needs = ?, setup = ? WHERE id = ?",
            [(new_needs(old, group), new_setup(setup), task) for old, group, setup, task in rows],
        )
    dependencies.reopen_gates(store)


def post_for_scheduler(store: Store, job: int, changes: Changes | None = None) -> None:
    """Have the tick cancel a job or, with changes, submit it again."""
    store.insert("outbox", job=job, changes=changes and msgspec.json.encode(changes).decode())


def outbox(store: Store) -> list[tuple[int, int, int | None, int | None, Changes | None]]:
    return [
        (number, job, task, attempt, again and msgspec.json.decode(again, type=Changes))
        for number, job, task, attempt, again in store.rows("SELECT * FROM outbox ORDER BY id")
    ]


def sent(store: Store, entries: Sequence[int]) -> None:
    with store.transaction(notable=False):
        store.change_each("DELETE FROM outbox WHERE id = ?", ((entry,) for entry in entries))
