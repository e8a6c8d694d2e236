"""Guessing a limit that could not be read, from a job that was refused for it."""

import math
from collections.abc import Sequence
from enum import Enum, auto

from msgspec.structs import replace

from tuiplan.model.job import Job, Shape
from tuiplan.model.notes import LearntLimit
from tuiplan.model.site.limits import FROM_FILE, FROM_REJECTION, NAMED, TIME, UNLIMITED, Limit
from tuiplan.model.site.machine import Machine, Queue
from tuiplan.rules import limits
from tuiplan.rules.asking import narrowed, queue_of
from tuiplan.rules.timing import since

LEARNT_LASTS = 24 * 3600
USUAL_MINUTES = (1, 5, 10, 15, 30, 60, 120, 240, 360, 480, 720, 1440, 2880, 4320, 10080)
_GUESSES = 8  # for one queue, before the user is asked


class NoGuess(Enum):
    KNOWN = auto()  # another job of the same plan has taught it already
    HOPELESS = auto()


def current(learnt: Sequence[LearntLimit], machine: Machine, now: float) -> list[LearntLimit]:
    return [
        each
        for each in learnt
        if since(now, each.at) < LEARNT_LASTS and not each.at < machine.refreshed <= now
    ]


def may_guess(name: str, machine: Machine, queue: Queue) -> bool:
    """Never over the machine file; and over the scheduler only where it hides some limits."""
    known = [
        each
        for each in limits.applying(machine, queue)
        if each.name == name and not each.is_guess and each not in queue.wished
    ]
    if any(FROM_FILE in each.source for each in known):
        return False
    return bool(machine.unread) or all(each.value == UNLIMITED for each in known)


def as_limit(guess: LearntLimit) -> Limit:
    return replace(NAMED[guess.limit], value=guess.value, source=FROM_REJECTION)


def with_guesses(machine: Machine, learnt: Sequence[LearntLimit], now: float) -> dict[str, Queue]:
    """The machine's queues. A guess gives way as soon as its limit can be read."""
    queues = dict(machine.queues)
    for each in current(learnt, machine, now):
        queue = queues.get(each.queue)
        if queue and may_guess(each.limit, machine, narrowed(machine, queue)):
            queues[each.queue] = replace(queue, limits=(*queue.limits, as_limit(each)))
    return queues


def rules_out(shape: Shape, machine: Machine) -> str | None:
    """What is known to keep such a job from ever starting."""
    if shape.queue not in machine.queues:
        return f"there is no queue {shape.queue}"
    if closed := queue_of(shape, machine).closed:
        return f"queue {shape.queue} is closed: {closed}"
    limit = limits.broken_by(shape, machine)
    return f"queue {shape.queue} allows {limit}" if limit else None


def guess(
    job: Job, machine: Machine, name: str | None, learnt: Sequence[LearntLimit], now: float
) -> LearntLimit | NoGuess:
    """`name` is the limit that the scheduler blamed, and `learnt` are the `current` guesses."""
    if not job.shape or job.shape.queue not in machine.queues:
        return NoGuess.HOPELESS
    queue = queue_of(job.shape, machine)
    known = [each for each in learnt if each.queue == queue.name]
    # PBS and Grid Engine do not say which.
    names = ("max_time", "max_nodes") if name == "size" else (name or "",)
    guesses = [
        LearntLimit(queue.name, each, value, now)
        for each in names
        if each in NAMED
        and may_guess(each, machine, queue)
        and (value := _just_below(NAMED[each], job.shape, machine))
    ]
    if any(old.limit == new.limit and old.value <= new.value for old in known for new in guesses):
        return NoGuess.KNOWN
    if not guesses or len(known) >= _GUESSES:
        return NoGuess.HOPELESS
    return guesses[len(known) % len(guesses)]


def _just_below(limit: Limit, shape: Shape, machine: Machine) -> float | None:
    if limit.floor:
        return None
    asked = limits.amount(limit, limits.held_in(shape, machine), shape.walltime)
    if limit.resource == TIME:
        return max((60 * each for each in USUAL_MINUTES if 60 * each < asked), default=None)
    return 2 ** math.ceil(math.log2(asked) - 1) if 1 < asked < math.inf else None
