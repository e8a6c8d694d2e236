"""The options of qsub that ask for a job's shape, merged by meaning with the user's own.

The plan decides a job's queue, slots and time. Of memory and GPUs the job asks for the more, and
all else that the user names is kept.
"""

import math
from collections.abc import Iterator

from tuiplan.model.site.machine import Machine
from tuiplan.schedulers import qsub, quantities
from tuiplan.schedulers.protocol import JobRequest
from tuiplan.schedulers.qsub import Destination, QsubOption, last_value, settings_in, spelt
from tuiplan.schedulers.script import own_directives
from tuiplan.schedulers.sge.listings import Settings, megabytes

PREFIX = "#$"


def options_of(request: JobRequest, machine: Machine) -> list[str]:
    shape, asked = request.shape, qsub.destination_of(request.shape, machine)
    hard, wishes = hard_and_soft(own_directives(request, machine))
    several = shape.nodes > 1
    per_host = asked.node.cores if several else shape.cores
    slots = per_host * shape.nodes
    named = (last_value(hard, "-pe") or "").partition(" ")[0]
    environment = (several and asked.queue.spanning_environment) or named
    environment = environment or asked.queue.parallel_environment or ""
    ours = {
        "-N": request.name,
        "-q": asked.queue.partition or asked.queue.name,
        **({"-P": shape.account} if shape.account else {}),
        **({"-pe": f"{environment} {slots}"} if named or (environment and slots > 1) else {}),
        **({} if last_value(hard, "-m") else {"-m": "n"}),
        **({} if last_value(hard, "-w") else {"-w": "e"}),  # or a job over a limit waits for ever
        "-notify": "",  # or it is killed unwarned
        "-r": "n",
        "-S": "/bin/bash",
        # The script writes its own output, as Grid Engine would expand a $HOME in the path.
        "-j": "y",
        "-o": "/dev/null",
    }
    lists = [option.value for option in hard if option.flag == "-l"]
    given = settings_in([*lists, asked.queue.constraint, asked.node.constraint])
    resources = given | dict(_booked(asked, per_host, given, machine.requests))
    resources["h_rt"] = quantities.clock(shape.walltime)
    if (several or shape.exclusive) and "exclusive" in machine.requests:
        resources[machine.requests["exclusive"]] = "true"
    if request.avoid:
        wanted = [f"({resources.pop(name)})" for name in ("h", "hostname") if name in resources]
        resources["h"] = "&".join([*wanted, *(f"!{host}" for host in request.avoid)])
    return [
        *(str(option) for option in hard if option.flag not in (*ours, "-l", "-e")),
        *(str(QsubOption(*option)) for option in ours.items()),
        *(f"-l {resource}" for resource in spelt(resources)),
        *(f"-soft {wish}" for wish in wishes),
    ]


def hard_and_soft(directives: list[str]) -> tuple[list[QsubOption], list[QsubOption]]:
    """Split off wishes: the resources and queues from `-soft` to the end of its line."""
    hard: list[QsubOption] = []
    wishes: list[QsubOption] = []
    for line in directives:
        soft = False
        for option in qsub.options_in([line], PREFIX, one_letter=False):
            if option.flag in ("-soft", "-hard"):
                soft = option.flag == "-soft"
            else:
                (wishes if soft and option.flag in ("-l", "-q") else hard).append(option)
    return hard, wishes


def _booked(
    asked: Destination, slots: int, given: Settings, names: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Yield what the job needs on each host, where the user has not asked for as much."""
    for per, among in (("slot", slots), ("job", 1)):
        memory, gpus = math.ceil((asked.memory or 0) / among), asked.gpus / among
        if (name := names.get(f"memory_per_{per}")) and memory > (megabytes(given.get(name)) or 0):
            yield name, f"{memory}M"
        if (name := names.get(f"gpus_per_{per}")) and gpus > (number(given.get(name)) or 0):
            # Rounded down, as the slots' parts must not add up to more than a host has.
            yield name, f"{math.floor(gpus * 1e6) / 1e6:.10g}"
    if asked.gpu_model and "gpu_model" in names:
        yield names["gpu_model"], asked.gpu_model


def number(text: str | None) -> float | None:
    return float(text) if text and text.replace(".", "", 1).isdecimal() else None
