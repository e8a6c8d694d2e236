"""Tasks and limits in, jobs out. `docs/planning.md` explains the method."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from tuiplan.model.job import Shape
from tuiplan.model.machine import Machine, Objective
from tuiplan.model.plan import Booking, Plan, PlannedJob, Situation, Work
from tuiplan.model.task import URGENT, Needs
from tuiplan.model.text import plural
from tuiplan.planning.fit.assignment import Assignment, positions_by
from tuiplan.planning.fit.booking import Capacity
from tuiplan.planning.fit.limits import BALANCED_SPARE, STARTUP_STEP, UNKNOWN_WALL, Limits
from tuiplan.planning.fit.options import Option
from tuiplan.planning.pack.drafts import Draft
from tuiplan.planning.pack.lanes import level
from tuiplan.planning.pack.layouts import Columns, planned_jobs
from tuiplan.planning.pack.outlook import Outlook
from tuiplan.planning.pack.packing import spread_over
from tuiplan.planning.pack.search import best_jobs
from tuiplan.planning.pack.workload import Pool, sort_into_widths
from tuiplan.planning.provision import own_jobs, scouting

_PRIORITY_TIERS = 4
_NOTES_OF_A_KIND = 10


class _PoolKey(NamedTuple):
    """Tasks may share a job if they agree in all of this."""

    queue: str
    kind: int
    account: str | None
    launched: bool
    tier: int
    resource_class: str | None
    capacity: Capacity
    startups: int
    via: str | None
    objective: Objective
    directives: tuple[str, ...]
    gpu_model: str | None
    limits: Limits
    cohort: int | None
    alone: Booking | None  # for tasks that each have a job of this size
    tag: str | None = None  # one that fills a node for more than a whole job
    scout: bool = False  # their times are unknown


def plan(work: Work, machine: Machine, situation: Situation | None = None) -> Plan:
    situation = situation or Situation()
    if not len(work.ids):
        return Plan(jobs=[], notes=["There are no tasks to plan."])
    return plan_assigned(Assignment(work, machine, situation), machine, situation)


def plan_assigned(assignment: Assignment, machine: Machine, situation: Situation) -> Plan:
    """Jobs for the tasks whose `choice_of` is not -1, at their `seconds`."""
    return _Planner(assignment, machine, situation).plan()


class _Planner:
    def __init__(self, tasks: Assignment, machine: Machine, situation: Situation) -> None:
        self._tasks = tasks
        self._machine = machine
        self._situation = situation
        bookings: dict[Booking, int] = {}
        booked = [bookings.setdefault(option.booking, len(bookings)) for _, option in tasks.choices]
        self._seconds = tasks.seconds.copy()
        self._columns = Columns(
            tasks.ids, self._seconds, np.array([*booked, 0])[tasks.choice_of], list(bookings), {}
        )
        self._priorities = np.array([needs.priority for needs, _ in tasks.choices])
        self._deferred: list[int] = []

    def plan(self) -> Plan:
        pools = [(key, self._pool(key, option, items)) for key, option, items in self._pools()]
        work: Counter[tuple[str, int, int]] = Counter()
        for key, pool in pools:
            work[key.queue, key.kind, key.tier] += pool.work  # type: ignore[assignment]
        jobs: list[PlannedJob] = []
        all_work = sum(work.values())
        for key, pool in pools:
            # Pools that run side by side share what the user may have at once.
            part = pool.work / (work[key.queue, key.kind, key.tier] or 1) or 1
            outlook = Outlook.seen(pool, self._situation).part(part, pool)
            budget = self._budget_left() * 3600 * (pool.work / (all_work or 1) or 1)
            chosen = self._drafts(key, pool, outlook, budget, BALANCED_SPARE / len(pools))
            jobs += self._jobs(key, pool, chosen, budget)
        jobs.sort(key=lambda job: (-job.priority, not job.scouts, -job.seconds))
        node_hours = sum(job.node_hours for job in jobs)
        widest = {
            key.queue: pool for key, pool in sorted(pools, key=lambda each: each[1].nodes_at_once)
        }
        return Plan(
            jobs=jobs,
            blocked=self._tasks.blocked,
            deferred=sorted(self._deferred),
            seconds=_finish(jobs, {name: Outlook.empty(pool) for name, pool in widest.items()}),
            seconds_with_waits=_finish(
                jobs, {name: Outlook.seen(pool, self._situation) for name, pool in widest.items()}
            ),
            node_hours=node_hours,
            lower_bound_node_hours=min(
                sum(pool.lower_bound for _, pool in pools) / 3600, node_hours
            ),
            notes=list(self._notes(jobs, node_hours)),
        )

    def _pools(self) -> Iterator[tuple[_PoolKey, Option, np.ndarray]]:
        tasks = self._tasks
        tiers = _tiers({needs.priority for needs, _ in tasks.choices})
        parts: dict[_PoolKey, list[np.ndarray]] = defaultdict(list)
        examples: dict[_PoolKey, Option] = {}
        for choice, items in positions_by(tasks.choice_of):
            if choice < 0:
                continue
            needs, option = tasks.choices[choice]
            key = _PoolKey(
                option.queue.name,
                option.kind,
                option.queue.account,
                option.booking.is_launched,
                tiers[needs.priority],
                option.resource_class,
                option.capacity,
                option.booking.nodes // STARTUP_STEP,
                option.queue.via,
                needs.objective or self._machine.planning.objective,
                needs.directives,
                option.gpu_model,
                option.limits,
                option.apart.cohort,
                option.booking if option.apart.alone else None,
            )
            unknown = tasks.expected.unknown[items] & (not self._is_endless(option))
            scouts = items[unknown]
            for each, members in ((key, items[~unknown]), (key._replace(scout=True), scouts)):
                if len(members):
                    each, members = self._keep_together(each, needs, option, members)
                    parts[each].append(members)
                    examples[each] = option
        for key, members_list in parts.items():
            yield key, examples[key], np.concatenate(members_list)

    def _is_endless(self, option: Option) -> bool:
        return self._machine.traits.starts_at_once and math.isinf(option.limits.time)

    def _budget_left(self) -> float:
        if self._machine.budget is None:
            return math.inf
        return max(0, self._machine.budget - self._situation.spent_node_hours)

    def _keep_together(
        self, key: _PoolKey, needs: Needs, option: Option, items: np.ndarray
    ) -> tuple[_PoolKey, np.ndarray]:
        """A tag has only one node's workers, so the tasks of each are packed as one."""
        if not needs.tag:
            return key, items
        workers = max(1, int(len(items) / self._tasks.tag_sizes[needs.tag] / option.share + 1e-9))
        if len(items) <= workers:
            return key, items
        items = items[np.argsort(-self._seconds[items], kind="stable")]
        lanes = level(self._seconds[items], workers)
        longest = np.bincount(lanes, self._seconds[items]).max()
        if longest > min(option.limits.time, UNKNOWN_WALL) - option.startup:
            return key._replace(tag=needs.tag), items
        firsts = []
        for _, at in positions_by(lanes):
            first, *rest = items[at].tolist()
            firsts.append(first)
            self._columns.followers[first] = rest
        return key, np.array(firsts)

    def _with_followers(self, pool: Pool) -> np.ndarray:
        items = np.concatenate([width.items for width in pool.widths])
        if not (followers := self._columns.followers):
            return items
        more = [each for item in items.tolist() for each in followers.get(item, ())]
        return np.concatenate([items, np.array(more, dtype=items.dtype)])

    def _pool(self, key: _PoolKey, option: Option, items: np.ndarray) -> Pool:
        tasks, columns = self._tasks, self._columns
        times = self._seconds[items]
        for at, item in enumerate(items.tolist() if columns.followers else ()):
            if item in columns.followers:
                times[at] += self._seconds[columns.followers[item]].sum()
        widths = sort_into_widths(
            items, times, columns.booked[items], columns.bookings, key.capacity
        )
        limits = option.limits
        if key.tag:
            fewest = max(option.limits.min_nodes, widths[0].span)
            at_once = min(limits.nodes_at_once, fewest)
            limits = replace(limits, nodes_at_once=at_once, nodes=min(limits.nodes, fewest))
        return Pool(
            queue=option.queue,
            node=option.node,
            limits=limits,
            capacity=key.capacity,
            widths=widths,
            spread=float(np.average(tasks.expected.spread[items], weights=times + 1e-9)),
            fixed_margin=0 if key.scout else self._machine.planning.margin,
            endless=self._is_endless(option),
            launched=key.launched,
        )

    def _drafts(
        self, key: _PoolKey, pool: Pool, outlook: Outlook, budget: float, spare: float
    ) -> list[Draft]:
        if key.alone:
            return own_jobs.one_for_each(pool)
        if self._machine.traits.starts_at_once:
            return best_jobs(pool, "time", Outlook.empty(pool), spare)
        if key.tag:
            return best_jobs(pool, "cost", Outlook.empty(pool), spare)
        if key.scout and key.objective != "cost":
            items = self._with_followers(pool)
            if self._tasks.expected.maybe_instant[items].any():
                return self._first_jobs(key, pool, items, outlook, budget)
        return best_jobs(pool, key.objective, outlook, spare)

    def _first_jobs(
        self, key: _PoolKey, pool: Pool, items: np.ndarray, outlook: Outlook, budget: float
    ) -> list[Draft]:
        """One wave of jobs for all the tasks, unless that wave is already out."""
        width = min(scouting.first_width(pool, budget), outlook.nodes)
        out = self._scouting_nodes(key, self._groups_of(items))
        if out and width - out < pool.fewest_nodes:
            self._deferred += self._tasks.ids[items].tolist()
            return []
        nodes = int(min(width - out, outlook.jobs * pool.most_nodes))
        packing = spread_over(pool, max(nodes, pool.fewest_nodes))
        walltime = scouting.longest_walltime(pool, int(packing.spans.sum()), budget)
        if (too_long := packing.loads.max() / (walltime - pool.startup)) > 1:
            # A second wave would stake more on a mere guess, so the guess gives way.
            self._seconds[items] /= too_long
            widths = [replace(each, times=each.times / too_long) for each in pool.widths]
            packing = replace(packing, pool=replace(pool, widths=widths))
        return scouting.small_jobs(packing, outlook.jobs)

    def _scouting_nodes(self, key: _PoolKey, groups: tuple[str, ...]) -> int:
        """What is held or asked for by jobs of this sort that are timing these groups."""
        wanted = set(groups)
        return sum(
            shape.nodes
            for job in self._situation.jobs
            if (shape := job.shape)
            and not wanted.isdisjoint(job.scouts)
            and (shape.queue, shape.kind, shape.account) == (key.queue, key.kind, key.account)
            and (shape.launched, shape.directives) == (key.launched, key.directives)
        )

    def _groups_of(self, items: np.ndarray) -> tuple[str, ...]:
        expected = self._tasks.expected
        return tuple(expected.groups[group] for group in np.unique(expected.group_of[items]))

    def _jobs(
        self, key: _PoolKey, pool: Pool, chosen: list[Draft], budget: float
    ) -> Iterator[PlannedJob]:
        common = Shape(
            queue=key.queue,
            kind=key.kind,
            account=key.account,
            launched=key.launched,
            directives=key.directives,
            gpu_model=key.gpu_model,
            alone=key.alone is not None,
            nodes=0,
            cores=0,
            walltime=0,
        )
        held = sum(job.share for job in chosen)
        for job, items in planned_jobs(chosen, self._columns, common):
            shape = job.shape
            if key.scout:
                walltime = max(shape.walltime, scouting.longest_walltime(pool, held, budget))
                shape = msgspec.structs.replace(shape, walltime=walltime)
            yield msgspec.structs.replace(
                job,
                shape=shape,
                priority=int(self._priorities[self._tasks.choice_of[items]].max()),
                resource_class=key.resource_class,
                scouts=self._groups_of(items) if key.scout else (),
            )

    def _notes(self, jobs: list[PlannedJob], node_hours: float) -> Iterator[str]:
        expected = self._tasks.expected
        if any(job.scouts for job in jobs):
            yield (
                "Some tasks have no time estimate, so their jobs' time and cost here are guesses. "
                "Those jobs ask for a long walltime, and end when the work does. "
                "Give --time for a firm plan."
            )
        elif self._deferred:
            yield (
                f"No more jobs are planned for {plural(len(self._deferred), 'task')} "
                "until those that are out have shown how long a task takes."
            )
        elif expected.unknown.any():
            yield "Tasks with no time estimate are counted as one minute each."
        for group, learnt in list(expected.learnt.items())[:_NOTES_OF_A_KIND]:
            if learnt.factor != 1:
                yield f"Tasks of {group} have taken {learnt.factor:.2g} times their estimates."
        yield from self._notes_on_alone()
        yield from self._notes_on_slots()
        if node_hours > (left := self._budget_left()):
            yield (
                f"The budget has {left:,.4g} node-hours left, and this plan needs "
                f"{node_hours:,.4g}: submission will pause before it is spent."
            )

    def _notes_on_alone(self) -> Iterator[str]:
        tasks, by_reason = self._tasks, defaultdict[str, list[int]](list)
        for choice, items in positions_by(tasks.choice_of):
            if choice >= 0 and (reason := tasks.choices[choice][1].apart.alone):
                by_reason[reason] += tasks.ids[items].tolist()
        for reason, ids in list(by_reason.items())[:_NOTES_OF_A_KIND]:
            others = f", as do {len(ids) - 1:,} more" if len(ids) > 2 else ""
            others = f", as does task {max(ids)}" if len(ids) == 2 else others
            yield f"Task {min(ids)} runs alone in a job of its own{others}: {reason}."

    def _notes_on_slots(self) -> Iterator[str]:
        counted = {
            " and ".join(each.resource for each in option.queue.counted)
            for _, option in self._tasks.choices
            if option.limits.slots.on_a_node == 1 and not option.apart.alone
        }
        for names in sorted(counted)[:_NOTES_OF_A_KIND]:
            yield (
                f"Tasks that ask for {names} run one at a time on a job's node, as each needs its "
                "own. What they may share belongs in `directives` in the machine file."
            )


def _finish(jobs: list[PlannedJob], outlooks: dict[str, Outlook]) -> float:
    by_queue = defaultdict(list)
    for job in jobs:
        by_queue[job.shape.queue].append(
            (job.node_hours * 3600 / max(job.seconds, 1e-9), job.seconds)
        )
    return max((outlooks[name].finish(own) for name, own in by_queue.items()), default=0)


def _tiers(priorities: set[int]) -> dict[int, int]:
    """Each priority gets jobs of its own, unless there are so many that those would be tiny."""
    usual = sorted(priority for priority in priorities if priority < URGENT)
    tiers = {priority: at * _PRIORITY_TIERS // len(usual) for at, priority in enumerate(usual)}
    return tiers | dict.fromkeys(priorities - set(usual), _PRIORITY_TIERS)
