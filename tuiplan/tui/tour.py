"""The demo's guide. It says what to look at, and presses the keys itself until the user does."""

import asyncio
import time
from collections.abc import Callable

from textual.widgets import Static

from tuiplan.tui.base_app import BaseApp
from tuiplan.tui.flows.why import Why
from tuiplan.tui.widgets import marks

READING = 8.0  # seconds for a caption


class Tour:
    def __init__(self, app: BaseApp, caption: Static) -> None:
        self._app, self._caption = app, caption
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

    async def run(self) -> None:
        self._say("A pipeline on a busy cluster: calibrate, then fit, then catalogue.")
        await asyncio.sleep(READING)
        await self._until(self._blocked)
        self._say(
            f"A task has failed, and blocks {self._blocked():,} more. w says why; Enter mends it."
        )
        if await self._leads_after(READING):
            await self._app.run_action("why")
            await self._until(lambda: isinstance(self._app.screen, Why) or not self.is_leading)
        if await self._leads_after(1.5 * READING) and isinstance(self._app.screen, Why):
            self._app.screen.action_mend()
        await self._until(lambda: not self._blocked())
        self._say("It runs again, and the rest follows. Look around: 1 to 6, and ? for keys.")
        await asyncio.sleep(3 * READING)
        self._say("")
