"""Keeping a home healthy: backups, recovery and pruning."""

import shutil
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from tuiplan.actions.apply import drain
from tuiplan.home import access, inbox, ownership
from tuiplan.home.access import Owned
from tuiplan.home.ownership import Claim
from tuiplan.home.paths import Home
from tuiplan.model.errors import TuiplanError
from tuiplan.store import jobs
from tuiplan.store.database import Store

_DAY = 24 * 3600


def back_up_daily(store: Owned, now: float) -> None:
    if abs(now - store.get("backed_up", 0)) >= _DAY:
        back_up(store, now)


def back_up(store: Owned, now: float) -> None:
    store.check_claim()
    store.back_up("daily")
    store.set("backed_up", now, notable=False)
    kept = [path for path in access.backups(store.home) if "before" not in path.name]
    if len(kept) >= access.BACKUPS_KEPT:
        with closing(Store(kept[-1], frozen=True)) as oldest:
            inbox.forget(store.home, oldest)


def recover(
    home: Home, *, take_over: bool = False, on_claim: Callable[[Claim], None] | None = None
) -> Owned:
    """Start again from the last good copy, the actions since, and the journals."""
    store = access.own(home, start_afresh=True, take_over=take_over, on_claim=on_claim)
    drain(store)
    return store


class Pruned(NamedTuple):
    jobs: int
    files: int
    size: int  # bytes


def prune(home: Home, before: float, *, dry_run: bool = False) -> Pruned:
    """Delete the directories of jobs that ended before then. Their accounts stay."""
    with closing(access.own(home)) as store, ownership.lock(home, "tick", wait=600) as locked:
        if not locked:
            raise TuiplanError("the daemon's tick does not end; see `tuiplan-daemon status`")
        drain(store)
        old = jobs.prunable(store, before)
        sizes = [path.lstat().st_size for job in old for path in home.job(job.name).glob("*")]
        if old and not dry_run:
            jobs.mark_pruned(store, [job.id for job in old])
            # Older copies would need these journals to catch up.
            back_up(store, store.now())
            for backup in access.backups(home)[1:]:
                if "before" not in backup.name:
                    backup.unlink()
            store.publish()
            for job in old:
                shutil.rmtree(home.job(job.name), ignore_errors=True)
        return Pruned(len(old), len(sizes), sum(sizes))
