"""Learns from a group's attempts how long its other tasks take, and how much memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tuiplan.model.plan import Observation
from tuiplan.planning import tuning


class Learnt(NamedTuple):
    """What is known of a group. A spread is a standard deviation over the mean."""

    factor: float = 1.0  # corrects the user's estimates
    estimate_spread: float = tuning.ESTIMATE_SPREAD  # around the corrected estimates
    seconds: float | None = None  # for a task with no estimate
    spread: float = tuning.UNKNOWN_SPREAD  # around those seconds
    complete: int = 0  # attempts that ran to their end
    mean_so_far: float = 0  # of all attempts, ended or not: the true mean is no less
    unseen: float = 1  # the part of the tasks that may be longer than any that has ended
    memory: int = 0  # MB, with head-room


def learn(attempts: Sequence[Observation]) -> Learnt:
    if not attempts:
        return Learnt()
    seconds = np.array([attempt.seconds for attempt in attempts])
    complete = np.array([attempt.complete for attempt in attempts], dtype=bool)
    estimates = np.array([attempt.estimate or 0 for attempt in attempts])
    learnt = Learnt(
        complete=int(complete.sum()),
        mean_so_far=float(seconds.mean()),
        unseen=_unseen(seconds, complete),
        memory=_memory(attempts),
    )
    if complete.any():
        mean, spread = _mean_and_spread(_fill_in(seconds, complete, 0), None, learnt.spread)
        learnt = learnt._replace(seconds=mean, spread=spread)
    if (given := estimates > 0).any():
        factor, spread = _correction(seconds[given], estimates[given], complete[given])
        learnt = learnt._replace(factor=factor, estimate_spread=spread)
    return learnt


def _memory(attempts: Sequence[Observation]) -> int:
    peaks = [seen.peak_memory for seen in attempts if seen.complete and seen.peak_memory]
    if not peaks:
        return 0
    return math.ceil(tuning.MEMORY_HEAD_ROOM * float(np.quantile(peaks, tuning.MEMORY_QUANTILE)))


def _correction(
    seconds: np.ndarray, estimates: np.ndarray, complete: np.ndarray
) -> tuple[float, float]:
    """Return the estimates' factor, which is 1 unless they are clearly off, and the spread."""
    ratios = seconds / estimates
    filled = _fill_in(ratios, complete, 1 if complete.sum() < tuning.ATTEMPTS_TO_CORRECT else 0)
    factor, spread = _mean_and_spread(filled, estimates, tuning.ESTIMATE_SPREAD)
    evidence = int((complete | (ratios > 1)).sum())
    noise = max(tuning.LEAST_CORRECTION, 2 * spread / math.sqrt(max(1, evidence)))
    is_clear = evidence >= tuning.ATTEMPTS_TO_CORRECT and abs(math.log(max(factor, 1e-9))) > noise
    return factor if is_clear or factor > tuning.UNDERESTIMATE_AT_ONCE else 1.0, spread


def _unseen(seconds: np.ndarray, complete: np.ndarray) -> float:
    """Return the height at which Kaplan and Meier's survival curve ends."""
    ended = complete[np.lexsort((~complete, seconds))]
    return float(np.prod(1 - ended / np.arange(len(ended), 0, -1)))


def _fill_in(values: np.ndarray, complete: np.ndarray, at_least: float) -> np.ndarray:
    """Replace each lower bound by the mean of the values above it, as Kaplan and Meier do."""
    filled = values.astype(float)
    total, count = 0.0, 0
    for index in np.lexsort((complete, values))[::-1]:
        if not complete[index]:
            grown = max(tuning.CUT_OFF_GROWTH * values[index], at_least)
            filled[index] = total / count if count else grown
        total, count = total + filled[index], count + 1
    return filled


def _mean_and_spread(
    values: np.ndarray, weights: np.ndarray | None, prior_spread: float
) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    variance = float(np.average((values - mean) ** 2, weights=weights)) / max(mean, 1e-9) ** 2
    count = len(values) - 1
    squares = count * variance + tuning.PRIOR_ATTEMPTS * prior_spread**2
    return mean, math.sqrt(squares / (count + tuning.PRIOR_ATTEMPTS))


def margin(spread: float, tasks_per_worker: float) -> float:
    """Return the head-room for a job. Errors cancel over a worker's tasks."""
    deviation = spread / math.sqrt(max(1, tasks_per_worker))
    return tuning.LEAST_MARGIN + tuning.MARGIN_DEVIATIONS * deviation
