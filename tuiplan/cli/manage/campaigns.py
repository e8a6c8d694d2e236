"""`tuiplan campaigns` and `tuiplan forget`."""

import click

from tuiplan.cli.common import home_option, json_option, note, print_json, print_table, say
from tuiplan.cli.manage.control import tell
from tuiplan.cli.options.selection import selection_options
from tuiplan.client import Client
from tuiplan.home.paths import Home
from tuiplan.model.errors import InputError
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import TaskState


@click.command()
@home_option
@json_option
def campaigns(home: Home, as_json: bool) -> None:
    """List the campaigns: the pieces of work that share this home.

    \b
    Example:
      tuiplan campaigns
    """
    with Client(home).view() as view:
        found = view.campaigns()
    if as_json:
        print_json(
            [
                {
                    "name": each.name,
                    "directory": each.directory,
                    "paused": bool(each.paused),
                    "paused_because": each.paused,
                    "trouble": each.trouble,
                    "tasks": each.tasks,
                }
                for each in found
            ]
        )
        return
    print_table(
        ["campaign", *TaskState, "directory"],
        ([each.name[:40], *each.tasks.values(), each.directory] for each in found),
    )
    for each in found:
        if each.paused:
            say(f"{each.name} is paused: {each.paused}")
        if each.trouble:
            say(f"Trouble: {each.trouble}")


@click.command()
@selection_options
@home_option
@json_option
def forget(home: Home, as_json: bool, selection: Selection) -> None:
    """Take ended or blocked tasks out of every listing and exit status, and free their logs.

    TASK is an id, a range, a name or a pattern. The accounts keep what they cost.

    \b
    Examples:
      tuiplan forget 17
      tuiplan forget --campaign pilot --state failed,blocked
    """
    if not selection:
        raise InputError("say what to forget: tasks, --group, --campaign or --state")
    tell(Client(home, note).forget(selection), "Forgot", as_json)
