"""The home's unfinished work, read into stages and played through."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from graphlib import CycleError
from operator import itemgetter
from typing import NamedTuple

import msgspec

from tuiplan.model.site.machine import Machine
from tuiplan.model.task import Needs
from tuiplan.planning import tuning
from tuiplan.planning.estimate.learning import learn
from tuiplan.planning.fit.booking import Unfit
from tuiplan.planning.fit.options import QueueOption, options
from tuiplan.planning.fit.right_size import right_sized
from tuiplan.planning.forecast import trials
from tuiplan.planning.forecast.supply import Supply, supply_of
from tuiplan.planning.forecast.trials import Stage
from tuiplan.rules import right_size
from tuiplan.store.campaigns import submission
from tuiplan.store.db import settings
from tuiplan.store.db.database import Store
from tuiplan.store.jobs import jobs
from tuiplan.store.planning import peaks, planner_input
from tuiplan.store.queries import remaining
from tuiplan.store.queries.remaining import Sample, UnfinishedGroup
from tuiplan.views.finish.answer import Finish
from tuiplan.views.finish.order import Levels, Place
from tuiplan.views.finish.stages import Member, is_measured, stage_of
from tuiplan.views.status import Status

# Past these, a forecast would slow `status` down.
MOST_GROUPS = 100
MOST_WAITS = 10_000
_LONGEST = 10 * 365 * 86400  # seconds, past which no date is given
_JOBS_RECALLED, _JOBS_PLANNED = 100, 300  # the most that are read, of past and of planned jobs
_LEFT_OUT = 2  # trials at each end, so that one more would end beyond it one time in twenty

_Where = tuple[tuple[str, int], ...]  # queues, each with a kind of node
_Kind = tuple[int, str, bool]  # a group, the stored text of some needs, and `restartable`


class _Doubt(NamedTuple):
    reason: str
    has_a_bound: bool = True  # the work takes at least as long as the part that is known


def _standstill(store: Store, machine: Machine, status: Status) -> str | None:
    """Say why no job would be submitted, if none would."""
    if submission.paused(store):
        return "submission is paused"
    if status.trouble:
        return "the daemon is not working properly"
    if not (status.driven or status.ticked_lately or status.simulated):
        return "no daemon runs"
    if settings.POLLS.read(store).failures:
        return "the scheduler does not answer"
    return None if machine.queues else "the queues are not known yet"


class Forecast:
    def __init__(self, store: Store, machine: Machine, status: Status) -> None:
        self._store, self._machine, self._now = store, machine, status.now
        self._groups = remaining.groups(store, MOST_GROUPS + 1)
        self._doubts: dict[int, _Doubt] = {}  # by group
        self._ends: dict[int, list[float]] = {}
        self._kinds: dict[_Kind, tuple[Needs, list[QueueOption]]] = {}
        self._stopped = _standstill(store, machine, status)
        if len(self._groups) > MOST_GROUPS:
            self._stopped = self._stopped or f"more than {MOST_GROUPS} groups are unfinished"
        if self._groups and not self._stopped:
            try:
                self._play()
            except CycleError:
                self._stopped = "some tasks wait for one another"

    def finish(self, of: Callable[[UnfinishedGroup], bool] = lambda _: True) -> Finish | None:
        """Return when the chosen groups will all have ended, or None if they already have."""
        if not (groups := [group.id for group in self._groups if of(group)]):
            return None
        if self._stopped:
            return Finish(unknown=self._stopped)
        doubts = [self._doubts[group] for group in groups if group in self._doubts]
        if hopeless := next((doubt for doubt in doubts if not doubt.has_a_bound), None):
            return Finish(unknown=hopeless.reason)
        by_group = [self._ends.get(group, [0.0] * tuning.TRIALS) for group in groups]
        ends = sorted(map(max, zip(*by_group, strict=True)))
        if ends[-1] > _LONGEST:
            return Finish(unknown="it would take years")
        earliest, latest = self._now + ends[_LEFT_OUT], self._now + ends[-1 - _LEFT_OUT]
        return Finish(earliest, None, doubts[0].reason) if doubts else Finish(earliest, latest)

    def _doubt(self, group: int, doubt: _Doubt | None) -> None:
        if doubt and (group not in self._doubts or not doubt.has_a_bound):
            self._doubts[group] = doubt

    def _play(self) -> None:
        links = remaining.links(self._store, MOST_WAITS)
        for group in self._groups:
            if group.paused:
                self._doubt(group.id, _Doubt(f"campaign {group.campaign} is paused", False))
            elif links is None:
                reason = f"over {MOST_WAITS:,} dependencies are still to be met"
                self._doubt(group.id, _Doubt(reason))
        order, stages = Levels(links or []), list[Stage]()
        numbers, supplies = defaultdict[Place, list[int]](list), dict[_Where, list[QueueOption]]()
        for place, where, stage in sorted(self._stages(order), key=itemgetter(0, 1)):
            whole, some = (
                [number for parent in sorted(waits[place]) for number in numbers[parent]]
                for waits in (order.after_all, order.after_some)
            )
            for _, parent in sorted(order.after_all[place] | order.after_some[place]):
                self._doubt(stage.group, self._doubts.get(parent))
            supplies.setdefault(where, self._options_in(where))
            numbers[place].append(len(stages))
            stages.append(
                stage._replace(supply=[*supplies].index(where), after_all=whole, after_some=some)
            )
        self._ends = trials.play(stages, self._supplies(supplies, stages))

    def _options_in(self, where: _Where) -> list[QueueOption]:
        return next(choices for _, choices in self._kinds.values() if _where(choices) == where)

    def _kind(self, sample: Sample, group: UnfinishedGroup) -> tuple[Needs, list[QueueOption]]:
        kind = group.id, sample.spec, sample.restartable
        if kind not in self._kinds:
            needs = msgspec.json.decode(sample.spec, type=Needs)
            self._kinds[kind] = needs, self._options(needs, group, sample.restartable)
        return self._kinds[kind]

    def _options(
        self, needs: Needs, group: UnfinishedGroup, is_restartable: bool
    ) -> list[QueueOption]:
        machine = self._machine
        try:
            as_asked = options(needs, machine)
        except Unfit:  # the next plan blocks it
            return []
        if not (is_restartable and right_size.applies(needs, machine)):
            return as_asked
        used = peaks.of_like_tasks(self._store, group.name)
        return right_sized(needs, as_asked, used, lambda smaller: options(smaller, machine))

    def _stages(self, order: Levels) -> Iterator[tuple[Place, _Where, Stage]]:
        going = [group for group in self._groups if not group.paused]
        samples, objective = remaining.samples(self._store, going), self._machine.planning.objective
        for group in going:
            key = f"{group.campaign_id}/{group.name}"
            learnt = learn(planner_input.history(self._store, [key], self._now).get(key, ()))
            sampled = samples[group.id]
            running = sum(bool(sample.started) for sample in sampled)
            alike = defaultdict[tuple[Place, _Where], list[Member]](list)
            for sample in sampled:
                needs, choices = self._kind(sample, group)
                if not choices:
                    self._doubt(group.id, _Doubt(f"no queue can run some tasks of {group.name}"))
                    continue
                if sample.started:
                    count = group.running / running
                else:
                    count = group.waiting / (len(sampled) - running)
                allowed = [self._machine.counts[name] // places for name, places in needs.uses]
                at_once = min([sample.max_running or math.inf, *allowed])
                member = Member(sample, count, needs, choices[0], at_once)
                alike[order.place(sample.needs, group.id), _where(choices)].append(member)
            if all(sample.estimate is None for sample in sampled) and not is_measured(learnt):
                self._doubt(group.id, _Doubt(f"too few tasks of {group.name} have ended"))
            for (place, where), members in alike.items():
                steps = max(order.steps(member.sample.needs) for member in members)
                stage = stage_of(members, learnt, objective, self._now)
                yield place, where, stage._replace(steps=steps)

    def _supplies(
        self, wanted: dict[_Where, list[QueueOption]], stages: list[Stage]
    ) -> list[Supply]:
        store, supplies = self._store, []
        ours = remaining.latest_jobs(store, _JOBS_RECALLED) + jobs.planned(store, _JOBS_PLANNED)
        situation = planner_input.situation(store, planner_input.NOTHING, self._machine, self._now)
        for number, (where, its_options) in enumerate(wanted.items()):
            there = [
                job for job in ours if job.shape and (job.shape.queue, job.shape.kind) in where
            ]
            supplies.append(supply_of(its_options, there, situation))
            if not any(job.claimed for job in there) and not self._machine.traits.starts_at_once:
                doubt = _Doubt(f"none of tuiplan's jobs has yet started in queue {where[0][0]}")
                for stage in stages:
                    if stage.supply == number:
                        self._doubt(stage.group, doubt)
        return supplies


def _where(choices: list[QueueOption]) -> _Where:
    return tuple((option.queue.name, option.kind) for option in choices)
