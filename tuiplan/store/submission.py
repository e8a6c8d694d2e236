"""Whether jobs may be submitted, and why none is."""

from typing import NamedTuple

from tuiplan.store.database import Store


class Paused(NamedTuple):
    reason: str
    by_user: bool


def paused(store: Store) -> Paused | None:
    value = store.get("paused")
    return value and Paused(*value)


def pause(store: Store, at: float, reason: str, *, by_user: bool = False) -> None:
    if by_user or not paused(store):
        with store.transaction():
            store.set("paused", [reason, by_user])
            store.event(at, f"Submission is paused: {reason}", "info" if by_user else "error")


def resume(store: Store, *, even_by_user: bool) -> None:
    """Failures until now are forgiven."""
    if (current := paused(store)) and (even_by_user or not current.by_user):
        store.set("paused", None)
    store.set("fruitless", None)
    store.set("retry_submission", None)
    store.set("judged_to", store.value("SELECT max(id) FROM attempts") or 0)
    ask_for_plan(store)


def ask_for_plan(store: Store) -> None:
    store.set("replan", store.revision)


def waiting_because(store: Store) -> str | None:
    current = paused(store)
    return f"submission is paused: {current.reason}" if current else store.get("waiting_because")
