"""A row of numbered tabs over one pane at a time."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Static

from tuiplan.tui.panes.pane import Pane


class Tabbed(Vertical):
    """Mounts each pane when it is first shown, so that the first screen comes quickly."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"show({number - 1})", show=False) for number in range(1, 7)),
        Binding("right,l", "step(1)", show=False),
        Binding("left,h", "step(-1)", show=False),
    ]

    def __init__(self, panes: Mapping[str, Pane]) -> None:
        super().__init__()
        self.titles, self._panes = list(panes), list(panes.values())
        self._at = 0

    @property
    def current(self) -> Pane:
        return self._panes[self._at]

    def compose(self) -> ComposeResult:
        yield Static(self._bar(), classes="tabs")
        yield self.current

    def on_mount(self) -> None:
        self.call_after_refresh(self._focus)

    def _focus(self) -> None:
        self.current.take_focus()
        self.refresh_bindings()

    def _labels(self) -> list[str]:
        return [f" {number} {title} " for number, title in enumerate(self.titles, 1)]

    def _bar(self) -> Text:
        labels = enumerate(self._labels())
        return Text.assemble(
            *((text, "bold reverse" if at == self._at else "") for at, text in labels)
        )

    async def action_show(self, at: int) -> None:
        if at >= len(self._panes) or at == self._at:
            return
        with self.app.batch_update():
            self.current.display, self._at = False, at
            self.current.display = True
            self.query_one(".tabs", Static).update(self._bar(), layout=False)
            if not self.current.is_attached:
                await self.mount(self.current)
            self._focus()
        for pane in [self.current, *self.current.query(Pane)]:
            pane.catch_up()

    async def action_step(self, by: int) -> None:
        await self.action_show((self._at + by) % len(self._panes))

    async def on_click(self, event: events.Click) -> None:
        if event.widget is self.query_one(".tabs"):
            ends = list(accumulate(map(len, self._labels())))
            await self.action_show(bisect_right(ends, event.x))
