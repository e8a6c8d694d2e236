"""The overview: how far the work is, when it will end, what is wrong, and what it has cost."""

from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static

from tuiplan.model.units import (
    format_grams,
    format_number,
    format_scaled,
    local_time,
)
from tuiplan.tui.panes.jobs import JobsPane
from tuiplan.tui.panes.pane import Pane
from tuiplan.tui.panes.progress import Progress
from tuiplan.tui.widgets import marks
from tuiplan.views.home_view import Event, HomeView

_SHORT = 26  # lines, below which the events give way to the progress


class _Now(NamedTuple):
    tasks: dict[str, int]
    jobs: dict[str, int]
    events: list[Event]


def _read(view: HomeView) -> _Now:
    return _Now(view.counts(), view.job_counts(), view.events(60))


class Overview(Pane):
    # These work in every view, but only this one's footer has room for them.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "app.add", "Add"),
        Binding("p", "app.pause", "Pause"),
        Binding("plus", "app.speed(2)", "Speed", key_display="+-"),
    ]

    def compose(self) -> ComposeResult:
        with Vertical(id="totals", classes="box") as box:
            box.border_title = "Now"
            yield Static(id="counts")
            yield _Cost()
        with VerticalScroll(id="groups", classes="box") as box:
            box.border_title = "Progress"
            yield Progress()
        yield _Trouble()
        with Vertical(id="out", classes="box") as box:
            box.border_title = "Jobs"
            yield JobsPane(states=("running", "pending", "unknown", "planned"))
        with VerticalScroll(id="news", classes="box") as box:
            box.border_title = "Events"
            yield Static(id="events")

    async def load(self) -> None:
        self.set_class(self.size.height < _SHORT, "short")
        now = await self.read(_read)
        counts = Text("\n", no_wrap=True, overflow="ellipsis").join(
            Text.assemble((f"{name:<7}", "bold"), marks.tally(own, self.size.width - 4, indent=7))
            for name, own in (("Tasks", now.tasks), ("Jobs", now.jobs))
        )
        self.query_one("#counts", Static).update(counts)
        self.query_one("#out").display = self.size.height >= 32 and bool(
            sum(now.tasks.values()) + sum(now.jobs.values())
        )
        lines = [
            Text.assemble(
                (local_time(at, seconds=True)[5:] + "  ", "dim"),
                marks.plain(
                    {"info": "", "warning": "! "}.get(level, "✗ ") + text,
                    {"info": "", "warning": "yellow"}.get(level, "red"),
                ),
            )
            for _, at, level, _, text in now.events
        ]
        self.query_one("#events", Static).update(
            Text("\n").join(lines) if lines else Text("Nothing has happened yet.", "dim")
        )


class _Cost(Pane):
    """Apart, since it takes a while with many jobs."""

    def compose(self) -> ComposeResult:
        yield Static(Text.assemble(("Cost   ", "bold"), ("counting", "dim")))

    async def load(self) -> None:
        def read(view: HomeView) -> tuple[dict[str, float | None], bool]:
            accounts = view.accounts(strict=False)
            return accounts.totals(), accounts.on_the_world_average

        cost, on_average = await self.read(read, slow=True)
        figures = (
            f"{format_number(cost['core_hours'])} core-hours  "
            f"{format_scaled(cost['hs06_seconds'])} HS06-s  {format_grams(cost['co2_g'])} CO2"
        )
        basis = " (world average)" if on_average and cost["co2_g"] else ""
        self.query_one(Static).update(Text.assemble(("Cost   ", "bold"), figures, (basis, "dim")))


class _Trouble(Pane):
    def compose(self) -> ComposeResult:
        yield Static()

    async def load(self) -> None:
        most = 2 if self.app.size.height < 32 else 4
        causes = await self.read(lambda view: view.causes(most), slow=True)
        lines = [marks.cause(*each) for each in causes]
        shown = self.query_one(Static)
        shown.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines))
        shown.set_class(bool(lines), "box")
        shown.display = bool(lines)
        shown.border_title = "Trouble: w says why, r resubmits"
