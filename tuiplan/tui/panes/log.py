"""A log of any size. It keeps a position in bytes, and reads only what is on screen."""

import re
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static

from tuiplan.home.output import Output
from tuiplan.model.text import printable
from tuiplan.model.units import format_scaled
from tuiplan.tui.panes.pane import Pane
from tuiplan.views.home_view import HomeView

# Returns the log brought up to date, or why there is none.
Opener = Callable[[HomeView, Output | None], Output | str]

_LINE = 4096  # bytes; a longer line is shown as several
_BLOCK = 4 << 20  # bytes searched at a time
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")


def lines_from(output: Output, position: int, count: int) -> list[tuple[int, bytes]]:
    """Return so many lines from a position on, each with where it starts."""
    data, lines, at = output.read(position, count * _LINE), list[tuple[int, bytes]](), 0
    while len(lines) < count and at < len(data):
        end = data.find(b"\n", at, at + _LINE) + 1 or at + _LINE
        lines.append((position + at, data[at:end]))
        at = end
    return lines


def back_from(output: Output, position: int, count: int) -> int:
    """Return the start of the line that is `count` before the one at `position`."""
    first = max(0, position - count * _LINE)
    data, at = output.read(first, position - first), position - first
    for _ in range(count):
        lowest = max(0, at - _LINE)
        at = data.rfind(b"\n", lowest, max(0, at - 1)) + 1 or lowest
    return first + at


def find(output: Output, word: str, start: int, *, backwards: bool = False) -> int | None:
    """Return the position of a word. Letter case counts only if the word has a capital."""
    needle, exact = word.encode(errors="replace"), word != word.lower()
    for at in (
        range(start - _BLOCK, -_BLOCK, -_BLOCK) if backwards else range(start, output.size, _BLOCK)
    ):
        data = output.read(max(0, at), _BLOCK + min(0, at) + len(needle) - 1)
        data = data if exact else data.lower()
        if (offset := data.rfind(needle) if backwards else data.find(needle)) >= 0:
            return max(0, at) + offset
    return None


class _Page(Static, can_focus=True):
    pass


class LogPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,space,ctrl+d,ctrl+f", "page(1)", show=False),
        Binding("pageup,ctrl+u,ctrl+b", "page(-1)", show=False),
        Binding("right,l", "sideways(20)", show=False),
        Binding("left,h", "sideways(-20)", show=False),
        Binding("home,g", "top", show=False),
        Binding("end,G,F", "follow", "Follow", key_display="G"),
        Binding("slash", "search", "Search", priority=True),  # as for a filter
        Binding("n", "next(False)", "Next"),
        Binding("N", "next(True)", show=False),
        Binding("escape", "give_up", show=False),
    ]

    def __init__(self, opener: Opener) -> None:
        super().__init__()
        self._opener = opener
        self._output: Output | None = None
        self._top: int | None = None  # None: following the end
        self._shown_top = 0
        self._moves = self._left = 0
        self._word = ""
        self._match: int | None = None

    def compose(self) -> ComposeResult:
        yield _Page()
        box = Input(placeholder="search", compact=True)
        box.display = False
        yield box
        yield Static(classes="detail")

    def reopen(self, opener: Opener) -> None:
        self._opener, self._output, self._top, self._match = opener, None, None, None
        self.outdate(at_once=True)

    async def load(self) -> None:
        height, opener, top = max(1, self.size.height - 1), self._opener, self._top
        moves, self._moves = self._moves, 0

        def read(view: HomeView) -> tuple[Output | str, list[tuple[int, bytes]], bool]:
            if isinstance(output := opener(view, self._output), str):
                return output, [], True
            end = back_from(output, output.size, height)
            at = end if top is None else top
            if moves > 0 and at < output.size:
                at, _ = lines_from(output, at, moves + 1)[-1]
            else:
                at = back_from(output, at, max(0, -moves))
            following = at >= end and (top is None or moves > 0)
            return output, lines_from(output, min(at, end), height), following

        output, lines, following = await self.read(read)
        if opener is not self._opener:
            return
        self._output = None if isinstance(output, str) else output
        self._shown_top = lines[0][0] if lines else 0
        if top == self._top:
            self._top = None if following else self._shown_top
        self._show(output, lines, following)

    def _show(self, output: Output | str, lines: list[tuple[int, bytes]], following: bool) -> None:
        shown = []
        for _, data in lines:
            line = _COLOUR_CODE.sub("", data.decode(errors="replace"))
            # After a carriage return a terminal shows only what follows, as in a progress bar.
            line = line.rstrip("\r\n").rpartition("\r")[2]
            shown.append(printable(line.expandtabs())[self._left : self._left + self.size.width])
        page = Text("\n".join(shown), no_wrap=True, overflow="crop")
        if self._word:
            page.highlight_words(
                [self._word], "reverse bold", case_sensitive=self._word != self._word.lower()
            )
        if isinstance(output, str) or not lines:
            why = output if isinstance(output, str) else "It is empty."
            page, where = Text(printable(why), "dim"), ""
        else:
            size = format_scaled(output.size, (" bytes", " kB", " MB", " GB"))
            part = self._shown_top / output.size
            where = f"{size}, following" if following else f"{part:.0%} of {size}"
        self.query_one(_Page).update(page, layout=False)
        self.query_one(".detail", Static).update(Text(where, "dim"), layout=False)

    def action_move(self, lines: int) -> None:
        self._moves += lines
        self.outdate(at_once=True)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 2))

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self.action_move(3)

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self.action_move(-3)

    def action_sideways(self, columns: int) -> None:
        self._left = max(0, self._left + columns)
        self.outdate(at_once=True)

    def _go(self, position: int | None) -> None:
        self._top, self._moves = position, 0
        self.outdate(at_once=True)

    def action_top(self) -> None:
        self._go(0)

    def action_follow(self) -> None:
        self._go(None)

    def action_search(self) -> None:
        box = self.query_one(Input)
        box.display = True
        self.screen.set_focus(box)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        box = self.query_one(Input)
        allowed = {"give_up": box.display, "next": bool(self._word), "search": not box.has_focus}
        return allowed.get(action, True)

    def action_give_up(self) -> None:
        self.query_one(Input).display = False
        self.query_one(_Page).focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._word, self._match = event.value, None
        self.action_give_up()
        if self._word:
            self.action_next(False)
        else:
            self.outdate(at_once=True)

    def action_next(self, backwards: bool) -> None:
        output, word = self._output, self._word
        start = (self._top or 0) if self._match is None else self._match + (not backwards)

        def search(_: HomeView) -> tuple[int, int] | None:
            assert output
            match = find(output, word, start, backwards=backwards)
            if match is None:  # go round
                match = find(output, word, output.size if backwards else 0, backwards=backwards)
            return None if match is None else (match, back_from(output, match + 1, 1))

        async def jump() -> None:
            if place := await self.read(search, slow=True):
                self._match, line_start = place
                column = self._match - line_start
                self._left = 0 if column < self.size.width - 10 else column - 20
                self._go(line_start)
            else:
                self.dashboard.tell(f"{word!r} is not in this log.")

        if output:
            self.dashboard.attempt(jump())
