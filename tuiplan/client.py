"""The one way into a home for the command line, the dashboard and the API.

`look` reads, and the other methods change something or ask the scheduler. The code that writes,
plans or ticks is imported when it is called for, so that a command that only looks starts quickly.
"""

import itertools
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from tuiplan.actions import machines, selecting
from tuiplan.home import access, ownership, polling
from tuiplan.home.paths import Home
from tuiplan.model.actions import (
    Add,
    AnyAction,
    Choose,
    Pause,
    Record,
    Refresh,
    Result,
    Resume,
    Revise,
)
from tuiplan.model.campaign import Controls
from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import ENDED, Changes, JobReport
from tuiplan.model.machine import Machine, Objective
from tuiplan.model.making import Decision
from tuiplan.model.ordinary import SubmitLine
from tuiplan.model.selection import Selection
from tuiplan.model.task import Task
from tuiplan.schedulers.choose import find_scheduler, open_scheduler
from tuiplan.store import campaigns, repeats
from tuiplan.store.database import Store
from tuiplan.views.following import Following
from tuiplan.views.look import Look
from tuiplan.views.queues import QueueUse, polled_jobs
from tuiplan.views.status import Status

if TYPE_CHECKING:
    from subprocess import Popen

    from tuiplan.actions.making import Given
    from tuiplan.actions.upkeep import Pruned
    from tuiplan.daemon.doctor import Finding
    from tuiplan.daemon.service.driving import Driver as Driver
    from tuiplan.inputs.batch.site import Site
    from tuiplan.inputs.tasks import TaskReader
    from tuiplan.views.preview import Preview

Progress = Callable[[int], None]  # is told how many more tasks have been stored

_LIMITS_LAST = 60  # seconds for which `queues` trusts the limits that it has read
_NO_CONTROLS = Controls()
_T = TypeVar("_T")


class Made(NamedTuple):
    decision: Decision
    ids: list[int]  # of the file's tasks


