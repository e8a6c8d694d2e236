"""The daemon: the tick as APScheduler's one job. And starting and stopping it."""

import contextlib
import logging
import logging.handlers
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from datetime import UTC, datetime

from tuiplan.home import ownership
from tuiplan.home.ownership import Deposed, Heartbeat
from tuiplan.home.paths import Home
from tuiplan.model.errors import InputError, TuiplanError
from tuiplan.runner.environment import outside_any_job
from tuiplan.store.database import TooNew

log = logging.getLogger("tuiplan")

INTERVAL = 1
_LOG_BYTES, _LOGS_KEPT = 5 << 20, 3
_FAULTS_IN_A_ROW = 20
_STOP_WITHIN = 150  # a tick may be waiting for the scheduler


def log_to(home: Home, *, also_stderr: bool = False) -> None:
    handlers: list[logging.Handler] = [
        logging.handlers.RotatingFileHandler(
            home.daemon_log, maxBytes=_LOG_BYTES, backupCount=_LOGS_KEPT, errors="replace"
        )
    ]
    for handler in handlers + [logging.StreamHandler()] * also_stderr:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        log.addHandler(handler)
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk is reported once, not for each line


def running(home: Home) -> Heartbeat | None:
    beat = ownership.heartbeat(home, ownership.current_claim(home))
    return beat if beat and beat.running and beat.kind == "daemon" else None


def _stop_request(home: Home, beat: Heartbeat) -> str:
    return str(home.owners / f"stop-{beat.pid}@{beat.host}")


def serve(home: Home, *, take_over: bool = False, also_stderr: bool = True) -> None:
    """Returns when told to stop, and raises what made it give up."""
    from apscheduler.executors.pool import ThreadPoolExecutor
    from apscheduler.schedulers.background import BackgroundScheduler

    from tuiplan.actions import machines
    from tuiplan.daemon.ticker import Ticker

    home.create()
    stop, fatal, faults = threading.Event(), list[BaseException](), list[str]()
    request = _stop_request(home, Heartbeat(ownership.this_host(), os.getpid(), "daemon", 0, True))

    def tick() -> None:
        try:
            ticker.step()
            faults.clear()
        except (Deposed, TooNew, InputError) as error:
            fatal.append(error)
        except Exception as error:
            expected = isinstance(error, TuiplanError | OSError)  # these pass: a full disk, a stall
            if repr(error) not in faults[-1:]:
                log.error("A tick failed: %s", error, exc_info=not expected)
            faults[:] = [*([] if expected else faults), repr(error)]
            fatal.extend([error] * (len(faults) >= _FAULTS_IN_A_ROW))
        with contextlib.suppress(OSError):
            os.unlink(request)  # noqa: PTH108
            stop.set()
        if fatal:
            stop.set()

    with ownership.lock(home, "daemon", wait=1) as alone:
        if not alone:
            beat = running(home)
            raise TuiplanError(
                f"a daemon already runs for {home.path}" + (f" (pid {beat.pid})" if beat else "")
            )
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: stop.set())
        machines.known(home)  # a bad file must end it before any heartbeat says that it started
        with Ticker(home, "daemon", take_over=take_over) as ticker:
            log_to(home, also_stderr=also_stderr)
            ticker.beat()
            log.info("The daemon has started on %s, as pid %d", ownership.this_host(), os.getpid())
            logging.getLogger("apscheduler").setLevel(logging.ERROR)  # a long tick is no news
            scheduler = BackgroundScheduler(
                executors={"default": ThreadPoolExecutor(1)}, timezone=UTC
            )
            options = {"coalesce": True, "max_instances": 1, "misfire_grace_time": None}
            scheduler.add_job(
                tick, "interval", seconds=INTERVAL, next_run_time=datetime.now(UTC), **options
            )
            scheduler.start()
            stop.wait()
            scheduler.shutdown()
            log.info("The daemon has stopped%s", f": {fatal[0]}" if fatal else "")
    if fatal:
        raise fatal[0]


def start(home: Home, *, take_over: bool = False) -> Heartbeat:
    """Start it detached, and wait until it runs."""
    home.create()
    argv = [
        sys.executable,
        "-P",
        "-m",
        "tuiplan.cli.daemon",
        "run",
        "--quiet",
        "--home",
        str(home.path),
    ]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            argv + ["--take-over"] * take_over,
            cwd="/",
            env=outside_any_job(os.environ),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
        while not ((beat := running(home)) and beat.pid == process.pid):
            if process.poll() is not None:
                errors.seek(0)
                said = errors.read().decode(errors="replace").strip().removeprefix("Error: ")
                raise (InputError if process.returncode == 2 else TuiplanError)(
                    said or "the daemon ended at once"
                )
            time.sleep(0.05)
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie under a dashboard
    return beat


def stop(home: Home) -> Heartbeat | None:
    """The daemon that was stopped, if one ran. One on another host is asked through a file."""
    if beat := running(home):
        if beat.host == ownership.this_host():
            with contextlib.suppress(ProcessLookupError):
                os.kill(beat.pid, signal.SIGTERM)
        else:
            open(_stop_request(home, beat), "w").close()  # noqa: PTH123
        deadline = time.monotonic() + _STOP_WITHIN
        while (now := running(home)) and now.pid == beat.pid:
            if time.monotonic() > deadline:
                raise TuiplanError(
                    f"the daemon on {beat.host} (pid {beat.pid}) was told to stop, and has not yet"
                )
            time.sleep(0.05)
    return beat
