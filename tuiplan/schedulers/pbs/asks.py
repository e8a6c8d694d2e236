"""The GPUs and counted resources that a task's options of qsub ask for."""

import re

from tuiplan.model.site.asks import Asks, GpuAsk
from tuiplan.model.site.limits import Counted
from tuiplan.model.site.machine import Machine
from tuiplan.schedulers import qsub, quantities
from tuiplan.schedulers.pbs.options import PREFIX

_GPUS = ("ngpus", "gpus")
_LICENCES = ("software", "gres")  # whose values are names
# PBS's own numbers, which are planned for or are no stock that tasks use up.
_NOT_COUNTED = {
    *("walltime", "min_walltime", "max_walltime", "soft_walltime", "cput", "pcput", "nice", "file"),
    *("nodes", "select", "nodect", "ncpus", "mpiprocs", "ompthreads", "procs", "ppn", *_GPUS),
    *("mem", "vmem", "pmem", "pvmem"),
}
_AMOUNT = re.compile(r"(?i)0*[1-9]\d*([kmgtp]?[bw]|[kmgtp])?")


def read(lines: tuple[str, ...], machine: Machine) -> Asks:
    """Read options. An unknown resource with a number or a size is counted, as most are."""
    options = qsub.options_in(lines, PREFIX, one_letter=True)
    of_job = qsub.settings_in(option.value for option in options if option.flag == "-l")
    chunks = (of_job.get(name, "").partition("+")[0] for name in ("select", "nodes"))
    given = of_job | qsub.settings_in(chunks, ":")
    gpus = max(quantities.count(given.get(name)) or 0 for name in _GPUS)
    counted = [
        Counted(name, 1)
        for name, value in given.items()
        if name in _LICENCES or (name not in _NOT_COUNTED and _AMOUNT.fullmatch(value))
        if name != machine.requests.get("gpu_model")
    ]
    return Asks(lines, GpuAsk(gpus, "node") if gpus else None, tuple(counted))
