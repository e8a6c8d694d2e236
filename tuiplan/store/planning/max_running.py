"""`--max-running`: no more of a file's tasks are in bundles than may run at once."""

from functools import cache
from typing import NamedTuple

from tuiplan.store.db.database import Store
from tuiplan.store.tasks import specs

_OF_FILE = "batch IN (SELECT id FROM batches WHERE file = ?)"


class Throttle(NamedTuple):
    held_back: set[int]  # pending tasks that are not to be planned
    waves: dict[int, float]  # a task that is -> how many more will follow in its place


def any_set(store: Store) -> bool:
    return bool(_limits(store))


def _limits(store: Store) -> list[tuple[int, int]]:
    return store.rows("SELECT id, max_running FROM files WHERE max_running IS NOT NULL")


def _room(store: Store, file: int, limit: int) -> int:
    """A task that was cancelled or resubmitted may run until it has left its bundle."""
    query = f"""
        SELECT count(*) FROM tasks
        WHERE state IN ('pending', 'queued', 'running', 'cancelled') AND bundle IS NOT NULL
          AND {_OF_FILE}
    """
    return max(0, limit - store.value(query, file))


def holding(store: Store) -> list[tuple[int, int]]:
    """For each file that has a limit and pending tasks: that limit, and the room under it."""
    query = f"SELECT 1 FROM tasks WHERE state = 'pending' AND {_OF_FILE} LIMIT 1"
    return [
        (limit, _room(store, file, limit))
        for file, limit in _limits(store)
        if store.value(query, file)
    ]


def throttle(store: Store, left_out: set[int]) -> Throttle:
    """`left_out` are needs whose tasks will not be planned in any case."""
    found = Throttle(set(), {})
    priority_of = cache(lambda needs: specs.stored_needs(store, needs).priority)
    query = f"""
        SELECT t.id, t.needs, n.gate IS 'waiting' FROM tasks t CROSS JOIN needs n ON n.id = t.needs
        WHERE t.state = 'pending' AND t.bundle IS NULL AND {_OF_FILE}
    """
    for file, limit in _limits(store):
        pending = [row for row in store.rows(query, file) if row[1] not in left_out]
        ready = sorted((-priority_of(needs), task) for task, needs, waits in pending if not waits)
        chosen = {task for _, task in ready[: _room(store, file, limit)]}
        found.held_back.update(task for task, _, _ in pending if task not in chosen)
        found.waves.update(dict.fromkeys(chosen, (len(pending) - len(chosen)) / limit))
    return found
