"""The GPUs, licences and generic resources that a task's options of sbatch ask for."""

from collections.abc import Iterator

from tuiplan.model.site import directives
from tuiplan.model.site.asks import Asks, GpuAsk
from tuiplan.model.site.directives import GPU_FLAGS, Directive, Gres
from tuiplan.model.site.limits import Counted
from tuiplan.model.site.machine import Machine

_PER_TASK = "--tres-per-task"


def read(lines: tuple[str, ...], machine: Machine) -> Asks:
    gpus = _gpus(lines)
    # Where tuiplan itself asks for no GPUs, only the user's own words would get any.
    holders = (machine, *machine.queues.values())
    is_kept = not gpus or gpus.is_shard or any(holder.gpu_request == "none" for holder in holders)
    return Asks(lines if is_kept else _without_gpus(lines), gpus, tuple(_counted(lines)))


def read_with_no_slurm(lines: tuple[str, ...], machine: Machine) -> Asks:
    """Read only GPUs, if the machine has any. A cluster's other options mean nothing here."""
    has_gpus = any(node.gpus for queue in machine.queues.values() for node in queue.nodes)
    gpus = _gpus(lines) if has_gpus else None
    return Asks(lines, gpus and gpus._replace(model=None))


def _per_task(lines: tuple[str, ...]) -> list[Gres]:
    text = directives.value_of(lines, _PER_TASK) or ""
    return [Gres.of(part.replace("=", ":")) for part in text.split(",") if part]


def _gpus(lines: tuple[str, ...]) -> GpuAsk | None:
    wishes = directives.summary_of(lines)
    flag, gres = wishes.gpus or ("", None)
    if gres and gres.number:
        if flag == "--gpus":
            return GpuAsk(gres.number, "task", gres.model)
        return GpuAsk(gres.number, "rank" if flag == "--gpus-per-task" else "node", gres.model)
    for gres in _per_task(lines):
        if gres.name == "gpu" and gres.number:
            return GpuAsk(gres.number, "rank", gres.model)
    return GpuAsk(1, "node", is_shard=True) if wishes.shares_a_gpu else None


def _without_gpus(lines: tuple[str, ...]) -> tuple[str, ...]:
    kept = []
    for flag, value in directives.parse(lines):
        if flag in ("--gres", _PER_TASK) and value:
            parts = value.split(",")
            others = [part for part in parts if Gres.of(part.replace("=", ":")).name != "gpu"]
            if others:
                kept.append(Directive(flag, ",".join(others)))
        elif flag not in GPU_FLAGS:
            kept.append(Directive(flag, value))
    return tuple(map(str, kept))


def _counted(lines: tuple[str, ...]) -> Iterator[Counted]:
    for gres in directives.summary_of(lines).others:
        if gres.number:
            name = ":".join(filter(None, (gres.name, gres.model)))
            yield Counted(f"gres/{name}", gres.number, per_node=True)
    for licence in directives.licences_of(lines):
        if licence.number:
            yield Counted(f"license/{licence.name}", licence.number)
    for tres in _per_task(lines):
        if tres.name not in ("cpu", "gpu"):  # no total is known by this name, so it is not scaled
            yield Counted(f"{tres.name} for each rank", tres.number)
