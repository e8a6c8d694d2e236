"""How evenly work is spread, and which of a runner's tasks another should have."""

from typing import NamedTuple

from tuiplan.rules.timing import HAND_BACK_TAKES

_WORTH_MOVING = 5  # seconds that a task would wait
_WORTH_A_NEW_JOB = 300
_TASKS_LOOKED_AT_IN_A_SECOND = 20_000


class RunnerLoad(NamedTuple):
    """What one runner holds."""

    waiting: list[int]  # tasks that are ready, and free to run elsewhere
    running: int
    usual: float  # seconds that its tasks have taken, or have run so far
    stalled: float  # seconds since it last started one


def mean_load(busy: float, core_seconds: float, workers: int, cores: float | None) -> float:
    """A worker's seconds. Where wide tasks had the cores, fewer workers could be busy at once."""
    return max(busy / workers, core_seconds / cores if cores else 0) if workers else 0


def may_look(held: int, since_last: float) -> bool:
    return since_last >= max(HAND_BACK_TAKES, held / _TASKS_LOOKED_AT_IN_A_SECOND)


def surplus(hand: RunnerLoad, *, alone: bool) -> list[int]:
    """`alone` if no other runner is there to take them, or waits to start."""
    worth = _WORTH_A_NEW_JOB if alone else _WORTH_MOVING
    if not hand.running:
        return []
    if hand.stalled > max(worth, 2 * hand.usual):  # behind stragglers
        return hand.waiting
    rounds = len(hand.waiting) / hand.running
    if rounds < 1 or rounds * hand.usual < worth:
        return []
    return hand.waiting[int(hand.running * _WORTH_MOVING / hand.usual) :]
