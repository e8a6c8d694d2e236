"""The dashboard. It reads the home and sends actions, and never calls a scheduler."""

import gc
import os
import sys
from collections.abc import Iterable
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

_CLOCK_STEP = 15  # seconds between redraws for time alone, while something runs
_TIDY_EVERY = 30  # seconds. Python itself leaves old drawings until they are tens of MB
_NOT_IN_DIALOGS = (
    "daemon",
    "pause",
    "resume",
    "resubmit",
    "cancel",
    "forget",
    "campaigns",
    "add",
    "objectives",
    "speed",
    "poll",
    "why",
    "help",
)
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
        self._jobs: tuple[object, dict[str, int]] = (None, {})
        self._lines: object = None
        self._last_event: int | None = None
        self._looking = False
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
        self.look_again()
        self.set_interval(0.5 if self.demo else 1, self.look_again)
        self.set_interval(_TIDY_EVERY, self._tidy)
        if self._guided:
            from tuiplan.tui.tour import Tour

            self._tour = Tour(self, self.query_one("#caption", Static))
            self.run_worker(self._tour.run())

    async def on_event(self, event: events.Event) -> None:
        if self._tour and isinstance(event, events.Key | events.MouseDown):
            self._tour.is_led = False
        await super().on_event(event)

    def _tidy(self) -> None:
        gc.collect()  # Textual's timers cannot call a builtin directly

    def on_unmount(self) -> None:
        self.source.close()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for at, title in enumerate(self._tabs.titles if screen is self.screen_stack[0] else ()):
            yield SystemCommand(title, "Show this view", partial(self._tabs.action_show, at))
        for title, meaning, action in _COMMANDS:
            yield SystemCommand(title, meaning, partial(self.run_action, action))
        yield from (
            each for each in super().get_system_commands(screen) if each.title in ("Theme", "Quit")
        )

    # Keeping up with the home.

    def look_again(self) -> None:
        if not self._looking:
            self._looking = True
            self.run_worker(self._look())

    def _read(self, view: HomeView) -> tuple[Status, object, list[Event], str]:
        version = view.version
        now = view.status(self._jobs[1] if version == self._jobs[0] else None)
        self._jobs = (version, now.jobs)
        clock = now.now // _CLOCK_STEP if now.jobs["running"] + now.jobs["pending"] else None
        machine = view.machine
        name = (
            machine.name + f" ({machine.scheduler})" * (machine.name != machine.scheduler)
            if machine.queues
            else ""
        )
        return (
            now,
            (version, clock, now.driven, now.trouble, self.source.machine_stamp()),
            view.events(5, self._last_event or 0),
            name,
        )

    async def _look(self) -> None:
        try:
            now, stamp, news, machine = await self.source.read(self._read)
        except (TuiplanError, OSError) as error:
            self._show_lines(Text(" tuiplan", "bold"), str(error))
            return
        finally:
            self._looking = False
        before, self.status = self.status, now
        if not before or (before.paused, before.driven) != (now.paused, now.driven):
            self.refresh_bindings()
        if self._last_event is not None:
            for event in news:
                if event.kind == EventKind.JOB_RESUBMISSION:
                    self.tell(event.text)
        self._last_event = news[0].id if news else self._last_event or 0
        self._show_lines(self._top_line(now, machine), self._trouble(now))
        for pane in (pane for screen in self.screen_stack for pane in screen.query(Pane)):
            if stamp != self._stamp or isinstance(pane, LogPane):
                pane.outdate()
            pane.catch_up()
        self._stamp = stamp

    def _top_line(self, now: Status, machine: str) -> Text:
        if self.demo:
            health = Text.assemble(
                (" SIMULATED ", "bold reverse yellow"),
                f" {local_time(now.now)[11:]} at {self.demo.speed:g}× ",
            )
        else:
            age = now.polled and _age(now.now - now.polled)
            running = (
                f"● {'daemon' if now.daemon_runs else 'command'} on {now.heartbeat.host}"
                if now.driven and now.heartbeat
                else "○ no daemon"
            )
            health = Text.assemble(
                marks.plain(running, "green" if now.driven else "yellow"),
                (f"  queue data {age} old " if age else " ", "dim"),
            )
        left = Text.assemble((" tuiplan  ", "bold"), marks.plain(machine))
        left.truncate(max(10, self.size.width - health.cell_len), pad=True)
        return Text.assemble(left, health, no_wrap=True)

    def _trouble(self, now: Status) -> str | None:
        if self.demo and self.demo.fault:
            return f"The simulation has stopped: {self.demo.fault!r}"
        if self.source.machine_problem:
            return self.source.machine_problem
        if now.trouble:
            return sentence(now.trouble)
        if not now.driven and not now.paused and not self.demo:
            return "No daemon runs, so nothing is submitted or followed. Press d to start it."
        if now.waiting_because and now.paused:
            return f"{sentence(now.waiting_because)} Or press p."
        return now.waiting_because and sentence(now.waiting_because)

    def _show_lines(self, top: Text, trouble: str | None) -> None:
        if (top, trouble) != self._lines:
            self._lines = (top, trouble)
            self._top.update(top, layout=False)
            self._banner.update(marks.plain(f"! {trouble}" if trouble else ""))
            self._banner.display = bool(trouble)

    # For panes and flows.

    def open_job(self, job: int) -> None:
        async def opened() -> None:
            if found := await self.source.read(lambda view: view.job(job)):
                await self.push_screen(JobScreen(job, ours=found.managed))

        self.attempt(opened())

    def open_task(self, task: int) -> None:
        self.push_screen(TaskScreen(task))

    async def show_campaign(self, name: str) -> None:
        while len(self.screen_stack) > 1:
            await self.pop_screen()
        await self._tabs.action_show(self._tabs.titles.index("Tasks"))
        self._tabs.query_one(TasksPane).show_campaign(name)

    def _target(self) -> Target:
        screen = self.screen
        return (
            screen.target()
            if isinstance(screen, JobScreen | TaskScreen)
            else self._tabs.current.target()
        )

    def acted(self) -> None:
        for screen in self.screen_stack:
            for tabs in screen.query(Tabbed):
                tabs.current.acted()

    # Keys.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        now = self.status
        if action in _NOT_IN_DIALOGS and isinstance(self.screen, ModalScreen):
            return False
        return {
            "daemon": not self.demo and not (now and now.daemon_runs),
            "pause": not (now and now.paused),
            "resume": bool(now and now.paused),
            "speed": bool(self.demo),
        }.get(action, True)

    def action_resubmit(self, changed: bool = False) -> None:
        self.attempt(changes.resubmit(self, self._target(), changed=changed))

    def action_why(self) -> None:
        from tuiplan.tui.flows.why import explain  # the first screen does not wait for it

        self.attempt(explain(self, self._target().selection))

    def action_cancel(self) -> None:
        self.attempt(changes.cancel(self, self._target()))

    def action_forget(self) -> None:
        self.attempt(changes.forget(self, self._target()))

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
        self.look_again()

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
