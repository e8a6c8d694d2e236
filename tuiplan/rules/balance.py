"""Measures how evenly work is spread, and chooses the tasks that a runner should give up."""

from typing import NamedTuple

from tuiplan.rules.timing import HAND_BACK_TAKES

_WORTH_MOVING = 5  # seconds that a task would wait
_WORTH_A_NEW_JOB = 300  # the same, where only a new job could take it
_TASKS_LOOKED_AT_IN_A_SECOND = 20_000


class RunnerLoad(NamedTuple):
    """What one runner holds."""

    waiting: list[int]  # tasks that are ready, and free to run elsewhere
    running: int
    usual: float  # seconds that its tasks have taken, or have run so far
    stalled: float  # seconds since it last started one


def mean_load(busy: float, core_seconds: float, workers: int, cores: float | None) -> float:
    """Return a worker's mean seconds. Where wide tasks had the cores, fewer could be busy."""
    return max(busy / workers, core_seconds / cores if cores else 0) if workers else 0


def may_rebalance(held: int, since_last: float) -> bool:
    """Whether to weigh the runners' loads again. With more tasks held, that takes longer."""
    return since_last >= max(HAND_BACK_TAKES, held / _TASKS_LOOKED_AT_IN_A_SECOND)


def surplus(load: RunnerLoad, *, alone: bool) -> list[int]:
    """Return the tasks to move. `alone` means that no other runner is there or on its way."""
    worth = _WORTH_A_NEW_JOB if alone else _WORTH_MOVING
    if not load.running:
        return []
    if load.stalled > max(worth, 2 * load.usual):  # behind stragglers
        return load.waiting
    rounds = len(load.waiting) / load.running
    if rounds < 1 or rounds * load.usual < worth:
        return []
    return load.waiting[int(load.running * _WORTH_MOVING / load.usual) :]
