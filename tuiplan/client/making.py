"""Making the work match a file."""

import itertools
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from tuiplan.client.driving import DrivingClient
from tuiplan.client.machine import MachineClient
from tuiplan.home import polling
from tuiplan.model.requests.actions import Revise
from tuiplan.model.requests.making import Decision
from tuiplan.store.db.database import Store

if TYPE_CHECKING:
    from subprocess import Popen

    from tuiplan.actions.making import ReadTasks


class MakeResult(NamedTuple):
    decision: Decision
    ids: list[int]  # of the file's tasks


class MakingClient(MachineClient, DrivingClient):
    def would_make(self, read: "ReadTasks") -> Decision:
        from tuiplan.actions import making

        self._catch_up()
        with self._read() as store:
            return making.decide(store, read)[0]

    def make(self, read: "ReadTasks", *, check_queues: bool = True) -> MakeResult:
        from tuiplan.actions import making, requests

        def decide(store: Store) -> tuple[Decision, Revise | None]:
            decision, action = making.decide(store, read)
            if action and check_queues and action.tasks.commands:
                requests.check_queues(action.tasks, self.asked_machine())
                action = replace(action, tasks=requests.with_pilots_named(store, action.tasks))
            return decision, action

        self._catch_up()
        decision, result = self._decide_and_perform(decide)
        new = itertools.count(result.first or 0)
        ids = [step.stored.id if step.stored else next(new) for step in decision.steps]
        if last := result.last:
            polling.until(lambda: self._shows(last))
        return MakeResult(decision, ids)

    def _shows(self, task: int) -> bool:
        """Tell whether a task can be read here, as another host's copy may be a moment behind."""
        with self.view() as view:
            return bool(view.tasks_among([task]))

    def making_here(
        self, read: "ReadTasks"
    ) -> AbstractContextManager[tuple[str, MakeResult, "Popen[bytes]"]]:
        """Do as `make` does, and keep what is to run for the enclosing job."""
        from tuiplan.daemon.here import attached

        def send(pilot: str) -> MakeResult:
            return self.make(read.pinned(pilot), check_queues=False)

        return attached(self.home, read.action, send)
