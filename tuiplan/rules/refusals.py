"""Guessing a limit that could not be read, from a job that was refused for it."""

import math
from collections.abc import Sequence
from enum import Enum, auto

from tuiplan.model.job import Job
from tuiplan.model.limits import FROM_FILE, FROM_REJECTION
from tuiplan.model.machine import Queue
from tuiplan.model.notes import LearntLimit
from tuiplan.rules.timing import since

LEARNT_LASTS = 24 * 3600
_USUAL_MINUTES = (1, 5, 10, 15, 30, 60, 120, 240, 360, 480, 720, 1440, 2880, 4320, 10080)
_GUESSES = 8  # for one queue, before the user is asked


class NoGuess(Enum):
    KNOWN = auto()  # another job of the same plan has taught it already
    HOPELESS = auto()


def current(learnt: Sequence[LearntLimit], now: float) -> tuple[LearntLimit, ...]:
    return tuple(each for each in learnt if since(now, each.at) < LEARNT_LASTS)


def guess(
    job: Job, queue: Queue | None, limit: str | None, learnt: Sequence[LearntLimit], now: float
) -> LearntLimit | NoGuess:
    known = [each for each in current(learnt, now) if each.queue == job.queue]
    if queue and limit == "size":  # PBS and Grid Engine do not say which
        usable = [
            name
            for name in ("max_time", "max_nodes")
            if _just_below(job, name)
            and (
                getattr(queue, name) in (None, math.inf)
                or queue.sources.get(name) == FROM_REJECTION
            )
        ]
        limit = usable[len(known) % len(usable)] if usable else None
    value = _just_below(job, limit)
    if any(each.limit == limit and each.value <= (value or 0) for each in known):
        return NoGuess.KNOWN
    if not (queue and limit and value) or len(known) >= _GUESSES:
        return NoGuess.HOPELESS
    if FROM_FILE in queue.sources.get(limit, ""):
        return NoGuess.HOPELESS
    return LearntLimit(queue.name, limit, value, now)


def _just_below(job: Job, limit: str | None) -> float | None:
    if limit == "max_time":
        shorter = [60 * each for each in _USUAL_MINUTES if 60 * each < (job.walltime or 0)]
        return max(shorter, default=None)
    asked = {"max_nodes": job.nodes, "max_cores": job.cores, "max_gpus": job.gpus}.get(limit or "")
    return 2 ** math.ceil(math.log2(asked) - 1) if asked and asked > 1 else None
