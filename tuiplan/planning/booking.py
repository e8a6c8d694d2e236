"""What a task holds on a kind of node, or why it cannot run there."""

import math
from typing import NamedTuple

from tuiplan.model.machine import Machine, Node, Queue, ceiling
from tuiplan.model.plan import Booking
from tuiplan.model.task import Needs
from tuiplan.model.text import plural
from tuiplan.model.units import format_duration, format_size
from tuiplan.planning.limits import Limits
from tuiplan.planning.routing import memory_need


class Unfit(Exception):
    """The task cannot run on such nodes. The message says why."""


class Capacity(NamedTuple):
    """What one job may use of each node. Memory and disk are infinite where they are not booked."""

    cores: int
    mem: float
    gpus: int
    lfs: float


def node_memory(queue: Queue, node: Node) -> float:
    return ceiling(
        node.memory, queue.max_memory_per_core and queue.max_memory_per_core * node.cores
    )


def book(
    needs: Needs, machine: Machine, queue: Queue, node: Node, least_mem: int = 0
) -> tuple[Booking, Capacity]:
    """`least_mem` is what the task is known to use, whatever it asked for."""
    limits = Limits.of(machine, queue, node)
    memory = node_memory(queue, node)
    if needs.gpus and not node.gpus:
        raise Unfit(f"it needs a GPU, and these nodes of queue {queue.name} have none")
    threads, cpus, cores = _cpus_for_each_rank(needs, machine, node, limits)
    ranks = needs.ranks or _ranks_to_fill(needs, cores // cpus, memory, least_mem)
    asked = memory_need(needs, ranks, ranks * threads)
    share = 0 if math.isinf(memory) else int(memory * ranks * cpus // node.cores)
    mem = max(share if asked is None else asked, least_mem)
    gpus = needs.gpus
    if needs.mpi and machine.traits.has_srun and not machine.launcher:
        gpus = math.ceil(gpus)  # a step cannot have part of a GPU
    fits = {
        f"{plural(cpus, 'core')}, and a node has {cores}": cores / cpus,
        f"{format_size(mem / ranks)} of memory, and a node has {format_size(memory)}"
        if mem and memory < math.inf
        else "": memory * ranks / mem if mem else math.inf,
        f"{gpus / ranks:g} GPUs, and a node has {node.gpus}": _ratio(node.gpus * ranks, gpus),
        f"{format_size(needs.lfs / ranks)} of local disk, and a node has {format_size(node.lfs)}": (
            _ratio((node.lfs or math.inf) * ranks, needs.lfs)
        ),
    }
    tightest = min(fits, key=fits.__getitem__)
    most = math.floor(fits[tightest] + 1e-9)
    if most < min(ranks, needs.ranks_per_node or 1):
        each = "it needs" if ranks == 1 else "each rank needs"
        count = f" (ranks_per_node is {needs.ranks_per_node})" if most else ""
        raise Unfit(f"{each} {tightest} in queue {queue.name}{count}")
    ppn = min(ranks, needs.ranks_per_node or most)
    nodes = math.ceil(ranks / ppn)
    if not needs.ranks_per_node and (gpus or nodes * ppn * cpus > limits.cores):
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
    return booking, _capacity(booking, queue, node, limits, cores, ppn)


def _ratio(have: float, want: float) -> float:
    return have / want if want else math.inf


def _cpus_for_each_rank(
    needs: Needs, machine: Machine, node: Node, limits: Limits
) -> tuple[int, int, int]:
    """A rank's threads and CPUs, and the CPUs of a node that are to be used."""
    threads, cores, smt = needs.threads or 1, node.cores, node.threads_per_core
    named = (needs.threads, needs.mem, needs.mem_per_rank, needs.mem_per_core)
    if needs.gpus and all(field is None for field in named):
        share = min(cores * needs.gpus / node.gpus, limits.cores) / max(1, needs.ranks)
        threads = max(1, int(min(share, cores)) // smt) * smt
    cpus = math.ceil(threads / smt) * smt  # no two ranks share a physical core
    if cpus > cores >= threads:
        cpus = threads
    if ppn := machine.planning.procs_per_node:
        cpus = max(threads, cores // ppn)
        cores = min(cores, max(cpus, ppn * (cores // ppn)))
    return threads, cpus, cores


def _ranks_to_fill(needs: Needs, per_node: int, memory: float, least_mem: int) -> int:
    each = needs.mem_per_rank or (needs.mem_per_core or 0) * (needs.threads or 1)
    per_node = int(min(per_node, _ratio(memory, each), needs.ranks_per_node or math.inf))
    return max(1, per_node) * max(1, math.ceil(max(needs.mem or 0, least_mem) / memory))


def _capacity(
    booking: Booking, queue: Queue, node: Node, limits: Limits, cores: int, ppn: int
) -> Capacity:
    """Raises Unfit if even the smallest job for the task would break a limit."""
    nodes = max(booking.nodes, limits.min_nodes)
    memory = node_memory(queue, node)
    per_core = limits.memory_per_core
    own_cores = max(
        ppn * (booking.cpus or booking.threads),
        math.ceil(booking.mem * ppn / booking.ranks / per_core),
    )
    own_gpus = math.ceil(booking.gpus * ppn / booking.ranks - 1e-9)
    for what, wanted, limit in (
        ("node", nodes, limits.nodes),
        ("core", nodes * (node.cores if queue.exclusive else own_cores), limits.cores),
        ("GPU", nodes * own_gpus, limits.gpus),
    ):
        if wanted > limit:
            raise Unfit(
                f"a job for it needs {plural(wanted, what)}, and the limit in "
                f"queue {queue.name} is {limit:,.0f}"
            )
    if limits.jobs_at_once < 1:
        raise Unfit(f"you may run no jobs in queue {queue.name}")
    if limits.time < max(60, limits.min_time):
        raise Unfit(
            f"jobs in queue {queue.name} must ask for at least "
            f"{format_duration(max(60, limits.min_time))}, and max_time is less"
        )
    allowed = int(min(node.cores, limits.cores / nodes))
    return Capacity(
        cores=min(cores, allowed),
        mem=min(memory, allowed * per_core),
        gpus=int(min(node.gpus, limits.gpus / nodes)) if booking.gpus else 0,
        lfs=node.lfs or math.inf,
    )
