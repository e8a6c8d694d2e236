"""The backlog, sorted into pools, with what provisioning and cutting need to know of each task."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tuiplan.model.machine import Machine, Objective
from tuiplan.model.plan import Backlog, Booking, Situation
from tuiplan.model.task import Needs
from tuiplan.planning.fit.assignment import Assignment, positions_by
from tuiplan.planning.fit.limits import UNKNOWN_WALL
from tuiplan.planning.fit.options import Option
from tuiplan.planning.pack.workload import Pool, sort_into_widths, vectors
from tuiplan.planning.provision.dependencies import Families
from tuiplan.protocol import shelves

_EAGERNESS: tuple[Objective, ...] = ("cost", "balanced", "time")


def pool_name(needs: Needs, option: Option) -> str:
    """Name the pool of the tasks that the same jobs may take.

    The name holds the shelves' version, so that no job of an earlier release counts as theirs.
    """
    booking, queue = option.booking, option.queue
    launched = booking.is_launched
    key = (queue.name, queue.via, option.kind, queue.account, launched, option.resource_class)
    asked = (*needs.directives, *filter(None, [option.gpu_model]))
    company = _size_asked(needs) if option.apart.alone else option.apart.cohort
    text = repr((shelves.VERSION, *key, booking.gpus > 0, company, *asked))
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _size_asked(needs: Needs) -> tuple[float | None, ...]:
    """Unlike a booking, this stays the same as more is learnt, and so waiting jobs stay useful."""
    memory = needs.mem, needs.mem_per_rank, needs.mem_per_core
    return needs.ranks, needs.ranks_per_node, needs.threads, needs.gpus, needs.lfs, *memory


@dataclass(frozen=True)
class Wanted:
    """One pool's part of the demand."""

    name: str
    needs: Needs  # these two of any one of its tasks
    option: Option
    objective: Objective  # the most eager of its tasks'
    items: np.ndarray
    ready: np.ndarray  # those of them that wait for no other task
    is_uniform: bool  # the limits give all its tasks jobs of the same sizes

    @property
    def is_alone(self) -> bool:
        """Whether each of its jobs takes only one task."""
        return self.option.apart.alone is not None


class Demand:
    """Columns, by position in the backlog. With `pinned`, all tasks are in that one pool."""

    def __init__(
        self, backlog: Backlog, machine: Machine, situation: Situation, pinned: str | None = None
    ) -> None:
        self.backlog = backlog
        self.tasks = tasks = Assignment(backlog.work, machine, situation)
        self.ids, self.choice_of = tasks.ids, tasks.choice_of.copy()
        self.bundles = np.array(backlog.bundles, dtype=np.int64)
        self.bookings: list[Booking] = [option.booking for _, option in tasks.choices]
        names = [pinned or pool_name(*choice) for choice in tasks.choices]
        numbers = {name: at for at, name in enumerate(dict.fromkeys(names))}
        self.pool_of = self._by_choice([numbers[name] for name in names], -1)
        self.priorities = self._by_choice([needs.priority for needs, _ in tasks.choices], 0)
        is_alone = [option.apart.alone is not None for _, option in tasks.choices]
        self.is_alone = self._by_choice(is_alone, False)
        # No task follows another into a job that is for one.
        self.families = Families(backlog, np.where(self.is_alone, -1, self.pool_of))
        self.own_seconds = tasks.seconds.copy()
        usable = self._by_choice([option.usable for _, option in tasks.choices], 0.0)
        part, self.paths = self.families.tails(self.own_seconds)
        # For a worker: with its part of what follows it there.
        self.seconds = np.minimum(self.own_seconds + part, usable)
        if backlog.waves:  # their jobs are asked for long enough to run those too
            waves = np.array([backlog.waves.get(task, 0) for task in backlog.work.ids])
            self.paths = self.paths + np.where(self.is_alone, 0, waves) * self.own_seconds
        self.promised = self._promised(usable)
        self.pools = [
            self._wanted(list(numbers)[pool], items, machine)
            for pool, items in positions_by(self.pool_of)
            if pool >= 0
        ]

    def _by_choice(self, values: Sequence[float], otherwise: float) -> np.ndarray:
        return np.array([*values, otherwise])[self.choice_of]

    def _promised(self, usable: np.ndarray) -> np.ndarray:
        """The time that a runner must have left to start each task; 0 where nothing is known."""
        expected = self.tasks.expected
        # A group's mean says little of one task, so it gets head-room.
        seconds = np.where(expected.firm, 1, 1 + expected.spread) * self.own_seconds
        # A slice is worth starting in half of the longest job.
        most = np.where(expected.saving > 0, (usable + expected.saving) / 2, usable)
        seconds = np.maximum(0.001, np.minimum(seconds, most).round(3))
        fragile = np.isin(self.ids, list(self.backlog.fragile))
        unknown = np.where(fragile, np.minimum(usable, UNKNOWN_WALL) / 2, 0)
        return np.where(expected.unknown, np.where(np.isinf(usable), 0, unknown), seconds)

    def _wanted(self, name: str, items: np.ndarray, machine: Machine) -> Wanted:
        choices = [self.tasks.choices[each] for each in np.unique(self.choice_of[items])]
        objectives = [needs.objective or machine.planning.objective for needs, _ in choices]
        ready = items[self.families.gate_of[items] == 0]
        sizes = {(option.limits.time, option.capacity) for _, option in choices}
        objective = max(objectives, key=_EAGERNESS.index)
        return Wanted(name, *choices[0], objective, items, ready, len(sizes) == 1)

    @property
    def blocked(self) -> dict[int, str]:
        """A task that still waits for its parents may fit by the time that they are done."""
        unfit = (self.choice_of < 0) & (self.families.gate_of == 0) & (self.bundles == 0)
        return {task: self.tasks.blocked[task] for task in self.ids[unfit].tolist()}

    def pool(self, wanted: Wanted, items: np.ndarray) -> Pool:
        """Some of a pool's tasks, as the planner sees them."""
        option, booked = wanted.option, self.choice_of[items]
        widths = sort_into_widths(
            items, self.seconds[items], booked, self.bookings, option.capacity
        )
        where = option.queue, option.node, option.limits, option.capacity
        return Pool(*where, widths, 0, 0, False, option.booking.is_launched)

    @cached_property
    def vectors(self) -> np.ndarray:
        """For each choice, what it holds of its fullest node."""
        return np.array([vectors(booking)[0] for booking in self.bookings])

    @cached_property
    def spans(self) -> np.ndarray:
        return np.array([booking.nodes for booking in self.bookings])

    @cached_property
    def tags(self) -> list[str | None]:
        """For each choice."""
        return [needs.tag for needs, _ in self.tasks.choices]

    @cached_property
    def _by_id(self) -> np.ndarray:
        return np.argsort(self.ids, kind="stable")

    def positions(self, ids: list[int]) -> np.ndarray:
        return self._by_id[np.searchsorted(self.ids, ids, sorter=self._by_id)]
