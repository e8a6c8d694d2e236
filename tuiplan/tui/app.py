"""The dashboard. It reads the home and sends actions, and never calls a scheduler."""

import gc
import os
import sys
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from tuiplan.home.paths import Home
from tuiplan.model.errors import InputError, TuiplanError
from tuiplan.model.notes import EventKind
from tuiplan.model.text import sentence
from tuiplan.model.units import format_duration, local_time
from tuiplan.tui.base_app import BaseApp
from tuiplan.tui.details import JobScreen, TaskScreen
from tuiplan.tui.flows import changes
from tuiplan.tui.panes.accounting import AccountingPane
from tuiplan.tui.panes.jobs import JobsPane
from tuiplan.tui.panes.log import LogPane
from tuiplan.tui.panes.overview import Overview
from tuiplan.tui.panes.pane import Pane, Target
from tuiplan.tui.panes.queues import QueuesPane
from tuiplan.tui.panes.tabs import Tabbed
from tuiplan.tui.panes.tasks import TasksPane
from tuiplan.tui.panes.workers import PlanPane
from tuiplan.tui.widgets import marks
from tuiplan.tui.widgets.dialogs import Help
from tuiplan.tui.widgets.footer import Footer
from tuiplan.views.home_view import Event, HomeView
from tuiplan.views.status import Status

if TYPE_CHECKING:
    from tuiplan.demo.scenario import Demo
    from tuiplan.tui.tour import Tour

_READ_EVERY = 1  # seconds
_CLOCK_STEP = 15  # seconds between redraws for time alone, while something runs
_TIDY_EVERY = 30  # seconds. Python itself leaves unused renderings until they are tens of MB
_COMMANDS = (
    ("Why", "What holds the row up, or all the work, and what mends that", "why"),
    ("Resubmit", "The selection, or all failed tasks", "resubmit"),
    ("Resubmit with changes", "With a new command or any field", "resubmit(True)"),
    ("Cancel", "The selection, or all unfinished tasks", "cancel"),
    ("Forget", "Take the selected tasks out of every listing", "forget"),
    ("Campaigns", "Show one, or pause or resume it", "campaigns"),
    ("Pause or resume submission", "Jobs that are out go on", "pause"),
    ("Add a task file", "Shell lines, CSV, JSON or TOML", "add"),
    ("Start the daemon", "It submits and follows jobs", "daemon"),
    ("Update the queue data", "The daemon asks the scheduler now", "poll"),
    ("Compare objectives", "Cost, balanced or time", "objectives"),
    ("Help", "All keys", "help"),
)
_NOT_IN_DIALOGS = {"resume", "speed", *(action for _, _, action in _COMMANDS)}


