"""Meets limits on a resource times minutes, which let a job be wide or long but not both."""

import math
from collections import defaultdict

import numpy as np

from tuiplan.model.site.limits import TIME, Limit
from tuiplan.model.site.machine import Machine
from tuiplan.planning import tuning
from tuiplan.planning.fit.booking import capacity_for, least_held
from tuiplan.planning.fit.limits import Limits, on_nodes, whole_minutes
from tuiplan.planning.fit.options import Choice, QueueOption
from tuiplan.rules.limits import amount


def within_timed_limits(
    choices: list[Choice],
    choice_of: np.ndarray,
    seconds: np.ndarray,
    unknown: np.ndarray,
    machine: Machine,
) -> list[Choice]:
    """Give tasks that may share jobs one length of job, and the width that goes with it."""
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, (needs, option) in enumerate(choices):
        if any(limit.timed for limit in option.limits.finite):
            queue = option.queue
            groups[queue.name, option.kind, queue.account, needs.directives].append(index)
    if not groups:
        return choices
    longest = np.zeros(len(choices) + 1)  # the last is for the tasks that fit nowhere
    np.maximum.at(
        longest,
        choice_of,
        np.where(unknown, tuning.TIMED_IF_UNKNOWN, 0) + tuning.TIMED_HEAD_ROOM * seconds,
    )
    counts = np.bincount(choice_of[choice_of >= 0], minlength=len(choices))
    changed = list(choices)
    for members in groups.values():
        options = [choices[index][1] for index in members]
        startup = max(option.startup for option in options)
        wall = max(
            startup + longest[members].max(),
            tuning.TIMED_STARTUPS * startup,
            options[0].limits.min_time,
            _free_length(options, counts[members].tolist()),
        )
        for index in members:
            needs, option = choices[index]
            changed[index] = Choice(needs, _lasting(option, machine, whole_minutes(max(1, wall))))
    return changed


def _lasting(option: QueueOption, machine: Machine, wall: float) -> QueueOption:
    """Return the option with jobs as wide as limits on minutes let them be for that long."""
    queue, node = option.queue, option.node
    limits = Limits.of(machine, queue, node, min(wall, option.limits.time))
    capacity = capacity_for(option.booking, queue, node, limits, option.capacity.cores)
    return option._replace(limits=limits, capacity=capacity)


def _free_length(options: list[QueueOption], counts: list[int]) -> float:
    """Return how long jobs may be before that costs them any width that they could use."""
    first = options[0]
    queue, node = first.queue, first.node
    whole = on_nodes(queue, node, first.capacity.size)
    held = [least_held(option.booking, queue, node, option.limits) for option in options]
    lengths = [max(option.limits.time for option in options)]
    for limit in (limit for limit in first.limits.finite if limit.timed):
        of_node = amount(limit, whole, 60)
        wanted = float(np.dot([amount(limit, by_task, 60) for by_task in held], counts))
        # Under a limit for each job there may be many jobs, so each need only fill a node.
        useful = min(wanted, of_node * (node.count or math.inf) if limit.is_shared else of_node)
        if useful > 0:
            lengths.append(limit.value // useful * 60)
    return min(lengths)


def time_limit_of(option: QueueOption) -> Limit | None:
    """Return the limit that keeps the option's jobs from being longer, if its source is known."""
    limits = option.limits
    held = least_held(option.booking, option.queue, option.node, limits)
    for limit in limits.finite:
        is_about_time = limit.timed or (limit.resource == TIME and not limit.floor)
        if is_about_time and limit.source and amount(limit, held, limits.time + 60) > limit.value:
            return limit
    return None
