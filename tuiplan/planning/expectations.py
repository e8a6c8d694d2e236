"""How long each task is expected to take, and which tasks go first to find that out."""

import math
from dataclasses import dataclass

import numpy as np

from tuiplan.model.plan import Situation, Work
from tuiplan.planning.estimates import Learnt, learn

SCOUT_WALLTIME = 2 * 3600
SCOUT_TASKS_PER_WORKER = 4
_ENOUGH_TO_WIDEN = 8
_LONG_ENOUGH_TO_WIDEN = 20 * 60
_NO_IDEA = 60.0  # stands in where nothing hangs on it, as on the local machine


@dataclass
class Expectations:
    """Columns, by position in the work."""

    seconds: np.ndarray  # on a node whose time factor is 1
    spread: np.ndarray
    firm: np.ndarray  # the user gave an estimate
    least: np.ndarray  # a task is blocked, untried, only if not even this fits
    unknown: np.ndarray  # nothing is known yet
    outlasted: np.ndarray
    group_of: np.ndarray
    groups: list[str]
    learnt: dict[str, Learnt]


def expect(work: Work, ids: np.ndarray, kinds: np.ndarray, situation: Situation) -> Expectations:
    """`kinds` counts from 0 through the sorted keys of the work's needs."""
    groups = sorted({needs.group for needs in work.needs.values()})
    number = {group: index for index, group in enumerate(groups)}
    group_of = np.array([number[work.needs[key].group] for key in sorted(work.needs)])[kinds]
    learnt = {group: learn(situation.history.get(group, ())) for group in groups}
    given = np.array(work.times, dtype=float)
    firm = ~np.isnan(given)
    counts = np.bincount(group_of, firm, len(groups))
    means = np.bincount(group_of, np.where(firm, given, 0), len(groups)) / np.maximum(counts, 1)
    scouted = {group for job in situation.jobs for group in job.scouts}
    guesses = [
        _guess(learnt[group], group in scouted, means[index] if counts[index] else None)
        for index, group in enumerate(groups)
    ]
    factor, estimate_spread, spread = np.array(
        [(each.factor, each.estimate_spread, each.spread) for each in learnt.values()]
    ).T
    seconds = np.where(firm, given * factor[group_of], np.array(guesses)[group_of])
    # A correction that comes from uneven tasks says little of any one of them.
    sure = np.minimum(factor, np.maximum(1, factor / (1 + 3 * estimate_spread)))
    outlasted = np.zeros(len(ids))
    if work.outlasted:
        at = np.flatnonzero(np.isin(ids, list(work.outlasted)))
        outlasted[at] = [work.outlasted[task] for task in ids[at].tolist()]
    unknown = np.isnan(seconds) & (outlasted == 0)
    return Expectations(
        seconds=np.where(unknown, _NO_IDEA, np.nan_to_num(seconds)),
        spread=np.where(firm, estimate_spread[group_of], spread[group_of]),
        firm=firm,
        least=np.where(firm, given * sure[group_of], 0),
        unknown=unknown,
        outlasted=outlasted,
        group_of=group_of,
        groups=groups,
        learnt=learnt,
    )


def _guess(learnt: Learnt, being_scouted: bool, mean_estimate: float | None) -> float:
    """For a task with no estimate. The first tasks to end are the shortest, so wait for several."""
    slow = max(learnt.longest_bound, learnt.seconds or 0) >= _LONG_ENOUGH_TO_WIDEN
    if learnt.seconds is not None and (
        learnt.complete >= _ENOUGH_TO_WIDEN or slow or not being_scouted
    ):
        return learnt.seconds
    if mean_estimate is not None:
        return mean_estimate * learnt.factor
    return 4 * learnt.longest_bound if slow else math.nan
