"""A pane whose table can be narrowed with `/`."""

import shlex
from collections import defaultdict
from collections.abc import Collection
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widgets import Input

from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError
from tuiplan.tui.panes.pane import Pane
from tuiplan.tui.widgets.table import VirtualTable

Terms = dict[str, list[str]]  # a key -> its values; "" -> the plain words


def parse_terms(text: str, keys: Collection[str]) -> Terms:
    """Parse `state:failed,blocked group:fit word`. A word with an unknown key stays a word."""
    try:
        words = shlex.split(text)
    except ValueError:
        words = text.split()
    terms: Terms = defaultdict(list)
    for word in map(values.text, words):
        key, colon, value = word.partition(":")
        if colon and key.lower() in keys:
            terms[key.lower()] += [value] if key == "reason" else filter(None, value.split(","))
        else:
            terms[""].append(word)
    return terms


class FilteredPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        # Priority, so that the keys which arrive in the same burst find the box in focus.
        Binding("slash", "filter", "Filter", priority=True),
        Binding("escape", "clear", "Clear", show=False),
    ]
    from_the_top = False

    @property
    def table(self) -> VirtualTable:
        return self.query_one(VirtualTable)

    def use_filter(self, text: str) -> None:
        """Take a new filter, or raise InputError if it cannot be understood."""

    def filter_box(self, example: str) -> Input:
        box = Input(placeholder=example, compact=True, select_on_focus=False)
        box.display = False
        return box

    def take_focus(self) -> None:
        self.table.focus()

    def action_filter(self) -> None:
        box = self.query_one(Input)
        box.display = True
        self.screen.set_focus(box)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.set_filter(event.value)

    def set_filter(self, text: str) -> None:
        try:
            self.use_filter(text)
        except InputError as error:
            self.dashboard.complain(str(error))
            return
        box = self.query_one(Input)
        box.value, box.display = text, bool(text)
        self.from_the_top = True
        self.acted()
        self.take_focus()
        self.outdate(at_once=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "filter":
            return not self.query_one(Input).has_focus
        return action != "clear" or self.query_one(Input).display or self.table.selected_count > 0

    def action_clear(self) -> None:
        if self.table.selected_count and not self.query_one(Input).has_focus:
            self.acted()
        else:
            self.set_filter("")

    def acted(self) -> None:
        self.table.clear_selection()
