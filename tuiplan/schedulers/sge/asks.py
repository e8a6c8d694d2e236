"""The GPUs and consumable resources that a task's options of qsub ask for."""

from tuiplan.model.site.asks import Asks, GpuAsk
from tuiplan.model.site.limits import Counted
from tuiplan.model.site.machine import Machine
from tuiplan.schedulers.qsub import settings_in
from tuiplan.schedulers.sge.options import hard_and_soft, number


def read(lines: tuple[str, ...], machine: Machine) -> Asks:
    hard, _ = hard_and_soft(list(lines))
    given = settings_in(option.value for option in hard if option.flag == "-l")
    gpus = None
    if count := number(given.get(machine.requests.get("gpus_per_job", ""))):
        gpus = GpuAsk(count, "node")
    elif count := number(given.get(machine.requests.get("gpus_per_slot", ""))):
        gpus = GpuAsk(count, "core")
    counted = [
        Counted(name, 1)
        for name, value in given.items()
        if name in machine.consumables and number(value) != 0
    ]
    return Asks(lines, gpus, tuple(counted))
