"""What every part of the screen that shows the home has in common."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

from textual.containers import Vertical
from textual.geometry import Size

from tuiplan.model.errors import TuiplanError
from tuiplan.model.requests.selection import Selection
from tuiplan.tui.base_app import BaseApp
from tuiplan.views.home_view import HomeView

_T = TypeVar("_T")


class Target(NamedTuple):
    """What `r`, `R` and `c` would act on. `chosen` tells marked rows from the cursor's row."""

    selection: Selection
    chosen: bool


NOTHING = Target(Selection(), chosen=False)


class Pane(Vertical):
    """It loads only while it is shown, and for no more than a tenth of the time."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._stale = True
        self._busy = False
        self._rested_at = 0.0
        self._loaded_for = Size()

    @property
    def dashboard(self) -> BaseApp:
        return cast(BaseApp, self.app)

    async def read(self, function: Callable[[HomeView], _T], *, slow: bool = False) -> _T:
        return await self.dashboard.source.read(function, slow=slow)

    async def load(self) -> None:
        """Read the home, and show it."""

    def target(self) -> Target:
        return NOTHING

    def acted(self) -> None:
        """Its target has been resubmitted or cancelled."""

    def take_focus(self) -> None:
        if first := next(
            (each for each in self.query("*") if each.focusable and each.display), None
        ):
            first.focus()
        else:
            self.screen.set_focus(None)

    @property
    def settled(self) -> bool:
        return not self._busy and not self._stale

    def outdate(self, *, at_once: bool = False) -> None:
        self._stale = True
        if at_once:
            self._rested_at = 0
            self.catch_up()

    def catch_up(self) -> None:
        shown = (
            self.is_mounted  # until then it has no children to show anything in
            and self.is_attached
            and self.screen.is_active
            and all(each.display for each in self.ancestors_with_self)
        )
        if shown and self._stale and not self._busy and time.monotonic() >= self._rested_at:
            self._stale, self._busy = False, True
            self.run_worker(self._load(), exit_on_error=True)

    async def _load(self) -> None:
        began = self._rested_at = time.monotonic()
        try:
            await self.load()
        except (TuiplanError, OSError) as error:
            self.dashboard.complain(str(error))
        finally:
            self._busy = False
        if self._rested_at:
            self._rested_at = time.monotonic() + min(30, 9 * (time.monotonic() - began))
        self.catch_up()

    def on_resize(self) -> None:
        """This also comes whenever it is shown again, which is no reason to load."""
        if self.size != self._loaded_for:
            self._loaded_for = self.size
            self.outdate(at_once=True)
