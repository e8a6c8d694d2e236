"""Driving the work from a command, for as long as no daemon does."""

import contextlib
import time
import warnings
from collections.abc import Generator

from tuiplan.daemon.service.ticker import Ticker
from tuiplan.home import access, ownership
from tuiplan.home.ownership import Deposed
from tuiplan.home.paths import Home
from tuiplan.store import jobs
from tuiplan.store.database import Store, StoreError
from tuiplan.views.status import Status, status

_SETTLING = 15  # seconds to wait for the scheduler's last word on the jobs


def drive(home: Home, *, inside: str | None = None) -> Generator[tuple[Status, Store], None, None]:
    """Yields after each look, until no task is unfinished or submission has paused.

    With `inside`, the name of an attached job, it submits nothing and goes on until that has ended.
    """
    began, finished = time.monotonic(), None
    with contextlib.ExitStack() as held:
        ticker = None
        while True:
            if ticker and ownership.is_locked(home, "daemon"):
                held.close()
                ticker = None
            try:
                if ticker := ticker or _ticker(home, held):
                    ticker.step(submit=not inside, ask=not inside)
            except Deposed:
                held.close()
                ticker = None
            except (StoreError, OSError) as error:
                warnings.warn(f"{error}. Nothing is lost; trying again", stacklevel=1)
            with contextlib.closing(access.read(home)) as store:
                now = status(home, store)
                yield now, store
                ours = [job for job in jobs.watched(store) if job.managed]
                if inside:
                    if (job := jobs.named(store, inside)) and not job.open and not now.in_inbox:
                        return
                elif now.in_inbox or (now.unfinished and not now.paused):
                    finished = None
                elif (
                    now.unfinished
                    or not ours
                    or time.monotonic() - (finished := finished or time.monotonic()) > _SETTLING
                ):
                    return
            # Quick at first and at the end, where somebody is waiting.
            time.sleep(0.05 if finished else min(1, 0.05 + (time.monotonic() - began) / 30))


def _ticker(home: Home, held: contextlib.ExitStack) -> Ticker | None:
    if ownership.is_locked(home, "daemon"):
        return None
    try:
        return held.enter_context(Ticker(home))
    except access.OwnedElsewhere:
        return None


def deliver(home: Home) -> None:
    """With no daemon, one tick that submits nothing carries cancellations to their jobs."""
    with contextlib.ExitStack() as held, contextlib.suppress(Deposed):
        if ticker := _ticker(home, held):
            ticker.step(submit=False, patience=120)
