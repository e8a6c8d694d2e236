"""What lasts from tick to tick: the database, the machine, the backend and the heartbeat."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Self

from tuiplan.actions import machines, upkeep
from tuiplan.actions.apply import drain
from tuiplan.daemon.context import Context
from tuiplan.daemon.service.copying import Copier
from tuiplan.daemon.service.presence import Presence
from tuiplan.daemon.steps.pools import hold
from tuiplan.daemon.tick import tick
from tuiplan.home.owning import access, ownership, trouble
from tuiplan.home.owning.access import Owned
from tuiplan.home.owning.ownership import Deposed, Kind, RecoveredMeanwhile
from tuiplan.home.paths import Home
from tuiplan.inputs.machine.overlay import MachineFile
from tuiplan.locking.holders import Wait
from tuiplan.model.errors import InputError, SchedulerError, TuiplanError
from tuiplan.model.notes import MachineKeys
from tuiplan.model.site.machine import Machine
from tuiplan.schedulers.choose import open_scheduler
from tuiplan.schedulers.protocol import Scheduler
from tuiplan.schedulers.simulated.backend import Simulated
from tuiplan.store.campaigns import submission
from tuiplan.store.db import settings
from tuiplan.store.db.database import Damaged, StoreError
from tuiplan.store.queries import tasks

log = logging.getLogger(__name__)

_DETECT = 6 * 3600  # seconds between readings of the scheduler's queues and limits
_DETECT_AGAIN = 60  # after a failure; ten times that if an earlier reading is in use
_KEEP_UP = 60  # seconds between looks for what the home has lost
_LONGEST_STEP = 900  # seconds of simulated time between ticks


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size


class Ticker:
    """Owns the home until it is closed. `scheduler` and `file` stand in for the home's own."""

    def __init__(
        self,
        home: Home,
        kind: Kind = "command",
        *,
        take_over: bool = False,
        scheduler: Scheduler | None = None,
        file: MachineFile | None = None,
    ) -> None:
        self.home = home
        self.scheduler = self._given_scheduler = scheduler
        self._file = self._given_file = file
        self._file_stamp: object = "not yet read"
        self._machine: Machine | None = None
        self._detect_at = 0.0
        self._read_at = 0.0
        self._detection_stamp: object = None
        self._forecaster = hold.Forecaster()
        self._turn = 0
        self._kept_up_at = -math.inf
        self._copier = Copier()
        self._wait: Wait | None = None  # for the tick lock, over as many ticks as it takes
        self._trouble: str | None = "whatever an earlier process has recorded"
        home.create()
        self.presence = Presence(home, kind)
        try:
            self.store = self._open(take_over)
        except BaseException:
            self.presence.leave()
            raise

    def _open(self, take_over: bool) -> Owned:
        arrive = self.presence.arrive
        try:
            return access.own(self.home, take_over=take_over, on_claim=arrive)
        except Damaged as error:
            log.error("%s", error)
            return upkeep.recover(self.home, take_over=take_over, on_claim=arrive)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            with contextlib.closing(self.store), contextlib.suppress(TuiplanError, OSError):
                self._forecaster.collect(self.store, 25)
                self.store.check_claim()
                self.store.publish()
        finally:
            self.presence.leave()

    @property
    def is_busy(self) -> bool:
        """Whether something is under way that only another tick can finish."""
        return self._forecaster.busy or self._copier.is_behind

    @property
    def poll_interval(self) -> float:
        return self._machine.poll if self._machine else math.inf

    def prepare(self) -> None:
        """Meet all that would end a daemon at its first tick."""
        with self._recovering():
            drain(self.store)
            self._current_machine(time.time(), ask=True)

    def tick(
        self, now: float | None, *, submit: bool = True, ask: bool = True, patience: float = 0
    ) -> bool:
        """Tick once. Return False if another process on this host is in the middle of a tick.

        A `now` of None is the time of day at which the lock has come.
        """
        with self._remaking(), ownership.exclusive(self.home, "tick", patience=patience) as locked:
            if locked:
                with self._recovering():
                    self._tick(time.time() if now is None else now, submit, ask)
        if locked:
            self._wait = None
        else:
            self._wait = self._wait or ownership.wait_for(self.home, "tick")
            self._wait.goes_on()
        return locked

    @contextlib.contextmanager
    def _remaking(self) -> Iterator[None]:
        """Make a deleted directory anew for the next tick, unless the whole home has gone."""
        try:
            yield
        except FileNotFoundError as error:
            if ownership.current_claim(self.home, guess=True) is None:
                raise Deposed(None) from error
            self.home.create()
            raise

    @contextlib.contextmanager
    def _recovering(self) -> Iterator[None]:
        try:
            yield
        except (StoreError, OSError) as error:
            claim = ownership.current_claim(self.home, guess=True)
            if claim is None or claim.host != ownership.this_host():
                raise Deposed(claim) from error  # which is why its files have gone
            if not isinstance(error, Damaged):
                raise
            log.error("%s", error)
            self._replace_store(upkeep.recover(self.home))

    def _replace_store(self, store: Owned) -> None:
        self.store.close()
        self.store = store

    def _tick(self, now: float, submit: bool, ask: bool) -> None:
        self._keep_claim()
        store = self.store
        if isinstance(self.scheduler, Simulated):
            settings.CLOCK.write(store, now)
        drain(store)
        if keeps_up := abs(now - self._kept_up_at) >= _KEEP_UP:
            self._kept_up_at = now
            with contextlib.suppress(StoreError, OSError):  # a full disk must not stop the rest
                upkeep.keep_up(store)
        self._turn += 1
        if machine := self._current_machine(now, ask):
            assert self.scheduler
            context = Context(store, machine, self.scheduler, now, partial(self._as_of, now))
            news = self._forecaster.refresh(context)
            hold.decide(context, news=news, asking=self._forecaster.busy)
            tick(context, turn=self._turn, submit=submit, ask=ask, mend=keeps_up)
        upkeep.back_up_daily(store, now)
        self._copier.publish_if_due(store)

    def _keep_claim(self) -> None:
        try:
            self.store.check_claim()
        except RecoveredMeanwhile:
            self._replace_store(access.own(self.home, up_to=0))
        self.store.check_file()
        self.presence.beat_if_due(self.store.claim)

    def machine_stamp(self) -> tuple[int, int] | None:
        return _stamp(self.home.machine_file)

    def _as_of(self, now: float, moment: float) -> Machine:
        assert self._machine
        if self._read_at < moment:
            try:
                self._detect(now)
            except (SchedulerError, InputError) as error:
                log.warning("the scheduler's limits could not be refreshed: %s", error)
        return machines.adjusted(self._machine, self.store, now)

    def _current_machine(self, now: float, ask: bool) -> Machine | None:
        """Return the machine, if known. A file that has gone bad leaves the last one in use."""
        store = self.store
        try:
            self._reload(now, ask)
        except InputError as error:
            if self._machine is None:
                raise
            store.event(now, f"The machine file is ignored until it is fixed: {error}", "error")
        except SchedulerError as error:
            self._detect_at = now + _DETECT_AGAIN * (1 if self._machine is None else 10)
            assert self._file
            if self._machine is None and machines.is_complete(
                known := machines.known(self.home, self._file)
            ):
                self._use(known, now)
            if self._machine is None:
                reason = f"the scheduler's queues cannot be read: {error}"
                settings.WAITING_BECAUSE.write(store, reason)
        return self._machine and machines.adjusted(self._machine, store, now)

    def _reload(self, now: float, ask: bool) -> None:
        stamp = self.machine_stamp()
        if stamp != self._file_stamp:
            self._file_stamp = stamp
            self._file = self._given_file or machines.machine_file(self.home)
            last = machines.last_detected(self.home)
            if last and (
                last.key != machines.key_of(self._file) or last.machine.traits.starts_at_once
            ):
                last = None
            self._read_at, self._detect_at = (last.at, last.at + _DETECT) if last else (0, now)
            if last or not ask:
                self._use(machines.known(self.home, self._file), now)
        elif self._machine and not self._machine.traits.starts_at_once:
            self._follow_detection(now)
        if ask and self._file is not None and not self._read_at <= now < self._detect_at:
            self._detect(now)

    def _follow_detection(self, now: float) -> None:
        """Take up the limits that a command such as `queues --refresh` has read since we did."""
        stamp = _stamp(self.home.detected)
        if stamp != self._detection_stamp and self._file:
            self._detection_stamp = stamp
            last = machines.last_detected(self.home)
            if last and last.at > self._read_at and last.key == machines.key_of(self._file):
                self._read_at = last.at
                self._use(machines.known(self.home, self._file), now)

    def _detect(self, now: float) -> None:
        assert self._file is not None
        self._read_at, self._detect_at = now, now + _DETECT
        self._use(machines.detect(self.home, self._file, self._given_scheduler, now=now), now)

    def _use(self, machine: Machine, now: float) -> None:
        store = self.store
        assert self._file is not None
        if not (isinstance(self.scheduler, Simulated) and machine.traits.virtual_clock):
            self.scheduler = self._given_scheduler or open_scheduler(machine, self.home.jobs)
        self._machine = machine
        key = machines.key_of(self._file)
        whole = machines.key_of(MachineFile(settings={"": machine}))
        old = settings.MACHINE.read(store) or MachineKeys(key, None)
        if whole != old.whole:
            with store.transaction():
                settings.MACHINE.write(store, MachineKeys(key, whole, now))
                submission.ask_for_plan(store)
                if key != old.file:
                    settings.LEARNT_LIMITS.clear(store)
                    settings.STARTUPS.clear(store)
                    settings.OBJECTIVE.clear(store)
                    submission.resume(store, even_by_user=False)
                    store.event(now, "The machine file has changed")

    def step(self, *, submit: bool = True, ask: bool = True, patience: float = 0) -> bool:
        """Tick now, and record a failure for `status`. Return False if another process ticks."""
        try:
            ticked = self._step(submit, ask, patience)
        except Deposed:
            raise
        except Exception as error:
            self._record(error)
            raise
        if ticked and self._trouble:
            trouble.clear(self.home, self.store.claim)
            self._trouble = None
        return ticked

    def _step(self, submit: bool, ask: bool, patience: float) -> bool:
        """Tick, or run a simulated machine ahead, since that ends with this process."""
        if self._machine is None and machines.known(self.home).traits.virtual_clock:
            self.scheduler = open_scheduler(machines.known(self.home), self.home.jobs)
        if not isinstance(self.scheduler, Simulated):
            return self.tick(None, submit=submit, ask=ask, patience=patience)
        if submit:
            for _ in self.run_ahead():
                pass
        return True

    def _record(self, error: Exception) -> None:
        is_expected = isinstance(error, TuiplanError | OSError)
        self.record_trouble(str(error) if is_expected else f"{error!r}. See {self.home.daemon_log}")

    def record_trouble(self, cause: str) -> bool:
        """Have `status` show why ticks fail, until one works. Return False if it does already."""
        if cause == self._trouble:
            return False
        trouble.record(self.home, self.store.claim, cause)
        self._trouble = cause
        return True

    def run_ahead(self) -> Iterator[float]:
        """Tick in simulated time until no task is unfinished, or submission has paused."""
        cluster = self.scheduler
        assert isinstance(cluster, Simulated)
        cluster.advance(max(cluster.now, settings.CLOCK.read(self.store) or 0))
        while True:
            self.tick(cluster.now)
            yield cluster.now
            counts = tasks.counts(self.store)
            idle = submission.is_at_a_standstill(self.store) or not counts["pending"]
            if idle and not counts["queued"] + counts["running"] and not cluster.has_jobs():
                return
            cluster.advance_to_news(_LONGEST_STEP)
