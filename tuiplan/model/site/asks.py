"""What a task's own directives ask for that each task must have for itself, and not share."""

from pkgutil import resolve_name
from typing import Literal, NamedTuple

from tuiplan.model.site.limits import Counted
from tuiplan.model.site.machine import Machine


class GpuAsk(NamedTuple):
    amount: float
    per: Literal["task", "node", "rank", "core"]
    model: str | None = None
    is_shard: bool = False  # the job gets only a part of the GPU, which goes with no share of cores


class Asks(NamedTuple):
    directives: tuple[str, ...]  # for its job, once the task has booked the GPUs
    gpus: GpuAsk | None = None
    counted: tuple[Counted, ...] = ()


def asks_of(directives: tuple[str, ...], machine: Machine) -> Asks:
    """Read a task's directives in the spelling of the machine's scheduler."""
    if not directives:
        return Asks(directives)
    return resolve_name(machine.traits.reads_directives)(directives, machine)
