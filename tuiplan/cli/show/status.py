"""`tuiplan status`."""

import time
from typing import Any

import click
from msgspec.structs import replace

from tuiplan.accounting.ledger import MEASURES
from tuiplan.cli.common import (
    home_option,
    json_option,
    note,
    price_first,
    print_json,
    say,
)
from tuiplan.cli.options.selection import selection_options
from tuiplan.cli.printing.colours import coloured_tally
from tuiplan.cli.printing.tables import print_table
from tuiplan.cli.usage.commands import command
from tuiplan.client import Client
from tuiplan.home.paths import Home
from tuiplan.model.campaign import CampaignStatus
from tuiplan.model.errors import InputError
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import TaskState
from tuiplan.model.text import plural
from tuiplan.model.units import format_duration, format_grams, format_number, format_scaled
from tuiplan.rules import alarms
from tuiplan.views.finish.answer import Finish, finish_document
from tuiplan.views.home_view import HomeView
from tuiplan.views.progress.live import alarms_document
from tuiplan.views.status import Status, status_document

_GROUPS_SHOWN = 20


def _totals(view: HomeView, selection: Selection | None) -> dict[str, float | None]:
    try:
        return view.accounts().totals(selection)
    except InputError as error:
        note(f"work and CO2 are unknown: {error}")
        return dict.fromkeys(MEASURES)


def _finish(view: HomeView, selection: Selection) -> Finish | None:
    """Forecast when the selection will end. Only whole groups have a forecast."""
    if replace(selection, campaigns=(), groups=(), may_be_new=False):
        return None
    try:
        forecast = view.forecast()
    except InputError:
        return Finish(unknown="the machine file cannot be read")
    return forecast.finish(
        lambda group: (
            group.campaign in (selection.campaigns or [group.campaign])
            and group.name in (selection.groups or [group.name])
        )
    )


def full_document(
    view: HomeView, status: Status, selection: Selection | None = None
) -> dict[str, Any]:
    document = status_document(status) | alarms_document(view.alarms(selection))
    return document | _totals(view, selection) | {"home": str(view.home.path)}


def _say_holdups(status: Status, campaigns: list[CampaignStatus]) -> None:
    if status.trouble:
        say(f"Trouble  {status.trouble}")
    if status.waiting_because not in (None, status.trouble):
        say(f"Waiting  {status.waiting_because}")
    for campaign in campaigns:
        if campaign.paused and campaign.paused not in (status.waiting_because or ""):
            say(f"Paused   {campaign.name}: {campaign.paused}")
        if campaign.trouble:
            say(f"Trouble  {campaign.trouble}")
    if hosts := ", ".join(status.avoided):
        say(f"Avoided  {hosts}, where tasks failed. `tuiplan resume` allows them again")
    if status.in_inbox:
        say(f"Inbox    {plural(status.in_inbox, 'request')} accepted, but not yet in these figures")
    if not status.driven and status.tasks["queued"] + status.tasks["running"]:
        say("Note     no daemon is running, so this may be stale. `tuiplan wait` updates it")


@command("status")
@selection_options
@home_option
@json_option
def show_status(home: Home, as_json: bool, selection: Selection) -> None:
    """Show the progress of the work, when it will end, what it has cost, and what delays it.

    \b
    Example:
      tuiplan status --json
    """
    with Client(home).view() as view:
        status = view.status(which=selection)
        finish = _finish(view, selection) if status.unfinished else None
        if as_json:
            print_json(full_document(view, status, selection) | {"finish": finish_document(finish)})
            return
        cost, groups = _totals(view, selection), view.counts_by_group(_GROUPS_SHOWN, selection)
        named, raised = selection.campaigns, view.alarms(selection)
        campaigns = [
            campaign for campaign in view.campaigns() if campaign.name in named or not named
        ]
    polled = ""
    if status.polled:
        age = round(max(0, status.now - status.polled))
        polled = f"; the scheduler answered {format_duration(age)} ago"
    say(f"Home     {home.path}")
    say(f"Daemon   {status.driver(time.time())}{polled}")
    click.echo(f"Tasks    {coloured_tally(status.tasks)}")
    click.echo(f"Jobs     {coloured_tally(status.jobs)}")
    say(
        f"Cost     {price_first(cost['cost'], view.machine.cost.currency)}"
        f"{format_number(cost['core_hours'])} core-hours, "
        f"{format_scaled(cost['hs06_seconds'])} HS06-seconds, "
        f"{format_grams(cost['co2_g'])} CO2 (see `tuiplan report`)"
    )
    if finish:
        say(f"Finish   {finish.in_words(status.now)}")
    for alike in alarms.by_kind(raised):
        say(f"Alarm    {alarms.summary(alike)}")
    _say_holdups(status, campaigns)
    if len(groups) > 1:
        say()
        print_table(
            ["group", *TaskState],
            ([name, *(counts[state] for state in TaskState)] for name, counts in groups.items()),
            shorten=["group"],
        )
