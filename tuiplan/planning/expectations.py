"""How long each task is expected to take, and for which tasks that is only a guess."""

from dataclasses import dataclass

import numpy as np

from tuiplan.model.plan import Situation, Work
from tuiplan.planning.estimates import Learnt, learn

_NO_IDEA = 60.0
_ENOUGH_ENDED = 8
_MOST_UNSEEN = 0.1


@dataclass
class Expectations:
    """Columns, by position in the work."""

    seconds: np.ndarray  # on a node whose time factor is 1
    spread: np.ndarray
    firm: np.ndarray  # the user gave an estimate
    least: np.ndarray  # a task is blocked, untried, only if not even this fits
    unknown: np.ndarray  # its time is a guess
    maybe_instant: np.ndarray  # and nothing has shown that the guess is not far too long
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
    fair = np.array([_is_fair(learnt[group], group in scouted) for group in groups])
    guesses = [
        _guess(learnt[group], fair[index], means[index] if counts[index] else None)
        for index, group in enumerate(groups)
    ]
    quick = np.array([each.mean_so_far < _NO_IDEA for each in learnt.values()])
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
    unknown = (~fair & (counts == 0))[group_of] & (outlasted == 0)
    return Expectations(
        seconds=seconds,
        spread=np.where(firm, estimate_spread[group_of], spread[group_of]),
        firm=firm,
        least=np.where(firm, given * sure[group_of], 0),
        unknown=unknown,
        maybe_instant=unknown & quick[group_of],
        outlasted=outlasted,
        group_of=group_of,
        groups=groups,
        learnt=learnt,
    )


def _is_fair(learnt: Learnt, being_scouted: bool) -> bool:
    """The first tasks to end are the shortest, so most of those beside them must have ended too."""
    return learnt.unseen <= _MOST_UNSEEN and (learnt.complete >= _ENOUGH_ENDED or not being_scouted)


def _guess(learnt: Learnt, fair: bool, mean_estimate: float | None) -> float:
    """For a task with no estimate. One that still runs is taken to be half way."""
    if fair and learnt.seconds is not None:
        return learnt.seconds
    if mean_estimate is not None:
        return mean_estimate * learnt.factor
    return max(_NO_IDEA, learnt.seconds or 0, 2 * learnt.mean_so_far)
