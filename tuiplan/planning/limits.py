"""What a queue's limits, the machine's and the user's own caps allow together."""

import math
from dataclasses import dataclass

from tuiplan.model.errors import InputError
from tuiplan.model.machine import Machine, Node, Queue, ceiling
from tuiplan.model.units import format_duration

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

    @classmethod
    def of(cls, machine: Machine, queue: Queue, node: Node) -> "Limits":
        caps = machine.planning
        time = ceiling(queue.max_time, caps.max_time)
        user_nodes = ceiling(queue.user_nodes, machine.user_nodes, usable_count(queue, node))
        user_cores = ceiling(queue.user_cores, machine.user_cores)
        user_gpus = ceiling(queue.user_gpus, machine.user_gpus)
        return cls(
            time=time if math.isinf(time) else time // 60 * 60,
            nodes=ceiling(queue.max_nodes, caps.max_nodes, user_nodes),
            cores=ceiling(queue.max_cores, user_cores),
            gpus=ceiling(queue.max_gpus, user_gpus),
            jobs_at_once=ceiling(
                queue.run_limit, queue.submit_limit, machine.run_limit, machine.submit_limit
            ),
            nodes_at_once=min(user_nodes, user_cores / node.cores),
        )


def check_caps(machine: Machine, queues: list[Queue]) -> None:
    """Refuse caps of the user's that none of the queues in use could honour."""
    caps = machine.planning
    names = ", ".join(queue.name for queue in queues)
    longest = max(ceiling(queue.max_time) for queue in queues)
    widest = max(ceiling(queue.max_nodes) for queue in queues)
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
