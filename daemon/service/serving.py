"""The daemon: the tick as APScheduler's one job."""

import logging
import os
import signal
import threading
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from tuiplan.daemon.service import control
from tuiplan.daemon.service.logs import log, log_to
from tuiplan.daemon.service.resting import Rest
from tuiplan.home import ownership
from tuiplan.home.ownership import Deposed
from tuiplan.home.paths import Home
from tuiplan.model.errors import InputError, TuiplanError
from tuiplan.store.db.database import TooNew

if TYPE_CHECKING:
    from tuiplan.daemon.service.ticker import Ticker

INTERVAL = 1  # seconds between ticks
_BUGS_IN_A_ROW = 20  # unexpected errors, after which it gives up


class _Loop:
    """Ticks until it is told to stop, or meets an error that waiting will not mend."""

    def __init__(self, ticker: "Ticker", stop: threading.Event) -> None:
        self.fatal: Exception | None = None
        self._ticker = ticker
        self._stop = stop
        self._rest = Rest(ticker)
        self._request = control.stop_request(ticker.home, ownership.this_host(), os.getpid())
        self._last_error: str | None = None
        self._bugs = 0

    def run(self) -> None:
        from apscheduler.executors.pool import ThreadPoolExecutor
        from apscheduler.schedulers.background import BackgroundScheduler

        logging.getLogger("apscheduler").setLevel(logging.ERROR)  # a long tick is no news
        scheduler = BackgroundScheduler(executors={"default": ThreadPoolExecutor(1)}, timezone=UTC)
        scheduler.add_job(
            self._turn,
            "interval",
            seconds=INTERVAL,
            next_run_time=datetime.now(UTC),
            coalesce=True,
            max_instances=1,
            misfire_grace_time=None,
        )
        scheduler.start()
        self._stop.wait()
        scheduler.shutdown()

    def _turn(self) -> None:
        try:
            self._tick_unless_resting()
        except (Deposed, TooNew, InputError) as error:
            self._give_up(error)
        except (TuiplanError, OSError) as error:  # these pass: a full disk, a stall
            self._report(error, traceback=False)
            self._bugs = 0
        except Exception as error:
            self._report(error, traceback=True)
            self._bugs += 1
            if self._bugs >= _BUGS_IN_A_ROW:
                self._give_up(error)
        else:
            self._last_error = None
            self._bugs = 0

    def _tick_unless_resting(self) -> None:
        self._ticker.store.remember_answers()  # each time, as a recovery opens a new one
        signs = self._rest.signs()
        if self._request.name in signs.owners:
            self._stop.set()
            self._request.unlink()
        elif not self._rest.goes_on(signs) and self._ticker.step():
            self._rest.begin_if_idle(signs)

    def _report(self, error: Exception, *, traceback: bool) -> None:
        if repr(error) != self._last_error:
            log.error("A tick failed: %s", error, exc_info=traceback)
        self._last_error = repr(error)

    def _give_up(self, error: Exception) -> None:
        self.fatal = error
        self._stop.set()


def serve(home: Home, *, take_over: bool = False, also_stderr: bool = True) -> None:
    """Run the daemon until it is told to stop, or raise what made it give up."""
    from tuiplan.actions import machines  # slow to import, and `stop` needs neither
    from tuiplan.daemon.service.ticker import Ticker

    home.create()
    machines.known(home)  # a bad file ends it before it takes the home from another host
    with ownership.lock(home, "daemon", wait=1) as alone:
        if not alone:
            beat = control.running(home)
            pid = f" (pid {beat.pid})" if beat else ""
            raise TuiplanError(f"a daemon already runs for {home.path}{pid}")
        stop = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: stop.set())
        with Ticker(home, "daemon", take_over=take_over) as ticker:
            log_to(home, also_stderr=also_stderr)
            ticker.prepare()
            ticker.beat()  # only from here on is it reported as started
            log.info("The daemon has started on %s, as pid %d", ownership.this_host(), os.getpid())
            loop = _Loop(ticker, stop)
            loop.run()
            if loop.fatal:
                log.info("The daemon has stopped: %s", loop.fatal)
                raise loop.fatal
            log.info("The daemon has stopped")
