"""The daemon: a tick each second, by a clock that is never stepped."""

import contextlib
import os
import signal
import threading
import time
from typing import TYPE_CHECKING

from tuiplan.daemon.service import control
from tuiplan.daemon.service.logs import log, log_to
from tuiplan.daemon.service.resting import Rest
from tuiplan.home import polling
from tuiplan.home.owning import ownership
from tuiplan.home.owning.ownership import Deposed, RecoveredMeanwhile
from tuiplan.home.paths import Home
from tuiplan.locking import holders, stops
from tuiplan.locking.holders import Holder
from tuiplan.model.errors import InputError, TuiplanError
from tuiplan.store.db.database import TooNew

if TYPE_CHECKING:
    from tuiplan.daemon.service.ticker import Ticker

INTERVAL = 1  # seconds between ticks
_BUGS_IN_A_ROW = 20  # unexpected errors, after which it gives up


class _NotAlone(TuiplanError):
    """Another daemon runs on this host."""


class _DaemonLock:
    """The lock by which commands know that they need not tick, and other daemons not to start."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._held: contextlib.ExitStack | None = None

    def take(self) -> None:
        """Take it, unless we have it already."""
        if self._held:
            return
        with contextlib.ExitStack() as held:
            if not held.enter_context(ownership.lock(self._home, "daemon", wait=1)):
                beat = control.running(self._home)
                pid = f" (pid {beat.pid})" if beat else ""
                raise _NotAlone(f"a daemon already runs for {self._home.path}{pid}")
            self._held = held.pop_all()

    def close(self) -> None:
        if self._held:
            self._held.close()
        self._held = None


class _Loop:
    """Ticks until it is told to stop, or meets an error that waiting will not mend."""

    def __init__(self, ticker: "Ticker", lock: _DaemonLock, stop: threading.Event) -> None:
        self.fatal: Exception | None = None
        self._ticker = ticker
        self._lock = lock
        self._stop = stop
        self._rest = Rest(ticker)
        self._request = control.stop_request(ticker.home, ownership.this_host(), os.getpid())
        self._last_error: str | None = None
        self._bugs = 0

    def run(self) -> None:
        while not self._stop.is_set():
            began = time.monotonic()
            self._turn()
            # Not Event.wait, which goes by the time of day in some builds of Python.
            left = began + INTERVAL - time.monotonic()
            polling.until(self._stop.is_set, patience=left, pause=INTERVAL / 10)

    def step_aside(self) -> None:
        """Be no daemon while stopped by Ctrl-Z, so that commands tick for themselves."""
        self._ticker.presence.step_aside()
        self._lock.close()
        self._rest = Rest(self._ticker)

    def _turn(self) -> None:
        try:
            with stops.deferred(), holders.told_to(self._held_up_by):
                self._lock.take()
                self._tick_unless_resting()
        except RecoveredMeanwhile:
            log.info("The database was recovered during a tick, and the next tick will use it")
        except (Deposed, _NotAlone, TooNew, InputError) as error:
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
        if ownership.lock_file(self._ticker.home, "daemon").name not in signs.owners:
            self.step_aside()  # the file was deleted, so the next turn locks a new one and says so

    def _held_up_by(self, holder: Holder) -> None:
        """Stay alive in others' eyes while waiting for a lock, and have `status` name the cause."""
        self._ticker.presence.beat_if_due(self._ticker.store.claim)
        if holder.is_stopped and self._ticker.record_trouble(f"they wait for {holder}"):
            log.warning("Waiting for %s", holder)

    def _report(self, error: Exception, *, traceback: bool) -> None:
        if repr(error) != self._last_error:
            log.error(
                "Managing the jobs failed, and will be tried again: %s", error, exc_info=traceback
            )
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
    stop = threading.Event()
    with contextlib.ExitStack() as held:
        with stops.deferred():
            lock = held.enter_context(contextlib.closing(_DaemonLock(home)))
            lock.take()
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, lambda *_: stop.set())
            ticker = held.enter_context(Ticker(home, "daemon", take_over=take_over))
            log_to(home, also_stderr=also_stderr)
            ticker.prepare()
            ticker.presence.beat(ticker.store.claim)  # only from here on is it reported as started
            loop = _Loop(ticker, lock, stop)
            held.enter_context(stops.preceded_by(loop.step_aside))
        log.info("The daemon has started on %s, as pid %d", ownership.this_host(), os.getpid())
        loop.run()
        if loop.fatal:
            log.info("The daemon has stopped: %s", loop.fatal)
            raise loop.fatal
        log.info("The daemon has stopped")
