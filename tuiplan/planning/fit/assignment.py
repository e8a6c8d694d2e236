"""Giving each task a queue, a booking and an expected time, or the reason that it has none."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from tuiplan.model.machine import Machine, Objective
from tuiplan.model.plan import Apart, Situation, Work
from tuiplan.model.task import Needs
from tuiplan.model.units import format_duration, format_size
from tuiplan.planning.estimate.run_times import expect
from tuiplan.planning.fit.booking import Unfit, node_memory
from tuiplan.planning.fit.directed_gpus import with_directed_gpus
from tuiplan.planning.fit.limits import BALANCED_ALLOWANCE, BALANCED_SPARE, UNKNOWN_WALL, check_caps
from tuiplan.planning.fit.options import Option, options
from tuiplan.planning.fit.timed_limits import time_limit_of, within_minutes

_Part = tuple[Needs, list[Option], np.ndarray]
_Places = tuple[tuple[str, int], ...]  # queues, each with a kind of node


def positions_by(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct value, with where it stands."""
    order = np.argsort(values, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(values[order])) + 1):
        yield int(values[part[0]]), part


def _distinct(kinds: list[Needs]) -> tuple[list[Needs], np.ndarray]:
    """The needs less their `after`, which has no bearing on where a task fits, and each one's."""
    numbers: dict[Needs, int] = {}
    same = [numbers.setdefault(replace(needs, after=()), len(numbers)) for needs in kinds]
    return list(numbers), np.array(same)


def _by_apartness(
    items: np.ndarray, ids: np.ndarray, apart: Mapping[int, Apart]
) -> Iterator[tuple[Apart | None, np.ndarray]]:
    """Split positions by what keeps their tasks from others, if anything does."""
    if not apart:
        yield None, items
        return
    parts = defaultdict(list)
    for item, task in zip(items.tolist(), ids[items].tolist(), strict=True):
        parts[apart.get(task)].append(item)
    yield from ((key, np.array(part)) for key, part in parts.items())


def _kept_apart(needs: Needs, found: list[Option], apart: Apart | None, items: np.ndarray) -> _Part:
    """Add what was found out about some tasks to what they asked for."""
    if apart:
        found = [
            option._replace(apart=Apart(apart.alone or option.apart.alone, apart.cohort))
            for option in found
        ]
    if any(option.apart.alone for option in found):
        needs = replace(needs, tag=None)
    return needs, found, items


