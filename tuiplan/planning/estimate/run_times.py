"""How long each task is expected to take, and for which tasks that is only a guess."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tuiplan.model.plan import Observation, Situation, Work
from tuiplan.planning.estimate.learning import Learnt, learn
from tuiplan.planning.fit.limits import UNKNOWN_WALL

_NO_IDEA = 60.0
_ENOUGH_ENDED = 8
_MOST_UNSEEN = 0.1
_FAR_APART = 2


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
    saving: np.ndarray  # its `checkpoint`, or 0
    spent: np.ndarray  # in its slices so far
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
    outlasted = np.zeros(len(ids))
    if work.outlasted:
        at = np.flatnonzero(np.isin(ids, list(work.outlasted)))
        outlasted[at] = [work.outlasted[task] for task in ids[at].tolist()]
    fragile = np.isin(ids, list(work.fragile))
    factors, was_seen = factor[group_of], np.zeros(len(ids), dtype=bool)
    if (factor < 1).any() or fragile.any():
        histories = [situation.history.get(group, ()) for group in groups]
        own, was_seen = _from_their_like(work, given, group_of, histories)
        own = np.where(fragile | (outlasted > 0), np.maximum(own, 1), own)
        factors = np.where(factors < 1, own, factors)
    seconds = np.where(firm, given * factors, np.array(guesses)[group_of])
    # A correction that comes from uneven tasks says little of any one of them.
    sure = np.minimum(factors, np.maximum(1, factors / (1 + 3 * estimate_spread[group_of])))
    saving = np.array([work.needs[key].checkpoint or 0 for key in sorted(work.needs)])[kinds]
    spent, outlasted = np.where(saving > 0, outlasted, 0), np.where(saving > 0, 0, outlasted)
    unknown = (~fair & (counts == 0))[group_of] | (fragile & ~firm & ~was_seen)
    unknown &= outlasted == 0
    # Only a long task is given `checkpoint`, and each short job would cost it a slice.
    seconds = np.where(unknown & (saving > 0), spent + UNKNOWN_WALL, seconds)
    unknown &= saving == 0
    return Expectations(
        seconds=seconds,
        spread=np.where(firm, estimate_spread[group_of], spread[group_of]),
        firm=firm,
        least=np.where(firm, given * sure, 0),
        unknown=unknown,
        maybe_instant=unknown & quick[group_of],
        outlasted=outlasted,
        saving=saving,
        spent=spent,
        group_of=group_of,
        groups=groups,
        learnt=learnt,
    )


def _from_their_like(
    work: Work, given: np.ndarray, group_of: np.ndarray, histories: list[Sequence[Observation]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each task's correction by the attempts of tasks like it, and whether there have been any.

    A group may hold a trial and then the real work. Tasks are alike if one process added them, and
    their estimates are not far apart.
    """
    factors, was_seen = np.ones(len(given)), np.zeros(len(given), dtype=bool)
    adders = np.array(work.adders or [0] * len(given), dtype=np.int64)
    order = np.argsort(group_of, kind="stable")
    members = np.split(order, np.searchsorted(group_of[order], range(1, len(histories))))
    for items, history in zip(members, histories, strict=True):
        for adder in {each.adder for each in history}.intersection(adders[items].tolist()):
            like = [each for each in history if each.adder == adder]
            own = items[adders[items] == adder]
            longest = max((each.estimate or 0 for each in like if each.complete), default=0)
            factors[own[given[own] <= _FAR_APART * longest]] = learn(like).factor
            was_seen[own] = True
    return factors, was_seen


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
