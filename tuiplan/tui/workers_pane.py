"""The plan, and a job's workers over time."""

import math
from bisect import bisect_right
from typing import ClassVar

import numpy as np
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static

from tuiplan.model.text import plural
from tuiplan.model.units import format_duration
from tuiplan.tui import marks
from tuiplan.tui.jobs_pane import JobsPane
from tuiplan.tui.pane import Pane, Target
from tuiplan.tui.table import Table, text_strip
from tuiplan.views.look import Look
from tuiplan.views.workers import Workers

_NAMES, _LOADS = 15, 8
_COLOURS = {
    "planned": "magenta",
    "done": "green",
    None: "cyan",
    "interrupted": "yellow",
    "sliced": "green",
    "cancelled": "yellow",
}
_SIGNS = {
    "planned": "━",
    "done": "━",
    None: "▸",
    "sliced": "»",
    "interrupted": "↻",
    "cancelled": "–",
}


class Timeline(ScrollView, can_focus=True):
    """Workers are gathered into bands so that all fit, until it is zoomed to a row for each."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]
    shown: Workers | None = None
    zoomed = False

    @property
    def band(self) -> int:
        count = len(self.shown.names) if self.shown else 0
        return 1 if self.zoomed else max(1, math.ceil(count / max(1, self.size.height - 1)))

    def show(self, workers: Workers | None) -> None:
        self.shown = workers
        self.virtual_size = Size(0, math.ceil(len(workers.names) / self.band) + 1 if workers else 0)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        width, workers = self.scrollable_content_region.width, self.shown
        first, cells = (round(self.scroll_y) + y - 1) * self.band, max(4, width - _NAMES - _LOADS)
        line = Text()
        if workers and workers.names and y == 0:
            axis = (
                "0"
                + format_duration(workers.seconds / 2).center(cells - 12)
                + format_duration(workers.seconds).rjust(11)
            )
            line = Text(f"{'worker':<{_NAMES}}{axis}{'load':>{_LOADS}}", "dim")
        elif workers and 0 <= first < len(workers.names):
            last = min(len(workers.names), first + self.band)
            name = workers.names[first] if self.band == 1 else f"{first + 1}-{last}"
            picture = (
                _tasks(workers, first, cells)
                if self.band == 1
                else _band(workers, first, last, cells)
            )
            load = format_duration(float(workers.loads[first:last].max()))
            line = Text.assemble(
                marks.plain(name[: _NAMES - 1].ljust(_NAMES), "dim"), picture, load.rjust(_LOADS)
            )
        return text_strip(self, line, width, self.rich_style)


def _tasks(workers: Workers, worker: int, cells: int) -> Text:
    """Each task as a stretch, with its id where there is room."""
    spans, step = workers.spans[worker], workers.seconds / cells
    line, at = Text(), 0
    while at < cells:
        index = bisect_right(spans, (at + 0.5) * step, key=lambda span: span.start) - 1
        if index < 0 or spans[index].end < at * step + step / 4:
            line.append("·", "dim")
            at += 1
            continue
        span = spans[index]
        length = max(1, min(cells, round(span.end / step)) - at)
        label = f"┣{span.task}" if length > len(str(span.task)) + 1 else "┣" * (length > 1)
        line.append(
            label.ljust(length, _SIGNS.get(span.outcome, "✗")), _COLOURS.get(span.outcome, "red")
        )
        at += length
    return line


def _band(workers: Workers, first: int, last: int, cells: int) -> Text:
    """How many of the band's workers are busy, over time."""
    busy = workers.busy[first:last].mean(axis=0)
    shares = np.interp(np.linspace(0, len(busy) - 1, cells), np.arange(len(busy)), busy)
    colour = "magenta" if workers.predicted else "cyan" if workers.job.open else "green"
    return Text("".join("·░▒▓█"[min(4, math.ceil(4 * share - 0.2))] for share in shares), colour)


class WorkersPane(Pane):
    def __init__(self, job: int | None = None) -> None:
        super().__init__()
        self.job = job

    def compose(self) -> ComposeResult:
        yield Static(classes="summary")
        yield Timeline()

    def _read(self, look: Look) -> Workers | None:
        job = look.job(self.job or 0)
        return look.workers(job) if job and job.managed else None

    async def load(self) -> None:
        self._show(await self.read(self._read, slow=True))

    def _show(self, workers: Workers | None) -> None:
        timeline = self.query_one(Timeline)
        timeline.show(workers)
        text = Text("Workers are shown for tuiplan's own jobs.", "dim")
        if workers and workers.names:
            job = workers.job
            actual = f"{workers.imbalance or 1:.2f} {'so far' if job.open else 'in fact'}, " * (
                not workers.predicted
            )
            count = plural(len(workers.names), "worker") + ", as planned" * workers.predicted
            text = Text.assemble(
                (f"Job {job.id}: {count}. ", "bold"),
                f"Imbalance {actual}{job.imbalance or 1:.2f} predicted; {workers.idle:.0%} idle.\n",
                (
                    (
                        "━ task  ▸ running  ✗ failed  ↻ cut off  · idle"
                        if timeline.band == 1
                        else (
                            f"{timeline.band} workers to a row: "
                            "█ all busy  ▒ half  · idle.  z shows each"
                        )
                    ),
                    "dim",
                ),
            )
        self.query_one(".summary", Static).update(text)

    def zoom(self) -> None:
        timeline = self.query_one(Timeline)
        timeline.zoomed = not timeline.zoomed
        self._show(timeline.shown)


class PlanPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("o", "app.objectives", "Objectives"),
        Binding("z", "zoom", "Zoom", priority=True),
    ]

    def compose(self) -> ComposeResult:
        yield JobsPane(ours=True)
        pane = WorkersPane()
        pane.add_class("box")
        pane.border_title = "Workers"
        yield pane

    def take_focus(self) -> None:
        self.query_one(Table).focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "zoom" or not self.query_one("Input").has_focus

    def on_table_moved(self) -> None:
        pane = self.query_one(WorkersPane)
        if pane.job != (job := self.query_one(Table).current):
            pane.job = job
            pane.outdate(at_once=True)

    def action_zoom(self) -> None:
        self.query_one(WorkersPane).zoom()

    def target(self) -> Target:
        return self.query_one(JobsPane).target()
