"""Adding tasks as a program thinks of them, and telling it how each one ends.

A thread adds them in batches, ticks unless a daemon does, and ends when it has nothing to follow.
"""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec.structs import replace

from tuiplan.client import Client
from tuiplan.feeding import leftovers
from tuiplan.home import leases, polling
from tuiplan.model.campaign import Controls
from tuiplan.model.errors import InputError, TuiplanError
from tuiplan.model.requests.actions import Add, in_columns
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import Task, TaskState
from tuiplan.views.following import Following, TaskUpdate

if TYPE_CHECKING:
    from tuiplan.client import Driver

_QUIET, _LONGEST_BURST = 0.03, 2.0  # a batch goes when no more has come for the first of these
# Seconds between batches, each of which costs files: with tasks that still wait, and without.
_GAP_WITH_BACKLOG, _GAP = 2.0, 0.2
_STAYING = 600  # with no orders, for jobs that may get more
_LOOKING_SHARE = 0.25  # of the time, at most
_LONGEST_SLEEP = 5


class Order:
    """A task, from the moment that it is asked for."""

    id: int | None = None
    has_started = False
    is_withdrawn = False


_O = TypeVar("_O", bound=Order)


class Feeder(Generic[_O]):
    """A subclass says what its orders are. Its hooks run in the thread, and may place orders.

    Unless the tasks are `lasting`, the next feeder of the campaign cancels those of one that died.
    """

    outlasts_brakes = False  # it goes on even if nearly all of its tasks fail

    def __init__(
        self,
        client: Client,
        sample: Task,
        source: str,
        *,
        campaign: str | None,
        controls: Controls,
        lasting: bool,
        note: Callable[[str], None],
    ) -> None:
        """`sample` is only checked. Tasks run in this moment's directory and environment."""
        if client.machine().traits.virtual_clock:
            raise InputError(f"the machine of {client.home.path} is simulated, and runs nothing")
        self.client, self._lasting, self._note = client, lasting, note
        self._action: Add = client.adding(
            lambda *_: ([sample], source), again=True, campaign=campaign, controls=controls
        )
        self._is_local = client.machine().traits.starts_at_once
        with client.view() as view:
            self.campaign = self._action.campaign or view.current_campaign()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._new: list[_O] = []
        self._out: dict[int, _O] = {}  # only the thread touches this
        self._to_cancel: list[int] = []
        self._first_new = self._last_new = self._added = self._look_took = 0.0
        self._is_closing = self._has_begun = False
        self._abort: BaseException | None = None
        self._seen: object = None  # the version of the home that has been followed to its end
        self.broken: BaseException | None = None
        self.last_failure: str | None = None  # it may be why submission pauses

    # The hooks.

    def tasks_for(self, orders: list[_O]) -> list[tuple[_O, Task]]:
        """Those to add. An order that is given an `id` instead is followed as that task."""
        raise NotImplementedError

    def on_updates(self, view: Following, news: list[tuple[_O, TaskUpdate]]) -> list[int]:
        """Of orders that have started or ended. Returns the tasks that it is done with."""
        raise NotImplementedError

    def on_error(self, order: _O, error: BaseException) -> None:
        """Nothing more will be heard of it."""
        raise NotImplementedError

    def on_rest(self) -> None:
        """The thread is about to end. The next order starts another."""

    # For any thread.

    def check(self, task: Task) -> None:
        """Raises InputError for a queue that is not there, which `place` would find out late."""
        self.client.adding(lambda *_: ([task], self._action.source), again=True, queues="known")

    def place(self, orders: Sequence[_O]) -> None:
        if not orders:
            return
        with self._changed:
            self._last_new = time.monotonic()
            if not self._new:
                self._first_new = self._last_new
                self._changed.notify()
            self._new += orders
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="tuiplan", daemon=False)
                self._thread.start()

    def withdraw(self, order: _O) -> None:
        with self._changed:
            order.is_withdrawn = True
            if order.id is not None:
                self._to_cancel.append(order.id)
                self._changed.notify()

    def abort(self, error: BaseException) -> None:
        """Cancel all of its tasks, and end their orders with this."""
        with self._changed:
            self._abort = error if self._thread else None
            self._changed.notify()

    def close(self) -> None:
        """No more will come, so the jobs need not wait."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()

    def join(self) -> None:
        # Not Thread.join, which takes a thread for dead if Ctrl-C interrupts it.
        polling.until(lambda: self._thread in (None, threading.current_thread()), pause=0.025)

    @property
    def has_orders(self) -> bool:
        return bool(self._new or self._out)

    # The thread.

    @property
    def followed(self) -> Collection[int]:
        return self._out.keys()

    def _run(self) -> None:
        while True:
            try:
                self.client.home.create()
                with (
                    contextlib.closing(self.client.driver(self._note)) as driver,
                    contextlib.closing(leases.Lease(self.client.home, self.campaign)) as lease,
                ):
                    self._feed(driver, lease)
                self.on_rest()
            except BaseException as error:
                self.broken = error
                self._end_all(error)
            with self._changed:
                if not self._new:
                    self._thread = self._abort = None
                    return

    def _feed(self, driver: "Driver", lease: leases.Lease) -> None:
        if not self._has_begun:
            leftovers.clear(self.client, self.campaign, driver)
            self._has_begun = True
        self._seen, busy_at = None, time.monotonic()
        for _ in driver.ticks(lambda: self._send(driver, lease), sleep=self._sleep):
            began, is_needless = time.monotonic(), False
            with driver.patiently(), self.client.following(self.campaign) as view:
                if view.version != self._seen:
                    self._seen = view.version if self._follow(driver, view) else None
                is_needless = not (self.has_orders or self._to_cancel) and self._is_needless(view)
            now = time.monotonic()
            self._look_took = now - began
            if self.has_orders or self._is_closing:
                busy_at = now
            finished = not self.has_orders and (self._is_closing or is_needless)
            if driver.may_leave(finished=finished, settled=is_needless) or now - busy_at > _STAYING:
                return

    def _send(self, driver: "Driver", lease: leases.Lease) -> bool:
        """Send the orders and cancellations that are due. Tell whether any task needs a job."""
        self._heed_the_main_thread()
        if self._abort:
            self._end_all(self._abort)
        if self._until_due() <= 0:
            self._add(lease)
            driver.hurry()
        if self._is_closing and not self._new:
            lease.expect_no_more()
        lease.renew()
        with driver.patiently():
            self._cancel()
        return self.has_orders

    def _is_needless(self, view: Following) -> bool:
        """With no orders, it stays to keep the jobs for the next ones, or to see them end."""
        if not self._is_closing:
            return view.is_settled() and not view.has_jobs_out()
        return view.is_settled() or bool(leases.expecting(view.home))  # they stay for another

    def _heed_the_main_thread(self) -> None:
        """Python waits for this thread before it exits."""
        if not threading.main_thread().is_alive() and not self._is_closing:
            self.close()
            if getattr(sys, "last_type", None) is KeyboardInterrupt:
                self.abort(TuiplanError("the program was interrupted"))

    def _until_due(self) -> float:
        """Seconds until the next batch."""
        if not self._new or self._is_closing:
            return 0 if self._new else float("inf")
        has_backlog = any(not each.has_started for each in self._out.values())
        earliest = self._added + (_GAP_WITH_BACKLOG if has_backlog else _GAP)
        due = min(self._last_new + _QUIET, self._first_new + _LONGEST_BURST)
        return max(earliest, due) - time.monotonic()

    def _sleep(self, seconds: float) -> None:
        """Sleep for so long, or longer after a slow look, unless another thread brings work."""
        seconds = max(seconds, min(_LONGEST_SLEEP, self._look_took / _LOOKING_SHARE))
        deadline, was_closing = time.monotonic() + seconds, self._is_closing
        with self._changed:
            while not (self._abort or self._is_closing > was_closing):
                if self._to_cancel:  # others may follow at once
                    deadline = min(deadline, time.monotonic() + _QUIET)
                if (left := min(deadline - time.monotonic(), self._until_due())) <= 0:
                    return
                self._changed.wait(left)

    def _take_new(self) -> list[_O]:
        with self._changed:
            orders, self._new = self._new, []
        return [each for each in orders if not each.is_withdrawn]

    def _add(self, lease: leases.Lease) -> None:
        orders = self._take_new()
        try:
            if wanted := self.tasks_for(orders):
                action = replace(self._action, at=self.client.now())
                ids = self.client.add_for_ids(in_columns(action, [task for _, task in wanted]))
                with self._changed:
                    for (order, _), task in zip(wanted, ids, strict=True):
                        order.id = task
                if not self._lasting:
                    lease.cover(ids)
        except Exception as error:
            for order in orders:
                if order.id is None:
                    self.on_error(order, error)
        with self._changed:
            self._out |= {each.id: each for each in orders if each.id is not None}
            self._to_cancel += [each.id for each in orders if each.id and each.is_withdrawn]
        self._added, self._seen = time.monotonic(), None

    def _cancel(self) -> None:
        if tasks := self._to_cancel.copy():
            for task in tasks:
                self._out.pop(task, None)
            self.client.cancel(Selection(tasks=tasks))
            with self._changed:
                del self._to_cancel[: len(tasks)]

    def _follow(self, driver: "Driver", view: Following) -> bool:
        """False if the same news must be looked at again."""
        found = view.news(list(self._out))
        running = {each.task for each in found if each.state is TaskState.RUNNING}
        news = [
            (order, each)
            for each in found
            if not (order := self._out[each.task]).is_withdrawn
            and not (order.has_started and each.task in running)
        ]
        for order, _ in news:
            order.has_started = True
        if news and self._is_local:  # on a cluster, so many ticks would burden its file system
            driver.hurry()
        for task in self.on_updates(view, news) if news else ():
            del self._out[task]
        ended = [each for _, each in news if each.task not in running]
        with self._changed:  # or a later plan might run one that nobody waits for
            self._to_cancel += [each.task for each in ended if each.state is TaskState.BLOCKED]
        if self._out and self.outlasts_brakes and view.is_braked():
            self.client.resume([self.campaign])
        elif self._out and (pause := view.pause()):
            reason, is_wished = pause
            if is_wished:
                driver.say(f"waiting, as {reason}")
            else:
                self._give_up(self._out.keys() - {each.task for each in found}, reason)
        return not any(each.task in self._out for each in ended)

    def _give_up(self, waiting: set[int], reason: str) -> None:
        if self.last_failure:
            reason += f". The last failure: {self.last_failure}"
        for task in sorted(waiting):
            order = self._out.pop(task)
            self.withdraw(order)
            self.on_error(order, TuiplanError(f"task {task} was not run, as {reason}"))

    def _end_all(self, error: BaseException) -> None:
        with self._changed:
            self._abort = None
            self._to_cancel += self._out
        orders, self._out = [*self._take_new(), *self._out.values()], {}
        for order in orders:
            self.on_error(order, error)
