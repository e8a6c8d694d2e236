"""The tasks of this home that job ids stand for. `protocol.job_ids` has the arithmetic."""

from collections.abc import Iterable, Sequence

from tuiplan.protocol import job_ids
from tuiplan.store.db import settings
from tuiplan.store.db.database import Store


def seed(store: Store) -> int:
    return job_ids.seed_of(settings.HOME.read(store) or "")


def task_of(store: Store, job_id: int) -> int | None:
    task = job_ids.task_of(seed(store), job_id, store.last_id("tasks"))
    return store.value("SELECT id FROM tasks WHERE id = ?", task)


def tasks_named(store: Store, names: Iterable[str]) -> dict[int, str]:
    """Return the task of each name that is a job id, as `--dependency` leaves it in `after`."""
    ids = [name for name in names if job_ids.is_name_of_a_task(name)]
    return {task: name for name in ids if (task := task_of(store, int(name)))}


def awaited_names(store: Store, tasks: Sequence[int]) -> dict[int, str]:
    """Return the name of each of these tasks that is waited for by its job id."""
    query = "SELECT DISTINCT name FROM waits WHERE name BETWEEN ? AND ?"
    awaited = tasks_named(store, store.column(query, *job_ids.FIRST_AND_LAST_NAME))
    return {task: awaited[task] for task in tasks if task in awaited} if awaited else {}
