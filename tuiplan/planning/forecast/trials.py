"""When the unfinished work will end: the same work, played through many times with other luck.

Tasks that are alike flow through the nodes together, as a stage, so the cost does not grow with
their number. Times are seconds from now, and sizes are nodes.
"""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from tuiplan.planning import tuning

_NOTHING = 1e-9


class Supply(NamedTuple):
    """The nodes that some stages draw on."""

    held: Sequence[tuple[float, float]]  # each running job's time left, and its nodes
    asked: float  # by those, and by the jobs that wait or are planned
    most: float  # that the limits allow at once
    usual: float  # that they allow with jobs of the size that are asked for
    got: float  # on average lately, had we always wanted more
    contention: float  # from 0 to 1: how far other users have kept it down, or may
    wait: float  # of a job, on average
    promised: float  # the scheduler's expected start, if no job runs
    startup: float
    walltime: float


class Stage(NamedTuple):
    """Tasks of one group that are about as far down their chains. Parents come first."""

    group: int
    share: float  # of a node, for each task
    waiting: float
    seconds: float  # for each of those, on average
    longest: float
    running: float
    begun: Sequence[tuple[float, float]]  # of some of those: expected seconds, and seconds so far
    spread: float  # of a task around what is expected of it; of the logarithm, as is the next
    doubt: float  # of what is expected of the whole group
    patience: float  # new jobs for it are no shorter than this
    supply: int = 0
    priority: int = 0
    steps: int = 1  # tasks that follow one another within it
    at_once: float = math.inf
    not_before: float = 0
    after_all: Sequence[int] = ()  # stages that must end before it starts
    after_some: Sequence[int] = ()  # those whose tasks each free some of its own


class _Luck(random.Random):
    def factor(self, spread: float) -> float:
        return self.lognormvariate(0, spread)

    def largest(self, spread: float, count: float, above: float = 0) -> float:
        """Of so many tasks whose mean length is 1, and which are known to last longer than that."""
        lengths = NormalDist(-(spread**2) / 2, max(spread, tuning.LEAST_TASK_SPREAD))
        passed = lengths.cdf(math.log(above)) if above > 0 else 0
        chance = passed + (1 - passed) * self.random() ** (1 / max(1, count))
        if chance > 0.9999 and passed > 0.99:  # so far past its estimate that it says nothing
            return above * (1 + self.random())
        return math.exp(lengths.inv_cdf(min(max(chance, _NOTHING), 1 - _NOTHING)))


@dataclass
class _Progress:
    stage: Stage
    seconds: float
    work: float  # node-seconds left
    width: float  # the nodes that it can use
    floor: float  # when its running tasks end
    rank: tuple[int, float]
    began: float | None = None
    end: float | None = None  # known once all of its tasks have started
    rate: float = 0

    @classmethod
    def of(cls, stage: Stage, pace: float, luck: _Luck) -> "_Progress":
        def left(count: float) -> list[float]:
            return [
                pace * expected * luck.largest(stage.spread, count, so_far / (pace * expected))
                - so_far
                for expected, so_far in stage.begun
            ]

        each = stage.running / max(1, len(stage.begun))
        seconds = stage.seconds * pace
        tasks = min(stage.at_once, stage.running + stage.waiting / stage.steps)
        return cls(
            stage,
            seconds,
            stage.share * (stage.waiting * seconds + each * sum(left(1))),
            stage.share * max(1, tasks),
            max(left(each), default=0),
            (-stage.priority, luck.random()),
        )


class _Nodes:
    """What one supply gives over time."""

    def __init__(self, supply: Supply, seconds: float, luck: _Luck) -> None:
        """`seconds` is the length of a task. A job may stand idle for that long at its end."""
        self._supply, self._luck = supply, luck
        self._packing = 1 - tuning.MOST_WASTED * luck.random() ** 3
        drain = seconds * luck.uniform(-0.2, 0.8)
        self._used = max(0.5, 1 - max(0, supply.startup + drain) / supply.walltime)
        self._held = [(left - max(0, drain), nodes) for left, nodes in supply.held]
        holds = sum(nodes for _, nodes in supply.held)
        # The future may be like the average so far, or like the present.
        got = supply.got * max(1, holds / supply.got) ** luck.random()
        got *= luck.factor(tuning.SHARE_SPREAD * math.sqrt(supply.contention))
        # At a limit, the next job may begin to wait only when one has ended.
        duty = 1 / (1 + luck.random() * (self.wait() - supply.startup) / supply.walltime)
        self._most = min(duty * luck.uniform(supply.usual, supply.most), got)
        first = max(self.wait(), supply.promised * luck.uniform(0.3, 1))
        # From when on, how many nodes new jobs bring. Those that are held are replaced in time.
        self._levels = [(0, min(holds, self._most)), (first, min(supply.asked, self._most))]
        self._is_planned = supply.asked > 0

    def wait(self) -> float:
        median = self._supply.wait * math.exp(-(tuning.WAIT_SPREAD**2) / 2)
        return self._supply.startup + median * self._luck.factor(tuning.WAIT_SPREAD)

    def at(self, now: float) -> float:
        held = sum(nodes for until, nodes in self._held if until > now)
        level = max((nodes for since, nodes in self._levels if since <= now), default=0)
        return self._packing * max(held, level * self._used)

    def next_change(self, now: float) -> float:
        return min((at for at, _ in (*self._held, *self._levels) if at > now), default=math.inf)

    def ask(self, now: float, nodes: float, *, anew: bool) -> None:
        """`anew`, the jobs have run dry. All their nodes may have lingered, or one, or none."""
        if self._is_planned and now == 0:
            return
        if anew and (lingered := self._luck.choice((math.inf, 1, 0))) < math.inf:
            self._held, self._levels = [], [(now, min(lingered, nodes, self.at(now)))]
        wanted = min(nodes * self._luck.uniform(0.5, 1) / self._used, self._most)
        self._levels.append((now + self.wait(), wanted))


