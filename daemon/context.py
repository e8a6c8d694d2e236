"""What each step of a tick works with."""

from dataclasses import dataclass

from tuiplan.home.access import Owned
from tuiplan.home.paths import Home
from tuiplan.model.machine import Machine
from tuiplan.schedulers.protocol import Scheduler


@dataclass(frozen=True)
class Context:
    store: Owned
    machine: Machine
    scheduler: Scheduler
    now: float

    @property
    def home(self) -> Home:
        return self.store.home

    def since(self, moment: float | None) -> float:
        """Seconds since then. If the clock was set back, a wait ends rather than lasts for days."""
        return float("inf") if moment is None else abs(self.now - moment)

    def event(self, text: str, level: str = "info") -> None:
        self.store.event(self.now, text, level)
