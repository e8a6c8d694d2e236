"""Turns a job's resources, as Snakemake's Slurm plug-in names them, into a task's fields."""

import re
import shlex
from collections.abc import Mapping
from functools import partial
from typing import Any

from tuiplan.model.errors import InputError
from tuiplan.model.site import directives

_SAME = {"slurm_partition": "queue", "slurm_account": "account", "gpu_model": "gpu_model"}
_OPTIONS = {"constraint": "--constraint", "qos": "--qos"}
_NOT_SUPPORTED = ("cluster", "clusters", "slurm_cluster")


def fields_of(threads: int, given: Mapping[str, Any]) -> dict[str, Any]:
    # Snakemake writes "<TBD>" for what depends on a file that is not there yet.
    resources = {name: value for name, value in given.items() if value not in (None, "", "<TBD>")}
    for name in _NOT_SUPPORTED:
        if name in resources:
            raise InputError(f"{name} is not supported: a home belongs to one cluster")
    fields: dict[str, Any] = {
        _SAME[name]: _first(resources[name]) for name in _SAME if name in resources
    }
    options = [_option(_OPTIONS[name], resources[name]) for name in _OPTIONS if name in resources]
    extra = directives.parse([_unquoted(str(resources.get("slurm_extra", "")))])
    options += [flag if value is None else _option(flag, value) for flag, value in extra]
    if runtime := resources.get("runtime"):
        fields["time"] = runtime  # a bare number is minutes to both
    _set_gpus(resources, fields, options)
    _set_processes(threads, resources, fields)
    if per_core := resources.get("mem_mb_per_cpu"):
        fields["mem_per_core"] = per_core
    elif resources.get("mem_mb"):
        fields["mem"] = resources["mem_mb"]
    if options:
        fields["directives"] = sorted(options)
    return fields


def _first(names: object) -> str:
    """Return the first of a list of partitions or accounts, as a task has one of each."""
    return re.split(r"[,\s]+", str(names).strip())[0]


def _unquoted(options: str) -> str:
    """Drop the extra pair of quotes that a profile often has around all options."""
    match = re.fullmatch(r"'([^']*)'|\"([^\"]*)\"", options.strip())
    return match[match.lastindex or 0] if match else options


def _option(flag: str, value: object) -> str:
    return f"{flag}{'=' if flag.startswith('--') else ' '}{shlex.quote(str(value))}"


def _set_gpus(resources: Mapping[str, Any], fields: dict[str, Any], options: list[str]) -> None:
    if gres := str(resources.get("gres", "")):
        if match := re.fullmatch(r"gpu(?::(?!\d+$)([\w.-]+))?(?::(\d+))?", gres):
            fields["gpus"] = int(match[2] or 1)
            if match[1]:
                fields["gpu_model"] = match[1]
        else:
            options.append(_option("--gres", gres))
    if count := max(_count(resources, name) for name in ("gpu", "gpus", "nvidia_gpu")):
        fields["gpus"] = count
    elif "gpu_model" in fields:
        fields.setdefault("gpus", 1)


def _count(resources: Mapping[str, Any], name: str) -> int:
    value = resources.get(name, 0)
    if not re.fullmatch(r"-?\d{1,9}", str(value)):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    return max(0, int(value))  # a negative one tells the Slurm plug-in to leave it out


def _set_processes(threads: int, resources: Mapping[str, Any], fields: dict[str, Any]) -> None:
    count = partial(_count, resources)
    gpus = fields.get("gpus", 0)
    per_gpu = count("cpus_per_gpu") * gpus
    fields["threads"] = count("cpus_per_task") or per_gpu or max(1, threads)
    ranks = (
        count("tasks_per_gpu") * gpus
        or count("tasks")
        or count("tasks_per_node") * max(1, count("nodes"))
    )
    if ranks > 1 and not resources.get("mpi"):
        fields["threads"] *= ranks
    elif ranks > 1:
        # Snakemake runs once, and the rule's own command starts the ranks.
        fields |= {"ranks": ranks, "mpi": False}
        if count("tasks_per_node") or count("nodes"):
            fields["ranks_per_node"] = count("tasks_per_node") or -(-ranks // count("nodes"))
