"""The arguments by which every command is told which tasks it is about."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import click

from tuiplan.cli.common import Decorator
from tuiplan.inputs.text import values
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import TaskState

campaign_option = click.option(
    "--campaign", "campaigns", metavar="NAME", multiple=True, help="Only this campaign."
)


def state_option(states: Iterable[str]) -> Decorator:
    names = list(map(str, states))

    def parse(_ctx: click.Context, _param: click.Parameter, words: tuple[str, ...]) -> list[str]:
        return [values.one_of(*names)(state) for word in words for state in word.split(",")]

    return click.option(
        "--state",
        "states",
        metavar="STATE",
        multiple=True,
        callback=parse,
        help=f"Only these: {', '.join(names)}.",
    )


def selection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the arguments that select tasks, and pass them to the command as one `selection`."""

    @click.argument("words", metavar="[TASK]...", nargs=-1)
    @click.option("--group", "groups", metavar="NAME", multiple=True, help="The tasks of a group.")
    @campaign_option
    @state_option(TaskState)
    @wraps(command)
    def with_selection(
        words: tuple[str, ...],
        groups: tuple[str, ...],
        campaigns: tuple[str, ...],
        states: list[str],
        **others: Any,
    ) -> Any:
        selection = Selection(
            tasks=words, groups=groups, campaigns=campaigns, only_states=tuple(states)
        )
        return command(selection=selection, **others)

    return with_selection
