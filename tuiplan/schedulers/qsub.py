"""What the programs named qsub share: the form of a user's options, and the site's ways to ask."""

import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from tuiplan.model.job import Shape
from tuiplan.model.site.machine import Machine, Node, Queue

_GPU_MODEL_NAMES = ("gpu_model", "gpu_type", "gputype", "gpu_name")
_QUOTED = r"\"[^\"]*\"|'[^']*'"


class QsubOption(NamedTuple):
    flag: str
    value: str = ""  # as it was written, with its quotes

    def __str__(self) -> str:
        return f"{self.flag} {self.value}".strip()


def options_in(lines: Iterable[str], prefix: str, *, one_letter: bool) -> list[QsubOption]:
    """Read options from lines with comments. A flag of `one_letter` may touch its value."""
    options = []
    for line in lines:
        of_line: list[QsubOption] = []
        for word in re.findall(rf"(?:{_QUOTED}|\S)+", line.strip().removeprefix(prefix)):
            if word.startswith("#"):
                break
            if re.match(r"-[A-Za-z]", word):
                of_line.append(QsubOption(word[:2], word[2:]) if one_letter else QsubOption(word))
            elif of_line:
                flag, value = of_line.pop()
                of_line.append(QsubOption(flag, f"{value} {word}".strip()))
            else:  # qsub will complain of it in its own words
                of_line.append(QsubOption(word))
        options += of_line
    return options


def last_value(options: Iterable[QsubOption], flag: str) -> str | None:
    return {option.flag: option.value.strip("\"'") for option in options}.get(flag)


def settings_in(lists: Iterable[str | None], between: str = ",") -> dict[str, str]:
    """Split lists such as `a=1,b=2` or `a=1:b` by name. The last of a name counts."""
    settings = {}
    for text in lists:
        if re.fullmatch(_QUOTED, text := text or ""):
            text = text[1:-1]
        for part in re.findall(rf"(?:{_QUOTED}|[^{between}])+", text):
            name, _, value = part.partition("=")
            settings[name.strip()] = value.strip()
    return {name: value for name, value in settings.items() if name}


def spelt(settings: dict[str, str]) -> list[str]:
    return [f"{name}={value}" if value else name for name, value in settings.items()]


def gpu_model_among(resources: Container[str]) -> dict[str, str]:
    """Find the site's resource for a GPU's model, as an entry of `Machine.requests`."""
    name = next((name for name in _GPU_MODEL_NAMES if name in resources), None)
    return {"gpu_model": name} if name else {}


class Destination(NamedTuple):
    """Where a job goes, and what it names to the scheduler there."""

    queue: Queue
    route: Queue  # the queue that it is submitted to
    node: Node
    memory: int | None
    per_core: bool  # the site wants memory named for each core
    gpus: int
    gpu_model: str | None


def destination_of(shape: Shape, machine: Machine) -> Destination:
    queue = machine.queues.get(shape.queue) or Queue(name=shape.queue)
    route = machine.queues.get(shape.via or "", queue)
    node = queue.nodes[shape.kind] if shape.kind < len(queue.nodes) else Node(cores=shape.cores)
    memory_way = queue.memory_request or route.memory_request or machine.memory_request
    gpu_way = queue.gpu_request or route.gpu_request or machine.gpu_request
    return Destination(
        queue,
        route,
        node,
        memory=None if memory_way == "none" else shape.memory,
        per_core=memory_way == "per_cpu",
        gpus=0 if gpu_way == "none" else shape.gpus,
        # PBS compares strings by case, so the site's own spelling is the one to ask for.
        gpu_model=shape.gpu_model and (node.gpu_model or shape.gpu_model),
    )