class _Trial:
    def __init__(self, stages: Sequence[Stage], supplies: Sequence[Supply], luck: _Luck) -> None:
        paces = {stage.group: luck.factor(stage.doubt) for stage in stages}
        self._luck, self._supplies = luck, supplies
        self.all = [_Progress.of(stage, paces[stage.group], luck) for stage in stages]
        self._nodes = []
        for number, supply in enumerate(supplies):
            own = [each for each in self.all if each.stage.supply == number]
            seconds = sum(each.seconds * each.work for each in own) / (
                _NOTHING + sum(each.work for each in own)
            )
            self._nodes.append(_Nodes(supply, min(seconds, supply.walltime), luck))

    def _ready_at(self, progress: _Progress) -> float:
        stage = progress.stage
        ends = [self.all[at].end for at in stage.after_all]
        firsts = [
            parent.began + parent.seconds * parent.stage.steps * bool(not parent.stage.running)
            if (parent := self.all[at]).began is not None
            else None
            for at in stage.after_some
        ]
        return max(
            stage.not_before, *(math.inf if at is None else at for at in (0, *ends, *firsts))
        )

    def _share_out(self, now: float, active: Sequence[_Progress]) -> None:
        free = [nodes.at(now) for nodes in self._nodes]
        for each in sorted(active, key=lambda each: each.rank):
            each.rate = min(each.width, free[each.stage.supply])
            free[each.stage.supply] -= each.rate
            if each.began is None and (each.rate > _NOTHING or each.stage.running):
                each.began = now

    def _admit(self, now: float, ready: list[_Progress], active: list[_Progress]) -> None:
        busy = {each.stage.supply for each in active}
        busy |= {each.stage.supply for each in ready if each.stage.after_some}
        active += ready
        wanted = defaultdict[int, float](float)
        for each in active:
            length = max(each.seconds, each.stage.patience)
            wanted[each.stage.supply] += max(each.stage.share, min(each.width, each.work / length))
        for supply in sorted({each.stage.supply for each in ready}):
            self._nodes[supply].ask(now, wanted[supply], anew=supply not in busy)

    def _end_of(self, done: _Progress, now: float) -> float:
        """Its work has flowed through by now, and the last of its tasks drag on."""
        stage, luck = done.stage, self._luck
        if not stage.waiting:
            return done.floor
        slots = max(1, min(stage.waiting, done.rate / stage.share))
        tail = done.seconds * luck.uniform(0.2, 1) * (luck.largest(stage.spread, slots) - 1)
        if done.rate < done.width:  # the last round is not full
            tail += done.seconds * luck.uniform(0, 0.5)
        longest = stage.longest * done.seconds / stage.seconds * luck.largest(stage.spread, 1)
        longest += done.seconds * (stage.steps - 1)
        slices = int(longest / self._supplies[stage.supply].walltime)
        longest += min(slices, 100) * self._nodes[stage.supply].wait()
        return max(done.floor, now + tail, (done.began or 0) + longest)

    def play(self) -> None:
        now, waiting, active, flowed = 0.0, list(self.all), list[_Progress](), list[_Progress]()
        while waiting or active:
            if ready := [each for each in waiting if self._ready_at(each) <= now]:
                waiting = [each for each in waiting if self._ready_at(each) > now]
                self._admit(now, ready, active)
            self._share_out(now, active)
            then = min(
                *(now + each.work / each.rate for each in active if each.rate > _NOTHING),
                *(nodes.next_change(now) for nodes in self._nodes),
                *map(self._ready_at, waiting),
                math.inf,
            )
            then = max(now, then)
            assert then < math.inf, "a stage waits for nothing that can happen"
            for each in active:
                if each.rate > _NOTHING and now + each.work / each.rate <= then:
                    each.work, each.floor = -1, self._end_of(each, then)
                    flowed.append(each)
                else:
                    each.work = max(0, each.work - each.rate * (then - now))
            now, active = then, [each for each in active if each.work >= 0]
            flowed = self._settle(flowed)

    def _settle(self, flowed: list[_Progress]) -> list[_Progress]:
        """A stage that follows its parents task by task ends a task later than they do."""
        for each in sorted(flowed, key=self.all.index):
            ends = [self.all[at].end for at in each.stage.after_some]
            if None not in ends:
                own = each.seconds * each.stage.steps * self._luck.largest(each.stage.spread, 1)
                each.end = max([each.floor, *(end + own for end in ends if end is not None)])
        return [each for each in flowed if each.end is None]


def play(stages: Sequence[Stage], supplies: Sequence[Supply]) -> dict[int, list[float]]:
    """For each group, its end in each trial. The luck is the same each time, so none flickers."""
    ends = {stage.group: [0.0] * tuning.TRIALS for stage in stages}
    for number in range(tuning.TRIALS * bool(stages)):
        trial = _Trial(stages, supplies, luck := _Luck(number))
        trial.play()
        error = luck.factor(tuning.MODEL_SPREAD * max(each.contention for each in supplies))
        for each in trial.all:
            own = ends[each.stage.group]
            own[number] = max(own[number], error * (each.end or 0))
    return ends