class Assignment:
    """Columns, by position in the work, which must have at least one task."""

    def __init__(self, work: Work, machine: Machine, situation: Situation) -> None:
        named = {needs.queue for needs in work.needs.values()}
        in_use = named | set(machine.use_queues if None in named else ())
        if queues := [queue for name, queue in machine.queues.items() if name in in_use]:
            check_caps(machine, queues)
        self._machine = machine
        self.ids = np.array(work.ids, dtype=np.int64)
        keys = sorted(work.needs)
        kinds = np.searchsorted(keys, np.array(work.kinds, dtype=np.int64))
        self.expected = expect(work, self.ids, kinds, situation)
        self.seconds = self.expected.seconds.copy()  # on the nodes chosen
        self.choices: list[tuple[Needs, Option]] = []  # `after` is left out of these
        self.choice_of = np.full(len(self.ids), -1)
        self.blocked: dict[int, str] = {}
        self.tag_sizes: Counter[str | None] = Counter()
        outgrew = np.zeros(len(self.ids), dtype=np.int64)
        if work.outgrew:
            at = np.flatnonzero(np.isin(self.ids, list(work.outgrew)))
            outgrew[at] = [work.outgrew[task] for task in self.ids[at].tolist()]
        alike: dict[tuple[Objective, _Places], list[_Part]] = defaultdict(list)
        distinct, same = _distinct([work.needs[key] for key in keys])
        for kind, items in positions_by(same[kinds]):
            self.tag_sizes[distinct[kind].tag] += len(items)
            for had, at in positions_by(outgrew[items]):
                try:
                    needs = with_directed_gpus(distinct[kind], machine)
                    found = self._options(needs, had)
                except Unfit as error:
                    self.blocked |= dict.fromkeys(self.ids[items[at]].tolist(), str(error))
                else:
                    places = tuple((option.queue.name, option.kind) for option in found)
                    objective = needs.objective or machine.planning.objective
                    alike[objective, places] += [
                        _kept_apart(needs, found, *part)
                        for part in _by_apartness(items[at], self.ids, work.apart)
                    ]
        for (objective, _), parts in alike.items():
            order = self._by_fit(parts, objective)
            for needs, found, items in parts:
                self._assign(needs, [found[index] for index in order], items)
        self.choices = within_minutes(
            self.choices, self.choice_of, self.seconds, self.expected.unknown, machine
        )

    def _options(self, needs: Needs, outgrew: int) -> list[Option]:
        """With the memory that the group was seen to use, or twice what the task was killed at."""
        plain = options(needs, self._machine)
        most = max(
            node_memory(option.limits, node) * option.booking.nodes
            for option in plain
            for node in option.queue.nodes
        )
        if outgrew >= most:
            raise Unfit(
                f"it ran out of memory with {format_size(outgrew)}, and no node here has more: "
                "resubmit it to a queue with larger nodes"
            )
        wanted = int(min(most, max(2 * outgrew, self.expected.learnt[needs.group].memory)))
        if all(wanted <= option.booking.mem for option in plain) or math.isinf(most):
            return plain
        try:
            return options(needs, self._machine, wanted)
        except Unfit as error:
            if outgrew:
                raise Unfit(
                    f"it ran out of memory with {format_size(outgrew)}; now {error}"
                ) from error
            return plain

    def _by_fit(self, parts: list[_Part], objective: Objective) -> list[int]:
        """The queues in the order of a rough plan in each. Near ties keep the user's order."""
        scores = []
        for index, option in enumerate(parts[0][1] if len(parts[0][1]) > 1 else ()):
            seconds = [self.seconds[items] * option.node.time_factor for _, _, items in parts]
            work = sum(
                float(times.sum()) * part[1][index].share
                for times, part in zip(seconds, parts, strict=True)
            )
            longest = max(float(times.max()) for times in seconds)
            limits, queue = option.limits, option.queue
            horizon = max(1, min(limits.time, UNKNOWN_WALL) - option.startup)
            least = limits.min_nodes * (1 if queue.exclusive else option.share)
            cost = max(work * (1 + option.startup / horizon), least * (longest + option.startup))
            at_once = min(limits.nodes_at_once, limits.jobs_at_once * limits.nodes)
            scores.append((cost * option.node.cores, max(cost / at_once, longest + option.startup)))
        if not scores:
            return [0]
        cheapest, soonest = (max(1e-9, min(column)) for column in zip(*scores, strict=True))

        def rank(index: int) -> tuple[float, float]:
            cost, finish = scores[index][0] / cheapest, scores[index][1] / soonest
            if objective == "cost":
                return cost // 0.0101, 0
            spare = BALANCED_SPARE * parts[0][1][index].node.cores / cheapest
            too_dear = objective == "balanced" and cost > BALANCED_ALLOWANCE + spare
            return cost if too_dear else 0, finish // 0.26

        return sorted(range(len(scores)), key=rank)

    def _assign(self, needs: Needs, found: list[Option], items: np.ndarray) -> None:
        """Each task goes to the first queue where it fits with head-room, else to the longest."""
        expected = self.expected
        roomiest = max(found, key=lambda each: each.usable / each.node.time_factor)
        for option in [*(found if len(found) > 1 else ()), None]:
            chosen = option or roomiest
            usable = chosen.usable
            factor = chosen.node.time_factor
            seconds = expected.seconds[items] * factor
            wanted = np.maximum(seconds, 2 * expected.outlasted[items])
            if saving := needs.checkpoint:  # past its estimate, it is taken to be two thirds done
                spent = expected.spent[items]
                wanted = np.maximum(seconds - spent, spent / 2) + saving
            if option:
                margin = self._machine.planning.margin
                # Head-room is not worth a queue whose smallest job is larger.
                longer = [
                    each.limits.min_nodes for each in found if each.limits.time > option.limits.time
                ]
                margin = margin if min(longer, default=math.inf) <= option.limits.min_nodes else 0
                fits = (
                    wanted * (1 + (expected.spread[items] if margin is None else margin)) <= usable
                )
            elif saving:
                fits = np.full(len(items), usable > saving)
            else:
                too_long = expected.least[items] * factor > usable + 1e-6
                fits = ~too_long & (expected.outlasted[items] < chosen.limits.time) & (usable > 0)
            self.seconds[items[fits]] = np.minimum(wanted[fits], usable)
            self.choice_of[items[fits]] = len(self.choices)
            self.choices.append((needs, chosen))
            items = items[~fits]
        for item in items.tolist():
            self.blocked[int(self.ids[item])] = self._too_long(item, roomiest)

    def _too_long(self, item: int, option: Option) -> str:
        limit = f"{format_duration(option.limits.time)} in queue {option.queue.name}"
        if cause := time_limit_of(option):
            limit += f", by its limit of {cause}"
        if saving := self.expected.saving[item]:
            return (
                f"its checkpoint of {format_duration(saving)} and a start-up of "
                f"{format_duration(option.startup)} leave it no time, as jobs may last {limit}"
            )
        if self.expected.outlasted[item] >= option.limits.time:
            return f"it outlasted a whole job of the longest kind, {limit}"
        seconds = self.expected.seconds[item] * option.node.time_factor
        factor = self.expected.learnt[self.expected.groups[self.expected.group_of[item]]].factor
        why = f" (its group has taken {factor:.2g} times its estimates)" if factor != 1 else ""
        return (
            f"it is expected to take {format_duration(seconds)}{why} after a start-up of "
            f"{format_duration(option.startup)}, and jobs may last {limit}"
        )
