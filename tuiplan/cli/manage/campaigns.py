"""`tuiplan campaigns` and `tuiplan forget`."""

import click

from tuiplan.cli.common import home_option, json_option, note, print_json, print_table, say
from tuiplan.cli.manage.control import print_result
from tuiplan.cli.options.selection import selection_options
from tuiplan.client import Client
from tuiplan.home.paths import Home
from tuiplan.model.campaign import CampaignStatus
from tuiplan.model.errors import InputError
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import TaskState


def _document(campaign: CampaignStatus) -> dict[str, object]:
    return {
        "name": campaign.name,
        "directory": campaign.directory,
        "paused": bool(campaign.paused),
        "paused_because": campaign.paused,
        "trouble": campaign.trouble,
        "tasks": campaign.tasks,
    }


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
        listed = view.campaigns()
    if as_json:
        print_json([_document(campaign) for campaign in listed])
        return
    print_table(
        ["campaign", *TaskState, "directory"],
        ([campaign.name[:40], *campaign.tasks.values(), campaign.directory] for campaign in listed),
    )
    for campaign in listed:
        if campaign.paused:
            say(f"{campaign.name} is paused: {campaign.paused}")
        if campaign.trouble:
            say(f"Trouble: {campaign.trouble}")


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
    print_result(Client(home, note).forget(selection), "Forgot", as_json)
