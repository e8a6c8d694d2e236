"""Cancelling, resubmitting, forgetting and pausing work."""

import re
from collections.abc import Mapping, Sequence

from tuiplan.actions import selecting
from tuiplan.client.driving import DrivingClient
from tuiplan.client.machine import MachineClient
from tuiplan.model.actions import (
    AnyAction,
    Choose,
    Pause,
    Refresh,
    Result,
    Resume,
    Revise,
)
from tuiplan.model.job import Changes
from tuiplan.model.machine import Objective
from tuiplan.model.ordinary import SubmitLine
from tuiplan.model.selection import Selection
from tuiplan.store import campaigns
from tuiplan.store.database import Store


class ChangingClient(MachineClient, DrivingClient):
    def _note_campaigns(self, store: Store, selection: Selection, ids: list[int]) -> None:
        """A name may be in use in more of them than the user had in mind."""
        is_by_name = any(not re.fullmatch(r"[\d-]+", str(word)) for word in selection.tasks[:100])
        names = campaigns.of_tasks(store, ids) if is_by_name and not selection.campaigns else {}
        if len(names) > 1:
            listing = ", ".join(names.values())
            self._note(f"these tasks are in the campaigns {listing}. --campaign keeps to one")

    def cancel(self, selection: Selection) -> Result:
        """The next tick tells the jobs. With no daemon, `deliver` makes one."""
        with self._read() as store:
            action = selecting.cancelling(store, selection)
            self._note_campaigns(store, selection, action.tasks)
        return self._perform(action)

    def resubmit(
        self,
        selection: Selection,
        changes: Changes,
        fields: Mapping[str, object] = {},
        *,
        descendants: bool = False,
        line: str | None = None,
    ) -> Result:
        """`fields` are any others to change, as a task file spells them.

        `line` is the command that submits an ordinary job, in place of the one on record.
        """
        from tuiplan.actions.resubmitting import Wish, resubmitting

        wish, machine = Wish(selection, changes, fields, descendants, line), self.machine()

        def decide(store: Store) -> tuple[list[int], AnyAction | None]:
            meant, action = resubmitting(store, wish, machine)
            self._note_campaigns(store, selection, meant)
            return meant, None if isinstance(action, Revise) and not action.redo else action

        if wish.is_spelt_out:
            self._catch_up()
        meant, result = self._decide_and_perform(decide)
        if not result.waiting and result.count < len(set(meant)):
            self._note(
                "tasks that are running were left as they are. Cancel them first. "
                "So were any whose outputs have passed to a later version."
            )
        return result

    def forget(self, selection: Selection) -> Result:
        from tuiplan.actions import upkeep

        self._catch_up()
        with self._read() as store:
            action = selecting.forgetting(store, selection)
            self._note_campaigns(store, selection, action.tasks)
        if not action.tasks:
            return Result()
        result = self._perform(action)
        if not result.waiting and result.count < len(action.tasks):
            self._note("tasks that have not ended were left as they are. Cancel them first.")
        upkeep.free_logs(self.home, action.tasks)
        return result

    def outcomes_of_jobs(self, count: int) -> list[tuple[str, str]]:
        """Levels and messages: only a tick can tell whether an ordinary job was resubmitted."""
        from tuiplan.actions import requests

        return requests.outcomes_of_jobs(self.home, count, self.deliver)

    def submit_line(self, jobs: Sequence[int]) -> SubmitLine:
        """What would submit an ordinary job, or elements of one array, again. It needs a daemon."""
        from tuiplan.actions import requests

        return requests.submit_line(self.home, jobs)

    def refresh(self) -> Result:
        """Have the daemon poll the scheduler, as soon as it may."""
        return self._perform(Refresh(at=self.now()))

    def pause(self, only: Sequence[str] = ()) -> Result:
        """The home, or `only` some campaigns."""
        return self._perform(Pause(at=self.now(), campaigns=list(only)))

    def resume(self, only: Sequence[str] = ()) -> Result:
        return self._perform(Resume(at=self.now(), campaigns=list(only)))

    def choose(self, objective: Objective) -> Result:
        return self._perform(Choose(at=self.now(), objective=objective))
