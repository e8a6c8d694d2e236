"""Asks for a plan when tasks that `--max-running` holds back have room."""

from tuiplan.daemon.context import Context
from tuiplan.store.db import settings
from tuiplan.store.planning import max_running
from tuiplan.store.queries import tasks


def throttle(context: Context) -> None:
    store = context.store
    if held := max_running.holding(store):
        free = sum(room for _, room in held)
        seen = free, tasks.counts(store)["pending"]
        if seen != settings.THROTTLED.read(store):
            with store.transaction(notable=False):
                settings.THROTTLED.write(store, seen)
                settings.RETURNED.add(store, free)
