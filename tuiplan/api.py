"""tuiplan from Python: build tasks, add them, wait, and read the results.

>>> from tuiplan.api import Campaign, task
>>> campaign = Campaign()
>>> ids = campaign.add(task(["fit", "--seed", seed], time="5m") for seed in range(100))
>>> campaign.wait()
True
>>> campaign.output(ids[0])
b'chi2 = 1.02\\n'
"""

import contextlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tuiplan.actions import machines, requests
from tuiplan.daemon.service.driving import deliver, drive
from tuiplan.home import access
from tuiplan.home.paths import Home, default_home
from tuiplan.inputs.fields import parse_fields
from tuiplan.inputs.tasks import Reading, make_tasks
from tuiplan.model.actions import Cancel, Resubmit
from tuiplan.model.errors import InputError, SchedulerError, TuiplanError
from tuiplan.model.job import Changes
from tuiplan.model.task import Attempt, TaskState, TaskStatus
from tuiplan.store import adding, tasks
from tuiplan.store.database import Store
from tuiplan.views.output import output_of

__all__ = ["Attempt", "Campaign", "InputError", "TaskState", "TaskStatus", "TuiplanError", "task"]

Record = Mapping[str, Any]


def task(command: str | Sequence[object] | None = None, **fields: Any) -> Record:
    """A task with the fields of a task file. Text is a bash line; a list runs with no shell."""
    fields = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in fields.items()
    }
    if isinstance(command, str):
        fields["command"] = command
    elif command:
        fields |= {"executable": str(command[0]), "arguments": [str(word) for word in command[1:]]}
    parse_fields(fields)
    return fields


class Campaign:
    """The work of one home: by default the one that the commands use."""

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self._home = Home(Path(home or default_home()).expanduser().absolute())

    def _read(self) -> contextlib.closing[Store]:
        return contextlib.closing(access.read(self._home))

    def add(
        self, given: Iterable[Record | str], *, again: bool = False, **defaults: Any
    ) -> list[int]:
        """Add tasks, all or none, and return their ids in order.

        Tasks that were added from this directory before keep their ids and do not run again,
        unless `again`; so a notebook's cell can be run twice. `defaults` are fields for all.
        """
        home, now = self._home, requests.now_in(self._home)
        kernels = machines.machine_file(home).settings.get("kernels", {})
        records = (
            (f"task {at}", each if isinstance(each, str) else dict(each))
            for at, each in enumerate(given, 1)
        )
        action = requests.adding_of(
            make_tasks(records, "Python", Reading(defaults, kernels, now), Path()),
            "Python",
            now,
            again=again,
        )
        if not action.commands:
            return []
        machine = None
        with contextlib.suppress(SchedulerError):
            machine = machines.load(home)
        result = requests.perform(
            home, requests.checked(home, action, machine), patience=float("inf")
        )
        if result.first and result.last and not result.known:
            return list(range(result.first, result.last + 1))
        while True:  # another host's copy may be a moment behind
            with self._read() as store:
                if len(found := adding.known_tasks(store, action)) == len(action.commands):
                    return list(found.values())
            time.sleep(0.5)

    def wait(self, timeout: float | None = None) -> bool:
        """Drive the work as `tuiplan wait` does, and tell whether every task is done.

        Raises TimeoutError after so many seconds; the jobs go on.
        """
        began, done = time.monotonic(), True
        with contextlib.closing(drive(self._home)) as looks:
            for now, _ in looks:
                done = now.tasks["done"] == sum(now.tasks.values())
                if timeout is not None and now.unfinished and time.monotonic() - began > timeout:
                    raise TimeoutError(f"{now.unfinished} tasks are unfinished")
        return done

    def counts(self) -> dict[str, int]:
        """The number of tasks in each state."""
        with self._read() as store:
            return tasks.counts(store)

    def tasks(self, *, state: str | None = None, group: str | None = None) -> list[TaskStatus]:
        with self._read() as store:
            return list(
                tasks.listed(
                    store,
                    tasks.Filter([TaskState(state)] if state else [], [group] if group else []),
                )
            )

    def attempts(self, task: int | str) -> list[Attempt]:
        """Of a task, by its id or its name."""
        with self._read() as store:
            return tasks.attempts(store, tasks.resolve(store, [task])[-1])

    def metadata(self, task: int | str) -> Any:
        with self._read() as store:
            return tasks.as_given(store, tasks.resolve(store, [task])[-1]).setup.metadata

    def output(self, task: int | str, *, stderr: bool = False) -> bytes:
        """Of its last attempt."""
        attempts = self.attempts(task)
        with self._read() as store:
            return (
                b"".join(output_of(self._home, store, attempts[-1], 1 + stderr).blocks())
                if attempts
                else b""
            )

    def cancel(self, which: Iterable[int | str] | None = None) -> int:
        """These tasks, or all unfinished ones. Returns how many were cancelled."""
        with self._read() as store:
            action = Cancel(
                at=store.now(),
                tasks=tasks.resolve(store, list(which or ())),
                everything=which is None,
            )
        count = requests.perform(self._home, action).count
        deliver(self._home)
        return count

    def resubmit(self, which: Iterable[int | str] | None = None, **changes: Any) -> int:
        """These tasks, or all failed or blocked ones, with any changes that `resubmit` takes."""
        if others := changes.keys() - set(Changes.__struct_fields__):
            raise InputError(f"resubmit cannot change {', '.join(sorted(others))}")
        with self._read() as store:
            ids = tasks.resolve(store, list(which or ()))
            action = Resubmit(
                at=store.now(),
                tasks=ids,
                failed=which is None,
                changes=Changes(**parse_fields(changes)),
            )
        return requests.perform(self._home, requests.checked_changes(self._home, action)).count
