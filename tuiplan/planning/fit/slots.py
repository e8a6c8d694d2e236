"""Counts the tasks that may run at once in a job that must hold a licence or the like for each."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from tuiplan.model.site.limits import Limit, Scope
from tuiplan.model.site.machine import Machine, Node, Queue
from tuiplan.planning import tuning


class Slots(NamedTuple):
    """How many tasks may run at once. Each is infinite if they need no counted resource."""

    on_a_node: float = math.inf
    in_a_job: float = math.inf
    in_all: float = math.inf  # on the whole site

    @property
    def are_limited(self) -> bool:
        return self != Slots()


def slots_for(machine: Machine, queue: Queue, node: Node, limits: Iterable[Limit]) -> Slots:
    """Count the slots. Where the site's stock is not known, a job runs one task at a time."""
    on_a_node = in_a_job = in_all = math.inf
    of_the_site = [limit for limit in limits if limit not in queue.wished]
    for resource, amount, per_node in queue.counted:
        if per_node:
            on_a_node = min(on_a_node, dict(node.consumables).get(resource, 0) // amount)
        else:
            stock = machine.consumables.get(resource, 0) // amount
            in_a_job = min(in_a_job, stock * tuning.PART_OF_LICENCES // 1)
            in_all = min(in_all, stock or math.inf)
        for limit in of_the_site:
            if limit.resource == resource and not (limit.floor or limit.timed):
                if limit.scope is Scope.NODE:
                    on_a_node = min(on_a_node, limit.value // amount)
                else:
                    in_a_job = min(in_a_job, limit.value // amount)
    return Slots(max(1, min(on_a_node, in_a_job)), max(1, in_a_job), in_all)
