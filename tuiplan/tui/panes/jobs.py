"""Jobs: planned, waiting, running and ended, the user's others among them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from tuiplan.inputs.text import values
from tuiplan.model.job import Job, JobState
from tuiplan.model.requests.selection import Selection
from tuiplan.model.units import format_grams, format_scaled, local_time
from tuiplan.rules.naming import label_of
from tuiplan.tui.panes.filtering import FilteredPane, Terms, parse_terms
from tuiplan.tui.panes.pane import Target
from tuiplan.tui.widgets import marks
from tuiplan.tui.widgets.table import Column, Rows, VirtualTable
from tuiplan.views.home_view import HomeView
from tuiplan.views.status import imbalance_of, time_used

_COLUMNS = (
    Column("job", 5, right=True),
    Column("scheduler", 10, needs=116),
    Column("name", 0),
    Column("queue", 9, needs=100),
    Column("state", 11),
    Column("nodes", 5, right=True, needs=110),
    Column("cores", 5, right=True),
    Column("tasks", 6, right=True, needs=90),
    Column("time/limit", 12, right=True),
    Column("", 5, needs=150),
    Column("imbal", 5, right=True),
    Column("HS06-s", 7, right=True),
    Column("CO2", 8, right=True),
    Column("reason", 0, needs=130),
)


def why(job: Job) -> str:
    start = (
        f"; may start at {local_time(job.expected_start)[5:]}"
        if job.expected_start and job.live
        else ""
    )
    return (job.reason or ("it finds out how long tasks take" if job.scouts else "")) + start


class JobsPane(FilteredPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("z", "fold", "Fold array", show=False),
        Binding("u", "app.poll", "Update"),
    ]

    def __init__(
        self, *, states: Sequence[str] = (), ours: bool = False, id: str | None = None
    ) -> None:
        super().__init__(id=id)
        self._states, self._ours = states, ours
        self._terms: Terms = {}
        self._unfolded: set[str] = set()
        self._known: dict[int, Job] = {}
        self._elements: dict[int, list[int]] = {}  # of each folded array, by its row

    def compose(self) -> ComposeResult:
        yield self.filter_box("state:running queue:regular name")
        empty = (
            "No job is out."
            if self._states
            else (
                "There are no jobs yet. "
                "The daemon plans some for your tasks, and lists your others."
            )
        )
        yield VirtualTable(
            _COLUMNS, self._rows, empty=empty, selectable=not self._states and not self._ours
        )
        yield Static(classes="detail")

    def use_filter(self, text: str) -> None:
        terms = parse_terms(text, ("state", "queue"))
        terms["state"] = [values.one_of(*map(str, JobState))(state) for state in terms["state"]]
        self._terms = terms

    async def load(self) -> None:
        terms, unfolded = self._terms, set(self._unfolded)
        states, queues, words = (
            terms.get("state") or self._states,
            terms.get("queue", ()),
            terms.get("", ()),
        )
        keys = await self.read(
            lambda view: view.job_ids(
                states=states,
                queues=queues,
                words=words,
                unfolded=unfolded,
                ours=self._ours,
            )
        )
        from_the_top, self.from_the_top = self.from_the_top, False
        await self.query_one(VirtualTable).show(keys, from_the_top=from_the_top)
        self._describe()

    async def _rows(self, keys: Sequence[int]) -> Rows:
        return await self.read(lambda view: self._read_rows(view, list(keys)))

    def _read_rows(self, view: HomeView, keys: list[int]) -> Rows:
        found = view.jobs_among(keys)
        arrays: dict[str | None, list[tuple[int, str, int]]] = defaultdict(list)
        for array, number, state, count in view.array_elements(
            list({job.array for job in found if job.array} - self._unfolded)
        ):
            arrays[array].append((number, state, count))
        elements = {
            job.id: [each[0] for each in arrays[job.array]] for job in found if job.array in arrays
        }
        costs = view.accounts(strict=False).by_job(
            [*keys, *(each for own in elements.values() for each in own)],
        )
        kept = {key: job for key, job in self._known.items() if len(self._known) < 2000}
        self._known = kept | {job.id: job for job in found}
        self._elements = {
            key: own for key, own in self._elements.items() if key in kept and key not in keys
        } | elements
        rows = {}
        for job in found:
            own = [costs[each] for each in elements.get(job.id, [job.id]) if each in costs]
            work, grams = (
                (
                    sum(each[name] or 0 for each in own)
                    if any(each[name] is not None for each in own)
                    else None
                )
                for name in ("hs06_seconds", "co2_g")
            )
            rows[job.id] = _cells(
                job,
                view.now,
                *((format_scaled(work), format_grams(grams)) if own else (None, None)),
            )
            if job.id in elements:
                counts = Counter[str]()
                for _, state, count in arrays[job.array or ""]:
                    counts[state] += count
                first = next(
                    (
                        state
                        for state in ("running", "pending", "failed", "timeout")
                        if counts[state]
                    ),
                    job.state,
                )
                rows[job.id][1:3] = [
                    marks.plain(f"{job.array}_*"),
                    marks.plain(f"▸{counts.total()}× {job.name}"),
                ]
                rows[job.id][4], rows[job.id][8], rows[job.id][-1] = (
                    marks.state(first),
                    Text(""),
                    marks.tally(counts),
                )
        return rows

    @property
    def current(self) -> Job | None:
        return self._known.get(self.query_one(VirtualTable).current or 0)

    def on_virtual_table_moved(self) -> None:
        self._describe()

    def _describe(self) -> None:
        table, line = self.query_one(VirtualTable), Text(no_wrap=True, overflow="ellipsis")
        if table.selected_count:
            line.append(f"{table.selected_count:,} selected  ", "bold")
        if (job := self.current) and job.id in self._elements:
            line.append("Enter unfolds  ", "dim").append_text(
                (table.rows.get(job.id) or [Text()])[-1]
            )
        elif job:
            whose = "" if job.managed else " (not tuiplan's)"
            line.append_text(
                marks.plain(
                    f"{job.scheduler_id or ''} {job.name} in {job.queue}{whose}  ".lstrip(), "dim"
                )
            ).append_text(marks.plain(why(job)))
        self.query_one(".detail", Static).update(line, layout=False)

    def on_virtual_table_opened(self) -> None:
        if (job := self.current) and job.id in self._elements:
            self.action_fold()
        elif job:
            self.dashboard.open_job(job.id)

    def action_fold(self) -> None:
        if (job := self.current) and job.array:
            self._unfolded ^= {job.array}
            self.outdate(at_once=True)

    def target(self) -> Target:
        table = self.query_one(VirtualTable)
        rows = table.selection or ([table.current] if table.current else [])
        jobs = [each for row in rows for each in self._elements.get(row, [row])]
        return Target(Selection(jobs=jobs), chosen=bool(table.selected_count))


def _cells(job: Job, now: float, work: str | None, grams: str | None) -> list[Text]:
    imbalance, running = imbalance_of(job), job.state is JobState.RUNNING and job.started
    return [
        Text(str(job.id), "dim"),
        marks.plain(job.scheduler_id),
        marks.plain(label_of(job.name)) if job.managed else marks.plain(f"{job.name}*", "italic"),
        marks.plain(job.queue),
        marks.state(job.state),
        marks.plain(job.nodes),
        marks.plain(job.cores),
        marks.plain(job.tasks),
        Text(time_used(job, now)),
        marks.gauge(now - (job.started or now), job.walltime if running else None),
        marks.plain(imbalance and f"{'~' * (not job.actual_imbalance)}{imbalance:.2f}"),
        marks.plain(work),
        marks.plain(grams),
        marks.plain(why(job)),
    ]
