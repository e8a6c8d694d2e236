"""Describes the user's job that this process is in, by its scheduler's variables."""

import os
import warnings

from tuiplan.model.errors import InputError
from tuiplan.model.site.machine import SchedulerName
from tuiplan.model.site.traits import DECLARED, NO_SCHEDULER, Traits, traits_of
from tuiplan.resources.allocation import count_in
from tuiplan.schedulers import quantities


def _value(variable: str | None) -> str | None:
    return os.environ.get(variable) if variable else None


def job() -> tuple[SchedulerName, str]:
    """Return the job's scheduler and its id."""
    for name in DECLARED:
        traits = traits_of(name)
        signs = traits.sign_variables
        if (job_id := _value(traits.id_variable)) and (not signs or any(map(_value, signs))):
            return name, job_id
    if job_id := _value("LSB_JOBID") or _value("PJM_JOBID"):
        warnings.warn("under LSF and PJM only this host's cores are used", stacklevel=2)
        return NO_SCHEDULER, job_id
    raise InputError(
        "--here is for use inside a batch or interactive job, and this shell is in none"
    )


def element_id(traits: Traits) -> str:
    """Return what a poll calls the job, if it is an element of an array."""
    return "_".join(_value(variable) or "" for variable in traits.array_variables)


def queue(traits: Traits) -> str | None:
    return _value(traits.queue_variable)


def end(traits: Traits) -> float | None:
    return quantities.moment(_value(traits.end_variable))


def memory(traits: Traits, cores: int | None) -> int | None:
    """Return the MB on each node. `cores` is what each node has, if all have the same."""
    each_node, each_core = (
        count_in(os.environ, variable) if variable and _value(variable) != "0" else None
        for variable in (traits.node_memory_variable, traits.core_memory_variable)
    )
    return each_node or (each_core * cores if each_core and cores else None)


def is_remote(traits: Traits) -> bool:
    """Whether this process is on a host outside the job, as under salloc."""
    return bool(traits.host_variable) and not _value(traits.host_variable)
