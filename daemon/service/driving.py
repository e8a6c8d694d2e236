"""Driving the work from a command, for as long as no daemon does."""

import contextlib
import time
import warnings
from collections.abc import Generator

from tuiplan.daemon.service.ticker import Ticker
from tuiplan.home import access, ownership, trouble
from tuiplan.home.ownership import Deposed, Heartbeat
from tuiplan.home.paths import Home
from tuiplan.model.selection import Selection
from tuiplan.model.task import UNFINISHED
from tuiplan.store import jobs, notices, tasks
from tuiplan.store.database import Store, StoreError
from tuiplan.views.status import Status, status

_SETTLING = 15  # seconds to wait for the scheduler's last word on the jobs
_QUICK = 0.05


class Driver:
    """Ticks whenever neither a daemon on this host nor anything on another does."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._ticker: Ticker | None = None
        self._elsewhere: Heartbeat | None = None
        self._named: tuple[str, int] | None = None

    def step(self, *, submit: bool, ask: bool = True, patience: float = 0) -> None:
        if ownership.is_locked(self._home, "daemon"):
            self._elsewhere = None
            self.close()
            return
        try:
            self._ticker = self._ticker or self._new_ticker()
            if self._ticker:
                self._ticker.step(submit=submit, ask=ask, patience=patience)
        except (Deposed, access.OwnedElsewhere):
            self.close()

    def _new_ticker(self) -> Ticker | None:
        claim = ownership.current_claim(self._home, guess=True)
        self._elsewhere = access.running_elsewhere(self._home, claim)
        return None if self._elsewhere else Ticker(self._home)

    def name_the_owner(self) -> None:
        """A command on another host may have been killed, and only the user can know."""
        beat = self._elsewhere
        if beat and beat.kind == "command" and (beat.host, beat.pid) != self._named:
            self._named = (beat.host, beat.pid)
            note = f"{trouble.owner(beat)} drives the work. {trouble.way_out(beat)}"
            warnings.warn(note, stacklevel=1)

    def close(self) -> None:
        ticker, self._ticker = self._ticker, None
        if ticker:
            ticker.close()


class _Ending:
    """Whether there is anything left to wait for."""

    def __init__(self, inside: str | None) -> None:
        self._inside = inside
        self.finished_at: float | None = None

    def has_come(self, found: Status, store: Store) -> bool:
        if self._inside:
            job = jobs.named(store, self._inside)
            is_over = job and not job.open and not found.in_inbox
            return bool(is_over) and not notices.any_awaited(store)
        if found.in_inbox or (found.unfinished and not found.paused):
            self.finished_at = None
            return False
        is_more = any(count for state, count in tasks.counts(store).items() if state in UNFINISHED)
        is_settled = is_more or not any(job.managed for job in jobs.watched(store))
        if is_settled and not notices.any_awaited(store):
            return True
        self.finished_at = self.finished_at or time.monotonic()
        return time.monotonic() - self.finished_at > _SETTLING


def drive(
    home: Home, *, inside: str | None = None, which: Selection | None = None
) -> Generator[tuple[Status, Store], None, None]:
    """Yields after each look, until no selected task is unfinished or submission has paused.

    With `inside`, the name of an attached job, it submits nothing and goes on until that has ended.
    """
    began = time.monotonic()
    ending = _Ending(inside)
    with contextlib.closing(Driver(home)) as driver:
        while True:
            try:
                driver.step(submit=not inside, ask=not inside)
            except (StoreError, OSError) as error:
                warnings.warn(f"{error}. Trying again", stacklevel=1)
            with contextlib.closing(access.read(home)) as store:
                found = status(home, store, which=which)
                yield found, store
                if ending.has_come(found, store):
                    return
            if not inside and not found.trouble:
                driver.name_the_owner()
            # Quick at first and at the end, where somebody is waiting.
            pause = min(1, _QUICK + (time.monotonic() - began) / 30)
            time.sleep(_QUICK if ending.finished_at else pause)


def deliver(home: Home) -> None:
    """With no daemon, one tick that submits nothing carries cancellations to their jobs."""
    with contextlib.closing(Driver(home)) as driver:
        try:
            driver.step(submit=False, patience=120)
        except (StoreError, OSError) as error:
            raise StoreError(
                f"{error}. What was asked is recorded, and reaches the jobs with the next tick "
                "that works. `tuiplan cancel --all` stops all jobs even if the disk is full"
            ) from error