def _age(seconds: float) -> str:
    whole = max(0, int(seconds))
    return format_duration(whole if whole < 120 else whole // 60 * 60)


class Dashboard(BaseApp):
    TITLE = "tuiplan"
    CSS_PATH = "dashboard.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("d", "daemon", "Start daemon"),
        Binding("w", "why", "Why"),
        Binding("r", "resubmit", "Resubmit"),
        Binding("R", "resubmit(True)", "Resubmit with changes", show=False),
        Binding("c", "cancel", "Cancel"),
        Binding("p", "pause", "Pause", show=False),
        Binding("p", "resume", "Resume"),
        Binding("u", "poll", "Update", show=False),
        Binding("C", "campaigns", "Campaigns", show=False),
        Binding("a", "add", "Add", show=False),
        Binding("o", "objectives", "Objectives", show=False),
        Binding("plus,equals_sign", "speed(2)", "Speed", show=False),
        Binding("minus", "speed(0.5)", show=False),
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, home: Home, demo: "Demo | None" = None, *, guided: bool = False) -> None:
        super().__init__(home)
        self._guided = guided
        self._tour: Tour | None = None
        self.demo = demo
        self._stamp: object = None
        self._job_counts: tuple[object, dict[str, int]] = (None, {})
        self._lines: object = None
        self._last_event: int | None = None
        self._is_reading = False
        self._top, self._banner = Static(id="top"), Static(id="banner")
        self._tabs = Tabbed(
            {
                "Overview": Overview(),
                "Queues": QueuesPane(),
                "Jobs": JobsPane(),
                "Plan": PlanPane(),
                "Tasks": TasksPane(),
                "Accounting": AccountingPane(),
            }
        )

    def compose(self) -> ComposeResult:
        yield self._top
        yield Static(id="caption")
        yield self._banner
        yield self._tabs
        yield Footer()

    def on_mount(self) -> None:
        light = os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
        if light and "TEXTUAL_THEME" not in os.environ:
            self.theme = "textual-light"
        self.animation_level = "none"  # over ssh it only costs
        self.read_again()
        self.set_interval(_READ_EVERY / 2 if self.demo else _READ_EVERY, self.read_again)
        self.set_interval(_TIDY_EVERY, self._tidy)
        if self._guided:
            from tuiplan.tui.tour import Tour

            self._tour = Tour(self, self.query_one("#caption", Static))
            self.run_worker(self._tour.run())

    async def on_event(self, event: events.Event) -> None:
        if self._tour and isinstance(event, events.Key | events.MouseDown):
            self._tour.is_leading = False
        await super().on_event(event)

    def _tidy(self) -> None:
        gc.collect()  # Textual's timers cannot call a builtin directly

    def on_unmount(self) -> None:
        self.source.close()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if screen is self.screen_stack[0]:
            for at, title in enumerate(self._tabs.titles):
                yield SystemCommand(title, "Show this view", partial(self._tabs.action_show, at))
        for title, meaning, action in _COMMANDS:
            yield SystemCommand(title, meaning, partial(self.run_action, action))
        for command in super().get_system_commands(screen):
            if command.title in ("Theme", "Quit"):
                yield command

    # Keeping up with the home.

    def read_again(self) -> None:
        if not self._is_reading:
            self._is_reading = True
            self.run_worker(self._refresh_status())

    def _read(self, view: HomeView) -> tuple[Status, object, list[Event], str]:
        """Return the status, a stamp that changes with the home, new events and the machine."""
        version, (counted_at, job_counts) = view.version, self._job_counts
        status = view.status(job_counts if version == counted_at else None)
        self._job_counts = (version, status.jobs)
        clock = (
            status.now // _CLOCK_STEP if status.jobs["running"] + status.jobs["pending"] else None
        )
        stamp = (version, clock, status.driven, status.trouble, self.source.machine_stamp())
        machine = view.machine
        name = machine.name if machine.queues else ""
        if machine.queues and name != machine.scheduler:
            name += f" ({machine.scheduler})"
        return status, stamp, view.events(5, self._last_event or 0), name

    async def _refresh_status(self) -> None:
        try:
            status, stamp, events, machine = await self.source.read(self._read)
        except (TuiplanError, OSError) as error:
            self._show_lines(Text(" tuiplan", "bold"), str(error))
            return
        finally:
            self._is_reading = False
        before, self.status = self.status, status
        if not before or (before.paused, before.driven) != (status.paused, status.driven):
            self.refresh_bindings()
        if self._last_event is not None:
            for event in events:
                if event.kind == EventKind.JOB_RESUBMISSION:
                    self.tell(event.text)
        self._last_event = events[0].id if events else self._last_event or 0
        self._show_lines(self._top_line(status, machine), self._trouble(status))
        for pane in (pane for screen in self.screen_stack for pane in screen.query(Pane)):
            if stamp != self._stamp or isinstance(pane, LogPane):
                pane.outdate()
            pane.catch_up()
        self._stamp = stamp

    def _top_line(self, status: Status, machine: str) -> Text:
        if self.demo:
            health = Text.assemble(
                (" SIMULATED ", "bold reverse yellow"),
                f" {local_time(status.now).split()[-1]} at {self.demo.speed:g}× ",
            )
        else:
            age = status.polled and _age(status.now - status.polled)
            running = "○ no daemon"
            if status.driven and status.heartbeat:
                driver = "daemon" if status.daemon_runs else "command"
                running = f"● {driver} on {status.heartbeat.host}"
            health = Text.assemble(
                marks.plain(running, "green" if status.driven else "yellow"),
                (f"  queue data {age} old " if age else " ", "dim"),
            )
        left = Text.assemble((" tuiplan  ", "bold"), marks.plain(machine))
        left.truncate(max(10, self.size.width - health.cell_len), pad=True)
        return Text.assemble(left, health, no_wrap=True)

    def _trouble(self, status: Status) -> str | None:
        if self.demo and self.demo.fault:
            return f"The simulation has stopped: {self.demo.fault!r}"
        if self.source.machine_problem:
            return self.source.machine_problem
        if status.trouble:
            return sentence(status.trouble)
        if not status.driven and not status.paused and not self.demo:
            return "No daemon runs, so nothing is submitted or followed. Press d to start it."
        if status.waiting_because and status.paused:
            return f"{sentence(status.waiting_because)} Or press p."
        return status.waiting_because and sentence(status.waiting_because)

    def _show_lines(self, top: Text, trouble: str | None) -> None:
        if (top, trouble) != self._lines:
            self._lines = (top, trouble)
            self._top.update(top, layout=False)
            self._banner.update(marks.plain(f"! {trouble}" if trouble else ""))
            self._banner.display = bool(trouble)

    # For panes and flows.

    def open_job(self, job: int) -> None:
        async def opened() -> None:
            if row := await self.source.read(lambda view: view.job(job)):
                await self.push_screen(JobScreen(job, ours=row.managed))

        self.attempt(opened())

    def open_task(self, task: int) -> None:
        self.push_screen(TaskScreen(task))

    async def show_campaign(self, name: str) -> None:
        while len(self.screen_stack) > 1:
            await self.pop_screen()
        await self._tabs.action_show(self._tabs.titles.index("Tasks"))
        self._tabs.query_one(TasksPane).show_campaign(name)

    def _on_target(self, flow: Callable[[BaseApp, Target], Awaitable[None]]) -> None:
        """Run a flow on the rows that are selected at this moment."""
        screen = self.screen
        holder = screen if isinstance(screen, JobScreen | TaskScreen) else self._tabs.current
        target = holder.target()

        async def run() -> None:
            await flow(self, await self.source.read(target.with_elements))

        self.attempt(run())

    def acted(self) -> None:
        for screen in self.screen_stack:
            for tabs in screen.query(Tabbed):
                tabs.current.acted()

    # Keys.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        status = self.status
        if action in _NOT_IN_DIALOGS and isinstance(self.screen, ModalScreen):
            return False
        return {
            "daemon": not self.demo and not (status and status.daemon_runs),
            "pause": not (status and status.paused),
            "resume": bool(status and status.paused),
            "speed": bool(self.demo),
        }.get(action, True)

    def action_resubmit(self, changed: bool = False) -> None:
        self._on_target(partial(changes.resubmit, changed=changed))

    def action_why(self) -> None:
        from tuiplan.tui.flows.why import explain  # the first screen does not wait for it

        self._on_target(explain)

    def action_cancel(self) -> None:
        self._on_target(changes.cancel)

    def action_forget(self) -> None:
        self._on_target(changes.forget)

    def action_campaigns(self) -> None:
        self.attempt(changes.choose_campaign(self))

    def action_pause(self) -> None:
        self.attempt(changes.pause_or_resume(self))

    action_resume = action_pause

    def action_add(self) -> None:
        self.attempt(changes.add(self))

    def action_daemon(self) -> None:
        self.attempt(changes.start_daemon(self))

    def action_poll(self) -> None:
        self.attempt(changes.refresh(self))

    def action_objectives(self) -> None:
        self.attempt(changes.choose_objective(self))

    def action_speed(self, factor: float) -> None:
        assert self.demo
        self.demo.speed = min(100_000, max(1, round(self.demo.speed * factor)))
        self.read_again()

    def action_help(self) -> None:
        self.push_screen(Help())


def open_dashboard(home: Home, demo: "Demo | None" = None) -> None:
    if not sys.stdout.isatty():
        raise InputError(
            "the dashboard needs a terminal. "
            "`tuiplan status` prints a summary, and `tuiplan --help` the commands"
        )
    gc.freeze()  # what was imported stays, and looking through it would stall keys
    gc.set_threshold(20_000)
    sys.setswitchinterval(0.0005)  # a key must not wait long for a thread that reads
    if demo:
        demo.start()
    app = Dashboard(home, demo, guided=bool(demo))
    app.run()
    sys.exit(app.return_code)
