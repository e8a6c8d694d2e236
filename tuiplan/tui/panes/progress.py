"""A bar for each campaign and group, with its pace and when it will end."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from rich.table import Table as Grid
from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Static

from tuiplan.model.campaign import CampaignStatus
from tuiplan.model.task import UNFINISHED
from tuiplan.model.units import format_scaled
from tuiplan.tui.panes.pane import Pane
from tuiplan.tui.widgets import marks
from tuiplan.views.finish.answer import Finish
from tuiplan.views.home_view import HomeView

if TYPE_CHECKING:
    from tuiplan.views.finish.forecast import Forecast

_GROUPS_SHOWN = 100
_TROUBLES = ("failed", "blocked", "cancelled")

_FIRST_STEPS = Text.from_markup(
    "[b]There are no tasks yet.[/b] Write your commands in a file, one to a line. Then:\n"
    "\n  [b reverse] a [/]  add the file; or in a shell, [b]tuiplan run tasks.sh[/b]\n"
    "  [b reverse] d [/]  start the daemon: it submits the work, and finds your existing jobs\n"
    "  [b reverse] ? [/]  see all keys\n"
    "\nTo watch it all on a simulated cluster first, quit and run [b]tuiplan demo[/b]."
)


class _Row(NamedTuple):
    name: str
    counts: dict[str, int]
    rate: float  # tasks a second
    campaign: str | None = None
    group: str | None = None  # by its label; a row without one is a sum
    paused: bool = False

    def finish(self, forecast: "Forecast") -> Finish | None:
        return forecast.finish(
            lambda group: (
                self.campaign in (None, group.campaign) and self.group in (None, group.label)
            )
        )


def _is_unfinished(counts: dict[str, int]) -> bool:
    return any(counts[state] for state in UNFINISHED)


def _rows(view: HomeView) -> list[_Row]:
    total, groups = view.counts(), view.counts_by_group(_GROUPS_SHOWN)
    rates = view.rates() if total["running"] + total["queued"] else {}
    rates = {
        label: rates.get(label, 0) if counts["running"] + counts["queued"] else 0
        for label, counts in groups.items()
    }
    campaigns = view.campaigns()
    campaigns.sort(key=lambda campaign: not _is_unfinished(campaign.tasks))
    if len(campaigns) > 1:
        rows = [
            row
            for campaign in campaigns[:_GROUPS_SHOWN]
            for row in _campaign_rows(campaign, groups, rates)
        ]
    else:
        paused = any(campaign.paused for campaign in campaigns)
        rows = [
            _Row(label, counts, rates[label], None, label, paused)
            for label, counts in groups.items()
        ]
    return [_Row("all", total, sum(rates.values())), *rows] if len(rows) > 1 else rows


def _campaign_rows(
    campaign: CampaignStatus, groups: dict[str, dict[str, int]], rates: dict[str, float]
) -> Iterator[_Row]:
    """Yield a campaign's rows. One that has ended, or has a single group, takes one."""
    name, prefix, paused = campaign.name, f"{campaign.name}/", bool(campaign.paused)
    labels = [label for label in groups if label.startswith(prefix)]
    yield _Row(name, campaign.tasks, sum(rates[label] for label in labels), name, None, paused)
    if len(labels) > 1 and _is_unfinished(campaign.tasks):
        for label in labels:
            shown = f"  {label.removeprefix(prefix)}"
            yield _Row(shown, groups[label], rates[label], name, label, paused)


def _outlook(row: _Row, finish: Finish | None, now: float) -> Text:
    counts = row.counts
    if not _is_unfinished(counts):
        trouble = next((state for state in _TROUBLES if counts[state]), None)
        return marks.state(trouble or "done", trouble and f"{counts[trouble]:,} {trouble}")
    if row.paused:
        return Text("paused", "yellow")
    if not finish:
        return Text("")
    left = finish.left(now)
    return Text(
        "end unknown" if left == "unknown" else f"{left} left", "" if finish.latest else "dim"
    )


class _ForecastLoader(Pane):
    """Loads the forecast apart, since it takes a while and the bars should not wait."""

    def __init__(self, show: Callable[["Forecast"], None]) -> None:
        super().__init__()
        self._show = show

    async def load(self) -> None:
        status = self.dashboard.status
        if not status or status.unfinished:
            self._show(await self.read(HomeView.forecast, slow=True))


class Progress(Pane):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[_Row] = []
        self._now = 0.0
        self._forecast: Forecast | None = None

    def compose(self) -> ComposeResult:
        yield Static()
        yield _ForecastLoader(self._show_forecast)

    async def load(self) -> None:
        self._rows, self._now = await self.read(lambda view: (_rows(view), view.now))
        self._draw()

    def _show_forecast(self, forecast: "Forecast") -> None:
        self._forecast = forecast
        if self._rows:
            self._draw()

    def _draw(self) -> None:
        rows, forecast = self._rows, self._forecast
        self.query_one(Static).update(self._grid() if rows else _FIRST_STEPS)
        whole = forecast.finish() if forecast and rows and _is_unfinished(rows[0].counts) else None
        self.screen.query_one("#groups").border_subtitle = whole and marks.plain(
            f"Finish {whole.in_words(self._now)}"
        )

    def _grid(self) -> Grid:
        rows, forecast = self._rows, self._forecast
        names = min(24, max(len(row.name) for row in rows))
        figures = 2 * len(f"{sum(rows[0].counts.values()):,}") + 1
        width = max(6, self.size.width - names - figures - 33)
        grid = Grid.grid(padding=(0, 1, 0, 0))  # before 14.3, rich counts a left edge too
        grid.add_column(no_wrap=True, width=names)
        grid.add_column(no_wrap=True, width=width)
        grid.add_column(no_wrap=True, width=figures, justify="right")
        grid.add_column(no_wrap=True, width=7, justify="right")  # the pace
        grid.add_column(no_wrap=True, width=21)  # the outlook
        for row in rows:
            counts = row.counts
            grid.add_row(
                marks.plain(row.name, "" if row.group else "bold"),
                marks.progress(counts, width),
                Text(f"{counts['done']:,}/{sum(counts.values()):,}"),
                Text(f"{format_scaled(row.rate * 3600)}/h" if row.rate else "", "dim"),
                _outlook(row, row.finish(forecast) if forecast else None, self._now),
            )
        return grid
