"""Where a kind of task could run: an option for each queue that takes it."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.model.machine import Machine, Node, Queue
from tuiplan.model.plan import Booking
from tuiplan.model.task import Needs
from tuiplan.model.text import suggestion
from tuiplan.planning import routing
from tuiplan.planning.booking import Capacity, Unfit, book
from tuiplan.planning.limits import Limits, startup
from tuiplan.rules.limits import narrowed


class Option(NamedTuple):
    queue: Queue
    kind: int
    booking: Booking
    capacity: Capacity
    limits: Limits
    resource_class: str | None
    gpu_model: str | None = None  # that its jobs ask for by name

    @property
    def node(self) -> Node:
        return self.queue.nodes[self.kind]

    @property
    def startup(self) -> float:
        return startup(self.node, max(self.booking.nodes, self.limits.min_nodes))

    @property
    def share(self) -> float:
        booking, node = self.booking, self.node
        cores = booking.ranks * (booking.cpus or booking.threads) / node.cores
        return max(cores, booking.mem / (node.memory or math.inf), booking.gpus / (node.gpus or 1))


def queues_for(needs: Needs, machine: Machine) -> list[Queue]:
    """Raises Unfit if the task names a queue that there is not, or must name one."""
    if needs.queue is None and not machine.use_queues:
        why = "the site has no default queue"
        if machine.default_queue:
            why = f"the site's default queue, {machine.default_queue}, is for debugging"
        raise Unfit(
            f"{why}: name one with --queue, or set use_queues in the machine file "
            f"(there are {', '.join(machine.queues) or 'none'})"
        )
    names = machine.use_queues if needs.queue is None else (needs.queue,)
    for name in names:
        if name not in machine.queues:
            hint = suggestion(name, machine.queues) or f": there are {', '.join(machine.queues)}"
            raise Unfit(f"there is no queue {name}{hint}")
    ends = [end for name in names for end in _destinations(machine.queues[name], machine)]
    return [narrowed(machine, end, needs.account, needs.directives) for end in ends]


def _destinations(queue: Queue, machine: Machine) -> list[Queue]:
    """Jobs for a routing queue are shaped for one of its destinations, within its own limits."""
    return [
        replace(end, closed=queue.closed, via=queue.name, account=queue.account or end.account)
        for end in (machine.queues[name] for name in queue.routes if name in machine.queues)
    ] or [queue]


def options(needs: Needs, machine: Machine, least_mem: int = 0) -> list[Option]:
    """For each queue, its most frugal kind of node. Raises Unfit if there is none."""
    found, reasons = [], []
    for queue in queues_for(needs, machine):
        fitting, unfit = [], [f"the size of the nodes of queue {queue.name} is not known"]
        # The best equipped comes last, and so gives the reason.
        kinds = sorted(enumerate(queue.nodes), key=lambda kind: _equipment(kind[1], needs))
        for kind, node in kinds:
            try:
                fitting.append(_option(needs, machine, queue, kind, node, least_mem))
            except Unfit as error:
                unfit.append(str(error))
        if fitting:
            found.append(min(fitting, key=_extravagance))
        else:
            reasons.append(unfit[-1])
    if not found:
        raise Unfit("; ".join(reasons[:3]))
    return found


def _equipment(node: Node, needs: Needs) -> tuple[int, int, int]:
    return node.gpus if needs.gpus else 0, node.memory or 0, node.cores


def _option(
    needs: Needs, machine: Machine, queue: Queue, kind: int, node: Node, least_mem: int
) -> Option:
    booking, capacity = book(needs, machine, queue, node, least_mem)
    cores = booking.ranks * booking.threads
    asked = max(routing.memory_need(needs, booking.ranks, cores) or 0, least_mem)
    task_class = routing.resource_class(machine.classes, cores, asked)
    if reason := routing.refusal(machine, queue, needs, task_class):
        raise Unfit(reason)
    limits = Limits.of(machine, queue, node)
    return Option(
        queue,
        kind,
        booking,
        capacity,
        limits,
        task_class if machine.classes else None,
        needs.gpu_model,
    )


def _extravagance(option: Option) -> tuple[bool, bool, float, float]:
    """Leave GPUs and rare nodes to those who need them, and prefer one node to several."""
    node = option.node
    idle_gpus = bool(node.gpus) and not option.booking.gpus
    core_seconds = round(option.share * node.cores * node.time_factor, 6)
    return idle_gpus, option.booking.nodes > 1, core_seconds, -(node.count or math.inf)
