"""Which limits apply to a job, and how much of each resource a job holds."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from tuiplan.model.job import Job, Shape
from tuiplan.model.site.directives import GPU_PARTS
from tuiplan.model.site.limits import (
    BILLING,
    CORES,
    EVERY_QUEUE,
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
from tuiplan.model.site.machine import Machine, Node, Queue
from tuiplan.rules.asking import charged_to, narrowed, queue_of

_NO_FLOOR = {"min_nodes": 1, "min_time": 0}
_FIELDS = [name for name in NAMED if name in Queue.__struct_fields__]

Holding = dict[str, float]  # a resource -> a job's total


def applying(machine: Machine, queue: Queue) -> list[Limit]:
    """Return the limits on a job in a `narrowed` queue. Each names the queues that count in it."""
    account, qos = charged_to(machine, queue)
    limits = list(queue.wished)
    for holder in filter(None, (machine.queues.get(queue.via or ""), queue)):
        counted = (holder.name, *holder.counted_with, *holder.routes)
        limits += [
            replace(limit, queues=(*counted, *limit.queues)) if limit.is_shared else limit
            for limit in own_limits(holder, account, qos)
        ]
    overall = own_limits(machine, account, qos)
    limits += [replace(limit, queues=(EVERY_QUEUE,)) for limit in overall]
    if _shares_a_gpu(queue):
        return [limit for limit in limits if limit.resource.partition(":")[0] != GPUS]
    return limits


def _shares_a_gpu(queue: Queue) -> bool:
    """Whether its jobs ask for a part of a GPU, which Slurm does not count as a GPU."""
    parts = [wish for wish in queue.wished if wish.resource.removeprefix("gres/") in GPU_PARTS]
    return bool(parts) and queue.gpu_request == "none"


def own_limits(holder: Machine | Queue, account: str | None, qos: str | None) -> list[Limit]:
    """Return the limits of a machine or a queue. The file's replace those detected by that name."""
    stated = {
        name: replace(NAMED[name], value=value, source=holder.sources.get(name, ""))
        for name in _FIELDS
        if (value := getattr(holder, name, None)) not in (None, _NO_FLOOR.get(name))
    }
    stated |= {limit.name: limit for limit in holder.limits if limit.source == FROM_FILE}
    detected = _winners(
        limit
        for limit in holder.limits
        if limit.source != FROM_FILE
        and (not limit.accounts or account in limit.accounts)
        and limit.qos in (None, qos)
    )
    if not (overruled := {name for name, source in holder.sources.items() if source == FROM_FILE}):
        return [*stated.values(), *detected]
    # Where the two agree, the scheduler's says more, and shows that it keeps the limit itself.
    for name, limit in tightest(limit for limit in detected if not limit.is_guess).items():
        if name in stated and stated[name].value == limit.value:
            del stated[name]
            overruled.discard(name)
    kept = (limit for limit in detected if limit.is_guess or limit.name not in overruled)
    return [*stated.values(), *kept]


def _winners(limits: Iterable[Limit]) -> list[Limit]:
    """Return the limits that no rival of a lower rank overrules."""
    best: dict[tuple[str, str], int] = {}
    return [
        limit
        for limit in sorted(limits, key=lambda limit: limit.rank)
        if not limit.rivalry
        or best.setdefault((limit.rivalry, limit.name), limit.rank) == limit.rank
    ]


def tightest(limits: Iterable[Limit]) -> dict[str, Limit]:
    """Return the tightest limit of each name. A name that is missing is unknown."""
    by_name: dict[str, Limit] = {}
    for limit in limits:
        other = by_name.setdefault(name := limit.name, limit)
        if limit.value > other.value if limit.floor else limit.value < other.value:
            by_name[name] = limit
    return by_name


