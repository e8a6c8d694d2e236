"""A job's options for sbatch: ours and the user's, merged so that neither undoes the other."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tuiplan.model.job import Shape
from tuiplan.model.site import directives
from tuiplan.model.site.directives import (
    GPU_FLAGS,
    MEMORY_FLAGS,
    OURS,
    Directive,
    DirectiveSummary,
    Gres,
)
from tuiplan.model.site.machine import ANY_PARTITION, Machine, Node, Queue
from tuiplan.protocol import jobdir
from tuiplan.rules.asking import queue_of
from tuiplan.schedulers import quantities
from tuiplan.schedulers.protocol import JobRequest
from tuiplan.schedulers.script import own_directives

# The plan has kept to these, or they are joined with ours.
_MERGED = {
    *("--partition", "--qos", "--account", "--nodes", "--time", "--constraint", "--exclude"),
    *("--gres", *GPU_FLAGS, *MEMORY_FLAGS),
}


def options_for(request: JobRequest, machine: Machine) -> list[str]:
    shape = request.shape
    for_all_tasks = replace(request, shape=replace(shape, directives=shape.job_directives))
    lines = tuple(own_directives(for_all_tasks, machine))
    queue, wishes = queue_of(shape, machine), directives.summary_of(lines)
    node = queue.nodes[shape.kind] if shape.kind < len(queue.nodes) else Node(cores=shape.cores)
    theirs = [option for option in directives.parse(lines) if option.flag not in {*_MERGED, *OURS}]
    feature = _gpu_feature(shape, node)
    ours = {
        "--job-name": request.name,
        "--partition": None if queue.partition == ANY_PARTITION else queue.partition or queue.name,
        "--qos": queue.qos,
        "--account": queue.account,
        "--constraint": directives.all_of(
            (*wishes.constraints, queue.constraint, node.constraint, feature)
        ),
        "--nodes": shape.nodes,
        **_cores(shape, node, wishes),
        **_memory(shape, queue, wishes),
        **_generic(shape, queue, wishes, _gpu_type(shape, node)),
        "--tmp": node.lfs and shape.lfs and f"{shape.lfs}M",
        "--time": quantities.clock(shape.walltime),
        "--time-min": shape.min_walltime and quantities.clock(shape.min_walltime),
        "--exclude": ",".join([*directives.values_of(lines, "--exclude"), *request.avoid]),
        # Or one task that runs out of memory would end all the others, and the runner.
        "--oom-kill-step": machine.takes_oom_kill_step and "0",
        "--output": _file_pattern(request.directory / jobdir.OUTPUT),
    }
    flags = {"--exclusive": shape.exclusive, "--no-requeue": True, "--no-kill": not shape.launched}
    added = [Directive(flag, str(value)) for flag, value in ours.items() if value]
    added += [Directive(flag) for flag, is_wanted in flags.items() if is_wanted]
    given = {option.flag for option in theirs}
    return list(_spelt([*theirs, *(option for option in added if option.flag not in given)]))


def _cores(shape: Shape, node: Node, wishes: DirectiveSummary) -> dict[str, object]:
    """Ask for cores. A site may allow one task on a core, so threads are never tasks."""
    threads = node.threads_per_core if shape.cores % node.threads_per_core == 0 else 1
    tasks = shape.cores // threads if shape.launched else 1
    return {
        "--ntasks-per-node": tasks,
        "--cpus-per-task": None if shape.launched and threads == 1 else shape.cores // tasks,
        # Or else Slurm would count our whole cores as threads, and give half of them.
        "--threads-per-core": node.cpus_per_core > 1 and not wishes.one_thread and "1",
    }


def _memory(shape: Shape, queue: Queue, wishes: DirectiveSummary) -> dict[str, object]:
    if wishes.memory:
        return {wishes.memory.flag: wishes.memory.value}
    if queue.memory_request == "none":
        return {}
    if queue.memory_request == "per_cpu":
        return {"--mem-per-cpu": shape.memory and f"{max(1, shape.memory // shape.cores)}M"}
    # 0 is all that a node has, which will do only where the plan counts on none in particular.
    return {"--mem": f"{shape.memory}M" if shape.memory else shape.exclusive and "0"}


def _gpu_type(shape: Shape, node: Node) -> str | None:
    """Return the type to ask for, if Slurm knows it. Of hidden nodes, believe the machine file."""
    return shape.gpu_model if node.gpu_types or not node.features else None


def _gpu_feature(shape: Shape, node: Node) -> str | None:
    """Return the feature that names the GPU's model, at sites that have no types."""
    if not shape.gpu_model or node.gpu_types:
        return None
    features = (name for names, _ in node.features for name in names.split(","))
    return next((name for name in features if name.casefold() == shape.gpu_model.casefold()), None)


def _generic(
    shape: Shape, queue: Queue, wishes: DirectiveSummary, model: str | None
) -> dict[str, object]:
    if wishes.gpus:
        flag, gpus = wishes.gpus
        wanted = {flag: gpus._replace(model=model or gpus.model)}
    elif not shape.gpus or queue.gpu_request == "none":
        wanted = {}
    elif queue.gpu_request == "gpus":
        wanted = {"--gpus": Gres("gpu", model, str(shape.gpus * shape.nodes))}
        if shape.nodes > 1:  # or Slurm could spread them unevenly
            wanted["--gpus-per-node"] = Gres("gpu", model, str(shape.gpus))
    else:
        wanted = {"--gres": Gres("gpu", model, str(shape.gpus))}
    generic = ",".join(map(str, filter(None, (*wishes.others, wanted.pop("--gres", None)))))
    counts = {flag: str(gpus).removeprefix("gpu:") for flag, gpus in wanted.items()}
    return {"--gres": generic, **counts}


def _spelt(options: list[Directive]) -> Iterator[str]:
    for flag, value in options:
        if value is None:
            yield flag
        else:  # sbatch finds an optional value only where it touches its flag
            yield flag + ("=" if flag.startswith("--") else "") + _word(value)


def _word(text: str) -> str:
    if not set(text) & set(" \t#'\"\\"):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _file_pattern(path: Path) -> str:
    """Escape a path. Slurm expands %j and its like in it, unless it has a backslash."""
    text = str(path)
    return text.replace("\\", "\\\\") if "\\" in text else text.replace("%", "%%")
