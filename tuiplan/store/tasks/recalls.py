"""Tasks that are wanted back from their bundles, until the tick has seen to that."""

from collections.abc import Iterable
from typing import NamedTuple

from tuiplan.store.db.database import Store


class Recall(NamedTuple):
    task: int
    stop: bool  # even if it runs
    attempt: int  # the last that it may use
    bundle: int
    name: str | None  # the bundle's; None for a manifest of version 1
    job: int | None  # that holds it, once that is known


def post(store: Store, tasks: Iterable[int], *, stop: bool) -> None:
    """Ask for those of the tasks that are in a bundle."""
    store.change_each(
        f"""
        INSERT OR {"REPLACE" if stop else "IGNORE"} INTO recalls
        SELECT id, bundle, {int(stop)} FROM tasks WHERE id = ? AND bundle IS NOT NULL
        """,
        zip(tasks),
    )


def any_posted(store: Store) -> bool:
    return bool(store.value("SELECT 1 FROM recalls LIMIT 1"))


def posted(store: Store) -> list[Recall]:
    """Return the recalls whose tasks are still in the same bundle."""
    return store.made(
        Recall,
        """
        SELECT r.task, r.stop, t.reserved, r.bundle, s.name || '/' || b.number, t.job
        FROM recalls r JOIN tasks t ON t.id = r.task AND t.bundle = r.bundle
        LEFT JOIN bundles b ON b.id = r.bundle LEFT JOIN shelves s ON s.id = b.shelf
        """,
    )


def sent(store: Store, recalls: Iterable[Recall]) -> None:
    with store.transaction(notable=False):
        store.change_each(
            "DELETE FROM recalls WHERE task = ? AND bundle = ? AND stop = ?",
            ((recall.task, recall.bundle, recall.stop) for recall in recalls),
        )


def forget(store: Store, tasks: Iterable[int]) -> None:
    store.change_each("DELETE FROM recalls WHERE task = ?", zip(tasks))


def forget_stale(store: Store) -> None:
    with store.transaction(notable=False):
        store.change(
            "DELETE FROM recalls WHERE bundle IS NOT (SELECT bundle FROM tasks WHERE id = task)"
        )
