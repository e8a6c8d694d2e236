"""Which limits apply to a job, and how much of each resource a job holds."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tuiplan.model.directives import value_of
from tuiplan.model.job import Job, Shape
from tuiplan.model.limits import (
    BILLING,
    CORES,
    FROM_FILE,
    GPUS,
    JOBS,
    MEMORY,
    NAMED,
    NODES,
    TIME,
    Limit,
    Scope,
)
from tuiplan.model.machine import Machine, Queue

EVERY_QUEUE = ("*",)  # as `Limit.queues`
_NO_FLOOR = {"min_nodes": 1, "min_time": 0}


def narrowed(
    machine: Machine, queue: Queue, account: str | None = None, directives: Sequence[str] = ()
) -> Queue:
    """The queue with the account and the QOS that such a job would name. Its own come first."""

    def chosen(flag: str, of_queue: str | None, of_machine: str | None) -> str | None:
        return (
            value_of(directives, flag)
            or of_queue
            or value_of(queue.directives, flag)
            or of_machine
            or value_of(machine.directives, flag)
        )

    if not machine.traits.has_srun:  # the directives are not sbatch's
        return replace(queue, account=account or queue.account or machine.account)
    return replace(
        queue,
        account=account or chosen("--account", queue.account, machine.account),
        qos=chosen("--qos", queue.qos, None),
    )


def queue_of(shape: Shape, machine: Machine) -> Queue:
    queue = machine.queues.get(shape.queue) or Queue(name=shape.queue)
    return narrowed(machine, replace(queue, via=shape.via), shape.account, shape.directives)


def applying(machine: Machine, queue: Queue) -> list[Limit]:
    """To a job in a queue that has been `narrowed`. Each names all the queues that count in it."""
    account = queue.account or machine.account or machine.default_account
    qos = queue.qos or queue.usual_qos.get(account or "")
    found = []
    for each in filter(None, (machine.queues.get(queue.via or ""), queue)):
        counted = (each.name, *each.counted_with, *each.routes)
        found += [
            replace(limit, queues=(*counted, *limit.queues)) if limit.is_shared else limit
            for limit in _of(each, account, qos)
        ]
    return found + [replace(limit, queues=EVERY_QUEUE) for limit in _of(machine, account, qos)]


def _of(holder: Machine | Queue, account: str | None, qos: str | None) -> list[Limit]:
    """What the machine file states takes the place of what was detected under that name."""
    stated = {
        name: replace(NAMED[name], value=value, source=holder.sources.get(name, ""))
        for name in NAMED
        if (value := getattr(holder, name, None)) not in (None, _NO_FLOOR.get(name))
    }
    stated |= {each.name: each for each in holder.limits if each.source == FROM_FILE}
    detected, settled = [], set()
    for limit in holder.limits:
        is_ours = (not limit.accounts or account in limit.accounts) and limit.qos in (None, qos)
        if is_ours and limit.source != FROM_FILE and (limit.rivalry, limit.name) not in settled:
            detected.append(limit)
            if limit.rivalry:
                settled.add((limit.rivalry, limit.name))
    overruled = {name for name, source in holder.sources.items() if source == FROM_FILE}
    # Where the two agree, the scheduler's says more, and shows that it keeps the limit itself.
    for name, limit in tightest(detected).items():
        if name in stated and stated[name].value == limit.value:
            del stated[name]
            overruled.discard(name)
    return [*stated.values(), *(each for each in detected if each.name not in overruled)]


def tightest(limits: Iterable[Limit]) -> dict[str, Limit]:
    """By name. A name that is missing is unknown."""
    found: dict[str, Limit] = {}
    for limit in limits:
        other = found.setdefault(name := limit.name, limit)
        if limit.value > other.value if limit.floor else limit.value < other.value:
            found[name] = limit
    return found


def in_force(machine: Machine, queue: Queue) -> dict[str, Limit]:
    """The tightest by name, for a job that names no account or QOS of its own.

    A routing queue allows the most that one of its destinations does.
    """
    found = tightest(applying(machine, narrowed(machine, queue)))
    ends = [
        tightest(applying(machine, narrowed(machine, replace(end, via=queue.name))))
        for end in map(machine.queues.get, queue.routes)
        if end
    ]
    for name in ("max_time", "max_nodes"):
        if ends and all(name in end for end in ends):
            found[name] = max((end[name] for end in ends), key=lambda each: each.value)
    return found


def counts_in(limit: Limit, job: Job, account: str | None) -> bool:
    """Towards a shared limit that is `applying` to a job of that account.

    A job that names several queues counts in each, and one that names none in all.
    """
    accounts = limit.accounts or ((account,) if limit.scope is Scope.ACCOUNT and account else ())
    if accounts and job.account and job.account not in accounts:
        return False
    if limit.queues == EVERY_QUEUE or not job.queue:
        return True
    return not {*job.queue.split(","), job.shape and job.shape.via}.isdisjoint(limit.queues)


def holding(
    queue: Queue, nodes: float, cores: float, memory: float, gpus: float, model: str | None = None
) -> dict[str, float]:
    """Each resource of a job with these totals."""
    held = {JOBS: 1, NODES: nodes, CORES: cores, MEMORY: memory, GPUS: gpus}
    if model:
        held[f"{GPUS}:{model}"] = gpus
    parts = [weight * held.get(resource, 0) for resource, weight in queue.billing.items()]
    held[BILLING] = math.floor((max if queue.bills_largest else sum)(parts or [cores]) + 1e-9)
    return held


def held_by(job: Job, limit: Limit, machine: Machine, now: float | None = None) -> float:
    """How much of a shared limit a job takes. A timed one gets minutes back as the job runs."""
    if limit.resource == JOBS:
        return job.elements
    queue = machine.queues.get(job.queue or "") or Queue(name="")
    shape = job.shape
    model = None
    if shape and shape.kind < len(queue.nodes):
        model = queue.nodes[shape.kind].gpu_model
    sizes = (job.nodes or 0, job.cores or 0, job.memory or 0, job.gpus or 0)
    held = holding(queue, *sizes, model).get(limit.resource, 0)
    held *= job.elements * (1 - job.given_back / (job.nodes or 1))
    if limit.timed or limit.resource == TIME:
        spent = now - job.started if now and job.started else 0
        left = max(0, (job.walltime or 0) - spent)
        return held * left / 60 if limit.timed else left
    return held
