"""The demo's guide. It says what to look at, and presses the keys itself until the user does."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from textual.widgets import Static

from tuiplan.model.requests.selection import Selection
from tuiplan.tui.base_app import BaseApp
from tuiplan.tui.flows.why import Why, explain
from tuiplan.tui.panes.workers import WorkersPane
from tuiplan.tui.target import Target
from tuiplan.tui.widgets import marks
from tuiplan.views.home_view import HomeView

if TYPE_CHECKING:
    from tuiplan.demo.scenario import Demo

READING = 8.0  # seconds for a caption
_STUCK_WITHIN = 3 * 3600  # simulated seconds, unless the user has changed the story
_SLOWED = 10  # the demo's speed while a running task is to be looked at


class Tour:
    def __init__(self, app: BaseApp, demo: "Demo", caption: Static) -> None:
        self._app, self._demo, self._caption = app, demo, caption
        self.is_leading = True  # until a key or a click

    def _say(self, text: str) -> None:
        self._caption.update(marks.plain(text))
        self._caption.display = bool(text)

    def _blocked(self) -> int:
        return self._app.status.tasks["blocked"] if self._app.status else 0

    async def _until(self, condition: Callable[[], object], seconds: float = float("inf")) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.1)

    async def _leads_after(self, seconds: float) -> bool:
        await self._until(lambda: not self.is_leading, seconds)
        return self.is_leading

    async def _visit(self, view: str, caption: str) -> None:
        self._say(caption)
        if self.is_leading:
            await self._app.show_view(view)
        await asyncio.sleep(READING)

    async def _mend(self, target: Target) -> None:
        """Do what `w` and then Enter do, unless the user has taken over."""
        if self.is_leading:
            self._app.attempt(explain(self._app, target))
            await self._until(lambda: isinstance(self._app.screen, Why) or not self.is_leading)
        if await self._leads_after(READING) and isinstance(self._app.screen, Why):
            self._app.screen.action_mend()

    async def run(self) -> None:
        await self._visit(
            "Overview", "A pipeline on a busy cluster: calibrate, then fit, then catalogue."
        )
        await self._until(self._blocked)
        blocked = self._blocked()
        self._say(
            f"A failed task blocks {blocked:,} others. Press w to see why, and Enter to fix it."
        )
        await self._leads_after(READING)
        await self._mend(Target())
        await self._until(
            lambda: not self._blocked(), float("inf") if self.is_leading else 3 * READING
        )
        await self._visit(
            "Overview", "Each bar is a group: Enter opens it, p pauses it, ! puts it first."
        )
        await self._show_a_stuck_task()
        self._say("Press 5 to list all tasks and their logs, and / to filter them.")
        if self.is_leading:
            await self._app.show_tasks(Selection(states=["done"], groups=["calibrate"]))
        await asyncio.sleep(READING)
        await self._visit(
            "Queues", "Press 2 to see how busy the cluster is, and why your jobs wait."
        )
        await self._visit("Plan", "Press 4 for each job's timeline: which node was busy with what.")
        self._say("Press z to see each worker's tasks, and Tab to move into the timeline.")
        if self.is_leading:
            self._app.screen.query_one(WorkersPane).zoom()
        await asyncio.sleep(READING)
        self._say("The tour is over. 1 to 6 change the view, ? lists the keys, and q quits.")
        await asyncio.sleep(3 * READING)
        self._say("")

    async def _show_a_stuck_task(self) -> None:
        while not (alarms := await self._app.source.read(HomeView.alarms)):
            if self._demo.seconds > _STUCK_WITHIN:
                return
            await asyncio.sleep(0.2)
        speed = self._demo.speed
        slowed = self._demo.speed = min(speed, _SLOWED)
        await self._visit(
            "Overview",
            f"Task {alarms[0].task} hangs. The Trouble box lists it first, with its worker.",
        )
        self._say("Press 5 and t to see what running tasks use, or w and Enter to restart one.")
        if self.is_leading:
            await self._app.show_tasks(Selection(), top=True)
        await asyncio.sleep(READING)
        await self._mend(Target.of_tasks([alarms[0].task]))
        if self._demo.speed == slowed:
            self._demo.speed = speed
