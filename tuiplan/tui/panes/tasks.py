"""Tasks: a table to filter, sort and select in, and failures by cause."""

import shlex
from collections.abc import Sequence
from typing import ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from tuiplan.inputs.text import values
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import TaskState, TaskStatus
from tuiplan.model.text import plural
from tuiplan.model.units import format_duration
from tuiplan.tui.panes.filtering import FilteredPane, parse_terms
from tuiplan.tui.panes.pane import Target
from tuiplan.tui.widgets import marks
from tuiplan.tui.widgets.dialogs import Pick
from tuiplan.tui.widgets.table import Column, Rows, VirtualTable
from tuiplan.views.home_view import ORDERS, HomeView

_COLUMNS = (
    Column("id", 7, right=True),
    Column("state", 11),
    Column("campaign", 10, needs=140),
    Column("group", 10),
    Column("name", 16, needs=100),
    Column("attempts", 9, right=True, needs=110),
    Column("job", 5, right=True, needs=90),
    Column("host", 10, needs=130),
    Column("time", 7, right=True),
    Column("command", 0),
    Column("reason", 0, needs=120),
)


class TasksPane(FilteredPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "sort", "Sort"),
        Binding("S", "reverse", "Reverse", show=False),
        Binding("f", "causes", "Failures"),
        Binding("x", "app.forget", "Forget", show=False),
    ]

    def __init__(self, *, job: int | None = None) -> None:
        super().__init__()
        self._job = job
        self._filter = Selection()
        self._order = ("id", False)

    def compose(self) -> ComposeResult:
        yield self.filter_box(
            "state:failed campaign:rna group:fit name:fit-* job:3 host:n1 exit:1 word"
        )
        yield VirtualTable(_COLUMNS, self._rows, empty="", selectable=True)
        yield Static(classes="detail")

    def use_filter(self, text: str) -> None:
        terms = parse_terms(
            text, ("state", "campaign", "group", "name", "job", "host", "exit", "reason")
        )
        self._filter = Selection(
            states=tuple(map(values.one_of(*map(str, TaskState)), terms["state"])),
            groups=tuple(terms["group"]),
            campaigns=tuple(terms["campaign"]),
            may_be_new=bool(terms["campaign"]),
            names=tuple(terms["name"]),
            in_jobs=tuple(map(values.whole(), terms["job"])),
            hosts=tuple(terms["host"]),
            exit_codes=tuple(map(values.whole(), terms["exit"])),
            reasons=tuple(terms["reason"]),
            words=tuple(terms[""]),
        )

    def _keys(self, view: HomeView) -> Sequence[int]:
        if self._job is None:
            return view.task_ids(self._filter, *self._order)
        held = view.task_ids(replace(self._filter, in_jobs=(self._job,)), *self._order)
        return held if held or self._filter else view.tasks_planned_for(self._job)

    async def load(self) -> None:
        table, everything = self.table, not self._filter
        from_the_top, self.from_the_top = self.from_the_top, False
        keys = await self.read(self._keys, slow=not everything or self._order[0] != "id")
        table.sorted_by = self._order
        if not everything:
            table.empty = "No task matches. Esc clears the filter."
        elif self._job:
            table.empty = "It has no tasks of tuiplan's."
        else:
            table.empty = "There are no tasks yet. Press a to add a file."
        await table.show(keys, from_the_top=from_the_top)
        self.on_virtual_table_moved()

    async def _rows(self, keys: Sequence[int]) -> Rows:
        return await self.read(
            lambda view: {task.id: _cells(task, view.now) for task in view.tasks_among(list(keys))}
        )

    def on_virtual_table_moved(self) -> None:
        table = self.table
        line = Text(no_wrap=True, overflow="ellipsis")
        line.append(f"{plural(len(table.keys), 'task')}  ", "dim")
        if table.selected_count:
            line.append(f"{table.selected_count:,} selected  ", "bold")
        self.query_one(".detail", Static).update(line.append_text(table.last_cell), layout=False)

    def on_virtual_table_opened(self) -> None:
        self.dashboard.open_task(self.table.current or 0)

    def _sort(self, order: str, descending: bool) -> None:
        self._order, self.from_the_top = (order, descending), True
        self.outdate(at_once=True)

    def on_virtual_table_header_clicked(self, event: VirtualTable.HeaderClicked) -> None:
        if (order := {"command": "name"}.get(event.title, event.title)) in ORDERS:
            self._sort(order, self._order == (order, False))

    def action_sort(self) -> None:
        orders = [*ORDERS, "id"]
        self._sort(orders[orders.index(self._order[0]) + 1], False)

    def action_reverse(self) -> None:
        self._sort(self._order[0], not self._order[1])

    def show_campaign(self, name: str) -> None:
        self.set_filter(f"campaign:{shlex.quote(name)}")

    def action_causes(self) -> None:
        async def choose() -> None:
            if not (causes := await self.read(lambda view: view.causes(50), slow=True)):
                self.dashboard.tell("No task has failed or is blocked.")
                return
            pick = Pick("Failures by cause", [marks.cause(cause, said) for cause, said in causes])
            if (at := await self.app.push_screen_wait(pick)) is not None:
                cause, _ = causes[at]
                self.set_filter(f"state:{cause.state} reason:{shlex.quote(cause.reason)}")

        self.dashboard.attempt(choose())

    def target(self) -> Target:
        rows = self.table.selection_or_current
        return Target(Selection(tasks=rows), chosen=bool(self.table.selected_count))


def _cells(task: TaskStatus, now: float) -> list[Text]:
    end = now if task.state is TaskState.RUNNING else task.ended
    return [
        Text(str(task.id), "dim"),
        marks.state(task.state),
        marks.plain(task.campaign),
        marks.plain(task.group),
        marks.plain(task.name),
        Text(str(task.attempts)),
        marks.plain(task.job),
        marks.plain(task.host),
        marks.plain(format_duration(max(0, end - task.started)) if end and task.started else None),
        marks.plain(task.command),
        marks.plain(task.reason or "", "red" if task.state in ("failed", "blocked") else "dim"),
    ]
