"""Which queues may take a task: labels, resource classes and standby, after PanDA's rules."""

import re
from collections.abc import Mapping, Sequence

from tuiplan.model.errors import InputError
from tuiplan.model.machine import Machine, Queue, ResourceClass
from tuiplan.model.task import Needs

UNDEFINED = "Undefined"

_ANALYSIS = ("user", "panda", "anal", "analysis")
_PRODUCTION = ("managed", "prod_test", "prod", "production")
_NEUTRAL = ("install", "ptest", "rc_test", "rc_test2", "rc_alrb")


def label_kind(label: str | None, accepts: str, own: Mapping[str, str] | None = None) -> str | None:
    """`analysis` or `production`. A neutral label takes the queue's kind, an unknown one none."""
    if label is not None and own and label in own:
        return own[label]
    if label in _ANALYSIS:
        return "analysis"
    if label in _PRODUCTION:
        return "production"
    if label in _NEUTRAL:
        return {"analysis": "analysis", "production": "production", "both": "production"}.get(
            accepts
        )
    return None


def task_type_label(task_type: str | None) -> str:
    return "user" if task_type == "anal" else "managed"


def compensated(mb: int | None) -> int | None:
    """The memory by which a task is classed, which keeps borderline ones out of a higher class."""
    return None if mb is None else mb * 9 // 10


def decompensated(mb: int | None) -> int | None:
    return None if mb is None else mb * 10 // 9


def memory_need(needs: Needs, ranks: int, cores: int) -> int | None:
    """MB for the whole task: for each core plus a base, for each rank, or fixed."""
    if needs.mem_per_core is not None:
        return needs.mem_per_core * cores + (needs.mem or 0)
    if needs.mem_per_rank is not None:
        return max(needs.mem_per_rank * ranks, needs.mem or 0)
    return needs.mem


def resource_class(classes: Sequence[ResourceClass], cores: int, mem: int | None) -> str:
    """The first class that matches. A task that names no memory needs none to speak of."""
    per_core = (compensated(mem) or 0) / cores
    for each in classes:
        ranges = (
            (each.min_cores, cores, each.max_cores),
            (each.min_memory_per_core, per_core, each.max_memory_per_core),
        )
        if all((low or 0) <= at and (high is None or at <= high) for low, at, high in ranges):
            return each.name
    return UNDEFINED


def parse_standby(text: str | None) -> dict[str, dict[str, int]]:
    """PanDA's `nStandby=SHARE:CLASS:COUNT|...`, found among other settings, by share and class."""
    match = re.search(r"(?:^|,)nStandby=([^,]*)", text or "")
    shares: dict[str, dict[str, int]] = {}
    for item in match[1].split("|") if match else ():
        if len(fields := item.split(":")) == 3:
            if not re.fullmatch(r"[0-9]{0,9}", fields[2]):
                raise InputError(f"{fields[2]!r} in {item!r} is not a number of jobs")
            shares.setdefault(fields[0], {})[fields[1]] = int(fields[2] or 0)
    return shares


def refusal(machine: Machine, queue: Queue, needs: Needs, task_class: str) -> str | None:
    """Why the queue does not take such a task, if it does not."""
    if queue.closed:
        return f"queue {queue.name} is closed to you: {queue.closed}"
    kind = label_kind(needs.label, queue.accepts, machine.labels)
    if needs.label and queue.accepts not in ("both", kind):
        return f"queue {queue.name} takes only {queue.accepts}, and the label is {needs.label}"
    if queue.classes and task_class not in queue.classes:
        return f"queue {queue.name} takes only {', '.join(queue.classes)}, not class {task_class}"
    return None
