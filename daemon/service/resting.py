"""Sparing the shared file system the ticks of a daemon that has nothing to do."""

import time
from typing import TYPE_CHECKING, NamedTuple

from tuiplan.model.task import UNFINISHED
from tuiplan.protocol import files
from tuiplan.store.jobs import jobs
from tuiplan.store.queries import tasks

if TYPE_CHECKING:
    from tuiplan.daemon.service.ticker import Ticker

_LONGEST_REST = 10  # seconds
_QUIET_FOR_HELD = 60  # tasks that have got no job for so long are paused, or wait for the clock


class SignsOfWork(NamedTuple):
    """All that can give an idle daemon work, but for the clock. It costs two calls on NFS."""

    owners: set[str]  # a take-over, a reader on another host, a request to stop
    inbox: set[str]
    database: bytes | None
    machine_file: object


class Rest:
    def __init__(self, ticker: "Ticker") -> None:
        self._ticker = ticker
        self._signs: SignsOfWork | None = None
        self._until = 0.0
        self._revision = -1
        self._revised_at = 0.0

    def signs(self) -> SignsOfWork:
        ticker = self._ticker
        return SignsOfWork(
            owners=files.listed(ticker.home.owners),
            inbox=files.listed(ticker.home.inbox),
            database=ticker.store.stamp(),
            machine_file=ticker.machine_stamp(),
        )

    def goes_on(self, signs: SignsOfWork) -> bool:
        if signs != self._signs:
            self._until = 0.0
        return time.monotonic() < self._until

    def begin_if_idle(self, signs: SignsOfWork) -> None:
        """Rest after a tick. The signs are from before it, so one that changed any gets another."""
        self._signs = signs
        if self._is_idle():
            self._until = time.monotonic() + min(_LONGEST_REST, self._ticker.poll_interval)

    def _is_idle(self) -> bool:
        store = self._ticker.store
        if store.revision != self._revision:
            self._revision = store.revision
            self._revised_at = time.monotonic()
        if self._ticker.is_busy or any(job.managed for job in jobs.watched(store)):
            return False
        counts = tasks.counts(store)
        if any(counts[state] for state in UNFINISHED):
            return time.monotonic() - self._revised_at >= _QUIET_FOR_HELD
        return True
