"""Works out what a task holds on a kind of node, or why it cannot run there."""

import math
from typing import NamedTuple

from tuiplan.model.plan import Booking
from tuiplan.model.site.limits import BILLING, CORES, GPUS, JOBS, MEMORY, NODES, TIME, Limit, Scope
from tuiplan.model.site.machine import Machine, Node, Queue, ceiling
from tuiplan.model.task import Needs
from tuiplan.model.text import plural
from tuiplan.model.units import format_duration, format_size
from tuiplan.planning.fit.limits import Limits, Size, on_nodes, usable_count
from tuiplan.planning.fit.routing import memory_need
from tuiplan.rules.limits import Holding, amount

_DISK = "disk"


class Unfit(Exception):
    """The task cannot run on such nodes. The message says why."""


class Capacity(NamedTuple):
    """What one job may use of each node. Memory and disk are infinite where they are not booked."""

    cores: int
    mem: float
    gpus: int
    lfs: float

    @property
    def size(self) -> Size:
        return Size(self.cores, self.mem, self.gpus)


def node_memory(limits: Limits, node: Node) -> float:
    """Return the most memory that a job may have on one node."""
    for_cores = limits.memory_per_core * node.cores
    return ceiling(node.memory, for_cores, limits.most("max_memory_per_node"))


def _job_memory(limits: Limits) -> float:
    return limits.most("max_memory", "user_memory", "queued_memory")


def _node_cores(limits: Limits, node: Node) -> int:
    return _whole_cores(limits.most("max_cores_per_node") / node.cpus_per_core, node)


def _whole_cores(cores: float, node: Node) -> int:
    """Round down, as the scheduler gives a core's threads together."""
    if cores >= node.cores:
        return node.cores
    return int(cores + 1e-9) // node.threads_per_core * node.threads_per_core


def _describe_lack(resource: str, wanted: float, has: float, node: Node, limits: Limits) -> str:
    """Say what a rank needs, and what keeps a node from giving it."""
    need, have = {
        CORES: (plural(wanted, "core"), f"{has:g}"),
        MEMORY: (f"{format_size(wanted)} of memory", format_size(has)),
        GPUS: (f"{wanted:g} GPUs", f"{has:g}"),
        _DISK: (f"{format_size(wanted)} of local disk", format_size(has)),
    }[resource]
    on_node = limits.named.get(f"max_{resource}_per_node")
    if on_node and on_node.value < (getattr(node, resource) or math.inf):
        return f"{need}, and the queue allows {on_node}"
    if resource == MEMORY and has < (node.memory or math.inf):
        return f"{need}, and the queue allows {limits.named['max_memory_per_core']}"
    return f"{need}, and a node has {have}"


