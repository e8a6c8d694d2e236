"""What a group's attempts teach about the run time and memory of its other tasks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tuiplan.model.plan import Observation

ESTIMATE_SPREAD = 0.3  # how far off a user's estimates are taken to be, until more is known
_UNKNOWN_SPREAD = 0.6
_PRIOR_WEIGHT = 3
_ENOUGH = 3


class Learnt(NamedTuple):
    factor: float = 1.0  # corrects the user's estimates
    estimate_spread: float = ESTIMATE_SPREAD  # standard deviation over mean, once corrected
    seconds: float | None = None  # for a task with no estimate
    spread: float = _UNKNOWN_SPREAD
    complete: int = 0
    mean_so_far: float = 0  # of all attempts, ended or not: the true mean is no less
    unseen: float = 1  # the part of the tasks that may be longer than any that has ended
    memory: int = 0  # MB, with head-room


def learn(observations: Sequence[Observation]) -> Learnt:
    if not observations:
        return Learnt()
    seconds = np.array([each.seconds for each in observations])
    complete = np.array([each.complete for each in observations], dtype=bool)
    estimates = np.array([each.estimate or 0 for each in observations])
    peaks = [each.peak_memory for each in observations if each.complete and each.peak_memory]
    learnt = Learnt(
        complete=int(complete.sum()),
        mean_so_far=float(seconds.mean()),
        unseen=_unseen(seconds, complete),
        memory=math.ceil(1.1 * float(np.quantile(peaks, 0.95))) if peaks else 0,
    )
    if complete.any():
        mean, spread = _summary(_fill_in(seconds, complete, 0), None, _UNKNOWN_SPREAD)
        learnt = learnt._replace(seconds=mean, spread=spread)
    if (given := estimates > 0).any():
        ratios, known = seconds[given] / estimates[given], complete[given]
        filled = _fill_in(ratios, known, 1 if known.sum() < _ENOUGH else 0)
        factor, spread = _summary(filled, estimates[given], ESTIMATE_SPREAD)
        evidence = int((known | (ratios > 1)).sum())
        # Too long a job costs little and too short a one much, so less evidence raises estimates.
        noise = max(0.05, 2 * spread / math.sqrt(max(1, evidence)))
        if (evidence >= _ENOUGH and abs(math.log(max(factor, 1e-9))) > noise) or factor > 2:
            learnt = learnt._replace(factor=factor)
        learnt = learnt._replace(estimate_spread=spread)
    return learnt


def _unseen(seconds: np.ndarray, complete: np.ndarray) -> float:
    """Where Kaplan and Meier's survival curve ends."""
    ended = complete[np.lexsort((~complete, seconds))]
    return float(np.prod(1 - ended / np.arange(len(ended), 0, -1)))


def _fill_in(values: np.ndarray, complete: np.ndarray, at_least: float) -> np.ndarray:
    """Replace each lower bound by the mean of the values above it, as Kaplan and Meier do."""
    filled = values.astype(float)
    total, count = 0.0, 0
    for index in np.lexsort((complete, values))[::-1]:
        if not complete[index]:
            filled[index] = total / count if count else max(1.5 * values[index], at_least)
        total, count = total + filled[index], count + 1
    return filled


def _summary(values: np.ndarray, weights: np.ndarray | None, prior: float) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    variance = float(np.average((values - mean) ** 2, weights=weights)) / max(mean, 1e-9) ** 2
    count = len(values) - 1
    return mean, math.sqrt((count * variance + _PRIOR_WEIGHT * prior**2) / (count + _PRIOR_WEIGHT))


def margin(spread: float, tasks_per_worker: float) -> float:
    """Head-room for a job. Errors cancel over a worker's tasks, and the slowest worker counts."""
    return 0.05 + 2.5 * spread / math.sqrt(max(1, tasks_per_worker))