def in_force(machine: Machine, queue: Queue) -> dict[str, Limit]:
    """Return the tightest limits by name, for a job that names no account or QOS.

    A routing queue allows the most that one of its destinations does.
    """
    limits = tightest(applying(machine, narrowed(machine, queue)))
    ends = [
        tightest(applying(machine, narrowed(machine, replace(end, via=queue.name))))
        for end in map(machine.queues.get, queue.routes)
        if end
    ]
    for name in ("max_time", "max_nodes"):
        if ends and all(name in end for end in ends):
            limits[name] = max((end[name] for end in ends), key=lambda limit: limit.value)
    return limits


def counts_in(limit: Limit, job: Job, account: str | None) -> bool:
    """Whether a job counts towards a shared limit that applies to a job of that account.

    A job that names several queues counts in each, and one that names none in all.
    """
    accounts = limit.accounts or ((account,) if limit.scope is Scope.ACCOUNT and account else ())
    if accounts and job.account and job.account.lower() not in map(str.lower, accounts):
        return False
    if EVERY_QUEUE in limit.queues or not job.queue:
        return True
    return not {*job.queue.split(","), job.shape and job.shape.via}.isdisjoint(limit.queues)


def holding(queue: Queue, nodes: float, cpus: float, memory: float, gpus: float) -> Holding:
    """Return what a job with these totals holds in a `narrowed` queue."""
    gpus = 0 if _shares_a_gpu(queue) else gpus
    held = {JOBS: 1, NODES: nodes, CORES: cpus, MEMORY: memory, GPUS: gpus}
    if queue.gpu_model:
        held[f"{GPUS}:{queue.gpu_model}"] = gpus
    for wish in queue.wished:
        held.setdefault(wish.resource, wish.value * (nodes if wish.scope is Scope.NODE else 1))
    terms = [weight * held.get(resource, 0) for resource, weight in queue.billing.items()]
    held[BILLING] = max(terms) if terms and queue.bills_largest else sum(terms or [cpus])
    return held


def holding_of(shape: Shape, queue: Queue, node: Node) -> Holding:
    cpus = (node.cores if shape.exclusive else shape.cores) * node.cpus_per_core
    sizes = (shape.nodes * per_node for per_node in (1, cpus, shape.memory or 0, shape.gpus))
    return holding(queue, *sizes)


def held_in(shape: Shape, machine: Machine) -> Holding:
    queue = queue_of(shape, machine)
    node = queue.nodes[shape.kind] if shape.kind < len(queue.nodes) else Node(cores=shape.cores)
    return holding_of(shape, queue, node)


def amount(limit: Limit, held: Holding, seconds: float) -> float:
    """Return what a limit measures of a job that holds so much for so long."""
    if limit.resource == TIME:
        return seconds
    total = held.get(limit.resource, 0)
    if limit.resource == BILLING:
        total = math.floor(total + 1e-9)  # as Slurm does
    if limit.scope in (Scope.NODE, Scope.CORE):
        total /= held[NODES if limit.scope is Scope.NODE else CORES] or 1
    return total * seconds / 60 if limit.timed and total else total


def broken_by(shape: Shape, machine: Machine) -> Limit | None:
    """Return a limit that such a job passes by itself, so that no wait would help it."""
    queue, held = queue_of(shape, machine), held_in(shape, machine)
    for limit in applying(machine, queue):
        # Memory that is not booked is the site's to give, and a directive is kept as it stands.
        is_judged = limit not in queue.wished and (shape.memory or limit.resource != MEMORY)
        if is_judged and limit.is_broken_by(amount(limit, held, shape.walltime)):
            return limit
    return None


def held_by(job: Job, limit: Limit, machine: Machine, now: float | None = None) -> float:
    """Return how much of a shared limit a job takes. A timed one gets minutes back as it runs."""
    if limit.resource == JOBS:
        return job.elements
    if job.shape:
        queue = queue_of(job.shape, machine)
    else:
        queue = replace(machine.queues.get(job.queue or "") or Queue(name=""), gpu_model=None)
    held = holding(queue, job.nodes or 0, job.cores or 0, job.memory or 0, job.gpus or 0)
    left = max(0, (job.walltime or 0) - (now - job.started if now and job.started else 0))
    return amount(limit, held, left) * job.elements * (1 - job.given_back / (job.nodes or 1))