def book(
    needs: Needs, machine: Machine, queue: Queue, node: Node, limits: Limits, least_mem: int = 0
) -> tuple[Booking, Capacity]:
    """Book a task, which is known to use `least_mem` whatever it asked for. Raises Unfit."""
    for limit in limits.named.values():
        if limit.resource == MEMORY and not (limit.value or limit.floor):
            raise Unfit(f"it needs memory, and queue {queue.name} allows {limit}")
    memory = node_memory(limits, node)
    if needs.gpus and not node.gpus:
        raise Unfit(f"it needs a GPU, and these nodes of queue {queue.name} have none")
    threads, cpus, cores = _cpus_for_each_rank(needs, machine, node, limits)
    ranks = needs.ranks or _ranks_to_fill(needs, cores // cpus, memory, least_mem)
    asked = memory_need(needs, ranks, ranks * threads)
    mem = max(_default_memory(ranks * cpus, node, limits) if asked is None else asked, least_mem)
    gpus = needs.gpus
    if needs.mpi and machine.traits.has_srun and not machine.launcher:
        gpus = math.ceil(gpus)  # a step cannot have part of a GPU
    ranks_that_fit = {
        CORES: cores / cpus,
        MEMORY: _ratio(memory * ranks, mem),
        GPUS: _ratio(min(node.gpus, limits.most("max_gpus_per_node")) * ranks, gpus),
        _DISK: _ratio((node.lfs or math.inf) * ranks, needs.lfs),
    }
    tightest = min(ranks_that_fit, key=ranks_that_fit.__getitem__)
    most = math.floor(ranks_that_fit[tightest] + 1e-9)
    if most < min(ranks, needs.ranks_per_node or 1):
        wanted = {CORES: cpus, MEMORY: mem / ranks, GPUS: gpus / ranks, _DISK: needs.lfs / ranks}
        has = {CORES: cores, MEMORY: memory, GPUS: node.gpus, _DISK: node.lfs or 0}
        subject = "it needs" if ranks == 1 else "each rank needs"
        lack = _describe_lack(tightest, wanted[tightest], has[tightest], node, limits)
        count = f" (ranks_per_node is {needs.ranks_per_node})" if most else ""
        raise Unfit(f"{subject} {lack} in queue {queue.name}{count}")
    ppn = min(ranks, needs.ranks_per_node or most)
    nodes = math.ceil(ranks / ppn)
    full = on_nodes(queue, node, Size(ppn * cpus, mem * ppn / ranks, 0), nodes)
    is_tight = limits.how_many(full) < 1 or any(limit.timed for limit in limits.finite)
    if not needs.ranks_per_node and (gpus or is_tight):
        ppn = math.ceil(ranks / nodes)  # a job asks for the same on each of its nodes
    booking = Booking(
        ranks=ranks,
        threads=threads,
        cpus=0 if cpus == threads else cpus,
        nodes=nodes,
        ppn=ppn if nodes > 1 else 0,
        gpus=gpus,
        mem=mem,
        lfs=needs.lfs,
        mpi=needs.mpi,
    )
    return booking, capacity_for(booking, queue, node, limits, cores)


def _default_memory(cpus: int, node: Node, limits: Limits) -> int:
    """Return the memory of a task that names none: its CPUs' part of what a job may have."""
    if math.isinf(memory := node_memory(limits, node)):
        return 0
    share = memory * cpus // max(1, _node_cores(limits, node))
    if node.memory:
        share = min(share, node.memory * cpus // node.cores)
    return int(min(share, _job_memory(limits) / limits.min_nodes, limits.memory_per_core * cpus))


def _ratio(have: float, want: float) -> float:
    return have / want if want else math.inf


def _cpus_for_each_rank(
    needs: Needs, machine: Machine, node: Node, limits: Limits
) -> tuple[int, int, int]:
    """Return a rank's threads and CPUs, and the CPUs of a node that are to be used."""
    threads, cores, per_core = needs.threads or 1, _node_cores(limits, node), node.threads_per_core
    named = (needs.threads, needs.mem, needs.mem_per_rank, needs.mem_per_core)
    if needs.gpus and all(field is None for field in named):
        share = min(cores * needs.gpus / node.gpus, limits.cores) / max(1, needs.ranks)
        threads = max(1, int(min(share, cores)) // per_core) * per_core
    cpus = math.ceil(threads / per_core) * per_core  # no two ranks share a physical core
    if cpus > cores >= threads:
        cpus = threads
    if ppn := machine.planning.procs_per_node:
        cpus = max(threads, cores // ppn)
        cores = min(cores, max(cpus, ppn * (cores // ppn)))
    return threads, cpus, cores


def _ranks_to_fill(needs: Needs, per_node: int, memory: float, least_mem: int) -> int:
    """Return the ranks of a flexible task: all that fit on the nodes which its memory needs."""
    rank_mem = needs.mem_per_rank or (needs.mem_per_core or 0) * (needs.threads or 1)
    per_node = int(min(per_node, _ratio(memory, rank_mem), needs.ranks_per_node or math.inf))
    return max(1, per_node) * max(1, math.ceil(max(needs.mem or 0, least_mem) / memory))


def _smallest_job(booking: Booking, node: Node, limits: Limits) -> tuple[int, Size]:
    """Return the nodes of the smallest job for a task, and what it asks for on each."""
    nodes = max(booking.nodes, limits.min_nodes)
    ppn = booking.ppn or booking.ranks
    needed = Size(
        ppn * (booking.cpus or booking.threads),
        math.ceil(booking.mem * ppn / booking.ranks),
        math.ceil(booking.gpus * ppn / booking.ranks - 1e-9),
    )
    return nodes, limits.padded(needed, nodes, node)


def least_held(booking: Booking, queue: Queue, node: Node, limits: Limits) -> Holding:
    """Return what the smallest job for a task holds, as limits count it."""
    nodes, size = _smallest_job(booking, node, limits)
    return on_nodes(queue, node, size, nodes)


def _check_smallest_job(held: Holding, queue: Queue, node: Node, limits: Limits) -> None:
    """Raises Unfit if even the smallest and shortest job would break a limit."""
    for limit in limits.named.values():
        is_unbooked = limit.resource == MEMORY and not held[MEMORY]
        wanted = amount(limit, held, max(60, limits.min_time))
        if limit.resource == TIME or is_unbooked or limit.scope is Scope.CORE:
            continue
        if limit.is_broken_by(wanted):
            if limit.resource == JOBS:
                raise Unfit(f"you may run no jobs in queue {queue.name} ({limit.origin})")
            raise Unfit(
                f"a job for it needs {limit.amount(wanted)}, and queue {queue.name} "
                f"{'takes' if limit.floor else 'allows'} {limit}"
            )
    if held[NODES] > limits.nodes:
        causes = [str(limit) for limit in limits.named.values() if _can_widen_a_job(limit)]
        because = f", with {' and '.join(causes)}" if causes else ""
        most = f"queue {queue.name} has only {limits.nodes:,.0f} of a suitable kind"
        if limits.nodes < usable_count(queue, node):
            most = f"your `max_nodes` is {limits.nodes:,.0f}"
        raise Unfit(f"a job for it needs {plural(held[NODES], 'node')}{because}, and {most}")
    if limits.time < max(60, limits.min_time):
        raise Unfit(
            f"jobs in queue {queue.name} must ask for at least "
            f"{format_duration(max(60, limits.min_time))}, and max_time is less"
        )


def _can_widen_a_job(limit: Limit) -> bool:
    """Whether it is a floor on a job's size, or a ceiling on what each node gives."""
    if limit.floor:
        return limit.scope is Scope.JOB and limit.resource != TIME
    return limit.scope is Scope.NODE


def capacity_for(
    booking: Booking, queue: Queue, node: Node, limits: Limits, cores: int
) -> Capacity:
    """Return what a job for such tasks may have of each node, within `cores`. Raises Unfit."""
    nodes, least = _smallest_job(booking, node, limits)
    _check_smallest_job(on_nodes(queue, node, least, nodes), queue, node, limits)
    if not booking.gpus and least.gpus > node.gpus:
        raise Unfit(f"a directive asks for GPUs, and these nodes of queue {queue.name} lack them")
    if booking.mem and least.mem > (memory := node_memory(limits, node)):
        raise Unfit(
            f"a job in queue {queue.name} must ask for {format_size(least.mem)} of memory on a "
            f"node, but may have only {format_size(memory)}"
        )
    allowed = min(_node_cores(limits, node), _whole_cores(limits.cores / nodes, node))
    mem = min(node_memory(limits, node), allowed * limits.memory_per_core)
    mem = min(mem, _job_memory(limits) / nodes)
    if mem_per_core := limits.least("min_memory_per_core"):
        allowed = min(allowed, _whole_cores(mem / mem_per_core, node))
    gpus = min(node.gpus, limits.most("max_gpus_per_node"), limits.gpus / nodes)
    most = Size(
        max(least.cores, min(cores, allowed)),
        mem if math.isinf(mem) else max(least.mem, math.floor(mem)),
        int(gpus) if booking.gpus else least.gpus,
    )
    if (slots := limits.slots.on_a_node) < math.inf:
        most = most._replace(
            cores=int(min(most.cores, slots * least.cores)),
            gpus=int(min(most.gpus, slots * least.gpus)),
        )
    # Billing weighs them all together, so what it allows is a number of tasks like this one.
    billing = limits.most(f"max_{BILLING}", f"user_{BILLING}")
    if on_nodes(queue, node, most, nodes)[BILLING] > billing:
        times = max(1, int(billing / max(1e-9, on_nodes(queue, node, least, nodes)[BILLING])))
        most = Size(
            min(most.cores, times * least.cores),
            min(most.mem, times * least.mem or math.inf),
            min(most.gpus, times * least.gpus),
        )
    return Capacity(*most, lfs=node.lfs or math.inf)
