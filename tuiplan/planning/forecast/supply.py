"""How many nodes some tasks can count on: by the limits, and by what the queue has given."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from tuiplan.model.job import Job, JobState, Phase
from tuiplan.planning import tuning
from tuiplan.planning.fit.limits import Size, on_nodes, usable_count
from tuiplan.planning.fit.options import Option
from tuiplan.planning.forecast.trials import Supply

_UNSEEN_WAIT = 4 * 3600  # on a machine that others fill. It counts as one job beside those seen


class Record(NamedTuple):
    """Of the time in which any job of ours was out."""

    starved: float  # the part in which one waited
    held: float  # nodes, on average during that part
    peak: float


def _nodes(job: Job) -> float:
    return (job.share or job.nodes or 1) * (1 - job.given_back / (job.nodes or 1))


def _left(job: Job, now: float) -> float | None:
    """When it left the queue, or now if it has not."""
    return job.ended or job.gone or (now if job.open else None)


def record_of(jobs: Sequence[Job], now: float) -> Record:
    changes = []  # when, and by how much the waiting jobs and the nodes that are held change
    for job in jobs:
        if job.submitted and (end := _left(job, now)):
            began = min(end, max(job.submitted, job.started or job.claimed or end))
            nodes = job.share or job.nodes or 1
            changes += [(job.submitted, 1, 0.0), (began, -1, nodes), (end, 0, -nodes)]
    waiting, held, out, starved, given, peak = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for (at, more, nodes), (until, _, _) in pairwise(sorted(changes)):
        waiting, held = waiting + more, held + nodes
        if until > at and (waiting or held > 1e-6):
            out, peak = out + until - at, max(peak, held)
            starved += (until - at) * bool(waiting)
            given += (until - at) * held * bool(waiting)
    return Record(starved / (out or 1), given / (starved or 1), peak)


def _at_once(option: Option, others: Sequence[Job], size: float) -> float:
    """Nodes, in jobs of no more than that size."""
    limits, node = option.limits, option.node
    whole = Size(node.cores, node.memory or math.inf, node.gpus * bool(option.booking.gpus))
    taken = sum(job.state is JobState.RUNNING for job in others if job.queue == option.queue.name)
    most = min(
        limits.nodes_at_once,
        limits.how_many(on_nodes(option.queue, node, whole), at_once=True),
        max(1, limits.jobs_at_once - taken) * min(size, limits.nodes, limits.cores / node.cores),
        tuning.UNLIMITED_NODES,
    )
    return max(most, option.share)


def supply_of(
    options: Sequence[Option],
    ours: Sequence[Job],
    others: Sequence[Job],
    idle: Mapping[str, int],
    now: float,
) -> Supply:
    """`ours` are the latest jobs there, planned ones too. `others` are the user's ordinary jobs."""
    running = [job for job in ours if job.phase is Phase.STARTED]
    coming = [job for job in ours if job.phase in (Phase.PLANNED, Phase.IN_DOUBT, Phase.WAITING)]
    lengths = [job.seconds or 1 for job in coming]
    size = sum(_nodes(job) * length for job, length in zip(coming, lengths, strict=True))
    size = size / sum(lengths) if coming else math.inf
    most, usual = (sum(_at_once(each, others, at) for each in options) for at in (math.inf, size))
    record, holds = record_of(ours, now), sum(map(_nodes, running))
    spare = sum(idle.get(each.queue.name, math.inf) for each in options)
    free = min(most, max(record.peak, holds + spare, options[0].share))
    got = max(record.starved * record.held + (1 - record.starved) * free, free / 20)
    count = sum(usable_count(each.queue, each.node) for each in options)
    taken = (
        max(0, 1 - (spare + record.peak) / count) if spare + count < math.inf else 0
    )  # by others
    waits = [
        (job.started or job.claimed or _left(job, now) or job.submitted) - job.submitted
        for job in ours
        if job.submitted and not job.own_wait
    ]
    starts = sum(bool(job.claimed) for job in ours if not job.own_wait)
    promises = [job.expected_start - now for job in coming if job.expected_start and not running]
    limit = min(options[0].limits.time, tuning.UNKNOWN_WALL)
    return Supply(
        held=[
            ((job.started or job.claimed or now) + (job.walltime or math.inf) - now, _nodes(job))
            for job in running
        ],
        asked=holds + sum(map(_nodes, coming)),
        most=most,
        usual=usual,
        got=got,
        contention=max(0, 1 - got / free, taken / 2),
        wait=(max(0, sum(waits)) + taken * _UNSEEN_WAIT) / (starts + 1),
        promised=min(promises, default=0),
        startup=options[0].startup,
        walltime=max((job.walltime or math.inf for job in running + coming), default=limit),
    )
