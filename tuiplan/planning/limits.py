"""What a queue's limits, the machine's and the user's own caps allow together."""

import math
from dataclasses import dataclass

from tuiplan.model.errors import InputError
from tuiplan.model.machine import Machine, Node, Queue, ceiling
from tuiplan.model.units import format_duration
from tuiplan.rules.limits import applying, in_force, tightest

STARTUP_STEP = 200  # each further 200 nodes cost one more start-up
UNKNOWN_WALL = 24 * 3600  # asked for at most, where a queue's limit is unknown or absent
BALANCED_ALLOWANCE = 1.15  # of the cheapest plan's cost
BALANCED_SPARE = 5 * 60  # node-seconds beyond that, so that a small trial goes wide


def startup(node: Node, nodes: int) -> float:
    return node.startup * (1 + nodes // STARTUP_STEP)


def usable_count(queue: Queue, node: Node) -> float:
    """The nodes that can serve a request for this kind: those at least as well equipped."""
    return sum(
        math.inf if other.count is None else other.count
        for other in queue.nodes
        if other.cores >= node.cores
        and other.gpus >= node.gpus
        and (other.memory or math.inf) >= (node.memory or 0)
        and node.constraint in (None, other.constraint)
    )


@dataclass(frozen=True)
class Limits:
    """For jobs on one kind of node in one queue. Infinite where nothing limits."""

    time: float  # whole minutes, in seconds
    nodes: float  # for one job
    cores: float
    gpus: float
    jobs_at_once: float
    nodes_at_once: float
    min_nodes: int = 1
    min_time: float = 0
    memory_per_core: float = math.inf

    @classmethod
    def of(cls, machine: Machine, queue: Queue, node: Node) -> "Limits":
        found = tightest(applying(machine, queue))

        def most(*names: str) -> float:
            return ceiling(*(found[name].value for name in names if name in found))

        caps = machine.planning
        time = ceiling(most("max_time"), caps.max_time)
        user_nodes = min(most("user_nodes", "queued_nodes"), usable_count(queue, node))
        user_cores = most("user_cores", "queued_cores")
        return cls(
            time=time if math.isinf(time) else time // 60 * 60,
            nodes=ceiling(most("max_nodes"), caps.max_nodes, user_nodes),
            cores=min(most("max_cores"), user_cores),
            gpus=most("max_gpus", "user_gpus", "queued_gpus"),
            jobs_at_once=most("run_limit", "submit_limit"),
            nodes_at_once=min(user_nodes, user_cores / node.cores),
            min_nodes=int(found["min_nodes"].value) if "min_nodes" in found else 1,
            min_time=found["min_time"].value if "min_time" in found else 0,
            memory_per_core=most("max_memory_per_core"),
        )


def check_caps(machine: Machine, queues: list[Queue]) -> None:
    """Refuse caps of the user's that none of the queues in use could honour."""
    caps = machine.planning
    names = ", ".join(queue.name for queue in queues)
    limits = [in_force(machine, queue) for queue in queues]
    longest, widest = (
        max(each[name].value if name in each else math.inf for each in limits)
        for name in ("max_time", "max_nodes")
    )
    cores = max((node.cores for queue in queues for node in queue.nodes), default=math.inf)
    if caps.max_time is not None and caps.max_time < 60:
        raise InputError("max_time must be at least a minute, as schedulers count in minutes")
    if caps.max_time is not None and caps.max_time > longest:
        raise InputError(
            f"max_time {format_duration(caps.max_time)} is above the limit of "
            f"queue {names}, {format_duration(longest)}"
        )
    if caps.max_nodes is not None and caps.max_nodes > widest:
        raise InputError(
            f"max_nodes {caps.max_nodes} is above the limit of queue {names}, {widest:.0f}"
        )
    if caps.procs_per_node is not None and caps.procs_per_node > cores:
        raise InputError(
            f"procs_per_node {caps.procs_per_node} is above the {cores} cores of a node in {names}"
        )
