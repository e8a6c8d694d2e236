"""Turning calls into tasks, and the ends of those into the results of futures."""

import contextlib
import os
import shlex
import sys
import sysconfig
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tuiplan.calls import naming, worker
from tuiplan.calls.answers import CallError, CallResult, ResultReader
from tuiplan.calls.packing import Classes, Pack
from tuiplan.calls.worker import Stored
from tuiplan.client import Client
from tuiplan.feeding.feeder import Feeder, Order
from tuiplan.model.campaign import Controls
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import UNFINISHED, Task, TaskState
from tuiplan.views.following import Following, TaskUpdate

_CALLS_IN_AN_INDEX = 2000  # which each interpreter holds in memory
_ARRIVING_TAKES = 120  # seconds until a shared file system shows all of a log


class Call(Future[Any], Order):
    """`id` is its task's, once that has been added."""

    def __init__(
        self,
        feeder: "Calls",
        group: str,
        name: str,
        shown: str,
        packed: tuple[Stored, Stored, bool],
    ) -> None:
        super().__init__()
        self._feeder = feeder
        self.group, self.name, self.shown, self.packed = group, name, shown, packed
        self.is_adopted = False  # its task is from an earlier run
        self.replaces: int | None = None
        self.unreadable_since: float | None = None
        self._is_claimed = False

    def cancel(self) -> bool:
        if self.running() or not super().cancel():
            return False
        if not self.is_withdrawn:
            self._feeder.withdraw(self)
            self._feeder.unfinished.discard(self)
        self.begin()
        return True

    def stop(self) -> None:
        """Cancel it even if it runs. Its future then fails."""
        if not self.cancel() and not self.done():
            self._feeder.withdraw(self)
            self._feeder.on_error(self, CallError("it was stopped"))

    def set_result(self, result: Any) -> None:
        with contextlib.suppress(InvalidStateError):  # it was stopped a moment ago
            super().set_result(result)

    def set_exception(self, exception: BaseException | None) -> None:
        with contextlib.suppress(InvalidStateError):
            super().set_exception(exception)

    def begin(self) -> bool:
        """False if it was cancelled, which those who wait for it then learn."""
        with self._condition:
            if not self._is_claimed:
                self._is_claimed = True
                self.set_running_or_notify_cancel()
            return self.running()


