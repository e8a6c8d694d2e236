"""Whether one more job is within the limits. The user's other jobs count, and those in doubt."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.model.job import Job, JobState
from tuiplan.model.site.limits import (
    CORES,
    EVERY_QUEUE,
    FROM_FILE,
    GPUS,
    JOBS,
    MEMORY,
    UNLIMITED,
    Limit,
    Scope,
)
from tuiplan.model.site.machine import Machine, Queue
from tuiplan.model.task import URGENT
from tuiplan.model.text import plural
from tuiplan.rules import limits
from tuiplan.rules.asking import charged_to, narrowed, queue_of


class Hindrance(Enum):
    LIMIT = auto()  # one of the site's, or of the machine file
    STANDBY = auto()  # as many jobs wait as the queue's `standby` asks for
    HOST = auto()  # with no scheduler: this machine is in use


class Full(NamedTuple):
    """The limit that leaves a job no room just now, and the user's jobs that hold it."""

    cause: Hindrance
    limit: Limit
    used: float  # by the holders, in the limit's unit
    wanted: float  # by the job
    holders: Sequence[Job]

    @property
    def reason(self) -> str:
        limit = self.limit
        if self.cause is Hindrance.STANDBY:
            waiting = plural(self.used, "job")
            return f"{waiting} of ours wait in queue {limit.queues[0]}, as `standby` allows"
        if self.cause is Hindrance.HOST:
            what = {CORES: "cores are", MEMORY: "memory is", GPUS: "GPUs are"}[limit.resource]
            return f"this machine's {what} in use"
        where = "the machine" if limit.queues[0] == EVERY_QUEUE else f"queue {limit.queues[0]}"
        others = sum(each.elements for each in self.holders if not each.managed)
        if limit.resource == JOBS and limit.queued:
            whose = f", and {others} of them {'is' if others == 1 else 'are'} not tuiplan's"
            guessed = " (a guess, which `tuiplan resume` clears)" if limit.is_guess else ""
            return (
                f"the submit limit of {where} is reached{guessed}: you have "
                f"{plural(self.used, 'job')} there{whose if others else ''}. "
                "More go in as those end"
            )
        return (
            f"{where} allows {limit}, and your jobs hold {limit.amount(self.used)}. "
            "More go in as they end"
        )


def counted_in(queue: Queue, live: Sequence[Job], machine: Machine) -> list[Job]:
    """The jobs that count towards the queue's tightest submit limit."""
    own = Limit(JOBS, Scope.USER, UNLIMITED, "", queues=(queue.name, *queue.routes))
    limit = limits.in_force(machine, queue).get("submit_limit", own)
    account = charged_to(machine, narrowed(machine, queue))[0]
    limit = own if limit.value == UNLIMITED else limit
    return [job for job in live if limits.counts_in(limit, job, account)]


def most_it_costs(job: Job) -> float:
    """Node-hours."""
    return (job.share or 0) * (job.walltime or job.seconds or 0) / 3600


def admitted(
    planned: Sequence[Job], live: Sequence[Job], machine: Machine, budget: float
) -> list[Job]:
    """Those that could be submitted now, one after another, with so many node-hours to spend."""
    found, live = [], list(live)
    for job in planned:
        if why_not(job, live, machine):
            continue
        budget -= most_it_costs(job)
        if budget < -1e-9:
            break
        found.append(job)
        live.append(replace(job, state=JobState.PENDING, live=True, open=True))
    return found


def why_not(job: Job, live: Sequence[Job], machine: Machine) -> Full | None:
    """Why a planned job cannot be submitted now."""
    assert job.shape
    queue = queue_of(job.shape, machine)
    if machine.traits.starts_at_once:
        live = [each for each in live if each.open]
        if full := _why_not_here(job, live, queue):
            return full
    # A scheduler holds jobs to its own limits on running. To those of the file, only we can.
    ours_to_keep = [
        limit
        for limit in limits.applying(machine, queue)
        if limit.queued or limit.source == FROM_FILE
    ]
    return next(_passed(ours_to_keep, job, live, machine, queue), None) or _standing_by(
        job, live, queue
    )


def why_not_started(job: Job, live: Sequence[Job], machine: Machine, now: float) -> Full | None:
    """The limit on running that the user's running jobs fill, so that this submitted one waits."""
    if job.shape:
        queue = queue_of(job.shape, machine)
    elif job.queue in machine.queues:
        queue = narrowed(machine, machine.queues[job.queue], job.account)
    else:
        return None
    running = [each for each in live if each.state is JobState.RUNNING and each.id != job.id]
    on_running = [limit for limit in limits.applying(machine, queue) if not limit.queued]
    return next(_passed(on_running, replace(job, elements=1), running, machine, queue, now), None)


def _passed(
    among: Sequence[Limit],
    job: Job,
    others: Sequence[Job],
    machine: Machine,
    queue: Queue,
    now: float | None = None,
) -> Iterator[Full]:
    """A job that is over a limit by itself is the planner's to prevent, since no wait helps it."""
    account, _ = charged_to(machine, queue)
    for limit in among:
        if not limit.is_shared or limit.value == UNLIMITED:
            continue
        holders = [each for each in others if limits.counts_in(limit, each, account)]
        used = sum(limits.held_by(each, limit, machine, now) for each in holders)
        wanted = limits.held_by(job, limit, machine)
        if wanted and (used or limit.resource == JOBS) and used + wanted > limit.value + 1e-9:
            yield Full(Hindrance.LIMIT, limit, used, wanted, holders)


def _standing_by(job: Job, live: Sequence[Job], queue: Queue) -> Full | None:
    own_class = job.resource_class if job.resource_class in queue.standby else ""
    if own_class not in queue.standby or job.priority >= URGENT:
        return None
    waiting = [
        each
        for each in live
        if each.open
        and each.queue == queue.name
        and each.state in (JobState.PENDING, JobState.UNKNOWN)
        and own_class in ("", each.resource_class)
    ]
    if len(waiting) < (most := max(1, queue.standby[own_class])):
        return None
    limit = Limit(
        JOBS, Scope.USER, most, FROM_FILE, queued=True, setting="standby", queues=(queue.name,)
    )
    return Full(Hindrance.STANDBY, limit, len(waiting), 1, waiting)


def _why_not_here(job: Job, running: Sequence[Job], queue: Queue) -> Full | None:
    """A local job starts at once, so it needs its cores, memory and GPUs to be free."""
    node, count = queue.nodes[0], queue.nodes[0].count or 1
    for resource, most in ((CORES, node.cores), (MEMORY, node.memory), (GPUS, node.gpus)):
        used = sum(getattr(each, resource) or 0 for each in running)
        wanted = getattr(job, resource) or 0
        # Two jobs would each take the first GPUs for their own.
        is_over = wanted > 0 if resource == GPUS else used + wanted > (most or 0) * count
        if most and used and is_over:
            limit = Limit(resource, Scope.QUEUE, most * count, "this machine")
            return Full(Hindrance.HOST, limit, used, wanted, running)
    return None
