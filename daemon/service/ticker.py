"""What lasts from tick to tick: the database, the machine, the backend and the heartbeat."""

import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Self

from tuiplan.actions import machines, upkeep
from tuiplan.actions.apply import drain
from tuiplan.daemon import green
from tuiplan.daemon.context import Context
from tuiplan.daemon.tick import tick
from tuiplan.home import access, ownership
from tuiplan.home.ownership import Kind
from tuiplan.home.paths import Home
from tuiplan.inputs.overlay import MachineFile
from tuiplan.model.errors import InputError, SchedulerError, TuiplanError
from tuiplan.model.machine import Machine
from tuiplan.schedulers.choose import open_scheduler
from tuiplan.schedulers.protocol import Scheduler
from tuiplan.schedulers.simulated.backend import Simulated
from tuiplan.store import submission, tasks
from tuiplan.store.database import Damaged

log = logging.getLogger(__name__)

_BEAT = 20
_PUBLISH_UNSEEN = 600
_DETECT = 6 * 3600
_DETECT_AGAIN = 60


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
        self._kind = kind
        self._given = scheduler
        self.scheduler = scheduler
        self._file = self._given_file = file
        self._file_changed: object = self
        self._machine: Machine | None = None
        self._detect_at = 0.0
        self._forecaster = green.Forecaster()
        self._turn = 0
        self._beat_at = self._published_at = float("-inf")
        self._publishing_took = 0.0
        self._held = contextlib.ExitStack()
        try:
            self.store = access.own(home, take_over=take_over)
        except Damaged as error:
            log.error("%s", error)
            self.store = upkeep.recover(home)
        if kind == "command":
            self._held.enter_context(ownership.lock(home, "command", wait=5, shared=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._held, contextlib.closing(self.store), contextlib.suppress(TuiplanError, OSError):
            self._forecaster.collect(self.store, 25)
            self.store.check_claim()
            self.store.publish()
            if self._speaks_for_host():
                ownership.beat(self.home, self.store.claim, self._kind, running=False)

    def _speaks_for_host(self) -> bool:
        return self._kind == "daemon" or not ownership.is_locked(self.home, "daemon")

    def tick(
        self, now: float, *, submit: bool = True, ask: bool = True, patience: float = 0
    ) -> bool:
        """False if another process on this host is in the middle of one."""
        with ownership.lock(self.home, "tick", wait=patience) as locked:
            if not locked:
                return False
            try:
                self._tick(now, submit, ask)
            except Damaged as error:
                log.error("%s", error)
                self.store.close()
                self.store = upkeep.recover(self.home)
        return True

    def _tick(self, now: float, submit: bool, ask: bool) -> None:
        self._keep_claim()
        store = self.store
        if isinstance(self.scheduler, Simulated):
            store.set("clock", now, notable=False)
        drain(store)
        self._turn += 1
        if machine := self._current_machine(now, ask):
            assert self.scheduler
            context = Context(store, machine, self.scheduler, now)
            news = self._forecaster.refresh(context)
            green.decide(context, news=news, asking=self._forecaster.busy)
            tick(context, turn=self._turn, submit=submit, ask=ask)
        upkeep.back_up_daily(store, now)
        self._publish_if_due()

    def _keep_claim(self) -> None:
        if ownership.current_claim(self.home) != self.store.claim and access.is_ours(self.home):
            self.store.close()  # a recovery on this host has made a new database
            self.store = access.own(self.home)
        self.store.check_claim()
        self.beat()

    def beat(self) -> None:
        if time.monotonic() - self._beat_at >= _BEAT and self._speaks_for_host():
            with contextlib.suppress(
                OSError
            ):  # a full disk must not keep the rest from being tried
                ownership.beat(self.home, self.store.claim, self._kind)
            self._beat_at = time.monotonic()

    def _publish_if_due(self) -> None:
        """Often while another host looks, yet never for more than a twentieth of the time."""
        gap = max(
            20 * self._publishing_took, 1 if access.somebody_looks(self.home) else _PUBLISH_UNSEEN
        )
        if time.monotonic() - self._published_at >= gap:
            began = time.monotonic()
            self.store.publish()
            self._published_at = time.monotonic()
            self._publishing_took = self._published_at - began

    def _current_machine(self, now: float, ask: bool) -> Machine | None:
        """None while it is not known.

        A machine file that has gone bad leaves the last one in use.
        """
        store = self.store
        try:
            self._reload(now, ask)
        except InputError as error:
            if self._machine is None:
                raise
            store.event(now, f"The machine file is ignored until it is mended: {error}", "error")
        except SchedulerError as error:
            self._detect_at = now + _DETECT_AGAIN * (1 if self._machine is None else 10)
            assert self._file
            if self._machine is None and machines.is_complete(
                known := machines.known(self.home, self._file)
            ):
                self._use(known, now)
            if self._machine is None:
                store.set("waiting_because", f"the scheduler's queues cannot be read: {error}")
        return self._machine and machines.adjusted(self._machine, store, now)

    def _reload(self, now: float, ask: bool) -> None:
        path = self.home.machine_file
        changed = (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None
        if changed != self._file_changed:
            self._file_changed = changed
            self._file = self._given_file or machines.machine_file(self.home)
            last = machines.last_detected(self.home)
            usable = (
                last
                and last.key == machines.key_of(self._file)
                and last.machine.scheduler != "local"
            )
            self._detect_at = last.at + _DETECT if last and usable else now
            if usable or not ask:
                self._use(machines.known(self.home, self._file), now)
        if ask and self._file is not None and not 0 < self._detect_at - now <= _DETECT:
            self._detect_at = now + _DETECT
            self._use(machines.detect(self.home, self._file, self._given, now=now), now)

    def _use(self, machine: Machine, now: float) -> None:
        store = self.store
        assert self._file is not None
        if not (isinstance(self.scheduler, Simulated) and machine.scheduler == "simulated"):
            self.scheduler = self._given or open_scheduler(machine, self.home.jobs)
        self._machine = machine
        key, whole = (
            machines.key_of(self._file),
            machines.key_of(MachineFile(settings={"": machine})),
        )
        old_key, old_whole = store.get("machine", (key, None))
        if whole != old_whole:
            with store.transaction():
                store.set("machine", [key, whole])
                submission.ask_for_plan(store)
                if key != old_key:
                    store.set("learnt_limits", None)
                    store.set("objective", None)
                    submission.resume(store, even_by_user=False)
                    store.event(now, "The machine file has changed")

    def step(self, *, submit: bool = True, ask: bool = True, patience: float = 0) -> None:
        """A tick now. A simulated machine runs ahead instead, since it ends with this process."""
        if self._machine is None and machines.known(self.home).scheduler == "simulated":
            self.scheduler = open_scheduler(machines.known(self.home), self.home.jobs)
        if not isinstance(self.scheduler, Simulated):
            self.tick(time.time(), submit=submit, ask=ask, patience=patience)
        elif submit:
            for _ in self.run_ahead():
                pass

    def run_ahead(self, longest_step: float = 900) -> Iterator[float]:
        """Tick in simulated time until no task is unfinished, or submission has paused."""
        cluster = self.scheduler
        assert isinstance(cluster, Simulated)
        cluster.advance(max(cluster.now, self.store.get("clock", 0)))
        while True:
            self.tick(cluster.now)
            yield cluster.now
            counts = tasks.counts(self.store)
            idle = submission.paused(self.store) or not counts["pending"]
            if idle and not counts["queued"] + counts["running"] and not cluster.has_jobs():
                return
            cluster.advance_to_news(longest_step)
