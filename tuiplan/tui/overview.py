"""The overview: how far the work is, when it will end, what is wrong, and what it has cost."""

from typing import ClassVar, NamedTuple

from rich.table import Table as Grid
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static

from tuiplan.model.task import UNFINISHED
from tuiplan.model.units import (
    format_duration,
    format_grams,
    format_number,
    format_scaled,
    local_time,
)
from tuiplan.tui import marks
from tuiplan.tui.jobs_pane import JobsPane
from tuiplan.tui.pane import Pane
from tuiplan.views.look import Event, Look

_GROUPS_SHOWN = 100

FIRST_STEPS = Text.from_markup(
    "[b]There are no tasks yet.[/b] Write your commands in a file, one to a line. Then:\n"
    "\n  [b reverse] a [/]  add the file; or in a shell, [b]tuiplan run tasks.sh[/b]\n"
    "  [b reverse] d [/]  start the daemon: it submits the work, and finds your existing jobs\n"
    "  [b reverse] ? [/]  see all keys\n"
    "\nTo watch it all on a simulated cluster first, quit and run [b]tuiplan demo[/b]."
)


class _Progress(NamedTuple):
    groups: dict[str, dict[str, int]]
    total: dict[str, int]
    rates: dict[str, float]
    jobs: dict[str, int]
    events: list[Event]
    now: float


def _read(look: Look) -> _Progress:
    total = look.counts()
    return _Progress(
        groups=look.counts_by_group(_GROUPS_SHOWN),
        total=total,
        rates=look.rates() if total["running"] + total["queued"] else {},
        jobs=look.job_counts(),
        events=look.events(60),
        now=look.now,
    )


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
            yield Static(id="progress")
        yield _Trouble()
        with Vertical(id="out", classes="box") as box:
            box.border_title = "Jobs"
            yield JobsPane(states=("running", "pending", "unknown", "planned"))
        with VerticalScroll(id="news", classes="box") as box:
            box.border_title = "Events"
            yield Static(id="events")

    async def load(self) -> None:
        now = await self.read(_read)
        counts = Text("\n", no_wrap=True, overflow="ellipsis").join(
            Text.assemble((f"{name:<7}", "bold"), marks.tally(own))
            for name, own in (("Tasks", now.total), ("Jobs", now.jobs))
        )
        self.query_one("#counts", Static).update(counts)
        self.query_one("#progress", Static).update(
            self._progress(now) if now.groups else FIRST_STEPS
        )
        self.query_one("#out").display = self.size.height >= 32 and bool(
            now.groups or sum(now.jobs.values())
        )
        lines = [
            Text.assemble(
                (local_time(at, seconds=True)[5:] + "  ", "dim"),
                marks.plain(
                    {"info": "", "warning": "! "}.get(level, "✗ ") + text,
                    {"info": "", "warning": "yellow"}.get(level, "red"),
                ),
            )
            for _, at, level, text in now.events
        ]
        self.query_one("#events", Static).update(
            Text("\n").join(lines) if lines else Text("Nothing has happened yet.", "dim")
        )

    def _progress(self, now: _Progress) -> Grid:
        rows = [
            _Row.of(
                name, counts, now.rates.get(name) if counts["running"] + counts["queued"] else 0
            )
            for name, counts in now.groups.items()
        ]
        if len(rows) > 1:
            whole = _Row.of("all", now.total, sum(row.rate for row in rows))
            rows.insert(0, whole._replace(seconds=max(row.seconds for row in [whole, *rows])))
        names = min(28, max(len(row.name) for row in rows))
        figures = 2 * len(f"{sum(now.total.values()):,}") + 1
        width = max(8, self.size.width - names - figures - 38)
        grid = Grid.grid(padding=(0, 1))
        for at, room in enumerate((names, width, figures, 8, 20)):
            grid.add_column(justify="right" if at in (2, 3) else "left", no_wrap=True, width=room)
        for name, counts, rate, seconds in rows:
            grid.add_row(
                marks.plain(name, "bold" if counts is now.total else ""),
                marks.progress(counts, width),
                Text(f"{counts['done']:,}/{sum(counts.values()):,}"),
                Text(f"{format_scaled(rate * 3600)}/h" if rate else "", "dim"),
                _outlook(counts, seconds, now.now),
            )
        return grid


class _Row(NamedTuple):
    name: str
    counts: dict[str, int]
    rate: float  # tasks a second
    seconds: float  # until it ends; 0 if that is not known

    @classmethod
    def of(cls, name: str, counts: dict[str, int], rate: float | None) -> "_Row":
        left = sum(counts[state] for state in UNFINISHED)
        return cls(name, counts, rate or 0, min(left / rate, 1e9) if rate else 0)


def _outlook(counts: dict[str, int], seconds: float, now: float) -> Text:
    if seconds:
        when = local_time(now + seconds)
        rounded = max(1, round(seconds)) if seconds < 60 else seconds // 60 * 60
        return Text(
            f"ends {when[11:] if seconds < 72_000 else when[5:10]}, in {format_duration(rounded)}"
        )
    if any(counts[state] for state in UNFINISHED):
        return Text(
            "running" if counts["running"] else "in the queue" if counts["queued"] else "waiting",
            "dim",
        )
    trouble = next((state for state in ("failed", "blocked", "cancelled") if counts[state]), None)
    return (
        marks.state(trouble, f"{counts[trouble]:,} {trouble}") if trouble else marks.state("done")
    )


class _Cost(Pane):
    """Apart, since it takes a while with many jobs."""

    def compose(self) -> ComposeResult:
        yield Static(Text.assemble(("Cost   ", "bold"), ("counting", "dim")))

    async def load(self) -> None:
        def read(look: Look) -> tuple[dict[str, float | None], bool]:
            accounts = look.accounts(strict=False)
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
        causes = await self.read(lambda look: look.causes(most), slow=True)
        lines = [marks.cause(*each) for each in causes]
        shown = self.query_one(Static)
        shown.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines))
        shown.set_class(bool(lines), "box")
        shown.display = bool(lines)
        shown.border_title = "Trouble: w says why, r resubmits"
