"""Which jobs to ask for, beside those that are out, and which tasks to put on offer for them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tuiplan.model.job import Job
from tuiplan.model.machine import Machine, ceiling
from tuiplan.model.plan import Backlog, Load, PlannedJob, ShelfPlan, Situation
from tuiplan.planning.bundles.cutting import Cutter
from tuiplan.planning.fit.job_space import Space, time_for_tasks
from tuiplan.planning.pack.outlook import Outlook
from tuiplan.planning.planner import plan_assigned
from tuiplan.planning.provision import own_jobs, sizing
from tuiplan.planning.provision.coverage import Cover, patience
from tuiplan.planning.provision.demand import Demand, Wanted
from tuiplan.planning.provision.ladder import FEWEST_SLOTS, Ladder
from tuiplan.rules.limits import broken_by
from tuiplan.rules.timing import is_held_up

_FULL = 0.95  # of the nodes that the user may have at once
_ON_OFFER = 2  # times what the jobs can do, so that they never run dry between two plans
_OUT_OF_DATE = 1.3  # a bundle's figures, against what is now known


class Publishing(NamedTuple):
    shelves: list[ShelfPlan]
    withheld: list[str]  # pools with ready tasks that stay pending
    expecting: list[str]  # pools with any that do


class Provision:
    """`loads` are all of our jobs that are out."""

    def __init__(
        self,
        backlog: Backlog,
        machine: Machine,
        situation: Situation,
        loads: Sequence[Load],
    ) -> None:
        self._machine, self._situation, self._loads = machine, situation, loads
        self._demand = demand = Demand(backlog, machine, situation)
        self._covers = {
            pool.name: Cover(demand, pool, machine, situation.now) for pool in demand.pools
        }
        self.jobs = self._plan()  # in the order to submit them

    @property
    def blocked(self) -> dict[int, str]:
        return self._demand.blocked

    def _loads_of(self, pool: Wanted) -> list[Load]:
        return [each for each in self._loads if pool.name in (each.job.pool, each.job.name)]

    def _plan(self) -> list[PlannedJob]:
        demand, jobs = self._demand, []
        planned = np.zeros(len(demand.ids), dtype=bool)
        for pool in (pool for pool in demand.pools if len(pool.ready)):
            loads = self._loads_of(pool)
            if pool.is_alone:
                planned[self._without_own_job(pool)[: own_jobs.MOST_PLANNED]] = True
                continue
            waiting = [each.job for each in loads if not each.job.claimed]
            if loads and all(each.job.id in self._situation.crowded_out for each in loads):
                jobs += self._narrower(pool, waiting)
            may_climb = self._may_climb(pool)
            unknown = demand.tasks.expected.unknown[pool.ready].any()
            if may_climb and not unknown and self._is_busy(pool, waiting):
                running = [each for each in loads if each.job.claimed]
                if len(self._covers[pool.name].left_over(running, patience(pool))):
                    jobs += Ladder(demand, pool, pool.ready, self._machine).rungs(waiting)
                continue
            is_full = self._share_held(pool, loads) >= _FULL
            horizon = math.inf if is_full else patience(pool)
            planned[self._covers[pool.name].left_over(loads, horizon)] = True
            if may_climb and unknown and len(waiting) == len(loads):
                jobs += self._gap_fillers(pool, waiting)
        if planned.any():
            jobs = self._from_planner(planned) + jobs
        return sorted(jobs, key=lambda job: -job.priority)

    def _without_own_job(self, pool: Wanted) -> np.ndarray:
        """Return the ready tasks that no job which is out will take. They are to run alone."""
        cover = self._covers[pool.name]
        return cover.without(cover.items, self._loads_of(pool), math.inf)

    def _share_held(self, pool: Wanted, loads: Sequence[Load]) -> float:
        """Of the nodes that the user may have at once."""
        limits = pool.option.limits
        ours = [each for each in loads if each.job.queue == pool.option.queue.name]
        held = sum((each.job.share or 0) * each.runners / each.job.shares for each in ours)
        return max(held / limits.nodes_at_once, len(ours) / limits.jobs_at_once)

    def _may_climb(self, pool: Wanted) -> bool:
        machine, demand = self._machine, self._demand
        booking = pool.option.booking
        running = [each for each in self._loads if each.job.claimed]
        return (
            pool.objective != "cost"
            and machine.budget is None
            and not machine.traits.starts_at_once
            and not booking.is_launched
            and pool.option.limits.jobs_at_once >= FEWEST_SLOTS
            and not any(demand.tags[each] for each in np.unique(demand.choice_of[pool.ready]))
            and self._share_held(pool, running) < _FULL
            and pool.is_uniform
        )

    def _is_busy(self, pool: Wanted, waiting: Sequence[Job]) -> bool:
        """Whether the jobs that its tasks call for would have to wait."""
        if any(is_held_up(job, self._situation.now) for job in waiting):
            return True
        ladder = Ladder(self._demand, pool, pool.ready, self._machine)
        outlook = Outlook.seen(ladder.pool, self._situation)
        wanted = min(ladder.nodes_wanted, ladder.pool.nodes_at_once)
        # On a machine that others use, some idle nodes are being kept for them.
        return bool(outlook.congestion) and outlook.idle < 2 * wanted

    def _narrower(self, pool: Wanted, waiting: Sequence[Job]) -> list[PlannedJob]:
        """Colleagues may hold most of a limit for days, or it may be one that cannot be read."""
        demand = self._demand
        choices = np.unique(demand.choice_of[pool.ready])
        is_packed = not any(demand.bookings[it].mpi or demand.spans[it] > 1 for it in choices)
        if not is_packed or any(demand.tags[it] for it in choices):
            return []
        found = Ladder(demand, pool, pool.ready, self._machine).narrower(waiting)
        return [job for job in found if not broken_by(job.shape, self._machine)]

    def _gap_fillers(self, pool: Wanted, waiting: Sequence[Job]) -> list[PlannedJob]:
        demand, situation = self._demand, self._situation
        held_up = [job for job in waiting if is_held_up(job, situation.now)]
        if not held_up or not situation.idle_nodes.get(pool.option.queue.name):
            return []
        expected = demand.tasks.expected
        groups = tuple(expected.groups[each] for each in np.unique(expected.group_of[pool.ready]))
        outlasted = float(expected.outlasted[pool.items].max())
        fillers = Ladder(demand, pool, pool.ready, self._machine).gap_fillers(waiting, outlasted)
        return [replace(job, scouts=groups) for job in fillers]

    def _from_planner(self, planned: np.ndarray) -> list[PlannedJob]:
        demand, tasks = self._demand, self._demand.tasks
        tasks.choice_of = np.where(planned, demand.choice_of, -1)
        tasks.seconds = demand.seconds.copy()
        jobs = plan_assigned(tasks, self._machine, self._situation).jobs
        pools = demand.pool_of[demand.positions([job.layout.tasks[0] for job in jobs])]
        shaped = []
        for pool in demand.pools:
            number = demand.pool_of[pool.items[0]]
            if own := [job for job, its in zip(jobs, pools, strict=True) if its == number]:
                shaped += self._shaped(pool, own, len(jobs))
        return shaped

    def _shaped(self, pool: Wanted, jobs: list[PlannedJob], in_all: int) -> list[PlannedJob]:
        demand, machine = self._demand, self._machine
        seen = demand.pool(pool, pool.ready)
        outlook = Outlook.seen(seen, self._situation)
        nodes = sum(job.shape.nodes for job in jobs)
        if pool.objective != "cost" and not any(job.scouts for job in jobs):
            # Places are kept for more work, unless there would be no nodes for it.
            slots = outlook.jobs * len(jobs) / in_all / (1 if nodes >= seen.nodes_at_once else 2)
            parts = sizing.split(jobs, min(slots, 1e9) // 1, seen.limits.min_nodes)
            if not any(broken_by(job.shape, machine) for job in parts):  # as by a floor on cores
                jobs = parts
        start_at_once = not outlook.congestion or outlook.idle >= nodes
        is_free = machine.budget is None and machine.planning.margin is None
        wishes, shaped = self._wishes(pool), []
        for at, job in enumerate(jobs):
            items = demand.positions(job.layout.tasks)
            after = (demand.own_seconds + demand.paths - demand.seconds)[items].max()
            job = sizing.long_enough(job, machine, float(demand.promised[items].max()), after)
            if start_at_once and is_free and job.shape.walltime < math.inf:
                outlasted = bool(demand.tasks.expected.outlasted[items].any())
                job = sizing.with_time_to_spare(job, machine, seen.limits.time, outlasted=outlasted)
            if wishes and not seen.queue.exclusive and not job.shape.launched:
                count, largest, widest = wishes
                options = [np.maximum(largest, widest / nodes), largest]
                job = sizing.wide_enough(job, seen, options if at < count else [], machine)
            if machine.traits.starts_at_once:
                largest = demand.vectors[demand.choice_of[items]].max(axis=0)
                job = sizing.beside(job, seen, [each.job for each in self._loads], largest)
            shaped.append(replace(job, pool=pool.name))
        return shaped

    def _wishes(self, pool: Wanted) -> tuple[int, np.ndarray, np.ndarray] | None:
        """Of the tasks that follow in its jobs: how many, the largest, and the most at once."""
        demand, families = self._demand, self._demand.families
        number = demand.pool_of[pool.items[0]]
        groups = [families.children[gate] for gate in families.gates]
        if not (groups := [each for each in groups if demand.pool_of[each[0]] == number]):
            return None
        held = demand.vectors[demand.choice_of[[at for each in groups for at in each]]]
        most = demand.vectors[demand.choice_of[max(groups, key=len)]].sum(axis=0)
        return len(held), held.max(axis=0), most

    def out_of_date(self) -> list[int]:
        """Bundles on offer that should be taken back, and cut anew."""
        demand = self._demand
        offered = demand.bundles > 0
        if not offered.any():
            return []
        ids, index = np.unique(demand.bundles[offered], return_inverse=True)
        choices = demand.choice_of[offered]
        longest, memory, lowest, highest = figures = np.zeros((4, len(ids)))
        np.maximum.at(longest, index, demand.promised[offered])
        np.maximum.at(memory, index, np.array([*(b.mem for b in demand.bookings), 0])[choices])
        np.maximum.at(highest, index, demand.pool_of[offered])
        lowest += np.inf
        np.minimum.at(lowest, index, demand.pool_of[offered])
        facts = dict(zip(ids.tolist(), figures.T.tolist(), strict=True))
        pools = {int(demand.pool_of[pool.items[0]]): pool for pool in demand.pools}
        growing = {job.pool for job in self.jobs}
        runners = {pool.name: self._runners_wanted(pool) for pool in demand.pools}
        spaces = {pool.name: self._spaces(pool) for pool in demand.pools}
        tied = {each.pool for each in demand.backlog.offered if each.gated}
        stale = []
        for bundle in (each for each in demand.backlog.offered if each.id in facts):
            seconds, mem, low, high = facts[bundle.id]
            if low < 0 or low != high or pools[int(low)].name != bundle.pool:
                stale.append(bundle.id)
                continue
            has_grown = mem > _OUT_OF_DATE * max(each.get("mem", 0) for each in bundle.bookings)
            ratio = (seconds + 1) / (bundle.longest + 1)
            is_off = not 1 / _OUT_OF_DATE < ratio < _OUT_OF_DATE
            is_coarse = bundle.tasks > 1 and runners[bundle.pool] >= 2 * bundle.runners
            fits = any(each.takes(bundle.bookings, bundle.longest) for each in spaces[bundle.pool])
            # Cutting anew would part children from the parents that runners hold by now.
            is_worth_it = bundle.pool in growing - tied and (is_off or is_coarse)
            if has_grown or is_worth_it or (not fits and not bundle.gated):
                stale.append(bundle.id)
        return stale

    def _runners_wanted(self, pool: Wanted) -> int:
        shapes = [job.shape for job in self.jobs if job.pool == pool.name]
        planned = sum(shape.shares for shape in shapes)
        total = planned + sum(each.runners for each in self._loads_of(pool))
        return int(min(total, math.ceil(ceiling(pool.option.limits.nodes_at_once, total))))

    def _spaces(self, pool: Wanted) -> list[Space]:
        """Of its jobs, out or planned."""
        machine, now = self._machine, self._situation.now
        shapes = {job.shape for job in self.jobs if job.pool == pool.name}
        spaces = [Space(shape, time_for_tasks(shape, machine)) for shape in shapes]
        spaces += [
            Space.of(each.job, machine, now) for each in self._loads_of(pool) if each.runners
        ]
        return sorted(spaces, key=lambda space: -space.seconds)

    def shelves(self, admitted: Sequence[Job]) -> Publishing:
        """What to put on offer if these planned jobs go out now."""
        demand, found = self._demand, Publishing([], [], [])
        for pool in demand.pools:
            new = [Load(job, job.shares) for job in admitted if job.pool == pool.name]
            loads = [each for each in self._loads_of(pool) if each.runners] + new
            roots = self._window(pool, loads, len(new))
            own = self._cutter(pool, loads).shelves(roots) if len(roots) else []
            published = sum(len(cut.pieces) for shelf in own for cut in shelf.cuts)
            if published < np.count_nonzero(demand.bundles[pool.items] == 0):
                found.expecting.append(pool.name)
            if len(roots) < np.count_nonzero(demand.bundles[pool.ready] == 0):
                found.withheld.append(pool.name)
            found.shelves.extend(own)
        return found

    def _window(self, pool: Wanted, loads: list[Load], admitted: int) -> np.ndarray:
        """The tasks to put on offer. The rest stay pending, and can still be changed."""
        demand, cover = self._demand, self._covers[pool.name]
        unpublished = cover.items[demand.bundles[cover.items] == 0]
        if not loads or not len(unpublished):
            return unpublished[:0]
        if pool.is_alone:  # every job that is out or planned must find its task
            unplanned = self._without_own_job(pool)[own_jobs.MOST_PLANNED :]
            return unpublished[~np.isin(unpublished, unplanned)]
        if admitted == sum(job.pool == pool.name for job in self.jobs):
            return unpublished
        offered = cover.items[demand.bundles[cover.items] > 0]
        everything = np.concatenate([offered, unpublished])
        everything = everything[np.argsort(-demand.priorities[everything], kind="stable")]
        beyond = np.isin(unpublished, cover.without(everything, loads, math.inf, _ON_OFFER))
        tags = {demand.tags[each] for each in np.unique(demand.choice_of[unpublished[~beyond]])}
        is_begun = np.array([tag is not None and tag in tags for tag in demand.tags])
        return unpublished[~beyond | is_begun[demand.choice_of[unpublished]]]

    def _cutter(self, pool: Wanted, loads: list[Load]) -> Cutter:
        shapes = [each.job.shape for each in loads if each.job.shape]
        widest = max(shapes, key=lambda each: each.cores * (each.nodes if each.launched else 1))
        return Cutter(self._demand, pool, self._spaces(pool), self._runners_wanted(pool), widest)
