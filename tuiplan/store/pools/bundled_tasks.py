"""Which bundle a task is in. It enters one only from none, so it never has two live attempts."""

import math
from collections.abc import Iterable, Sequence

from tuiplan.model.task import TaskCause
from tuiplan.protocol.jobdir import Entry
from tuiplan.rules.lifecycles import Forbidden
from tuiplan.store.db import settings
from tuiplan.store.db.database import Store
from tuiplan.store.graph import gates, writers
from tuiplan.store.tasks import recalls, states


def held_by(job: int, node: int) -> str:
    """Return the condition, in SQL, that this runner holds a task."""
    return f"(bundle IS NOT NULL AND +job IS {job:d} AND node IS {node:d})"


def still_held(
    store: Store, job: int, node: int, attempts: list[tuple[int, int]]
) -> set[tuple[int, int]]:
    """Return those attempts, each a task and a number, whose bundle the runner still holds.

    After a take-over, a journal is read again when its runner already holds a later bundle.
    """
    query = f"SELECT id, entered FROM tasks WHERE id IN ({{}}) AND {held_by(job, node)}"
    entered = dict(store.rows_among(query, [task for task, _ in attempts]))
    return {(task, number) for task, number in attempts if entered.get(task, math.inf) <= number}


def _entrants(store: Store, entries: Sequence[Entry]) -> list[tuple[int, int, int, str | None]]:
    """Return each task, the first and the last attempt that its bundle may make, and its files."""
    return [
        (entry["task"], entry["attempt"], entry["attempt"] + entry.get("retries", 0), writes)
        for entry, writes in zip(entries, writers.of_entries(store, entries), strict=True)
    ]


def _entering(bundle: int) -> str:
    return f"bundle = {bundle:d}, entered = ?2, reserved = ?3, writes = ?4, job = NULL, node = NULL"


def publish(store: Store, bundle: int, entries: Sequence[Entry]) -> None:
    moved = states.move(
        store,
        TaskCause.PUBLISHED,
        "id = ?1 AND bundle IS NULL",
        _entrants(store, entries),
        also=f"{_entering(bundle)}, reason = NULL",
    )
    if moved != len(entries):
        raise Forbidden("a task was to be published that is not pending, or is in a bundle")


def adopt(store: Store, bundle: int, entries: Sequence[Entry]) -> None:
    """Put tasks into a bundle that is on disk, and newer than all that this database knows."""
    tasks = [entry["task"] for entry in entries]
    recalls.forget(store, tasks)
    query = f"UPDATE tasks SET {_entering(bundle)} WHERE id = ?1"
    store.change_each(query, _entrants(store, entries))
    rows = ((entry["task"], entry["attempt"]) for entry in entries)
    also = "serial = ?2 - 1, reason = NULL"
    states.move(store, TaskCause.ADOPTED, "id = ?1 AND serial < ?2", rows, also=also)
    unwanted = "SELECT id FROM tasks WHERE id IN ({}) AND +state != 'queued'"
    recalls.post(store, store.column_among(unwanted, tasks), stop=True)


def note_holder(store: Store, bundle: int, tasks: Iterable[int], job: int, node: int) -> None:
    store.change_each(
        f"UPDATE tasks SET job = {job:d}, node = {node:d} WHERE id = ? AND bundle = {bundle:d}",
        zip(tasks),
    )


def let_go(store: Store, tasks: Sequence[int]) -> None:
    """Take tasks out of a bundle that can no longer run them. Unfinished ones become pending."""
    if not tasks:
        return
    handed_back = states.move(store, TaskCause.HANDED_BACK, "id = ?", zip(tasks))
    store.change_each(
        """
        UPDATE tasks
        SET bundle = NULL,
            job = (SELECT job FROM attempts WHERE task = tasks.id ORDER BY id DESC LIMIT 1)
        WHERE id = ?
        """,
        zip(tasks),
    )
    recalls.forget(store, tasks)
    if handed_back < len(tasks):  # one that was resubmitted may have waited for this
        query = "SELECT count(*) FROM tasks WHERE id IN ({}) AND +state = 'pending'"
        pending = sum(store.column_among(query, tasks))
        settings.RETURNED.add(store, pending - handed_back)
    gates.after_changes(store, tasks)


def doubt(store: Store, tasks: Sequence[int], job: int | str) -> None:
    """Block tasks that a job held with no journal, since only the user can tell if they ran."""
    reason = f"it may have run in job {job}, whose record of attempts is missing"
    rows = ((task, reason) for task in tasks)
    also = "reason = ?2, serial = max(serial, reserved)"
    states.move(store, TaskCause.RECORDS_LOST, "id = ?1", rows, also=also)
    let_go(store, tasks)


def still_in(store: Store, bundle: int, members: Sequence[int]) -> list[int]:
    query = "SELECT id FROM tasks WHERE bundle = ? AND id IN ({})"
    return store.column_among(query, members, bundle)


def of_job(store: Store, job: int, node: int | None = None) -> list[int]:
    """Return the tasks that a job holds, or that one of its runners does."""
    query = "SELECT id FROM tasks WHERE job = ? AND bundle IS NOT NULL AND node = coalesce(?, node)"
    return store.column(query, job, node)


def let_go_of_job(store: Store, job: int, node: int | None = None) -> None:
    let_go(store, of_job(store, job, node))


def holds_live_tasks(store: Store, job: int) -> bool:
    query = "SELECT 1 FROM tasks WHERE job = ? AND +state IN ('queued', 'running') LIMIT 1"
    return bool(store.value(query, job))


def spent_in(store: Store, job: int) -> set[tuple[int, int]]:
    """Return the attempts that are known to have begun in a job, each as its task and number."""
    return set(store.rows("SELECT task, number FROM attempts WHERE job = ?", job))