class Calls(Feeder[Call]):
    """`like` is what the tasks share. Hold `lock` from packing a call until it is placed."""

    def __init__(
        self,
        client: Client,
        like: Task,
        source: str,
        *,
        group: str | None,
        campaign: str | None,
        controls: Controls,
        initargs: tuple[Any, ...],
        most_calls: int | None,
        note: Callable[[str], None],
    ) -> None:
        self.is_kept = campaign is not None
        super().__init__(
            client,
            like,
            source,
            campaign=campaign,
            controls=controls,
            lasting=self.is_kept,
            note=note,
        )
        self._like, self._group, self._initargs = like, group, initargs
        self._most_calls = most_calls  # of one interpreter
        self._directory = client.home.calls
        self.lock = threading.RLock()
        self.unfinished: set[Call] = set()
        self._classes = Classes()
        self._pack: Pack | None = None
        self._packed_initargs: Stored | None = None
        self._any_failed = False
        self._groups_added: set[str] = set()
        self.search_path = _search_path(is_same_python=like.setup.argv[0] == sys.executable)

    @property
    def pack(self) -> Pack:
        if self._pack is None:
            pack = Pack(self._directory, self._classes)
            try:
                self._packed_initargs = pack.whole(self._initargs)
            except BaseException:
                pack.close(keep=False)
                raise
            self._pack = pack
        return self._pack

    def on_rest(self) -> None:
        """A failed call's arguments are kept for `tuiplan resubmit`."""
        with self.lock:
            if self._pack and not self.has_orders:
                self._pack.close(keep=self._any_failed or bool(self.broken))
                self._pack, self._any_failed = None, False

    def tasks_for(self, orders: list[Call]) -> list[tuple[Call, Task]]:
        if self.is_kept:
            orders = self._without_known(orders)
        needs = {
            group: replace(self._like.needs, group=self._group or group)
            for group in {call.group for call in orders}
        }
        wanted = []
        with self.lock:
            pack = self.pack
            for first in range(0, len(orders), _CALLS_IN_AN_INDEX):
                part = orders[first : first + _CALLS_IN_AN_INDEX]
                index = {
                    "calls": {call.name: call.packed for call in part},
                    "initargs": self._packed_initargs,
                    "path": self.search_path,
                    "argv": sys.argv,
                    "most_calls": self._most_calls,
                    "is_kept": self.is_kept,
                }
                setup = replace(self._like.setup, calls=pack.index(index))
                wanted += [
                    (call, Task(call.shown, call.name, self._like.time, needs[call.group], setup))
                    for call in part
                ]
        pack.sync()
        return wanted

    def _without_known(self, calls: list[Call]) -> list[Call]:
        """The others follow the tasks of an earlier run. Useless ones are forgotten."""
        with self.client.following(self.campaign) as view:
            known = view.latest_named([call.name for call in calls])
        useless = []
        for call in (each for each in calls if each.name in known):
            task, state = known[call.name]
            if task != call.replaces and state in (*UNFINISHED, TaskState.DONE):
                call.id, call.is_adopted = task, True
            else:
                useless.append(task)
        if useless:
            self.client.forget(Selection(tasks=useless))
        new = [call for call in calls if call.id is None]
        if groups := {self._group or call.group for call in new} - self._groups_added:
            self._groups_added |= groups
            self._name_leftovers(sorted(groups), {*self.followed, *(call.id for call in calls)})
        return new

    def _name_leftovers(self, groups: list[str], wanted: set[int | None]) -> None:
        """Calls of a function that has been edited would run for nobody. Only the user can tell."""
        with self.client.following(self.campaign) as view:
            left = [task for task in view.unfinished_in(groups) if task not in wanted]
        if left:
            self._note(
                f"{len(left):,} unfinished calls of {', '.join(groups)} from an earlier run are "
                "not among those of this run so far. If they are out of date, stop them with "
                f"`tuiplan cancel {naming.ranges(left)} --home {self._home_word}`"
            )

    @property
    def _home_word(self) -> str:
        return shlex.quote(str(self.client.home.path))

    def on_error(self, order: Call, error: BaseException) -> None:
        self.unfinished.discard(order)
        if order.begin():
            failure = CallError(f"{order.shown}: {error}")
            failure.__cause__ = error
            order.set_exception(failure)

    def on_updates(self, view: Following, news: list[tuple[Call, TaskUpdate]]) -> list[int]:
        over = []
        with ResultReader(self.client.home) as answers:
            for call, its in sorted(news, key=lambda pair: (pair[1].job or "", pair[1].node or 0)):
                if its.state is TaskState.RUNNING:
                    call.begin()
                elif self._conclude(view, answers, call, its):
                    over.append(its.task)
        return over

    def _conclude(
        self, view: Following, answers: ResultReader, call: Call, news: TaskUpdate
    ) -> bool:
        """False while its answer is on the way to this host."""
        if news.state is TaskState.CANCELLED and call.cancel():
            return True
        try:
            answer = self._answer(answers, call, news)
        except _NotYet:
            return False
        except Exception as error:
            self.on_error(call, error)
            return True
        is_useless = not answer or (call.is_adopted and not answers.is_current(answer))
        if call.is_adopted and is_useless and news.state is not TaskState.CANCELLED:
            call.replaces, call.id, call.is_adopted, call.has_started = call.id, None, False, False
            call.unreadable_since = None
            self.place([call])
            return True
        self.unfinished.discard(call)
        self._any_failed |= news.state is TaskState.FAILED
        if call.begin():
            self._resolve(view, call, news, answer)
        return True

    def _answer(self, answers: ResultReader, call: Call, news: TaskUpdate) -> CallResult | None:
        has_answered = news.state in (TaskState.DONE, TaskState.FAILED) and news.exit_code in (0, 1)
        if not (has_answered and news.answer and news.job and news.node is not None):
            return None
        try:
            answer = answers.read(news.job, news.node, news.answer)
        except FileNotFoundError:  # it was pruned
            return None
        call.unreadable_since = call.unreadable_since or time.monotonic()
        is_lost = news.state is TaskState.DONE and news.reason  # its runner has said so
        if answer or is_lost or time.monotonic() - call.unreadable_since > _ARRIVING_TAKES:
            return answer
        raise _NotYet

    def _resolve(
        self, view: Following, call: Call, news: TaskUpdate, answer: CallResult | None
    ) -> None:
        where = f"{call.shown}, task {news.task}" + (f" on {news.host}," if news.host else ",")
        if answer is None:
            fate = f"{where} {self._fate(view, news)}"
            if news.state is TaskState.FAILED:
                self.last_failure = fate
            call.set_exception(CallError(fate))
        elif not answer.has_returned:
            call.set_exception(answer.error(self._classes, where.removesuffix(",")))
        else:
            try:
                value = answer.value(self._classes)
            except Exception as error:
                error.add_note(f"This happened in unpickling the result of {where[:-1]}.")
                call.set_exception(error)
            else:
                call.set_result(value)

    def _fate(self, view: Following, news: TaskUpdate) -> str:
        if news.state is TaskState.CANCELLED:
            return "was cancelled"
        if news.state is TaskState.BLOCKED:
            return f"cannot run: {news.reason}"
        if news.state is TaskState.DONE:
            lost = "its log is damaged or gone" if news.answer else "it ended its process"
            return f"left no result: {news.reason or lost}"
        text = f"failed: {news.reason}"
        if said := view.last_words(news.task):
            command = f"tuiplan logs {news.task} --stderr --home {self._home_word}"
            return f"{text}. `{command}` ends with:\n{said}"
        if news.exit_code in (126, 127):
            remedy = "The nodes must see this directory, and this Python or one given as `python=`"
            return f"{text}. {remedy}"
        return text


class _NotYet(Exception):
    pass


def _search_path(*, is_same_python: bool) -> list[str]:
    """Another Python has its own library and packages."""
    entries = [os.path.abspath(each) for each in sys.path if isinstance(each, str)]  # noqa: PTH100
    if is_same_python:
        return entries
    library = Path(sysconfig.get_path("stdlib"))
    return [
        each
        for each in entries
        if not (worker.is_installed(f"{each}/") or Path(each).is_relative_to(library))
        and Path(each).parent != library.parent
    ]
