"""A job in a simulated cluster."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Run(NamedTuple):
    start: float
    end: float
    where: str  # a partition's name, or a list of nodes where nodes are told apart
    failed: bool


@dataclass(slots=True, eq=False)
class SimJob:
    name: str
    submit: float
    run: float  # what it really needs
    request: float
    nodes: int
    user: str = ""
    project: str = ""
    queue: str = "default"
    priority: float = 0
    # What the simulation makes of it.
    number: int = 0  # in the order of submission
    queued: float = 0  # since when it waits; a failure sends it to the rear
    left: float = 0  # of `run`, which a checkpoint shortens
    start: float | None = None  # of the run under way
    units: list[int] = field(default_factory=list)
    where: str = ""
    runs: list[Run] = field(default_factory=list)

    @property
    def wait(self) -> float:
        return self.runs[-1].end - self.submit - sum(run.end - run.start for run in self.runs)
