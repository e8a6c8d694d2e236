"""Tasks and limits in, jobs out. `docs/planning.md` explains the method."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from tuiplan.model.job import Shape
from tuiplan.model.machine import Machine
from tuiplan.model.plan import Booking, Plan, PlannedJob, Situation, Work
from tuiplan.model.task import URGENT, Needs
from tuiplan.model.text import plural
from tuiplan.planning.assignment import Assignment, positions_by
from tuiplan.planning.booking import Capacity
from tuiplan.planning.expectations import SCOUT_TASKS_PER_WORKER, SCOUT_WALLTIME
from tuiplan.planning.layouts import Columns, planned_jobs
from tuiplan.planning.limits import STARTUP_STEP
from tuiplan.planning.options import Option
from tuiplan.planning.outlook import Outlook
from tuiplan.planning.pool import Pool, sort_into_widths
from tuiplan.planning.search import best_jobs

_PRIORITY_TIERS = 4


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
    tag: str | None = None  # one that needs a node to itself
    scout: bool = False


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
        self._columns = Columns(
            tasks.ids, tasks.seconds, np.array([*booked, 0])[tasks.choice_of], list(bookings), {}
        )
        self._deferred: list[int] = []

    def plan(self) -> Plan:
        pools = [(key, self._pool(key, option, items)) for key, option, items in self._pools()]
        work: Counter[tuple[str, int, int]] = Counter()
        for key, pool in pools:
            work[key.queue, key.kind, key.tier] += pool.work  # type: ignore[assignment]
        jobs: list[PlannedJob] = []
        for key, pool in pools:
            # Pools that run side by side share what the user may have at once.
            part = pool.work / (work[key.queue, key.kind, key.tier] or 1) or 1
            jobs += self._jobs(key, pool, part)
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
        scouted = {group for job in self._situation.jobs for group in job.scouts}
        for choice, items in positions_by(tasks.choice_of):
            if choice < 0:
                continue
            needs, option = tasks.choices[choice]
            key = _PoolKey(
                option.queue.name,
                option.kind,
                needs.account or option.queue.account or self._machine.account,
                option.booking.mpi or option.booking.nodes > 1,
                tiers[needs.priority],
                option.resource_class,
                option.capacity,
                option.booking.nodes // STARTUP_STEP,
                option.queue.via,
            )
            unknown = tasks.expected.unknown[items] & (self._machine.scheduler != "local")
            scouts = self._scouts(needs, option, items[unknown], needs.group in scouted)
            for each, members in ((key, items[~unknown]), (key._replace(scout=True), scouts)):
                if len(members):
                    each, members = self._keep_together(each, needs, option, members)
                    parts[each].append(members)
                    examples[each] = option
        for key, members_list in parts.items():
            yield key, examples[key], np.concatenate(members_list)

    def _scouts(self, needs: Needs, option: Option, items: np.ndarray, out: bool) -> np.ndarray:
        """A node's worth of tasks from all over the list. The others wait for their times."""
        if not len(items):
            return items
        workers = math.ceil(option.queue.min_nodes / option.share)
        count = 0 if out else min(len(items), SCOUT_TASKS_PER_WORKER * workers)
        if needs.tag or needs.priority >= URGENT:
            count = len(items)
        chosen = items[np.linspace(0, len(items) - 1, count).round().astype(int)]
        self._deferred += self._tasks.ids[np.setdiff1d(items, chosen)].tolist()
        usable = max(1.0, self._scout_time(option) - option.startup)
        self._tasks.seconds[chosen] = usable / SCOUT_TASKS_PER_WORKER
        return chosen

    def _scout_time(self, option: Option) -> float:
        time = max(SCOUT_WALLTIME, 4 * option.startup)
        if self._machine.budget is not None:
            left = (self._machine.budget - self._situation.spent_node_hours) * 3600
            time = min(time, left / max(option.booking.nodes, option.queue.min_nodes))
        return min(option.limits.time, max(time, option.queue.min_time + 59, 60) // 60 * 60)

    def _keep_together(
        self, key: _PoolKey, needs: Needs, option: Option, items: np.ndarray
    ) -> tuple[_PoolKey, np.ndarray]:
        """A tag's few tasks are packed as one.

        Many, or of several kinds, get a node of their own.
        """
        if not needs.tag:
            return key, items
        time = self._scout_time(option) if key.scout else option.limits.time
        short = self._tasks.seconds[items].sum() * 1.25 <= time - option.startup
        if short and len(items) <= 8 and len(items) == self._tasks.tag_sizes[needs.tag]:
            self._columns.followers[int(items[0])] = items[1:].tolist()
            return key, items[:1]
        return key._replace(tag=needs.tag), items

    def _pool(self, key: _PoolKey, option: Option, items: np.ndarray) -> Pool:
        tasks, columns = self._tasks, self._columns
        times = tasks.seconds[items]
        for at, item in enumerate(items.tolist() if columns.followers else ()):
            times[at] += tasks.seconds[columns.followers.get(item, [])].sum()
        widths = sort_into_widths(
            items, times, columns.booked[items], columns.bookings, key.capacity
        )
        limits = option.limits
        if key.scout:
            limits = replace(limits, time=self._scout_time(option))
        if key.scout or key.tag:
            fewest = max(option.queue.min_nodes, widths[0].span)
            at_once = min(limits.nodes_at_once, fewest)
            nodes = min(limits.nodes, fewest) if key.tag else limits.nodes
            limits = replace(limits, nodes_at_once=at_once, nodes=nodes)
        return Pool(
            queue=option.queue,
            node=option.node,
            limits=limits,
            capacity=key.capacity,
            widths=widths,
            spread=float(np.average(tasks.expected.spread[items], weights=times + 1e-9)),
            fixed_margin=0 if key.scout else self._machine.planning.margin,
            endless=self._machine.scheduler == "local" and math.isinf(limits.time),
        )

    def _jobs(self, key: _PoolKey, pool: Pool, part: float) -> Iterator[PlannedJob]:
        tasks = self._tasks
        objective = self._machine.planning.objective
        outlook = Outlook.seen(pool, self._situation).part(part, pool)
        if key.scout or self._machine.scheduler == "local":
            objective, outlook = "time", Outlook.empty(pool)
        elif key.tag:
            objective, outlook = "cost", Outlook.empty(pool)
        common = Shape(
            queue=key.queue,
            kind=key.kind,
            account=key.account,
            launched=key.launched,
            nodes=0,
            cores=0,
            walltime=0,
        )
        priorities = np.array([needs.priority for needs, _ in tasks.choices])
        for job, items in planned_jobs(best_jobs(pool, objective, outlook), self._columns, common):
            scouts = np.unique(tasks.expected.group_of[items]) if key.scout else ()
            shape = job.shape
            if key.scout:
                shape = msgspec.structs.replace(shape, walltime=pool.limits.time)
            yield msgspec.structs.replace(
                job,
                shape=shape,
                priority=int(priorities[tasks.choice_of[items]].max()),
                resource_class=key.resource_class,
                scouts=tuple(tasks.expected.groups[group] for group in scouts),
            )

    def _notes(self, jobs: list[PlannedJob], node_hours: float) -> Iterator[str]:
        expected = self._tasks.expected
        if self._deferred or any(job.scouts for job in jobs):
            later = f", and {plural(len(self._deferred), 'task')} will be planned by what it finds"
            yield (
                "Some tasks have no time estimate, so a scouting job goes first"
                f"{later if self._deferred else ''}. Its time and cost here are guesses. "
                "Give --time to plan everything now."
            )
        elif expected.unknown.any():
            yield "Tasks with no time estimate are counted as one minute each."
        for group, learnt in list(expected.learnt.items())[:10]:
            if learnt.factor != 1:
                yield f"Tasks of {group} have taken {learnt.factor:.2g} times their estimates."
        if self._machine.budget is not None:
            left = self._machine.budget - self._situation.spent_node_hours
            if node_hours > left:
                yield (
                    f"The budget has {max(0, left):,.4g} node-hours left, and this plan needs "
                    f"{node_hours:,.4g}: submission will pause before it is spent."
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
