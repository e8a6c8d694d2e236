"""Limits on a resource times minutes, which let a job be wide or long but not both."""

import math
from collections import defaultdict

import numpy as np

from tuiplan.model.limits import TIME, Limit
from tuiplan.model.machine import Machine
from tuiplan.planning import tuning
from tuiplan.planning.fit.booking import least_held
from tuiplan.planning.fit.limits import Size, on_nodes
from tuiplan.planning.fit.options import Choice, Option, lasting
from tuiplan.rules.limits import amount


def within_timed_limits(
    choices: list[Choice],
    choice_of: np.ndarray,
    seconds: np.ndarray,
    unknown: np.ndarray,
    machine: Machine,
) -> list[Choice]:
    """Tasks that may share jobs get one length of job, and the width that goes with it."""
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for at, (needs, option) in enumerate(choices):
        if any(limit.timed for limit in option.limits.each):
            queue = option.queue
            groups[queue.name, option.kind, queue.account, needs.directives].append(at)
    if not groups:
        return choices
    longest = np.zeros(len(choices) + 1)  # the last is for the tasks that fit nowhere
    np.maximum.at(
        longest,
        choice_of,
        np.where(unknown, tuning.TIMED_IF_UNKNOWN, 0) + tuning.TIMED_HEAD_ROOM * seconds,
    )
    counts = np.bincount(choice_of[choice_of >= 0], minlength=len(choices))
    found = list(choices)
    for members in groups.values():
        options = [choices[at][1] for at in members]
        startup = max(option.startup for option in options)
        wall = max(
            startup + longest[members].max(),
            tuning.TIMED_STARTUPS * startup,
            options[0].limits.min_time,
            _free_length(options, counts[members].tolist()),
        )
        for at in members:
            needs, option = choices[at]
            found[at] = Choice(
                needs, lasting(option, machine, max(60, np.ceil(wall / 60).item() * 60))
            )
    return found


def _free_length(options: list[Option], counts: list[int]) -> float:
    """How long jobs may be before that costs them any width that they could use."""
    first = options[0]
    queue, node = first.queue, first.node
    whole = on_nodes(queue, node, Size(*first.capacity[:3]))
    each = [least_held(option.booking, queue, node, option.limits) for option in options]
    lengths = [max(option.limits.time for option in options)]
    for limit in (limit for limit in first.limits.each if limit.timed):
        of_node = amount(limit, whole, 60)
        wanted = sum(amount(limit, it, 60) * count for it, count in zip(each, counts, strict=True))
        # Under a limit for each job there may be many jobs, so each need only fill a node.
        useful = min(wanted, of_node * (node.count or math.inf) if limit.is_shared else of_node)
        if useful > 0:
            lengths.append(limit.value // useful * 60)
    return min(lengths)


def time_limit_of(option: Option) -> Limit | None:
    """What keeps the option's jobs from being longer, if its source is known."""
    limits = option.limits
    held = least_held(option.booking, option.queue, option.node, limits)
    for limit in limits.each:
        is_about_time = limit.timed or (limit.resource == TIME and not limit.floor)
        if is_about_time and limit.source and amount(limit, held, limits.time + 60) > limit.value:
            return limit
    return None
