"""What a group's finished tasks asked for beside what they used, and what to ask for next time."""

import math
from typing import NamedTuple

import numpy as np

MEMORY_ROOM = 1.25  # over the highest peak, since a task that runs out of memory is killed
LEAST_MEMORY = 100  # MB: a peak is not known more finely than this
WORTH_LOWERING = 0.75  # advice that keeps more than this of a request is not worth the risk
TOO_FEW_CORES = 1.25  # busy cores over those asked for
ESTIMATE_OFF = 2  # times too long or too short
_NEAR_ENOUGH = 30  # seconds by which an estimate may always be off
_LONG_ENOUGH = 1  # seconds, below which starting a shell outweighs the task's own CPU time
_NEARLY_ALL = 0.95  # the quantile that advice covers, so that a few stragglers do not set it
_ROUND_SIZES = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
_ROUND_TIMES = (1, 2, 3, 5, 10, 15, 20, 30, 45)


class Finished(NamedTuple):
    """An array for each fact, with an entry for each task. NaN is unknown, or not asked for."""

    seconds: np.ndarray
    cpu_seconds: np.ndarray
    peak_mem: np.ndarray
    asked_seconds: np.ndarray
    asked_mem: np.ndarray
    booked_mem: np.ndarray  # where none was asked for, its cores' share of a node
    ranks: np.ndarray
    threads: np.ndarray  # for each rank

    @property
    def busy_cores(self) -> np.ndarray:
        """The mean for each task, while it ran."""
        return self.cpu_seconds / np.maximum(self.seconds, 1e-3)


class Advice(NamedTuple):
    """What to ask for. A field is None if the request is about right, or too little is known."""

    mem: int | None = None
    threads: int | None = None
    time: float | None = None


def advise(tasks: Finished, outgrown: float = 0) -> Advice:
    """Advise on requests. `outgrown` is the most memory that an unfinished task ran out of."""
    return Advice(_memory(tasks, outgrown), _threads(tasks), _time(tasks))


def _memory(tasks: Finished, outgrown: float) -> int | None:
    peaks, asked = tasks.peak_mem, tasks.asked_mem
    if np.isnan(peaks).all():
        return None
    enough = round_size(max(LEAST_MEMORY, MEMORY_ROOM * max(np.nanmax(peaks), outgrown)))
    held = np.where(np.isnan(asked), tasks.booked_mem, asked)
    if (peaks > held).any() or outgrown >= np.fmax.reduce(held):
        return enough
    if np.isnan(asked).all():
        return None
    # A task that was not measured, or was killed, may need all that it asked for.
    is_sure = not outgrown and not (np.isnan(peaks) & ~np.isnan(asked)).any()
    return enough if is_sure and enough <= WORTH_LOWERING * np.nanmean(asked) else None


def _threads(tasks: Finished) -> int | None:
    telling = (tasks.seconds >= _LONG_ENOUGH) & ~np.isnan(tasks.cpu_seconds)
    if not telling.any():
        return None
    busy = float(np.quantile((tasks.busy_cores / tasks.ranks)[telling], _NEARLY_ALL))
    asked = float(tasks.threads[telling].mean())
    enough = max(1, math.ceil(busy - 0.1))  # one thread and its helpers come to a little over 1
    return enough if enough <= asked / 2 or busy > TOO_FEW_CORES * asked else None


def _time(tasks: Finished) -> float | None:
    given = ~np.isnan(tasks.asked_seconds)
    if not given.any():
        return None
    asked, took = float(tasks.asked_seconds[given].mean()), tasks.seconds[given]
    enough = round_time(float(np.quantile(took, _NEARLY_ALL)))
    is_off = asked > ESTIMATE_OFF * enough or took.mean() > ESTIMATE_OFF * asked
    return enough if is_off and abs(asked - enough) > _NEAR_ENOUGH else None


def round_size(mb: float) -> int:
    """Round up to a size that people would write, such as 300M, 1.5G or 20G."""
    unit = 1 if mb <= 800 else 1024
    scale = unit * 10 ** max(0, math.floor(math.log10(mb / unit)))
    return round(next(step * scale for step in _ROUND_SIZES if step * scale >= mb))


def round_time(seconds: float) -> float:
    """Round up to a duration that people would write."""
    short = [step * unit for unit in (1, 60) for step in _ROUND_TIMES]
    return next((time for time in short if time >= seconds), 1800 * math.ceil(seconds / 1800))
