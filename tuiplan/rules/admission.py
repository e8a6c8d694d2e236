"""Whether one more job is within the limits. The user's other jobs count, and those in doubt."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.model.job import Job, JobState
from tuiplan.model.machine import FROM_FILE, Machine, Queue, UserLimits, ceiling
from tuiplan.model.task import URGENT
from tuiplan.model.text import plural


class Full(NamedTuple):
    reason: str
    holders: Sequence[Job] = ()  # the jobs that fill the submit limit


def counted_in(queue: Queue, live: Sequence[Job]) -> list[Job]:
    """A job that names several queues counts in each, and one that names none in all."""
    names = {queue.name, *queue.counted_with, *queue.routes}
    return [
        job
        for job in live
        if not job.queue or names & {*job.queue.split(","), job.shape and job.shape.via}
    ]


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
    assert job.shape
    if machine.traits.starts_at_once:
        return _why_not_here(job, live, machine.queues[job.shape.queue]) or _over(
            machine, "the machine", job, live
        )
    for name in filter(None, (job.shape.via, job.shape.queue)):
        queue = machine.queues[name]
        if full := _over(queue, f"queue {name}", job, counted_in(queue, live)):
            return full
    return _over(machine, "the machine", job, live) or _standing_by(job, live, queue)


def _holds(job: Job, field: str) -> float:
    if field == "elements":
        return job.elements
    return (getattr(job, field) or 0) * job.elements * (1 - job.given_back / (job.nodes or 1))


def _over(limits: UserLimits, where: str, job: Job, counted: Sequence[Job]) -> Full | None:
    total = sum(each.elements for each in counted)
    if total + 1 > ceiling(limits.submit_limit):
        others = sum(each.elements for each in counted if not each.managed)
        whose = (
            f", and {others} of them {'is' if others == 1 else 'are'} not tuiplan's"
            if others
            else ""
        )
        return Full(
            f"the submit limit of {where} is reached: "
            f"you have {plural(total, 'job')} there{whose}. More go in as those end",
            counted,
        )
    # A scheduler holds jobs to its own limits on running. To those of the file, only we can.
    for limit, field in (
        ("run_limit", "elements"),
        ("user_nodes", "nodes"),
        ("user_cores", "cores"),
        ("user_gpus", "gpus"),
    ):
        used = sum(_holds(each, field) for each in counted)
        wanted = getattr(job, field) or 0
        if (
            limits.sources.get(limit) == FROM_FILE
            and wanted
            and used
            and used + wanted > ceiling(getattr(limits, limit))
        ):
            return Full(
                f"your jobs hold all that {limit} allows in {where}. More go in as they end"
            )
    return None


def _standing_by(job: Job, live: Sequence[Job], queue: Queue) -> Full | None:
    own_class = job.resource_class if job.resource_class in queue.standby else ""
    if own_class not in queue.standby or job.priority >= URGENT:
        return None
    waiting = sum(
        each.open
        and each.queue == queue.name
        and each.state in (JobState.PENDING, JobState.UNKNOWN)
        and own_class in ("", each.resource_class)
        for each in live
    )
    if waiting < max(1, queue.standby[own_class]):
        return None
    return Full(f"{plural(waiting, 'job')} of ours wait in queue {queue.name}, as `standby` allows")


def _why_not_here(job: Job, live: Sequence[Job], queue: Queue) -> Full | None:
    """A local job starts at once, so it needs its cores, memory and GPUs to be free."""
    running, node = [each for each in live if each.open], queue.nodes[0]
    for field, most in (("cores", node.cores), ("memory", node.memory)):
        used = sum(getattr(each, field) or 0 for each in running)
        if most and used and used + (getattr(job, field) or 0) > most * (node.count or 1):
            return Full(f"this machine's {field} {'are' if field == 'cores' else 'is'} in use")
    if job.gpus and any(each.gpus for each in running):
        return Full("this machine's GPUs are in use")
    return _over(queue, f"queue {queue.name}", job, running)
