"""What panes and flows may ask of the dashboard, so that none of them imports it."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from textual.app import App

from tuiplan.client import Client
from tuiplan.home.paths import Home
from tuiplan.model.errors import TuiplanError
from tuiplan.model.text import printable
from tuiplan.tui.source import Source
from tuiplan.views.status import Status

_T = TypeVar("_T")


class BaseApp(App[None]):
    """`app.Dashboard` adds the screens, and with them the methods that are left open here."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self.source = Source(home)
        self.status: Status | None = None

    def tell(self, text: str) -> None:
        self.notify(printable(text), markup=False, timeout=4)

    def complain(self, text: str) -> None:
        self.notify(printable(text), markup=False, severity="error", timeout=8)

    def attempt(self, flow: Awaitable[None]) -> None:
        """Run a flow, and show an expected error in place of ending the dashboard."""

        async def guarded() -> None:
            try:
                await flow
            except (TuiplanError, OSError) as error:
                self.complain(str(error))

        self.run_worker(guarded())

    async def act(self, change: Callable[[Client], _T]) -> _T:
        """Change the home off the screen's thread, and show the result."""
        result = await self.source.act(change)
        self.read_again()
        return result

    def read_again(self) -> None:
        """Read the home now, and bring what is shown up to date."""
        raise NotImplementedError

    def acted(self) -> None:
        """Tell the panes that their targets have been acted on."""
        raise NotImplementedError

    def open_job(self, job: int) -> None:
        raise NotImplementedError

    def open_task(self, task: int) -> None:
        raise NotImplementedError

    async def show_campaign(self, name: str) -> None:
        raise NotImplementedError