class Client:
    """`note` is told of trouble that stops nothing, such as a scheduler that does not answer."""

    def __init__(self, home: Home, note: Callable[[str], None] = lambda _: None) -> None:
        self.home = home
        self._note = note

    def _read(self) -> closing[Store]:
        return closing(access.read(self.home))

    def _perform(self, action: AnyAction, progress: Progress | None = None) -> Result:
        from tuiplan.actions import requests

        return requests.perform(self.home, action, progress)

    # Looking, which makes no home and takes nothing over.

    @contextmanager
    def look(self, machine: Machine | None = None) -> Iterator[Look]:
        with self._read() as store:
            yield Look(self.home, store, machine)

    def now(self) -> float:
        with self.look() as look:
            return look.now

    def status(self) -> Status:
        with self.look() as look:
            return look.status()

    def has_been_used(self) -> bool:
        return ownership.current_claim(self.home) is not None

    def is_owned_here(self) -> bool:
        return access.is_ours(self.home)

    def is_driven(self) -> bool:
        beat = ownership.heartbeat(self.home, ownership.current_claim(self.home))
        return bool(beat and beat.running)

    def queues(self, *, refresh: bool = False) -> list[QueueUse]:
        """It asks the scheduler for whatever the home has not heard lately."""
        max_age = 0 if refresh else _LIMITS_LAST
        machine = machines.load(self.home, max_age=max_age, save=self.home.runners.exists())
        with self._read() as store:
            live = None
            try:
                live = polled_jobs(self.home, store, machine)
            except SchedulerError as error:
                self._note(f"the counts of jobs may be old ({error})")
            return Look(self.home, store, machine).queues(live)

    def plan(
        self,
        read: "TaskReader | None",
        machine_file: Path | None,
        planning: Mapping[str, Any],
        campaign: str | None = None,
    ) -> "Preview":
        from tuiplan.views.preview import preview

        def as_action(tasks: list[Task], source: str) -> Add:
            from tuiplan.actions import making

            return making.given(tasks, source, 0, campaign).action

        needs_no_home = read and machine_file
        with closing(Store(None)) if needs_no_home else self._read() as store:
            return preview(self.home, store, read, machine_file, planning, as_action)

    @contextmanager
    def look_with_fresh_grid(self) -> Iterator[Look]:
        """It first asks the service for carbon intensity, if the machine file names one."""
        from tuiplan.actions import grid

        machine = self.machine()
        with self._read() as store:
            source = store
            if wanted := grid.wanted(store, machine.carbon, store.now()):
                fetched = grid.fetch(wanted)
                if fetched.error:
                    self._note(fetched.error)
                if not isinstance(store, access.Owned):  # only the owner's host can keep it
                    source = store.in_memory()
                grid.save(source, fetched)
            yield Look(self.home, source, machine)

    # The machine.

    def machine(self) -> Machine:
        """Without asking the scheduler anything."""
        return machines.known(self.home)

    def set_up(self, machine_file: Path | None) -> bool:
        """Tells whether the scheduler answered."""
        if machine_file:
            machines.install(self.home, machine_file)
        else:
            machines.detect(self.home, machines.machine_file(self.home), afresh=True)
        return machines.last_detected(self.home) is not None

    def detect(self) -> Machine:
        """What the scheduler shows, with nothing of the machine file laid over it."""
        file = machines.machine_file(self.home)
        hints = machines.undetected(file, file.scheduler or find_scheduler())
        return open_scheduler(hints, self.home.jobs).detect()

    def examine(self, job_within: float | None) -> Iterator["Finding"]:
        from tuiplan.daemon.doctor import examine

        return examine(self.home, job_within=job_within)

    # Adding tasks.

    def site(self, *, keeps: bool, again: bool = False, machine_file: Path | None = None) -> "Site":
        """For reading batch scripts. Unless it `keeps` copies of them, the home stays as it is."""
        from tuiplan.home.scripts import Shelf
        from tuiplan.inputs.batch.site import Site

        def machine() -> Machine:
            if machine_file:
                return machines.elsewhere(machine_file, self.home)
            try:
                return machines.load(self.home, save=keeps)
            except SchedulerError:
                return self.machine()

        return Site(Shelf(self.home, keeps=keeps, again=again), machine)

    def reading(
        self,
        read: "TaskReader",
        *,
        again: bool = False,
        campaign: str | None = None,
        controls: Controls = _NO_CONTROLS,
        whole_file: bool = True,
    ) -> "Given":
        """Read tasks, for `make`. `campaign` wins over what their records say."""
        from tuiplan.actions import making

        kernels, now = machines.machine_file(self.home).settings.get("kernels", {}), self.now()
        tasks, source, *own = read(kernels, now)
        tasks = machines.under_shell(self.home, tasks)
        if own and controls.max_running is None:
            controls = replace(controls, max_running=own[0].max_running)
        given = making.given(tasks, source, now, campaign, again=again, whole_file=whole_file)
        with self._read() as store:
            return given._replace(action=making.with_controls(store, given.action, controls))

    def adding(
        self,
        read: "TaskReader",
        *,
        queues: Literal["asked", "known", "unchecked"] = "asked",
        **options: Any,
    ) -> Add:
        """Read and check tasks, for `add` or `attached`. It takes the options of `reading`.

        Their queues are checked against those that the scheduler is asked for, or is known to have.
        """
        from tuiplan.actions import making, requests

        given = self.reading(read, **options)
        with self._read() as store:
            making.check_files(store, given)
            advice = making.advice(store, given)
        machine = None
        if queues == "known" and (known := self.machine()).queues:
            machine = known
        elif queues == "asked" and given.action.commands:
            machine = self.asked_machine()
        action = requests.checked(self.home, given.action, machine)
        for line in advice:
            warnings.warn(line, stacklevel=1)
        return action

    def asked_machine(self) -> Machine | None:
        """None if it has to be detected, and the scheduler does not answer."""
        try:
            return machines.load(self.home)
        except SchedulerError as error:
            self._note(f"queues cannot be checked just now ({error})")
            return None

    def add(self, action: Add, progress: Progress | None = None) -> Result:
        return self._perform(action, progress) if action.commands else Result()

    def add_for_ids(self, action: Add) -> list[int]:
        """It waits for the owner however long that takes. Known tasks keep their ids."""
        from tuiplan.actions import requests

        if not action.commands:
            return []
        result = requests.perform(self.home, action, patience=float("inf"))
        if result.first and result.last and not result.known:
            return list(range(result.first, result.last + 1))
        for _ in polling.turns():  # another host's copy may be a moment behind
            with self._read() as store:
                found = repeats.known_tasks(store, action)
            if len(found) == len(action.commands):
                break
        return list(found.values())

    def attached(self, action: Add) -> AbstractContextManager[tuple[str, Result, "Popen[bytes]"]]:
        """Add the tasks for the enclosing job, and run them there."""
        from tuiplan.daemon.here import attached

        def send(pilot: str) -> Result:
            variants = [(needs, replace(setup, pilot=pilot)) for needs, setup in action.variants]
            return self._perform(replace(action, variants=variants))

        return attached(self.home, action, send)

    # Making the work match a file.

    def _catch_up(self) -> None:
        """With nothing to follow them, tasks may have ended unseen."""
        with self.look() as look:
            counts = look.counts()
        if counts["queued"] + counts["running"]:
            self._deliver_unless_driven()

    def _revise(self, decide: Callable[[Store], tuple[_T, Revise | None]]) -> tuple[_T, Result]:
        """It decides anew for as long as other edits come between the deciding and the doing."""
        from tuiplan.actions import requests

        for _ in polling.turns():
            with self._read() as store:
                decided, action = decide(store)
            if action is None:
                return decided, Result()
            result = requests.perform(self.home, action, patience=float("inf"))
            if not result.overtaken:
                break
        return decided, result

    def would_make(self, given: "Given") -> Decision:
        from tuiplan.actions import making

        self._catch_up()
        with self._read() as store:
            return making.decide(store, given)[0]

    def make(self, given: "Given", *, check_queues: bool = True) -> Made:
        from tuiplan.actions import making, requests

        def decide(store: Store) -> tuple[Decision, Revise | None]:
            decision, action = making.decide(store, given)
            if action and check_queues and action.tasks.commands:
                requests.check_queues(action.tasks, self.asked_machine())
                action = replace(action, tasks=requests.with_pilots_named(store, action.tasks))
            return decision, action

        self._catch_up()
        decision, result = self._revise(decide)
        new = itertools.count(result.first or 0)
        ids = [step.stored.id if step.stored else next(new) for step in decision.steps]
        if last := result.last:
            polling.until(lambda: self._shows(last))
        return Made(decision, ids)

    def _shows(self, task: int) -> bool:
        """Another host's copy may be a moment behind."""
        with self.look() as look:
            return bool(look.tasks_among([task]))

    def making_here(
        self, given: "Given"
    ) -> AbstractContextManager[tuple[str, Made, "Popen[bytes]"]]:
        """The same, with what is to run kept for the enclosing job."""
        from tuiplan.daemon.here import attached

        def send(pilot: str) -> Made:
            return self.make(given.pinned(pilot), check_queues=False)

        return attached(self.home, given.action, send)

    # Changing the work.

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
        from tuiplan.actions import requests

        if fields or descendants:
            return self._amend(selection, changes, fields, descendants)
        if selection.is_narrowed:
            self._catch_up()
        with self._read() as store:
            action = selecting.resubmitting(store, selection, changes)
            action = selecting.with_ordinary_jobs(store, action, line)
            self._note_campaigns(store, selection, action.tasks)
        result = self._perform(requests.checked_changes(self.home, action))
        if not result.waiting and result.count < len(action.tasks):
            self._note(
                "tasks that are queued or running were left as they are. Cancel them first. "
                "So were any whose outputs have passed to a later version."
            )
        return result

    def _amend(
        self,
        selection: Selection,
        changes: Changes,
        fields: Mapping[str, object],
        descendants: bool,
    ) -> Result:
        from tuiplan.actions import amending, requests

        machine, wanted = self.machine(), {**amending.as_fields(changes), **fields}

        def decide(store: Store) -> tuple[int, Revise | None]:
            action, left = amending.amending(
                store, selection, wanted, machine.kernels, descendants=descendants
            )
            requests.check_queues(action.tasks, machine if machine.queues else None)
            self._note_campaigns(store, selection, action.redo)
            return left, action if action.redo else None

        self._catch_up()
        left, result = self._revise(decide)
        if left:
            self._note("tasks that are running were left as they are. Cancel them first.")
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

    # Driving the work.

    def drive(
        self, inside: str | None = None, which: Selection | None = None
    ) -> Generator[tuple[Status, Look], None, None]:
        """Yields after each look, until no task is unfinished or submission has paused."""
        from tuiplan.daemon.service.driving import drive

        return drive(self.home, inside=inside, which=which)

    def driver(self, note: Callable[[str], None]) -> "Driver":
        """Return the loop of `drive`, for a caller that has more to do between ticks."""
        from tuiplan.daemon.service.driving import Driver

        return Driver(self.home, note)

    def watching(self, *, pause: float) -> Iterator[None]:
        """Yield for ever, for a caller that only watches. It submits nothing."""
        for _ in polling.turns(pause=pause):
            yield
            self._deliver_unless_driven()

    def _deliver_unless_driven(self) -> None:
        """With no daemon, nothing else would read the journals."""
        if not self.is_driven() and self.is_owned_here():
            self.deliver()

    @contextmanager
    def following(self, campaign: str) -> Iterator[Following]:
        with self._read() as store:
            yield Following(self.home, store, campaign)

    def deliver(self) -> None:
        from tuiplan.daemon.service.driving import deliver

        deliver(self.home)

    def start_daemon(self) -> str:
        """Returns the host of the daemon, which may have been running already."""
        from tuiplan.daemon import service

        return (service.running(self.home) or service.start(self.home)).host

    # History, exports and upkeep.

    def record(self, jobs: list[JobReport]) -> Result:
        if not machines.last_detected(self.home) and not self.home.machine_file.exists():
            with suppress(SchedulerError):
                machines.load(self.home)  # the nodes' kinds make the figures better
        return self._perform(Record(at=time.time(), jobs=jobs))

    def past_jobs(self, since: float) -> list[JobReport]:
        found = open_scheduler(machines.load(self.home), self.home.jobs).history(since)
        return [job for job in found if job.state in ENDED]

    def export(self, only: Sequence[str] = ()) -> Iterator[bytes]:
        """From a copy, so that a slow reader of it never keeps the daemon waiting."""
        from tuiplan.store import exports

        with tempfile.TemporaryDirectory() as scratch:
            with self._read() as store:
                kept = campaigns.resolve(store, only)
                store.copy_to(Path(scratch, "copy"))
            with closing(Store(Path(scratch, "copy"), frozen=not kept)) as copy:
                if kept:
                    exports.keep_only(copy, kept)
                yield from exports.export(copy)

    def restore(self, text: str, place: str) -> Result:
        from tuiplan.actions.restoring import restoring

        return self._perform(restoring(text, place, time.time()))

    def prune(self, age: float, *, dry_run: bool) -> "Pruned":
        from tuiplan.actions import upkeep

        return upkeep.prune(self.home, self.now() - age, dry_run=dry_run)

    def recover(self) -> dict[str, int]:
        """Returns the number of tasks in each state."""
        from tuiplan.actions import upkeep

        self.home.create()
        with (
            ownership.lock(self.home, "tick", wait=600),
            closing(upkeep.recover(self.home)) as store,
        ):
            return Look(self.home, store).counts()
