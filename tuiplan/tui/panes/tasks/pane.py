"""Tasks: a table to filter, sort and select in, with the log of the one under the cursor."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual.binding import Binding, BindingType

from tuiplan.model.requests.selection import Selection
from tuiplan.model.text import plural
from tuiplan.tui.panes.listing import ListingPane
from tuiplan.tui.panes.log.sources import TaskLog
from tuiplan.tui.panes.tasks.filters import TaskFilter, filter_for
from tuiplan.tui.panes.tasks.tables import AllTasks, Top
from tuiplan.tui.target import Aim, Target
from tuiplan.tui.widgets import marks
from tuiplan.tui.widgets.dialogs import Pick
from tuiplan.tui.widgets.table import Rows, VirtualTable
from tuiplan.views.home_view import HomeView

_EXAMPLE = "text to find, or state:failed !group:fit name:fit-* job:3 host:n1 exit:1"


class TasksPane(ListingPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "top", "Top"),
        Binding("s", "sort", "Sort"),
        Binding("S", "reverse", "Reverse", show=False),
        Binding("f", "causes", "Failures"),
    ]

    def __init__(self, *, job: int | None = None) -> None:
        self._kind = AllTasks()
        table = VirtualTable(self._kind.columns, self._rows, selectable=True)
        super().__init__(table, _EXAMPLE, shows_log=job is None)
        self._job = job
        self._filter = TaskFilter()
        self._order = (self._kind.orders[0], False)

    def use_filter(self, text: str) -> None:
        self._filter = TaskFilter(text)

    def show(self, which: Selection, *, top: bool) -> None:
        if top != isinstance(self._kind, Top):
            self.action_top()
        self.set_filter(filter_for(which))

    def _when_empty(self) -> str:
        if self._filter.is_set:
            return f"No {self._kind.noun} matches. {self._filter.hint or 'Esc clears the filter.'}"
        if isinstance(self._kind, Top):
            return "No task is running. Press t to see all tasks again."
        return (
            "It runs none of tuiplan's tasks."
            if self._job
            else "There are no tasks yet. Press a to add a file."
        )

    async def load(self) -> None:
        kind, wanted, order, job = self._kind, self._filter, self._order, self._job
        from_the_top, self.from_the_top = self.from_the_top, False

        def read(view: HomeView) -> Sequence[int]:
            which = wanted.selection(view)
            if job is None:
                return kind.keys(view, which, *order)
            held = kind.keys(view, replace(which, in_jobs=(job,)), *order)
            return held if held or kind.narrowed(which) else view.tasks_planned_for(job)

        keys = await self.read(read, slow=wanted.is_set or order[0] != "id")
        if kind is self._kind:
            self.table.columns = kind.columns
            self.table.sorted_by = order[0], kind.is_descending(*order)
            self.table.empty = self._when_empty()
            await self.table.show(keys, from_the_top=from_the_top)
            self.on_virtual_table_moved()

    async def _rows(self, keys: Sequence[int]) -> Rows:
        kind = self._kind
        rows = await self.read(lambda view: kind.rows(view, keys))
        return rows if kind is self._kind else {}

    def detail(self) -> Text:
        count = f"{plural(len(self.table.keys), self._kind.noun)}  "
        return Text.assemble((count, "dim"), self.table.last_cell)

    def log_of(self, row: int) -> TaskLog:
        return TaskLog(row)

    def aim(self) -> Aim:
        rows, kind, wanted = self.table.selection_or_current, self._kind, self._filter

        def find(view: HomeView) -> Target:
            """Judge the rows by the filter again, since the table may be behind either."""
            if not (rows and (which := kind.narrowed(wanted.selection(view)))):
                return Target.of_tasks(rows)
            passing = view.task_ids(replace(which, spans=Selection.of_ids(rows).spans))
            if spans := which.spans:
                passing = [task for task in passing if any(a <= task <= z for a, z in spans)]
            return Target.of_tasks(passing)

        return find

    def on_virtual_table_opened(self) -> None:
        self.dashboard.open_task(self.table.current or 0)

    def _sort(self, order: str, is_reversed: bool) -> None:
        self._order, self.from_the_top = (order, is_reversed), True
        self.outdate(at_once=True)

    def on_virtual_table_header_clicked(self, event: VirtualTable.HeaderClicked) -> None:
        if (order := {"command": "name"}.get(event.title, event.title)) in self._kind.orders:
            self._sort(order, self._order == (order, False))

    def action_sort(self) -> None:
        orders = self._kind.orders
        self._sort(orders[(orders.index(self._order[0]) + 1) % len(orders)], False)

    def action_reverse(self) -> None:
        self._sort(self._order[0], not self._order[1])

    def action_top(self) -> None:
        self._kind = AllTasks() if isinstance(self._kind, Top) else Top()
        self.table.start_over(self._kind.columns)
        self._sort(self._kind.orders[0], False)

    def action_causes(self) -> None:
        async def choose() -> None:
            if not (causes := await self.read(lambda view: view.causes(50), slow=True)):
                self.dashboard.tell("No task has failed or is blocked.")
                return
            pick = Pick("Failures by cause", [marks.cause(cause, said) for cause, said in causes])
            if (at := await self.app.push_screen_wait(pick)) is not None:
                cause, _ = causes[at]
                self.show(Selection(states=[cause.state], reasons=[cause.reason]), top=False)

        self.dashboard.attempt(choose())
