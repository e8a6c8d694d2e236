"""Accounting: use and CO2 over time, the grid's intensity, and totals."""

import time
from typing import ClassVar, NamedTuple

import numpy as np
from rich.table import Table as Grid
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid as Tiles
from textual.containers import VerticalScroll
from textual.widgets import Static

from tuiplan.accounting.intensity import Series
from tuiplan.model.units import format_fraction, format_grams, format_number, format_scaled
from tuiplan.tui.panes.pane import Pane
from tuiplan.tui.widgets import marks
from tuiplan.views.accounts import reports
from tuiplan.views.home_view import HomeView

_RANGES = (("all time", None), ("30 days", 30 * 86400), ("7 days", 7 * 86400), ("24 hours", 86400))
_TILES = {
    "cores": "Cores in use",
    "grams": "CO2 for each hour",
    "grid": "Grid, g/kWh",
    "basis": "Basis",
    "group": "By group",
    "queue": "By queue",
}


class _Accounts(NamedTuple):
    edges: np.ndarray
    cores: np.ndarray
    grams: np.ndarray
    grid: Series
    now: float
    by: dict[str, reports.Report]


class AccountingPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("t", "range", "Time range")]
    _range = 0

    def compose(self) -> ComposeResult:
        with VerticalScroll(), Tiles():
            for name in ("cores", "grams", "group", "queue", "grid", "basis"):
                tile = Static(id=f"tile-{name}", classes="box")
                tile.border_title = _TILES[name]
                yield tile

    def action_range(self) -> None:
        self._range = (self._range + 1) % len(_RANGES)
        self.outdate(at_once=True)

    def _read(self, view: HomeView, bins: int) -> _Accounts:
        span = _RANGES[self._range][1]
        since = view.now - span if span else -np.inf
        accounts = view.accounts(strict=False)
        by = accounts.several(("group", "queue"), since)
        return _Accounts(*accounts.over_time(since, view.now, bins), accounts.grid, view.now, by)

    async def load(self) -> None:
        if not self.size.width:  # it loads again once it is laid out
            return
        bins, height = max(8, self.size.width // 2 - 15), max(3, self.size.height // 3 - 4)
        found = await self.read(lambda view: self._read(view, bins), slow=True)
        ends = _stamps(found.edges[0], found.edges[-1])
        tiles = {
            "cores": marks.chart(
                found.cores.tolist(),
                height,
                ["cyan"] * bins,
                format_scaled(found.cores.max()),
                ends,
            ),
            "grams": marks.chart(
                found.grams.tolist(),
                height,
                ["yellow"] * bins,
                format_grams(found.grams.max()),
                ends,
            ),
            "grid": _intensity(found.grid, found.now, bins, height),
            "basis": _basis(found.by["group"], found.grid),
            **{
                name: _totals(report, height + 1, self.size.width >= 120)
                for name, report in found.by.items()
            },
        }
        if not found.by["group"].rows:
            tiles["cores"] = tiles["grams"] = Text(
                "No job has run in this time. `tuiplan import` reads past jobs from the scheduler.",
                "dim",
            )
        for name, content in tiles.items():
            self.query_one(f"#tile-{name}", Static).update(content)  # type: ignore[arg-type]
        self.query_one("#tile-cores").border_subtitle = _RANGES[self._range][0]


def _stamps(first: float, last: float) -> tuple[str, str]:
    layout = "%a %H:%M" if last - first < 5 * 86400 else "%Y-%m-%d"
    return time.strftime(layout, time.localtime(first)), time.strftime(layout, time.localtime(last))


def _intensity(grid: Series, now: float, bins: int, height: int) -> Text:
    if len(grid) < 2:
        figure = f"{grid.values[0]:g} g/kWh: " if len(grid) else "Unknown: "
        return Text.assemble(
            marks.plain(figure + grid.source),
            (
                (
                    "\nWith a `source` or a `file` under [carbon] in the machine file, "
                    "this shows the forecast."
                ),
                "dim",
            ),
        )
    last = min(grid.end, now + 48 * 3600)
    moments = np.linspace(max(grid.times[0], min(now, last) - 24 * 3600), last, bins)
    values = grid.at(moments)
    text = marks.chart(
        values.tolist(),
        height - 1,
        ["green" if at <= now else "blue" for at in moments],
        f"{values.max():.0f}",
        _stamps(moments[0], last),
    )
    if moments[0] <= now < last:
        column = min(bins - 1, int(np.searchsorted(moments, now)))
        label = f"▲ now {float(grid.at(now)):.0f}, then forecast"
        label = (
            label if len(label) <= bins - column else label.partition(",")[0][: bins + 2 - column]
        )
        text.append(f"\n{' ' * (9 + column)}{label}")
    return text


def _basis(report: reports.Report, grid: Series) -> Text:
    lines = [
        f"Intensity: {grid.source}",
        *(f"Estimate: {each}" for each in report.estimates if not each.startswith("intensity")),
    ]
    lines += [f"Unknown, and left out: {len(report.unknown):,} jobs"] if report.unknown else []
    return marks.paragraph("\n".join([*lines, *report.notes]), "dim")


def _totals(report: reports.Report, rows: int, wide: bool) -> Grid:
    grid = Grid(box=None, padding=(0, 0, 0, 1), pad_edge=False, expand=True, header_style="dim")
    grid.add_column(report.by, no_wrap=True, ratio=1)
    for title in ("core-h", *(("occupancy", "CPU eff.") if wide else ()), "HS06-s", "CO2"):
        grid.add_column(title, justify="right", no_wrap=True, min_width=9 if wide else None)
    for row in [*report.rows[: max(rows, 6)], report.total | {report.by: "total"}]:
        used = [
            "-" if row[name] is None else format_fraction(row[name])
            for name in ("occupancy", "cpu_efficiency")
        ]
        figures = (
            format_number(row["core_hours"]),
            *(used if wide else ()),
            format_scaled(row["hs06_seconds"]),
            format_grams(row["co2_g"]),
        )
        grid.add_row(marks.plain(row[report.by]), *figures)
    grid.rows[-1].style = "bold"
    return grid
