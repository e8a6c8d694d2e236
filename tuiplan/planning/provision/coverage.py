"""Which of a pool's tasks the jobs that are out can be expected to take."""

import math
from collections.abc import Sequence

import numpy as np

from tuiplan.model.job import Shape
from tuiplan.model.machine import Machine
from tuiplan.model.plan import Load
from tuiplan.model.task import URGENT
from tuiplan.planning.fit.job_space import time_left
from tuiplan.planning.fit.limits import BALANCED_ALLOWANCE
from tuiplan.planning.fit.options import Option
from tuiplan.planning.provision.demand import Demand, Wanted
from tuiplan.runner.choose import usable_time

_NOT_WORTH_A_JOB = 0.15  # of a pool's work, if the jobs that are out have the time for it


def patience(pool: Wanted) -> float:
    """How long a task may wait for a busy worker, before a new job would serve it better."""
    return patience_with(pool.option, pool.objective)


def patience_with(option: Option, objective: str) -> float:
    if objective == "cost":
        return math.inf
    return option.startup / (BALANCED_ALLOWANCE - 1 if objective == "balanced" else 1)


class Cover:
    def __init__(self, demand: Demand, pool: Wanted, machine: Machine, now: float) -> None:
        self._demand, self._pool, self._machine, self._now = demand, pool, machine, now
        items = pool.ready
        cores = demand.vectors[demand.choice_of[items], 0] * demand.spans[demand.choice_of[items]]
        # As runners claim them: by priority, the widest and the longest first.
        self.items = items[np.lexsort((-demand.seconds[items], -cores, -demand.priorities[items]))]
        self._mean = float(demand.seconds[items].mean()) if len(items) else 0
        self._mean_cores = float(cores.mean()) if len(items) else 1

    def left_over(self, loads: Sequence[Load], horizon: float) -> np.ndarray:
        """The tasks that no worker would be free for within the horizon, or its job's plan."""
        rest = self.without(self.items, loads, horizon)
        seconds = self._demand.seconds
        if (
            horizon < math.inf
            and seconds[rest].sum() < _NOT_WORTH_A_JOB * seconds[self.items].sum()
        ):
            return self.without(self.items, loads, math.inf)
        return rest

    def without(
        self, items: np.ndarray, loads: Sequence[Load], horizon: float, times: float = 1
    ) -> np.ndarray:
        """The items less those that the jobs would take, had they so many times their time."""
        for load in sorted(loads, key=lambda load: -self._left(load)):
            if len(items) and load.runners:
                items = items[~self._taken(items, load, horizon, times)]
        return items

    def _left(self, load: Load) -> float:
        return time_left(load.job, self._machine, self._now)

    def _taken(self, items: np.ndarray, load: Load, horizon: float, times: float) -> np.ndarray:
        demand, job, shape = self._demand, load.job, load.job.shape
        assert shape
        shares = _shares(demand, shape)[demand.choice_of[items]]
        fits = np.isfinite(shares) & (demand.promised[items] <= self._left(load))
        if shape.alone:
            return fits & (np.cumsum(fits) <= (0 if load.running or load.held else 1))
        nodes = shape.nodes if shape.launched else load.runners
        span = self._span(load, horizon)
        busy = sum(each.cores for each in load.running) / shape.cores
        # An idle worker takes one task whatever its length.
        idle = 0 if load.held else nodes - busy
        first = fits & (np.cumsum(np.where(fits, shares, 0)) <= idle + 1e-9)
        later = fits & ~first
        if job.claimed and job.priority < URGENT:
            later &= demand.priorities[items] < URGENT
        if span == math.inf:
            return first | later
        spoken_for = float((shares[first] * np.minimum(demand.seconds[items[first]], span)).sum())
        spoken_for += load.held * self._mean * self._mean_cores / shape.cores
        for each in load.running:
            rest = max((each.estimate or self._mean) - each.seconds, each.seconds / 2)
            spoken_for += each.cores / shape.cores * min(rest, span)
        room = times * nodes * span - spoken_for
        work = np.cumsum(np.where(later, shares, 0) * demand.seconds[items])
        return first | (later & (work <= room + 1e-6))

    def _span(self, load: Load, horizon: float) -> float:
        """The seconds of its time from now that count."""
        job, startup = load.job, self._pool.option.startup
        assert job.shape
        elapsed = startup if job.claimed is None else max(startup, self._now - job.claimed)
        # While times are unknown, its plan was no prediction that it could fall behind.
        planned = (job.seconds or 0) - (startup if job.scouts else elapsed)
        return max(0, min(usable_time(job.shape.walltime) - elapsed, max(planned, horizon)))


def _shares(demand: Demand, shape: Shape) -> np.ndarray:
    """For each choice, how many of the job's nodes it holds; infinite if it does not fit."""
    room = np.array([shape.cores, shape.memory or np.inf, shape.gpus or 1e-9, shape.lfs or np.inf])
    part = (demand.vectors / room).max(axis=1)
    fits = (part <= 1 + 1e-9) & (demand.spans <= (shape.nodes if shape.launched else 1))
    of_a_slot = shape.nodes / shape.shares / (shape.slots or math.inf)
    return np.where(fits, np.maximum(part * demand.spans, of_a_slot), np.inf)
